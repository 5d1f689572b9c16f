"""The options that act on a check's causes: which of them fail the gate, and the files that describe them."""

from collections.abc import Callable, Iterable
from pathlib import Path

import click

from leaktap.cli.causes.repro import is_repro, write_repros
from leaktap.cli.gate.gate import WeighedFinding
from leaktap.cli.measurements.check.sarif import write_sarif
from leaktap.cli.measurements.check.summary import Checked
from leaktap.cli.options.flags import OUTPUT_FILE, F, Options, stack
from leaktap.spec import files
from leaktap.spec.errors import LeaktapError
from leaktap.spec.reports.check import SEVERITIES, Severity
from leaktap.spec.reports.ci import GatedFinding


def cause_options() -> Callable[[F], F]:
    return stack(
        click.option(
            "--fail-severity",
            type=click.Choice(SEVERITIES, case_sensitive=False),
            help="Only causes this severe, or worse, fail the gate. The verdict stays. [default: low]",
        ),
        click.option("--sarif", type=OUTPUT_FILE, metavar="FILE", help="Write the causes as SARIF 2.1.0."),
        click.option(
            "--repro-dir",
            type=click.Path(path_type=Path, readable=False),
            metavar="DIR",
            help="Write a script for each cause, which shows it without leaktap.",
        ),
    )


def fail_severity(options: Options) -> Severity:
    return options.get("fail_severity") or "low"


def prepare_cause_files(options: Options) -> None:
    """Refuse, before anything is sent, a place that cannot take them."""
    if path := options.get("sarif"):
        if str(path) == "-":
            raise LeaktapError("--sarif takes the name of a file, not -.", "Give one, or /dev/stdout.")
        files.ensure_writable(path)
    if folder := options.get("repro_dir"):
        files.make_folder(folder, "--repro-dir")
        files.ensure_writable(folder / "cause-1.py")
        for path in folder.glob("cause-*.py"):
            if path.stem.removeprefix("cause-").isdigit() and not is_repro(path):
                raise LeaktapError(
                    f"--repro-dir would replace {path}, which leaktap did not write.",
                    "Choose another folder.",
                )


def write_cause_files(
    options: Options, checked: Checked, findings: Iterable[WeighedFinding | GatedFinding]
) -> None:
    """`findings` is what the gate made of the report's."""
    if path := options.get("sarif"):
        write_sarif(
            path, checked.report, [one.accepted is not None for one in findings], options["config"].path
        )
    if folder := options.get("repro_dir"):
        write_repros(folder, checked)
