"""`leaktap selfcheck`."""

from typing import Any

import click

from leaktap.cli.commands.check import check, verbose_option
from leaktap.cli.gate.cause_options import cause_options
from leaktap.cli.options.exit_options import exit_options
from leaktap.cli.options.flags import SUITE_NAMES, plan_options, target_options
from leaktap.cli.options.option import configurable

SELFCHECK_SUITES = tuple(name for name in SUITE_NAMES if name != "reply")


@click.command("selfcheck")
@target_options()
@exit_options()
@plan_options()
@cause_options()
@verbose_option
@configurable
def command(**options: Any) -> int:
    """Run `check` without the reply suite.

    This suits a gateway that masks requests and restores replies, but does not promise to redact
    what the model itself says.
    """
    suites = options["config"].suites or SELFCHECK_SUITES
    return check(options, tuple(name for name in suites if name in SELFCHECK_SUITES))
