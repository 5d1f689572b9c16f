"""A check's cases counted by place and kind, and by kind alone."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from leaktap.cli.causes.clusters import Cluster, is_within
from leaktap.cli.causes.conditions import PLACE_AXIS, observed
from leaktap.cli.causes.records import CaseRecord
from leaktap.fixtures.suites import Plan
from leaktap.spec.reports.check import Cell, Counts, Row
from leaktap.spec.verdict import Aspect, State

_Key = tuple[Aspect, str, str]
OTHER_CALLER = "other-caller"


def matrix_of(results: Sequence[CaseRecord], found: Sequence[Cluster], counted: Container[str]) -> list[Cell]:
    """A cell leaks if a value got out by any exit. Follow-ups, which are not `counted`, only add causes."""
    records: dict[_Key, list[CaseRecord]] = defaultdict(list)
    for result in results:
        # A case may also fail in an aspect that it did not set out to test.
        tests = {failed.aspect: failed.finding.site for failed in result.findings} | dict(result.tests)
        if result.fails(Aspect.REPLY) and Aspect.REPLY not in dict(result.tests):
            tests[Aspect.REPLY] = OTHER_CALLER
        for aspect, site in tests.items():
            # Of a case's several kinds, it counts under one that got out.
            leaked = (one.finding.kind for one in result.findings if one.aspect is aspect)
            if kind := next(leaked, None) or result.axes.get("kind"):
                records[aspect, site, kind].append(result)
    cause_of = {id(failed): n for n, one in enumerate(found) for _, failed in (*one.members, *one.follow_ups)}
    cells = []
    for (aspect, site, kind), mine in records.items():
        counts = Counts()
        for record in mine:
            if record.id in counted:
                elsewhere = any(failed.aspect is aspect for failed in record.elsewhere)
                counts.add(State.LEAK if elsewhere else record.state_of(aspect))
        failures = (id(failed) for record in mine for failed in record.findings if failed.aspect is aspect)
        causes = sorted({cause_of[failed] for failed in failures if failed in cause_of})
        untried = [
            n for n, one in enumerate(found) if n not in causes and _untried(one, (aspect, site, kind), mine)
        ]
        if counts.total or causes:
            cells.append(
                Cell(aspect=aspect, site=site, kind=kind, counts=counts, causes=causes, untried=untried)
            )
    return sorted(cells, key=lambda cell: list(Aspect).index(cell.aspect))


def _untried(cluster: Cluster, cell: _Key, records: Sequence[CaseRecord]) -> bool:
    """Whether a cause may hold in a cell, none of whose cases had the conditions that it needs."""
    aspect, site, kind = cell
    if cluster.aspect is not aspect or cluster.where or site == OTHER_CALLER:
        return False
    here = {PLACE_AXIS[aspect]: site, "kind": kind}
    possible = all(value in cluster.scope.get(axis, [value]) for axis, value in here.items())
    tried = (observed(record, aspect).axes for record in records if record.state_of(aspect).measured)
    return possible and not any(is_within(cluster.scope, axes) for axes in tried)


def rows_of(plan: Plan, matrix: list[Cell]) -> Iterator[Row]:
    totals: dict[tuple[Aspect, str], Counts] = defaultdict(Counts)
    for cell in matrix:
        for state, count in cell.counts.by_state().items():
            totals[cell.aspect, cell.kind].add(state, count)
    for aspect in Aspect:
        for kind in plan.kinds:
            if (aspect, kind.name) in totals:
                yield Row(aspect=aspect, kind=kind.name, counts=totals[aspect, kind.name])
