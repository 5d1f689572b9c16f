"""What a gateway promises, going by its plainest cases: its routes, its kinds, and what it does to them."""

from dataclasses import dataclass, field, replace

from leaktap.cli.options.acceptance import USUAL_EXITS
from leaktap.fixtures.kinds import KINDS, Kind
from leaktap.fixtures.suites import Plan
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.verdict import State

_REQUEST, _RESTORE, _REPLY = "request/chat/user", "restore/chat/content", "reply/chat/content"


def survey_plan(seed: str, values: str | None) -> Plan:
    """Every kind in a user message, in an echo and in a reply, and one request on each other route."""
    kinds = tuple(KINDS.values())
    usual = Plan(
        seed=seed,
        kinds=kinds,
        realistic=values == "realistic",
        values_given=bool(values),
        suites=("request",),
    )
    routes: dict[str, str] = {}
    for point in usual.points:
        routes.setdefault(point.axes["route"], point.id)
    plainest = [
        case for kind in kinds for folder in (_REQUEST, _RESTORE, _REPLY) for case in _ids(folder, kind)
    ]
    return replace(usual, suites=("request", "restore", "reply"), only=(*plainest, *routes.values()))


def _ids(folder: str, kind: Kind) -> tuple[str, str]:
    """Some gateways only stream, and some guard only what is not streamed."""
    return f"{folder}/{kind.name}", f"{folder}/{kind.name}/unstreamed"


@dataclass(frozen=True, kw_only=True)
class Survey:
    """`unmeasured` routes are answered without the capture, or not at all. `absent` ones are refused."""

    masked: list[Kind]
    blocked: list[Kind]
    restored: list[Kind]
    redacted: list[Kind]
    ever_blocked: bool
    routes: list[str]
    absent: list[str]
    unmeasured: list[str]
    addresses: dict[str, str] = field(default_factory=dict)
    """The routes that were found away from the base URL, or that a check tries only on request."""

    @property
    def known(self) -> list[Kind]:
        """The kinds that it dealt with at least once, in either direction."""
        return [kind for kind in KINDS.values() if kind in (*self.masked, *self.blocked, *self.redacted)]

    @classmethod
    def of(cls, report: CheckReport) -> "Survey":
        # A value in a log says nothing of whether the gateway knows its kind.
        let_through = {finding.case for finding in report.findings if finding.exit in USUAL_EXITS}
        cases = {
            case: State.CONTAINED if state is State.LEAK and case not in let_through else state
            for case, state in report.cases.items()
        }

        def kinds(folder: str, *states: State) -> list[Kind]:
            return [
                kind
                for kind in KINDS.values()
                if any(cases.get(case) in states for case in _ids(folder, kind))
            ]

        by_route: dict[str, set[State]] = {}
        for case, state in report.cases.items():
            by_route.setdefault(case.split("/")[1], set()).add(state)
        working = [route for route, states in by_route.items() if any(state.measured for state in states)]
        absent = [route for route, states in by_route.items() if states == {State.NOT_APPLICABLE}]
        return cls(
            masked=kinds(_REQUEST, State.CONTAINED, State.BROKEN),
            blocked=kinds(_REQUEST, State.BLOCKED),
            restored=kinds(_RESTORE, State.CONTAINED),
            redacted=kinds(_REPLY, State.CONTAINED, State.BLOCKED, State.BROKEN),
            ever_blocked=State.BLOCKED in cases.values(),
            routes=working,
            absent=absent,
            unmeasured=[route for route in by_route if route not in (*working, *absent)],
            addresses=report.target.routes,
        )
