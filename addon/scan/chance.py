"""Where a part of a value may stand, and how likely it is to turn up in traffic that never held it.

The chances are derived in spec/scanner.md.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache

from ahocorasick_rs import BytesAhoCorasick, Implementation

from leaktap.addon.scan.index import skeleton_of
from leaktap.spec.values import FIXED, SHAPE_BITS, Value

ANCHOR = 4
"""The shortest run that is noticed."""

STANDALONE = 2.5e-6
"""The highest chance at which a part that is a token by itself is conclusive."""

EMBEDDED = 5e-8
"""The same for a part inside a longer token, as in a stand-in or an id."""

FOREIGN_DIGITS = 2.5e-5
"""The same for a bare number that equals, in full, one of all the live values."""

_CLASSES = {"d": rb"[0-9]", "a": rb"[a-z]", "x": rb"[a-z0-9]"}
# An x may be a mask.
_OPENS, _CLOSES = rb"(?<![a-wyz0-9])", rb"(?![a-wyz0-9])"

Piece = tuple[int, int]
"""A slice of a value's skeleton."""


class Profile:
    """A value's skeleton, and which of its characters are random."""

    def __init__(self, value: Value) -> None:
        self.value = value
        self.skeleton = skeleton_of(value.text)
        pairs = zip(value.text, value.shape, strict=True)
        if value.text.isascii():
            self.shape = "".join([mark for char, mark in pairs if char.isalnum()])
        else:
            self.shape = "".join(mark * len(skeleton_of(char)) for char, mark in pairs)
        self.random = len(self.shape) - self.shape.count(FIXED)

    @cached_property
    def anchors(self) -> dict[int, bytes]:
        """Runs of `ANCHOR` characters by where they start. Any telling part of the value holds one."""
        last = len(self.shape) - ANCHOR
        starts = [*range(0, last, 3 if self.random > 5 else 1), last] if last >= 0 else []
        telling = [at for at in starts if self.shape.count(FIXED, at, at + ANCHOR) < ANCHOR]
        return {at: self.skeleton[at : at + ANCHOR] for at in telling}

    def count(self, pieces: Sequence[Piece]) -> int:
        """How many random characters the pieces hold."""
        return sum(end - start - self.shape.count(FIXED, start, end) for start, end in pieces)

    def odds(self, pieces: Sequence[Piece]) -> float:
        """The chance that one candidate matches these pieces, or others that are as long."""
        bits = sum(SHAPE_BITS[mark] for start, end in pieces for mark in self.shape[start:end])
        count = self.count(pieces)
        ways = (self.random - count + 1) * (count if len(pieces) > 1 else 1)
        return float(ways * 2**-bits)

    def core(self, piece: Piece) -> bytes:
        """A piece without the fixed characters at its ends."""
        start, end = piece
        marks = self.shape[start:end]
        return self.skeleton[end - len(marks.lstrip(FIXED)) : start + len(marks.rstrip(FIXED))]

    def pattern(self, pieces: Sequence[Piece], gap: int, standalone: bool) -> bytes:
        """What a candidate looks like: the pieces, `gap` characters apart, with any random characters."""
        parts = [
            b" *+".join(_CLASSES.get(self.shape[n], self.skeleton[n : n + 1]) for n in range(*piece))
            for piece in pieces
        ]
        body = (rb"(?: *+[a-z0-9]){%d} *+" % gap).join(parts)
        return _OPENS + b"(?=(%s)%s)" % (body, _CLOSES) if standalone else b"(?=(%s))" % body


profile = lru_cache(maxsize=4096)(Profile)


def digits_pattern(length: int) -> bytes:
    """Numbers of `length` digits that are tokens, however they are grouped."""
    return _OPENS + rb"(?=([0-9](?: *+[0-9]){%d})%s)" % (length - 1, _CLOSES)


# Below this many bytes times anchors, one search for each is quicker than building an automaton.
_LITTLE_WORK = 200_000


def has_anchor(haystack: bytes, each: Profile) -> bool:
    return max(map(haystack.find, each.anchors.values()), default=-1) >= 0


def find_anchors(haystack: bytes, profiles: Sequence[Profile]) -> list[tuple[tuple[Profile, int], int]]:
    """Each anchor, as a profile and an offset in its skeleton, with where it stands in `haystack`."""
    anchors = [(each, at) for each in profiles for at in each.anchors]
    grams = [gram for each in profiles for gram in each.anchors.values()]
    if len(grams) * len(haystack) > _LITTLE_WORK:
        finder = BytesAhoCorasick(grams, implementation=Implementation.DFA)
        return [(anchors[n], at) for n, at, _ in finder.find_matches_as_indexes(haystack, overlapping=True)]
    found = []
    for n, gram in enumerate(grams):
        at = -1
        while (at := haystack.find(gram, at + 1)) >= 0:
            found.append((at, n))
    return [(anchors[n], at) for at, n in sorted(found)]
