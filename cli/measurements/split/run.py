"""Runs the response-split profile once for each row, and writes each row's files."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.measurements.base import Measurement
from leaktap.cli.measurements.split.profile import Scored, SplitRecipe, score
from leaktap.cli.measurements.split.samples import SplitTally
from leaktap.cli.options.settings import Settings
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.policy import REFERENCE
from leaktap.fixtures.split.corpus import Corpus
from leaktap.spec import files
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Run


class Split(Measurement[SplitRecipe, Scored]):
    name, recipe_type = "split", SplitRecipe

    def __init__(self, recipe: SplitRecipe) -> None:
        super().__init__(recipe)
        self._tally = SplitTally(recipe.partial_test)

    def add(self, inspection: Inspection) -> None:
        self._tally.add(inspection)

    def finish(self, run: Run) -> Scored:
        return score(self.recipe, self._tally, run)


def run_rows(settings: Settings, corpus: Corpus, recipes: Sequence[SplitRecipe]) -> list[Scored]:
    """Stops after a row with a problem, such as Ctrl-C or a busy port, which the next would meet too."""
    scored: list[Scored] = []
    for recipe in recipes:
        total = sum(planned.requests for planned in recipe.planned)
        gateway = partial(serve, REFERENCE[recipe.name]) if recipe.reference else None
        scored.append(Split(recipe).run(settings, corpus.cases(), total, recipe.name, gateway=gateway))
        if scored[-1].problems:
            break
    return scored


_LABEL = re.compile(r"\w[\w .+@=-]*")
_LONGEST_LABEL = 200
"""In bytes. With its suffix it must fit in a file's name."""


def _paths(out: Path, name: str) -> tuple[Path, Path]:
    return out / f"{name}.json", out / f"{name}.partial-emission.json"


def check_label(name: str) -> None:
    """A label becomes a file's name, so it must not lead out of the folder."""
    if not _LABEL.fullmatch(name) or len(name.encode()) > _LONGEST_LABEL:
        raise LeaktapError(
            f"The label {name[:60]!r} cannot be the name of a file.",
            "Give --only a short name of letters, digits, dots and dashes, such as my-gateway.",
        )


def prepare_folder(out: Path, names: Sequence[str], others: Iterable[Path]) -> None:
    """Make the folder, and refuse now what could not be written later. `others` are also written."""
    paths = [path for name in names for path in _paths(out, name)]
    taken = {path.resolve() for path in paths}
    if clash := next((path for path in others if path.resolve() in taken), None):
        raise LeaktapError(
            f"{clash} is where a row's own report goes.", "Choose another name for one of them."
        )
    files.make_folder(out)
    for path in paths:
        files.ensure_writable(path)


def write_row(out: Path | None, scored: Scored) -> None:
    """Validate a row's reports, note that in the row, and write them if there is a folder."""
    row = scored.profile.row
    row.schema_valid = True  # or else nothing is written
    row.report = f"{row.policy}.json" if out else None
    for path, report in zip(_paths(out or Path(), row.policy), (scored.profile, scored.partial), strict=True):
        if report is not None:
            data = files.to_json(report)
            if out:
                files.write_bytes(path, data)
