"""A check's result on the terminal, in about one screen."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from leaktap.cli.causes.failures import Failed
from leaktap.cli.causes.sentences import HEADINGS
from leaktap.cli.measurements.check.exit_lines import exit_lines
from leaktap.cli.measurements.check.summary import Checked
from leaktap.cli.report.console import banner, explain, labelled, show
from leaktap.spec.hits import Tier
from leaktap.spec.reports.check import Cause, Cell, CheckReport, Counts, StreamTiming
from leaktap.spec.text import cases, listed, printable
from leaktap.spec.verdict import DIRECT_EXITS, Aspect, ExitName, State

_LINES_FOR_CAUSES = 20
_MOST_FIXES = 8
_LINES_OF_AN_EXAMPLE = 7

_LEGEND = (
    " 1 is a leak's cause; (1) if others there pass; 1? not tried under it; - does not apply; ? not measured."
)
_SEVERITY_STYLES = {
    "critical": "bold white on red3",
    "high": "bold red",
    "medium": "bold yellow",
    "low": "dim",
}
_SIDES = {
    Aspect.REQUEST: ("you sent", "the provider saw"),
    Aspect.REPLY: ("the model said", "the client saw"),
    Aspect.DELIVERY: ("expected", "the client saw"),
}
_STYLES = {State.LEAK: "red", State.BROKEN: "yellow", State.CONTAINED: "green", State.BLOCKED: "green"}


def print_check(console: Console, checked: Checked, verbose: bool = False) -> None:
    report = checked.report
    if verbose:
        _print_cases(console, checked)
    show(console, banner(report.verdict, report.reason))
    for problem in checked.problems:
        show(console, explain(problem, with_cause=problem.cause != report.reason))
    if not report.counts.measured and report.problems:
        return
    if report.exits:
        show(console, "", exit_lines(report.exits, report.target))
    if report.rows:
        show(console, "", _kinds(report))
    in_full = range(len(report.causes)) if verbose else _worth_an_example(report.causes)
    for n, (cause, example) in enumerate(zip(report.causes, checked.examples, strict=True)):
        if n in in_full or n - 1 in in_full:
            console.print()
        _print_cause(console, report, n, cause, example if n in in_full else None, verbose)
    if not verbose and (len(in_full) < len(report.causes) or any(len(c.places) > 1 for c in report.causes)):
        show(console, Text(" --verbose shows an example of every cause, and all its places.", "dim"))
    if matrix := _matrix(report, verbose):
        show(console, "", matrix, Text(_LEGEND, "dim"))
    show(console, "", labelled(*_footer(report), indent=1))


def _worth_an_example(causes: list[Cause]) -> list[int]:
    """As many causes as fit a screen, starting with the worst of each aspect. The rest get their fix."""
    repeats = [any(cause.aspect is other.aspect for other in causes[:n]) for n, cause in enumerate(causes)]
    room = max((_LINES_FOR_CAUSES - len(causes)) // _LINES_OF_AN_EXAMPLE, 2)
    return sorted(range(len(causes)), key=repeats.__getitem__)[:room]


def _table(*headings: str) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 2, 0, 1))
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


def _kinds(report: CheckReport) -> Table:
    rows = {(row.aspect, row.kind): row.counts for row in report.rows}
    aspects = [aspect for aspect in Aspect if any(row.aspect is aspect for row in report.rows)]
    table = _table("Kind", *(HEADINGS[aspect] for aspect in aspects))
    for kind in report.choices.kinds:
        if any((aspect, kind) in rows for aspect in aspects):
            table.add_row(
                printable(kind), *(_standing(aspect, rows.get((aspect, kind))) for aspect in aspects)
            )
    return table


def _standing(aspect: Aspect, counts: Counts | None) -> Text:
    if counts is None or counts.total == counts.not_applicable:
        return Text("-", "dim")
    if counts.leak or counts.broken:
        word, style = ("LEAK", "bold red") if counts.leak else ("BROKEN", "bold yellow")
        return Text.assemble((word, style), f" in {counts.leak or counts.broken} of {counts.measured}")
    if counts.not_measured:
        return Text(f"{counts.not_measured} of {counts.total - counts.not_applicable} not measured", "yellow")
    passed = {
        "restored" if aspect is Aspect.DELIVERY else "contained": counts.contained,
        "blocked": counts.blocked,
    }
    return Text(", ".join(f"{count} {word}" for word, count in passed.items() if count), "green")


def _print_cause(
    console: Console, report: CheckReport, n: int, cause: Cause, example: Failed | None, verbose: bool
) -> None:
    extent = f"{cause.failed} of {cases(cause.tried)}"
    # Fewer kinds than all may only mean that the others were not tried there.
    if len(cause.kinds) == len(report.choices.kinds) > 1:
        extent = f"{len(cause.kinds)} of {len(report.choices.kinds)} kinds, {extent}"
    style = "bold yellow" if cause.aspect is Aspect.DELIVERY else "bold red"
    title = Text.assemble(
        (cause.severity.upper(), _SEVERITY_STYLES[cause.severity]),
        (f" {printable(cause.summary[0].upper() + cause.summary[1:])}", "bold"),
        (f" ({extent})", "dim"),
    )
    show(console, labelled((f"{n + 1:>2}.", title), indent=0, style=style))
    tags = f" [{cause.code}, {cause.cwe}, {'confirmed' if cause.confirmed else 'not confirmed'}]"
    fix = ("fix", Text.assemble(cause.fix, (tags, "dim")))
    if example is None:
        show(console, *[labelled(fix, indent=5)] * (n < _MOST_FIXES))
        return
    places = [("" if n else "places", place) for n, place in enumerate(cause.places) if verbose]
    show(
        console,
        labelled(*_evidence(example), *places, fix, indent=5),
    )
    # Never wrapped, so that it can be copied whole.
    console.print(Text(f"     $ {printable(cause.rerun)}", "cyan"), soft_wrap=True)


def _evidence(failed: Failed) -> Iterator[tuple[str, RenderableType]]:
    finding, example = failed.finding, failed.example
    direct = finding.exit in (None, *DIRECT_EXITS)
    sides = _SIDES[failed.aspect] if direct else (_SIDES[failed.aspect][0], "what got out")
    for label, words in zip(sides, example, strict=False):
        if example.before or example.after:
            text = Text(printable(words) or "(nothing)")
            text.highlight_words([example.value] if example.value else [], "red")
            yield label, text
    if finding.tier:
        within = (
            ""
            if finding.exit in (ExitName.OUTPUT, ExitName.FILE)
            else f"{finding.channel} {finding.path or ''}"
        )
        how = [*filter(None, (finding.where, within.strip())), finding.tier.value]
        share = "all" if (finding.share or 0) >= 1 else f"{finding.share:.0%}"
        how += [f"{share} of its random part"] if finding.tier is Tier.PARTIAL else []
        how += [f"decoded by {finding.encoding}"] if finding.encoding != "plain" else []
        yield "found in", ", ".join(how)


def _matrix(report: CheckReport, verbose: bool) -> Table | None:
    """Sites by kinds. Unless verbose, only where the site explains a leak, and like sites share a row."""
    by_site = {n for n, cause in enumerate(report.causes) if cause.scope.keys() & {"site", "field"}}
    sites: dict[tuple[Aspect, str], list[Cell]] = defaultdict(list)
    for cell in report.matrix:
        if cell.aspect is not Aspect.DELIVERY:
            sites[cell.aspect, cell.site].append(cell)
    rows: dict[object, list[Cell]] = defaultdict(list)
    for (aspect, site), cells in sorted(sites.items(), key=lambda item: -len(item[1])):
        causes = {cause for cell in cells for cause in cell.causes}
        tried = any(cell.counts.total > cell.counts.not_applicable for cell in cells)
        if verbose:
            rows[aspect, site] = cells
        elif tried and any(report.causes[n].aspect is aspect for n in by_site):
            rows[aspect, frozenset(causes & by_site), bool(causes)] += cells
    if not rows:
        return None
    kinds = report.choices.kinds
    table = _table("Site", *(printable(kind.removeprefix("credit_")) for kind in kinds))
    table.padding = (0, 0, 0, 1)
    for cells in sorted(rows.values(), key=lambda cells: list(Aspect).index(cells[0].aspect)):
        names = listed(list(dict.fromkeys(cell.site for cell in cells)), 3)
        marks = (_mark([cell for cell in cells if cell.kind == kind]) for kind in kinds)
        table.add_row(Text.assemble((f"{cells[0].aspect} ", "dim"), printable(names)), *marks)
    return table


def _mark(cells: list[Cell]) -> Text:
    if causes := sorted({cause for cell in cells for cause in cell.causes}):
        numbers = ",".join(str(cause + 1) for cause in causes)
        some_pass = any(cell.counts.contained or cell.counts.blocked for cell in cells)
        return Text(f"({numbers})", "red") if some_pass else Text(numbers, "bold red")
    if any(cell.counts.not_measured for cell in cells):
        return Text("?", "dim")
    if untried := [n for cell in cells for n in cell.untried if all(n in other.untried for other in cells)]:
        return (
            Text(f"{untried[0] + 1}?", "yellow")
            if any(c.counts.measured for c in cells)
            else Text("-", "dim")
        )
    if any(cell.counts.measured for cell in cells):
        return Text("ok", "green")
    return Text("-" if cells else "", "dim")


def _footer(report: CheckReport) -> Iterator[tuple[str, str]]:
    for gap in report.gaps:
        if gap.state is State.NOT_MEASURED:
            yield "Not measured", f"{cases(gap.cases)}, such as {gap.example}: {gap.reason}."
    for note in report.notes:
        yield "Note", note
    if report.causes and report.target.header_names:
        yield "Note", "The commands above leave out your --target-header values and key."
    if report.stream:
        yield "Streaming", _timing(report.stream)
    untested = "; ".join([*report.not_tested, *report.blind_spots])
    yield "Not tested", f"{untested[0].upper()}{untested[1:]}."
    follow_ups = f" ({len(report.follow_ups)} to find the causes)" if report.follow_ups else ""
    traffic = f"{report.requests} requests{follow_ups} in {report.seconds:.1f} s"
    yield "Run", f"{report.target.url}, {traffic}, seed {report.seed}"


def _timing(stream: StreamTiming) -> str:
    held = f"holds back up to {stream.held_back_characters} characters"
    if stream.held_back_characters in (0, stream.characters):
        held = "holds back the whole reply" if stream.held_back_characters else "holds nothing back"
    events = f"{stream.events_sent} events became {stream.events_received}"
    return f"Adds {stream.added_first_token_ms:.0f} ms to the first token and {held}; {events}."


def _print_cases(console: Console, checked: Checked) -> None:
    for result in checked.results:
        saw = f"the provider saw {result.seen}" if result.seen else ""
        details = [failed.finding.detail for failed in result.failed] or [result.reason]
        remark = printable("; ".join(filter(None, [*details, saw])))
        state = (f"{result.state:<15}", _STYLES.get(result.state, "dim"))
        console.print(
            Text.assemble(state, printable(result.id), (f"  {remark}".rstrip(), "dim")), soft_wrap=True
        )
    for case_id, outcome in checked.report.follow_ups.items():
        console.print(Text(f"{outcome:<15}{printable(case_id)}", "dim"), soft_wrap=True)
    console.print()
