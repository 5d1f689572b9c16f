"""Cuts what a script says into events, and the events into timed writes, split or compressed."""

import heapq
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import brotli

from leaktap.addon.provider.response import Write
from leaktap.spec.case import Cut, Field, Framing
from leaktap.spec.dialects import Delta
from leaktap.spec.grouping import grouped
from leaktap.spec.jsontext import dump
from leaktap.spec.observation import Headers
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
    by_field = grouped(pieces, lambda piece: piece.delta.field)
    return {field: "".join(piece.delta.text for piece in own) for field, own in by_field.items()}


def escape(text: str) -> str:
    """`text` as it stands between the quotes of a JSON string."""
    return dump(text)[1:-1]


def in_json(pieces: list[Piece], field: Field, opening: str, closing: str) -> list[Piece]:
    """Turn the text of a field into a string inside some JSON, cut at the same characters."""
    places = [at for at, piece in enumerate(pieces) if piece.delta.field is field]
    wrapped = list(pieces)
    for at in places:
        (_, text), spans, ping = pieces[at]
        before, after = opening * (at == places[0]), closing * (at == places[-1])
        moved = tuple((len(before + escape(text[:a])), len(before + escape(text[:b]))) for a, b in spans)
        wrapped[at] = Piece(Delta(field, before + escape(text) + after), moved, ping)
    return wrapped


BYTE_PAUSE = 0.02
"""Long enough for the two sides of a cut to arrive in separate reads."""

MOST_BYTE_CUTS = 6

_MOST_CANDIDATES = 16384
_LEAD_BYTE = re.compile(rb"[\xc2-\xf4]")
_REFUSED = re.compile(r"\s*q\s*=\s*0(\.0*)?\s*")


class Frame(NamedTuple):
    """One event, or a whole unstreamed body, with the pieces of text in it and any stall before it."""

    data: bytes
    pieces: Sequence[Piece] = ()
    stall: float = 0.0


def compress(frames: list[Frame], framing: Framing, accept_encoding: str) -> tuple[list[Frame], Headers]:
    """The frames in the coding that `framing` asks for, if the request accepts it, and the header for that.

    They make one compressed stream, flushed after each frame so that it can be read as it arrives.
    """
    if framing not in _COMPRESSORS or not _accepts(accept_encoding, framing.value):
        return frames, ()
    flushed, finish = _COMPRESSORS[framing]()
    *others, last = (frame._replace(data=flushed(frame.data)) for frame in frames)
    return [*others, last._replace(data=last.data + finish())], (("content-encoding", framing.value),)


def _accepts(accept_encoding: str, coding: str) -> bool:
    offers = (offer.partition(";") for offer in accept_encoding.lower().split(","))
    accepted = {name.strip(): not _REFUSED.fullmatch(weight) for name, _, weight in offers}
    return accepted.get(coding, accepted.get("*", False))


_Compressor = tuple[Callable[[bytes], bytes], Callable[[], bytes]]


def _gzip() -> _Compressor:
    stream = zlib.compressobj(wbits=31)
    return lambda data: stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH), stream.flush


def _brotli() -> _Compressor:
    stream = brotli.Compressor(quality=4, lgwin=16)
    return lambda data: stream.process(data) + stream.flush(), stream.finish


_COMPRESSORS = {Framing.GZIP: _gzip, Framing.BROTLI: _brotli}


def schedule(
    frames: list[Frame], framing: Framing, pause: float
) -> tuple[tuple[Write, ...], tuple[tuple[int, int], ...]]:
    """The writes, and `Answer.paced` for them."""
    cuts = _byte_cuts(frames, framing) if framing in _CANDIDATES else {}
    writes: list[Write] = []
    paced, characters = [], 0
    for number, (data, pieces, stall) in enumerate(frames):
        wait = stall or (pause if number else 0.0)
        for start, end in pairwise([0, *cuts.get(number, ()), len(data)]):
            writes.append(Write(data[start:end], BYTE_PAUSE if start else wait))
        if said := sum(len(piece.delta.text) for piece in pieces if piece.delta.field is Field.CONTENT):
            characters += said
            paced.append((len(writes) - 1, characters))
    return tuple(writes), tuple(paced)


def _byte_cuts(frames: list[Frame], framing: Framing) -> dict[int, list[int]]:
    """The offsets at which to cut each frame: a few in all, the nearest to a value first."""
    values = [list(_locate_values(frame)) for frame in frames]
    with_values = [number for number, spans in enumerate(values) if spans]

    def ranked() -> Iterator[tuple[int, int, int, int]]:
        for number, frame in enumerate(frames):
            for at in _CANDIDATES[framing](frame, values[number]):
                frames_away = 0 if values[number] else min((abs(number - n) for n in with_values), default=0)
                bytes_away = min((max(start - at, at - end, 0) for start, end in values[number]), default=0)
                yield frames_away, bytes_away, number, at

    cuts: dict[int, list[int]] = {}
    for *_, number, at in heapq.nsmallest(MOST_BYTE_CUTS, islice(ranked(), _MOST_CANDIDATES)):
        cuts[number] = sorted([*cuts.get(number, ()), at])
    return cuts


def _on_wire(text: str) -> bytes:
    return escape(text).encode()


def _locate_text(frame: Frame, text: str) -> int:
    """Where `text` starts, or -1. A short text is looked for in its quotes, or it would match a key."""
    needle = _on_wire(text)
    quoted = frame.data.rfind(b'"' + needle + b'"')
    return quoted + 1 if quoted >= 0 else frame.data.find(needle)


def _locate_values(frame: Frame) -> Iterator[Span]:
    for (_, text), spans, _ in frame.pieces:
        base = _locate_text(frame, text) if spans else -1
        for start, end in spans:
            # Only arguments that the dialect sends as an object are missing: they are escaped once.
            needle = _on_wire(text[start:end]) if base >= 0 else text[start:end].encode(errors="replace")
            at = frame.data.find(needle, base + len(_on_wire(text[:start])) if base >= 0 else 0)
            if at >= 0:
                yield at, at + len(needle)


def _inside_line(frame: Frame, values: list[Span]) -> Iterator[int]:
    if not frame.pieces:
        return
    if values:
        at = sum(values[0]) // 2
    else:
        text = frame.pieces[0].delta.text
        start = _locate_text(frame, text)
        at = start + len(_on_wire(text)) // 2 if start > 0 else len(frame.data) // 2
    # Cutting a character is the other framing's job.
    while frame.data[at] & 0xC0 == 0x80:
        at -= 1
    yield at


def _inside_characters(frame: Frame, values: list[Span]) -> Iterator[int]:
    return (match.end() for match in _LEAD_BYTE.finditer(frame.data))


_CANDIDATES = {Framing.SPLIT_LINE: _inside_line, Framing.SPLIT_UTF8: _inside_characters}
