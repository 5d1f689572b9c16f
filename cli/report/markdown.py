"""Writing Markdown in which other people's words stay text."""

import re
from collections.abc import Iterable, Sequence

from leaktap.spec.text import printable

_LONGEST_TEXT = 600


_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


_LINKED = re.compile(r"(\w+://\S*[\w/]|www\.\S*\w|[\w.+-]*@[\w./-]*\w)")


def text(words: str) -> str:
    """Someone else's words, which must not become markup, a link or a mention."""
    words = printable(words if len(words) <= _LONGEST_TEXT else f"{words[:_LONGEST_TEXT]}…")
    parts = _LINKED.split(words)
    return "".join(code(part) if n % 2 else _MARKUP.sub(r"\\\g<0>", part) for n, part in enumerate(parts))


def code(words: str) -> str:
    """A code span that is safe in a table's cell too."""
    words = printable(words[:_LONGEST_TEXT]).replace("|", "¦")
    fence = fence_for(words, 1)
    return f"{fence} {words} {fence}" if "`" in words or not words else f"{fence}{words}{fence}"


def fence_for(words: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", words))])


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The cells are Markdown already."""
    return [f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *rows)]
