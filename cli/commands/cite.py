"""`leaktap cite`."""

from pathlib import Path

import click

from leaktap.cli.commands.badge import report_argument
from leaktap.cli.publish.gist import gist
from leaktap.cli.publish.reading import read_report
from leaktap.cli.report.markdown import table, text
from leaktap.spec.text import printable

_CAVEAT = "Self-reported by whoever made the run. It says how to repeat the run, and attests nothing."


@click.command("cite")
@report_argument
@click.option(
    "--style",
    type=click.Choice(("markdown", "text"), case_sensitive=False),
    default="markdown",
    show_default=True,
)
def command(report: Path, style: str) -> int:
    """Print a citation block for a valid REPORT, by default that of `claim`."""

    facts = {name: value for name, value in gist(read_report(report)).facts.items() if value}
    if style == "markdown":
        rows = [(text(name), text(value)) for name, value in facts.items()]
        lines = ["<!-- leaktap citation -->", "", *table(("Field", "Value"), rows), "", f"_{_CAVEAT}_"]
    else:
        width = max(map(len, facts)) + 2
        lines = [*(printable(f"{name + ':':<{width}}{value}") for name, value in facts.items()), "", _CAVEAT]
    click.echo("\n".join(lines))
    return 0
