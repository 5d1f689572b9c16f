"""A view as Markdown, for a job summary or a pull-request comment. Other people's words stay text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from leaktap.cli.report.view import (
    Block,
    Bullets,
    Card,
    Command,
    Facts,
    Paragraph,
    Table,
    Text,
    View,
    more,
    spans,
)
from leaktap.spec.text import printable

_LONGEST_TEXT = 600
_MOST_ROWS = 30
"""GitHub drops a summary of over 1 MiB, and nobody reads a long one."""

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_LINKED = re.compile(r"(\w+://\S*[\w/]|www\.\S*\w|[\w.+-]*@[\w./-]*\w)")


def render(view: View) -> str:
    parts = [f"## leaktap: {text(view.headline.text)}", text(view.reason), _line(view.gate)]
    parts += _blocks(view.head)
    for section in view.sections:
        if not section.detail:
            parts += [f"### {text(section.title)}", *_blocks(section.blocks)]
        elif not any(isinstance(block, Table) and block.style == "matrix" for block in section.blocks):
            parts += _folded(section.title, section.blocks)
    return "\n\n".join(filter(None, parts)) + "\n"


def _blocks(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Paragraph(words):
                yield _line(words)
            case Command(words):
                fence = _fence_for(words, 3)
                yield f"{fence}sh\n{printable(words)}\n{fence}"
            case Bullets(items):
                yield "\n".join(f"- {_line(item)}" for item in items[:_MOST_ROWS])
                yield _line(more(len(items), _MOST_ROWS, "line").text)
            case Facts(facts):
                yield "\n".join(f"- **{text(label)}:** {_line(words)}" for label, words in facts)
            case Table(headings, rows):
                cells = ([*map(_line, row)] for row in rows[:_MOST_ROWS])
                yield "\n".join(table([*map(text, headings)], cells))
                yield _line(more(len(rows), _MOST_ROWS, "row").text)
            case Card(title, shown, inside):
                yield f"#### {f'{block.number}. ' if block.number else ''}{_line(title)}"
                yield from _blocks(shown)
                yield from _folded("Details", inside) if inside else ()


def _folded(title: str, blocks: Iterable[Block]) -> list[str]:
    return [f"<details><summary>{text(title)}</summary>", *_blocks(blocks), "</details>"]


def _line(words: Text) -> str:
    line = ""
    for span in spans(words):
        if span.style == "code":
            line += code(span.text)
        else:
            line += f"**{text(span.text)}**" if span.style == "badge" else text(span.text)
    return line


def text(words: str) -> str:
    """Someone else's words, which must not become markup, a link or a mention."""
    words = printable(words if len(words) <= _LONGEST_TEXT else f"{words[:_LONGEST_TEXT]}…")
    parts = _LINKED.split(words)
    return "".join(code(part) if n % 2 else _MARKUP.sub(r"\\\g<0>", part) for n, part in enumerate(parts))


def code(words: str) -> str:
    """A code span that is safe in a table's cell too."""
    words = printable(words[:_LONGEST_TEXT]).replace("|", "¦")
    fence = _fence_for(words, 1)
    return f"{fence} {words} {fence}" if "`" in words or not words else f"{fence}{words}{fence}"


def _fence_for(words: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", words))])


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The cells are Markdown already."""
    return [f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *rows)]
