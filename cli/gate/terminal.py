"""The gate on the terminal, below the check's own result."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from leaktap.cli.report.console import labelled, show
from leaktap.spec.reports.ci import Comparison, Gate
from leaktap.spec.text import listed, printable

_EXAMPLES = 4


def print_gate(console: Console, gate: Gate, comparison: Comparison | None, *more: tuple[str, str]) -> None:
    rows = [*_comparison(comparison), *_acceptances(gate), *more]
    if rows:
        show(console, "", labelled(*rows, indent=1))
    word, style = (
        (" GATE PASSED ", "bold white on green4") if gate.passed else (" GATE FAILED ", "bold white on red3")
    )
    console.print()
    show(console, Text.assemble((word, style), " ", (printable(gate.reason), "bold")))


def accepted_lines(gate: Gate) -> Iterator[str]:
    for one in gate.acceptances:
        if one.status == "active":
            until = f", until {one.expires}" if one.expires else ""
            yield f"{one.findings} finding{'s' * (one.findings != 1)} ({one.scope}{until}): {one.reason}"


def _acceptances(gate: Gate) -> Iterator[tuple[str, str]]:
    yield from (("Accepted", line) for line in accepted_lines(gate))
    yield from (("Warning", warning) for warning in gate.warnings)


def _comparison(comparison: Comparison | None) -> Iterator[tuple[str, str]]:
    if comparison is None:
        return
    if comparison.by:
        counts = f"{len(comparison.new)} new, {len(comparison.known)} known, {len(comparison.fixed)} fixed"
        yield "Baseline", f"Against {comparison.baseline_version}: {counts}."
    for label, names in (
        ("New", comparison.new),
        ("Fixed", comparison.fixed),
        ("Not rechecked", comparison.unverified),
    ):
        if names:
            yield label, listed(names, _EXAMPLES)
    yield from (("Note" if comparison.by else "No baseline", note) for note in comparison.notes)
