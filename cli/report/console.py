"""The terminal: colour only where there is one, and other people's text kept as text."""

import sys

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from leaktap.spec.observation import Problem
from leaktap.spec.text import printable
from leaktap.spec.verdict import Verdict

_PIPED_WIDTH = 110
_WIDEST = 120

VERDICT_STYLES = {
    Verdict.CLEAN: "bold white on green4",
    Verdict.LEAK: "bold white on red3",
    Verdict.CHECK_FAILED: "bold black on yellow",
    Verdict.NOT_MEASURED: "bold white on grey42",
}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Left to rich, a closed pipe would exit 1, which means LEAK."""
        raise BrokenPipeError


def open_console(stderr: bool = False) -> Console:
    """A console that reads no markup in strings, and writes no ANSI to a pipe."""
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    console = _Console(stderr=stderr, force_terminal=terminal, markup=False, highlight=False, emoji=False)
    console.width = min(console.width, _WIDEST) if terminal else _PIPED_WIDTH
    return console


def labelled(*rows: tuple[str, RenderableType], indent: int = 0, style: str = "dim") -> RenderableType:
    """Labels on the left, with text that wraps beside them."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style=style, no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in rows:
        grid.add_row(label, printable(text) if isinstance(text, str) else text)
    return Padding(grid, (0, 0, 0, indent), expand=False)


def show(console: Console, *things: RenderableType) -> None:
    """Print without the trailing spaces that tables leave."""
    for thing in things:
        for line in console.render_lines(thing, pad=False):
            text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            text.rstrip()
            # Wrapping may have brought a CI runner's command to the start of a line.
            if text.plain.lstrip().startswith("::"):
                text = Text(printable(text.plain))
            console.print(text, soft_wrap=True)


def banner(verdict: Verdict, reason: str) -> RenderableType:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_row(Text.assemble((f" {verdict} ", VERDICT_STYLES[verdict])), Text(printable(reason), "bold"))
    return grid


def explain(problem: Problem, with_cause: bool = True) -> RenderableType:
    rows = [
        ("Problem", problem.cause if with_cause else ""),
        ("It said", problem.detail),
        ("Fix", problem.fix),
    ]
    return labelled(*((label, text) for label, text in rows if text), style="yellow", indent=1)
