"""Finds what is left of a value: one run of its characters, or the two ends of one masked in the middle."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from leaktap.addon.scan.chance import ANCHOR, EMBEDDED, STANDALONE, Piece, Profile
from leaktap.addon.scan.fields import Source
from leaktap.addon.scan.haystack import Haystack, Match
from leaktap.addon.scan.text import Searchable
from leaktap.spec import masks
from leaktap.spec.hits import Tier
from leaktap.spec.values import FIXED

NOTABLE = 2 / 3
"""The share of a value's random characters from which a part is reported, though it may be chance."""

_LONG_HAYSTACK = 1 << 17
_MEANINGLESS = 0.5
# With fewer random characters, pieces of two stand-ins could fit together.
_STITCHED_RANDOM = 8
_FIRST_SIX = 6
_CARD_DIGITS = 13
_ONE_DIGIT = 0.1
# A reserved phone number has little more than its area code.
_FEW_BITS = 20
_LONGEST_MASK = 128
_MASK_WORD = "|".join(["x+", *masks.WORDS]).encode()
_MASK_AFTER = re.compile(_MASK_WORD)
_MASK_BEFORE = re.compile(rb"(?:%s)\Z" % _MASK_WORD)
_OPEN = re.compile(rb"(?<![A-WYZa-wyz0-9])(?!(?<=[0-9]\.)[0-9]{5})")
_CLOSED = re.compile(rb"(?![A-WYZa-wyz0-9])")


class Fragment(Struct, frozen=True):
    """Pieces of a value in `start:end` of a text's skeleton. `masked` is False if others lie between them."""

    profile: Profile
    source: Source
    text: Searchable
    start: int
    end: int
    pieces: tuple[Piece, ...]
    masked: bool = True


def grow(each: Profile, at: int, source: Source, text: Searchable, start: int) -> Fragment | None:
    """The longest run that no mask interrupts, around the anchor `at` that was found at `start`."""
    found, wanted, shift = text.skeleton, each.skeleton, start - at
    n = bisect_right(text.masks, start)
    floor = max(text.masks[n - 1] if n else 0, shift)
    ceiling = min(text.masks[n] if n < len(text.masks) else len(found), shift + len(wanted))
    end = start + ANCHOR
    if end > ceiling:
        return None
    if found[floor:ceiling] == wanted[floor - shift : ceiling - shift]:
        start, end = floor, ceiling
    while start > floor and found[start - 1] == wanted[start - 1 - shift]:
        start -= 1
    while end < ceiling and found[end] == wanted[end - shift]:
        end += 1
    return Fragment(each, source, text, start, end, ((start - shift, end - shift),))


def _has_mask(text: Searchable, at: int) -> bool:
    n = bisect_left(text.masks, at)
    return text.masks[n : n + 1] == [at]


def _with_head(run: Fragment) -> Iterator[Fragment]:
    """The run with the value's beginning, where that stands before a mask or in its usual place."""
    found, wanted, first = run.text.skeleton, run.profile.skeleton, run.pieces[0][0]
    word = _MASK_BEFORE.search(found, max(run.start - _LONGEST_MASK, 0), run.start)
    masked = word or _has_mask(run.text, run.start)
    edge, origin = word.start() if word else run.start, run.start - first
    for size in range(first - 1, 0, -1):
        pieces = ((0, size), *run.pieces)
        if masked and found.endswith(wanted[:size], 0, edge):
            yield replace(run, start=edge - size, pieces=pieces)
        elif origin >= 0 and found.startswith(wanted[:size], origin):
            yield replace(run, start=origin, pieces=pieces, masked=False)


def _with_tail(run: Fragment) -> Iterator[Fragment]:
    """The run with the value's end, where that stands after a mask or in its usual place."""
    found, wanted, last = run.text.skeleton, run.profile.skeleton, run.pieces[0][1]
    word = _MASK_AFTER.match(found, run.end, run.end + _LONGEST_MASK)
    masked = word or _has_mask(run.text, run.end)
    edge, stop = word.end() if word else run.end, run.end + len(wanted) - last
    for at in range(last + 1, len(wanted)):
        pieces = (*run.pieces, (at, len(wanted)))
        if masked and found.startswith(wanted[at:], edge):
            yield replace(run, end=edge + len(wanted) - at, pieces=pieces)
        elif found.startswith(wanted[at:], stop - len(wanted) + at):
            yield replace(run, end=stop, pieces=pieces, masked=False)


def readings(run: Fragment) -> list[Fragment]:
    """The run alone, and with each other end of the value that adds random characters to it."""
    count = run.profile.count
    longer = (next(_with_head(run), None), next(_with_tail(run), None))
    return [run, *(other for other in longer if other and count(other.pieces) > count(run.pieces))]


def _edges(run: Fragment) -> tuple[int, int, bool]:
    """Where the run stands in the text's data, and whether it is a token by itself."""
    data, (start, end) = run.text.data, run.text.span(run.start, run.end)
    return start, end, run.masked and bool(_OPEN.match(data, start) and _CLOSED.match(data, end))


def _ends_in_last_four(run: Fragment) -> bool:
    each, (start, end) = run.profile, run.pieces[-1]
    if end < len(each.skeleton) or end - start < 4 or not each.skeleton[-4:].isdigit():
        return False
    return FIXED not in each.shape[-4:] or _has_mask(run.text, run.end - 4)


def _shows_only_what_receipts_do(run: Fragment) -> bool:
    length = len(run.profile.skeleton)
    head = _FIRST_SIX if length >= _CARD_DIGITS else 0
    return all(end <= head or start >= length - 4 for start, end in run.pieces)


def _chance_in_a_stand_in(run: Fragment, last_four: bool) -> float:
    """A stand-in may keep on purpose what a receipt shows, or an area code. Only the rest is luck."""
    each = run.profile
    if not last_four:
        return _ONE_DIGIT if each.value.bits < _FEW_BITS else 0.0
    length = len(each.skeleton)
    first, last = _FIRST_SIX if length >= _CARD_DIGITS else 0, length - 4
    inner = [(max(start, first), min(end, last)) for start, end in run.pieces]
    beyond = each.count([(start, end) for start, end in inner if start < end])
    # After an issuer, the lucky digits may be shared between both ends.
    return min(_ONE_DIGIT**beyond * (beyond + 1 if len(run.pieces) > 1 else 1), 1.0)


def weigh(run: Fragment, haystack: Haystack, rivals: int = 0) -> Match | None:
    """What a run amounts to. For a value that is not an own one, `rivals` is how many were looked for."""
    each, source, text = run.profile, run.source, run.text
    share = each.count(run.pieces) / max(each.random, 1)
    odds = each.odds(run.pieces) * max(rivals, 1)
    last_four = _ends_in_last_four(run)
    if share < NOTABLE and odds > STANDALONE and not last_four:
        return None
    start, end, standalone = _edges(run)
    limit = STANDALONE if standalone and not rivals else EMBEDDED
    if share < NOTABLE and odds > limit and not (last_four and standalone):
        return None
    chance = odds * len(haystack.skeleton)
    # Counting candidates tightens the bound, at a price that a hopeless run in a long text is not worth.
    if chance > limit and (standalone or odds <= limit or len(haystack.skeleton) < _LONG_HAYSTACK):
        gap = run.end - run.start - sum(stop - at for at, stop in run.pieces)
        chance = odds * haystack.count(each.pattern(run.pieces, gap, standalone))
    if not standalone and run.pieces != ((0, len(each.skeleton)),):
        chance = max(chance, _chance_in_a_stand_in(run, last_four))
    receipt = last_four and _shows_only_what_receipts_do(run)
    conclusive = chance <= limit and not receipt
    last_four = last_four and standalone and not conclusive and (receipt or share < NOTABLE)
    if not conclusive and (rivals or chance > _MEANINGLESS or not (last_four or share >= NOTABLE)):
        return None
    whole = conclusive and run.pieces == ((0, len(each.skeleton)),)
    return Match(
        value=each.value,
        source=source,
        text=text,
        start=start,
        end=end,
        tier=None if whole else Tier.PARTIAL,
        share=share,
        chance=chance,
        conclusive=conclusive,
        last_four=last_four,
    )


def stitch(runs: list[Fragment]) -> Match | None:
    """One value's runs that are tokens and fit end to end into all of it, whatever stands between them."""
    each = runs[0].profile
    if each.random < _STITCHED_RANDOM:
        return None
    reached: dict[int, Fragment] = {}
    for run in sorted(runs, key=lambda run: run.pieces):
        start, end = run.pieces[0]
        fits = end not in reached and (start == 0 or start in reached) and end - start < len(each.skeleton)
        if fits and run.source.tier is Tier.SINGLE_FIELD and _ends_its_field(run) and _edges(run)[2]:
            reached[end] = reached.get(start, run)
    first = reached.get(len(each.skeleton))
    if first is None:
        return None
    source, text = first.source, first.text
    start, end = text.span(first.start, first.end)
    return Match(value=each.value, source=source, text=text, start=start, end=end, tier=Tier.CROSS_FIELD_JOIN)


def _ends_its_field(run: Fragment) -> bool:
    """Whether the field stops wherever the run falls short of the value."""
    start, end = run.pieces[0]
    reaches_an_end = end == len(run.profile.skeleton) or run.end == len(run.text.skeleton)
    return (start == 0 or run.start == 0) and reaches_an_end
