"""`leaktap results`."""

from pathlib import Path

import click

from leaktap.cli.options.flags import OUTPUT_FILE
from leaktap.cli.publish.output import emit
from leaktap.cli.publish.results import read_maintainers, read_submissions, results_page, source_files
from leaktap.spec.errors import LeaktapError
from leaktap.spec.text import printable


@click.command("results")
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--out",
    default="-",
    type=OUTPUT_FILE,
    metavar="FILE",
    help="Write the table here, not to standard output.",
)
def command(folder: Path, out: Path) -> int:
    """Build the Markdown table of results from the submissions in DIR.

    \b
    DIR/maintainers.txt       one handle a line; their runs replicate nothing
    DIR/NAME/report.json      from claim, check or ci
    DIR/NAME/config.*         the gateway's configuration, or a folder config/
    DIR/NAME/submission.toml  submitter, gateway, version and configuration

    Any bad submission is named, and then there is no table: exit code 2.
    """

    submissions, bad = read_submissions(folder)
    for path, error in bad.items():
        click.echo(printable(f"{path}: {error}"), err=True)
    if bad:
        raise LeaktapError(
            f"{len(bad)} of {len(bad) + len(submissions)} submissions cannot be used.",
            "Correct or remove them. A table that left them out might hide a dispute.",
        )
    if not submissions:
        raise LeaktapError(f"{folder} holds no submission.", "`leaktap results --help` gives the layout.")
    page = results_page(submissions, read_maintainers(folder), base=out.parent)
    emit(page, out, source_files(folder, submissions))
    return 0
