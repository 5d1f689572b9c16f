"""`leaktap rescore`: scoring any saved run again."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import click

from leaktap.addon.flows.file import Saved
from leaktap.cli.commands.checking import show_gated
from leaktap.cli.commands.claim import finish_claim
from leaktap.cli.commands.declared import PATH, command_with
from leaktap.cli.commands.evaluate import finish_evaluation
from leaktap.cli.commands.recall import finish_recall
from leaktap.cli.commands.split import finish_split
from leaktap.cli.engine.recording import replay
from leaktap.cli.gate.gated import gate_and_write, prepare_files
from leaktap.cli.measurements.check.run import Check
from leaktap.cli.measurements.claim.run import Claim
from leaktap.cli.measurements.evaluate import run as evaluation
from leaktap.cli.measurements.recall.run import Recall
from leaktap.cli.measurements.split.run import Split
from leaktap.cli.options.file import load
from leaktap.cli.options.groups import REPORTS, GateOptions
from leaktap.cli.options.option import declared
from leaktap.cli.options.values import File
from leaktap.spec.errors import LeaktapError


@dataclass(frozen=True, kw_only=True)
class RescoreOptions(GateOptions):
    config: Path | None = REPORTS.option(
        None, File(), "Honour this file's acceptances, as `check` does. Its settings are not used."
    )


@command_with(RescoreOptions, click.Argument(["file"], type=PATH))
def rescore(options: RescoreOptions, file: Path) -> int:
    """Rebuild a report from the FILE that --save-flows wrote.

    The saved traffic is scanned and scored again. Nothing is sent. The exit code is the verdict's, or with
    --config or --fail-severity the gate's.
    """
    saved = Saved(file)
    command, recipe, traffic = saved.ending.command, saved.ending.recipe, partial(replay, saved)
    for option in declared(options) if command != "check" else ():
        if option.attribute in options.given & {"config", "fail_severity", "sarif", "repro_dir"}:
            raise LeaktapError(f"{option.flag} is for a run of `check`, not of `{command}`.", "Leave it out.")
    prepare_files(options)
    if command == "check":
        options = replace(options, file=load(options.config)) if options.config else options
        check = Check.from_saved(recipe)
        check.tally.verbose = options.verbose
        return gate_and_write(check.replay(traffic), options, show_gated).gate.exit_code
    if command == "claim":
        measurement = Claim.from_saved(recipe)
        measurement.check.tally.verbose = options.verbose
        return finish_claim(measurement.replay(traffic), options, options.verbose)
    if command == "evaluate":
        evaluated = evaluation.Evaluation.from_saved(recipe).replay(traffic)
        return finish_evaluation(evaluated, options, options.verbose)
    if command == "recall":
        return finish_recall(Recall.from_saved(recipe).replay(traffic).report, options)
    if command == "split":
        return finish_split([Split.from_saved(recipe).replay(traffic)], options)
    raise LeaktapError(
        f"This leaktap cannot rescore the command that saved {file}.", "`mitmweb -nr` still opens the file."
    )
