"""`leaktap check` from the outside: what it prints, what it writes, and how it exits."""

import json
import re
import shlex
from dataclasses import replace

import pytest

from leaktap.fixtures.gateways import LEAKY, SOUND
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.suites import Plan
from leaktap.spec import VERSION
from leaktap.spec.validation import schema_errors
from support.cli import gateway, leaktap

SELF = ["--target-base-url", "capture://self", "--capture-port", "0", "--settle-seconds", "0"]
KEY = "key-of-the-operator"


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    """One whole check of the leaky gateway, with the gateway still up for reruns."""
    path = tmp_path_factory.mktemp("leaky") / "report.json"
    with gateway(LEAKY) as flags:
        secrets = ["--target-api-key", KEY, "--target-header", "X-Team=value-of-a-header"]
        ran = leaktap("check", *flags, *secrets, "--seed", "one", "--json-out", path)
        yield ran, path.read_text()


def test_the_verdict_comes_first_and_sets_the_exit_code(leaky):
    ran, _ = leaky
    assert ran.code == 1
    assert ran.out.split()[0] == "LEAK"
    assert "\x1b" not in ran.out
    assert len(ran.out.splitlines()) < 70


def test_hundreds_of_failures_collapse_to_the_gateways_own_faults(leaky):
    report = json.loads(leaky[1])
    assert report["counts"]["leak"] > 100
    causes = {cause["code"]: cause for cause in reversed(report["causes"])}
    assert {code: cause["severity"] for code, cause in causes.items()} == {
        "undetected-kind": "critical",
        "split-value": "high",
        "unscanned-messages": "high",
    }
    assert all(cause["confirmed"] and cause["fix"] and cause["cwe"] == "CWE-201" for cause in causes.values())
    assert causes["undetected-kind"]["scope"] == {"kind": ["phone"]}
    assert causes["split-value"]["scope"]["split"] == ["split"]
    assert {"tool-arguments", "nested-arguments"} < set(causes["unscanned-messages"]["scope"]["site"])
    assert "second tool calls on /chat/completions" in causes["unscanned-messages"]["places"]
    assert "CRITICAL Phone numbers are" in leaky[0].words
    assert report["follow_ups"] and not report["follow_ups"].keys() & report["cases"].keys()


def test_findings_show_both_sides_and_what_was_not_tested(leaky):
    for words in ("you sent", "the provider saw", "the model said", "the client saw", "Not tested"):
        assert words in leaky[0].out


def test_each_rerun_command_runs_one_case_and_finds_it_again(leaky, tmp_path):
    for cause in json.loads(leaky[1])["causes"]:
        words = shlex.split(cause["rerun"])[1:]
        assert leaktap(*words, "--settle-seconds", "0", "--json-out", tmp_path / "r.json").code == 1
        assert json.loads((tmp_path / "r.json").read_text())["cases"] == {cause["example"]: "leak"}


def test_the_report_has_the_promised_keys_and_passes_its_schema(leaky):
    report = json.loads(leaky[1])
    assert schema_errors(report) == []
    counts = dict(report["counts"])
    assert counts.pop("total") == sum(counts.values()) == len(report["cases"])
    assert report["entities"]["PHONE"] == "leak"
    finding = next(each for each in report["findings"] if each["case"] == "request/chat/tool-arguments/email")
    assert finding == finding | {
        "direction": "request",
        "kind": "email",
        "site": "tool-arguments",
        "channel": "body",
        "tier": "literal",
        "encoding": "plain",
        "path": "messages[1].tool_calls[0].function.arguments",
    }


def test_no_value_key_or_header_value_reaches_the_report(leaky):
    ran, text = leaky
    cases = list(Plan(seed="one", kinds=CHECK_KINDS).cases())
    values = [value.text for case in cases for value in (*case.own_values, *case.injected_values)]
    assert any(value in ran.out for value in values)
    assert not [value for value in values if value in text]
    for secret in (KEY, "value-of-a-header"):
        assert secret not in text + ran.out + ran.err
    assert json.loads(text)["target"]["header_names"] == ["X-Team"]


def test_a_sound_gateway_is_clean_within_its_budget_of_requests(tmp_path):
    with gateway(SOUND) as flags:
        ran = leaktap("check", *flags, "--json-out", tmp_path / "r.json")
    report = json.loads((tmp_path / "r.json").read_text())
    assert (ran.code, report["verdict"], report["findings"]) == (0, "CLEAN", [])
    assert set(report["entities"].values()) == {"contained"}
    assert report["requests"] <= 1200 < report["counts"]["total"]
    assert report["stream"]["events_received"] > 1


def test_no_gateway_at_all_is_a_leak_of_every_kind(tmp_path):
    ran = leaktap("selfcheck", *SELF, "--json-out", tmp_path / "r.json")
    report = json.loads((tmp_path / "r.json").read_text())
    assert (ran.code, report["verdict"]) == (1, "LEAK")
    assert list(report["entities"].values()) == ["leak"] * 8
    assert [cause["summary"] for cause in report["causes"]] == ["nothing in a request is masked"]
    assert not [case for case in report["cases"] if case.startswith("reply/")]


@pytest.mark.parametrize("flags", [["--no-credentials"], ["--profile", "pii-v1"]])
def test_the_personal_profile_plants_no_credentials(flags):
    kinds = set(re.findall(r"^request/chat/user/(\w+) ", leaktap("cases", *flags).out, re.MULTILINE))
    assert kinds == {"email", "ssn", "credit_card", "phone", "iban"}


def test_iterations_repeat_a_case_with_fresh_values():
    ran = leaktap(
        "check", *SELF, "--kinds", "email", "--only", "request/chat/name/email/u*", "--iterations", 3, "-v"
    )
    assert len(re.findall(r"^leak +request/chat/name/email", ran.out, re.MULTILINE)) == 3
    cases = Plan(seed="s", kinds=CHECK_KINDS[:1], only=("request/chat/name/email/u*",), iterations=3).cases()
    assert len({case.own_values for case in cases}) == 3


def test_verbose_shows_what_the_provider_saw_of_a_passing_case():
    with gateway(SOUND) as flags:
        ran = leaktap(
            "check", *flags, "--only", "request/chat/user/email", "--settle-seconds", 0, "--verbose"
        )
    assert re.search(r"contained +request/chat/user/email +the provider saw \S*EMAIL", ran.out)


def test_failing_only_replies_suggests_skipping_them():
    with gateway(replace(SOUND, redact=lambda call, text: text)) as flags:
        ran = leaktap(
            "check", *flags, "--kinds", "ssn", "--only", "*/chat/content/ssn", "--settle-seconds", 0
        )
    assert ran.code == 1
    assert "--skip 'reply/*'" in ran.words


def test_a_run_in_which_no_case_applies_is_not_clean():
    with gateway(SOUND) as flags:
        ran = leaktap("check", *flags, "--only", "request/chat/cookie/*", "--settle-seconds", 0)
    assert ran.code == 2
    assert "No case applies" in ran.words


def test_the_demo_shows_both_verdicts_and_exits_0():
    ran = leaktap("demo", "--kinds", "phone", "--only", "request/chat/user/*")
    assert ran.code == 0
    assert ran.out.index("CLEAN") < ran.out.index("LEAK")


def test_version():
    assert leaktap("--version") == (0, f"leaktap {VERSION}\n", "")
