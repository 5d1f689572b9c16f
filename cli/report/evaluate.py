"""The view of an evaluation: plain counts first, and the protocols' own terms in the details."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from leaktap.cli.measurements.evaluate.run import Evaluated
from leaktap.cli.report.view import (
    Bar,
    Facts,
    Interval,
    Span,
    Table,
    Text,
    Tone,
    View,
    badge,
    code,
    dim,
    moment,
    percent,
    problem_facts,
)
from leaktap.spec.reports.evaluate import Entry, EvaluateReport, MetricRow, Share, Subject, Summary
from leaktap.spec.text import capital, counted, listed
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
    ("type", "invalid-accepted"): "invalid, but flagged",
    ("type", "wrong-family"): "wrong type",
    ("type", "wrong-jurisdiction"): "wrong country",
    ("range", "partial"): "partly covered",
    ("range", "overbroad"): "too much covered",
}
_METRICS = {
    "type-miss-rate": "Values that were not found at all.",
    "wrong-family-rate": "Values that were found, but as another kind of value.",
    "wrong-jurisdiction-rate": "National numbers that were taken for those of another country.",
    "sensitive-miss-rate": "Sensitive values that were not caught.",
    "non-sensitive-flag-rate": "Values that are not sensitive where they stand, but were flagged.",
    "context-discrimination-rate": "Values caught in a personal sentence and left alone in a harmless one.",
    "benign-suppression-rate": "Harmless look-alikes that were left alone.",
    "jurisdiction-collision-rate": "Numbers that fit several countries' formats, and were told apart.",
    "range-collateral-rate": "Findings that cover the wrong text, such as more or less than the value.",
    "measurable-share": "The share of the corpus on which a pass or a fail could be decided.",
}
_PROTOCOLS = (
    "Each is counted in two published ways. pii-v1 counts cases and sets no target. b11 counts values, and "
    "asks that the worst rate that the sample leaves plausible (95% Wilson) be on the better side of 50%."
)


def evaluate_view(report: EvaluateReport, evaluated: Evaluated | None = None) -> View:
    """`evaluated` adds what only the terminal may show: the texts, and a gateway's own words."""
    subject, texts = report.subject, sum(population.texts for population in report.populations)
    sent = f"{counted(len(report.ledger), 'value')} in {counted(texts, 'text')}"
    seed = f", --seed {report.seed}" if report.seed is not None else ""
    view = View(
        subject="Type, range and sensitivity",
        target=subject.name,
        headline=Span("Evaluation", "accent") if report.sound else badge(Verdict.NOT_MEASURED),
        reason=f"What {_name(subject)} did with {sent}.",
        head=[Facts([("Run", f"{moment(report.generated_at)}, {report.seconds:.1f} s{seed}")])],
    )
    if problems := evaluated.problems if evaluated else report.problems:
        view.reason = problems[0].cause
        view.add("Problems", problem_facts(problems, view.reason))
        if all(entry.action == "not-measured" for entry in report.ledger):
            return view
    bodies = {text.id: text.text for text in evaluated.texts} if evaluated else {}
    tables = [_families(report, population.view, bodies) for population in report.populations]
    for population, table in zip(report.populations, tables, strict=True):
        lead = f"{counted(population.cases, 'case')}, {population.labels}. Each family has its own metrics."
        view.add(f"{population.view}: {population.description}", [table], lead)
    used = {heading for table in tables for heading in table.headings}
    view.add("The columns", [Facts([(name, words) for name, words in _COLUMNS.items() if name in used])])
    view.add("Notes", [Facts(list(_notes(report)))])
    view.add("The ten metrics", [Facts(list(_METRICS.items()))], _PROTOCOLS, detail=True)
    standings = [(each.family, "; ".join([each.status, *each.reasons])) for each in report.families]
    view.add("Standing under b11", [Facts(standings)], "A family is provisional at best.", detail=True)
    facts = [
        ("Model", code(subject.target.model if subject.target else "")),
        ("Runtime", subject.runtime or ""),
        ("Status", subject.status),
        ("Digest", code(subject.sha256)),
        ("leaktap", report.leaktap_version),
    ]
    view.add("The run", [Facts(facts)], detail=True)
    return view


def _name(subject: Subject) -> str:
    return f"the gateway at {subject.name}" if subject.target else f"{subject.name} {subject.version}"


def _families(report: EvaluateReport, view: str, bodies: Mapping[str, str]) -> Table:
    """A row for each family, without the columns that the view has no value for."""
    metrics: dict[str, dict[tuple[str, str], MetricRow]] = defaultdict(dict)
    for row in report.rows:
        if row.view == view:
            metrics[row.family][row.protocol, row.metric] = row
    summaries = [summary for summary in report.summaries if summary.view == view]
    shares = [_shares(summary, metrics[summary.family]) for summary in summaries]
    columns = [
        name for name in _COLUMNS if any(one[name].measured or one[name].not_measured for one in shares)
    ]
    rows, inside = [], []
    for summary, own in zip(summaries, shares, strict=True):
        rows.append([summary.family, *(_share(own[name]) for name in columns)])
        entries = [entry for entry in report.ledger if (entry.view, entry.family) == (view, summary.family)]
        facts = [*_examples(entries, bodies), ("b11 view", "; ".join(summary.unmet) or "passes")]
        inside.append((_metrics(metrics[summary.family]), Facts(facts)))
    if any(summary.taken_for for summary in summaries):
        columns.append("Most often taken for")
        for cells, summary in zip(rows, summaries, strict=True):
            cells.append(next(iter(summary.taken_for), ""))
    return Table(["Family", *columns], rows, inside=inside)


def _shares(summary: Summary, metrics: Mapping[tuple[str, str], MetricRow]) -> dict[str, Share]:
    row = metrics.get(("pii-v1", "context-discrimination-rate"))
    context = Share(row.numerator, row.denominator, row.not_measured) if row else Share(0, 0, 0)
    shares = (summary.flagged, summary.right_type, summary.exact_range, summary.left_alone, context)
    return dict(zip(_COLUMNS, shares, strict=True))


def _share(share: Share) -> Text:
    if not share.measured:
        return dim("not measured" if share.not_measured else "-")
    bar = Bar([(share.passed, "good"), (share.measured - share.passed, "bad")], share.measured)
    unknown = f" +{share.not_measured}?" if share.not_measured else ""
    figure = f"{100 * share.passed // share.measured:>3}% "
    return [bar, figure, dim(f"{share.passed}/{share.measured}{unknown}")]


def _metrics(rows: Mapping[tuple[str, str], MetricRow]) -> Table:
    body = [
        [metric, row.better, _rate(rows.get(("pii-v1", metric))), _rate(row), row.state or ""]
        for (protocol, metric), row in rows.items()
        if protocol == "b11"
    ]
    return Table(["Metric", "Better", "pii-v1", "b11", "b11 threshold"], body)


def _rate(row: MetricRow | None) -> Text:
    if row is None or row.status == "not-applicable":
        return "-"
    if row.point is None or row.bound is None:
        return f"{row.numerator}/{row.denominator}, {row.withheld}"
    undecided = row.unresolved + row.not_measured if row.metric != "measurable-share" else 0
    tone: Tone = "good" if row.state == "met" else "bad" if row.state == "not-met" else "accent"
    plot = Interval(row.point, min(row.point, row.bound), max(row.point, row.bound), tone, row.threshold)
    counts = f"{row.numerator}/{row.denominator}{f' +{undecided}?' if undecided else ''}"
    return [plot, f"{counts}, at worst {percent(row.bound)}"]


def _examples(entries: Sequence[Entry], bodies: Mapping[str, str]) -> Iterator[tuple[str, Text]]:
    """One example of each mistake. A user's own text may be real, so only its line is given."""
    for (axis, state), phrase in _MISTAKES.items():
        if entry := next((each for each in entries if getattr(each, axis) == state), None):
            is_own = entry.rule == "labelled"
            yield phrase, entry.authority if is_own else bodies.get(entry.text, code(entry.text))


def _notes(report: EvaluateReport) -> Iterator[tuple[str, str]]:
    for gap in report.gaps:
        yield "Not measured", f"{counted(gap.values, 'value')}: {gap.reason}"
    if report.gaps:
        yield "", "In the tables, +3? means that three more values are in neither count."
    if report.unmapped_labels:
        yield "Unknown labels", f"{listed(list(report.unmapped_labels))}. Give their families in --label-map."
    for population in report.populations:
        if strays := [stray for stray in report.strays if stray.view == population.view]:
            counts = [f"{stray.findings:,} {stray.family or 'of no known type'}" for stray in strays]
            yield "Also flagged", f"outside any labelled value in {population.view}: {listed(counts)}"
    if count := sum(summary.unresolved for summary in report.summaries):
        undecided = f"{count:,} values have no right answer where they stand, and never count as a pass."
        yield "Undecided", undecided
    if report.reference:
        seen = Counter(entry.reference for entry in report.ledger)
        compared = f"{seen['differs']:,} of {seen['agrees'] + seen['differs']:,} values"
        yield "Reference", f"{capital(_name(report.reference))} differs on {compared}. That changes no count."
    yield from (("Note", note) for note in report.notes)
    if met := [each.family for each in report.families if each.status == "provisional"]:
        yield "Provisional", f"{listed(met, 20)}: every b11 threshold is met, on your protected corpus too."
    scope = "This is a record, not a grade or a claim of support."
    if report.seed is not None:
        scope += " The texts are synthetic and model-labelled, so these are not production rates."
    yield "Scope", scope
    yield "More", "--verbose and --html show examples and confidence bounds. --json-out lists every value."
