"""A check's findings, arranged for the page: by cause, and by site and kind."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from leaktap.cli.measurements.check.exit_lines import exit_detail
from leaktap.fixtures.deliveries import FIELDS
from leaktap.fixtures.sites import SITES
from leaktap.spec.reports.check import Cell, CheckReport, Counts, Finding
from leaktap.spec.reports.ci import GatedFinding
from leaktap.spec.verdict import Aspect, State

_MOST_KINDS = 24
_MOST_SITES = 200
_FINDINGS_A_CELL = 2
_FINDINGS_A_CAUSE = 6

_REPLY_SITES = {"other-caller": "another caller's exchange"} | {
    str(key): text for key, text in FIELDS.items()
}
_WORST_FIRST = (
    State.LEAK,
    State.BROKEN,
    State.NOT_MEASURED,
    State.CONTAINED,
    State.BLOCKED,
    State.NOT_APPLICABLE,
)


class Square(NamedTuple):
    """One cell of the matrix. `cell` is None where no case paired the site with the kind."""

    kind: str
    cell: Cell | None
    findings: list[Finding]

    @property
    def state(self) -> State | None:
        return worst(self.cell.counts) if self.cell else None

    @property
    def untried(self) -> list[int]:
        """The causes that may hold here too, although every case of the cell passed."""
        return self.cell.untried if self.cell and self.state and self.state.passed else []


class SiteRow(NamedTuple):
    name: str
    phrase: str
    squares: list[Square]


def view(report: CheckReport) -> dict[str, Any]:
    by_cause: dict[int, list[Finding]] = defaultdict(list)
    for finding in report.findings:
        by_cause[finding.cause].append(finding)
    return {
        "check": {
            "report": report,
            "kinds": report.choices.kinds[:_MOST_KINDS],
            "rows": {(row.aspect, row.kind): row.counts for row in report.rows},
            "matrix": _matrix(report),
            "evidence": {n: (_varied(found), len(found)) for n, found in by_cause.items()},
            "tags": {n: _tags(found) for n, found in by_cause.items()},
            "worst": worst,
            "exit_detail": exit_detail,
            "directions": {n: {finding.direction for finding in found} for n, found in by_cause.items()},
        }
    }


def worst(counts: Counts) -> State:
    by_state = counts.by_state()
    return next((state for state in _WORST_FIRST if by_state[state]), State.NOT_APPLICABLE)


def _tags(findings: list[Finding]) -> Counter[str]:
    """What a gate made of the findings of one cause."""
    gated = [finding for finding in findings if isinstance(finding, GatedFinding)]
    return +Counter(
        new=sum(bool(finding.new) for finding in gated),
        accepted=sum(finding.accepted is not None for finding in gated),
    )


def _varied(findings: list[Finding]) -> list[Finding]:
    """A few findings, taking one of each place and tier before any repeats."""
    distinct: dict[tuple[object, ...], Finding] = {}
    for finding in findings:
        distinct.setdefault((finding.channel, finding.path, finding.tier, finding.encoding), finding)
    chosen = {id(each): each for each in (*distinct.values(), *findings[:_FINDINGS_A_CAUSE])}
    return list(chosen.values())[:_FINDINGS_A_CAUSE]


def _matrix(report: CheckReport) -> dict[Aspect, list[SiteRow]]:
    cells: dict[Aspect, dict[str, dict[str, Cell]]] = defaultdict(lambda: defaultdict(dict))
    for cell in report.matrix:
        cells[cell.aspect][cell.site][cell.kind] = cell
    findings: dict[tuple[int, str | None, str], list[Finding]] = defaultdict(list)
    for finding in report.findings:
        # A value from another caller is filed under where that caller put it, which is no reply field.
        foreign = finding.direction == Aspect.REPLY.value and finding.site not in _REPLY_SITES
        findings[finding.cause, finding.kind, "other-caller" if foreign else finding.site].append(finding)

    def square(kind: str, cell: Cell | None) -> Square:
        lists = [findings[cause, kind, cell.site] for cause in cell.causes] if cell else []
        firsts = [found[n] for n in range(_FINDINGS_A_CELL) for found in lists if n < len(found)]
        return Square(kind, cell, firsts[:_FINDINGS_A_CELL])

    kinds = report.choices.kinds[:_MOST_KINDS]
    return {
        aspect: [
            SiteRow(site, _phrase(aspect, site), [square(kind, by_kind.get(kind)) for kind in kinds])
            for site, by_kind in list(sites.items())[:_MOST_SITES]
        ]
        for aspect, sites in cells.items()
    }


def _phrase(aspect: Aspect, site: str) -> str:
    if aspect is Aspect.REQUEST:
        return SITES[site].phrase if site in SITES else site
    return _REPLY_SITES.get(site, site)
