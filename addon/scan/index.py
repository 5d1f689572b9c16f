"""What to look for: the spellings and digests of every live value."""

import codecs
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache

from ahocorasick_rs import BytesAhoCorasick, Implementation

from leaktap.addon.scan.digests import Digests
from leaktap.addon.scan.text import Searchable, fold, skeleton
from leaktap.addon.scan.words import Sighting, WordIndex, has_words
from leaktap.spec.values import FIXED, Value

_KEY_LENGTH = 12
_KEY_WORDS = 7
# No respelling writes more letters for one character.
_MOST_STRETCH = 5
_LETTERS = b"abcdefghijklmnopqrstuvwxyz"
_ROT13 = bytes.maketrans(_LETTERS, _LETTERS[13:] + _LETTERS[:13])
_DIGIT_WORDS = dict(
    enumerate(("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"), ord("0"))
)


def _in_words(text: str) -> str:
    return text.translate(_DIGIT_WORDS)


# Other ways to write a value, each with the step that names it.
_RESPELLINGS: tuple[tuple[str, Callable[[str], str]], ...] = (
    ("at-dot", lambda text: text.replace("@", " at ").replace(".", " dot ")),
    ("at-dot", lambda text: text.replace("@", " at ")),
    ("at-dot", lambda text: text.replace(".", " dot ")),
    ("at-dot", lambda text: " at ".join([*text.split("@")[:-1], text.split("@")[-1].replace(".", " dot ")])),
    ("words", _in_words),
    ("reversed", lambda text: text[::-1]),
    ("rot13", lambda text: codecs.encode(text, "rot13")),
)

Spelling = tuple[str, bytes, bytes]
"""A step, the value as that step writes it, and the skeleton of that."""


def skeleton_of(text: str) -> bytes:
    return skeleton(text.encode() if text.isascii() else fold(text.encode(errors="replace")))


def spellings(value: Value) -> Iterator[Spelling]:
    """The value itself, and then as each step leaves it."""
    yield "", value.text.encode(errors="replace"), skeleton_of(value.text)
    yield from _respellings(value.text)


@lru_cache(maxsize=1024)
def _respellings(text: str) -> list[Spelling]:
    others = {respell(text): step for step, respell in _RESPELLINGS}
    return [
        (step, other.encode(errors="replace"), skeleton_of(other))
        for other, step in others.items()
        if other != text
    ]


def keys_of(value: Value) -> set[bytes]:
    """Short needles, of which each spelling holds one. They end where the random characters do."""
    head = value.text[: max(len(value.shape.rstrip(FIXED)), _KEY_LENGTH)]
    key = skeleton_of(head)[-_KEY_LENGTH:]
    keys = {key, key[::-1], key.translate(_ROT13)}
    if "." in head or "@" in head:
        keys.update(
            skeleton_of(respell(head))[-2 * _KEY_LENGTH :]
            for step, respell in _RESPELLINGS
            if step == "at-dot"
        )
    if key.isdigit():
        keys.add(_in_words(key[-_KEY_WORDS:].decode()).encode())
    keys.discard(b"")
    return keys


class Index:
    def __init__(self, values: Iterable[Value]) -> None:
        self.values = dict.fromkeys(values)
        by_key: dict[bytes, list[Value]] = {}
        for value in self.values:
            for key in () if value.worded else keys_of(value):
                by_key.setdefault(key, []).append(value)
        self._keys = list(by_key.items())
        self._finder = BytesAhoCorasick(list(by_key), implementation=Implementation.ContiguousNFA)
        self._words = WordIndex(filter(has_words, self.values))
        self.texts = {value.text.encode("utf-8", "replace") for value in self.values}
        self.digests = Digests(self.values)
        self.longest = _MOST_STRETCH * max([len(value.text) for value in self.values], default=0)

    def find(self, haystack: bytes) -> list[tuple[tuple[Value, bytes], int]]:
        """Each value that may stand around a key of its own, with where that is in `haystack`."""
        found = self._finder.find_matches_as_indexes(haystack, overlapping=True)
        return [((value, self._keys[n][0]), at) for n, at, _ in found for value in self._keys[n][1]]

    def find_words(self, texts: Iterable[Searchable]) -> Iterator[tuple[Searchable, Sighting]]:
        """Each name, date or value of another script that stands whole in one of `texts`."""
        return self._words.find(texts)

    @cached_property
    def lengths(self) -> Counter[int]:
        """How many values of nothing but digits there are, by length."""
        skeletons = (skeleton_of(value.text) for value in self.values if not value.worded)
        return Counter(len(digits) for digits in skeletons if digits.isdigit())
