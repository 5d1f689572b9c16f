"""What a check says of each exit."""

from collections import Counter
from collections.abc import Sequence

from leaktap.cli.causes.records import CaseRecord
from leaktap.spec.exits import WatchedExit
from leaktap.spec.observation import Run
from leaktap.spec.reports.check import ExitRow, ExitState, OutletRow
from leaktap.spec.verdict import ExitName, State

_MOST_PLACES = 200


def exit_rows(results: Sequence[CaseRecord], run: Run) -> list[ExitRow]:
    covered = {coverage.exit: coverage for coverage in run.exits}
    # Any case that was measured shows that both the provider and the caller were heard.
    heard = any(one.base.measured for one in results)
    for name in (ExitName.PROVIDER, ExitName.CALLER):
        outlets = covered[name].outlets if name in covered else []
        covered[name] = WatchedExit(exit=name, control_seen=heard, quiet=run.settled, outlets=outlets)
    sure = not run.problems and all(one.base is not State.NOT_MEASURED for one in results)
    return [_row(name, covered.get(name), results, sure, bool(run.sealed)) for name in ExitName]


def _row(
    name: ExitName, coverage: WatchedExit | None, results: Sequence[CaseRecord], sure: bool, sealed: bool
) -> ExitRow:
    if coverage is None:
        return ExitRow(exit=name, state="not watched")
    found = {(one.id, f.finding.where) for one in results for f in one.findings if f.finding.exit is name}
    by_place, leaks = Counter(where for _, where in found), len({case for case, _ in found})
    state: ExitState = "contained" if sure else "not measured"
    state = "leak" if leaks else state if coverage.control_seen or sealed or not sure else "nothing seen"
    places = [
        OutletRow(
            where=one.where,
            requests=one.requests,
            bytes=one.bytes,
            trusted=one.trusted,
            values=one.values,
            unread=one.unread,
            advice=one.advice if one.unread or by_place[one.where] else "",
            leaks=by_place[one.where],
        )
        for one in coverage.outlets
        if one.requests or one.bytes or name is ExitName.HOST or one.unread or by_place[one.where]
    ]
    return ExitRow(
        exit=name,
        state=state,
        watched=True,
        control_seen=coverage.control_seen,
        quiet=coverage.quiet,
        leaks=leaks,
        places=sorted(places, key=lambda place: (-place.leaks, not place.unread))[:_MOST_PLACES],
    )
