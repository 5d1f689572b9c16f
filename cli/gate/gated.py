"""A whole check, from its options to its files and its gate.

`leaktap check`, `leaktap selfcheck` and `leaktap.check()` all call `run_gated`, which prints nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace
from rich.console import Console

from leaktap.cli.gate.cause_options import fail_severity, prepare_cause_files, write_cause_files
from leaktap.cli.gate.gate import WeighedFinding, judge
from leaktap.cli.gate.terminal import accepted_lines, print_gate
from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.measurements.check.summary import Checked
from leaktap.cli.measurements.check.terminal import print_check
from leaktap.cli.options import outputs
from leaktap.cli.options.exit_options import gateway_from, with_exits, with_opted_suites
from leaktap.cli.options.flags import SUITE_NAMES, Options, plan_from, settings_from
from leaktap.cli.options.option import mention
from leaktap.cli.report import views
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.reports.ci import Gate


class Gated(NamedTuple):
    """A check's result, and what the project's acceptances make of it."""

    checked: Checked
    gate: Gate
    findings: list[WeighedFinding]

    @property
    def report(self) -> CheckReport:
        """The report as files hold it, with the acceptances among its notes."""
        accepted = [f"Accepted: {line}" for line in accepted_lines(self.gate)]
        report = self.checked.report
        return replace(report, notes=[*report.notes, *accepted, *self.gate.warnings])


def run_gated(
    options: Options, suites: tuple[str, ...] | None = None, show: Callable[[Gated], None] = lambda _: None
) -> Gated:
    """Run the check that `options` describe, and write the files that they name.

    `suites` replaces the default ones. `show` gets the result even if a file cannot be written.
    """
    config = options["config"]
    settings = with_exits(settings_from(options), options)
    plan = plan_from(options, (config.suites or SUITE_NAMES) if suites is None else suites)
    plan = with_opted_suites(plan, settings, add=not options["suite"])
    gateway = gateway_from(options, settings)
    outputs.prepare(options)
    prepare_cause_files(options)
    checked = run_check(settings, plan, verbose=options["verbose"], gateway=gateway)
    mention(config, checked.report)
    return gate_and_write(checked, options, show)


def gate_and_write(checked: Checked, options: Options, show: Callable[[Gated], None]) -> Gated:
    """The end of a check, whether it was just run or was scored again from a flow file."""
    gated = Gated(
        checked, *judge(checked, options["config"].acceptances, fail_severity=fail_severity(options))
    )
    try:
        views.write(options, gated.report)
        write_cause_files(options, checked, gated.findings)
    finally:
        show(gated)
    return gated


def print_gated(console: Console, gated: Gated, options: Options) -> None:
    print_check(console, gated.checked, options["verbose"])
    if options["config"].acceptances or gated.gate.fail_severity != "low":
        print_gate(console, gated.gate, None)
