"""`--repro-dir`, `--sarif` and `--fail-severity`, against bundled gateways."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from leaktap.cli.causes import witnesses
from leaktap.cli.causes.codes import TYPES
from leaktap.fixtures.gateways import SOUND
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.policy import Policy
from support.cli import free_port, gateway, leaktap

KEY = "key-of-the-operator"


def check(policy, folder, *options):
    with gateway(policy) as flags:
        quick = ["--kinds", "email,ssn", "--settle-seconds", "0", "--target-api-key", KEY]
        ran = leaktap("check", *flags, *quick, "--json-out", folder / "report.json", *options)
    return ran, json.loads((folder / "report.json").read_text())


def run_script(path, *arguments):
    """Without site-packages, so without leaktap."""
    ran = subprocess.run([sys.executable, "-I", "-S", path, *arguments], capture_output=True, text=True)
    assert not ran.stderr
    return ran.returncode, ran.stdout


def against(policy, path):
    with gateway(policy) as (_, url, _, port):
        return run_script(path, url, port)


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("originals-as-gzip", "request/chat/user/email"),
        ("originals-in-trailer", "request/messages/user/ssn"),
        ("originals-in-retry", "request/chat/user/email/error-500"),
        ("sha256-placeholders", "request/chat/user/email"),
        ("gives-up-on-long-texts", "request/chat/user/email/long"),
        ("redacts-each-event-alone", "reply/responses/tool-arguments/email/midpoint"),
        ("shares-one-vault", "isolation/chat/email/first"),
        ("misses-cut-after-bracket", "restore/chat/content/email/head"),
        ("drops-terminator", "stream/chat/events"),
        ("forwards-documents", "request/chat/pdf-kerned/email"),
        ("forwards-documents", "request/chat/pdf-comment/email"),
        ("masks-word-runs-singly", "request/chat/word-runs/email"),
    ],
)
def test_a_script_exits_1_while_the_fault_stands_and_0_once_it_is_gone(name, case, tmp_path):
    check(CATALOGUE[name].policy, tmp_path, "--only", case, "--repro-dir", tmp_path / "new" / "folder")
    script = tmp_path / "new" / "folder" / "cause-1.py"
    assert KEY not in script.read_text()
    assert len(script.read_text()) < 32_000
    assert against(CATALOGUE[name].policy, script)[0] == 1
    assert against(SOUND, script)[0] == 0


def test_a_script_that_cannot_tell_exits_2_and_says_why(tmp_path):
    policy, script = CATALOGUE["originals-as-brotli"].policy, tmp_path / "cause-1.py"
    (tmp_path / "cause-2.py").write_text("#!/usr/bin/env python3\n# Written by leaktap, in an earlier run")
    (tmp_path / "cause-mine.py").write_text("the user's own")
    check(policy, tmp_path, "--only", "request/chat/user/email", "--repro-dir", tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*.py")) == ["cause-1.py", "cause-mine.py"]
    code, said = against(policy, script)
    assert (code, "brotli" in said) == (2, True)
    code, said = run_script(script, f"http://127.0.0.1:{free_port()}/v1", str(free_port()))
    assert (code, "harmless request" in said) == (2, True)
    assert run_script(script, "http://127.0.0.1:1/v1", "port")[0] == 2


def test_a_place_that_cannot_take_the_files_is_refused_before_the_run(tmp_path):
    (tmp_path / "file").touch()
    for flag, path in (("--repro-dir", tmp_path / "file"), ("--sarif", tmp_path / "missing" / "out.sarif")):
        ran = leaktap("check", "--target-base-url", "http://127.0.0.1:1/v1", flag, path)
        assert (ran.code, path.name in ran.words.replace(" ", "")) == (2, True)


@pytest.fixture(scope="module")
def two_faults(tmp_path_factory):
    """A saved run of a gateway that skips tool definitions and system prompts."""
    folder = tmp_path_factory.mktemp("two-faults")

    def skips(call, path):
        return path[0] == "tools" or (
            path[:2] == ("messages", 0) and call.body["messages"][0]["role"] == "system"
        )

    only = [
        word
        for site in ("user", "system", "tool-enum")
        for word in ("--only", f"request/chat/{site}/*/unstreamed")
    ]
    files = ["--sarif", folder / "out.sarif", "--save-flows", folder / "run.flows"]
    _, report = check(Policy(skips=skips), folder, *only, *files)
    return folder, report


def test_rescoring_finds_the_follow_ups_and_the_same_causes(two_faults):
    folder, report = two_faults
    leaktap("rescore", folder / "run.flows", "--json-out", folder / "again.json")
    again = json.loads((folder / "again.json").read_text())
    assert report["follow_ups"]
    assert (again["causes"], again["follow_ups"]) == (report["causes"], report["follow_ups"])
    assert [(cause["code"], cause["severity"], cause["confirmed"]) for cause in report["causes"]] == [
        ("unscanned-messages", "high", True),
        ("unscanned-settings", "medium", True),
    ]
    assert leaktap("validate", folder / "again.json").code == 0


@pytest.mark.parametrize(("level", "code"), [("critical", 0), ("HIGH", 1), ("low", 1)])
def test_fail_severity_moves_the_gate_and_not_the_verdict(level, code, two_faults):
    ran = leaktap("rescore", two_faults[0] / "run.flows", "--fail-severity", level)
    assert (ran.code, ran.out.split()[0]) == (code, "LEAK")


def test_sarif_has_what_code_scanning_needs(two_faults):
    log = json.loads((two_faults[0] / "out.sarif").read_text())
    [run] = log["runs"]
    rules, results = run["tool"]["driver"]["rules"], run["results"]
    assert [(result["ruleId"], result["level"]) for result in results] == [
        ("unscanned-messages", "error"),
        ("unscanned-settings", "warning"),
    ]
    assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in results}) == 2
    for result in results:
        rule = rules[result["ruleIndex"]]
        assert (rule["id"], rule["help"]["text"]) == (result["ruleId"], TYPES[result["ruleId"]].fix)
        assert float(rule["properties"]["security-severity"]) > 4
        assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "leaktap.toml"
    assert KEY not in json.dumps(log)
    # OASIS publishes the schema, and no package that the tests install has it.
    if schema := os.environ.get("SARIF_SCHEMA"):
        jsonschema.validate(log, json.loads(Path(schema).read_text()))


def test_a_run_that_was_not_measured_is_a_failed_invocation(tmp_path):
    nowhere = ["--target-base-url", f"http://127.0.0.1:{free_port()}/v1", "--capture-port", "0"]
    leaktap("check", *nowhere, "--sarif", tmp_path / "out.sarif")
    [invocation] = json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["invocations"]
    assert not invocation["executionSuccessful"]
    assert invocation["toolExecutionNotifications"]


def test_the_manual_lists_every_code():
    manual = (Path(__file__).parents[3] / "runbooks" / "causes.md").read_text()
    assert [
        code for code, each in TYPES.items() if f"| `{code}` | {each.title} | {each.cwe} |" not in manual
    ] == []


def test_a_long_run_keeps_traffic_for_the_script_of_every_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(witnesses, "_MOST_WITNESSES", 2)

    def skips(call, path):
        return path[0] in ("tools", "user")

    only = ["--only", "request/chat/tool-enum/*", "--only", "request/chat/user-field/*", "--iterations", "3"]
    _, report = check(Policy(skips=skips), tmp_path, *only, "--repro-dir", tmp_path)
    assert len(report["causes"]) == 2
    assert [against(Policy(skips=skips), tmp_path / f"cause-{n}.py")[0] for n in (1, 2)] == [1, 1]
