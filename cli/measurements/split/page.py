"""A split profile's strips, arranged for the page."""

from collections import defaultdict
from typing import Any

from leaktap.spec.reports.split import LEAKS, SplitRow, SplitSummary, Strip


def view(report: SplitSummary) -> dict[str, Any]:
    return {"alike": _alike}


def _alike(row: SplitRow) -> list[list[Strip]]:
    """Strips that would look the same, together. Those that leak come first, as a long list is cut short."""
    groups: dict[tuple[str, ...], list[Strip]] = defaultdict(list)
    for strip in row.strips:
        groups[strip.entity, strip.encoding, strip.shape, strip.marks].append(strip)
    return sorted(groups.values(), key=lambda group: LEAKS not in group[0].marks)
