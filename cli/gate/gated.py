"""A whole check, from its options to its files and its gate.

`leaktap check`, `leaktap selfcheck` and `leaktap.check()` call `run_gated`, which prints nothing.
`leaktap ci` runs the same `PreparedCheck`, with a control and a baseline before it.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from leaktap.cli.causes.repro import is_repro, write_repros
from leaktap.cli.gate.gate import WeighedFinding, judge
from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.measurements.check.summary import Checked
from leaktap.cli.options import outputs
from leaktap.cli.options.groups import CheckOptions, CiOptions, GateOptions
from leaktap.cli.options.plan import check_plan
from leaktap.cli.options.rerun import rerun_command
from leaktap.cli.options.settings import Settings, gateway_settings
from leaktap.cli.report import html
from leaktap.cli.report.check import check_view
from leaktap.cli.report.gate import accepted_lines, add_gate
from leaktap.cli.report.sarif import write_sarif
from leaktap.cli.report.view import View
from leaktap.cli.targets.function.child import with_child
from leaktap.cli.targets.managed import Managed
from leaktap.spec import files
from leaktap.spec.errors import LeaktapError
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.reports.ci import Gate, GatedFinding
from leaktap.spec.text import encodable


class Gated(NamedTuple):
    """A check's result, and what the project's acceptances make of it."""

    checked: Checked
    gate: Gate
    findings: list[WeighedFinding]
    verbose: bool

    @property
    def report(self) -> CheckReport:
        """The report as files hold it, with the acceptances among its notes."""
        accepted = [f"Accepted: {line}" for line in accepted_lines(self.gate)]
        report = self.checked.report
        return structs.replace(report, notes=[*report.notes, *accepted, *self.gate.warnings])

    @property
    def view(self) -> View:
        """For the terminal. The gate shows only if it can differ from the verdict."""
        view = check_view(self.checked.report, self.checked)
        if self.gate.acceptances or self.gate.fail_severity != "low":
            add_gate(view, self.gate)
        return view


class PreparedCheck:
    """A check whose options have been found to fit together. Nothing has been started or written yet."""

    def __init__(self, options: CheckOptions, stop: Future[None] | None = None) -> None:
        self.options, path = options, options.file.path
        self.notes = [f"Settings were read from {encodable(str(path))}."] if path else []
        settings = with_child(gateway_settings(options, stop))
        self.plan = check_plan(options, self.notes.append)
        _ = self.plan.points  # This refuses a mistyped --only.
        if not (options.file.acceptances or options.fail_severity != "low" or isinstance(options, CiOptions)):
            settings = replace(settings, exits=replace(settings.exits, any_leak_fails=True))
        name, version, digests = options.target_name, options.target_version, outputs.digests(options)
        target = replace(settings.target, name=name, version=version, files=digests)
        self.settings = replace(settings, target=target)

    def run(self, gateway: Managed | None) -> Checked:
        # A rerun that names suites gains no others, so it must name them all.
        named = self.options.suite != self.options.file.values.get("suite", ())
        repeated = replace(self.options, suite=self.plan.suites) if named else self.options
        command = rerun_command(repeated, self.settings)
        checked = run_check(
            self.settings, self.plan, verbose=self.options.verbose, gateway=gateway, command=command
        )
        checked.report.notes += self.notes
        return checked


def managed(settings: Settings) -> Managed:
    """The gateway that these settings start. Without a start command it is only waited for."""
    exits = settings.exits
    return Managed(
        target=settings.target,
        command=exits.start_command,
        upstream_variable=exits.upstream_env,
        readiness_timeout=exits.readiness_timeout,
        quotes_failure=True,
    )


def gateway_of(settings: Settings) -> Managed | None:
    """A gateway that is to use the proxy is waited for: it can only start once it is told the variables."""
    exits = settings.exits
    if exits.upstream_env and not exits.start_command:
        raise LeaktapError("--upstream-env needs --start-command.", "It names a variable of that command.")
    return managed(settings) if exits.start_command or exits.intercept else None


def run_gated(
    options: CheckOptions, show: Callable[[Gated], None] = lambda _: None, stop: Future[None] | None = None
) -> Gated:
    """Run a check, and write the files that its options name.

    `show` gets the result even if a file cannot be written. A Python caller cancels `stop` to end the run.
    """
    check = PreparedCheck(options, stop)
    gateway = gateway_of(check.settings)
    prepare_files(options)
    return gate_and_write(check.run(gateway), options, show)


def gate_and_write(checked: Checked, options: GateOptions, show: Callable[[Gated], None]) -> Gated:
    """The end of a check, whether it was just run or was scored again from a flow file."""
    gate, findings = judge(checked, options.file.acceptances, fail_severity=options.fail_severity)
    gated = Gated(checked, gate, findings, options.verbose)
    try:
        html.write_files(options, gated.report, check_view)
        write_cause_files(options, checked, findings)
    finally:
        show(gated)
    return gated


def prepare_files(options: GateOptions) -> None:
    """Refuse, before anything is sent, a place that cannot take the reports or the repro scripts."""
    outputs.prepare(options)
    if folder := options.repro_dir:
        files.make_folder(folder, "--repro-dir")
        files.ensure_writable(folder / "cause-1.py")
        for path in folder.glob("cause-*.py"):
            if path.stem.removeprefix("cause-").isdigit() and not is_repro(path):
                raise LeaktapError(
                    f"--repro-dir would replace {path}, which leaktap did not write.",
                    "Choose another folder.",
                )


def write_cause_files(
    options: GateOptions, checked: Checked, findings: Iterable[WeighedFinding | GatedFinding]
) -> None:
    """`findings` is what the gate made of the report's."""
    if options.sarif:
        accepted = [one.accepted is not None for one in findings]
        write_sarif(options.sarif, checked.report, accepted, options.file.path)
    if options.repro_dir:
        write_repros(options.repro_dir, checked.report, checked.clusters, checked.witnesses)
