"""An `Inspector` in a process of its own, so that a long run scans one batch while it sends the next.

`multiprocessing` would import the caller's main script again, which a user of the Python API does not expect.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, cast

from leaktap.cli.exits.inspection import Inspection, Inspector
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Batch


class ScanWorker:
    """It has a session of its own, so that after Ctrl-C it still scans what was sent."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,
        )
        self._batches = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)
        self._awaited: Batch | None = None

    def inspect(self, batch: Batch, wait: bool) -> Iterator[Inspection]:
        """Hand over a batch. Yields the inspection of the one before and, with `wait`, of this one too."""
        earlier = self._answer()
        # A worker that has ended is reported when its answer is due.
        with suppress(OSError):
            pickle.dump(batch, self._batches)
            self._batches.flush()
        self._awaited = batch
        yield from earlier
        yield from self._answer() if wait else ()

    def _answer(self) -> list[Inspection]:
        if self._awaited is None:
            return []
        try:
            inspection = _AnswerReader(self._answers, self._awaited).load()
        except (EOFError, pickle.UnpicklingError):
            raise LeaktapError(
                "The process that scans the traffic ended before the run did.",
                "The machine may have run out of memory. Run fewer cases at a time.",
            ) from None
        self._awaited = None
        return [inspection]

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _shared(batch: Batch) -> list[object]:
    """What an inspection refers to. Both processes have these, so an answer gives only their numbers."""
    seen = batch.with_twins()
    exchanges = [exchange for one in seen for exchange in one.exchanges]
    return [batch, *(one.case for one in seen), *exchanges, *batch.strays]


class _AnswerWriter(pickle.Pickler):
    def __init__(self, file: IO[bytes], batch: Batch) -> None:
        super().__init__(file)
        self._numbers = {id(part): n for n, part in enumerate(_shared(batch))}

    def persistent_id(self, part: object) -> int | None:
        return self._numbers.get(id(part))


class _AnswerReader(pickle.Unpickler):
    def __init__(self, file: IO[bytes], batch: Batch) -> None:
        super().__init__(file)
        self._parts = _shared(batch)

    def persistent_load(self, number: Any) -> object:
        return self._parts[number]


def _work(batches: IO[bytes], answers: IO[bytes]) -> None:
    inspector = Inspector()
    while True:
        batch = pickle.load(batches)
        _AnswerWriter(answers, batch).dump(inspector.inspect(batch))
        answers.flush()


if __name__ == "__main__":
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        _work(sys.stdin.buffer, sys.stdout.buffer)
