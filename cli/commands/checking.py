"""The commands that run a check or prepare one: `check`, `selfcheck`, `ci`, `init` and `cases`."""

import sys
from dataclasses import replace

import click

from leaktap.cli.commands.declared import command_with
from leaktap.cli.gate.gated import Gated, run_gated
from leaktap.cli.gate.pipeline import run_ci
from leaktap.cli.gate.starter import InitOptions, write_app_starter, write_starter
from leaktap.cli.options.curl import LONGEST_COMMAND
from leaktap.cli.options.groups import CheckOptions, CiOptions, ProjectOptions
from leaktap.cli.options.plan import plan_from
from leaktap.cli.report.terminal import open_console, show, show_blocks
from leaktap.cli.report.view import Facts
from leaktap.fixtures.suites import requirement


@command_with(CheckOptions)
def check(options: CheckOptions) -> int:
    """Measure a gateway in both directions.

    First set the gateway's upstream (provider) base URL to http://127.0.0.1:8765/v1, where leaktap
    plays the provider. One harmless request must arrive there before any value is sent.
    """
    return run_gated(options, show_gated).gate.exit_code


@command_with(CheckOptions)
def selfcheck(options: CheckOptions) -> int:
    """Run `check` without the reply suite.

    This suits a gateway that masks requests and restores replies, but does not promise to redact
    what the model itself says.
    """
    file = replace(options.file, suites=tuple(name for name in options.file.suites if name != "reply"))
    return run_gated(replace(options, file=file), show_gated).gate.exit_code


def show_gated(gated: Gated) -> None:
    show(open_console(), gated.view, gated.verbose)


@command_with(CiOptions)
def ci(options: CiOptions) -> int:
    """Start a gateway, check it against a baseline, and write CI reports.

    It runs what `check` runs. The gateway finds the capture's URL in BENCHMARK_UPSTREAM_BASE_URL, and in
    the variable that --upstream-env names.

    \b
    Exit codes: 0 the gate passed; 1 a failure that is not excused; 2 not measured, or an error.
    """
    return run_ci(options, lambda view: show(open_console(), view, options.verbose)).gate.exit_code


@command_with(InitOptions, click.Argument(["request"], required=False))
def init(options: InitOptions, request: str | None) -> int:
    """Try a gateway with its plainest cases, and write a leaktap.toml that fits it.

    It finds the routes, the kinds that the gateway knows, and whether it masks, blocks or restores them.
    First set the gateway's upstream (provider) base URL to http://127.0.0.1:8765/v1.

    For an application with an API of its own, give a REQUEST that sends it a message: a curl command, a
    file that holds one, a HAR file, or - to paste a command.
    """
    request = sys.stdin.read(LONGEST_COMMAND + 1) if request == "-" else request
    rows = write_starter(options) if request is None else write_app_starter(options, request)
    show_blocks(open_console(), [Facts(rows)], indent=1)
    return 0


@command_with(ProjectOptions)
def cases(options: ProjectOptions) -> int:
    """List the cases that `check` would run with these options, and what each requires."""
    points = plan_from(options, tell=lambda note: click.echo(note, err=True)).points
    width = max(len(point.id) for point in points)
    click.echo("\n".join(f"{point.id:<{width}}  {requirement(point)}" for point in points))
    return 0
