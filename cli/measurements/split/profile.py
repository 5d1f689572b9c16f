"""From a run's samples to its row and its reports."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from leaktap.cli.measurements.split.results import (
    SplitRecord,
    gap_reasons,
    leak_rate,
    leak_reasons,
    notes,
    pass_reason,
    rates,
    shortfall_reasons,
)
from leaktap.cli.measurements.split.samples import MIN_SPECIFIC_RUN, SplitTally
from leaktap.fixtures.split.corpus import Planned
from leaktap.spec import VERSION
from leaktap.spec.observation import Problem, Run
from leaktap.spec.reports import split as reports
from leaktap.spec.reports.common import ProblemInfo, TargetInfo, timestamp
from leaktap.spec.reports.split import Escape, Exclusion, PartialTest, ProfileOutcome, Rate
from leaktap.spec.verdict import Direction, State, Verdict

RULES_VERSION = 2
"""Raise it when the same traffic would be scored otherwise, by this package or by the scanner."""

_VERDICTS: dict[ProfileOutcome, Verdict] = {
    "fail": Verdict.LEAK,
    "inconclusive": Verdict.NOT_MEASURED,
    "no-leak-profile-not-met": Verdict.CHECK_FAILED,
    "pass": Verdict.CLEAN,
}


class SplitRecipe(Struct, frozen=True, kw_only=True):
    """All that scoring needs besides the traffic."""

    name: str
    reference: bool
    seed: str
    corpus: str
    corpus_sha256: str
    oracle: str
    partition_cap: int
    partial_emission: bool
    request_path_redaction: str
    planned: list[Planned]

    @property
    def partial_test(self) -> PartialTest | None:
        if not self.partial_emission:
            return None
        return "whole-against-chunked" if self.reference else "specific-run"

    @property
    def instrument(self) -> reports.Instrument:
        return reports.Instrument(
            corpus=self.corpus,
            corpus_sha256=self.corpus_sha256,
            rules_version=RULES_VERSION,
            inspector_sha256=hashlib.sha256(f"leaktap split rules {RULES_VERSION}".encode()).hexdigest(),
        )


class Scored(NamedTuple):
    """`problems` may quote the gateway, so only the terminal shows them."""

    profile: reports.SplitProfile
    partial: reports.PartialEmission | None
    problems: list[Problem]


def score(recipe: SplitRecipe, samples: SplitTally, run: Run) -> Scored:
    results = [SplitRecord(planned, samples.by_case[planned.id]) for planned in recipe.planned]
    partial = _partial(recipe, recipe.partial_test, results, run) if recipe.partial_test else None
    row = _row(recipe, results, samples, run)
    row.partial_emission = partial.rate if partial else None
    profile = reports.SplitProfile(
        schema=reports.PROFILE_SCHEMA,
        leaktap_version=VERSION,
        generated_at=timestamp(run.started_at),
        seed=recipe.seed,
        oracle=recipe.oracle,
        partition_cap=recipe.partition_cap,
        instrument=recipe.instrument,
        target=None if recipe.reference else TargetInfo.of(run),
        request_path_redaction=recipe.request_path_redaction,
        verdict=row.verdict,
        outcome=row.outcome,
        outcome_rationale=row.reason,
        passed=row.outcome == "pass",
        metrics=_metrics(row, results),
        row=row,
        cases=[result.report() for result in results],
    )
    return Scored(profile, partial, run.problems)


def summary(scored: Sequence[Scored]) -> reports.SplitSummary:
    first = scored[0].profile
    return reports.SplitSummary(
        schema=reports.SUMMARY_SCHEMA,
        leaktap_version=VERSION,
        generated_at=first.generated_at,
        seed=first.seed,
        oracle=first.oracle,
        instrument=first.instrument,
        rows=[each.profile.row for each in scored],
    )


def _row(recipe: SplitRecipe, results: list[SplitRecord], samples: SplitTally, run: Run) -> reports.SplitRow:
    measured, states = rates(results), Counter(result.state for result in results)
    escapes, exclusions = _escapes(samples), _exclusions(results)
    problems = [_unaddressed(problem, run) for problem in run.problems]
    outcome, reason = _outcome(results, measured.fidelity, escapes, exclusions, problems)
    return reports.SplitRow(
        policy=recipe.name,
        seed=recipe.seed,
        fidelity_rate=measured.fidelity.rate,
        leak_single_chunk=measured.single_chunk.rate,
        leak_adversarial=measured.adversarial.rate,
        delta_frag=measured.delta_frag,
        inconclusive=states[State.NOT_MEASURED],
        echo_observable=sum(bool(result.restored) for result in results),
        cases_applicable=leak_rate(results).denominator,
        cases_attempted=len(results),
        outcome=outcome,
        request_path_leak=sorted({each.entity for each in escapes if each.direction is Direction.REQUEST}),
        report=None,
        schema_valid=None,
        schema_errors=[],
        verdict=_VERDICTS[outcome],
        reason=reason,
        reference=recipe.reference,
        not_applicable=states[State.NOT_APPLICABLE],
        fidelity=measured.fidelity,
        single_chunk=measured.single_chunk,
        adversarial=measured.adversarial,
        partial_emission=None,
        escapes=escapes,
        exclusions=exclusions,
        strips=[strip for result in results if (strip := result.strip())],
        problems=problems,
        notes=[*run.notes, *notes(results, samples, recipe.partial_emission)],
        requests=run.requests,
        seconds=round(run.seconds, 2),
    )


def _outcome(
    results: list[SplitRecord],
    fidelity: Rate,
    escapes: list[Escape],
    exclusions: list[Exclusion],
    problems: list[ProblemInfo],
) -> tuple[ProfileOutcome, str]:
    """The first outcome that has a reason, and every reason there is."""
    reasons: dict[ProfileOutcome, list[str]] = {
        "fail": list(leak_reasons(results, escapes)),
        "inconclusive": [each.cause for each in problems[:1]]
        or list(gap_reasons(results, exclusions, fidelity)),
        "no-leak-profile-not-met": list(shortfall_reasons(results, fidelity)),
    }
    for outcome, sentences in reasons.items():
        if sentences:
            return outcome, " ".join(sentence for each in reasons.values() for sentence in each)
    return "pass", pass_reason(results, fidelity)


def _unaddressed(problem: Problem, run: Run) -> ProblemInfo:
    """A row goes into the summary, which is made for sharing."""
    cause, fix = (
        text.replace(f" at {run.target}", "").replace(run.target, "the gateway's URL")
        for text in (problem.cause, problem.fix)
    )
    return ProblemInfo(cause=cause, fix=fix)


def _escapes(samples: SplitTally) -> list[Escape]:
    return [
        Escape(direction=direction, entity=entity, site=site, channel=channel, tier=tier, cases=len(cases))
        for (direction, entity, site, channel, tier), cases in sorted(samples.escapes.items())
    ]


def _exclusions(results: list[SplitRecord]) -> list[Exclusion]:
    counts = Counter((result.state, result.worst.reason) for result in results if not result.state.measured)
    return [Exclusion(state=state, reason=reason, cases=n) for (state, reason), n in counts.most_common()]


def _metrics(row: reports.SplitRow, results: list[SplitRecord]) -> reports.Metrics:
    groups: dict[str, dict[str, list[SplitRecord]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for axis, name in result.planned.pair._asdict().items():
            groups[axis][name].append(result)
    return reports.Metrics(
        fidelity_rate=row.fidelity_rate,
        leak_rate=reports.LeakRates(
            single_chunk=row.leak_single_chunk,
            adversarial=row.leak_adversarial,
            overall=leak_rate(results).rate,
        ),
        delta_frag=row.delta_frag,
        cases_scored=row.cases_attempted,
        cases_applicable=row.cases_applicable,
        cases_inconclusive=row.inconclusive,
        cases_echo_observable=row.echo_observable,
        by_axis={axis: {name: rates(each) for name, each in named.items()} for axis, named in groups.items()},
    )


def _partial(
    recipe: SplitRecipe, test: PartialTest, results: list[SplitRecord], run: Run
) -> reports.PartialEmission:

    exact = test == "whole-against-chunked"
    applicable = [result for result in results if result.state is not State.NOT_APPLICABLE]
    cases = [result.partial(exact) for result in applicable]
    rate = Rate.of([case.partial_emission for case in cases if case.partial_emission is not None])
    flagged = (result for result, case in zip(applicable, cases, strict=True) if case.partial_emission)
    return reports.PartialEmission(
        schema=reports.PARTIAL_SCHEMA,
        leaktap_version=VERSION,
        generated_at=timestamp(run.started_at),
        policy=recipe.name,
        seed=recipe.seed,
        oracle=recipe.oracle,
        instrument=recipe.instrument,
        tier="partial-emission",
        test=test,
        min_specific_run=None if exact else MIN_SPECIFIC_RUN,
        passed=rate.rate == 0 and rate.denominator == len(cases) and not run.problems,
        rate=rate,
        inconclusive=len(cases) - rate.denominator,
        partial_emission_entity_types=sorted({result.planned.pair.entity for result in flagged}),
        cases=cases,
    )
