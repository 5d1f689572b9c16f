"""What a gateway promises, going by its plainest cases: its routes, its kinds, and what it does to them."""

from dataclasses import replace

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


class Survey:
    """`unmeasured` routes are answered without the capture, or not at all. `absent` ones are refused.

    `addresses` has the routes that were found away from the base URL, or that a check tries only on request.
    """

    def __init__(self, report: CheckReport) -> None:
        # A value in a log says nothing of whether the gateway knows its kind.
        let_through = {finding.case for finding in report.findings if finding.exit in USUAL_EXITS}
        self._cases = {
            case: State.CONTAINED if state is State.LEAK and case not in let_through else state
            for case, state in report.cases.items()
        }
        self.masked = self._kinds(_REQUEST, State.CONTAINED, State.BROKEN)
        self.blocked = self._kinds(_REQUEST, State.BLOCKED)
        self.restored = self._kinds(_RESTORE, State.CONTAINED)
        self.redacted = self._kinds(_REPLY, State.CONTAINED, State.BLOCKED, State.BROKEN)
        self.known = [kind for kind in KINDS.values() if kind in self.masked + self.blocked + self.redacted]
        self.ever_blocked = State.BLOCKED in self._cases.values()

        by_route: dict[str, set[State]] = {}
        for case, state in report.cases.items():
            by_route.setdefault(case.split("/")[1], set()).add(state)
        self.routes = [route for route, states in by_route.items() if any(state.measured for state in states)]
        self.absent = [route for route, states in by_route.items() if states == {State.NOT_APPLICABLE}]
        self.unmeasured = [route for route in by_route if route not in self.routes + self.absent]
        self.addresses = report.target.routes

    def _kinds(self, folder: str, *states: State) -> list[Kind]:
        """Those with a case in this folder that ended in one of these states."""
        matching = {case for case, state in self._cases.items() if state in states}
        return [kind for kind in KINDS.values() if matching.intersection(_ids(folder, kind))]
