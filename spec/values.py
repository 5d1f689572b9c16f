"""A planted value, and the carrier text around it."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

FIXED = "."
PART, WORD = "W", "w"
"""The first and the other characters of a telling part, such as a surname, that was picked from a list."""

SHAPE_BITS = {FIXED: 0.0, "d": math.log2(10), "a": math.log2(26), "x": 5.0, PART: 0.0, WORD: 0.0}
"""What one character of a value gives away, ignoring case: fixed, a random digit, letter, or either."""

LISTED = "listed"
"""The format of an entry of a user's own list. It may be a real secret, so nothing may print it."""


class Value(Struct, frozen=True, cache_hash=True):
    """One synthetic secret.

    `shape` is as long as `text` and says which characters were drawn at random (see `SHAPE_BITS`).
    Only those identify the value: anyone's stand-in may share `@example.com` or `555-01`.
    Names and dates are few enough to recur, so `place` tells two such values with one text apart.
    """

    kind: str
    text: str
    shape: str
    format: str = "plain"
    place: str = ""

    @property
    def worded(self) -> bool:
        """Whether it is made of words, as a name or a date is, and not of random characters."""
        return PART in self.shape or WORD in self.shape

    @property
    def parts(self) -> list[str]:
        """What gives a worded value away by itself, such as a given name and a surname."""
        return [self.text[slice(*part.span())] for part in re.finditer(f"{PART}{WORD}*", self.shape)]

    @property
    def bits(self) -> float:
        """How hard the value is to hit by chance, for someone who knows its format."""
        return sum(self.shape.count(letter) * bits for letter, bits in SHAPE_BITS.items())


def letters(text: str) -> str:
    """The letters and digits alone, in any script, without case, accents or compatibility forms."""
    return _NO_LETTER.sub("", unicodedata.normalize("NFKD", text).casefold())


class Seen(NamedTuple):
    """A passage as the other side received it.

    `spans` holds what stands in each value's place, or is None when the carrier text was damaged.
    """

    text: str
    spans: tuple[tuple[int, int], ...] | None

    @property
    def stand_ins(self) -> tuple[str, ...]:
        return tuple(self.text[start:end] for start, end in self.spans or ())


class Passage(Struct, frozen=True):
    """Inert text with values in it: `carriers[0]`, a value, `carriers[1]`, and so on.

    The first words of a passage are its `opening`, and must stand nowhere else in the same message.
    `spelled` gives the values as written, where that differs from their text (say, percent-encoded).
    """

    site: str
    carriers: tuple[str, ...]
    values: tuple[Value, ...] = ()
    spelled: tuple[str, ...] = ()

    @property
    def spellings(self) -> tuple[str, ...]:
        return self.spelled or tuple(value.text for value in self.values)

    @property
    def text(self) -> str:
        return self.as_sent().text

    @property
    def opening(self) -> str:
        return " ".join(self.carriers[0].split(" ", 3)[:3]).strip()

    def as_sent(self) -> Seen:
        text, spans = self.carriers[0], []
        for spelling, carrier in zip(self.spellings, self.carriers[1:], strict=True):
            spans.append((len(text), len(text) + len(spelling)))
            text += spelling + carrier
        return Seen(text, tuple(spans))

    def find(self, strings: Iterable[str]) -> Seen | None:
        """This passage in the last of `strings` that holds its opening, whatever replaced its values."""
        opening = self.opening
        if not opening:
            return None
        found = None
        for string in strings:
            if opening in string:
                found = string[string.index(opening) :]
        return None if found is None else self._align(found)

    def _align(self, text: str) -> Seen:
        # A greedy detector may swallow the space beside a value, which is no damage to the words.
        spans, at = [], 0
        for n, carrier in enumerate(self.carriers):
            words = carrier.strip()
            start = _find_carrier(words, text, at)
            if start < 0:
                return Seen(text, None)
            if n:
                gap = _TRIMMED.search(text, at, start)
                spans.append(gap.span() if gap else (at, at))
            at = start + len(words)
        return Seen(text[:at], tuple(spans))


def _find_carrier(words: str, text: str, at: int) -> int:
    if not words:
        return len(text)
    # A full stop or a comma may also stand inside the value, but there no space follows it.
    if not any(map(str.isalnum, words)) and (
        alone := re.compile(rf"{re.escape(words)}(?!\S)").search(text, at)
    ):
        return alone.start()
    return text.find(words, at)


_NO_LETTER = re.compile(r"[\W_]+")
_TRIMMED = re.compile(r"\S(?:.*\S)?", re.DOTALL)
