"""The outcome of a `claim` run. It follows from the claim and the measurements, and cannot be chosen."""

from enum import StrEnum
from typing import Literal, NamedTuple

Claimed = Literal["claimed", "not-offered", "unknown"]


class Outcome(StrEnum):
    CLAIM_UNSTATED = "claim-unstated"
    NOT_APPLICABLE = "not-applicable"
    NOT_ENABLED = "redaction-not-enabled"
    INCONCLUSIVE = "inconclusive"
    PASS = "pass"
    FAIL = "fail"
    NOT_MET = "no-leak-profile-not-met"


class ClaimFacts(NamedTuple):
    """`reached` says that a case was traced to the capture, which any leak proves."""

    claimed: Claimed
    enabled: bool
    reached: bool
    passed: bool
    leaked: bool


# The first row whose fact has that value decides. The report's JSON Schema is built from these rows too.
ROWS: tuple[tuple[str, str | bool, Outcome], ...] = (
    ("claimed", "unknown", Outcome.CLAIM_UNSTATED),
    ("claimed", "not-offered", Outcome.NOT_APPLICABLE),
    ("enabled", False, Outcome.NOT_ENABLED),
    ("reached", False, Outcome.INCONCLUSIVE),
    ("passed", True, Outcome.PASS),
    ("leaked", True, Outcome.FAIL),
)
OTHERWISE = Outcome.NOT_MET


def outcome_of(facts: ClaimFacts) -> Outcome:
    return next((outcome for fact, value, outcome in ROWS if getattr(facts, fact) == value), OTHERWISE)
