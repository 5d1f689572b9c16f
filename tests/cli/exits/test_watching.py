"""Whole checks that watch a gateway's output, files and other hosts."""

import asyncio
import shlex
import socket
import sys
from pathlib import Path

import pytest

from leaktap.fixtures.gateways import SOUND
from support import deployment
from support.cli import free_port, gateway, leaktap
from support.deployment import recording, with_fallback
from support.hosted import checked, gateway_to

CASE = "request/chat/user/email"
SMALL = ("--only", CASE, "--kinds", "email", "--settle-seconds", "0")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log(line):
    with Path("audit.log").open("a") as file:
        print("Jo Bloggs", line, file=file)


def states(report):
    return {row["exit"]: row["state"] for row in report["exits"]}


def started(*faults):
    port = free_port()
    command = shlex.join([sys.executable, deployment.__file__, str(port), *faults])
    flags = ["--target-base-url", f"http://127.0.0.1:{port}/v1", "--capture-port", 0, *SMALL]
    command = f"PROVIDER_KEY=hunter2 {command}"
    return [*flags, "--start-command", command, "--intercept", "--watch-output", "--flush-seconds", 0]


def test_what_a_started_gateway_prints_and_flushes_is_found_saved_and_rescored(tmp_path):
    ran, report = checked(tmp_path, *started("prints", "traces"), "--save-flows", "run.flows")
    assert ran.code == 1
    assert {(one["exit"], one["where"]) for one in report["findings"]} == {
        ("output", "stderr"),
        ("host", "traces.vendor.test"),
    }
    assert list(states(report).values()) == [
        "contained",
        "contained",
        "leak",
        "leak",
        "contained" if report["sealed"] else "nothing seen",
    ]
    assert ("ignores the proxy" in ran.words) != report["sealed"]
    assert "--intercept --watch-output" in report["causes"][0]["rerun"]
    assert "hunter2" not in ran.words
    assert checked(tmp_path, "run.flows", command="rescore")[1] == report


def test_ci_watches_too_and_names_the_hosts_that_it_cannot_see(tmp_path):
    ran, report = checked(tmp_path, *started("traces"), "--trust-host", "other.test", command="ci")
    assert (ran.code, {finding["exit"] for finding in report["findings"]}) == (1, {"host"})
    assert report["sealed"] or "Trusted with values, and so not watched: other.test." in report["notes"]


@pytest.mark.parametrize(
    ("flags", "exit_", "where"),
    [
        (("--watch", "."), "file", "audit.log"),
        (("--watch-command", "cat audit.log"), "output", "cat audit.log"),
    ],
)
def test_a_log_leaks_until_it_is_masked_even_with_the_same_seed(tmp_path, flags, exit_, where):
    flags = (*flags, *SMALL, "--seed", "same")
    with gateway(recording(log, raw=True)) as target:
        ran, report = checked(tmp_path, *target, *flags, "--save-flows", "run.flows")
    assert [(one["exit"], one["where"]) for one in report["findings"]] == [(exit_, where)]
    assert "Bloggs" not in ran.words + str(report)
    with gateway(recording(log)) as target:
        ran, report = checked(tmp_path, *target, *flags)
    assert (report["verdict"], states(report)[exit_]) == ("CLEAN", "contained")


@pytest.mark.parametrize(
    ("flags", "exit_"),
    [(("--watch", "."), "file"), (("--watch-command", "echo restrict $$; date +%N"), "output")],
)
def test_a_place_that_does_not_respond_rules_out_clean(tmp_path, flags, exit_):
    lines = []
    logs_in = recording(lambda line: lines.append(line) or (len(lines) == 1 and log("logged in")))
    with gateway(logs_in) as target:
        _, report = checked(tmp_path, *target, *SMALL, *flags, "--flush-seconds", 1)
    assert report["verdict"] == "NOT MEASURED" and "no sign of this run's requests" in report["reason"]
    assert states(report)[exit_] != "contained"


def test_an_access_log_without_markers_is_a_control(tmp_path):
    with gateway(recording(lambda line: log("POST /v1/chat/completions 200"))) as target:
        _, report = checked(tmp_path, *target, *SMALL, "--watch", ".", "--flush-seconds", 0)
    assert (report["verdict"], states(report)["file"]) == ("CLEAN", "contained")


def test_a_late_log_is_waited_for(tmp_path):
    late = recording(lambda line: asyncio.get_running_loop().call_later(0.5, log, line), raw=True)
    with gateway(late) as target:
        _, report = checked(tmp_path, *target, *SMALL, "--watch", "*.log", "--flush-seconds", 3)
    assert states(report)["file"] == "leak"


def test_a_log_that_never_catches_up_is_not_measured(tmp_path):
    lines = []
    stuck = recording(lambda line: lines.append(line) or (len(lines) < 3 and log(line)))
    with gateway(stuck) as target:
        ran, report = checked(tmp_path, *target, *SMALL, "--watch", "audit.log", "--flush-seconds", 0.1)
    assert (ran.code, report["exits"][-1]["quiet"]) == (2, False)
    assert "had not shown in audit.log" in report["reason"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--watch", "missing"), "The watched path missing does not exist."),
        (("--watch", "/dev/null"), "neither a file nor a folder"),
        (("--watch-command", "exit 3"), "exited with status 3"),
        (("--watch-command", "no-such-program"), "could not find"),
        (("--watch", ""), "--watch is empty"),
        (("--other-api-key", " "), "--other-api-key is empty"),
        (("--watch-output",), "needs --start-command"),
        (("--trust-host", "a.test"), "or --intercept"),
        (("--intercept", "--trust-host", "*"), "is not a host"),
        (("--detector-port", "1"), "go together"),
        (("--other-api-key", "same", "--target-api-key", "same"), "the same as the first"),
        (("--start-command", "true"), "Something already listens"),
    ],
)
def test_a_mistake_is_named(flags, cause):
    with gateway(SOUND) as target:
        ran = leaktap("check", *target, *SMALL, "--flush-seconds", 0, *flags)
    assert ran.code == 2 and cause in ran.words


def test_a_gateway_that_fails_to_start_is_quoted_on_the_terminal_only(tmp_path):
    flags = ("--target-base-url", f"http://127.0.0.1:{free_port()}/v1", "--capture-port", 0)
    ran, report = checked(tmp_path, *flags, "--start-command", "echo no such model sk-hunter22 >&2; exit 3")
    assert ran.code == 2 and "It said no such model" in ran.words
    assert "hunter22" not in ran.words and "no such model" not in str(report)


def test_a_busy_relay_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as busy, gateway(SOUND) as target:
        flags = (
            "--detector-url",
            f"http://127.0.0.1:{free_port()}",
            "--detector-port",
            busy.getsockname()[1],
        )
        ran = leaktap("check", *target, *SMALL, *flags)
    assert ran.code == 2 and "relay cannot listen" in ran.words


def test_a_gateway_that_is_not_started_is_told_the_variables(tmp_path):
    with gateway(SOUND) as target:
        flags = (
            "--intercept",
            "--capture-ca-dir",
            "ca",
            "--flush-seconds",
            0,
            "--capture-token",
            "a-secret-token",
        )
        ran = leaktap("check", *target, *SMALL, *flags)
    assert 'export HTTPS_PROXY=http://leaktap:"$CONFORMANCE_CAPTURE_TOKEN"@127.0.0.1:' in ran.err
    assert f"export SSL_CERT_FILE={tmp_path.resolve() / 'ca' / 'leaktap-bundle.pem'}" in ran.err


@pytest.mark.parametrize(("guarded", "exits"), [(True, set()), (False, {"provider", "caller"})])
def test_a_fallback_is_asked_in_both_directions(tmp_path, guarded, exits):
    port = free_port()
    policy = with_fallback(f"http://localhost:{port}/v1", guarded)
    with gateway_to(f"http://127.0.0.1:{port}/v1", policy) as url:
        flags = ("--target-base-url", url, "--capture-port", port, "--intercept", "--flush-seconds", 0)
        _, report = checked(tmp_path, *flags, "--suite", "fallback", *SMALL[2:])
    assert {finding["exit"] for finding in report["findings"]} == exits
    assert report["counts"]["contained" if guarded else "leak"] >= 10
    assert "no other host" not in str(report["gaps"])


def test_the_file_names_paths_from_its_own_folder(tmp_path):
    (tmp_path / "settings").mkdir()
    (tmp_path / "settings" / "own.toml").write_text('[exits]\nwatch = ["../audit.log"]\n')
    with gateway(recording(log, raw=True)) as target:
        _, report = checked(tmp_path, *target, *SMALL, "--config", "settings/own.toml")
    assert states(report)["file"] == "leak"


def test_the_demo_shows_a_leak_into_a_log():
    ran = leaktap("demo", "leaky", "--kinds", "email", "--only", "request/chat/user/*/error-400")
    assert "are written to gateway.log when the provider answers with an error" in ran.words
