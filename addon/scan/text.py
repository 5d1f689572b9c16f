"""Text is compared by its skeleton: the ASCII letters and digits alone, in lower case."""

import re
import string
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, compress

from leaktap.spec.masks import ELISIONS, SIGNS
from leaktap.spec.values import letters

ALNUM = (string.ascii_letters + string.digits).encode()

Chain = tuple[str, ...]
"""Decoding steps, outermost first."""

_LOWER = bytes(range(256)).lower()
_SEPARATORS = bytes(set(range(256)) - set(ALNUM))
_BLOCK = 128
_NON_ASCII = re.compile(rb"[\x80-\xff]+")
# A character of UTF-8, with the combining accents (U+0300 to U+036F) that follow it.
_CHARACTER = re.compile(rb"(?s).[\x80-\xbf]*(?:\xcc[\x80-\xbf]|\xcd[\x80-\xaf])*")
_STRETCH = re.compile(rb"(?s).{0,%d}%s" % (_BLOCK, _CHARACTER.pattern.removeprefix(b"(?s)")))
_OTHER_MASKS = tuple(mask.encode() for mask in (*SIGNS.replace("*", ""), *ELISIONS))
_NOT_STAR = _SEPARATORS.replace(b"*", b"")


def members(chars: bytes) -> bytes:
    """A `translate` table that turns `chars` into 1 and every other byte into 0."""
    return bytes(byte in chars for byte in range(256))


_IS_ALNUM = members(ALNUM)


def spans(mask: bytes, shortest: int) -> Iterator[tuple[int, int]]:
    """The runs of ones in `mask`. Several times as quick as a regular expression."""
    ones, end = b"\1" * shortest, 0
    while (start := mask.find(ones, end)) >= 0:
        end = mask.find(0, start)
        if end < 0:
            end = len(mask)
        yield start, end


def runs(data: bytes, table: bytes, shortest: int) -> list[bytes]:
    """The distinct runs of the characters in a `members` table."""
    mask = data.translate(table)
    if mask.find(b"\1" * shortest) < 0:
        return []
    return list({data[start:end]: None for start, end in spans(mask, shortest)})


def skeleton(data: bytes) -> bytes:
    return data.translate(_LOWER, _SEPARATORS)


class _Folding(dict[int, str]):
    """A `str.translate` table, filled as characters are met."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        category = unicodedata.category(char)
        if category in ("Cf", "Mn", "Me"):
            plain = ""
        elif category == "Nd":
            plain = str(unicodedata.digit(char))
        elif category == "Pd":
            plain = "-"
        else:
            plain = unicodedata.normalize("NFKD", char).encode("ascii", "ignore").decode() or char
        if len(self) < 1 << 16:
            self[code] = plain
        return plain


_FOLDING = _Folding()


def fold(data: bytes) -> bytes:
    """UTF-8 with compatibility forms and other scripts' digits as ASCII, less accents and invisible marks."""
    if data.isascii():
        return data
    return _NON_ASCII.sub(lambda run: run[0].decode(errors="replace").translate(_FOLDING).encode(), data)


def _letter_bytes(data: bytes) -> int:
    return len(letters(data.decode(errors="ignore")).encode())


class Searchable:
    """Bytes to search, with the field or join that they came from and the steps that uncovered them."""

    def __init__(self, data: bytes, origin: bytes, chain: Chain = ()) -> None:
        self.data = data
        self.origin = origin
        self.chain = chain
        self.skeleton = data.translate(_LOWER, _SEPARATORS)

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a slice of the skeleton stands in the data."""
        return self._offset(start), self._offset(end - 1) + 1

    @cached_property
    def letters(self) -> bytes:
        """As the skeleton, but with the letters of every script."""
        return self.skeleton if self.data.isascii() else letters(self.data.decode(errors="ignore")).encode()

    def span_of_letters(self, start: int, end: int) -> tuple[int, int]:
        """Where a slice of `letters` stands in the data, with any accents on its last letter."""
        if self.data.isascii():
            return self.span(start, end)
        return self._character(start)[0], self._character(end - 1)[1]

    @cached_property
    def _stretches(self) -> tuple[list[re.Match[bytes]], list[int]]:
        """The data in short stretches, and how many bytes of `letters` come before each."""
        stretches = list(_STRETCH.finditer(self.data))
        return stretches, list(accumulate((_letter_bytes(each[0]) for each in stretches), initial=0))

    def _character(self, index: int) -> tuple[int, int]:
        stretches, before = self._stretches
        n = bisect_right(before, index) - 1
        count, (start, end) = before[n], stretches[n].span()
        for character in _CHARACTER.finditer(self.data, start, end):
            count += _letter_bytes(character[0])
            if count > index:
                return character.span()
        return start, end

    @cached_property
    def masks(self) -> list[int]:
        """The places in the skeleton where stars or the like hide something."""
        data = self.data
        for mask in _OTHER_MASKS:
            if mask[0] in data:
                data = data.replace(mask, b"*")
        return list(accumulate(map(len, data.translate(None, _NOT_STAR).split(b"*")[:-1])))

    @cached_property
    def _blocks(self) -> tuple[bytes, list[int]]:
        mask = self.data.translate(_IS_ALNUM)
        counts = [mask.count(1, at, at + _BLOCK) for at in range(0, len(mask), _BLOCK)]
        return mask, list(accumulate(counts, initial=0))

    def _offset(self, index: int) -> int:
        mask, before = self._blocks
        block = bisect_right(before, index) - 1
        at = block * _BLOCK
        return at + list(compress(range(_BLOCK), mask[at : at + _BLOCK]))[index - before[block]]
