"""What to look for: the spellings and the unsalted digests of every live value."""

import codecs
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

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


def head_of(value: Value, shortest: int = _KEY_LENGTH) -> str:
    """The value up to its last random character."""
    return value.text[: max(len(value.shape.rstrip(FIXED)), shortest)]


def key_of(value: Value) -> bytes:
    """The letters and digits that end a value's random part."""
    return skeleton_of(head_of(value))[-_KEY_LENGTH:]


def keys_of(value: Value) -> set[bytes]:
    """Short needles, of which each spelling holds one."""
    head, key = head_of(value), key_of(value)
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


_ALGORITHMS = {"md5": hashlib.md5, "sha1": hashlib.sha1, "sha256": hashlib.sha256, "sha512": hashlib.sha512}
_PREFIX = 8
_BLOCK = 480
"""Bytes that are cut up at a time. Every stride divides it."""
_NOT_ALNUM = re.compile(r"[\W_]+")


class Digest(NamedTuple):
    value: Value
    algorithm: str
    prefix: bytes


class Digests:
    """The digests of some values, known by their first bytes. Nothing is hashed until one may be there."""

    def __init__(self, values: Collection[Value]) -> None:
        self._values = values

    def find(self, data: bytes, stride: int) -> list[Digest]:
        """The digests that start at any `stride`th byte of `data`."""
        found: list[Digest] = []
        for at in range(0, len(data) - _PREFIX + 1, _BLOCK):
            block = data[at : at + _BLOCK + _PREFIX - 1]
            for prefix in filter(self._forms.__contains__, _cutter(len(block), stride)(block)):
                form = self._forms[prefix]
                name = next(name for name in _ALGORITHMS if _prefixes(name, [form]) == [prefix])
                found += [Digest(value, name, prefix) for value in self._owners[form]]
        return found

    @cached_property
    def _owners(self) -> dict[bytes, list[Value]]:
        owners: dict[bytes, list[Value]] = {}
        for value in self._values:
            for form in _normal_forms(value.text):
                owners.setdefault(form, []).append(value)
        return owners

    @cached_property
    def _forms(self) -> dict[bytes, bytes]:
        """What was hashed, by the digest's first bytes."""
        forms: dict[bytes, bytes] = {}
        for name in _ALGORITHMS:
            forms.update(zip(_prefixes(name, self._owners), self._owners, strict=True))
        return forms


def digests_of(value: Value) -> list[bytes]:
    """The first bytes of each digest by which a value may be known."""
    forms = _normal_forms(value.text)
    return [prefix for name in _ALGORITHMS for prefix in _prefixes(name, forms)]


def _prefixes(name: str, forms: Collection[bytes]) -> list[bytes]:
    algorithm = _ALGORITHMS[name]
    return [algorithm(form, usedforsecurity=False).digest()[:_PREFIX] for form in forms]


@lru_cache(maxsize=512)
def _cutter(size: int, stride: int) -> Callable[[bytes], tuple[bytes, ...]]:
    """Cuts out every possible prefix in one call. The empty slice makes it a tuple even if there is one."""
    return itemgetter(slice(0), *[slice(at, at + _PREFIX) for at in range(0, size - _PREFIX + 1, stride)])


def _normal_forms(text: str) -> set[bytes]:
    """What a value is usually turned into before it is hashed."""
    compact = _NOT_ALNUM.sub("", text)
    forms = {text, text.lower(), text.upper(), compact, compact.lower()}
    if compact.isdigit():
        forms.add(f"+{compact}")
        if len(compact) == 10:
            forms.update((f"1{compact}", f"+1{compact}"))
    return {form.encode(errors="replace") for form in forms}


class Index:
    """Finds any of a set of values in one pass."""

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
