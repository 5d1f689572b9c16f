"""`leaktap evaluate`."""

from leaktap.cli.commands.declared import command_with
from leaktap.cli.measurements.evaluate import run as evaluation
from leaktap.cli.measurements.evaluate.options import EvaluateOptions
from leaktap.cli.options.groups import ReportOptions
from leaktap.cli.report import html
from leaktap.cli.report.evaluate import evaluate_view
from leaktap.cli.report.terminal import open_console, show


@command_with(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> int:
    """Record whether values are found as the right type, range and sensitivity.

    The subject is a gateway (--target-base-url), whose upstream must be http://127.0.0.1:8765/v1, or
    a scanner (--scanner-command). Nothing is graded: the exit code is 0 if the run was sound, else 2.
    """
    return finish_evaluation(evaluation.evaluate(options), options, options.verbose)


def finish_evaluation(evaluated: evaluation.Evaluated, options: ReportOptions, verbose: bool) -> int:
    try:
        html.write_files(options, evaluated.report, evaluate_view)
    finally:
        show(open_console(), evaluate_view(evaluated.report, evaluated), verbose)
    return 0 if evaluated.report.sound else 2
