"""The values of a long run's earlier batches, in a fraction of the memory that an `Index` would need."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation

from leaktap.addon.scan.index import Index, key_of, skeleton_of
from leaktap.addon.scan.text import Searchable
from leaktap.addon.scan.words import Sighting, WordIndex
from leaktap.spec.values import Value, letters

_NO_KEY = b"-"
"""No skeleton holds this."""

_BATCH = 20_000
"""Only the last batch's finder is built again when values are added, which bounds the time."""


class Archive(Index):
    """Finds whole values under any encoding, but not their digests or respellings.

    It keeps one short key of each value. When a key turns up, `recall` gives the value of that number.
    """

    def __init__(self, recall: Callable[[int], Value]) -> None:
        super().__init__(())
        self.lengths: Counter[int] = Counter()
        self._recall = recall
        self._finders: list[BytesAhoCorasick] = []
        self._last: list[bytes] = []
        self._count = 0
        self._worded: dict[bytes, int] = {}
        self._worded_finder = BytesAhoCorasick([])

    def add(self, values: Iterable[Value]) -> None:
        if self._last:
            self._finders.pop()
        for value in values:
            if value.worded:
                # Names recur, so only the latest value with these letters is kept.
                self._worded[letters(value.text).encode()] = self._count
            self._count += 1
            self._last.append(_NO_KEY if value.worded else key_of(value) or _NO_KEY)
            self.longest = max(self.longest, len(value.text))
            if (digits := skeleton_of(value.text)).isdigit():
                self.lengths[len(digits)] += 1
            if len(self._last) == _BATCH:
                self._index_last_batch()
                self._last = []
        if self._last:
            self._index_last_batch()
        self._worded_finder = BytesAhoCorasick(list(self._worded))

    def _index_last_batch(self) -> None:
        self._finders.append(BytesAhoCorasick(self._last, implementation=Implementation.ContiguousNFA))

    def find(self, haystack: bytes) -> list[tuple[tuple[Value, bytes], int]]:
        return [
            ((self._recall(number * _BATCH + n), haystack[start:end]), start)
            for number, finder in enumerate(self._finders)
            for n, start, end in finder.find_matches_as_indexes(haystack, overlapping=True)
        ]

    def find_words(self, texts: Iterable[Searchable]) -> Iterator[tuple[Searchable, Sighting]]:
        for text in texts if self._worded else ():
            found = self._worded_finder.find_matches_as_indexes(text.letters, overlapping=True)
            keys = {text.letters[start:end] for _, start, end in found}
            if keys:
                yield from WordIndex([self._recall(self._worded[key]) for key in sorted(keys)]).find([text])
