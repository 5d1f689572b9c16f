"""A view on the terminal: colour only where there is one, and other people's text kept as text."""

import io
import sys
from collections.abc import Iterable

import rich.table
import rich.text
from rich.console import Console, RenderableType
from rich.padding import Padding

from leaktap.cli.report.view import (
    Block,
    Bullets,
    Card,
    Command,
    Facts,
    Paragraph,
    Span,
    Strip,
    Table,
    Text,
    View,
    dim,
    spans,
)
from leaktap.spec.text import printable

_PIPED_WIDTH = 110
_WIDEST = 120
_STRIP_WIDTH = 64
_INDENT = 3

_COLOURS = {
    "bad": "red",
    "warn": "yellow",
    "good": "green",
    "accent": "cyan",
    "unsure": "yellow",
    "dim": "dim",
}
_BANNERS = {"bad": "bold white on red3", "warn": "bold black on yellow", "good": "bold white on green4"}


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


def as_text(view: View, verbose: bool = False) -> str:
    """What a pipe would get."""
    text = io.StringIO()
    show(Console(file=text, width=_PIPED_WIDTH, color_system=None, force_jupyter=False), view, verbose)
    return text.getvalue()


def show(console: Console, view: View, verbose: bool = False) -> None:
    for line in view.log if verbose else ():
        console.print(styled(line), soft_wrap=True)
    banner = rich.text.Text(f" {printable(view.headline.text)} ")
    banner.stylize(_BANNERS.get(view.headline.tone, "bold white on grey42"))
    _print(console, _grid([(banner, styled(Span(view.reason, style="strong")))], gap=1))
    if view.head:
        console.print()
        show_blocks(console, view.head, verbose)
    for section in view.sections:
        if verbose or not section.detail:
            console.print()
            _print(console, styled(Span(section.title, style="strong")))
            lead = [Paragraph(dim(section.lead))] if verbose and section.lead else []
            show_blocks(console, [*lead, *section.blocks], verbose)
    if view.gate:
        console.print()
        _print(console, styled(view.gate))


def show_blocks(console: Console, blocks: Iterable[Block], verbose: bool = False, indent: int = 0) -> None:
    for block in blocks:
        match block:
            case Paragraph(text) if spans(text):
                _print(console, styled(text), indent)
            case Command(text):
                console.print(rich.text.Text(f"{' ' * indent}$ {printable(text)}", "cyan"), soft_wrap=True)
            case Bullets(items):
                _print(console, _grid(((styled(dim("-")), styled(item)) for item in items), gap=1), indent)
            case Facts(rows):
                _print(console, _grid((styled(dim(label)), styled(text)) for label, text in rows), indent)
            case Strip():
                _print(console, _strip(block), indent)
            case Card(title, shown, inside):
                line = styled(title)
                _print(console, _grid([(f"{block.number}.", line)], gap=1) if block.number else line, indent)
                show_blocks(console, [*shown, *inside] if verbose else shown, verbose, indent + _INDENT)
            case Table(_, rows, style, opened):
                _print(console, _table(block), indent)
                for row, inside in zip(rows, opened, strict=False) if verbose and style != "matrix" else ():
                    console.print()
                    show_blocks(console, [Card(row[0], inside)], verbose, indent)


def styled(text: Text) -> rich.text.Text:
    line = rich.text.Text()
    for span in spans(text):
        weight = "bold" if span.style in ("strong", "badge") else ""
        line.append(printable(span.text), f"{weight} {_COLOURS.get(span.tone, '')}".strip())
    return line


def _print(console: Console, thing: RenderableType, indent: int = 0) -> None:
    """Print without the trailing spaces that tables leave."""
    for line in console.render_lines(Padding(thing, (0, 0, 0, indent), expand=False), pad=False):
        text = rich.text.Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        # Wrapping may have brought a CI runner's command to the start of a line, and two spans may make one.
        safe = printable(text.plain)
        console.print(text if safe == text.plain else rich.text.Text(safe), soft_wrap=True)


def _grid(rows: Iterable[tuple[RenderableType, RenderableType]], gap: int = 2) -> rich.table.Table:
    """Labels on the left, with text that wraps beside them."""
    grid = rich.table.Table.grid(padding=(0, gap))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid


def _table(table: Table) -> rich.table.Table:
    headings, rows = table.headings, table.rows
    if table.style == "summed":
        headings, rule = [heading.upper() for heading in headings], ["-" * len(name) for name in headings]
        rows = [rule, *rows[:-1], rule, rows[-1]]
    grid = rich.table.Table.grid(padding=(0, 1 if table.style == "matrix" else 2))
    for _ in headings:
        grid.add_column(overflow="fold")
    for row in ([dim(heading) for heading in headings], *rows):
        grid.add_row(*map(styled, row))
    return grid


def _strip(strip: Strip) -> rich.table.Table:
    rows = []
    for at in range(0, len(strip.shape), _STRIP_WIDTH):
        end = at + _STRIP_WIDTH
        caption = f"   {strip.caption}" if end >= len(strip.shape) else ""
        rows.append((styled(dim("" if at else strip.label)), styled(strip.shape[at:end])))
        rows.append((styled(""), styled([*strip.marks[at:end], dim(caption)])))
    return _grid(rows)
