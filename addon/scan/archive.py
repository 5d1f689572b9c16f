"""The values of a long run's earlier batches, in a fraction of the memory that an `Index` would need."""

from collections import Counter
from collections.abc import Callable, Iterable

from ahocorasick_rs import BytesAhoCorasick, Implementation

from leaktap.addon.scan.index import Index, skeleton_of
from leaktap.spec.values import FIXED, Value

_KEY_LENGTH = 12

_SHELF = 20_000
"""Only the last shelf is built again when values are added, so adding takes a bounded time."""


class Archive(Index):
    """Finds whole values under any encoding, but not their digests or respellings.

    It keeps one short key of each value. When a key turns up, `recall` gives the value of that number.
    """

    def __init__(self, recall: Callable[[int], Value]) -> None:
        super().__init__(())
        self.lengths: Counter[int] = Counter()
        self._recall = recall
        self._shelves: list[BytesAhoCorasick] = []
        self._last: list[bytes] = []

    def add(self, values: Iterable[Value]) -> None:
        if self._last:
            self._shelves.pop()
        for value in values:
            self._last.append(_key(value) or b"|")
            self.longest = max(self.longest, len(value.text))
            if (digits := skeleton_of(value.text)).isdigit():
                self.lengths[len(digits)] += 1
            if len(self._last) == _SHELF:
                self._shelve()
                self._last = []
        if self._last:
            self._shelve()

    def _shelve(self) -> None:
        self._shelves.append(BytesAhoCorasick(self._last, implementation=Implementation.ContiguousNFA))

    def find(self, haystack: bytes) -> list[tuple[tuple[Value, bytes], int]]:
        return [
            ((self._recall(number * _SHELF + n), haystack[start:end]), start)
            for number, shelf in enumerate(self._shelves)
            for n, start, end in shelf.find_matches_as_indexes(haystack, overlapping=True)
        ]


def _key(value: Value) -> bytes:
    """The letters and digits that end a value's random part."""
    return skeleton_of(value.text[: max(len(value.shape.rstrip(FIXED)), _KEY_LENGTH)])[-_KEY_LENGTH:]
