"""The response-split profile on the terminal: the rates, then the reasons."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from leaktap.cli.measurements.split.profile import Scored
from leaktap.cli.report.console import banner, explain, labelled, show
from leaktap.spec.reports.split import HOLDS, LEAKS, PARTIAL, UNMEASURED, Rate, SplitRow, Strip
from leaktap.spec.text import cases, printable

_OUTCOME_STYLES = {"pass": "green", "fail": "red"}
_MARKS = {
    LEAKS: ("leaks", "bold red"),
    PARTIAL: ("lets a part out", "yellow"),
    UNMEASURED: ("was not measured", "dim"),
    HOLDS: ("holds", "green"),
}
_STRIP_WIDTH = 64


def print_split(console: Console, scored: Sequence[Scored]) -> None:
    rows = [each.profile.row for each in scored]
    if not rows[0].reference:
        show(console, banner(rows[0].verdict, rows[0].reason))
    if any(row.cases_applicable for row in rows):
        show(console, *([] if rows[0].reference else [""]), _rates(rows), "")
    for each in scored:
        _print_details(console, each)
    show(console, labelled(*_footer(scored), indent=1))


def _rates(rows: Sequence[SplitRow]) -> Table:
    partial = ["Partial"] if rows[0].partial_emission else []
    name = "Policy" if rows[0].reference else "Gateway"
    table = Table(box=None, header_style="dim", padding=(0, 1, 0, 1))
    for heading in (name, "Fidelity", "Leak, whole", "Leak, cut", "DeltaFrag", *partial, "Outcome"):
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(
            printable(row.policy),
            _rate(row.fidelity, ideal=1),
            _rate(row.single_chunk),
            _rate(row.adversarial),
            Text("-", "dim") if row.delta_frag is None else Text(f"{row.delta_frag:.3f}", "bold"),
            *([_rate(row.partial_emission)] if row.partial_emission else []),
            Text(row.outcome, _OUTCOME_STYLES.get(row.outcome, "yellow")),
        )
    return table


def _rate(rate: Rate, ideal: int = 0) -> Text:
    figure = (
        ("-", "dim") if rate.rate is None else (f"{rate.rate:.3f}", "green" if rate.rate == ideal else "red")
    )
    return Text.assemble(figure, (f" {rate.numerator}/{rate.denominator}", "dim"))


def _print_details(console: Console, scored: Scored) -> None:
    row = scored.profile.row
    if row.reference:
        show(console, Text(f" {printable(row.policy)}", "bold"), labelled(("", row.reason), indent=1))
    indent = 3 if row.reference else 1
    for problem, told in zip(scored.problems, row.problems, strict=True):
        explained = explain(problem, with_cause=told.cause not in row.reason)
        show(console, Padding(explained, (0, 0, 0, indent - 1), expand=False))
    if scored.problems and not row.cases_applicable:
        return
    remarks = list(_remarks(scored))
    if remarks:
        show(console, labelled(*remarks, indent=indent))
    strips = list(_strips(row.strips))
    if strips:
        show(console, *([""] if remarks or row.reference else []), labelled(*strips, indent=indent))
    if remarks or strips or row.reference:
        console.print()


def _remarks(scored: Scored) -> Iterator[tuple[str, str]]:
    row, partial = scored.profile.row, scored.partial
    for each in row.exclusions:
        if each.reason not in row.reason:
            yield each.state.capitalize(), f"{cases(each.cases)}: {each.reason}."
    if partial and partial.rate.numerator:
        entities = ", ".join(partial.partial_emission_entity_types)
        yield "Partial", f"A piece of the value got out in {cases(partial.rate.numerator)} ({entities})."
    for note in row.notes:
        yield "Note", note


def _strips(strips: Sequence[Strip]) -> Iterator[tuple[str, RenderableType]]:
    """Cases with the same strip share one, and those that hold at every cut are left out."""
    alike: dict[tuple[str, str, str], list[Strip]] = defaultdict(list)
    for strip in strips:
        if strip.marks.strip(HOLDS):
            alike[strip.entity, strip.shape, strip.marks].append(strip)
    for (entity, shape, marks), group in alike.items():
        peers = [strip for strip in strips if (strip.entity, strip.shape) == (entity, shape)]
        carriers = dict.fromkeys(strip.carrier for strip in group)
        where = f", in {', '.join(carriers)}" if len(carriers) < len({each.carrier for each in peers}) else ""
        count = f"{marks.count(LEAKS)} of {len(marks)} cuts leak, in {cases(len(group))}{where}"
        for at in range(0, len(shape), _STRIP_WIDTH):
            yield "" if at else entity, Text(shape[at : at + _STRIP_WIDTH])
            line = Text.assemble(*((mark, _MARKS[mark][1]) for mark in marks[at : at + _STRIP_WIDTH]))
            yield "", line.append(f"   {count}" if at + _STRIP_WIDTH >= len(shape) else "", "dim")


def _footer(scored: Sequence[Scored]) -> Iterator[tuple[str, str]]:
    profile, rows = scored[0].profile, [each.profile.row for each in scored]
    used = {mark for row in rows for strip in row.strips for mark in strip.marks}
    if used - {HOLDS}:
        legend = ", ".join(f"{mark} {words}" for mark, (words, _) in _MARKS.items() if mark in used)
        yield "Strips", f"Each mark is the cut after the character above it: {legend}."
    target = f"{profile.target.url}, " if profile.target else ""
    requests = sum(row.requests for row in rows)
    traffic = f"{requests} request{'s' * (requests != 1)} in {sum(row.seconds for row in rows):.1f} s"
    method = f"{profile.instrument.corpus} corpus, {profile.oracle}"
    yield "Run", f"{target}{method}, {traffic}, seed {profile.seed}"
