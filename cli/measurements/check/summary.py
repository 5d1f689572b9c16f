"""From the results of a check to its verdict and report."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from leaktap.cli.measurements.check import remarks, timing
from leaktap.cli.measurements.check.causes import Cluster, clusters
from leaktap.cli.measurements.check.exits import exit_clusters, exit_rows
from leaktap.cli.measurements.check.failures import Failed
from leaktap.cli.measurements.check.tally import CaseRecord, Tally
from leaktap.cli.report import words
from leaktap.cli.report.reasons import UNSENT
from leaktap.cli.report.words import EXIT_WORDS, listed
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.suites import Plan
from leaktap.spec import VERSION
from leaktap.spec.observation import Problem, Run
from leaktap.spec.reports.check import SCHEMA, Cause, Cell, CheckReport, Choices, Counts, ExitRow, Gap, Row
from leaktap.spec.reports.common import ProblemInfo, TargetInfo, timestamp
from leaktap.spec.verdict import Aspect, State, Verdict, verdict_of


@dataclass(frozen=True)
class Checked:
    """A report, and beside it what only the terminal may show: one example a cause, and quotations."""

    report: CheckReport
    examples: list[Failed]
    problems: list[Problem]
    results: list[CaseRecord]


def summarise(
    plan: Plan,
    tally: Tally,
    run: Run,
    command: Sequence[str] = ("leaktap", "check"),
    planned: Sequence[str] | None = None,
) -> Checked:
    """`command` is how to reach the same gateway again, for the line that reruns one case.

    `planned` lists the ids of a saved run, whose release may have chosen other cases than this one.
    """
    results = list(tally.results.values())
    run = replace(run, problems=run.problems or list(_untried_kinds(plan, results)))
    cases = dict.fromkeys(planned or (point.id for point in plan.points), State.NOT_MEASURED)
    unsent = [case_id for case_id in cases if case_id not in tally.results]
    cases |= {result.id: result.state for result in results}
    counts = Counts()
    for state, count in Counter(cases.values()).items():
        counts.add(state, count)
    found = clusters(results, {kind.name: kind for kind in plan.kinds})
    found += exit_clusters(results)
    exits = exit_rows(results, run)
    for n, cluster in enumerate(found):
        for _, failed in cluster.members:
            failed.finding.cause = n
    matrix, gaps = _matrix(results), _gaps(results, unsent)
    skipped = [one.coded for one in results if one.coded and one.state is State.NOT_APPLICABLE]
    rows = list(_rows(plan, matrix))
    verdict = verdict_of(counts.by_state(), trusted=not run.problems)
    causes = [_cause(cluster, plan, command) for cluster in found]
    report = CheckReport(
        schema=SCHEMA,
        leaktap_version=VERSION,
        generated_at=timestamp(run.started_at),
        verdict=verdict,
        reason=_reason(verdict, counts, causes, run.problems, gaps, exits),
        seed=plan.seed,
        target=TargetInfo.of(run),
        choices=_choices(plan),
        entities={kind.entity: _entity(kind.name, results, run) for kind in plan.kinds},
        counts=counts,
        problems=[ProblemInfo.of(problem) for problem in run.problems],
        causes=causes,
        rows=rows,
        matrix=matrix,
        stream=None if run.tunnel_buffers else tally.timing,
        latency=timing.latency(tally.seconds),
        gaps=gaps,
        not_tested=list(remarks.not_tested(plan, gaps, run, skipped)),
        notes=[*run.notes, *remarks.notes(plan, tally, rows, causes)],
        seconds=round(run.seconds, 2),
        requests=run.requests,
        findings=[failed.finding for result in results for failed in result.findings],
        cases=cases,
        exits=exits,
    )
    return Checked(report, [cluster.example[1] for cluster in found], run.problems, results)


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


def _choices(plan: Plan) -> Choices:
    return Choices(
        kinds=[kind.name for kind in plan.kinds],
        suites=list(plan.suites),
        duty="anonymize" if plan.duty == "anonymize" else "restore",
        values="realistic" if plan.realistic else "reserved",
        thorough=plan.thorough,
        iterations=plan.iterations,
        only=list(plan.only),
        skip=list(plan.skip),
    )


def _cause(cluster: Cluster, plan: Plan, command: Sequence[str]) -> Cause:
    result, example = cluster.example
    kinds = {failed.finding.kind for _, failed in cluster.members}
    line = [*command, "--seed", plan.seed, "--only", result.id.removeprefix("twin/")]
    if (kind := result.axes.get("kind")) and kind not in (usual.name for usual in CHECK_KINDS):
        line += ["--kinds", kind]
    line += ["--values", "realistic"] if plan.realistic else []
    line += ["--duty", plan.duty] if plan.duty != "restore" else []
    line += ["--iterations", str(plan.iterations)] if "/iteration-" in result.id else []
    return Cause(
        aspect=cluster.aspect,
        summary=cluster.summary,
        scope=cluster.scope,
        failed=cluster.failed,
        tried=cluster.tried,
        kinds=[kind.name for kind in plan.kinds if kind.name in kinds],
        example=result.id,
        rerun=shlex.join(line),
        exit=example.finding.exit,
    )


def _matrix(results: list[CaseRecord]) -> list[Cell]:
    cells: dict[tuple[Aspect, str, str], Cell] = {}
    for result in results:
        if (kind := result.axes.get("kind")) is None:
            continue
        # A case may also fail in an aspect that it did not set out to test.
        tests = {failed.aspect: failed.finding.site for failed in result.failed} | dict(result.tests)
        if result.fails(Aspect.REPLY) and Aspect.REPLY not in dict(result.tests):
            tests[Aspect.REPLY] = "other-caller"
        for aspect, site in tests.items():
            if (cell := cells.get((aspect, site, kind))) is None:
                cell = cells[aspect, site, kind] = Cell(
                    aspect=aspect, site=site, kind=kind, counts=Counts(), causes=[]
                )
            cell.counts.add(result.state_of(aspect))
            if causes := {failed.finding.cause for failed in result.failed if failed.aspect is aspect}:
                cell.causes = sorted(causes.union(cell.causes))
    return sorted(cells.values(), key=lambda cell: list(Aspect).index(cell.aspect))


def _rows(plan: Plan, matrix: list[Cell]) -> Iterator[Row]:
    totals: dict[tuple[Aspect, str], Counts] = defaultdict(Counts)
    for cell in matrix:
        for state, count in cell.counts.by_state().items():
            totals[cell.aspect, cell.kind].add(state, count)
    for aspect in Aspect:
        for kind in plan.kinds:
            if (aspect, kind.name) in totals:
                yield Row(aspect=aspect, kind=kind.name, counts=totals[aspect, kind.name])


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


def _reason(
    verdict: Verdict,
    counts: Counts,
    causes: list[Cause],
    problems: list[Problem],
    gaps: list[Gap],
    exits: list[ExitRow],
) -> str:
    if verdict is Verdict.CLEAN:
        blocked = f", of which the gateway blocked {counts.blocked}" if counts.blocked else ""
        covered = listed(
            [EXIT_WORDS[row.exit] for row in exits if row.state == "contained"], conjunction="or"
        )
        return f"Nothing got out in {words.cases(counts.measured)}{blocked}: not to {covered}."
    if verdict is Verdict.NOT_MEASURED:
        if problems:
            return problems[0].cause
        if counts.not_measured:
            return f"{words.cases(counts.not_measured)} could not be measured: {gaps[0].reason}."
        return f"No case applies to this gateway: {gaps[0].reason}."
    # A leak at one exit says nothing of another, so each gets its widest cause.
    leaks = [cause for cause in causes if cause.aspect is not Aspect.DELIVERY]
    widest = {cause.exit: cause.summary for cause in reversed(leaks or causes)}
    why = "; ".join(reversed(widest.values()))
    if others := len(causes) - len(widest):
        why += f"{',' if len(widest) == 1 else ';'} and {others} other cause{'s' * (others > 1)}"
    of = f"of {words.cases(counts.measured)}"
    if verdict is Verdict.LEAK:
        return f"Personal data got out in {counts.leak} {of}: {why}."
    return f"Nothing got out, but the reply was wrong in {counts.broken} {of}: {why}."
