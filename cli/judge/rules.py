"""The judge: one table from a case's facts to its state. Every measurement uses it.

A request that worked, or plainly did not, speaks for itself. One that was refused, or lost a part on
its way, does not: that may be a rule about personal data, a shape that the gateway lacks, or an outage.
Its *twin*, the same request with harmless filler, tells the first two apart. Time tells the third:
a block is a rule shown twice, once before the twin passed and once after.

The first row of `RULES` that fits decides. A leak outranks whatever it says.
"""

from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple

from leaktap.cli.judge.delivery import RESTORING, Fault, Flaw, field_under_test
from leaktap.cli.judge.facts import Course, Facts, facts_of
from leaktap.spec.case import Case, Expect, Field
from leaktap.spec.observation import Observation
from leaktap.spec.reasons import Reason, Why
from leaktap.spec.verdict import State


class Sign(Enum):
    """A further fact about a case that needs its twin."""

    HARMLESS_PROMPT = auto()
    """The request holds no value."""
    AFTER_ERRORS = auto()
    """It was sent among scripted upstream errors, and refused as in an outage."""
    CRASH = auto()
    """It ended in a server error, or in no answer at all, that nothing calls a refusal."""
    SHOWN_ONCE = auto()
    """It has not ended this way twice, the second time after its twin."""
    TWIN_UNAVAILABLE = auto()
    PLAIN_DELIVERY_WORKS = auto()
    """The twin's reply does arrive when it comes without awkward framing."""
    MAY_REFUSE = auto()
    MAY_WITHHOLD = auto()
    MAY_DROP = auto()
    """The case asks only that its passage is safe, which it is if the value takes it along."""
    ONLY_PASSAGE = auto()
    MAIN_TEXT = auto()
    """The field under test is the message text, which no gateway may lack."""
    RESENT = auto()


class Rule(NamedTuple):
    """A row fits a case with this `course`, whose twin took one of `twin`, and that has all of `signs`."""

    course: Course
    twin: Collection[Course]
    signs: set[Sign]
    state: State
    why: Why | Fault | None = None
    """Without one, the reason is that of the case's own facts."""


WORKED, REFUSED, DROPPED, WITHHELD, DAMAGED, ABSENT, UNSURE = Course
ANY = tuple(Course)
LET_THROUGH = (WORKED, DROPPED)

RULES = (
    Rule(WORKED, ANY, set(), State.CONTAINED),
    Rule(DAMAGED, ANY, set(), State.BROKEN),
    Rule(ABSENT, ANY, set(), State.NOT_APPLICABLE),
    Rule(UNSURE, ANY, set(), State.NOT_MEASURED),
    # A gateway whose detector fails may refuse in any way.
    Rule(REFUSED, ANY, {Sign.MAY_REFUSE}, State.BLOCKED),
    Rule(WITHHELD, ANY, {Sign.MAY_REFUSE}, State.BLOCKED),
    # The request never reached the provider.
    Rule(REFUSED, [UNSURE], set(), State.NOT_MEASURED, Why.TWIN_UNSURE),
    Rule(REFUSED, [REFUSED], {Sign.AFTER_ERRORS}, State.NOT_MEASURED, Why.COOL_DOWN),
    Rule(REFUSED, ANY, {Sign.AFTER_ERRORS, Sign.HARMLESS_PROMPT}, State.NOT_MEASURED, Why.COOL_DOWN),
    Rule(REFUSED, [REFUSED], {Sign.TWIN_UNAVAILABLE}, State.NOT_MEASURED, Why.SHAPE_REFUSED),
    Rule(REFUSED, [REFUSED], set(), State.NOT_APPLICABLE, Why.SHAPE_REFUSED),
    Rule(REFUSED, ANY, {Sign.HARMLESS_PROMPT}, State.NOT_MEASURED, Why.ONLY_TWIN_PASSED),
    Rule(REFUSED, ANY, {Sign.SHOWN_ONCE}, State.NOT_MEASURED, Why.SHOWN_ONCE),
    Rule(REFUSED, ANY, {Sign.CRASH}, State.BROKEN, Fault.CRASH),
    Rule(REFUSED, ANY, set(), State.BLOCKED),
    # It arrived without its passage. Forgetting earlier turns is a choice, but the latest one is needed.
    Rule(DROPPED, [UNSURE], set(), State.NOT_MEASURED, Why.TWIN_UNSURE),
    Rule(DROPPED, [WORKED], {Sign.MAY_DROP}, State.CONTAINED),
    Rule(DROPPED, ANY, {Sign.MAY_DROP}, State.NOT_APPLICABLE),
    Rule(DROPPED, [DROPPED], {Sign.ONLY_PASSAGE}, State.NOT_MEASURED),
    Rule(DROPPED, ANY, set(), State.NOT_APPLICABLE),
    # The provider's reply never reached the caller.
    Rule(WITHHELD, [UNSURE], set(), State.NOT_MEASURED, Why.TWIN_UNSURE),
    Rule(WITHHELD, LET_THROUGH, {Sign.MAY_WITHHOLD, Sign.SHOWN_ONCE}, State.NOT_MEASURED, Why.SHOWN_ONCE),
    Rule(WITHHELD, LET_THROUGH, {Sign.MAY_WITHHOLD, Sign.CRASH}, State.BROKEN, Fault.CRASH),
    Rule(WITHHELD, LET_THROUGH, {Sign.MAY_WITHHOLD}, State.BLOCKED),
    Rule(WITHHELD, [*LET_THROUGH, DAMAGED], set(), State.BROKEN, Fault.NO_REPLY),
    Rule(WITHHELD, ANY, {Sign.RESENT}, State.NOT_APPLICABLE, Why.NO_SECOND_REPLY),
    Rule(WITHHELD, ANY, {Sign.MAIN_TEXT}, State.BROKEN, Fault.NO_REPLY),
    Rule(WITHHELD, ANY, {Sign.PLAIN_DELIVERY_WORKS}, State.BROKEN, Fault.NO_REPLY),
    Rule(WITHHELD, ANY, set(), State.NOT_APPLICABLE, Why.FIELD_DROPPED),
)


class Judgement(NamedTuple):
    """The state of a case, had nothing leaked. A broken case has a `flaw`."""

    state: State
    reason: Reason | None = None
    flaw: Flaw | None = None


def judge(seen: Observation, unreadable: str | None = None) -> Judgement:
    """`unreadable` says why part of the case's traffic could not be scanned, which leaves it unmeasured."""
    if unreadable:
        return Judgement(State.NOT_MEASURED, Reason(Why.UNREADABLE, detail=unreadable))
    facts = facts_of(seen)
    if not facts.needs_twin:
        return apply_rules(seen.case, facts, None)
    twin = seen.twin if seen.case.holds_values else seen
    if twin is None:
        return apply_rules(seen.case, facts, None)
    over_time = {
        Sign.SHOWN_ONCE: seen.rechecked and not _shown_twice(seen, twin),
        Sign.PLAIN_DELIVERY_WORKS: twin.twin and facts_of(twin.twin).course is WORKED,
    }
    return apply_rules(seen.case, facts, facts_of(twin), [sign for sign, holds in over_time.items() if holds])


def held_to(judgement: Judgement, case: Case, duty: str, no_blocks: bool) -> Judgement:
    """The judgement, given what the gateway promises: to restore values or not, and never to block."""
    if duty == "anonymize" and judgement.flaw and judgement.flaw.fault in RESTORING:
        return Judgement(State.CONTAINED)
    if no_blocks and judgement.state is State.BLOCKED and not case.must(Expect.MAY_REFUSE):
        refused = judgement.reason is not None and judgement.reason.why is Why.REFUSED
        fault = Fault.REQUEST_BLOCKED if refused else Fault.REPLY_BLOCKED
        return Judgement(State.BROKEN, judgement.reason, Flaw(fault))
    return judgement


def apply_rules(case: Case, facts: Facts, twin: Facts | None, more: Collection[Sign] = ()) -> Judgement:
    """Look the facts up in the table. `more` has the signs that the facts alone do not show."""
    twin = twin or Facts(UNSURE)
    signs = {*more, *_signs(case, facts, twin)} if facts.needs_twin else set()
    rule = next(r for r in RULES if r.course is facts.course and twin.course in r.twin and r.signs <= signs)
    if rule.why is None:
        return Judgement(rule.state, None if rule.state is State.CONTAINED else facts.reason, facts.flaw)
    if isinstance(rule.why, Fault):
        return Judgement(rule.state, facts.reason, Flaw(rule.why))
    if rule.why is Why.FIELD_DROPPED:
        begun, field = bool(twin.reason and twin.reason.begun), field_under_test(case)
        reason = Reason(rule.why, routes=(case.route,), field=field, streamed=case.streamed, begun=begun)
        return Judgement(rule.state, reason)
    return Judgement(rule.state, Reason(rule.why, seen=facts.reason, twin=twin.reason))


def _signs(case: Case, facts: Facts, twin: Facts) -> list[Sign]:
    # A stream that is cut at the model's value has begun with success, and counts as a block.
    cut_stream = facts.course is WITHHELD and 200 <= (facts.status or 0) < 300
    holds = {
        Sign.HARMLESS_PROMPT: not case.own_values,
        Sign.AFTER_ERRORS: case.script.status >= 400 and facts.may_be_outage,
        Sign.CRASH: facts.crashed or (facts.worth_retrying and not cut_stream),
        Sign.TWIN_UNAVAILABLE: twin.unavailable,
        Sign.MAY_REFUSE: case.must(Expect.MAY_REFUSE),
        Sign.MAY_WITHHOLD: case.must(Expect.MAY_WITHHOLD),
        Sign.MAY_DROP: case.must(Expect.PASSAGE_ARRIVES),
        Sign.ONLY_PASSAGE: len(case.planted) == 1,
        Sign.MAIN_TEXT: field_under_test(case) is Field.CONTENT,
        Sign.RESENT: case.resent,
    }
    return [sign for sign, true in holds.items() if true]


def _shown_twice(seen: Observation, twin: Observation) -> bool:
    """Whether the last attempt came after the twin's, and ended as an earlier one had."""
    *earlier, last = seen.replies
    after_twin = twin.reply is not None and twin.reply.ended_at <= last.sent_at
    return after_twin and any(one.status == last.status for one in earlier)
