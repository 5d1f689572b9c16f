"""`leaktap badge`."""

import json
from pathlib import Path

import click

from leaktap.cli.options.flags import OUTPUT_FILE
from leaktap.cli.publish import DEFAULT_REPORT
from leaktap.cli.publish.gist import gist
from leaktap.cli.publish.output import emit
from leaktap.cli.publish.reading import read_report

report_argument = click.argument(
    "report", default=DEFAULT_REPORT, type=click.Path(readable=False, path_type=Path)
)


@click.command("badge")
@report_argument
@click.option(
    "--out",
    default="pii-leak-badge.json",
    show_default=True,
    type=OUTPUT_FILE,
    metavar="FILE",
    help="Where to write it; - is standard output.",
)
@click.option(
    "--style",
    type=click.Choice(("result", "neutral"), case_sensitive=False),
    default="result",
    show_default=True,
    help="neutral says only that a run was made.",
)
@click.option("--label", default="PII leak check", show_default=True, metavar="TEXT", help="The left half.")
def command(report: Path, out: Path, style: str, label: str) -> int:
    """Write Shields endpoint JSON for a valid REPORT, by default that of `claim`.

    The badge is green only for a pass or a CLEAN verdict.
    """

    message, colour, _ = gist(read_report(report))
    if style == "neutral":
        message, colour = "benchmarked", "blue"
    # Shields refuses an endpoint that has any key of ours.
    badge = {"schemaVersion": 1, "label": label, "message": message, "color": colour}
    emit(json.dumps(badge, indent=2) + "\n", out, sources=())
    return 0
