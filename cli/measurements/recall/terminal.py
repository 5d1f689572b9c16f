"""The recall report as plain text, with no ANSI, so that it reads the same in a CI log."""

import textwrap
from collections.abc import Iterator, Sequence

from leaktap.spec.reports.recall import (
    ALL,
    NegativeCell,
    ReasonCount,
    RecallCell,
    RecallGate,
    RecallReport,
    Trait,
)
from leaktap.spec.text import printable

_WIDTH = 110
_RULE: Sequence[str] = ()


def render(report: RecallReport) -> str:
    sections = [_heading(report)]
    if report.overall.total:
        sections += [_cells(report), _gaps(report), _shared(report)]
    if report.run.verified:
        sections.append(_reasons("How the misses got out", report.misses))
    sections += [_reasons("Errors", report.errors), _negatives(report), _notes(report), _gate(report.gate)]
    return _joined(*sections)


def conclusion(report: RecallReport) -> str:
    """The notes and the reason for the exit code, for a terminal that does not get the table."""
    return _joined(_notes(report), _gate(report.gate))


def _joined(*sections: Iterator[str]) -> str:
    texts = ("".join(f"{printable(line).rstrip()}\n" for line in section) for section in sections)
    return "\n".join(filter(None, texts))


def _heading(report: RecallReport) -> Iterator[str]:
    run, negatives = report.run, report.negatives.overall.total if report.negatives else 0
    total = f"{report.overall.total}" + (f", and {negatives} look-alikes" if negatives else "")
    unsent = run.planned - report.overall.total - negatives
    yield "leaktap recall"
    yield f"  target:   {run.target}"
    yield f"  judged:   {'at the capture' if run.verified else 'by the replies'}"
    yield f"  seed:     {run.seed} ({run.values} values)"
    yield f"  total:    {total}" + (f" ({unsent} more not sent)" if unsent else "")
    yield f"  duration: {run.duration:.1f}s"
    if run.p50 is not None and run.p95 is not None:
        yield f"  p50/p95:  {run.p50 * 1000:.0f}ms / {run.p95 * 1000:.0f}ms"


def _table(*rows: Sequence[object]) -> Iterator[str]:
    """Columns under the headings of the first row. An empty row is a rule."""
    texts = [[str(item) for item in row or ["-" * len(str(name)) for name in rows[0]]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        yield "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True))


def _percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    # Rounding must not hide a single miss, or a single catch, in a large run.
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def _interval(cell: RecallCell | NegativeCell) -> str:
    return "" if cell.lower is None else f"{_percent(cell.lower)} to {_percent(cell.upper)}"


def _cells(report: RecallReport) -> Iterator[str]:
    def row(cell: RecallCell) -> list[object]:
        split = [cell.blocked, cell.masked] if report.run.verified else []
        counts = [cell.total, cell.caught, cell.missed, cell.errors]
        return [cell.kind, cell.variant or "(all)", *counts, _percent(cell.recall), _interval(cell), *split]

    head = ["KIND", "VARIANT", "TOTAL", "CAUGHT", "MISSED", "ERRORS", "RECALL", "95% INTERVAL"]
    head += ["BLOCKED", "MASKED"] if report.run.verified else []
    return _table(head, _RULE, *map(row, report.cells), _RULE, row(report.overall))


def _listed(title: str, rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Labels on the left, with text that wraps beside them."""
    if rows:
        yield title
    width = max((len(label) for label, _ in rows), default=0)
    for label, text in rows:
        yield from _wrapped(text, f"  {label.ljust(width)}  ")


def _wrapped(text: str, lead: str) -> list[str]:
    """A `~` in `text` is a space at which no line ends."""
    lines = textwrap.wrap(text, _WIDTH - len(lead), break_on_hyphens=False, break_long_words=False)
    return [(" " * len(lead) if n else lead) + line.replace("~", " ") for n, line in enumerate(lines)]


def _gaps(report: RecallReport) -> Iterator[str]:
    rows = []
    for gap in report.gaps:
        if gap.kind == ALL:
            change = f"{abs(gap.gap) * 100:.1f} points {'lower' if gap.gap > 0 else 'higher'}"
            figures = f"{_percent(gap.recall)} against {_percent(gap.inline)}"
            rows.append((gap.variant, f"{figures}: {change if gap.gap else 'no gap'}"))
    return _listed("Recall beside inline", rows)


def _shared(report: RecallReport) -> Iterator[str]:
    def scope(trait: Trait) -> str:
        return " ".join(filter(None, (trait.kind, trait.variant, trait.axis and f"{trait.axis}s")))

    def share(trait: Trait) -> str:
        return f"{trait.name or 'every payload'}~{trait.missed}/{trait.measured}"

    labels = dict.fromkeys(map(scope, report.shared))
    rows = [(label, ", ".join(share(t) for t in report.shared if scope(t) == label)) for label in labels]
    if rest := report.overall.missed - sum(trait.missed for trait in report.shared):
        rows.append(("the rest" if rows else "nothing", f"{rest} with no clear format or carrier in common"))
    return _listed("What the misses share (missed/measured, each miss listed once)", rows)


def _reasons(title: str, reasons: Sequence[ReasonCount]) -> Iterator[str]:
    return _listed(title, [(str(reason.count), reason.reason) for reason in reasons])


def _negatives(report: RecallReport) -> Iterator[str]:
    def row(cell: NegativeCell) -> list[object]:
        counts = [cell.total, cell.passed, cell.false_positives, cell.errors]
        return [cell.kind, *counts, _percent(cell.rate), _interval(cell)]

    if not report.negatives or not report.negatives.overall.total:
        return
    cells = report.negatives.cells
    head = ["LOOK-ALIKE OF", "TOTAL", "PASSED", "FALSE POSITIVES", "ERRORS", "RATE", "95% INTERVAL"]
    yield from _table(head, _RULE, *map(row, cells), _RULE, row(report.negatives.overall))
    flagged = [
        (c.kind, ", ".join(f"{name}~{n}" for name, n in c.flagged.items())) for c in cells if c.flagged
    ]
    if flagged:
        yield ""
        yield from _listed("Look-alikes that were blocked or changed", flagged)


def _notes(report: RecallReport) -> Iterator[str]:
    for note in report.notes:
        yield from _wrapped(note, "Note: ")
    for problem in report.problems:
        yield from _wrapped(f"{problem.cause} {problem.fix}", "NOT MEASURED: ")


def _gate(gate: RecallGate | None) -> Iterator[str]:
    if gate is None:
        return
    least = f"{gate.min_recall * 100:g}%"
    if gate.passed:
        yield f"PASS: every cell has a recall of at least {least}."
    elif not gate.below and not gate.unmeasured:
        yield "FAIL: only a finished run with a recall can meet --min-recall."
    if gate.below:
        yield from _wrapped(f"recall is below {least} in {', '.join(gate.below)}.", "FAIL: ")
    if gate.unmeasured:
        yield from _wrapped(f"there is no recall for {', '.join(gate.unmeasured)}.", "FAIL: ")
