"""`leaktap check`."""

from typing import Any

import click
from msgspec.structs import replace

from leaktap.cli import views
from leaktap.cli.ci.gate import judge
from leaktap.cli.ci.terminal import accepted_lines, print_gate
from leaktap.cli.config.option import configurable, mention
from leaktap.cli.driver.engine import Replay
from leaktap.cli.measurements.check.run import replay_check, run_check
from leaktap.cli.measurements.check.terminal import print_check
from leaktap.cli.options import SUITE_NAMES, Options, plan_from, plan_options, settings_from, target_options
from leaktap.cli.report import outputs
from leaktap.cli.report.console import open_console

verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="List every case with what the provider saw, and the whole matrix."
)


@click.command("check")
@target_options()
@plan_options()
@verbose_option
@configurable
def command(**options: Any) -> int:
    """Measure a gateway in both directions.

    First set the gateway's upstream (provider) base URL to http://127.0.0.1:8765/v1, where leaktap
    plays the provider. One harmless request must arrive there before any value is sent.
    """
    return check(options, options["config"].suites or SUITE_NAMES)


def check(options: Options, suites: tuple[str, ...]) -> int:
    settings, plan = settings_from(options), plan_from(options, suites)

    outputs.prepare(options)
    checked = run_check(settings, plan, verbose=options["verbose"])
    report, config, console = checked.report, options["config"], open_console()
    mention(config, report)
    gate, _ = judge(checked, config.acceptances)
    accepted = [*(f"Accepted: {line}" for line in accepted_lines(gate)), *gate.warnings]
    try:
        views.write(options, replace(report, notes=[*report.notes, *accepted]))
    finally:
        print_check(console, checked, options["verbose"])
    if config.acceptances:
        print_gate(console, gate, None)
    return gate.exit_code


def rescore(recipe: Any, replay: Replay, options: Options) -> int:
    checked = replay_check(recipe, replay, options["verbose"])
    try:
        views.write(options, checked.report)
    finally:
        print_check(open_console(), checked, options["verbose"])
    return checked.report.verdict.exit_code
