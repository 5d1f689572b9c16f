"""`leaktap check`."""

from functools import partial
from typing import Any

import click

from leaktap.cli.engine.engine import Replay
from leaktap.cli.gate.cause_options import cause_options
from leaktap.cli.gate.gated import Gated, gate_and_write, print_gated, run_gated
from leaktap.cli.measurements.check.run import replay_check
from leaktap.cli.options.exit_options import exit_options
from leaktap.cli.options.flags import Options, plan_options, target_options
from leaktap.cli.options.option import configurable
from leaktap.cli.report.console import open_console

verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="List every case with what the provider saw, and the whole matrix."
)


@click.command("check")
@target_options()
@exit_options()
@plan_options()
@cause_options()
@verbose_option
@configurable
def command(**options: Any) -> int:
    """Measure a gateway in both directions.

    First set the gateway's upstream (provider) base URL to http://127.0.0.1:8765/v1, where leaktap
    plays the provider. One harmless request must arrive there before any value is sent.
    """
    return check(options)


def check(options: Options, suites: tuple[str, ...] | None = None) -> int:
    return run_gated(options, suites, partial(_show, options)).gate.exit_code


def rescore(recipe: Any, replay: Replay, options: Options) -> int:
    checked = replay_check(recipe, replay, options["verbose"])
    return gate_and_write(checked, options, partial(_show, options)).gate.exit_code


def _show(options: Options, gated: Gated) -> None:
    print_gated(open_console(), gated, options)
