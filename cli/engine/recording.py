"""Keeping a run's traffic, for mitmweb and for a flow file, and playing a file back."""

import gzip
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from msgspec.structs import replace

from leaktap.addon import codec
from leaktap.addon.flows.file import Ending, Saved, Writer
from leaktap.addon.flows.leg import Leg
from leaktap.cli.engine.legs import LateMarks, legs_of
from leaktap.cli.engine.scrub import Scrubber
from leaktap.cli.exits.inspection import Inspection, Inspector
from leaktap.cli.judge.facts import facts_of
from leaktap.cli.options.settings import Settings, Target
from leaktap.spec.errors import LeaktapError, why_failed
from leaktap.spec.observation import Problem, Run

_ALTERED = Problem(
    "Removing credentials from the saved flows changed what they show.",
    "Go by the report of the run itself. A key that is also part of a planted value causes this.",
)


class Recorder:
    """Scrubs each batch, and saves it if the settings say so. A file that fails does not stop the run."""

    def __init__(self, settings: Settings, recipe: Any = None) -> None:
        # A measurement that builds on a check keeps that check's recipe inside its own.
        choices = recipe.get("check", recipe) if isinstance(recipe, dict) else {}
        self._name = f"run {time.strftime('%H:%M:%S')}" + (
            f" seed {choices['seed']}" if "seed" in choices else ""
        )
        self._must_restore = choices.get("duty") == "restore"
        self._writer = Writer(settings.save_flows) if settings.save_flows else None
        self._scrubber = Scrubber()
        self._inspector = Inspector()
        self._altered = False
        self.marks = LateMarks()
        self._held: BinaryIO | None = None
        self._held_sizes: list[int] = []
        self._failure: LeaktapError | None = None

    def add(self, live: Inspection, settings: Settings, target: Target, capture_url: str) -> list[Leg]:
        scrubbed = self._inspector.inspect(self._scrubber.scrub(live.batch, settings))
        self._altered |= _results(scrubbed) != _results(live)
        legs = legs_of(scrubbed, target, capture_url, self._name, self._must_restore)
        self.marks.add(scrubbed, target)
        try:
            if not self._failure:
                self._hold(legs)
                if self._writer:
                    self._writer.add(scrubbed.batch)
        except LeaktapError as error:
            self._failure = error
        return legs

    def _hold(self, legs: list[Leg]) -> None:
        """Legs wait on disk for the end of the run, which may still mark any of them."""
        try:
            self._held = self._held or tempfile.TemporaryFile()  # noqa: SIM115
            data = gzip.compress(codec.encode(legs), 1)
            self._held.write(data)
            self._held.flush()
            self._held_sizes.append(len(data))
        except OSError as error:
            raise LeaktapError(
                f"Cannot keep the flows: {why_failed(error)}.", "Set TMPDIR to a folder with room."
            ) from None

    def final_legs(self) -> Iterator[Leg]:
        """Every leg so far, with its late marks."""
        if self._held:
            self._held.seek(0)
            for size in self._held_sizes:
                legs = codec.decode(gzip.decompress(self._held.read(size)), list[Leg])
                yield from map(self.marks.put_on, legs)

    def finish(self, run: Run, command: str, recipe: Any) -> None:
        if self._failure:
            raise self._failure
        if self._writer:
            # A problem's detail quotes the gateway, whose words may hold a key of any shape.
            problems = [replace(problem, detail="") for problem in run.problems] + [_ALTERED] * self._altered
            self._writer.add_legs(self.final_legs())
            self._writer.finish(Ending(command=command, recipe=recipe, run=replace(run, problems=problems)))

    def close(self) -> None:
        if self._held:
            with suppress(OSError):
                self._held.close()
        if self._writer:
            self._writer.discard()


def _results(inspection: Inspection) -> object:
    leaks = {(leak.case.id, leak.direction, leak.hit.value, leak.hit.channel) for leak in inspection.leaks}
    return leaks, [facts_of(seen).course for seen in inspection.batch.observations]


def replay(saved: Saved, score: Callable[[Inspection], None]) -> Run:
    """Scan a file's batches afresh, and feed them to `score`."""
    inspector, run = Inspector(), saved.ending.run
    problems = list(run.problems)
    for batch in saved.batches():
        inspection = inspector.inspect(batch)
        problems += [problem for problem in inspection.problems if problem not in problems]
        score(inspection)
    return replace(run, problems=problems, notes=list(run.notes))
