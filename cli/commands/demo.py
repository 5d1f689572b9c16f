"""`leaktap demo`."""

import os
import shlex
import subprocess
import sys
from contextlib import chdir
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import click
from rich.rule import Rule

from leaktap.cli.commands.declared import command_with
from leaktap.cli.gate.gated import managed
from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.groups import CaseOptions, ExitSettings, RunOptions, VerboseOptions
from leaktap.cli.options.option import changed
from leaktap.cli.options.plan import plan_from
from leaktap.cli.options.settings import Settings, Target
from leaktap.cli.report.check import check_view
from leaktap.cli.report.terminal import open_console, show
from leaktap.cli.targets.network import free_port
from leaktap.spec.errors import LeaktapError

_GATEWAYS = {"sound": "A gateway that does everything right", "leaky": "A gateway with a few common faults"}


@dataclass(frozen=True, kw_only=True)
class DemoOptions(VerboseOptions, CaseOptions):
    seed: str = changed(RunOptions, "seed", default="demo", help="Chooses the values.")


@command_with(DemoOptions, click.Argument(["gateway"], type=click.Choice(list(_GATEWAYS)), required=False))
def demo(options: DemoOptions, gateway: str | None) -> int:
    """Start, seal and check two bundled gateways, one sound and one leaky.

    It needs no gateway, key or network, and exits 0 if both could be measured.
    """
    console, plan = open_console(), plan_from(options, options.seed)
    for name in [gateway] if gateway else _GATEWAYS:
        console.print(Rule(_GATEWAYS[name], style="dim", align="left"), "")
        settings = _settings_for(name)
        with TemporaryDirectory() as folder, chdir(folder):
            checked = run_check(
                settings,
                plan,
                verbose=options.verbose,
                gateway=managed(settings),
                command=["leaktap", "demo", name],
            )
        checked.report.target.url = f"the bundled {name} gateway"
        show(console, check_view(checked.report, checked), options.verbose)
        console.print()
        if checked.problems:
            raise LeaktapError("The demo did not finish.")
    console.print("To start, seal and check your own gateway, run:")
    console.print("  leaktap check --start-command COMMAND --target-base-url URL", style="cyan")
    return 0


def _settings_for(name: str) -> Settings:
    port = free_port()
    join = shlex.join if os.name == "posix" else subprocess.list2cmdline
    command = join([sys.executable, "-m", "leaktap.fixtures.gateways.demo", name, str(port)])
    # These gateways send nothing late, so the usual wait would only slow the demo down.
    exits = ExitSettings(start_command=command, upstream_env="UPSTREAM", flush=1.0)
    return Settings(target=Target(f"http://127.0.0.1:{port}/v1"), capture_port=0, exits=exits)
