"""How far a run has come, on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

_NOTICEABLE_WAIT = 1.0
_SECONDS_BETWEEN_LINES = 30.0


class Meter:
    """Call it after each case. It also shows why a run is waiting, which a log is told at once."""

    def __init__(self, bar: Progress | None = None, description: str = "") -> None:
        self._bar, self._description, self._next_line = bar, description, 0.0

    def __call__(self, cases: int = 1) -> None:
        if self._bar:
            task = self._bar.tasks[0]
            # The members of a pack may be sent a second time.
            total = max(task.total or 0, task.completed + cases)
            self._bar.update(task.id, advance=cases, total=total, description=self._description)

    def waiting(self, why: str, seconds: float) -> None:
        """A wait of no time ends the one before."""
        if not self._bar or seconds < _NOTICEABLE_WAIT:
            self(0)
            return
        task, words = self._bar.tasks[0], f"{why}: waiting up to {seconds:.0f} s"
        self._bar.update(task.id, description=words)
        if self._bar.disable and time.monotonic() > self._next_line:
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            spent = (task.elapsed or 0) + seconds
            left = f", about {spent * (task.remaining or 0) / max(task.completed, 1):.0f} s to go"
            left = left if task.remaining else ""
            print(f"{words}. {task.completed:.0f} of {task.total:.0f} cases done{left}.", file=sys.stderr)


@contextmanager
def progress(total: int, description: str = "Measuring") -> Iterator[Meter]:
    piped = not sys.stderr.isatty()
    bar = Progress(
        "{task.description}",
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True, force_terminal=not piped, highlight=False),
        transient=True,
        refresh_per_second=8,
        speed_estimate_period=180,
        disable=piped,
    )
    bar.add_task(description, total=total)
    with _lines(bar) if piped else bar:
        yield Meter(bar, description)


@contextmanager
def _lines(bar: Progress) -> Iterator[None]:
    """A thread prints them, so that they keep coming while the run waits or scans."""
    done, task = threading.Event(), bar.tasks[0]

    def report() -> None:
        while not done.wait(_SECONDS_BETWEEN_LINES):
            cases = f"{task.completed:.0f} of {task.total:.0f} cases done"
            print(f"{task.description}. {cases} in {task.elapsed:.0f} s.", file=sys.stderr, flush=True)

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        done.set()
