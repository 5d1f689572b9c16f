"""A claim's checks and outcome on the terminal, below the check that they come from."""

from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from leaktap.cli.measurements.claim.run import explained
from leaktap.cli.report.console import labelled, show
from leaktap.spec.reports.claim import ClaimReport
from leaktap.spec.reports.claim_rules import Outcome

_STYLES = {Outcome.PASS: "bold green", Outcome.FAIL: "bold red", Outcome.NOT_MET: "bold yellow"}


def print_claim(console: Console, report: ClaimReport, path: Path | None) -> None:
    """`path` is where the report was written, if it was."""
    checks = Table.grid(padding=(0, 2))
    for name, passed, reason in explained(report.checks):
        checks.add_row(
            Text("pass", "green") if passed else Text("FAIL", "bold red"), name, Text(reason, "dim")
        )
    outcome = Text.assemble((report.outcome, _STYLES.get(report.outcome, "bold")))
    hint = " Record one with --redaction-claimed." if report.outcome is Outcome.CLAIM_UNSTATED else ""
    rows = labelled(
        ("Checks:", checks),
        ("Passed:", str(report.passed)),
        ("Outcome:", outcome),
        ("", report.outcome_rationale + hint),
        *([("Report:", str(path))] if path else []),
        indent=1,
    )
    show(console, "", rows)
