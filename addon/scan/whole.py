"""Decides whether a value's skeleton, found in a text, is the value or an accident."""

import re
from itertools import accumulate

from leaktap.addon.scan.chance import FOREIGN_DIGITS, digits_pattern
from leaktap.addon.scan.fields import Source
from leaktap.addon.scan.haystack import Haystack, Match
from leaktap.addon.scan.index import Index, skeleton_of, spellings
from leaktap.addon.scan.text import Searchable
from leaktap.spec.hits import Tier
from leaktap.spec.values import Value

_GROUP = re.compile(rb"[A-Za-z0-9]+")
_GAP = re.compile(rb"[^A-Za-z0-9]+")
_FRACTION = re.compile(rb"[0-9]\.\Z")
_COUNTRY_CODE = re.compile(rb"(?:\+[0-9]{1,3}|(?<![0-9.])1)\Z")
_LONG_NUMBER = 13
# With fewer, an address such as 198.18.1.2 may be the start of its own stand-in.
_UNMISTAKABLE_BITS = 24
_CONTEXT = 8


def _is_distinctive(needle: bytes) -> bool:
    """Whether noise never holds `needle`, so that its surroundings do not matter."""
    return len(needle) >= (20 if needle.isdigit() else 15)


def find_whole(
    value: Value, source: Source, text: Searchable, near: tuple[int, int], own: bool
) -> Match | None:
    """The value in any spelling, where it overlaps the slice `near` of the text's skeleton."""
    for step, exact, needle in spellings(value):
        at = text.skeleton.find(needle, max(near[1] - len(needle), 0), near[0] + len(needle))
        if at < 0:
            continue
        start, end = text.span(at, at + len(needle))
        found, plain = text.data[start:end], _trimmed(exact)
        unmistakable = found == plain and not plain.isalnum() and value.bits >= _UNMISTAKABLE_BITS
        unmistakable = unmistakable or _is_distinctive(needle)
        if unmistakable or _stands_apart(source, text, start, end, plain, own, step):
            if found == plain and (at := text.data.find(exact, max(start - 4, 0), end + 4)) >= 0:
                start, end, found = at, at + len(exact), exact
            steps = (step,) if step else _differences(found, exact)
            return Match(value=value, source=source, text=text, start=start, end=end, steps=steps)
    return None


def weigh_foreign(match: Match, index: Index, haystack: Haystack) -> None:
    """A bare number may equal one of thousands of values by chance, if there are enough such numbers."""
    needle = skeleton_of(match.value.text)
    if needle.isdigit() and (match.steps or match.value.text.isdigit()) and len(needle) < _LONG_NUMBER:
        pairs = index.lengths[len(needle)] * haystack.count(digits_pattern(len(needle)))
        match.chance = min(pairs / 10 ** len(needle), 1.0)
        match.conclusive = match.chance <= FOREIGN_DIGITS


def _trimmed(data: bytes) -> bytes:
    return data.strip(b"+()-_=. ")


def _differences(found: bytes, exact: bytes) -> tuple[str, ...]:
    if found == exact:
        return ()
    if 0 in found:
        return ("utf-16",)
    if not found.isascii():
        return ("unicode",)
    case = ("case",) if _GAP.sub(b"", found) != _GAP.sub(b"", exact) and exact.isascii() else ()
    return case + (("separators",) if found.lower() != exact.lower() else ())


def _stands_apart(
    source: Source, text: Searchable, start: int, end: int, plain: bytes, own: bool, step: str
) -> bool:
    found = text.data[start:end]
    before, after = text.data[max(start - _CONTEXT, 0) : start], text.data[end : end + _CONTEXT]
    formatted = found == plain and not plain.isalnum()
    if not (own or formatted):
        return not step and _is_lone_number(found, plain, before, after)
    touches = before[-1:].isalnum() or after[:1].isalnum()
    if touches and source.tier is Tier.CROSS_FIELD_JOIN and not text.chain:
        cuts = set(accumulate(len(field.data) for field in source.fields))
        before, after = b"" if start in cuts else before, b"" if end in cuts else after
    if own and len(_GAP.sub(b"", found)) == 10:
        before = _COUNTRY_CODE.sub(b"", before)
    if found.isdigit() and _FRACTION.search(before):
        return False
    return not (_continues(found[:1], before[-1:]) or _continues(found[-1:], after[:1]))


def _continues(edge: bytes, neighbour: bytes) -> bool:
    return neighbour.isdigit() if edge.isdigit() else neighbour.isalpha()


def _is_lone_number(found: bytes, plain: bytes, before: bytes, after: bytes) -> bool:
    """Whether `found` is no slice of an id, a decimal or a list, and is grouped as the value might be."""
    if before[-1:].isalnum() or after[:1].isalnum():
        return False
    groups = [len(group) for group in _GROUP.findall(found)]
    if sum(groups) >= _LONG_NUMBER:
        return not _FRACTION.search(before)
    for link in {b".", b"-", *_GAP.findall(found)}:
        if before.endswith(link) and before[: -len(link)][-1:].isdigit():
            return False
        if after.startswith(link) and after[len(link) :][:1].isdigit():
            return False
    return len(groups) == 1 or max(groups) == 1 or groups == [len(group) for group in _GROUP.findall(plain)]
