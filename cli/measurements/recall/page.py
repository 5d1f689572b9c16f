"""A recall report, arranged for the page: a plot for each kind, or just one if there is one variant."""

from collections import defaultdict
from typing import Any

from leaktap.spec.reports.recall import RecallCell, RecallReport, Trait

_MOST_PLOTS = 24
_MOST_LINES = 24
_MOST_TRAITS = 12


def view(report: RecallReport) -> dict[str, Any]:
    one_variant = len({cell.variant for cell in report.cells}) == 1
    plots: dict[str, list[tuple[str, RecallCell]]] = defaultdict(list)
    for cell in report.cells:
        title, name = (cell.variant, cell.kind) if one_variant else (cell.kind, cell.variant)
        plots[title].append((name, cell))
    missed: dict[str | None, list[Trait]] = defaultdict(list)
    for trait in sorted(report.breakdown, key=lambda trait: -trait.missed / max(trait.measured, 1)):
        if trait.missed:
            missed[trait.axis].append(trait)
    return {
        "plots": {title: lines[:_MOST_LINES] for title, lines in list(plots.items())[:_MOST_PLOTS]},
        "missed": {axis: (traits[:_MOST_TRAITS], len(traits)) for axis, traits in missed.items()},
    }
