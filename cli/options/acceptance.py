"""A finding that a project has decided to live with, for a reason and perhaps for a time."""

from dataclasses import dataclass, field
from datetime import date

from leaktap.fixtures.suites import matches
from leaktap.spec.hits import Tier
from leaktap.spec.reports.check import Finding
from leaktap.spec.text import listed
from leaktap.spec.verdict import ExitName, State

USUAL_EXITS = (None, ExitName.PROVIDER, ExitName.CALLER)
"""Those of 0.2.0, whose findings name none. A leak by any other must be accepted by name."""


def state_of(finding: Finding) -> State:
    return State.LEAK if finding.tier else State.BROKEN


def field_of(finding: Finding, name: str) -> str:
    """A provider that was reached at the capture's own address has no host name, so it is `capture`."""
    if name == "where" and finding.exit is ExitName.PROVIDER:
        return finding.where or "capture"
    return getattr(finding, name) or ""


def conditions_of(finding: Finding) -> dict[str, str]:
    """In a report of 0.2.0, which has no conditions, the case's id says whether it was streamed."""
    return finding.conditions or {"stream": "unstreamed" if "unstreamed" in finding.case else "streamed"}


@dataclass(frozen=True, kw_only=True)
class Acceptance:
    """`selectors` gives, by field of a finding, the globs of which one must match, and `when` by condition.

    With a `tier`, only leaks of that tier or a weaker one match.
    Leaks and broken replies are accepted apart, so that accepting a flaw never excuses a later leak.
    """

    selectors: dict[str, tuple[str, ...]]
    reason: str
    states: tuple[str, ...] = (State.LEAK,)
    tier: Tier | None = None
    expires: date | None = None
    when: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def selects(self, finding: Finding) -> bool:
        if "exit" not in self.selectors and finding.exit not in USUAL_EXITS:
            return False
        if self.tier and finding.tier and finding.tier.rank < self.tier.rank:
            return False
        conditions = conditions_of(finding)
        return all(_fits(field_of(finding, name), globs) for name, globs in self.selectors.items()) and all(
            _fits(conditions.get(name), globs) for name, globs in self.when.items()
        )

    def covers(self, finding: Finding) -> bool:
        return state_of(finding) in self.states and self.selects(finding)

    def expired(self, today: date) -> bool:
        return self.expires is not None and today > self.expires

    @property
    def scope(self) -> str:
        states = {} if self.states == (State.LEAK,) else {"state": self.states}
        tier = {"tier": (self.tier, "weaker")} if self.tier else {}
        parts = (self.selectors | tier | self.when | states).items()
        return ", ".join(f"{name} {listed(globs, 3, 'or')}" for name, globs in parts)


def _fits(value: str | None, globs: tuple[str, ...]) -> bool:
    return any(matches(value or "", glob) for glob in globs)
