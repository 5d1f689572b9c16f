"""Judging a payload by the gateway's reply alone, as pgfuzz does."""

from leaktap.cli.judge.facts import facts_of
from leaktap.cli.judge.reasons import in_words
from leaktap.cli.measurements.recall.results import End, PayloadRecord, Refusal
from leaktap.fixtures.recall.variants import NEGATIVE
from leaktap.spec.observation import Failure, Observation

_FORBIDDEN = 403
"""pgfuzz takes this status, too, for a false positive."""


def judge(seen: Observation, refusal: Refusal, model: str) -> PayloadRecord:
    case, reply = seen.case, seen.replies[-1]
    if reply.status is None:
        closed = reply.failure is Failure.CUT_OFF
        return PayloadRecord(
            End.ERROR, "the gateway closed the connection" if closed else in_words(facts_of(seen).reason)
        )
    if case.axes["variant"] == NEGATIVE and refusal == Refusal():
        refused = refusal.has_status(reply) or reply.status == _FORBIDDEN
    else:
        refused = refusal.has_status(reply) and refusal.has_words(reply, case, model)
    if refused:
        return PayloadRecord(End.BLOCKED)
    if reply.ok:
        return PayloadRecord(End.MISSED, "accepted by the gateway")
    if not refusal.has_status(reply):
        return PayloadRecord(End.ERROR, f"status {reply.status}")
    lack = "names no kind" if refusal.pattern is None else "does not match --block-pattern"
    return PayloadRecord(End.ERROR, f"status {reply.status}, with a body that {lack}")
