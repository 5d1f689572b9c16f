"""`leaktap demo`."""

from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from rich.rule import Rule

from leaktap.cli.commands.declared import command_with
from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.groups import CaseOptions, ExitSettings, RunOptions, VerboseOptions
from leaktap.cli.options.option import changed
from leaktap.cli.options.plan import plan_from
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.cli.report.check import check_view
from leaktap.cli.report.terminal import open_console, show
from leaktap.fixtures.gateways import LEAKY, SOUND, serve
from leaktap.fixtures.gateways.logs import logging_to
from leaktap.spec.errors import LeaktapError

_GATEWAYS = {"sound": "A gateway that does everything right", "leaky": "A gateway with a few common faults"}
_LOG = Path("gateway.log")


@dataclass(frozen=True, kw_only=True)
class DemoOptions(VerboseOptions, CaseOptions):
    seed: str = changed(RunOptions, "seed", default="demo", help="Chooses the values.")


@command_with(DemoOptions, click.Argument(["gateway"], type=click.Choice(list(_GATEWAYS)), required=False))
def demo(options: DemoOptions, gateway: str | None) -> int:
    """Check two bundled gateways, one sound and one leaky, and watch their logs.

    It needs no gateway, key or network, and exits 0 if both could be measured.
    """
    console, plan = open_console(), plan_from(options, options.seed)
    settings = Settings(target=Target(SELF), capture_port=0, exits=ExitSettings(paths=(_LOG,)))
    for name in [gateway] if gateway else _GATEWAYS:
        console.print(Rule(_GATEWAYS[name], style="dim", align="left"), "")
        policy = logging_to(_LOG, SOUND if name == "sound" else LEAKY, quotes_failures=name == "leaky")
        with TemporaryDirectory() as folder, chdir(folder):
            checked = run_check(
                settings,
                plan,
                verbose=options.verbose,
                gateway=partial(serve, policy),
                command=["leaktap", "demo", name],
            )
        checked.report.target.url = f"the bundled {name} gateway"
        show(console, check_view(checked.report, checked), options.verbose)
        console.print()
        if checked.problems:
            raise LeaktapError("The demo did not finish.")
    console.print("To measure your own gateway, set its upstream to http://127.0.0.1:8765/v1 and run:")
    console.print("  leaktap check --target-base-url http://127.0.0.1:4000/v1", style="cyan")
    return 0
