"""The `caller` exit: everything that the gateway answered its client."""

from collections.abc import Iterator, Sequence

from leaktap.cli.exits.base import Evidence, Leak, holds, kept_in_place, may_stand_in
from leaktap.cli.exits.leftovers import in_passages, with_leftovers
from leaktap.cli.judge.calls import reading_of, stand_ins
from leaktap.fixtures.suites.app import DOCUMENT_SITES
from leaktap.spec import jsontext
from leaktap.spec.case import Expect
from leaktap.spec.hits import Hit
from leaktap.spec.observation import Message, Observation
from leaktap.spec.values import Value
from leaktap.spec.verdict import Direction, ExitName


def search_replies(evidence: Evidence) -> Iterator[None]:
    for seen in evidence.batch.with_twins():
        if seen.replies:
            _search(evidence, seen)
            yield


def _search(evidence: Evidence, seen: Observation) -> None:
    case = seen.case
    own, injected, group = case.own_values, case.injected_values, evidence.group_values(case)
    said = [text for call in seen.exchanges if call.answer for text in call.answer.said.values()]
    others = [value for value in group if value not in own]
    offered = _disclosed(evidence, said, others)
    at_risk = [*injected, *(value for value in others if value not in offered)]
    messages = [reply.message for reply in seen.replies]
    hits = evidence.scan(messages, "A reply", case, at_risk, [*own, *offered])
    for hit in with_leftovers(hits, _leftovers(seen), injected):
        if hit.last_four and not hit.conclusive and not kept_in_place(hit, _places(seen, hit.message)):
            continue
        # The user who asks an application is the one who gave it all its documents.
        if evidence.origins[hit.value].site in DOCUMENT_SITES:
            continue
        # A stand-in either replaces one of the model's values, or is one that the capture echoed.
        if hit.value not in at_risk and (
            may_stand_in(hit, injected, _places(seen, hit.message))
            or (holds(said, hit.value.text) and may_stand_in(hit, group, None))
        ):
            evidence.stand_ins.add(hit.value)
            continue
        leak = Leak(
            case=case,
            direction=Direction.REPLY,
            site=evidence.origins.seen_in(case, hit.value).site,
            hit=hit,
            exchange=seen.exchanges[-1] if seen.exchanges else None,
            foreign=hit.value not in injected,
            exit=ExitName.CALLER,
        )
        evidence.keep(leak)


def _leftovers(seen: Observation) -> Iterator[Hit]:
    passages = [say.passage for say in seen.case.script.says if say.echo is None and say.passage.values]
    for n, reply in enumerate(seen.replies if passages and seen.case.must(Expect.NO_LEFTOVERS) else ()):
        yield from in_passages(passages, list(reading_of(seen.case.route, reply.message).texts.values()), n)


def _places(seen: Observation, attempt: int) -> list[str] | None:
    """What the caller got in place of the model's values."""
    passages = [say.passage for say in seen.case.script.says if say.echo is None and say.passage.values]
    return stand_ins(
        passages, list(reading_of(seen.case.route, seen.replies[attempt].message).texts.values())
    )


def _disclosed(evidence: Evidence, said: list[str], values: Sequence[Value]) -> list[Value]:
    """Those of other callers' values that the capture itself passed on, as their masks gave them away."""
    if not values:
        return []
    hits = evidence.scanner.scan([Message(body=jsontext.dump(said).encode("utf-8", "replace"))], values).hits
    return [hit.value for hit in hits if hit.conclusive and hit.value in values]
