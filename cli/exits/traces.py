"""Finding a value in an encoding that the scanner does not know, such as token ids or a home-made cipher.

A case with variants is sent twelve times: with its value, with three near and two far ones, with those five
again in another order, and with its value again. Whatever carries the value then leaves a *trace*: six
pieces of text that come out in just that order. Three differ from the first a little, each at its own spot,
and two a lot. A keyed pseudonym differs a lot every time, a numbered one not at all, and fresh ciphertext
never comes out twice.

The search needs neither markers nor times, so it works on a log or a late batch as it does on a request.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from leaktap.addon.scan.binary import compressed_streams, has_controls
from leaktap.addon.scan.budget import Budget
from leaktap.addon.scan.decoders import from_base64
from leaktap.fixtures.variants import FAR, NEAR, SECOND_ORDER
from leaktap.spec.grouping import grouped
from leaktap.spec.limits import MIB

_PIECES = (
    re.compile(rb"[\d.-](?<![\d.-].)[\d.-]*+(?:[,\s]++[\d.-]++){3,}"),  # a list of numbers
    # Such a list without its first and last number, which may be a time or a count.
    re.compile(rb"\d(?<![\d.].)[\d.]*+([,\s|;:_-]++)(?P<inner>(?:[\d.]++\1){4,})(?=\d)"),
    re.compile(rb'"(?:[^"\\\n]++|\\.)*+"'),
    re.compile(rb"[\w+/@.%-]{8,}"),
    re.compile(rb"\S{8,}"),
    re.compile(rb"[^\n\0]{8,}"),
)
"""The ways to cut text into pieces. A trace shows in one that parts it from times and ids."""

_NUMBER = rb"\d{1,20}+(?:\.\d++)?+(?:[eE][-+]?\d\d?)?+"
_VECTOR = re.compile(rb"(?<![\w.-])-?%b(?:[,\s]++-?%b){15,}" % (_NUMBER, _NUMBER))
_BASE64 = re.compile(rb"[\w+/-]{40,}")
_MOST_UNWRAPPED = 4 * MIB

_SHORTEST_PIECE = 8
_LEAST_FAR_CHANGE = 4
_LEAST_UNSHARED_INDICES = 12
_LARGEST_COORDINATE = 255
"""Of an embedding, even a quantised one. Larger numbers are ids, and a difference of ids means nothing."""
_MOST_COPIES = 40
_LONGEST_TRACE = 2000
"""The most other pieces that are looked at between two equal ones."""
_LONGEST_VECTOR_TRACE = 20
_MOST_COMPARISONS = 200_000
_EXCERPT = 40


class Trace(NamedTuple):
    """It begins in the text with the index `text`, and its far values came at the turns `far`."""

    text: int
    far: tuple[int, ...]
    excerpt: str


class _Piece(NamedTuple):
    """A piece that came out more than once: first in the text `text`, and at `turns` among all pieces.

    `forwards` and `backwards` are its bytes as numbers, which makes comparing its two ends quick.
    """

    data: bytes
    forwards: int
    backwards: int
    text: int
    turns: Sequence[int]


class _Change(NamedTuple):
    """How a piece differs from the first of its trace: in `size` bytes, from `start` up to `end`."""

    size: int
    start: int
    end: int


class _Candidate(NamedTuple):
    """Pieces that came in a trace's order. The `near` ones are as they were sent, the `far` nearest first."""

    near: list[_Piece]
    far: list[_Piece]
    far_turns: tuple[int, ...]


def traces(texts: Sequence[bytes]) -> Iterator[Trace]:
    """The traces in what reached one place, given in the order in which it arrived."""
    budget = Budget()
    budget.left = _MOST_UNWRAPPED
    for layer in (texts, [b"\n".join(_unwrapped(text, budget)) for text in texts]):
        for pattern in _PIECES:
            yield from filter(None, (_in_bytes(*each) for each in _nested(pattern, layer)))
        yield from filter(None, (_in_vectors(*each) for each in _nested(_VECTOR, layer)))


def _unwrapped(text: bytes, budget: Budget) -> Iterator[bytes]:
    """What each long run of base64 holds. Once it is encoded or compressed, a small change spreads."""
    for run in _BASE64.findall(text):
        data = from_base64(run)
        content = b"".join(stream for _, stream in compressed_streams(data, budget)) or data
        if not budget.spend(len(content)):
            return
        yield content.hex().encode() if has_controls(content) else content


def _nested(pattern: re.Pattern[bytes], texts: Sequence[bytes]) -> Iterator[tuple[_Piece, list[_Piece]]]:
    """Each recurring piece, with the others of about its size that recur between its first and last copy."""
    group = "inner" if pattern.groups else 0
    found = ((n, match[group]) for n, text in enumerate(texts) for match in pattern.finditer(text))
    pieces = [each for each in found if len(each[1]) >= _SHORTEST_PIECE]
    recurring = [
        _Piece(data, int.from_bytes(data, "little"), int.from_bytes(data), pieces[turns[0]][0], turns)
        for data, turns in grouped(range(len(pieces)), lambda turn: pieces[turn][1]).items()
        if turns[-1] > turns[0] + 1 and len(turns) <= _MOST_COPIES
    ]
    starts, left = [one.turns[0] for one in recurring], _MOST_COMPARISONS
    for n, outer in enumerate(recurring):
        last, size = outer.turns[-1], len(outer.data)
        later = recurring[n + 1 : min(bisect_right(starts, last), n + _LONGEST_TRACE)]
        inner = [one for one in later if one.turns[-1] < last and 2 / 3 < len(one.data) / size < 3 / 2]
        if (left := left - len(inner) - len(later) // 10) < 0:
            return
        if len(inner) >= NEAR + FAR:
            yield outer, inner


def _candidate(
    outer: _Piece, inner: Sequence[_Piece], distance: Callable[[_Piece, _Piece], float]
) -> _Candidate | None:
    """The five pieces closest to `outer`, if they came in order and the far ones are twice as far."""
    closest = sorted(inner, key=lambda one: distance(outer, one))[: NEAR + FAR]
    first_time = sorted(closest, key=lambda one: one.turns[0])
    came = sorted((turn, n) for n, one in enumerate(first_time) for turn in one.turns)
    # A request may leave several copies of a piece, but none may come at any other time.
    if [n for n, _ in groupby(n for _, n in came)] != [*range(NEAR + FAR), *SECOND_ORDER]:
        return None
    if any(came[0][0] < turn < came[-1][0] for turn in outer.turns):
        return None
    near, far = [one for one in first_time if one in closest[:NEAR]], closest[NEAR:]
    if distance(outer, far[0]) <= 2 * fmean(distance(outer, one) for one in near):
        return None
    return _Candidate(near, far, tuple(turn for turn, one in enumerate(first_time) if one in far))


def _in_bytes(outer: _Piece, inner: Sequence[_Piece]) -> Trace | None:
    """A trace in an encoding that keeps the order of a text, so that a change stays in one stretch."""
    found = _candidate(outer, inner, lambda piece, other: _change(piece, other).size)
    if found is None:
        return None
    start, end, far = (_change(outer, one) for one in (found.near[0], found.near[-1], found.far[0]))
    # Some encodings write a text backwards.
    apart = start.end <= end.start or end.end <= start.start
    if not apart or far.size < _LEAST_FAR_CHANGE:
        return None
    excerpt = outer.data[max(far.start - _EXCERPT // 2, 0) : far.start + _EXCERPT]
    return Trace(outer.text, found.far_turns, excerpt.decode("ascii", "replace"))


def _change(piece: _Piece, other: _Piece) -> _Change:
    shorter, longer = sorted((len(piece.data), len(other.data)))
    start = min(_low_zero_bytes(piece.forwards ^ other.forwards), shorter)
    same_at_end = min(_low_zero_bytes(piece.backwards ^ other.backwards), shorter - start)
    return _Change(longer - start - same_at_end, start, len(piece.data) - same_at_end)


def _low_zero_bytes(number: int) -> int:
    return ((number & -number) >> 1).bit_length() // 8


def _in_vectors(outer: _Piece, inner: Sequence[_Piece]) -> Trace | None:
    """A trace in embeddings or in the indices of sparse vectors, where a change is scattered."""
    if len(inner) > _LONGEST_VECTOR_TRACE:
        return None
    numbers = _numbers(outer.data)
    if all(one < following for one, following in pairwise(numbers)):
        distance, least = _unshared_indices, _LEAST_UNSHARED_INDICES
    elif min(numbers) <= 0 and max(numbers) <= _LARGEST_COORDINATE:
        distance, least = _summed_difference, 0
        inner = [one for one in inner if len(_numbers(one.data)) == len(numbers)]
    else:
        return None
    found = _candidate(outer, inner, distance)
    if found is None or distance(outer, found.far[0]) < least:
        return None
    # Changes at different spots add up, which those of a counter do not.
    start, _, end = found.near
    apart = distance(start, end) > max(distance(outer, start), distance(outer, end))
    return Trace(outer.text, found.far_turns, outer.data[:_EXCERPT].decode()) if apart else None


def _summed_difference(piece: _Piece, other: _Piece) -> float:
    pairs = zip(_numbers(piece.data), _numbers(other.data), strict=True)
    return sum(abs(one - another) for one, another in pairs)


def _unshared_indices(piece: _Piece, other: _Piece) -> float:
    return len(set(_numbers(piece.data)).symmetric_difference(_numbers(other.data)))


@lru_cache(maxsize=2 * _LONGEST_VECTOR_TRACE)
def _numbers(vector: bytes) -> list[float]:
    return list(map(float, vector.replace(b",", b" ").split()))
