"""The view of a recall run."""

from collections.abc import Iterator, Sequence

from leaktap.cli.report.view import (
    Block,
    Bullets,
    Facts,
    Interval,
    Paragraph,
    Span,
    Table,
    Text,
    Tone,
    View,
    badge,
    moment,
    percent,
    problem_facts,
)
from leaktap.spec.reports.recall import ALL, NegativeCell, RecallCell, RecallGate, RecallReport, Trait
from leaktap.spec.text import counted
from leaktap.spec.verdict import Verdict

_POOR = 0.5
"""Without a gate, a recall below this is drawn in red."""


def recall_view(report: RecallReport) -> View:
    headline, reason = _result(report)
    view = View(
        subject="Recall by kind and variant",
        target=report.run.target,
        headline=headline,
        reason=reason,
        head=[_run(report)],
        gate=_gate(report.gate) if report.gate else "",
    )
    view.add("Problems", problem_facts(report.problems, reason))
    if report.overall.total:
        lead = "The dot is the share caught, the band its 95% Wilson interval, and a dashed line the gate."
        view.add("Recall", [_cells(report)], lead)
        view.add("Recall beside inline", [Facts(list(_gaps(report)))])
        view.add("What the misses share (missed/measured, each miss listed once)", [_shared(report)])
    if report.run.verified:
        view.add("How the misses got out", [Facts([(str(one.count), one.reason) for one in report.misses])])
    view.add("Errors", [Facts([(str(one.count), one.reason) for one in report.errors])])
    view.add("False positives", _negatives(report), "Harmless look-alikes that were blocked or changed.")
    view.add("Notes", [Bullets(report.notes)])
    missed = sorted(
        (one for one in report.breakdown if one.missed), key=lambda one: one.measured / one.missed
    )
    view.add("Misses by format, carrier and spelling", [Facts(_traits(missed))], detail=True)
    return view


def conclusion(report: RecallReport) -> list[Block]:
    """The notes and the reason for the exit code, for a terminal that does not get the table."""
    rows = [("Note:", note) for note in report.notes]
    rows += [("NOT MEASURED:", f"{problem.cause} {problem.fix}") for problem in report.problems]
    return [Facts(rows), Paragraph(_gate(report.gate) if report.gate else "")]


def _result(report: RecallReport) -> tuple[Span, str]:
    overall = report.overall
    if report.problems or overall.recall is None:
        why = report.problems[0].cause if report.problems else "No payload could be judged."
        return badge(Verdict.NOT_MEASURED), why
    tone: Tone = "warn" if overall.missed or overall.errors else "good"
    tone = "bad" if report.exit_code or (overall.recall < _POOR and not report.gate) else tone
    caught = f"The filter caught {overall.caught:,} of {counted(overall.caught + overall.missed, 'payload')}"
    judge = "what reached the provider" if report.run.verified else "its own replies alone"
    return Span(f"{percent(overall.recall)} recall", tone), f"{caught}, judged by {judge}."


def _run(report: RecallReport) -> Facts:
    run, negatives = report.run, report.negatives.overall.total if report.negatives else 0
    total = counted(report.overall.total, "payload") + (f" and {negatives} look-alikes" if negatives else "")
    unsent = run.planned - report.overall.total - negatives
    rows = [
        ("Target", f"{run.target}, model {run.model}"),
        ("Sent", total + (f" ({unsent} more not sent)" if unsent else "") + f", with {run.values} values"),
        ("Run", f"{moment(run.started_at)}, {run.duration:.1f} s, seed {run.seed}"),
    ]
    if run.p50 is not None and run.p95 is not None:
        rows.append(("Latency", f"median {run.p50 * 1000:.0f} ms, 95th percentile {run.p95 * 1000:.0f} ms"))
    return Facts(rows)


def _interval(
    share: float | None, cell: RecallCell | NegativeCell, tone: Tone, gate: float | None = None
) -> Text:
    if share is None or cell.lower is None or cell.upper is None:
        return ""
    return [
        Interval(share, cell.lower, cell.upper, tone, gate),
        f"{percent(cell.lower)} to {percent(cell.upper)}",
    ]


def _cells(report: RecallReport) -> Table:
    least = report.gate.min_recall if report.gate else None
    split = ["blocked", "masked"] if report.run.verified else []

    def row(cell: RecallCell) -> list[Text]:
        tone: Tone = "good" if not cell.missed else "bad" if (cell.recall or 0) < (least or _POOR) else "warn"
        counts = map(str, (cell.total, cell.caught, cell.missed, cell.errors))
        rate = [percent(cell.recall), _interval(cell.recall, cell, tone, least)]
        return [cell.kind, cell.variant or "(all)", *counts, *rate, *(str(getattr(cell, n)) for n in split)]

    headings = ["Kind", "Variant", "Total", "Caught", "Missed", "Errors", "Recall", "95% interval"]
    return Table(
        [*headings, *map(str.title, split)], [*map(row, report.cells), row(report.overall)], "summed"
    )


def _gaps(report: RecallReport) -> Iterator[tuple[str, str]]:
    for gap in report.gaps:
        if gap.kind == ALL:
            change = f"{abs(gap.gap) * 100:.1f} points {'lower' if gap.gap > 0 else 'higher'}"
            figures = f"{percent(gap.recall)} against {percent(gap.inline)}"
            yield gap.variant, f"{figures}: {change if gap.gap else 'no gap'}"


def _traits(traits: Sequence[Trait]) -> list[tuple[str, str]]:
    shares: dict[str, list[str]] = {}
    for one in traits:
        scope = " ".join(filter(None, (one.kind, one.variant, one.axis and f"{one.axis}s")))
        shares.setdefault(scope, []).append(f"{one.name or 'every payload'} {one.missed}/{one.measured}")
    return [(scope, ", ".join(names)) for scope, names in shares.items()]


def _shared(report: RecallReport) -> Facts:
    rows = _traits(report.shared)
    if rest := report.overall.missed - sum(trait.missed for trait in report.shared):
        rows.append(("the rest" if rows else "nothing", f"{rest} with no clear format or carrier in common"))
    return Facts(rows)


def _negatives(report: RecallReport) -> Iterator[Block]:
    def row(cell: NegativeCell) -> list[Text]:
        counts = map(str, (cell.total, cell.passed, cell.false_positives, cell.errors))
        tone: Tone = "warn" if cell.false_positives else "good"
        return [cell.kind, *counts, percent(cell.rate), _interval(cell.rate, cell, tone)]

    if report.negatives and report.negatives.overall.total:
        cells = report.negatives.cells
        headings = ["Look-alike of", "Total", "Passed", "False positives", "Errors", "Rate", "95% interval"]
        yield Table(headings, [*map(row, cells), row(report.negatives.overall)], "summed")
        yield Facts(
            [(one.kind, ", ".join(f"{name} {n}" for name, n in one.flagged.items())) for one in cells]
        )


def _gate(gate: RecallGate) -> Text:
    least = f"{gate.min_recall * 100:g}%"
    if gate.passed:
        return [Span("PASS:", "good", "badge"), f" every cell has a recall of at least {least}."]
    reasons = [f"recall is below {least} in {', '.join(gate.below)}"] if gate.below else []
    reasons += [f"there is no recall for {', '.join(gate.unmeasured)}"] if gate.unmeasured else []
    why = ", and ".join(reasons) or "only a finished run with a recall can meet --min-recall"
    return [Span("FAIL:", "bad", "badge"), f" {why}."]
