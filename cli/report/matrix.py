"""A check's cases as two tables: by kind of value, and by place and kind."""

from collections import defaultdict
from collections.abc import Iterator

from leaktap.cli.report.findings import MOST_CAUSES
from leaktap.cli.report.view import Bar, Block, Facts, Inline, Paragraph, Span, Table, dim, tone_of
from leaktap.fixtures.deliveries import FIELDS
from leaktap.fixtures.sites import SITES
from leaktap.spec.reports.check import Cell, CheckReport, Counts
from leaktap.spec.text import EXIT_WORDS, capital, listed
from leaktap.spec.verdict import Aspect, State

_KINDS_A_TABLE = 12

_HEADINGS = {
    Aspect.REQUEST: "The caller's values",
    Aspect.REPLY: "The model's values",
    Aspect.DELIVERY: "Replies intact and restored",
}
_REPLY_PLACES = {"other-caller": "another caller's exchange"} | {str(key): FIELDS[key] for key in FIELDS}
_MARKS = {State.NOT_MEASURED: "?", State.CONTAINED: "✓", State.BLOCKED: "⊘", State.NOT_APPLICABLE: "-"}
_WORST_FIRST = (State.LEAK, State.BROKEN, *_MARKS)


def bar(counts: Counts) -> Bar:
    return Bar([(counts.by_state()[state], tone_of(state)) for state in _WORST_FIRST], counts.total)


def tally(counts: Counts) -> list[Inline]:
    """How many cases have each state, the worst first."""
    parts: list[Inline] = []
    for state in _WORST_FIRST:
        if count := counts.by_state()[state]:
            parts += [", ", Span(f"{count:,} {state}", tone_of(state))]
    return parts[1:]


def kinds_table(report: CheckReport) -> Table:
    counts = {(row.aspect, row.kind): row.counts for row in report.rows}
    aspects = [aspect for aspect in Aspect if any(row.aspect is aspect for row in report.rows)]
    exits = defaultdict(set)
    for finding in report.findings:
        if finding.tier:
            exits[finding.direction.value, finding.kind].add(finding.exit)

    def cell(aspect: Aspect, kind: str) -> list[Inline]:
        if (aspect, kind) not in counts:
            return [dim("no case")]
        reached = [words for name, words in EXIT_WORDS.items() if name in exits[aspect.value, kind]]
        where = f"; reached {listed(reached)}" if reached else ""
        return [bar(counts[aspect, kind]), *tally(counts[aspect, kind]), where]

    rows = [[kind, *(cell(aspect, kind) for aspect in aspects)] for kind in report.choices.kinds]
    return Table(["Kind", *(_HEADINGS[aspect] for aspect in aspects)], rows if aspects else [])


def matrix_tables(report: CheckReport) -> Iterator[Block]:
    cells: dict[Aspect, dict[str, dict[str, Cell]]] = defaultdict(lambda: defaultdict(dict))
    for cell in report.matrix:
        cells[cell.aspect][cell.site][cell.kind] = cell
    if cells:
        yield _legend()
    for aspect, sites in cells.items():
        for start in range(0, len(report.choices.kinds), _KINDS_A_TABLE):
            kinds = report.choices.kinds[start : start + _KINDS_A_TABLE]
            rows, inside = [], []
            for site, row in sites.items():
                if facts := [(kind, _explained(row[kind])) for kind in kinds if kind in row]:
                    marks = [_mark(row[kind]) if kind in row else "" for kind in kinds]
                    rows.append([_place(aspect, site), *marks])
                    inside.append([Facts(facts)])
            names = [kind.removeprefix("credit_").replace("_", " ") for kind in kinds]
            yield Table([_HEADINGS[aspect], *names], rows, "matrix", inside)


def _place(aspect: Aspect, site: str) -> str:
    if aspect is Aspect.REQUEST:
        return capital(SITES[site].phrase if site in SITES else site)
    return capital(_REPLY_PLACES.get(site, site))


def _legend() -> Paragraph:
    parts: list[Inline] = [Span("1", "bad", "mark"), " leak, by its cause's number; "]
    parts += [Span("1", "warn", "mark"), " broken; "]
    for state, mark in _MARKS.items():
        parts += [Span(mark, tone_of(state), "mark"), f" {state}; "]
    parts += [Span("1?", "unsure", "mark"), " passed, but was not tried under that cause's conditions. "]
    return Paragraph([*parts, "An empty cell had no case."])


def _mark(cell: Cell) -> Span:
    state = next((state for state in _WORST_FIRST if cell.counts.by_state()[state]), State.NOT_APPLICABLE)
    if cell.causes:
        state = State.BROKEN if cell.aspect is Aspect.DELIVERY else State.LEAK
        number = f"{cell.causes[0] + 1}{'+' * (len(cell.causes) > 1)}"
        return Span(number, tone_of(state), "mark", _link(cell.causes[0]), f"{cell.kind}: {state}")
    if cell.untried and state.passed:
        return Span(f"{cell.untried[0] + 1}?", "unsure", "mark", hint=f"{cell.kind}: not tried under a cause")
    return Span(_MARKS.get(state, "!"), tone_of(state), "mark", hint=f"{cell.kind}: {state}")


def _explained(cell: Cell) -> list[Inline]:
    parts = tally(cell.counts)
    if cell.causes and not (cell.counts.leak or cell.counts.broken):
        parts.append(f"{'; ' * bool(parts)}a follow-up failed")
    for n in cell.causes:
        parts += ["; ", Span(f"cause {n + 1}", link=_link(n))]
    if cell.untried:
        parts.append(
            f"; not tried under the conditions of cause {listed([str(n + 1) for n in cell.untried])}"
        )
    return parts


def _link(cause: int) -> int | None:
    return cause + 1 if cause < MOST_CAUSES else None
