"""`leaktap accept`."""

from datetime import datetime
from pathlib import Path

import click

from leaktap.cli.gate.accept import accept_causes
from leaktap.cli.options.groups import FILE_NAME
from leaktap.cli.publish.reading import read_report
from leaktap.spec.errors import LeaktapError
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.text import printable


@click.command("accept")
@click.argument("report_file", metavar="REPORT", type=click.Path(readable=False, path_type=Path))
@click.option(
    "--cause",
    "numbers",
    type=click.IntRange(1),
    metavar="N",
    multiple=True,
    required=True,
    help="The cause's number in the report. Repeatable.",
)
@click.option("--reason", metavar="TEXT", required=True, help="Why the project can live with it.")
@click.option(
    "--expires", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="Its last day, such as 2030-01-31."
)
@click.option(
    "--config",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    envvar="LEAKTAP_CONFIG",
    default=FILE_NAME,
    show_default=True,
    help="The file to add to. It is made if it does not exist.",
)
def accept(
    report_file: Path, numbers: tuple[int, ...], reason: str, expires: datetime | None, config: Path
) -> int:
    """Let a known cause pass the gate, by adding the narrowest [[accept]] entry that covers it.

    REPORT is what `check --json-out` wrote, or the folder or the current.json of `ci`. The verdict stays
    as it is, and the same fault in another kind, place or destination, or at a stronger tier, still fails.
    """
    report = _report(report_file, numbers)
    said = accept_causes(report, numbers, reason, expires.date() if expires else None, config)
    click.echo("\n".join(map(printable, said)))
    return 0


def _report(path: Path, numbers: tuple[int, ...]) -> CheckReport:
    report = read_report(path / "current.json" if path.is_dir() else path)
    if not isinstance(report, CheckReport):
        raise LeaktapError(f"{path} has no causes to accept.", "Give a report of check, selfcheck or ci.")
    if (count := len(report.causes)) < max(numbers):
        has = f"Its last is number {count}." if count else f"It has none: its verdict is {report.verdict}."
        raise LeaktapError(f"{path} has no cause {max(numbers)}.", has)
    return report
