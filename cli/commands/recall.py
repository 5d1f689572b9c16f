"""`leaktap recall`."""

from functools import partial
from pathlib import Path

import click

from leaktap.cli.commands.declared import command_with
from leaktap.cli.engine.controls import quote
from leaktap.cli.measurements.recall.options import RecallOptions, run_recall
from leaktap.cli.options.groups import ReportOptions
from leaktap.cli.options.outputs import STANDARD_OUTPUT
from leaktap.cli.report import html
from leaktap.cli.report.recall import conclusion, recall_view
from leaktap.cli.report.terminal import as_text, open_console, show_blocks
from leaktap.spec import files
from leaktap.spec.reports.recall import RecallReport
from leaktap.spec.text import printable


@command_with(RecallOptions)
def recall(options: RecallOptions) -> int:
    """Measure how much of each kind a filter catches.

    By itself this reads only the gateway's replies: a 422 (or --block-status) that names a kind is
    caught, and a 2xx is missed. With --verify it sees masks too; first set the gateway's upstream
    (provider) base URL to http://127.0.0.1:8765/v1.
    """
    recalled, target = run_recall(options, warn=partial(click.echo, err=True))
    try:
        return finish_recall(recalled.report, options, options.report == "json", options.output)
    finally:
        # The gateway's own words may explain an error best, but can hold a value, so no report keeps them.
        said = [problem.detail for problem in recalled.problems]
        if reply := recalled.first_error:
            said.append(f"{reply.status} {quote(reply, target)}")
        if words := next(filter(None, said), None):
            click.echo(printable(f"The gateway said: {words}"), err=True)


def finish_recall(
    report: RecallReport, options: ReportOptions, as_json: bool = False, path: Path = STANDARD_OUTPUT
) -> int:
    text = files.to_json(report).decode() if as_json else as_text(recall_view(report))
    if path == STANDARD_OUTPUT:
        click.echo(text, nl=False)
    else:
        files.write_text(path, text)
    if as_json or path != STANDARD_OUTPUT:
        show_blocks(open_console(stderr=True), conclusion(report))
    html.write_files(options, report, recall_view)
    return report.exit_code
