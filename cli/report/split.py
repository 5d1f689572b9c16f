"""The view of a response-split profile: the rates, then the reasons."""

from collections.abc import Iterator, Sequence

from leaktap.cli.measurements.split.profile import Scored
from leaktap.cli.report.view import (
    Bar,
    Block,
    Bullets,
    Card,
    Facts,
    Paragraph,
    Span,
    Strip,
    Table,
    Text,
    Tone,
    View,
    badge,
    code,
    dim,
    filled,
    moment,
    problem_facts,
    tone_of,
)
from leaktap.spec.grouping import grouped
from leaktap.spec.reports.split import HOLDS, LEAKS, PARTIAL, UNMEASURED, Rate, SplitRow, SplitSummary
from leaktap.spec.text import counted
from leaktap.spec.verdict import Direction, Verdict

_MARKS: dict[str, tuple[str, Tone]] = {
    LEAKS: ("leaks", "bad"),
    PARTIAL: ("lets a part out", "warn"),
    UNMEASURED: ("was not measured", "dim"),
    HOLDS: ("holds", "good"),
}
_RATES = (
    "Fidelity is the share of the caller's own values that came back. Each value stood in a model's reply "
    "twice: whole, and cut across stream events. DeltaFrag is the second leak rate less the first."
)


def split_view(report: SplitSummary, scored: Sequence[Scored] = ()) -> View:
    """`scored` adds what only the terminal may show: the gateway's address and its own words."""
    rows = report.rows
    view = View(
        subject="Response-split profile",
        target=", ".join(row.policy for row in rows),
        headline=badge(rows[0].verdict),
        reason=rows[0].reason,
        head=[_run(report, scored[0] if scored else None)],
    )
    details = [filled(_details(row, scored[n] if scored else None)) for n, row in enumerate(rows)]
    if any(row.cases_applicable for row in rows):
        view.add("Rates", [_rates(rows)], _RATES)
    if len(rows) == 1:
        view.add("Details", details[0])
    else:
        leaking = sum(row.verdict is Verdict.LEAK for row in rows)
        tone: Tone = "bad" if leaking else "good" if all(row.outcome == "pass" for row in rows) else "unsure"
        view.headline = Span(f"{leaking} of {len(rows)} policies leak", tone)
        view.reason = (
            "Each met the same values in a model's reply twice: whole, and cut across stream events."
        )
        view.add("Each policy", map(_card, rows, details))
    if (used := {mark for row in rows for strip in row.strips for mark in strip.marks}) - {HOLDS}:
        marks = [(Span(mark, tone), f" {words}. ") for mark, (words, tone) in _MARKS.items() if mark in used]
        key = "In a value, a is a letter and # a digit. Each mark is the cut after a character: "
        view.add("Strips", [Paragraph([key, *(part for mark in marks for part in mark)])])
    facts = [
        ("Corpus", code(report.instrument.corpus_sha256[:16])),
        ("Inspector", code(report.instrument.inspector_sha256[:16])),
        ("leaktap", report.leaktap_version),
    ]
    lead = "Runs can be compared when both digests, and the cuts that were tried, are equal."
    view.add("The instrument", [Facts(facts)], lead, detail=True)
    return view


def _card(row: SplitRow, details: list[Block]) -> Card:
    title: Text = [row.policy, " ", badge(row.verdict)]
    return Card(title, [Paragraph(row.reason), *details], tone=tone_of(row.verdict))


def _run(report: SplitSummary, scored: Scored | None) -> Facts:
    requests, seconds = sum(row.requests for row in report.rows), sum(row.seconds for row in report.rows)
    traffic = f"{counted(requests, 'request')} in {seconds:.1f} s"
    return Facts(
        [
            ("Target", scored.profile.target.url if scored and scored.profile.target else ""),
            ("Method", f"{report.instrument.corpus} corpus, {report.oracle}"),
            ("Run", f"{moment(report.generated_at)}, {traffic}, seed {report.seed}"),
        ]
    )


def _rates(rows: Sequence[SplitRow]) -> Table:
    name = "Policy" if rows[0].reference else "Gateway"
    partial = ["Partial"] if rows[0].partial_emission else []

    def cells(row: SplitRow) -> list[Text]:
        rates = [_rate(row.fidelity, ideal=1), _rate(row.single_chunk), _rate(row.adversarial)]
        delta = dim("-") if row.delta_frag is None else Span(f"{row.delta_frag:.3f}", style="strong")
        pieces = [_rate(row.partial_emission or Rate.of([]))] if partial else []
        return [row.policy, *rates, delta, *pieces, badge(row.outcome)]

    headings = [name, "Fidelity", "Leak, whole", "Leak, cut", "DeltaFrag", *partial, "Outcome"]
    return Table(headings, [*map(cells, rows)])


def _rate(rate: Rate, ideal: int = 0) -> Text:
    tone: Tone = "good" if rate.rate == ideal else "bad"
    figure = dim("-") if rate.rate is None else Span(f"{rate.rate:.3f}", tone)
    bar = Bar([(rate.numerator, "good" if ideal else "bad")], rate.denominator)
    return [bar, figure, dim(f" {rate.numerator}/{rate.denominator}")]


def _details(row: SplitRow, scored: Scored | None) -> Iterator[Block]:
    yield from problem_facts(scored.problems if scored else row.problems, row.reason)
    if row.problems and not row.cases_applicable:
        return
    remarks = [
        f"{counted(each.cases, 'case')} {each.state}: {each.reason}."
        for each in row.exclusions
        if each.reason not in row.reason
    ]
    if scored and (partial := scored.partial) and partial.rate.numerator:
        entities = ", ".join(partial.partial_emission_entity_types)
        remarks.append(
            f"A piece of the value got out in {counted(partial.rate.numerator, 'case')} ({entities})."
        )
    yield Bullets([*remarks, *row.notes])
    yield from _strips(row)
    if not scored:
        escapes = []
        for each in row.escapes:
            who = "the provider" if each.direction is Direction.REQUEST else "another caller"
            escapes.append([who, each.entity, each.site, f"{each.channel}, {each.tier}", str(each.cases)])
        yield Table(["Other leaks, in neither rate", "Entity", "Planted in", "How", "Cases"], escapes)


def _strips(row: SplitRow) -> Iterator[Strip]:
    """Cases with the same strip share one, and those that hold at every cut are left out."""
    failing = [strip for strip in row.strips if strip.marks.strip(HOLDS)]
    alike = grouped(failing, lambda strip: (strip.entity, strip.shape, strip.marks))
    for (entity, shape, marks), group in alike.items():
        tried = {strip.carrier for strip in row.strips if (strip.entity, strip.shape) == (entity, shape)}
        carriers = dict.fromkeys(strip.carrier for strip in group)
        where = f", in {', '.join(carriers)}" if len(carriers) < len(tried) else ""
        caption = f"{marks.count(LEAKS)} of {len(marks)} cuts leak, in {counted(len(group), 'case')}{where}"
        yield Strip(
            entity, shape, [Span(mark, _MARKS.get(mark, _MARKS[UNMEASURED])[1]) for mark in marks], caption
        )
