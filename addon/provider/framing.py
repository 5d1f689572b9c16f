"""Turns a reply's events into timed writes: cut at awkward bytes, or compressed."""

import heapq
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import brotli

from leaktap.addon.provider.pieces import Piece, Span, escape
from leaktap.addon.provider.response import Write
from leaktap.spec.case import Field, Framing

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


def coding_for(framing: Framing, accept_encoding: str) -> str | None:
    """The content coding that `framing` asks for, if the request accepts it."""
    if framing not in _COMPRESSORS:
        return None
    offers = (offer.partition(";") for offer in accept_encoding.lower().split(","))
    accepted = {name.strip(): not _REFUSED.fullmatch(weight) for name, _, weight in offers}
    return framing.value if accepted.get(framing.value, accepted.get("*")) else None


def compress(frames: list[Frame], framing: Framing) -> list[Frame]:
    """One compressed stream, flushed after each frame so that it can be read as it arrives."""
    flushed, finish = _COMPRESSORS[framing]()
    *others, last = (frame._replace(data=flushed(frame.data)) for frame in frames)
    return [*others, last._replace(data=last.data + finish())]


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
        if number in cuts:
            for start, end in pairwise([0, *cuts[number], len(data)]):
                writes.append(Write(data[start:end], BYTE_PAUSE if start else wait))
        else:
            writes.append(Write(data, wait))
        before = characters
        for piece in pieces:
            if piece.delta.field is Field.CONTENT:
                characters += len(piece.delta.text)
        if characters > before:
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
