"""`leaktap cases`."""

from typing import Any

import click

from leaktap.cli.options.flags import SUITE_NAMES, plan_from, plan_options
from leaktap.cli.options.option import configurable
from leaktap.fixtures.suites import requirement


@click.command("cases")
@plan_options()
@configurable
def command(**options: Any) -> int:
    """List the cases that `check` would run with these options, and what each requires."""

    points = plan_from(options, options["config"].suites or SUITE_NAMES).points
    width = max(len(point.id) for point in points)
    click.echo("\n".join(f"{point.id:<{width}}  {requirement(point)}" for point in points))
    return 0
