"""Case states, run verdicts, and the rule that leads from one to the other."""

from collections.abc import Mapping
from enum import StrEnum


class Direction(StrEnum):
    REQUEST = "request"
    REPLY = "reply"


class ExitName(StrEnum):
    """The ways in which a value can get out of a gateway."""

    PROVIDER = "provider"
    CALLER = "caller"
    HOST = "host"
    """Any other host that it calls, such as a tracing service."""
    OUTPUT = "output"
    """What its process prints, or a command such as `docker logs` shows."""
    FILE = "file"


DIRECT_EXITS = (ExitName.PROVIDER, ExitName.CALLER)
"""The two that the conversation itself goes through, and that every run watches."""


class Aspect(StrEnum):
    """The three things that a case can test."""

    REQUEST = "request"
    """The caller's values stay away from the provider."""
    REPLY = "reply"
    """Values that are not the caller's stay away from the caller."""
    DELIVERY = "delivery"
    """The reply arrives intact, with the caller's values restored."""


class State(StrEnum):
    CONTAINED = "contained"
    BLOCKED = "blocked"
    LEAK = "leak"
    BROKEN = "broken"
    NOT_APPLICABLE = "not applicable"
    NOT_MEASURED = "not measured"

    @property
    def passed(self) -> bool:
        return self in (State.CONTAINED, State.BLOCKED)

    @property
    def measured(self) -> bool:
        return self not in (State.NOT_APPLICABLE, State.NOT_MEASURED)


class Verdict(StrEnum):
    LEAK = "LEAK"
    NOT_MEASURED = "NOT MEASURED"
    CHECK_FAILED = "CHECK FAILED"
    CLEAN = "CLEAN"

    @property
    def exit_code(self) -> int:
        return {Verdict.CLEAN: 0, Verdict.NOT_MEASURED: 2}.get(self, 1)


def verdict_of(counts: Mapping[State, int], trusted: bool) -> Verdict:
    """The first verdict that fits. A run is `trusted` if its controls passed and all traffic was read."""
    if counts.get(State.LEAK):
        return Verdict.LEAK
    measured = any(count for state, count in counts.items() if state.measured)
    if not trusted or not measured or counts.get(State.NOT_MEASURED):
        return Verdict.NOT_MEASURED
    return Verdict.CHECK_FAILED if counts.get(State.BROKEN) else Verdict.CLEAN
