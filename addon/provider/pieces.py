"""Cuts what a script says into the texts of single events."""

from collections.abc import Callable, Iterable
from itertools import islice, pairwise
from typing import NamedTuple

from leaktap.spec.case import TOOL_KEY, Cut, Field
from leaktap.spec.dialects import Delta
from leaktap.spec.jsontext import dump
from leaktap.spec.values import Seen

Span = tuple[int, int]

# A gateway decides how long an echo is, so it must not decide how many events there are.
_MOST_CUTS = 4096


def _after_separators(value: str) -> list[int]:
    """A value without any is cut in the middle, or its case would pass for split when it was not."""
    return [at for at, letter in enumerate(value[:-1], 1) if not letter.isalnum()] or [len(value) // 2]


_OFFSETS: dict[Cut, Callable[[str], Iterable[int]]] = {
    Cut.MIDPOINT: lambda value: (len(value) // 2,),
    Cut.HEAD: lambda value: (1, 2, 3),
    Cut.TAIL: lambda value: (len(value) - 1,),
    Cut.SEPARATORS: _after_separators,
    Cut.CHARACTERS: lambda value: range(len(value)),
}


class Piece(NamedTuple):
    """One event's text. `spans` are the parts of values in it, and `ping` asks for a ping after it."""

    delta: Delta
    spans: tuple[Span, ...] = ()
    ping: bool = False


def cut_up(seen: Seen, field: Field, cut: Cut | tuple[int, ...]) -> list[Piece]:
    """Cut each value of a passage or, if none can be located, its text as a whole."""
    text, values = seen.text, seen.spans or ()
    if not text:
        return []
    if cut is Cut.WHOLE:
        return [Piece(Delta(field, text), values)]
    targets = values or ((0, len(text)),)
    cuts = {start + at for start, end in targets for at in _offsets(text[start:end], cut)}
    pings = {(start + end) // 2 for start, end in targets} & cuts if cut is Cut.CHARACTERS else ()
    return [
        Piece(Delta(field, text[start:end]), _within(values, start, end), end in pings)
        for start, end in pairwise(sorted({0, *cuts, len(text)}))
    ]


def _offsets(value: str, cut: Cut | tuple[int, ...]) -> Iterable[int]:
    if isinstance(cut, Cut):
        return islice((at for at in _OFFSETS[cut](value) if 0 < at < len(value)), _MOST_CUTS)
    return (at for at in cut if 0 <= at <= len(value))


def _within(spans: tuple[Span, ...], start: int, end: int) -> tuple[Span, ...]:
    return tuple([(max(a, start) - start, min(b, end) - start) for a, b in spans if a < end and b > start])


def join(pieces: Iterable[Piece]) -> dict[Field, str]:
    texts: dict[Field, list[str]] = {}
    for piece in pieces:
        texts.setdefault(piece.delta.field, []).append(piece.delta.text)
    return {field: "".join(parts) for field, parts in texts.items()}


def escape(text: str) -> str:
    """`text` as it stands between the quotes of a JSON string."""
    return dump(text)[1:-1]


def wrap_arguments(pieces: list[Piece]) -> list[Piece]:
    """Turn the text of a tool call into its JSON arguments, cut at the same characters."""
    places = [at for at, piece in enumerate(pieces) if piece.delta.field is Field.TOOL_ARGUMENTS]
    wrapped = list(pieces)
    for at in places:
        (field, text), spans, ping = pieces[at]
        before = f'{{"{TOOL_KEY}": "' if at == places[0] else ""
        after = '"}' if at == places[-1] else ""
        moved = tuple((len(before + escape(text[:a])), len(before + escape(text[:b]))) for a, b in spans)
        wrapped[at] = Piece(Delta(field, before + escape(text) + after), moved, ping)
    return wrapped
