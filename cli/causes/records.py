"""What a check keeps of each case."""

from msgspec import Struct

from leaktap.cli.causes.failures import Failed
from leaktap.spec.markers import FOLLOW_UP
from leaktap.spec.reasons import Reason, Why
from leaktap.spec.reports.check import Finding
from leaktap.spec.verdict import Aspect, State

Tests = tuple[tuple[Aspect, str], ...]


class CaseRecord(Struct, gc=False):
    """One case. `base` is its state had nothing leaked, and `tests` gives each aspect's site.

    `reason` is `coded` in words. `hidden_flaw` is a broken reply that is not among the findings,
    because the case also leaks. Leaks to other hosts, output and files are `elsewhere`, not in `failed`.
    """

    id: str
    axes: dict[str, str]
    base: State
    reason: str
    tests: Tests
    request_format: str
    reply_format: str
    failed: tuple[Failed, ...] = ()
    seen: str = ""
    hidden_flaw: Finding | None = None
    coded: Reason | None = None
    elsewhere: tuple[Failed, ...] = ()

    @property
    def is_follow_up(self) -> bool:
        return self.id.removeprefix("twin/").startswith(FOLLOW_UP)

    def fails(self, aspect: Aspect) -> bool:
        return any(failed.aspect is aspect for failed in self.failed)

    @property
    def findings(self) -> tuple[Failed, ...]:
        return self.failed + self.elsewhere

    @property
    def leaks_directly(self) -> bool:
        return self.fails(Aspect.REQUEST) or self.fails(Aspect.REPLY)

    @property
    def state(self) -> State:
        return State.LEAK if self.leaks_directly or self.elsewhere else self.base

    def state_of(self, aspect: Aspect) -> State:
        if self.fails(aspect):
            return State.BROKEN if aspect is Aspect.DELIVERY else State.LEAK
        if aspect is Aspect.DELIVERY and self.leaks_directly:
            # A value that was never masked needs no restoring.
            return State.NOT_APPLICABLE
        if (
            aspect is Aspect.REPLY
            and self.base is State.BLOCKED
            and self.coded
            and self.coded.why is Why.REFUSED
        ):
            # The prompt was blocked, so the model never said its value.
            return State.NOT_APPLICABLE
        if self.base is State.BROKEN:
            return State.CONTAINED if aspect is Aspect.REQUEST else State.NOT_APPLICABLE
        return self.base
