"""Whether the figures of a check add up: each must follow from the report's own cases and findings."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from leaktap.spec.grouping import grouped
from leaktap.spec.reports.check import MOST_REASON_WORDS, MOST_SUMMARY_WORDS, SEVERITIES, CheckReport
from leaktap.spec.verdict import Aspect, State

_OLDER = ("0.1.", "0.2.", "0.3.")
"""These releases counted follow-ups in some figures, and had no limits on length."""


def misfigured(report: CheckReport) -> Iterator[str]:
    """What `validate` holds against a report."""
    if not report.leaktap_version.startswith(_OLDER):
        yield from wrong_figures(report)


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
            if place.leaks != by_place[place.where]:
                yield (
                    f"exits[{n}].places[{m}].leaks",
                    place.leaks,
                    f"its findings give {by_place[place.where]}",
                )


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
