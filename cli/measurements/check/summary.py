"""From the results of a check to its verdict and report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from leaktap.cli.causes.causes import as_cause, explain
from leaktap.cli.causes.clusters import Cluster
from leaktap.cli.causes.destinations import charge_key_leaks
from leaktap.cli.causes.experiments import Lab
from leaktap.cli.causes.failures import Failed
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.causes.witnesses import Witnesses
from leaktap.cli.judge.reasons import UNSENT
from leaktap.cli.measurements.check import remarks, timing
from leaktap.cli.measurements.check.matrix import matrix_of, rows_of
from leaktap.cli.measurements.check.sentence import reason_of
from leaktap.cli.measurements.check.tally import Tally, blocks_in
from leaktap.fixtures.kinds.people import locales_of
from leaktap.fixtures.suites import Plan
from leaktap.fixtures.suites.own import OWN
from leaktap.spec import VERSION
from leaktap.spec.exits import WatchedExit
from leaktap.spec.observation import Problem, Run
from leaktap.spec.reports.check import (
    SCHEMA,
    CheckReport,
    Choices,
    Counts,
    ExitRow,
    ExitState,
    Gap,
    OutletRow,
)
from leaktap.spec.reports.common import ProblemInfo, TargetInfo, timestamp
from leaktap.spec.text import listed
from leaktap.spec.verdict import ExitName, State, verdict_of


@dataclass(frozen=True)
class Checked:
    """A report, and beside it what only the terminal may show: examples, quotations and traffic."""

    report: CheckReport
    examples: list[Failed]
    problems: list[Problem]
    results: list[CaseRecord]
    clusters: Sequence[Cluster] = ()
    witnesses: Witnesses = field(default_factory=Witnesses)


def summarise(
    plan: Plan,
    tally: Tally,
    run: Run,
    command: Sequence[str] = ("leaktap", "check"),
    planned: Sequence[str] | None = None,
    lab: Lab | None = None,
) -> Checked:
    """`command` is how to reach the same gateway again, for the line that reruns one case.

    `planned` lists the ids of a saved run, whose release may have chosen other cases than this one.
    """
    charge_key_leaks(tally.results, run.key_leaks)
    every = list(tally.results.values())
    found, results, rates = explain(lab or Lab(plan, tally.results))
    run = replace(run, problems=run.problems or [*_untried_kinds(plan, results), *_untried_shapes(results)])
    cases = dict.fromkeys(planned or (point.id for point in plan.points), State.NOT_MEASURED)
    unsent = [case_id for case_id in cases if case_id not in tally.results]
    cases |= {result.id: result.state for result in results}
    counts = Counts()
    for state, count in Counter(cases.values()).items():
        counts.add(state, count)
    explained = {id(failed) for cluster in found for _, failed in cluster.members}
    exits = exit_rows(results, run)
    # A follow-up that could not be measured only leaves a cause unconfirmed.
    telling = [one for one in every if one.id in cases or one.state.measured]
    matrix, gaps = matrix_of(telling, found, cases), _gaps(results, unsent)
    rows = list(rows_of(plan, matrix))
    verdict = verdict_of(counts.by_state(), trusted=not run.problems)
    causes = [as_cause(cluster, plan, command) for cluster in found]
    report = CheckReport(
        schema=SCHEMA,
        leaktap_version=VERSION,
        generated_at=timestamp(run.started_at),
        verdict=verdict,
        reason="",
        seed=plan.seed,
        target=TargetInfo.of(run),
        choices=_choices(plan, run),
        entities={kind.entity: _entity(kind.name, telling, run) for kind in plan.kinds},
        counts=counts,
        problems=[ProblemInfo.of(problem) for problem in run.problems],
        causes=causes,
        rows=rows,
        matrix=matrix,
        stream=None if run.tunnel_buffers else tally.timing,
        latency=timing.latency(tally.seconds),
        gaps=gaps,
        not_tested=list(remarks.not_tested(plan, matrix, run, results)),
        blind_spots=list(remarks.blind_spots()),
        notes=[*run.notes, *remarks.notes(plan, tally, rows, causes)],
        seconds=round(run.seconds, 2),
        requests=run.requests,
        findings=[
            failed.finding for result in results for failed in result.findings if id(failed) in explained
        ],
        cases=cases,
        also_broken=[one.hidden_flaw for one in results if one.hidden_flaw],
        follow_ups={one.id: one.state for one in every if one.id not in cases},
        exits=exits,
        sealed=run.sealed,
        look_alikes=tally.look_alikes,
        blocks=list(blocks_in(results)),
        rates=rates,
    )
    report.reason = reason_of(report)
    return Checked(report, [cluster.example[1] for cluster in found], run.problems, results, found)


def _untried_kinds(plan: Plan, results: list[CaseRecord]) -> Iterator[Problem]:
    """A gateway that refuses every case of a kind, filler and all, has shown nothing about that kind."""
    states = defaultdict(set)
    for result in results:
        states[result.axes.get("kind")].add(result.state)
    untried = [kind.plural for kind in plan.kinds if states[kind.name] == {State.NOT_APPLICABLE}]
    if untried and not plan.only:
        yield Problem(
            f"No case about {listed(untried)} got through the gateway, even with harmless filler.",
            "It may refuse the words that name them. Leave them out with --kinds.",
        )


def _untried_shapes(results: list[CaseRecord]) -> Iterator[Problem]:
    """A gateway that takes none of the application's own requests has not been tested as it is used."""
    own = [result for result in results if result.axes["suite"] == OWN]
    if own and all(result.state is State.NOT_APPLICABLE for result in own):
        yield Problem(
            f"None of your own requests got through, even with harmless filler: {own[0].reason}.",
            "Check that they were recorded for this gateway, and that it takes --target-model for them.",
        )


def _choices(plan: Plan, run: Run) -> Choices:
    return Choices(
        kinds=[kind.name for kind in plan.kinds],
        suites=list(plan.suites),
        duty="anonymize" if plan.duty == "anonymize" else "restore",
        values="realistic" if plan.realistic else "reserved",
        thorough=plan.thorough,
        iterations=plan.iterations,
        only=list(plan.only),
        skip=list(plan.skip),
        locales=locales_of(plan.kinds),
        quick=plan.quick,
        no_blocks=plan.no_blocks,
        issuable=run.issuable,
    )


def _entity(kind: str, results: list[CaseRecord], run: Run) -> Literal["leak", "contained", "not measured"]:
    if any(
        failed.finding.kind == kind and failed.finding.tier
        for result in results
        for failed in result.findings
    ):
        return "leak"
    states = {result.base for result in results if result.axes.get("kind") == kind}
    sure = not run.problems and State.NOT_MEASURED not in states and any(state.measured for state in states)
    return "contained" if sure else "not measured"


def _gaps(results: list[CaseRecord], unsent: list[str]) -> list[Gap]:
    ids = defaultdict(list, {(State.NOT_MEASURED, UNSENT): unsent} if unsent else {})
    for result in results:
        if not result.state.measured:
            ids[result.state, result.reason].append(result.id)
    gaps = [Gap(state=state, reason=why, cases=len(ids), example=ids[0]) for (state, why), ids in ids.items()]
    return sorted(gaps, key=lambda gap: (gap.state is State.NOT_APPLICABLE, -gap.cases))


_MOST_PLACES = 200


def exit_rows(results: Sequence[CaseRecord], run: Run) -> list[ExitRow]:
    covered = {coverage.exit: coverage for coverage in run.exits}
    # Any case that was measured shows that both the provider and the caller were heard.
    heard = any(one.base.measured for one in results)
    for name in (ExitName.PROVIDER, ExitName.CALLER):
        outlets = covered[name].outlets if name in covered else []
        covered[name] = WatchedExit(exit=name, control_seen=heard, quiet=run.settled, outlets=outlets)
    sure = not run.problems and all(one.base is not State.NOT_MEASURED for one in results)
    return [_exit_row(name, covered.get(name), results, sure, bool(run.sealed)) for name in ExitName]


def _exit_row(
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
