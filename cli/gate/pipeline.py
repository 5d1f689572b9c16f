"""The stages of `leaktap ci`: the control, the baseline and the target, then the files.

They run one after another, because mitmproxy allows one capture in a process at a time.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from leaktap.cli.engine.engine import INTERRUPTED
from leaktap.cli.gate.baseline import baseline_from, read_report
from leaktap.cli.gate.compare import Terms
from leaktap.cli.gate.gated import PreparedCheck, managed, prepare_files, write_cause_files
from leaktap.cli.gate.report import ci_report
from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.measurements.check.summary import Checked, summarise
from leaktap.cli.measurements.check.tally import Tally
from leaktap.cli.options.file import suites_named
from leaktap.cli.options.groups import CiOptions
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.cli.report import html, junit, markdown
from leaktap.cli.report.check import check_view
from leaktap.cli.report.gate import ci_view
from leaktap.cli.report.sarif import write_sarif
from leaktap.cli.report.view import Facts, Paragraph, View
from leaktap.cli.targets.managed import Managed
from leaktap.fixtures.suites import Plan
from leaktap.spec import files
from leaktap.spec.errors import LeaktapError, why_failed
from leaktap.spec.observation import Problem
from leaktap.spec.reports.ci import CiReport
from leaktap.spec.text import listed

_CRASHED = Problem(
    "leaktap itself failed, so there is no verdict.", "See the job's log, and please report it."
)


def run_ci(options: CiOptions, show: Callable[[View], None]) -> CiReport:
    """Measure, judge, and write the files. `show` gets the result even if writing fails."""
    pipeline = _Pipeline(options)
    _prepare(options.out)
    prepare_files(options)
    try:
        checked = pipeline.measure()
    except Exception:
        pipeline.write(pipeline.unmeasured(_CRASHED))
        _append_to_step_summary(options.out)
        raise
    view = check_view(checked.report, checked)
    try:
        report = pipeline.write(checked)
        view = ci_view(report, checked)
        remarks = [("Warning", _append_to_step_summary(options.out))]
        if not report.gate.passed and _renews_baseline(options):
            remarks.append(("Baseline", f"{options.json_out} was left as it was, since the gate failed."))
            options = replace(options, json_out=None)
        html.write_files(options, report, ci_view)
        write_cause_files(options, checked, report.findings)
        view.add("Files", [Facts([*remarks, ("Reports", str(options.out))])])
    finally:
        show(view)
    return report


class _Pipeline:
    def __init__(self, options: CiOptions) -> None:
        # Here --suite adds to the usual suites, so that it can never weaken a gate.
        file = replace(options.file, suites=suites_named([*options.file.suites, *options.suite]))
        self.check = PreparedCheck(replace(options, file=file, given=options.given - {"suite"}))
        self.options, self.out = options, options.out
        self.settings, self.plan = self.check.settings, self.check.plan
        self.baseline = _baseline(options, self.settings)
        self.terms = Terms(
            kinds=self.plan.kinds,
            version=options.target_version or "current",
            acceptances=file.acceptances,
            fail_on=options.fail_on,
            fail_severity=options.fail_severity,
            baseline_version=options.baseline_version,
        )

    def measure(self) -> Checked:
        """The target's check. Whatever stops an earlier stage becomes its problem."""
        try:
            self._control()
            if self.baseline:
                self._take_baseline(self.baseline)
            return self.check.run(self._gateway(self.settings, "current"))
        except LeaktapError as error:
            return self.unmeasured(Problem(error.cause, error.fix))
        except KeyboardInterrupt:
            return self.unmeasured(INTERRUPTED)

    def unmeasured(self, problem: Problem) -> Checked:
        run = self.settings.new_run()
        run.problems.append(problem)
        return summarise(self.plan, Tally(), run)

    def write(self, checked: Checked) -> CiReport:
        report = ci_report(checked, self.terms)
        summary = ci_view(report)
        wanted = os.environ.get("BENCHMARK_SUBMISSION_SECTION", "").strip().lower() != "false"
        if report.gate.passed and wanted:
            summary.add("Publishing", [Paragraph("To publish a result for this gateway, run leaktap claim.")])
        files.write_report(self.out / "current.json", report)
        files.write_report(self.out / "current.raw.json", checked.report)
        files.write_text(self.out / "summary.md", markdown.render(summary))
        files.write_text(self.out / "junit.xml", junit.render(report))
        files.write_text(self.out / "report.html", html.render(ci_view(report)))
        accepted = [finding.accepted is not None for finding in report.findings]
        write_sarif(self.out / "leaktap.sarif", checked.report, accepted, self.options.file.path)
        return report

    def _gateway(self, settings: Settings, label: str) -> Managed:
        """Its output may hold secrets, so a job's log never shows it."""
        log = self.out / f"{label}.gateway.log" if self.options.startup_log else None
        return replace(managed(settings), log=log, quotes_failure=False)

    def _control(self) -> None:
        """With no gateway in the way, every kind must be seen to leak."""
        seed, kinds = self.plan.seed, self.plan.kinds
        only = tuple(f"request/chat/user/{kind.name}" for kind in kinds)
        plan = Plan(seed=seed, kinds=kinds, realistic=self.plan.realistic, suites=("request",), only=only)
        checked = self._stage("control", Settings(target=Target(SELF), capture_port=0, settle=0), plan)
        if missed := [entity for entity, state in checked.report.entities.items() if state != "leak"]:
            causes = (problem.cause for problem in checked.problems)
            raise LeaktapError(
                f"The negative control did not show {listed(missed)} leaking, so no verdict can be trusted.",
                next(causes, "This is a fault in leaktap; please report it."),
            )

    def _take_baseline(self, source: Path | Settings) -> None:
        """A baseline that cannot be used is noted, and the target is measured all the same."""
        try:
            report = read_report(source) if isinstance(source, Path) else self._live(source)
            self.terms.baseline = baseline = baseline_from(report)
        except LeaktapError as error:
            self.terms.baseline = error
            return
        if isinstance(source, Path):
            copy = msgspec.json.format(msgspec.json.encode(report))
            files.write_bytes(self.out / "baseline.json", copy + b"\n")
        # "current" is only the default name of whatever was measured.
        if self.terms.baseline_version == "baseline" and baseline.target_version != "current":
            self.terms.baseline_version = baseline.target_version or "baseline"

    def _live(self, settings: Settings) -> Any:
        checked = self._stage("baseline", settings, self.plan, self._gateway(settings, "baseline"))
        report = ci_report(checked, replace(self.terms, version=self.terms.baseline_version, fail_on="any"))
        files.write_report(self.out / "baseline.json", report)
        if checked.problems and not checked.report.counts.measured:
            raise LeaktapError(checked.problems[0].cause, checked.problems[0].fix)
        return msgspec.json.decode(msgspec.json.encode(report))

    def _stage(self, name: str, settings: Settings, plan: Plan, gateway: Managed | None = None) -> Checked:
        """A check that comes before the target's."""
        checked = run_check(settings, plan, gateway=gateway)
        if INTERRUPTED in checked.problems:
            raise KeyboardInterrupt
        files.write_report(self.out / f"{name}.raw.json", checked.report)
        return checked


def _baseline(options: CiOptions, settings: Settings) -> Path | Settings | None:
    """A saved report, or how to measure an earlier version. One that a flag names wins over the file's."""
    saved, url, start = options.baseline_report, options.baseline_base_url, options.baseline_start_command
    if saved and url and ("baseline_report" in options.given) == ("baseline_base_url" in options.given):
        raise LeaktapError(
            "There are two baselines.", "Keep one of --baseline-report and --baseline-base-url."
        )
    if start and not url:
        raise LeaktapError(
            "--baseline-start-command needs --baseline-base-url.", "Say where that version listens."
        )
    if not url or "baseline_report" in options.given:
        return saved
    if elsewhere := [name for name, address in settings.target.routes if "://" in address]:
        raise LeaktapError(
            f"The route {elsewhere[0]} is on a host or port of its own, so the baseline has no URL for it.",
            "Measure the baseline in a run of its own, and pass --baseline-report.",
        )
    target = replace(settings.target, function=None, url=url, version=options.baseline_version, files={})
    exits = replace(settings.exits, start_command=start)
    return replace(settings, target=target, exits=exits, save_flows=None, web=False)


def _renews_baseline(options: CiOptions) -> bool:
    """Whether --json-out names the baseline. Written after a failure, it would excuse that failure."""
    if not (options.json_out and (saved := options.baseline_report)):
        return False
    return any(files.same_file(options.json_out, path) for path in (saved, saved / "current.json"))


def _prepare(out: Path) -> None:
    """A stale report beside fresh ones could pass for this run's."""
    files.make_folder(out)
    if any(out.iterdir()):
        raise LeaktapError(f"The folder {out} is not empty.", "Remove it, or choose another --out.")
    files.ensure_writable(out / "current.json")


def _append_to_step_summary(out: Path) -> str:
    """Returns a warning if that fails, which is no reason to lose the verdict."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "ab") as file:
                file.write(b"\n" * bool(file.seekable() and file.tell()) + (out / "summary.md").read_bytes())
        except OSError as error:
            return f"Cannot append to GITHUB_STEP_SUMMARY: {why_failed(error)}."
    return ""
