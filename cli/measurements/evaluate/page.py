"""An evaluation, arranged for the page: by view and family, which are never pooled."""

from collections import defaultdict
from typing import Any, NamedTuple

from leaktap.spec.reports.evaluate import Entry, EvaluateReport, MetricRow, Summary

_MOST_VIEWS = 8
_MOST_FAMILIES = 16
_ENTRIES_A_FAMILY = 6

_WRONG = {"miss", "invalid-accepted", "wrong-family", "wrong-jurisdiction", "false-positive"}


class FamilySection(NamedTuple):
    """One family in one view. `wrong` is a sample of the `wrongs` values with an axis that went wrong."""

    summary: Summary
    metrics: dict[str, list[MetricRow]]
    wrong: list[Entry]
    wrongs: int


def view(report: EvaluateReport) -> dict[str, Any]:
    metrics: dict[tuple[str, str], dict[str, list[MetricRow]]] = defaultdict(lambda: defaultdict(list))
    for row in report.rows:
        metrics[row.view, row.family][row.protocol].append(row)
    wrong: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in report.ledger:
        if _WRONG & {entry.type, entry.sensitivity} or entry.range in ("overbroad", "partial"):
            wrong[entry.view, entry.family].append(entry)
    families: dict[str, list[FamilySection]] = defaultdict(list)
    for summary in report.summaries:
        key = (summary.view, summary.family)
        families[summary.view].append(
            FamilySection(summary, metrics[key], _varied(wrong[key]), len(wrong[key]))
        )
    standings: dict[tuple[str, str], list[str]] = defaultdict(list)
    for standing in report.families:
        standings[standing.status, "; ".join(standing.reasons)].append(standing.family)
    return {
        "standings": list(standings.items())[:_MOST_FAMILIES],
        "views": [
            (population, families[population.view][:_MOST_FAMILIES], len(families[population.view]))
            for population in report.populations[:_MOST_VIEWS]
        ],
    }


def _varied(entries: list[Entry]) -> list[Entry]:
    """One of each way of going wrong."""
    ways = {(each.type, each.sensitivity, each.range, each.rule): each for each in reversed(entries)}
    return list(ways.values())[:_ENTRIES_A_FAMILY]
