"""`leaktap ci`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from leaktap.cli.commands.check import verbose_option
from leaktap.cli.commands.selfcheck import SELFCHECK_SUITES
from leaktap.cli.gate.cause_options import (
    cause_options,
    fail_severity,
    prepare_cause_files,
    write_cause_files,
)
from leaktap.cli.gate.pipeline import Pipeline, append_to_step_summary, prepare
from leaktap.cli.gate.report import Terms
from leaktap.cli.gate.terminal import print_gate
from leaktap.cli.measurements.check.terminal import print_check
from leaktap.cli.options import outputs
from leaktap.cli.options.exit_options import exit_options, managed_from, with_exits, with_opted_suites
from leaktap.cli.options.flags import (
    Options,
    plan_from,
    plan_options,
    settings_from,
    suites_named,
    target_options,
)
from leaktap.cli.options.option import configurable, mention
from leaktap.cli.options.settings import Target
from leaktap.cli.report import views
from leaktap.cli.report.console import open_console
from leaktap.cli.targets.managed import Managed
from leaktap.spec.errors import LeaktapError
from leaktap.spec.files import same_file
from leaktap.spec.observation import Problem
from leaktap.spec.text import encodable

_PATH = click.Path(path_type=Path, readable=False)
_CRASHED = Problem(
    "leaktap itself failed, so there is no verdict.", "See the job's log, and please report it."
)


@click.command("ci", context_settings={"show_default": True})
@click.option(
    "--startup-log", is_flag=True, help="Keep its output if it fails to start. That may hold secrets."
)
@click.option(
    "--out", type=_PATH, default="pii-check", metavar="DIR", help="An empty or new folder for reports."
)
@click.option("--target-version", default="current", metavar="NAME", help="What to call this gateway.")
@click.option("--baseline-report", type=_PATH, metavar="FILE", help="The current.json of an earlier run.")
@click.option("--baseline-base-url", metavar="URL", help="An earlier version, to measure first.")
@click.option("--baseline-start-command", metavar="COMMAND", help="A shell command that runs that version.")
@click.option("--baseline-version", default="baseline", metavar="NAME", help="What to call it.")
@click.option(
    "--fail-on",
    type=click.Choice(["any", "new"], case_sensitive=False),
    default="any",
    help="With new, failures that the baseline has too do not fail the gate.",
)
@target_options(defaults={"--seed": "gateway-ci-v1"})
@exit_options()
@plan_options()
@cause_options()
@verbose_option
@configurable
def command(**options: Any) -> int:
    """Start a gateway, check it against a baseline, and write CI reports.

    It runs what `selfcheck` runs, and --suite adds to that. The gateway finds the capture's URL in
    BENCHMARK_UPSTREAM_BASE_URL, and in the variable that --upstream-env names.

    \b
    Exit codes: 0 the gate passed; 1 a failure that is not excused; 2 not measured, or an error.
    """
    pipeline = _pipeline(options)

    prepare(pipeline.out)
    outputs.prepare(options)
    prepare_cause_files(options)
    try:
        checked = pipeline.measure()
    except Exception:
        pipeline.write(pipeline.unmeasured(_CRASHED))
        append_to_step_summary(pipeline.out)
        raise
    mention(options["config"], checked.report)
    console = open_console()
    try:
        report = pipeline.write(checked)
        warning = append_to_step_summary(pipeline.out)
        kept = not report.gate.passed and _renews_baseline(options)
        views.write({**options, "json_out": None} if kept else options, report)
        write_cause_files(options, checked, report.findings)
    finally:
        print_check(console, checked, options["verbose"])
    rows = [("Warning", warning)] if warning else []
    rows += [("Baseline", f"{options['json_out']} was left as it was, since the gate failed.")] * kept
    print_gate(console, report.gate, report.comparison, *rows, ("Reports", str(pipeline.out)))
    return report.gate.exit_code


def _pipeline(options: Options) -> Pipeline:
    settings, config = with_exits(settings_from(options), options), options["config"]
    suites = suites_named((*(config.suites or SELFCHECK_SUITES), *options["suite"]))
    plan = with_opted_suites(plan_from({**options, "suite": ()}, suites), settings)
    _ = plan.points  # A mistyped --only is refused before anything starts.

    gateway = _managed(options, settings.target, options["start_command"], "current")
    baseline = _baseline(options, settings.target)
    terms = Terms(
        kinds=plan.kinds,
        version=encodable(options["target_version"]),
        acceptances=config.acceptances,
        fail_on=options["fail_on"],
        fail_severity=fail_severity(options),
        baseline_version=encodable(options["baseline_version"]),
    )
    return Pipeline(
        settings=settings,
        plan=plan,
        terms=terms,
        out=options["out"],
        gateway=gateway,
        baseline=baseline,
        verbose=options["verbose"],
        config=config.path,
    )


def _baseline(options: Options, target: Target) -> Path | Managed | None:
    saved: Path | None = options["baseline_report"]
    url, start = options["baseline_base_url"], options["baseline_start_command"]
    if saved and url and _from_file("baseline_report") == _from_file("baseline_base_url"):
        raise LeaktapError(
            "There are two baselines.", "Keep one of --baseline-report and --baseline-base-url."
        )
    if start and not url:
        raise LeaktapError(
            "--baseline-start-command needs --baseline-base-url.", "Say where that version listens."
        )
    if url and (elsewhere := [name for name, address in target.routes if "://" in address]):
        raise LeaktapError(
            f"The route {elsewhere[0]} is on a host or port of its own, so the baseline has no URL for it.",
            "Measure the baseline in a run of its own, and pass --baseline-report.",
        )
    if url and not (saved and _from_file("baseline_base_url")):
        return _managed(options, replace(target, function=None, url=url.strip()), start, "baseline")
    return saved


def _renews_baseline(options: Options) -> bool:
    """Whether --json-out names the baseline. Written after a failure, it would excuse that failure."""
    out, baseline = options["json_out"], options["baseline_report"]
    return bool(out and baseline) and (same_file(out, baseline) or same_file(out, baseline / "current.json"))


def _managed(options: Options, target: Target, start: str | None, label: str) -> Managed:
    log = options["out"] / f"{label}.gateway.log" if options["startup_log"] else None
    return managed_from(options, target, start, log)


def _from_file(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.DEFAULT_MAP
