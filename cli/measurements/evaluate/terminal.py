"""An evaluation on the terminal, in plain words. The protocols' own terms are kept for `--verbose`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text as Styled

from leaktap.cli.report.console import banner, explain, labelled, show
from leaktap.fixtures.evaluation.corpus import Text
from leaktap.spec.observation import Problem
from leaktap.spec.reports.evaluate import Entry, EvaluateReport, MetricRow, Population, Share, Subject
from leaktap.spec.text import listed, printable
from leaktap.spec.verdict import Verdict

_COLUMNS = {
    "Caught": "sensitive values that were masked, blocked or flagged",
    "Right type": "of those found, the ones named as what they are",
    "Exact range": "of those found, the ones covered with nothing more and nothing less",
    "Left alone": "harmless look-alikes (examples, test values, part codes) that were not touched",
    "Context": "values caught in a personal sentence and also left alone in a harmless one",
}
_MISTAKES = {
    ("sensitivity", "miss"): "not caught",
    ("sensitivity", "false-positive"): "harmless, but flagged",
    ("type", "wrong-family"): "wrong type",
    ("type", "wrong-jurisdiction"): "wrong country",
    ("range", "partial"): "partly covered",
    ("range", "overbroad"): "too much covered",
}


def print_evaluation(
    console: Console,
    report: EvaluateReport,
    texts: Sequence[Text],
    problems: Sequence[Problem],
    verbose: bool = False,
) -> None:
    if problems:
        show(console, banner(Verdict.NOT_MEASURED, problems[0].cause))
        show(console, *(explain(problem, with_cause=n > 0) for n, problem in enumerate(problems)))
        if all(entry.action == "not-measured" for entry in report.ledger):
            return
    else:
        what = f"{len(report.ledger):,} values in {len(texts):,} texts"
        show(console, Styled(printable(f"What {_name(report.subject)} did with {what}"), "bold"))
    headings: dict[str, None] = {}
    for population in report.populations:
        title = Styled.assemble((population.view, "bold"), f": {population.description}")
        columns = _columns(report, population.view)
        headings |= dict.fromkeys(columns)
        show(console, "", title, _families(report, population, columns))
    show(console, "", labelled(*((name, _COLUMNS[name]) for name in _COLUMNS if name in headings), indent=1))
    if verbose:
        show(console, *_details(report, texts))
    show(console, "", labelled(*_footer(report, verbose), indent=1))


def _name(subject: Subject) -> str:
    return f"the gateway at {subject.name}" if subject.target else f"{subject.name} {subject.version}"


def _table(*headings: str) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 1))
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


def _columns(report: EvaluateReport, view: str) -> dict[str, dict[str, Share]]:
    """Each family's share by heading, without the columns that the view has no value for."""
    summaries = [summary for summary in report.summaries if summary.view == view]
    columns = {
        "Caught": {each.family: each.flagged for each in summaries},
        "Right type": {each.family: each.right_type for each in summaries},
        "Exact range": {each.family: each.exact_range for each in summaries},
        "Left alone": {each.family: each.left_alone for each in summaries},
        "Context": {
            row.family: Share(row.numerator, row.denominator, row.not_measured)
            for row in report.rows
            if (row.protocol, row.view, row.metric) == ("pii-v1", view, "context-discrimination-rate")
        },
    }
    return {
        heading: shares
        for heading, shares in columns.items()
        if any(share.measured or share.not_measured for share in shares.values())
    }


def _families(report: EvaluateReport, population: Population, columns: dict[str, dict[str, Share]]) -> Table:
    summaries = [summary for summary in report.summaries if summary.view == population.view]
    mistaken = any(summary.taken_for for summary in summaries)
    table = _table("Family", *columns, *(["Most often taken for"] if mistaken else []))
    for summary in summaries:
        cells = [_share(shares[summary.family]) for shares in columns.values()]
        taken_for = [printable(next(iter(summary.taken_for), ""))] if mistaken else []
        table.add_row(printable(summary.family), *cells, *taken_for)
    return table


def _share(share: Share) -> Styled:
    if not share.measured:
        return Styled("not measured" if share.not_measured else "-", "dim")
    percent = 100 * share.passed // share.measured
    unknown = f" +{share.not_measured}?" if share.not_measured else ""
    return Styled.assemble(f"{percent:>3}% ", (f"{share.passed}/{share.measured}{unknown}", "dim"))


def _footer(report: EvaluateReport, verbose: bool) -> Iterator[tuple[str, str]]:
    for n, gap in enumerate(report.gaps):
        yield "" if n else "Not measured", f"{gap.values:,} × {gap.reason}"
    if any(
        share.measured and share.not_measured
        for population in report.populations
        for shares in _columns(report, population.view).values()
        for share in shares.values()
    ):
        yield "", "In the tables, +3? means that three more values are in neither count."
    if report.unmapped_labels:
        yield "Unknown labels", f"{listed(list(report.unmapped_labels))}. Give their families in --label-map."
    for population in report.populations:
        if strays := [stray for stray in report.strays if stray.view == population.view]:
            counts = [f"{stray.findings:,} {stray.family or 'of no known type'}" for stray in strays]
            yield "Also flagged", f"outside any labelled value in {population.view}: {listed(counts)}"
    if undecided := sum(summary.unresolved for summary in report.summaries):
        yield (
            "Undecided",
            f"{undecided:,} values have no right answer where they stand, and never count as a pass.",
        )
    if report.reference:
        seen = Counter(entry.reference for entry in report.ledger)
        compared = f"{seen['differs']:,} of {seen['agrees'] + seen['differs']:,} values"
        yield "Reference", f"{_name(report.reference)} differs on {compared}. That changes no count."
    for note in report.notes:
        yield "Note", note
    if provisional := [each.family for each in report.families if each.status == "provisional"]:
        yield (
            "Provisional",
            f"{listed(provisional, 20)}: every b11 threshold is met, on your protected corpus too.",
        )
    scope = "This is a record, not a grade or a claim of support."
    if report.seed is not None:
        scope += (
            " The texts are synthetic and their contexts model-labelled, so these are not production rates."
        )
    yield "Scope", scope
    if not verbose:
        yield (
            "More",
            "-v shows examples, and each rate with its confidence bound. --json-out lists every value.",
        )
    yield "Run", f"{report.seconds:.1f} s" + (f", --seed {report.seed}" if report.seed is not None else "")


def _details(report: EvaluateReport, texts: Sequence[Text]) -> Iterator[RenderableType]:
    bodies = {text.id: text.text for text in texts}
    standings = {each.family: each for each in report.families}
    yield ""
    yield (
        "Two published ways of counting follow. pii-v1 counts every case and sets no target; b11 counts "
        "each value and asks for a bound on the better side of 50%. A bound is the worst rate that the "
        "sample leaves plausible (95% Wilson)."
    )
    for summary in report.summaries:
        key = (summary.view, summary.family)
        rows = {(row.protocol, row.metric): row for row in report.rows if (row.view, row.family) == key}
        table = _table("Metric", "Better", "pii-v1", "b11", "b11 threshold")
        for (protocol, metric), row in rows.items():
            if protocol == "b11":
                table.add_row(metric, row.better, _rate(rows["pii-v1", metric]), _rate(row), row.state)
        entries = [entry for entry in report.ledger if (entry.view, entry.family) == key]
        facts = [*_examples(entries, bodies), ("b11 view", "; ".join(summary.unmet) or "passes")]
        yield from ("", Styled(printable(f"{summary.family} in {summary.view}"), "bold"), table)
        yield labelled(*facts, indent=1)
    yield from ("", Styled("Standing under b11", "bold"))
    lines = ((printable(name), "; ".join([each.status, *each.reasons])) for name, each in standings.items())
    yield labelled(*lines, indent=1)


def _rate(row: MetricRow) -> str:
    if row.status == "not-applicable":
        return "-"
    if row.bound is None:
        return f"{row.numerator}/{row.denominator}, {row.withheld}"
    open_ = row.unresolved + row.not_measured if row.metric != "measurable-share" else 0
    bound = f"{'at most' if row.better == 'lower' else 'at least'} {row.bound:.1%}"
    return f"{row.numerator}/{row.denominator}{f' +{open_}?' if open_ else ''}, {bound}"


def _examples(entries: Sequence[Entry], bodies: dict[str, str]) -> Iterator[tuple[str, str]]:
    """One example of each mistake. A user's own text may be real, so only its line is given."""
    for (axis, state), phrase in _MISTAKES.items():
        if entry := next((each for each in entries if getattr(each, axis) == state), None):
            yield phrase, entry.authority if entry.rule == "labelled" else bodies[entry.text]
