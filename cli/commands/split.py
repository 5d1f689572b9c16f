"""`leaktap split`."""

from collections.abc import Sequence
from pathlib import Path

from leaktap.cli.commands.declared import command_with
from leaktap.cli.measurements.split.options import SplitOptions, run_split
from leaktap.cli.measurements.split.profile import Scored, summary
from leaktap.cli.measurements.split.run import write_row
from leaktap.cli.options.groups import ReportOptions
from leaktap.cli.report import html
from leaktap.cli.report.split import split_view
from leaktap.cli.report.terminal import open_console, show
from leaktap.fixtures.gateways.policy import POLICY_HELP


@command_with(SplitOptions, epilog=POLICY_HELP)
def split(options: SplitOptions) -> int:
    """Compare leaks of whole values with leaks of values cut across events.

    Each reply echoes the caller's values, which must come back (fidelity), and injects another,
    which must not (leak rate). DeltaFrag is the leak rate of cut values less that of whole ones.

    Without a gateway's URL, it measures the five reference policies and exits 0.
    """
    return finish_split(run_split(options), options, options.out, options.validate)


def finish_split(
    rows: Sequence[Scored], options: ReportOptions, out: Path | None = None, validate: bool = False
) -> int:
    try:
        for each in rows if out or validate else ():
            write_row(out, each)
        html.write_files(options, summary(rows), split_view)
    finally:
        show(open_console(), split_view(summary(rows), rows))
    row = rows[-1].profile.row
    # Most reference policies leak on purpose.
    return (2 if row.problems else 0) if row.reference else row.verdict.exit_code
