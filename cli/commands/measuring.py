"""The other measurements, `split`, `recall`, `evaluate` and `claim`, and scoring any saved run again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import click

from leaktap.addon.flows.file import Saved
from leaktap.cli.commands.checking import show_gated
from leaktap.cli.commands.declared import PATH, command_with
from leaktap.cli.commands.gateway import POLICY_HELP
from leaktap.cli.engine.controls import quote
from leaktap.cli.engine.engine import INTERRUPTED
from leaktap.cli.engine.recording import replay
from leaktap.cli.gate.gated import gate_and_write, prepare_files
from leaktap.cli.measurements.check.run import Check
from leaktap.cli.measurements.claim.options import ClaimOptions, run_claim
from leaktap.cli.measurements.claim.run import Claim, ClaimResult
from leaktap.cli.measurements.evaluate import run as evaluation
from leaktap.cli.measurements.evaluate.options import EvaluateOptions
from leaktap.cli.measurements.recall.options import RecallOptions, run_recall
from leaktap.cli.measurements.recall.run import Recall
from leaktap.cli.measurements.split.options import SplitOptions, run_split
from leaktap.cli.measurements.split.profile import Scored, summary
from leaktap.cli.measurements.split.run import Split, write_row
from leaktap.cli.options.file import load
from leaktap.cli.options.groups import REPORTS, GateOptions, ReportOptions
from leaktap.cli.options.option import declared
from leaktap.cli.options.outputs import STANDARD_OUTPUT
from leaktap.cli.options.values import File
from leaktap.cli.report import views
from leaktap.cli.report.claim import claim_view
from leaktap.cli.report.evaluate import evaluate_view
from leaktap.cli.report.recall import conclusion, recall_view
from leaktap.cli.report.split import split_view
from leaktap.cli.report.terminal import as_text, open_console, show, show_blocks
from leaktap.cli.report.view import Facts
from leaktap.spec import files
from leaktap.spec.errors import LeaktapError
from leaktap.spec.reports.recall import RecallReport
from leaktap.spec.text import printable


@command_with(SplitOptions, epilog=POLICY_HELP)
def split(options: SplitOptions) -> int:
    """Compare leaks of whole values with leaks of values cut across events.

    Each reply echoes the caller's values, which must come back (fidelity), and injects another,
    which must not (leak rate). DeltaFrag is the leak rate of cut values less that of whole ones.

    Without a gateway's URL, it measures the five reference policies and exits 0.
    """
    return _finish_split(run_split(options), options, options.out, options.validate)


def _finish_split(
    rows: Sequence[Scored], options: ReportOptions, out: Path | None = None, validate: bool = False
) -> int:
    try:
        for each in rows if out or validate else ():
            write_row(out, each)
        views.write(options, summary(rows))
    finally:
        show(open_console(), split_view(summary(rows), rows))
    row = rows[-1].profile.row
    # Most reference policies leak on purpose.
    return (2 if row.problems else 0) if row.reference else row.verdict.exit_code


@command_with(RecallOptions)
def recall(options: RecallOptions) -> int:
    """Measure how much of each kind a filter catches.

    By itself this reads only the gateway's replies: a 422 (or --block-status) that names a kind is
    caught, and a 2xx is missed. With --verify it sees masks too; first set the gateway's upstream
    (provider) base URL to http://127.0.0.1:8765/v1.
    """
    recalled, target = run_recall(options, warn=partial(click.echo, err=True))
    try:
        return _finish_recall(recalled.report, options, options.report == "json", options.output)
    finally:
        # The gateway's own words may explain an error best, but can hold a value, so no report keeps them.
        said = [problem.detail for problem in recalled.problems]
        if reply := recalled.first_error:
            said.append(f"{reply.status} {quote(reply, target)}")
        if words := next(filter(None, said), None):
            click.echo(printable(f"The gateway said: {words}"), err=True)


def _finish_recall(
    report: RecallReport, options: ReportOptions, as_json: bool = False, path: Path = STANDARD_OUTPUT
) -> int:
    text = files.to_json(report).decode() if as_json else as_text(recall_view(report))
    if path == STANDARD_OUTPUT:
        click.echo(text, nl=False)
    else:
        files.write_text(path, text)
    if as_json or path != STANDARD_OUTPUT:
        show_blocks(open_console(stderr=True), conclusion(report))
    views.write(options, report)
    return report.exit_code


@command_with(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> int:
    """Record whether values are found as the right type, range and sensitivity.

    The subject is a gateway (--target-base-url), whose upstream must be http://127.0.0.1:8765/v1, or
    a scanner (--scanner-command). Nothing is graded: the exit code is 0 if the run was sound, else 2.
    """
    return _finish_evaluation(evaluation.evaluate(options), options, options.verbose)


def _finish_evaluation(evaluated: evaluation.Evaluated, options: ReportOptions, verbose: bool) -> int:
    try:
        views.write(options, evaluated.report)
    finally:
        show(open_console(), evaluate_view(evaluated.report, evaluated), verbose)
    return 0 if evaluated.report.sound else 2


@command_with(ClaimOptions)
def claim(options: ClaimOptions) -> int:
    """Make a publishable run that holds a gateway to its vendor's claim.

    It runs the cases of `selfcheck` for emails, social security numbers and cards. The outcome
    follows from the claim, the configuration and the measurements, and cannot be chosen.

    \b
    Exit codes: 0 all five checks passed; 1 they did not; 2 the run could not be made.
    """
    return _finish_claim(run_claim(options), options, options.verbose)


def _finish_claim(result: ClaimResult, options: ReportOptions, verbose: bool) -> int:
    report, checked = result
    view = claim_view(report, checked)
    try:
        views.write(options, report)
        view.add("Files", [Facts([("Report:", str(options.json_out or ""))])])
    finally:
        show(open_console(), view, verbose)
    # An unreachable gateway is a result, `inconclusive`. A capture that never started is not.
    unmade = not report.requests or INTERRUPTED in checked.problems
    return 0 if report.passed else 2 if unmade and not report.counts.leak else 1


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
        return _finish_claim(measurement.replay(traffic), options, options.verbose)
    if command == "evaluate":
        evaluated = evaluation.Evaluation.from_saved(recipe).replay(traffic)
        return _finish_evaluation(evaluated, options, options.verbose)
    if command == "recall":
        return _finish_recall(Recall.from_saved(recipe).replay(traffic).report, options)
    if command == "split":
        return _finish_split([Split.from_saved(recipe).replay(traffic)], options)
    raise LeaktapError(
        f"This leaktap cannot rescore the command that saved {file}.", "`mitmweb -nr` still opens the file."
    )
