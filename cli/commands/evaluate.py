"""`leaktap evaluate`."""

from pathlib import Path
from typing import Any

import click

from leaktap.cli.engine.engine import Replay
from leaktap.cli.measurements.evaluate.run import Evaluated, Evaluation, evaluate
from leaktap.cli.measurements.evaluate.terminal import print_evaluation
from leaktap.cli.options.flags import Options, target_options
from leaktap.cli.report import views
from leaktap.cli.report.console import open_console

_INPUT_FILE = click.Path(path_type=Path, readable=False)


@click.command("evaluate")
@target_options()
@click.option(
    "--scanner-command", metavar="COMMAND", help="Measure this scanner adapter instead of a gateway."
)
@click.option(
    "--reference-command", metavar="COMMAND", help="A second scanner, to compare with. It changes no count."
)
@click.option(
    "--replays",
    type=click.IntRange(1, 10),
    metavar="N",
    help="Scans of each text by a scanner, which must agree. [default: 2]",
)
@click.option("--verify-output", is_flag=True, help="Ask a scanner for its redacted text, and check it.")
@click.option(
    "--corpus",
    type=_INPUT_FILE,
    metavar="FILE",
    help="Your own labelled texts: JSON, JSON Lines, CSV, a Label Studio export or CoNLL.",
)
@click.option(
    "--protected-corpus",
    type=_INPUT_FILE,
    metavar="FILE",
    help="An operator-held corpus, to run beside the built-in one.",
)
@click.option(
    "--label-map",
    type=_INPUT_FILE,
    metavar="FILE",
    help='Families by label, such as {"CUSTOMER_MAIL": "email"}.',
)
@click.option(
    "--kinds",
    "--families",
    "kinds",
    metavar="A,B",
    multiple=True,
    help="The families to measure. [default: all]",
)
@click.option(
    "--view",
    type=click.Choice(["diagnostic-balanced", "benign-heavy-stress"], case_sensitive=False),
    help="Only this view of the built-in corpus. [default: both]",
)
@click.option("--only", metavar="GLOB", multiple=True, help="Run only these cases. Repeatable.")
@click.option("--skip", metavar="GLOB", multiple=True, help="Leave out these cases. Repeatable.")
@click.option(
    "-v", "--verbose", is_flag=True, help="Also print every metric, and examples of what went wrong."
)
def command(**options: Any) -> int:
    """Record whether values are found as the right type, range and sensitivity.

    The subject is a gateway (--target-base-url), whose upstream must be http://127.0.0.1:8765/v1, or
    a scanner (--scanner-command). Nothing is graded: the exit code is 0 if the run was sound, else 2.
    """

    return _finish(evaluate(options), options)


def rescore(recipe: Any, replay: Replay, options: Options) -> int:

    return _finish(Evaluation.from_saved(recipe).replay(replay), options)


def _finish(evaluated: Evaluated, options: Options) -> int:

    try:
        views.write(options, evaluated.report)
    finally:
        print_evaluation(open_console(), *evaluated, verbose=options["verbose"])
    return 0 if evaluated.report.sound else 2
