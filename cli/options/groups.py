"""Every option of a check, in the groups that commands share. `option.py` explains a declaration."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from leaktap.cli.options.function import FunctionTarget
from leaktap.cli.options.option import Options, Section, changed
from leaktap.cli.options.values import (
    COMMAND,
    FUNCTION,
    GLOBS,
    HEADERS,
    HOSTS,
    LABEL,
    NAMES,
    OUTPUT_FILE,
    PORT,
    PUBLIC_URL,
    SWITCH,
    URL,
    VARIABLE,
    Choice,
    File,
    Number,
    Several,
    Text,
)
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.suites import SUITES
from leaktap.fixtures.suites.quick import MOST_REQUESTS
from leaktap.spec.capture import DEFAULT_HOST, DEFAULT_PORT, TOKEN_VARIABLE
from leaktap.spec.reports.check import SEVERITIES, Severity
from leaktap.spec.reports.ci import FailOn
from leaktap.spec.text import encodable
from leaktap.spec.verdict import ExitName

FILE_NAME = "leaktap.toml"
DEFAULT_MODEL = "conformance-model"

TARGET = Section("The gateway", "target")
CASES = Section("What to test")
CI = Section("Baselines and the reports' folder", "ci")
REPORTS = Section("Reports and the gate", rerun=False)
EXITS = Section("Logs, files and other hosts", "exits")
PACE = Section("Speed and timeouts", "target")
CAPTURE = Section("The capture, which plays the provider", "capture")
SECTIONS = (TARGET, CASES, CI, REPORTS, EXITS, PACE, CAPTURE)
"""In the order of the help, with the most used first."""


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Options):
    json_out: Path | None = REPORTS.option(None, OUTPUT_FILE, "Write the report as JSON.", common=True)
    html: Path | None = REPORTS.option(None, OUTPUT_FILE, "Write the report as one HTML page.", common=True)


@dataclass(frozen=True, kw_only=True)
class TrafficOptions:
    """How requests are sent and captured. The engine's `Settings` has these fields too."""

    block_statuses: tuple[int, ...] = TARGET.option(
        (),
        Several(Number("STATUS", 200, 599, whole=True), commas=True),
        "Statuses that the gateway refuses with. A 5xx is otherwise taken for a crash.",
        name="block_status",
    )
    ca_file: Path | None = TARGET.option(None, File(), "More certificates to trust, as PEM.")
    save_flows: Path | None = REPORTS.option(None, OUTPUT_FILE, "Save the traffic, for `rescore`.")
    concurrency: int = PACE.option(16, Number("N", 1, 1024, whole=True), "Requests in flight at once.")
    rate: float | None = PACE.option(None, Number("N"), "Send at most this many requests a second.")
    timeout: float = PACE.option(30.0, Number("S"), "The total deadline of one case.", name="timeout_seconds")
    settle: float = PACE.option(
        0.3, Number("S", 0, 3600), "How long to listen for late upstream requests.", name="settle_seconds"
    )
    capture_host: str = CAPTURE.option(DEFAULT_HOST, Text("HOST"), "Where the capture listens.")
    capture_port: int = CAPTURE.option(DEFAULT_PORT, PORT, "Its port.")
    public_url: str = CAPTURE.option(
        "",
        PUBLIC_URL,
        "Its base URL through a tunnel. This needs a token.",
        name="capture_public_url",
        variable="CONFORMANCE_CAPTURE_PUBLIC_URL",
    )
    capture_token: str = CAPTURE.option(
        "",
        Text("TOKEN"),
        "What the gateway must send as its provider key. The variable wins over the flag.",
        variable=TOKEN_VARIABLE,
        secret=True,
    )
    capture_cert: Path | None = CAPTURE.option(None, File(), "Its TLS chain, as PEM.")
    capture_key: Path | None = CAPTURE.option(
        None, File(), "The chain's key, if that has a file of its own.", key="key_file"
    )
    capture_ca_dir: Path | None = CAPTURE.option(
        None, File("DIR"), "Keep its own certificate authority here, for a gateway to trust."
    )
    attach: bool = CAPTURE.option(False, SWITCH, "Use the mitmdump or mitmweb that is on --capture-port.")
    # mitmweb stays up until Ctrl-C, which a Python call or a pipeline must not wait for.
    web: bool = CAPTURE.option(
        False, SWITCH, "Show the traffic in mitmweb, until Ctrl-C.", key=None, rerun=False, keyword=False
    )
    web_port: int = CAPTURE.option(8081, PORT, "The port of its page.", key=None, rerun=False, keyword=False)


@dataclass(frozen=True, kw_only=True)
class TargetOptions(Options):
    target_base_url: str = TARGET.option(
        "",
        URL,
        "The gateway's base URL, usually ending in /v1; or capture://self for no gateway.",
        common=True,
    )
    target_api_key: str = TARGET.option(
        "",
        Text("KEY"),
        "The gateway's key. The variable keeps it out of process lists.",
        variable="CONFORMANCE_TARGET_API_KEY",
        secret=True,
    )
    target_model: tuple[str, ...] = TARGET.option(
        (DEFAULT_MODEL,),
        Several(LABEL),
        "The model to ask for. A check gives each further one a short pass.",
        common=True,
    )
    target_header: tuple[tuple[str, str], ...] = TARGET.option(
        (),
        HEADERS,
        "A header to send, besides those on the lines of the variable.",
        key="headers",
        variable="CONFORMANCE_TARGET_HEADERS",
        rerun=False,
    )


@dataclass(frozen=True, kw_only=True)
class RunOptions(ReportOptions, TrafficOptions, TargetOptions):
    """The options of every command that measures something."""

    seed: str = CASES.option(
        "", Text(convert=encodable), "Replay a run's values. Without it they are random.", rerun=False
    )


@dataclass(frozen=True, kw_only=True)
class ExitSettings:
    """How to start the gateway, which of its other exits to watch, and how to reach its detector.

    `tell` shows the operator the proxy's variables.
    """

    start_command: str = TARGET.option("", COMMAND, "A shell command that runs the gateway.", common=True)
    upstream_env: str = TARGET.option(
        "", VARIABLE, "The variable from which it reads its upstream base URL.", common=True
    )
    readiness_timeout: float = PACE.option(60.0, Number("S"), "How long the gateway may take to start.")
    no_seal: bool = EXITS.option(False, SWITCH, "Start the gateway without a seal around it.")
    intercept: bool = EXITS.option(False, SWITCH, "Be its HTTP(S) proxy, and answer for every other host.")
    trusted: tuple[str, ...] = EXITS.option(
        (),
        HOSTS,
        "Hosts that may see values, such as a detector. Each may have a port.",
        name="trust_host",
        key="trust_hosts",
    )
    output: bool = EXITS.option(
        False, SWITCH, "Scan what the started gateway prints, as is the default.", name="watch_output"
    )
    paths: tuple[Path, ...] = EXITS.option(
        (),
        Several(File("PATH")),
        "Scan what is written to a file, a folder or a SQLite database. It may be a glob.",
        name="watch",
    )
    commands: tuple[str, ...] = EXITS.option(
        (),
        Several(Text("COMMAND", required=True)),
        "Scan what a command prints, such as `docker logs gateway`.",
        name="watch_command",
        key="watch_commands",
    )
    flush: float | None = EXITS.option(
        None,
        Number("S", 0, 3600),
        "Wait this long for late logs and telemetry, and not 22 s.",
        name="flush_seconds",
    )
    detector_url: str = EXITS.option(
        "", Text("URL", required=True), "The gateway's real detector, which leaktap makes fail on cue."
    )
    detector_port: int = EXITS.option(
        0, Number("PORT", 1, 65535, whole=True), "Where to relay it. Point the gateway at this port."
    )
    tell: Callable[[str], None] = lambda text: None
    any_leak_fails: bool = False
    """Nothing can excuse a leak, so a run that has found one need not wait long for more."""

    @property
    def watched(self) -> list[ExitName]:
        asked = {ExitName.HOST: self.intercept, ExitName.OUTPUT: self.commands, ExitName.FILE: self.paths}
        return [name for name, wanted in asked.items() if wanted or self.start_command]

    @property
    def unproxied(self) -> list[str]:
        """The hosts that the gateway reaches directly. The detector's relay is on loopback."""
        relay = ("127.0.0.1", "localhost") if self.detector_url else ()
        return list(dict.fromkeys([*self.trusted, *relay]))


@dataclass(frozen=True, kw_only=True)
class GatewayOptions(ExitSettings, RunOptions):
    """The options of a command that can start its target. `function` is a target that is a function."""

    target_python: str = TARGET.option(
        "",
        FUNCTION,
        "Check a Python function instead. It is called as function(request, base_url).",
        common=True,
    )
    other_api_key: str = TARGET.option(
        "",
        Text("KEY", required=True),
        "A second caller's key, to check that callers are kept apart.",
        variable="LEAKTAP_OTHER_API_KEY",
        secret=True,
    )
    function: FunctionTarget | None = None


@dataclass(frozen=True, kw_only=True)
class ValueOptions(Options):
    values: str | None = CASES.option(
        None,
        Choice("reserved", "realistic"),
        "Plant values that belong to nobody (the default), or ones that could have been issued.",
    )


@dataclass(frozen=True, kw_only=True)
class CaseOptions(ValueOptions):
    """The options that choose a check's cases."""

    kinds: tuple[str, ...] = CASES.option(
        (),
        NAMES,
        "The kinds of value to plant, or the groups all, people and national_ids. "
        f"By default: {', '.join(kind.name for kind in CHECK_KINDS)}.",
        common=True,
    )
    duty: str = CASES.option(
        "restore", Choice("restore", "anonymize"), "Whether the caller's values must come back.", common=True
    )
    no_blocks: bool = CASES.option(False, SWITCH, "Fail a refusal, for a gateway that is meant to mask.")
    quick: bool = CASES.option(
        False,
        SWITCH,
        f"Give a verdict in at most {MOST_REQUESTS} requests, on fewer cases.",
        rerun=False,
        common=True,
    )
    thorough: bool = CASES.option(
        False, SWITCH, "Run every combination of conditions, not just every pair.", rerun=False
    )
    only: tuple[str, ...] = CASES.option((), GLOBS, "Run only these cases.", rerun=False, common=True)
    skip: tuple[str, ...] = CASES.option((), GLOBS, "Leave out these cases.")
    suite: tuple[str, ...] = CASES.option((), NAMES, f"The suites to run: {', '.join(SUITES)}.", key="suites")
    requests: Path | None = CASES.option(
        None, File(), "Also plant values in your application's requests: HAR, JSON Lines or a mitmproxy dump."
    )
    locale: tuple[str, ...] = CASES.option(
        (),
        NAMES,
        "The languages of names, addresses and dates: en, de, es, fr, pt, ru, zh, ar or all.",
    )
    profile: str = CASES.option(
        "pii-secrets-v1", Choice("pii-v1", "pii-secrets-v1"), "pii-v1 leaves out credentials."
    )
    no_credentials: bool = CASES.option(False, SWITCH, "The same as --profile pii-v1.")
    iterations: int = CASES.option(
        1, Number("N", 1, 1000, whole=True), "Run each case N times, with fresh values.", rerun=False
    )
    route: tuple[str, ...] = TARGET.option(
        (),
        Several(Text("NAME[=URL]")),
        "Also test another API, such as gemini, bedrock, ollama or mcp, or give an API its own base URL.",
        key="routes",
    )


@dataclass(frozen=True, kw_only=True)
class ProjectOptions(CaseOptions):
    """A command with these options reads `leaktap.toml`."""

    config: Path | None = CASES.option(
        None,
        File(),
        f"Settings, custom kinds and accepted findings. By default ./{FILE_NAME}, if it exists.",
        key=None,
        variable="LEAKTAP_CONFIG",
    )


@dataclass(frozen=True, kw_only=True)
class VerboseOptions(Options):
    verbose: bool = REPORTS.option(
        False, SWITCH, "Also print every case and the whole matrix.", aliases=("-v",), common=True
    )


@dataclass(frozen=True, kw_only=True)
class GateOptions(VerboseOptions, ReportOptions):
    """Which of a check's causes fail the gate, and the files that describe them."""

    fail_severity: Severity = REPORTS.option(
        "low", Choice(*SEVERITIES), "Only causes this severe, or worse, fail the gate."
    )
    sarif: Path | None = REPORTS.option(None, OUTPUT_FILE, "Write the causes as SARIF 2.1.0.")
    repro_dir: Path | None = REPORTS.option(
        None, File("DIR"), "Write a script for each cause, which shows it without leaktap."
    )


@dataclass(frozen=True, kw_only=True)
class CheckOptions(GateOptions, ProjectOptions, GatewayOptions):
    """The options of `leaktap check`, `leaktap selfcheck` and `leaktap.check()`."""

    target_name: str = TARGET.option("", LABEL, "What the report calls the gateway.", rerun=False)
    target_version: str = TARGET.option("", LABEL, "Its version, for the report.", rerun=False)


@dataclass(frozen=True, kw_only=True)
class CiOptions(CheckOptions):
    seed: str = changed(RunOptions, "seed", default="gateway-ci-v1", help="Chooses the values.")
    suite: tuple[str, ...] = changed(CaseOptions, "suite", help="Suites to add to those that would run.")
    out: Path = CI.option(Path("pii-check"), File("DIR"), "An empty or new folder for the reports.")
    baseline_report: Path | None = CI.option(None, File(), "The current.json of an earlier run.")
    baseline_base_url: str = CI.option("", URL, "An earlier version, to measure first.")
    baseline_start_command: str = CI.option("", COMMAND, "A shell command that runs that version.")
    baseline_version: str = CI.option("baseline", LABEL, "What to call it.")
    fail_on: FailOn = CI.option(
        "any", Choice("any", "new"), "With new, failures that the baseline has too do not fail the gate."
    )
    startup_log: bool = CI.option(
        False, SWITCH, "Keep the gateway's output if it fails to start. That may hold secrets."
    )
