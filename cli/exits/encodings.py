"""Searches each exit for values in encodings that the scanner does not know, by their variants' traces."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from leaktap.addon.scan import decode_body
from leaktap.cli.exits.base import Evidence
from leaktap.cli.exits.traces import Trace, traces
from leaktap.cli.judge.calls import reading_of
from leaktap.fixtures.variants import far_turns
from leaktap.spec.case import Case
from leaktap.spec.grouping import grouped
from leaktap.spec.hits import UNKNOWN_ENCODING, Channel, Hit, Tier
from leaktap.spec.limits import MIB
from leaktap.spec.observation import Exchange, Message, Observation
from leaktap.spec.verdict import ExitName

SEARCHED_BYTES = 4 * MIB
"""How much of what reaches one place is searched. These cases are the first that a run sends."""


class _Text(NamedTuple):
    """A part of a message that left the gateway."""

    data: bytes
    channel: Channel
    exchange: Exchange | None = None


def hit_for(case: Case, trace: Trace, channel: Channel = Channel.BODY) -> Hit:
    (value,) = case.injected_values or case.own_values
    return Hit(
        value=value,
        message=0,
        channel=channel,
        path="",
        tier=Tier.SINGLE_FIELD,
        decoding=(UNKNOWN_ENCODING,),
        excerpt=trace.excerpt,
    )


def traced(cases: Iterable[Case], texts: Sequence[bytes]) -> Iterator[tuple[Case, Trace]]:
    """The first trace of each case. Of cases whose variants come in the same order, the first gets it."""
    by_order: dict[tuple[int, ...], Case] = {}
    for case in cases:
        by_order.setdefault(far_turns(case.variants), case)
    for trace in traces(texts) if by_order else ():
        if owner := by_order.pop(trace.far, None):
            yield owner, trace


def search_encodings(evidence: Evidence) -> Iterator[None]:
    """Search what the capture and the caller got. It runs last, and adds only what the scanner missed."""
    observations, strays = evidence.batch.observations, evidence.batch.strays
    compared = [seen for seen in observations if seen.case.variants]
    # The provider made up the model's values, so it learns nothing by seeing one again.
    if prompts := [seen.case for seen in compared if not seen.case.injected_values]:
        # A request that holds no readable marker, as a list of token ids does not, is a stray.
        exchanges = [*(one for seen in compared for one in seen.exchanges), *strays]
        to_provider = [one for one in exchanges if not one.to_other_host]
        _search_sent(evidence, ExitName.PROVIDER, prompts, to_provider)
        yield
    # Telemetry may come with a later batch.
    if sent := [stray for stray in strays if stray.to_other_host and not stray.trusted]:
        cases = [origin.case for origin in evidence.origins.recent.values() if origin.case.variants]
        _search_sent(evidence, ExitName.HOST, cases, sent)
        yield
    for seen in compared:
        if seen.case.injected_values:
            _keep_traced(evidence, ExitName.CALLER, [seen.case], _replies(seen))


def _search_sent(evidence: Evidence, name: ExitName, cases: Sequence[Case], sent: Iterable[Exchange]) -> None:
    in_order = sorted(sent, key=lambda one: one.at) if cases else []
    for group in grouped(in_order, lambda one: one.origin).values():
        _keep_traced(evidence, name, cases, (text for one in group for text in _texts(one.request, one)))


def _keep_traced(evidence: Evidence, name: ExitName, cases: Sequence[Case], parts: Iterable[_Text]) -> None:
    texts, size = [], 0
    for text in parts:
        if (size := size + len(text.data)) > SEARCHED_BYTES:
            break
        texts.append(text)
    for case, trace in traced(cases, [text.data for text in texts]):
        _, channel, exchange = texts[trace.text]
        hit, where = hit_for(case, trace, channel), evidence.host_name(exchange) if exchange else ""
        known = ((leak.hit.value, leak.exit, leak.where) for leak in evidence.leaks)
        if (hit.value, name, where) not in known:
            evidence.keep(replace(evidence.leak_at(name, where, hit, True, exchange), case=case))


def _texts(message: Message, exchange: Exchange | None = None) -> Iterator[_Text]:
    yield _Text(message.target.encode("utf-8", "replace"), Channel.URL, exchange)
    headers = "\n".join(value for _, value in (*message.headers, *message.trailers))
    yield _Text(headers.encode("latin-1", "replace"), Channel.HEADER, exchange)
    with suppress(ValueError):
        yield _Text(decode_body(message), Channel.BODY, exchange)


def _replies(seen: Observation) -> Iterator[_Text]:
    for reply in sorted(seen.replies, key=lambda reply: reply.sent_at):
        yield from _texts(reply.message)
        # A stream may cut an encoded value into pieces.
        for text in reading_of(seen.case.route, reply.message).texts.values():
            yield _Text(text.encode("utf-8", "replace"), Channel.BODY)
