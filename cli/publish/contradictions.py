"""Whether a report contradicts itself: its conclusions and figures must follow from its own evidence."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from leaktap.cli.measurements.claim.run import checks_of
from leaktap.fixtures.kinds import KINDS
from leaktap.spec.grouping import grouped
from leaktap.spec.reports.check import MOST_REASON_WORDS, MOST_SUMMARY_WORDS, SEVERITIES, CheckReport, Counts
from leaktap.spec.reports.ci import CiReport
from leaktap.spec.reports.claim import ClaimReport
from leaktap.spec.reports.evaluate import EvaluateReport
from leaktap.spec.reports.recall import RecallReport
from leaktap.spec.reports.split import SplitProfile, SplitRow, SplitSummary
from leaktap.spec.verdict import Aspect, State, Verdict, verdict_of

_MOST = 100
_ROUNDING = 1e-4
"""A share may have been rounded to four decimals."""


def contradictions(report: Any) -> list[str]:
    """Each with its place, for a report that has passed its schema."""
    found = (line for kind, rule in _RULES if isinstance(report, kind) for line in rule(report))
    return list(islice(found, _MOST))


def _differs(place: str, stated: object, derived: object, source: str) -> Iterator[str]:
    if stated != derived:
        shown = (msgspec.json.encode(value).decode()[:120] for value in (stated, derived))
        yield f"$.{place}: says {next(shown)}, but {source} give {next(shown)}"


def _verdict(report: CheckReport) -> Iterator[str]:
    counts = Counts()
    for state, count in Counter(report.cases.values()).items():
        counts.add(state, count)
    verdict = verdict_of(counts.by_state(), trusted=not report.problems)
    yield from _differs("verdict", report.verdict, verdict, "the cases and problems")
    for name, count in msgspec.structs.asdict(counts).items():
        yield from _differs(f"counts.{name}", getattr(report.counts, name), count, "the cases")


def _findings(report: CheckReport) -> Iterator[str]:
    implied = {finding.case: State.BROKEN for finding in report.findings}
    implied |= {finding.case: State.LEAK for finding in report.findings if finding.tier}
    for case, state in implied.items():
        yield from _differs(f"cases[{case!r}]", report.cases.get(case), state, "its findings")
    for case, state in report.cases.items():
        if state in (State.LEAK, State.BROKEN) and case not in implied:
            yield f"$.cases[{case!r}]: says {state}, but has no finding"
    if any(not 0 <= finding.cause < len(report.causes) for finding in report.findings):
        yield "$.causes: lacks a cause that a finding names"
    if report.causes and not report.findings:
        yield "$.causes: names a cause, but there is no finding"


def _kinds(report: CheckReport) -> Iterator[str]:
    leaked = {finding.kind for finding in report.findings if finding.tier}
    # A follow-up can show a kind leaking that no finding has.
    leaked |= {kind for cause in report.causes if cause.aspect is not Aspect.DELIVERY for kind in cause.kinds}
    for kind in report.choices.kinds:
        entity = KINDS[kind].entity if kind in KINDS else kind.upper()
        state = report.entities.get(entity)
        if (kind in KINDS or state) and (state == "leak") != (kind in leaked):
            yield f"$.entities.{entity}: says {state}, which the findings contradict"
    for name, parts in (("rows", report.rows), ("matrix", report.matrix)):
        if any(part.counts.leak for part in parts) and not leaked:
            yield f"$.{name}: counts a leak, but no finding is one"


def _gate(report: CiReport) -> Iterator[str]:
    gate = report.gate
    if gate.passed != (gate.exit_code == 0):
        yield f"$.gate.exit_code: {gate.exit_code} does not go with the gate's `passed`"
    if gate.passed and any(finding.fails_gate for finding in report.findings):
        yield "$.gate.passed: says true, but a finding fails the gate"
    if gate.passed and report.verdict is Verdict.NOT_MEASURED:
        yield "$.gate.passed: says true, but the run was not measured"
    gating = SEVERITIES[: SEVERITIES.index(gate.fail_severity) + 1]
    severities = {n: cause.severity for n, cause in enumerate(report.causes)}
    for n, finding in enumerate(report.findings):
        excused = finding.accepted is not None or (gate.fail_on == "new" and finding.new is False)
        severity = finding.severity or severities.get(finding.cause, "critical")
        if gate.passed and not excused and severity in gating:
            yield f"$.findings[{n}]: is neither accepted nor known, yet the gate passed"


def _checks(report: ClaimReport) -> Iterator[str]:
    stated, derived = (msgspec.to_builtins(checks) for checks in (report.checks, checks_of(report)))
    for name, evidence in derived.items():
        for key, value in evidence.items():
            yield from _differs(f"checks.{name}.{key}", stated[name][key], value, "the cases and findings")


def _split_row(place: str, row: SplitRow) -> Iterator[str]:
    leaked = bool(row.single_chunk.numerator or row.adversarial.numerator or row.escapes)
    if leaked and row.verdict is not Verdict.LEAK:
        yield f"$.{place}.verdict: says {row.verdict}, but the row counts a leak"
    if row.outcome == "pass" and (leaked or row.problems or row.verdict is Verdict.NOT_MEASURED):
        yield f"$.{place}.outcome: says pass, but the row has a leak or was not measured"
    for name, rate in (("leak_single_chunk", row.single_chunk), ("leak_adversarial", row.adversarial)):
        if not 0 <= rate.numerator <= rate.denominator:
            yield f"$.{place}.{name}: counts more leaks than cases, or fewer than none"
            continue
        share = round(rate.numerator / rate.denominator, 4) if rate.denominator else None
        yield from _differs(f"{place}.{name}", getattr(row, name), share, "its counts")


def _split(report: SplitSummary) -> Iterator[str]:
    for n, row in enumerate(report.rows):
        yield from _split_row(f"rows[{n}]", row)


def _profile(report: SplitProfile) -> Iterator[str]:
    yield from _split_row("row", report.row)
    yield from _differs("outcome", report.outcome, report.row.outcome, "the row's figures")
    yield from _differs("verdict", report.verdict, report.row.verdict, "the row's figures")
    if report.outcome == "pass" and any(case.state is State.LEAK for case in report.cases):
        yield "$.outcome: says pass, but a case leaks"


def _recall(report: RecallReport) -> Iterator[str]:
    for name in ("caught", "missed", "errors"):
        total = sum(getattr(cell, name) for cell in report.cells)
        yield from _differs(f"overall.{name}", getattr(report.overall, name), total, "the cells")
    places = {f"cells[{n}]": cell for n, cell in enumerate(report.cells)} | {"overall": report.overall}
    for place, cell in places.items():
        yield from _share(f"{place}.recall", cell.recall, cell.caught, cell.caught + cell.missed)
    if (gate := report.gate) and gate.passed:
        short = any(cell.recall is None or cell.recall < gate.min_recall - _ROUNDING for cell in report.cells)
        if short or report.problems:
            yield "$.gate.passed: says true, but a cell falls short or the run had a problem"


def _metrics(report: EvaluateReport) -> Iterator[str]:
    for n, row in enumerate(report.rows):
        if row.point is not None:
            yield from _share(f"rows[{n}].point", row.point, row.numerator, row.denominator)


def _share(place: str, stated: float | None, part: int, whole: int) -> Iterator[str]:
    derived = part / whole if whole > 0 and 0 <= part <= whole else None
    if stated is None or derived is None or abs(stated - derived) > _ROUNDING:
        yield from _differs(place, stated, derived, "its counts")


# Each figure of a check must follow from the report's own cases and findings.

_OLDER = ("0.1.", "0.2.", "0.3.")
"""These releases counted follow-ups in some figures, and had no limits on length."""


def _figures(report: CheckReport) -> list[str]:
    return [] if report.leaktap_version.startswith(_OLDER) else wrong_figures(report)


def wrong_figures(report: CheckReport) -> list[str]:
    wrong = [f"$.{place}: says {said}, but {why}" for place, said, why in _wrong(report)]
    return wrong + [f"$.follow_ups: has {case}, a case" for case in report.follow_ups if case in report.cases]


def _wrong(report: CheckReport) -> Iterator[tuple[str, object, str]]:
    """Each figure's place, what it says, and why that cannot be."""
    if (words := len(report.reason.split())) > MOST_REASON_WORDS:
        yield "reason", f"{words} words", f"{MOST_REASON_WORDS} are allowed"
    yield from _causes(report)
    yield from _exits(report)
    yield from _tables(report)
    for state in (State.NOT_MEASURED, State.NOT_APPLICABLE):
        explained = sum(gap.cases for gap in report.gaps if gap.state is state)
        if explained != (count := report.counts.by_state()[state]):
            yield "gaps", f"{explained} cases are {state}", f"the counts say {count}"


def _causes(report: CheckReport) -> Iterator[tuple[str, object, str]]:
    findings = grouped(report.findings, lambda finding: finding.cause)
    for n, cause in enumerate(report.causes):
        if cause.failed != (failed := len({finding.case for finding in findings[n]})):
            yield f"causes[{n}].failed", cause.failed, f"its findings are in {failed} cases"
        if not cause.failed <= cause.tried <= len(report.cases):
            yield f"causes[{n}].tried", cause.tried, f"{cause.failed} failed, and {len(report.cases)} ran"
        if (words := len(cause.summary.split())) > MOST_SUMMARY_WORDS:
            yield f"causes[{n}].summary", f"{words} words", f"{MOST_SUMMARY_WORDS} are allowed"
        worst = min((one.severity for one in findings[n] if one.severity), key=SEVERITIES.index, default=None)
        if worst not in (None, cause.severity):
            yield f"causes[{n}].severity", cause.severity, f"its worst finding is {worst}"


def _exits(report: CheckReport) -> Iterator[tuple[str, object, str]]:
    for n, row in enumerate(report.exits):
        leaks = {(one.case, one.where) for one in report.findings if one.tier and one.exit is row.exit}
        if row.leaks != (count := len({case for case, _ in leaks})):
            yield f"exits[{n}].leaks", row.leaks, f"its findings are in {count} cases"
        if leaks and row.state != "leak":
            yield f"exits[{n}].state", row.state, "it has findings"
        by_place = Counter(where for _, where in leaks)
        for m, place in enumerate(row.places):
            if place.leaks != (count := by_place[place.where]):
                yield f"exits[{n}].places[{m}].leaks", place.leaks, f"its findings give {count}"


def _tables(report: CheckReport) -> Iterator[tuple[str, object, str]]:
    """A case that has a kind stands in one cell for each aspect that it tested or failed."""
    cells: dict[tuple[Aspect, str], Counter[State]] = defaultdict(Counter)
    for cell in report.matrix:
        cells[cell.aspect, cell.kind].update(cell.counts.by_state())
    for n, row in enumerate(report.rows):
        if Counter(row.counts.by_state()) != cells[row.aspect, row.kind]:
            yield f"rows[{n}].counts", f"{row.counts.total} cases", "its cells of the matrix differ"
    for aspect in (Aspect.REQUEST, Aspect.REPLY):
        shown = sum(cell.counts.leak for cell in report.matrix if cell.aspect is aspect)
        found = {one.case for one in report.findings if one.tier and one.direction == aspect.value}
        if shown != len(found):
            yield "matrix", f"{shown} {aspect} cases leak", f"the findings give {len(found)}"


_RULES: tuple[tuple[type, Any], ...] = (
    (CheckReport, _verdict),
    (CheckReport, _findings),
    (CheckReport, _kinds),
    (CheckReport, _figures),
    (CiReport, _gate),
    (ClaimReport, _checks),
    (SplitSummary, _split),
    (SplitProfile, _profile),
    (RecallReport, _recall),
    (EvaluateReport, _metrics),
)
