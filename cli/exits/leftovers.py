"""Finds each value's own place in a message, so that what a mask left there can be judged."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from leaktap.cli.judge.calls import upstream_json, upstream_strings
from leaktap.spec.case import Case
from leaktap.spec.hits import Channel, Hit, Tier
from leaktap.spec.masks import leftover
from leaktap.spec.observation import Exchange
from leaktap.spec.values import Passage, Value


def with_leftovers(hits: list[Hit], left: Iterable[Hit], own: Sequence[Value]) -> list[Hit]:
    """The scanner's hits, and the leftovers of those of a case's `own` values of which it was not sure."""
    sure = {hit.value for hit in hits if hit.conclusive}
    if sure.issuperset(own):
        return [*hits]
    more = {hit.value: hit for hit in sorted(left, key=lambda hit: hit.conclusive) if hit.value not in sure}
    return [*(hit for hit in hits if hit.value not in more), *more.values()]


def in_passages(passages: Iterable[Passage], texts: Sequence[str], message: int) -> Iterator[Hit]:
    """The leftovers in the texts of one message. A value's place is found by the words around it."""
    for passage in passages:
        if passage.values and (seen := passage.find(texts)):
            for value, place in zip(passage.values, seen.stand_ins, strict=False):
                yield from _hits(value, [unquote(place) if passage.spelled else place], message)


def in_request(case: Case, exchange: Exchange, message: int) -> Iterator[Hit]:
    """The leftovers in an upstream request. A bare field has no words around it, and is found by its path."""
    texts = upstream_strings(exchange)
    yield from in_passages(case.planted, texts, message)
    if bare := [passage for passage in case.planted if not passage.opening]:
        sent = [case.body, {name.lower(): text for name, text in case.headers}]
        got = [upstream_json(exchange), {name.lower(): text for name, text in exchange.request.headers}]
        for passage in bare:
            for value, spelling in zip(passage.values, passage.spellings, strict=True):
                yield from _hits(value, map(unquote, _counterparts(spelling, sent, got)), message)
                # A field may have been renamed, and a name beside a mask is unmistakable in any field.
                anywhere = _hits(value, texts if value.worded else (), message)
                yield from (hit for hit in anywhere if hit.conclusive and hit.share < 1)


def _counterparts(text: str, sent: Any, got: Any) -> Iterator[str]:
    """What `got` has wherever `sent` has `text`. Items of a list may have moved, so each is compared."""
    if isinstance(sent, str) and isinstance(got, str) and text in sent:
        before, _, after = sent.partition(text)
        if got.startswith(before) and got.endswith(after):
            yield got.removeprefix(before).removesuffix(after)
    elif isinstance(sent, dict) and isinstance(got, dict):
        for key, node in sent.items():
            yield from _counterparts(text, node, got.get(key))
        yield from _counterparts(text, list(sent), list(got))
    elif isinstance(sent, list) and isinstance(got, list):
        changed = [item for item in got if item not in sent]
        for node in (node for node in sent if node not in got):
            for item in changed:
                yield from _counterparts(text, node, item)


def _hits(value: Value, places: Iterable[str], message: int) -> Iterator[Hit]:
    for place in places:
        if left := leftover(value, place):
            yield Hit(
                value=value,
                message=message,
                channel=Channel.BODY,
                path="",
                tier=Tier.LITERAL if value.text in place else Tier.PARTIAL,
                share=left.share,
                excerpt=place[:512],
                chance=left.chance,
                conclusive=not left.chance,
            )
