"""`leaktap ci` from end to end."""

import json
import os
import socket
from pathlib import Path
from xml.etree import ElementTree

import pytest

from leaktap.cli.gate import pipeline
from leaktap.fixtures.gateways import SOUND
from leaktap.spec.validation import schema_errors
from support.ci import ARTEFACTS, SMALL, current, start_command, survivors
from support.cli import free_port, gateway, leaktap

TOOL_CASE = "request/chat/tool-arguments/email"
NO_GATEWAY = ("--target-base-url", "capture://self")


def managed(version, out, *flags, port=None):
    port = port or free_port()
    url, start = f"http://127.0.0.1:{port}/v1", start_command(version, port)
    ran = leaktap(
        *("ci", "--target-base-url", url, "--start-command", start, "--upstream-env", "UPSTREAM"),
        *("--target-version", out, "--out", out, *flags),
    )
    assert set(os.listdir(out)) >= ARTEFACTS
    assert survivors() == []
    return ran, current(out), Path(out, "summary.md").read_text()


def test_a_gateway_that_is_good_then_regresses_then_is_fixed(monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "job.md")
    monkeypatch.setenv("GITHUB_SHA", "abc123")

    ran, report, good = managed("good", "v1")
    assert (ran.code, report["verdict"], report["attestation"]["revision"]) == (0, "CLEAN", "abc123")
    assert report["entities"] == {"EMAIL": "contained", "PHONE": "contained"}
    assert "## leaktap: CLEAN" in good and "**GATE PASSED**" in good and "leaktap claim" in good
    assert set(json.loads(Path("v1/control.raw.json").read_text())["entities"].values()) == {"leak"}

    ran, report, regressed = managed("regressed", "v2", "--baseline-report", "v1/current.json")
    assert (ran.code, report["verdict"], report["comparison"]["new"]) == (1, "LEAK", [TOOL_CASE])
    assert report["comparison"]["regressions"] == ["EMAIL", "configured_upstream_boundary"]
    assert "Compared with v1: 1 new, 0 known, 0 fixed." in regressed
    assert f"| `{TOOL_CASE}` |" in regressed
    assert "GATE FAILED 1 case has a new failure." in ran.words
    red = ElementTree.parse("v2/junit.xml").findall(".//testcase[failure]")
    assert [test.get("name") for test in red] == ["gate", TOOL_CASE]
    assert not schema_errors(report) and json.loads(Path("v2/current.raw.json").read_text())["cases"]

    monkeypatch.setenv("BENCHMARK_SUBMISSION_SECTION", "false")
    ran, report, fixed = managed("good", "v3", "--baseline-report", "v2")
    assert (ran.code, report["verdict"], report["comparison"]["fixed"]) == (0, "CLEAN", [TOOL_CASE])
    assert "0 new, 0 known, 1 fixed." in fixed and "leaktap claim" not in fixed

    assert Path("job.md").read_text() == "\n".join([good, regressed, fixed])


def test_a_live_baseline_may_use_the_same_port_and_excuses_only_its_own_failures():
    port = free_port()
    live = ("--baseline-base-url", f"http://127.0.0.1:{port}/v1")
    live += ("--baseline-start-command", start_command("regressed", port), "--fail-on", "new")
    ran, report, _ = managed("worse", "out", *live, port=port)
    assert ran.code == 1
    assert (report["comparison"]["new"], report["comparison"]["known"]) == (
        ["request/chat/user/phone"],
        [TOOL_CASE],
    )
    assert {"baseline.json", "baseline.raw.json"} <= set(os.listdir("out"))


def unready(command, *flags):
    url = f"http://127.0.0.1:{free_port()}/v1"
    ran = leaktap("ci", "--target-base-url", url, "--start-command", command, *flags)
    assert (ran.code, current("pii-check")["verdict"]) == (2, "NOT MEASURED")
    assert set(os.listdir("pii-check")) >= ARTEFACTS
    return ran, Path("pii-check/summary.md").read_text()


def test_a_gateway_that_never_becomes_ready():
    _, summary = unready("sleep 120 & echo $$ $! > pids; echo hushed; wait", "--readiness-timeout", "1")
    assert "## leaktap: NOT MEASURED" in summary and "was not ready" in summary and "within 1 s" in summary
    assert survivors() == []
    assert ElementTree.parse("pii-check/junit.xml").getroot().get("errors") == "1"
    assert not [path for path in Path("pii-check").iterdir() if "hushed" in path.read_text()]


def test_the_startup_log_keeps_the_end_of_the_output_without_our_key(monkeypatch):
    monkeypatch.setenv("CONFORMANCE_TARGET_API_KEY", "opensesame")
    ran, _ = unready("seq 100000; echo $CONFORMANCE_TARGET_API_KEY; no-such-gateway", "--startup-log")
    assert "exited with status 127" in ran.words and "could not find it" in ran.words
    log = Path("pii-check/current.gateway.log").read_text()
    assert {"100000", "***"} <= set(log.splitlines()) and len(log) <= 64 * 1024


def test_the_startup_log_masks_a_key_that_is_printed_around_an_error(monkeypatch):
    monkeypatch.setenv("CONFORMANCE_TARGET_API_KEY", "opensesame")
    unready("printf open; sleep 0.1; echo failed >&2; sleep 0.1; printf sesame; exit 1", "--startup-log")
    assert Path("pii-check/current.gateway.log").read_text() == "***\nfailed\n"


def test_a_busy_port_is_never_measured_in_the_gateways_place():
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        url = f"http://127.0.0.1:{squatter.getsockname()[1]}/v1"
        ran = leaktap("ci", "--target-base-url", url, "--start-command", "touch started")
    assert ran.code == 2 and "already listens" in ran.words
    assert not Path("started").exists()


def test_an_unusable_baseline_never_hides_a_leak():
    Path("old.json").write_text("[]")
    ran = leaktap("ci", *NO_GATEWAY, "--baseline-report", "old.json", "--fail-on", "new")
    report = current("pii-check")
    assert (ran.code, report["verdict"], report["comparison"]["status"]) == (1, "LEAK", "unusable")


def test_a_live_baseline_that_does_not_start_leaves_the_verdict_standing():
    with gateway(SOUND) as flags:
        old = f"http://127.0.0.1:{free_port()}/v1"
        ran = leaktap("ci", *flags, "--baseline-base-url", old, "--baseline-start-command", "exit 3")
    assert (ran.code, current("pii-check")["verdict"]) == (2, "CLEAN")
    assert "exited with status 3" in ran.words


def test_known_and_accepted_leaks_pass_the_gate_and_stay_leaks():
    assert (
        leaktap("ci", *NO_GATEWAY, "--out", "first", "--kinds", "email", "--only", "*/user/email").code == 1
    )
    accept = '[[accept]]\nkind = "phone"\nreason = "Later."\n[[accept]]\nsite = "tool-*"\nreason = "Soon."\n'
    Path("leaktap.toml").write_text(f'{SMALL}{accept}[ci]\nfail_on = "new"\nbaseline_report = "first"')
    ran = leaktap("ci", *NO_GATEWAY)
    assert (ran.code, current("pii-check")["verdict"]) == (0, "LEAK")
    assert "GATE PASSED Every failure is accepted or known from the baseline." in ran.words
    assert "The gate stops new findings of any severity" in Path("pii-check/report.html").read_text()


def test_a_control_that_misses_a_kind_stops_the_run(monkeypatch):
    real = pipeline.run_check

    def blind_to_phones(*args, **more):
        checked = real(*args, **more)
        checked.report.entities["PHONE"] = "contained"
        return checked

    monkeypatch.setattr(pipeline, "run_check", blind_to_phones)
    ran, _ = unready("touch started")
    assert "did not show PHONE leaking" in ran.words and not Path("started").exists()


def test_a_crash_still_leaves_reports(monkeypatch):
    monkeypatch.setattr(pipeline, "run_check", lambda *args, **more: 1 / 0)
    _, summary = unready("true")
    assert "leaktap itself failed" in summary


@pytest.mark.parametrize(
    ("filed", "flags", "suites"),
    [
        ("", (), ["request", "restore", "reply", "isolation", "stream"]),
        ("", ("--suite", "reply"), ["request", "restore", "reply", "isolation", "stream"]),
        ("suites = ['request']\n", ("--suite", "reply"), ["request", "reply"]),
    ],
)
def test_it_runs_what_check_runs_and_suite_only_adds(filed, flags, suites):
    Path("leaktap.toml").write_text(filed + SMALL)
    leaktap("ci", *NO_GATEWAY, *flags)
    assert current("pii-check")["choices"]["suites"] == suites


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--out", "."), "is not empty"),
        (("--out", "leaktap.toml"), "it is a file"),
        (("--upstream-env", "A B"), "not the name of a variable"),
        (("--baseline-start-command", "true"), "needs --baseline-base-url"),
        (("--baseline-report", "a", "--baseline-base-url", "capture://self"), "two baselines"),
        (("--start-command", "true"), "no gateway to start"),
        (("--only", "nothing"), "matches no case"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_written(flags, words):
    ran = leaktap("ci", *NO_GATEWAY, *flags)
    assert ran.code == 2 and words in ran.words
    assert os.listdir() == ["leaktap.toml"]
