"""Every text of one scan, laid end to end so that one pass searches them all."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, repeat

from msgspec import Struct

from leaktap.addon.scan.budget import Budget
from leaktap.addon.scan.fields import Fields, Source
from leaktap.addon.scan.layers import SHORTEST_FIELD, Peeler, unpeeled
from leaktap.addon.scan.text import ALNUM, Searchable, skeleton
from leaktap.spec.hits import Channel, Tier
from leaktap.spec.values import Value

_SPACED = bytes(byte if byte in ALNUM else 32 for byte in range(256)).lower()
_MOST_COUNTED = 5000
# Room for a mask between the two ends of a value.
_MARGIN = 256
_BYTES_A_PLACE = 64


class Match(Struct, kw_only=True):
    """A value in `text.data[start:end]`. `steps` follow the text's own. `tier` overrides the source's."""

    value: Value
    source: Source
    text: Searchable
    start: int
    end: int
    steps: tuple[str, ...] = ()
    tier: Tier | None = None
    share: float = 1.0
    chance: float = 0.0
    conclusive: bool = True
    last_four: bool = False


class Haystack:
    """Holds each distinct text once. Which fields it came from is worked out only for a text with a find.

    No spelling of any value is longer than `longest`. `weight` is roughly the bytes read.
    """

    def __init__(self, fields: Fields, peeler: Peeler, budget: Budget, longest: int) -> None:
        self._fields = fields
        self._joins = fields.joins()
        self._joins += [Source(field.data, (field,), fallback=True) for field in fields.undecoded]
        self._counts: dict[bytes, int] = {}
        known, contents = peeler.known, dict.fromkeys(fields.contents())
        layers = [known.get(data) or peeler.peel(data, budget) for data in contents]
        # Each piece is the skeleton of the text with its number, from its shift on.
        self._texts = [text for each in layers for text in each.texts]
        self._pieces = [text.skeleton for text in self._texts]
        self._shifts: dict[int, int] = {}
        for join in self._joins:
            if (data := join.data) not in contents and len(data) >= SHORTEST_FIELD:
                contents[data] = None
                layers.append(
                    unpeeled(data) if join.fallback else known.get(data) or peeler.peel(data, budget)
                )
                self._add_join(join, layers[-1].texts, longest + _MARGIN)
        self.skeleton = b"|".join(self._pieces)
        self.digests = [(each.texts[0].data, each.digests) for each in layers if each.digests]
        self.weight = sum(map(len, contents)) + _BYTES_A_PLACE * (len(fields.values) + len(fields.names))

    def _add(self, text: Searchable, start: int = 0, end: int | None = None) -> None:
        self._shifts[len(self._texts)] = start
        self._texts.append(text)
        self._pieces.append(text.skeleton[start:end])

    def _add_join(self, join: Source, texts: list[Searchable], margin: int) -> None:
        """The middle of a long field is left out, since the field is searched by itself."""
        text, start, at = texts[0], 0, 0
        if len(text.skeleton) > 8 * margin and len(join.fields) > 1:
            for field in join.fields:
                size = len(skeleton(field.data))
                if size > 4 * margin:
                    self._add(text, start, at + margin)
                    start = at + size - margin
                at += size
        self._add(text, start)
        for decoded in texts[1:]:
            self._add(decoded)

    def texts(self) -> Iterator[Searchable]:
        yield from dict.fromkeys(self._texts)

    def locate(self, offsets: list[int]) -> tuple[set[bytes], Iterator[tuple[Searchable, int]]]:
        """The origins of the texts that hold `offsets`, and each offset within its own text's skeleton."""
        texts, shifts = self._texts, self._shifts
        ends = list(accumulate([len(piece) + 1 for piece in self._pieces]))
        numbers, starts = list(map(bisect_right, repeat(ends), offsets)), [0, *ends]
        within = (
            (texts[n], at - starts[n] + shifts.get(n, 0)) for n, at in zip(numbers, offsets, strict=True)
        )
        return {texts[n].origin for n in set(numbers)}, within

    def sources(self, origins: set[bytes]) -> dict[bytes, list[Source]]:
        """Where each of `origins` stands: once a channel in its most direct form, and then as a fallback."""
        found: dict[bytes, list[Source]] = {data: [] for data in origins}
        taken: set[tuple[bytes, Channel]] = set()
        singles = [Source(field.data, (field,)) for field in self._fields.holding(origins)]
        for source in singles + [join for join in self._joins if join.data in origins]:
            key = (source.data, source.fields[0].place.channel)
            if source.fallback or key not in taken:
                taken.add(key)
                found[source.data].append(source)
        return found

    def count(self, pattern: bytes) -> int:
        """How many different strings fit a pattern's first group, with separators written as spaces."""
        if pattern not in self._counts:
            self._counts[pattern] = self._count(pattern)
        return self._counts[pattern]

    def _count(self, pattern: bytes) -> int:
        distinct = set()
        for match in re.finditer(pattern, self._spaced):
            distinct.add(match[1].replace(b" ", b""))
            if len(distinct) > _MOST_COUNTED:
                return len(self.skeleton)
        return max(len(distinct), 1)

    @cached_property
    def _spaced(self) -> bytes:
        return b"|".join({text.data.translate(_SPACED) for text in self._texts})
