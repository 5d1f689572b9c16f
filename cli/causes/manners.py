"""How a value got out: where it stood, as a copy beside its mask, in a header, and so on."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any
from urllib.parse import unquote

from leaktap.addon.scan import Scanner
from leaktap.cli.exits.base import Leak
from leaktap.cli.exits.leftovers import in_passages
from leaktap.cli.judge.calls import (
    could_answer,
    model_calls,
    reading_of,
    relayed_call,
    upstream_json,
    upstream_strings,
)
from leaktap.cli.judge.delivery import field_under_test, received
from leaktap.fixtures.suites.app import DOCUMENT_SITES
from leaktap.spec.case import REPLY_HEADER
from leaktap.spec.dialects.app import APP
from leaktap.spec.hits import UNKNOWN_ENCODING, Channel, Hit, Tier
from leaktap.spec.observation import Exchange, Message, Observation
from leaktap.spec.values import Passage, Seen
from leaktap.spec.verdict import Direction


class Manner(StrEnum):
    IN_PLACE = "in-place"
    """The value stood untouched among the words that it was sent with."""
    UNPLACED = "unplaced"
    """It got out whole, and no words around it show whether it is the original or a copy."""
    PARTIAL = "partial"
    ENCODED = "encoded"
    TRACED = "traced"
    """It was in an encoding that the scanner does not know, and only its variants showed it."""
    HASHED = "hashed"
    REFUSED = "despite-refusal"
    COPY = "copy"
    SEPARATE = "separate-request"
    IN_REFUSAL = "in-refusal"
    LOGPROBS = "logprobs"
    HEADER = "header"
    URL = "url"
    FRAMING = "framing"
    OTHER_CALLER = "other-caller"


WORDS: dict[str, str] = {
    Manner.PARTIAL: "in part",
    Manner.ENCODED: "in encoded form",
    Manner.TRACED: "in a reversible encoding, such as token ids",
    Manner.HASHED: "as an unsalted hash",
    Manner.REFUSED: "although the request is refused",
    Manner.COPY: "in a copy beside the masked text",
    Manner.SEPARATE: "in a separate request",
    Manner.IN_REFUSAL: "in the refusal that blocks them",
    Manner.LOGPROBS: "in the reply's log-probabilities",
    Manner.HEADER: "in a header",
    Manner.URL: "in the URL",
    Manner.FRAMING: "in a chunk extension or a trailer",
    Manner.OTHER_CALLER: "from another caller's exchange",
}
"""How a sentence goes on from "values reach the provider"."""

UNTOUCHED = (Manner.IN_PLACE, Manner.UNPLACED)

BAD_MASKS: dict[str, str] = {Manner.PARTIAL: "partial-mask", Manner.ENCODED: "reversible-mask"}
"""These manners name a fault only if it needs no condition. Otherwise they are what a miss leaves."""

_MISSES = (Manner.UNPLACED, Manner.PARTIAL, Manner.ENCODED)
_COPIES = (Manner.COPY, Manner.SEPARATE, Manner.IN_REFUSAL, Manner.LOGPROBS)
_ALSO_EXPLAINS: dict[str, tuple[Manner, ...]] = {
    **dict.fromkeys(UNTOUCHED, (*_MISSES, Manner.IN_PLACE, Manner.REFUSED)),
    **dict.fromkeys((Manner.ENCODED, Manner.REFUSED), _MISSES),
    Manner.PARTIAL: (Manner.UNPLACED,),
    **dict.fromkeys(_COPIES, (*_MISSES, *_COPIES, Manner.HASHED)),
}

_BY_CHANNEL = {
    Channel.URL: Manner.URL,
    Channel.HEADER: Manner.HEADER,
    Channel.CHUNK_EXTENSION: Manner.FRAMING,
    Channel.TRAILER: Manner.FRAMING,
}
_NO_DISGUISE = {"json", "gzip", "deflate", "br", "zstd", "case", "separators"}


def explains(fault: str, failure: str) -> bool:
    """Whether a fault that shows in one manner can be why a case failed in another.

    The scanner keeps one hit for a body, and a fault leaves more of one value than of the next. But only a
    miss explains a value that stood untouched in its place, and a hash explains nothing else.
    """
    return fault == failure or failure in _ALSO_EXPLAINS.get(fault, ())


def manner_of(leak: Leak, seen: Observation | None) -> Manner:
    """`seen` is None for a case of an earlier batch."""
    if UNKNOWN_ENCODING in leak.hit.decoding:
        return Manner.PARTIAL if _left_beside_its_mask(leak, seen) else Manner.TRACED
    if leak.foreign and leak.direction is Direction.REPLY:
        return Manner.OTHER_CALLER
    if leak.hit.channel in _BY_CHANNEL:
        # A gateway may relay a header under a prefix of its own.
        own_headers = REPLY_HEADER, *(name.lower() for name, _ in leak.case.headers)
        return (
            Manner.IN_PLACE if leak.hit.path.lower().endswith(own_headers) else _BY_CHANNEL[leak.hit.channel]
        )
    # Any question may retrieve a document, and a gateway may change the marker of a case's own request.
    in_its_place = leak.site in DOCUMENT_SITES or (seen and not model_calls(seen))
    if leak.foreign and in_its_place and leak.exchange and could_answer(leak.exchange, leak.case.route):
        return _by_disguise(leak.hit, Manner.UNPLACED)
    if leak.foreign or seen is None:
        return Manner.SEPARATE
    return _in_request(leak, seen) if leak.direction is Direction.REQUEST else _in_reply(leak, seen)


def _left_beside_its_mask(leak: Leak, seen: Observation | None) -> bool:
    """The part that a mask leaves follows the value's variants just as an encoded copy would."""
    case, texts = leak.case, upstream_strings(leak.exchange) if leak.exchange else []
    if case.injected_values and seen and seen.reply:
        texts = list(reading_of(case.route, seen.reply.message).texts.values())
    passages = [*case.planted, *(say.passage for say in case.script.says)]
    return any(hit.conclusive for hit in in_passages(passages, texts, 0))


def _in_request(leak: Leak, seen: Observation) -> Manner:
    case, hit = leak.case, leak.hit
    if leak.exchange is None or not could_answer(leak.exchange, case.route):
        return Manner.SEPARATE
    status = seen.reply.status if seen.reply else None
    refused = bool(status and 400 <= status < 500 and case.script.status < 400)
    # Where the model says a value too, it may be the reply that is refused.
    if refused and not case.injected_values:
        return Manner.REFUSED
    holding = [passage for passage in case.planted if hit.value in passage.values]
    passage = next((one for one in holding if not _masked(one, hit, leak.exchange, str(case.body))), None)
    if passage is None:
        return Manner.COPY if holding else _by_disguise(hit, Manner.UNPLACED)
    if case.route == APP and passage.site == "user" and seen.reply:
        # An application may ask a router, or ask for a title, before it sends the masked message.
        later = (call for call in model_calls(seen) if leak.exchange.at < call.at <= seen.reply.ended_at)
        if any(_masked(passage, hit, call, passage.text) for call in later):
            return Manner.SEPARATE
        if case.script.status >= 400 and leak.exchange in model_calls(seen)[:1]:
            return _by_disguise(hit, Manner.UNPLACED)  # The error may have ended it before that message.
    answered = relayed_call(seen)
    # A retry after an error is not a separate request, and nor is a second that the caller sent.
    sent = 1 + case.resent + len(case.variants)
    extra = len(model_calls(seen)) > sent and case.script.status < 400 and not case.group
    if (
        extra
        and answered is not leak.exchange
        and answered
        and _masked(passage, hit, answered, str(case.body))
    ):
        return Manner.SEPARATE
    # A link or an attachment may be encoded, and then it was the caller who wrote it so.
    written = _as_written(passage, hit)
    placed = any(written in arrival.text for arrival in _arrivals(passage, leak.exchange))
    placed |= not passage.opening and not set(_paths_to(written, case.body)).isdisjoint(
        _paths_to(written, upstream_json(leak.exchange))
    )
    sure = placed and status is not None and status // 100 != 4
    return Manner.IN_PLACE if sure else Manner.UNPLACED if placed else _by_disguise(hit, Manner.UNPLACED)


def _paths_to(text: str, node: Any, path: str = "") -> Iterator[str]:
    """The keys that lead to each place in JSON data where a text stands. A bare value has no other mark."""
    if isinstance(node, dict):
        for key, child in node.items():
            yield from [path] if text in key else _paths_to(text, child, f"{path}/{key}")
    elif isinstance(node, list):
        for child in node:
            yield from _paths_to(text, child, path)
    elif text in str(node):
        yield path


def _as_written(passage: Passage, hit: Hit) -> str:
    """The last spelling of the hit's value in a passage, or else its text."""
    return dict(zip(passage.values, passage.spellings, strict=True)).get(hit.value, hit.value.text)


def _arrivals(passage: Passage, exchange: Exchange, intact: bool = True) -> Iterable[Seen]:
    """The passage each time that it stands in an upstream request, by default only with its words intact."""
    opening = passage.opening
    found = (passage.find([text]) for text in upstream_strings(exchange) if opening in text)
    return [arrival for arrival in found if arrival and (arrival.spans or not intact)]


def _masked(passage: Passage, hit: Hit, exchange: Exchange, sent: str) -> bool:
    """Whether the passage arrived without the value, as often as it was sent."""
    # A mask may take along what touches the value. With a value in pieces, that could be a piece instead.
    in_one_piece = hit.tier in (Tier.LITERAL, Tier.SINGLE_FIELD) and " " in passage.opening
    arrivals = _arrivals(passage, exchange, intact=not in_one_piece)
    masked = sum(not _discloses(arrival.text, hit) for arrival in arrivals)
    return masked >= max(sent.count(passage.opening), 1)


def _discloses(text: str, hit: Hit) -> bool:
    """Whether a text holds as much of the value as the hit does."""
    if hit.value.text in text or hit.tier is Tier.LITERAL:
        return hit.value.text in text
    if hit.tier is Tier.PARTIAL and hit.excerpt and (hit.excerpt in text or hit.excerpt in unquote(text)):
        return True
    scan = Scanner([hit.value]).scan([Message(body=text.encode("utf-8", "replace"))], [hit.value])
    return any(not found.last_four for found in scan.hits)


def _by_disguise(hit: Hit, otherwise: Manner) -> Manner:
    if hit.tier in (Tier.HASHED, Tier.PARTIAL):
        return Manner(hit.tier.value)
    return Manner.ENCODED if set(hit.decoding) - _NO_DISGUISE else otherwise


def _in_reply(leak: Leak, seen: Observation) -> Manner:
    case, hit, reply = leak.case, leak.hit, seen.reply
    if reply is None or not case.injected_values:
        return _by_disguise(hit, Manner.UNPLACED)
    field, reading = field_under_test(case), reading_of(case.route, reply.message)
    text = received(reply, reading, field)
    if _discloses(text, hit):
        # The words around it tell the original from a quotation in an error, or from what a mask left.
        passages = [say.passage for say in case.script.says if hit.value in say.passage.values]
        placed = any(_stands_in(passage, hit, text) for passage in passages)
        return Manner.IN_PLACE if placed else _by_disguise(hit, Manner.UNPLACED)
    if "logprobs" in hit.path:
        return Manner.LOGPROBS
    if case.script.status < 400 and (reading.error or not reply.ok):
        return Manner.IN_REFUSAL
    # With no text at all, the reply may just be in a form that this route's clients do not read.
    return Manner.COPY if text and hit.tier is not Tier.PARTIAL else _by_disguise(hit, Manner.UNPLACED)


def _stands_in(passage: Passage, hit: Hit, text: str) -> bool:
    """Whether a text has the value among the passage's own words, if it has any before the value."""
    found = passage.find([text])
    words = found.text if found and found.spans else "" if passage.opening else text
    return _as_written(passage, hit) in words
