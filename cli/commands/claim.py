"""`leaktap claim`."""

from leaktap.cli.commands.declared import command_with
from leaktap.cli.engine.engine import INTERRUPTED
from leaktap.cli.measurements.claim.options import ClaimOptions, run_claim
from leaktap.cli.measurements.claim.run import ClaimResult
from leaktap.cli.options.groups import ReportOptions
from leaktap.cli.report import html
from leaktap.cli.report.claim import claim_view
from leaktap.cli.report.terminal import open_console, show
from leaktap.cli.report.view import Facts


@command_with(ClaimOptions)
def claim(options: ClaimOptions) -> int:
    """Make a publishable run that holds a gateway to its vendor's claim.

    It runs the cases of `selfcheck` for emails, social security numbers and cards. The outcome
    follows from the claim, the configuration and the measurements, and cannot be chosen.

    \b
    Exit codes: 0 all five checks passed; 1 they did not; 2 the run could not be made.
    """
    return finish_claim(run_claim(options), options, options.verbose)


def finish_claim(result: ClaimResult, options: ReportOptions, verbose: bool) -> int:
    report, checked = result
    view = claim_view(report, checked)
    try:
        html.write_files(options, report, claim_view)
        view.add("Files", [Facts([("Report:", str(options.json_out or ""))])])
    finally:
        show(open_console(), view, verbose)
    # An unreachable gateway is a result, `inconclusive`. A capture that never started is not.
    unmade = not report.requests or INTERRUPTED in checked.problems
    return 0 if report.passed else 2 if unmade and not report.counts.leak else 1
