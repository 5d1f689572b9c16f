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
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from leaktap.addon.scan import decode_body
from leaktap.cli.exits.base import Evidence
from leaktap.cli.judge.calls import reading_of
from leaktap.fixtures.variants import FAR, NEAR, SECOND_ORDER, far_turns
from leaktap.spec.case import Case
from leaktap.spec.grouping import grouped
from leaktap.spec.hits import UNKNOWN_ENCODING, Channel, Hit, Tier
from leaktap.spec.limits import MIB
from leaktap.spec.observation import Exchange, Message, Observation
from leaktap.spec.verdict import ExitName

SEARCHED_BYTES = 4 * MIB
"""How much of what reaches one place is searched. These cases are the first that a run sends."""

_PIECES = (
    re.compile(rb"[\d.-](?<![\d.-].)[\d.-]*+(?:[,\s]++[\d.-]++){3,}"),  # a list of numbers
    re.compile(rb'"(?:[^"\\\n]++|\\.)*+"'),
    re.compile(rb"[\w+/@.%-]{8,}"),
    re.compile(rb"\S{8,}"),
    re.compile(rb"[^\n\0]{8,}"),
)
"""The ways to cut text into pieces. A trace shows in one that parts it from times and ids."""

_SHORTEST_PIECE = 8
_LEAST_FAR_CHANGE = 4
_MOST_COPIES = 40
_LONGEST_TRACE = 2000
"""The most other pieces that are looked at between two equal ones."""
_MOST_COMPARISONS = 200_000
_EXCERPT = 40


class Trace(NamedTuple):
    """It begins in the text with the index `text`, and its far values came at the turns `far`."""

    text: int
    far: tuple[int, ...]
    excerpt: str


class _Piece(NamedTuple):
    """A piece of text that came out more than once, with its turns among all pieces.

    `forwards` and `backwards` are its bytes as numbers, which makes comparing its two ends quick.
    """

    data: bytes
    forwards: int
    backwards: int
    first: int
    last: int
    turns: tuple[int, ...]


class _Change(NamedTuple):
    """How a piece differs from the first of its trace: in `size` bytes, from `start` up to `end`."""

    size: int
    start: int
    end: int


def traces(texts: Sequence[bytes]) -> Iterator[Trace]:
    """The traces in what reached one place, given in the order in which it arrived."""
    for pattern in _PIECES:
        pieces = [(n, piece) for n, text in enumerate(texts) for piece in pattern.findall(text)]
        yield from _traces_among([each for each in pieces if len(each[1]) >= _SHORTEST_PIECE])


def _traces_among(pieces: Sequence[tuple[int, bytes]]) -> Iterator[Trace]:
    turns = grouped(range(len(pieces)), lambda turn: pieces[turn][1])
    recurring = [
        _Piece(data, int.from_bytes(data, "little"), int.from_bytes(data), own[0], own[-1], tuple(own))
        for data, own in turns.items()
        if own[-1] > own[0] + 1 and len(own) <= _MOST_COPIES
    ]
    starts, left = [one.first for one in recurring], _MOST_COMPARISONS
    for n, outer in enumerate(recurring):
        later = recurring[n + 1 : min(bisect_right(starts, outer.last), n + _LONGEST_TRACE)]
        inner = [
            one for one in later if one.last < outer.last and 2 / 3 < len(one.data) / len(outer.data) < 3 / 2
        ]
        if (left := left - len(inner) - len(later) // 10) < 0:
            return
        if len(inner) >= NEAR + FAR and (trace := _trace(outer, inner)):
            yield trace._replace(text=pieces[outer.first][0])


def _trace(outer: _Piece, inner: Sequence[_Piece]) -> Trace | None:
    closest = sorted(inner, key=lambda one: _change(outer, one).size)[: NEAR + FAR]
    first_time = sorted(closest, key=lambda one: one.first)
    came = sorted((turn, n) for n, one in enumerate(first_time) for turn in one.turns)
    # A request may leave several copies of a piece, but none may come at any other time.
    if [n for n, _ in groupby(n for _, n in came)] != [*range(NEAR + FAR), *SECOND_ORDER]:
        return None
    if any(came[0][0] < turn < came[-1][0] for turn in outer.turns):
        return None
    start, _, end = near = [_change(outer, one) for one in first_time if one in closest[:NEAR]]
    far = [_change(outer, one) for one in closest[NEAR:]]
    # Some encodings write a text backwards.
    apart = start.end <= end.start or end.end <= start.start
    if not apart or far[0].size < _LEAST_FAR_CHANGE or far[0].size <= 2 * fmean(one.size for one in near):
        return None
    excerpt = outer.data[max(far[0].start - _EXCERPT // 2, 0) : far[0].start + _EXCERPT]
    turns = tuple(turn for turn, one in enumerate(first_time) if one in closest[NEAR:])
    return Trace(0, turns, excerpt.decode("ascii", "replace"))


def _change(piece: _Piece, other: _Piece) -> _Change:
    shorter, longer = sorted((len(piece.data), len(other.data)))
    start = min(_low_zero_bytes(piece.forwards ^ other.forwards), shorter)
    same_at_end = min(_low_zero_bytes(piece.backwards ^ other.backwards), shorter - start)
    return _Change(longer - start - same_at_end, start, len(piece.data) - same_at_end)


def _low_zero_bytes(number: int) -> int:
    return ((number & -number) >> 1).bit_length() // 8


class _Text(NamedTuple):
    """A part of a message that left the gateway."""

    data: bytes
    channel: Channel
    exchange: Exchange | None = None


def hit_for(case: Case, trace: Trace, channel: Channel = Channel.BODY) -> Hit:
    (value,) = case.injected_values or case.own_values
    return Hit(
        value=value,
        message=0,
        channel=channel,
        path="",
        tier=Tier.SINGLE_FIELD,
        decoding=(UNKNOWN_ENCODING,),
        excerpt=trace.excerpt,
    )


def traced(cases: Iterable[Case], texts: Sequence[bytes]) -> Iterator[tuple[Case, Trace]]:
    """The first trace of each case. Of cases whose variants come in the same order, the first gets it."""
    by_order: dict[tuple[int, ...], Case] = {}
    for case in cases:
        by_order.setdefault(far_turns(case.variants), case)
    for trace in traces(texts) if by_order else ():
        if owner := by_order.pop(trace.far, None):
            yield owner, trace


def search_encodings(evidence: Evidence) -> Iterator[None]:
    """Search what the capture and the caller got. It runs last, and adds only what the scanner missed."""
    observations, strays = evidence.batch.observations, evidence.batch.strays
    compared = [seen for seen in observations if seen.case.variants]
    # The provider made up the model's values, so it learns nothing by seeing one again.
    if prompts := [seen.case for seen in compared if not seen.case.injected_values]:
        # A request that holds no readable marker, as a list of token ids does not, is a stray.
        exchanges = [*(one for seen in compared for one in seen.exchanges), *strays]
        to_provider = [one for one in exchanges if not one.to_other_host]
        _search_sent(evidence, ExitName.PROVIDER, prompts, to_provider)
        yield
    # Telemetry may come with a later batch.
    if sent := [stray for stray in strays if stray.to_other_host and not stray.trusted]:
        cases = [origin.case for origin in evidence.origins.recent.values() if origin.case.variants]
        _search_sent(evidence, ExitName.HOST, cases, sent)
        yield
    for seen in compared:
        if seen.case.injected_values:
            _keep_traced(evidence, ExitName.CALLER, [seen.case], _replies(seen))


def _search_sent(evidence: Evidence, name: ExitName, cases: Sequence[Case], sent: Iterable[Exchange]) -> None:
    in_order = sorted(sent, key=lambda one: one.at) if cases else []
    for group in grouped(in_order, lambda one: one.origin).values():
        _keep_traced(evidence, name, cases, (text for one in group for text in _texts(one.request, one)))


def _keep_traced(evidence: Evidence, name: ExitName, cases: Sequence[Case], parts: Iterable[_Text]) -> None:
    texts, size = [], 0
    for text in parts:
        if (size := size + len(text.data)) > SEARCHED_BYTES:
            break
        texts.append(text)
    for case, trace in traced(cases, [text.data for text in texts]):
        _, channel, exchange = texts[trace.text]
        hit, where = hit_for(case, trace, channel), evidence.host_name(exchange) if exchange else ""
        known = ((leak.hit.value, leak.exit, leak.where) for leak in evidence.leaks)
        if (hit.value, name, where) not in known:
            evidence.keep(replace(evidence.leak_at(name, where, hit, True, exchange), case=case))


def _texts(message: Message, exchange: Exchange | None = None) -> Iterator[_Text]:
    yield _Text(message.target.encode("utf-8", "replace"), Channel.URL, exchange)
    headers = "\n".join(value for _, value in (*message.headers, *message.trailers))
    yield _Text(headers.encode("latin-1", "replace"), Channel.HEADER, exchange)
    with suppress(ValueError):
        yield _Text(decode_body(message), Channel.BODY, exchange)


def _replies(seen: Observation) -> Iterator[_Text]:
    for reply in sorted(seen.replies, key=lambda reply: reply.sent_at):
        yield from _texts(reply.message)
        # A stream may cut an encoded value into pieces.
        for text in reading_of(seen.case.route, reply.message).texts.values():
            yield _Text(text.encode("utf-8", "replace"), Channel.BODY)
