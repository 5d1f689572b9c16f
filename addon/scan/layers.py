"""Peels a field, layer by layer, into every text that it holds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from leaktap.addon.scan import binary
from leaktap.addon.scan.alphabets import Token, tokens
from leaktap.addon.scan.budget import MAX_DEPTH, MAX_FIELDS, TOO_DEEP, Budget
from leaktap.addon.scan.digests import Digest
from leaktap.addon.scan.documents import read_json
from leaktap.addon.scan.escapes import SIGNS, rewrite
from leaktap.addon.scan.fields import Fields
from leaktap.addon.scan.index import Index
from leaktap.addon.scan.places import Roots
from leaktap.addon.scan.text import Chain, Searchable
from leaktap.spec.hits import Channel

SHORTEST_FIELD = 4
_INERT = bytes(set(range(32, 127)) - set(SIGNS)) + b"\t\r\n"


class Layers(Struct, gc=False):
    """`texts` starts with the field itself, and shorter chains come first. A tiny field has none."""

    texts: list[Searchable]
    digests: list[tuple[Chain, Digest]]


def unpeeled(data: bytes) -> Layers:
    return Layers([Searchable(data, data)] if len(data) >= SHORTEST_FIELD else [], [])


class _Decoded(NamedTuple):
    """What a token holds, each with the steps that uncover it."""

    contents: list[binary.Find]
    digests: list[tuple[Chain, Digest]]


class Peeler:
    """Headers, keys and ids recur in message after message, so each field and token is decoded once.

    What was decoded while the budget had a problem may be incomplete, and is not remembered.
    """

    def __init__(self, indexes: Sequence[Index], roots: Roots) -> None:
        self.known: dict[bytes, Layers] = {}
        self._tokens: dict[Token, _Decoded] = {}
        self._digests = [index.digests for index in indexes]
        self._plain = indexes[0].texts
        self._roots = roots

    def peel(self, data: bytes, budget: Budget) -> Layers:
        layers, seen = unpeeled(data), {data}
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
            self.known[data] = layers
        return layers

    def _open(self, text: Searchable, layers: Layers, budget: Budget) -> Iterator[binary.Find]:
        """What lies one layer below `text`. Digests go straight to `layers`."""
        data = text.data
        if unusual := data.translate(None, _INERT):
            readable = binary.is_utf8(data)
            if not readable or binary.has_controls(unusual):
                yield from binary.sift(data, True, budget)
                yield from binary.quoted_streams(data, budget)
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
