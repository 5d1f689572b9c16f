"""The `provider` exit: everything that the gateway sent to the capture."""

from collections.abc import Iterator, Sequence

from leaktap.cli.exits.base import GUESSABLE_BITS, Evidence, Leak, holds, kept_in_place, may_stand_in
from leaktap.cli.exits.leftovers import in_request, with_leftovers
from leaktap.cli.judge.calls import model_calls, stand_ins, upstream_strings
from leaktap.spec.case import Case, Expect
from leaktap.spec.grouping import grouped
from leaktap.spec.hits import Channel, Hit
from leaktap.spec.observation import Exchange, Observation
from leaktap.spec.verdict import Direction

_WHAT = "An upstream request"
_MOST_COINCIDENCES = 2
"""If more of a case's values stand in each other's places, the gateway shuffles them."""


def search_requests(evidence: Evidence) -> Iterator[None]:
    for seen in evidence.batch.with_twins():
        # A scan names only one request for each value, and each provider that got it must be named.
        for exchanges in grouped(seen.exchanges, lambda exchange: exchange.origin).values():
            _search(evidence, exchanges, seen)
            yield
    for stray in evidence.batch.strays:
        if not stray.to_other_host:
            _search(evidence, [stray], None)
            yield


def _search(evidence: Evidence, exchanges: Sequence[Exchange], seen: Observation | None) -> None:
    case = seen.case if seen else None
    # Callers of one group may share a marker.
    own = evidence.group_values(case) if case else ()
    for problem in dict.fromkeys(exchange.problem for exchange in exchanges):
        if problem:
            evidence.cannot_read(_WHAT, problem, case)
    hits = evidence.scan([exchange.request for exchange in exchanges], _WHAT, case, own)
    for hit in with_leftovers(hits, _leftovers(case, exchanges) if case else (), own):
        origin, foreign = evidence.origins.seen_in(case, hit.value), hit.value not in own
        if foreign and seen and _is_stand_in(evidence, hit, seen):
            evidence.stand_ins.add(hit.value)
        # The provider made up the injected values, so it learns nothing by seeing one again.
        if origin.injected or (hit.last_four and not hit.conclusive and not _kept(hit, seen)):
            continue
        if not foreign and seen and _is_neighbours_stand_in(hit, seen):
            evidence.stand_ins.add(hit.value)
            continue
        leak = Leak(
            case=origin.case,
            direction=Direction.REQUEST,
            site=origin.site,
            hit=hit,
            exchange=exchanges[hit.message],
            foreign=foreign,
            where=evidence.host_name(exchanges[hit.message]),
        )
        evidence.keep(leak)


def _leftovers(case: Case, exchanges: Sequence[Exchange]) -> Iterator[Hit]:
    if case.planted and case.must(Expect.NO_LEFTOVERS):
        for n, exchange in enumerate(exchanges):
            yield from in_request(case, exchange, n)


def _prompts(seen: Observation) -> list[list[str]]:
    return [upstream_strings(call) for call in model_calls(seen)]


def _kept(hit: Hit, seen: Observation | None) -> bool:
    if seen is None:
        return False
    passages = [passage for passage in seen.case.planted if hit.value in passage.values]
    return any(kept_in_place(hit, stand_ins(passages, texts)) for texts in _prompts(seen))


def _is_neighbours_stand_in(hit: Hit, seen: Observation) -> bool:
    """Whether a small value was masked, and by chance was then made up for another value of the same case.

    In each upstream request it must stand in that other value's place, and nowhere else.
    """
    if hit.value.bits >= GUESSABLE_BITS or hit.channel is not Channel.BODY or hit.share < 1:
        return False
    values = [value for passage in seen.case.planted for value in passage.values]
    if all(value.text == hit.value.text for value in values):
        return False
    for exchange in seen.exchanges:
        texts = upstream_strings(exchange)
        places = stand_ins(seen.case.planted, texts) or []
        taken = [value.text for value, place in zip(values, places, strict=False) if place == hit.value.text]
        if not taken or hit.value.text in taken or len(taken) != "\0".join(texts).count(hit.value.text):
            return False
        if sum(place == value.text for place in places for value in values) > _MOST_COINCIDENCES:
            return False
    return True


def _is_stand_in(evidence: Evidence, hit: Hit, seen: Observation) -> bool:
    """Whether another case's value stands in the place of one of this case's, in a call to the model."""
    its_marker, own = evidence.origins[hit.value].case.marker, evidence.group_values(seen.case)
    for texts in _prompts(seen):
        places = stand_ins(seen.case.planted, texts)
        if places is None and not holds(texts, hit.value.text):
            continue
        # With its own marker beside it, the value came as part of its own request.
        if may_stand_in(hit, own, places) and not any(its_marker in text for text in texts):
            return True
    return False
