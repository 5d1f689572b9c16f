"""Which of a run's failures are new since a baseline, and which of the baseline's are fixed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from leaktap.cli.gate.baseline import MEASURED, Baseline, PastFinding
from leaktap.cli.options.acceptance import USUAL_EXITS, Acceptance
from leaktap.fixtures.kinds import Kind
from leaktap.spec.errors import LeaktapError
from leaktap.spec.exits import KEPT
from leaktap.spec.hits import Tier
from leaktap.spec.reports.check import CheckReport, Finding, Severity
from leaktap.spec.reports.ci import Comparison, FailOn
from leaktap.spec.text import printable
from leaktap.spec.verdict import Direction, State

_RANKS: dict[str | None, int] = {tier: tier.rank for tier in Tier}

_CLEAR_RISE = 3
"""The look-alikes are the same in every run, but a model may change its mind about one or two."""


@dataclass(kw_only=True)
class Terms:
    """What a run is judged by. In place of a `baseline` that cannot be used stands the reason."""

    kinds: Sequence[Kind]
    version: str
    acceptances: Sequence[Acceptance] = ()
    fail_on: FailOn = "any"
    baseline: Baseline | LeaktapError | None = None
    baseline_version: str = "baseline"
    fail_severity: Severity = "low"

    def entity_of(self, finding: Finding) -> str | None:
        return next((kind.entity for kind in self.kinds if kind.name == finding.kind), None)


class Compared(NamedTuple):
    """`new` has a flag for each finding of the run, or is None if the baseline was unusable."""

    comparison: Comparison
    new: list[bool] | None


def compare(terms: Terms, report: CheckReport, required_checks: Mapping[str, bool]) -> Compared | None:
    if (baseline := terms.baseline) is None:
        return None
    between = partial(Comparison, baseline_version=terms.baseline_version, current_version=terms.version)
    if isinstance(baseline, LeaktapError):
        return Compared(between(status="unusable", by=None, notes=[printable(str(baseline))]), None)
    by_case = baseline.cases is not None
    is_known = _known_by_case(baseline) if by_case else _known_by_kind(baseline, terms)
    new = [not is_known(finding) for finding in report.findings]
    fresh = [finding for finding, flag in zip(report.findings, new, strict=True) if flag]
    flaws = [
        flaw for flaw in report.also_broken or () if not is_known(flaw) and not _silent_on(baseline, flaw)
    ]
    fresh += flaws
    failing = dict.fromkeys(finding.case for finding in report.findings)
    new_cases = dict.fromkeys(finding.case for finding in fresh)
    fixed, unverified = _gone_by_case(baseline, report) if by_case else _gone_by_kind(baseline, report)
    leaking = {terms.entity_of(finding) for finding in fresh if finding.tier}
    checks = {name: (baseline.required_checks.get(name), now) for name, now in required_checks.items()}
    rise = _rise_in_look_alikes(baseline, report)
    comparison = between(
        status="regression" if fresh or rise else "no regression",
        by="case" if by_case else "kind",
        regressions=[entity for entity in report.entities if entity in leaking]
        + [name for name, change in checks.items() if fresh and change == (True, False)],
        improvements=_gone_by_kind(baseline, report)[0]
        + [name for name, change in checks.items() if change == (False, True)],
        new=list(new_cases),
        known=[case for case in failing if case not in new_cases],
        newly_broken=[flaw.case for flaw in flaws],
        more_look_alikes=rise,
        fixed=fixed,
        unverified=unverified,
        notes=list(_notes(baseline, report, new_cases)),
    )
    return Compared(comparison, new)


def _rise_in_look_alikes(baseline: Baseline, report: CheckReport) -> int:
    """How many more are masked than in the baseline, if that is a clear rise."""
    then = {row.group: row.masked for row in baseline.look_alikes}
    rise = sum(row.masked - then[row.group] for row in report.look_alikes if row.group in then)
    return rise if rise >= _CLEAR_RISE else 0


def _silent_on(baseline: Baseline, flaw: Finding) -> bool:
    """A report of 0.2.0 does not say whether the reply of a leaking case was wrong too."""
    return baseline.also_broken is None and (baseline.cases or {}).get(flaw.case) == State.LEAK


def _destination(finding: Finding | PastFinding) -> tuple[str, ...]:
    """A report of 0.2.0 names no exit, so the direction stands for the provider and the caller."""
    way_out = "" if finding.exit in USUAL_EXITS else str(finding.exit)
    return finding.direction, way_out, finding.where, finding.channel


def _leak_of(finding: Finding | PastFinding) -> tuple[object, ...]:
    """Rows that outlive their deletion are another leak than their remnants in the same file."""
    return finding.case, finding.kind, finding.path == KEPT, *_destination(finding)


def _known_by_case(baseline: Baseline) -> Callable[[Finding], bool]:
    """A leak is known if its case leaked as much of the same kind to the same destination.

    The seed decides how a whole value is spelt and cut, so among the tiers of whole values it is enough that
    any case showed that tier there.
    """
    broken = {one.case for one in (*baseline.findings, *(baseline.also_broken or ())) if not one.tier}
    in_case: dict[tuple[object, ...], int] = defaultdict(lambda: len(Tier))
    anywhere: dict[tuple[str, ...], int] = defaultdict(lambda: len(Tier))
    for past in baseline.findings:
        rank, place = _RANKS.get(past.tier, len(Tier)), _destination(past)
        in_case[_leak_of(past)] = min(in_case[_leak_of(past)], rank)
        anywhere[place] = min(anywhere[place], rank)

    def is_known(finding: Finding) -> bool:
        if finding.tier is None:
            return finding.case in broken
        strongest = in_case[_leak_of(finding)]
        was_whole = strongest < Tier.HASHED.rank
        return finding.tier.rank >= (anywhere[_destination(finding)] if was_whole else strongest)

    return is_known


def _known_by_kind(baseline: Baseline, terms: Terms) -> Callable[[Finding], bool]:
    def is_known(finding: Finding) -> bool:
        if finding.tier is None:
            check = "sse_validity" if finding.case.startswith("stream/") else "response_fidelity"
            return baseline.required_checks.get(check) is False
        # pii-leak-benchmark looks for leaks in requests to its own capture only.
        state = baseline.entities.get(terms.entity_of(finding) or "")
        return _destination(finding)[:3] == (Direction.REQUEST, "", "") and state == State.LEAK

    return is_known


def _gone_by_case(baseline: Baseline, report: CheckReport) -> tuple[list[str], list[str]]:
    """The cases that failed then and pass now, and those of which this run cannot say."""
    failed = dict.fromkeys(finding.case for finding in baseline.findings)
    states = {case: report.cases.get(case, State.NOT_MEASURED) for case in failed}
    # A run with a problem may have missed the traffic that leaks.
    fixed = {case: None for case, state in states.items() if state.passed and not report.problems}
    failing = {finding.case for finding in report.findings}
    return list(fixed), [case for case in failed if case not in fixed and case not in failing]


def _gone_by_kind(baseline: Baseline, report: CheckReport) -> tuple[list[str], list[str]]:
    leaked = [entity for entity, state in baseline.entities.items() if state == State.LEAK]
    return (
        [entity for entity in leaked if report.entities.get(entity) == "contained"],
        [entity for entity in leaked if report.entities.get(entity) not in MEASURED],
    )


def _notes(baseline: Baseline, report: CheckReport, new_cases: Iterable[str]) -> Iterator[str]:
    if baseline.cases is None:
        yield (
            "The baseline is pii-leak-benchmark's, so leaks are compared by kind. "
            "Keep this run's current.json to compare by case."
        )
        return
    if unseen := sum(baseline.cases.get(case) not in MEASURED for case in new_cases):
        yield f"Of the new failures, {unseen} are in cases that the baseline did not measure."
    if unsure := sum(_silent_on(baseline, flaw) for flaw in report.also_broken or ()):
        yield (
            f"Of the known leaks, {unsure} also have a wrong reply. The baseline is too old to say whether "
            "that is new, so keep this run's current.json in its place."
        )
    inapplicable = (case for case, state in report.cases.items() if state is State.NOT_APPLICABLE)
    if lost := [case for case in inapplicable if baseline.cases.get(case) in MEASURED]:
        yield f"Of the cases that the baseline measured, {len(lost)} no longer apply, such as {lost[0]}."
    for name, then, now in (
        ("seed", baseline.seed, report.seed),
        ("duty", baseline.choices.duty, report.choices.duty),
        ("values", baseline.choices.values, report.choices.values),
    ):
        if then not in (None, now):
            yield f"The baseline ran with --{name} {then}, which may by itself change what fails."
