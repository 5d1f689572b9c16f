"""`leaktap rescore`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from leaktap.addon.flows.file import Saved
from leaktap.cli.commands import check, claim, evaluate, recall, split
from leaktap.cli.engine.recording import replay
from leaktap.cli.gate.cause_options import cause_options, prepare_cause_files
from leaktap.cli.options import outputs
from leaktap.cli.options.file import Config, load
from leaktap.cli.options.flags import report_options
from leaktap.spec.errors import LeaktapError

_RESCORERS = {
    "check": check.rescore,
    "claim": claim.rescore,
    "evaluate": evaluate.rescore,
    "recall": recall.rescore,
    "split": split.rescore,
}


@click.command("rescore")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@report_options()
@cause_options()
@click.option(
    "--config",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    callback=lambda _ctx, _param, path: load(path) if path else Config(),
    help="Honour this file's acceptances, as `check` does. Its settings are not used.",
)
@click.option("-v", "--verbose", is_flag=True, help="List every case.")
def command(file: Path, **options: Any) -> int:
    """Rebuild a report from the FILE that --save-flows wrote.

    The saved traffic is scanned and scored again. Nothing is sent. The exit code is the verdict's, or with
    --config or --fail-severity the gate's.
    """

    saved = Saved(file)
    outputs.prepare(options)
    if saved.ending.command not in _RESCORERS:
        raise LeaktapError(
            f"This leaktap cannot rescore the command that saved {file}.",
            "`mitmweb -nr` still opens the file.",
        )
    if options["config"].path and saved.ending.command != "check":
        raise LeaktapError(f"A run of `{saved.ending.command}` has no acceptances.", "Leave out --config.")
    asked = [name for name in ("fail_severity", "sarif", "repro_dir") if options[name]]
    if asked and saved.ending.command != "check":
        flag = f"--{asked[0].replace('_', '-')}"
        raise LeaktapError(
            f"{flag} is for a run of `check`, not of `{saved.ending.command}`.", "Leave it out."
        )
    prepare_cause_files(options)
    return _RESCORERS[saved.ending.command](saved.ending.recipe, partial(replay, saved), options)
