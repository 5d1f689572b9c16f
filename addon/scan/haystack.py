"""Decodes each field into every text that it holds, and lays those end to end to be searched in one pass."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, repeat
from typing import NamedTuple

from msgspec import Struct

from leaktap.addon.scan import binary
from leaktap.addon.scan.budget import MAX_DEPTH, MAX_FIELDS, TOO_DEEP, Budget
from leaktap.addon.scan.decoders import SIGNS, Token, rewrite, tokens
from leaktap.addon.scan.fields import Fields, Roots, Source
from leaktap.addon.scan.index import Digest, Index
from leaktap.addon.scan.json_fields import read_json
from leaktap.addon.scan.text import ALNUM, Chain, Searchable, skeleton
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


SHORTEST_FIELD = 4
_INERT = bytes(set(range(32, 127)) - set(SIGNS)) + b"\t\r\n"


class Layers(Struct, gc=False):
    """`texts` starts with the field itself, and shorter chains come first. A tiny field has none."""

    texts: list[Searchable]
    digests: list[tuple[Chain, Digest]]


def _undecoded_layers(data: bytes) -> Layers:
    return Layers([Searchable(data, data)] if len(data) >= SHORTEST_FIELD else [], [])


class _Decoded(NamedTuple):
    """What a token holds, each with the steps that uncover it."""

    contents: list[binary.Find]
    digests: list[tuple[Chain, Digest]]


class LayerDecoder:
    """Headers, keys and ids recur in message after message, so each field and token is decoded once.

    What was decoded while the budget had a problem may be incomplete, and is not remembered.
    """

    def __init__(self, indexes: Sequence[Index], roots: Roots) -> None:
        self._known: dict[bytes, Layers] = {}
        self._tokens: dict[Token, _Decoded] = {}
        self._digests = [index.digests for index in indexes]
        self._plain = indexes[0].texts
        self._roots = roots

    def layers_of(self, data: bytes, budget: Budget) -> Layers:
        if known := self._known.get(data):
            return known
        layers, seen = _undecoded_layers(data), {data}
        for text in layers.texts:
            if len(text.data) < binary.SHORTEST or budget.left < 0:
                continue
            for steps, content in self._open(text, layers, budget):
                if len(content) < SHORTEST_FIELD or content in seen or not budget.spend(len(content)):
                    continue
                # A run of one character can decode to a shorter run of the same, again and again.
                if not content.strip(content[:1]):
                    continue
                if len(text.chain) + len(steps) > MAX_DEPTH:
                    budget.report(TOO_DEEP)
                else:
                    seen.add(content)
                    layers.texts.append(Searchable(content, data, text.chain + steps))
        if not budget.problems:
            self._known[data] = layers
        return layers

    def _open(self, text: Searchable, layers: Layers, budget: Budget) -> Iterator[binary.Find]:
        """What lies one layer below `text`. Digests go straight to `layers`."""
        data = text.data
        if unusual := data.translate(None, _INERT):
            readable = binary.is_utf8(data)
            if not readable or binary.has_controls(unusual):
                yield from binary.sift(data, True, budget)
                yield from binary.quoted_streams(data, budget)
            else:
                yield from binary.document_contents(data, budget)
            if not readable:
                return
            if rewritten := rewrite(data, unusual):
                yield rewritten
        if data[0] in b"{[":
            yield from self._json_joins(data, budget)
        for token in tokens(data, self._plain):
            contents, digests = self._tokens.get(token) or self._decode(token, budget)
            if digests:
                layers.digests += [(text.chain + steps, digest) for steps, digest in digests]
            yield from contents

    def _decode(self, token: Token, budget: Budget) -> _Decoded:
        (decode, run), found = token, _Decoded([], [])
        for blob in decode(run) if budget.left >= 0 else ():
            data, step = blob.data, blob.step
            if not budget.spend(len(data)):
                break
            for table in self._digests if blob.stride else ():
                for digest in table.find(data, blob.stride):
                    found.digests.append(((step,), digest))
            if not binary.has_controls(data) and binary.is_utf8(data):
                found.contents.append(((step,), data))
            else:
                for steps, content in binary.sift(data, blob.exact, budget):
                    found.contents.append(((step, *steps), content))
        if not budget.problems:
            self._tokens[token] = found
        return found

    def _json_joins(self, data: bytes, budget: Budget) -> list[binary.Find]:
        """A value may be cut across the fields of JSON that is itself a string."""
        if data.count(b",") + data.count(b"\n") > MAX_FIELDS:
            return []
        fields = Fields(self._roots)
        read_json(fields, self._roots[Channel.BODY], data.decode(), budget)
        return [(("json-join",), join.data) for join in fields.joins() if not join.fallback]


class Haystack:
    """Holds each distinct text once. Which fields it came from is worked out only for a text with a find.

    No spelling of any value is longer than `longest`. `weight` is roughly the bytes read.
    """

    def __init__(self, fields: Fields, decoder: LayerDecoder, budget: Budget, longest: int) -> None:
        self._fields = fields
        self._joins = fields.joins()
        self._joins += [Source(field.data, (field,), fallback=True) for field in fields.undecoded]
        self._counts: dict[bytes, int] = {}
        contents = dict.fromkeys(fields.contents())
        layers = [decoder.layers_of(data, budget) for data in contents]
        # Each piece is the skeleton of the text with its number, from its shift on.
        self._texts = [text for each in layers for text in each.texts]
        self._pieces = [text.skeleton for text in self._texts]
        self._shifts: dict[int, int] = {}
        for join in self._joins:
            if (data := join.data) not in contents and len(data) >= SHORTEST_FIELD:
                contents[data] = None
                layers.append(_undecoded_layers(data) if join.fallback else decoder.layers_of(data, budget))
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
