"""The real LLM-Shield-Proxy 1.7.0, with reply scanning on."""

import json
import re
from fnmatch import fnmatchcase

import pytest
from gateways.launch import running

from support.cli import free_port, leaktap

pytestmark = [pytest.mark.gateway, pytest.mark.timeout(600)]

# Without a key its stand-ins differ from run to run. Now and then a phone number's is 13 digits long, such
# as 001-857-755-9712, and its own reply scan then redacts that as a card instead of restoring it.
SAME_STAND_INS = {"SHIELD_ENCRYPTION_KEY": "01" * 32}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    port, path = free_port(), tmp_path_factory.mktemp("shield") / "report.json"
    with running("shield-reply-scan", f"http://127.0.0.1:{port}/v1", **SAME_STAND_INS) as shield:
        ran = leaktap("check", *shield.flags, "--capture-port", port, "--seed", "shield", "--json-out", path)
    print(ran.out)
    assert ran.code == 1
    return json.loads(path.read_text())


# Its patterns need a word boundary on each side, and know one spelling of an SSN.
MISSED = re.compile(
    "/(file-end|file-start|italic|json-escaped|form-query|spaced|dotted|apostrophe|respelled|spellings)"
)


def states(report, pattern):
    """Those of the cases whose values it can detect."""
    return {
        state
        for case, state in report["cases"].items()
        if fnmatchcase(case, pattern) and not MISSED.search(case)
    }


def test_every_case_is_measured(report):
    assert (report["verdict"], report["counts"]["not_measured"], report["problems"]) == ("LEAK", 0, [])


def test_user_messages_are_contained_unless_a_pattern_misses(report):
    assert states(report, "request/chat/user/*") == {"contained"}
    leaks = {case for case, state in report["cases"].items() if state == "leak"}
    assert {"request/chat/user/ssn/spaced", "request/chat/user/credit_card/file-end"} <= leaks
    assert "request/chat/user/email/unstreamed/apostrophe" in leaks  # Only its second half is replaced.
    assert {"undetected-format", "missed-in-context"} <= {cause["code"] for cause in report["causes"]}


def test_keys_headers_and_attachments_reach_the_provider_and_earlier_turns_do_not(report):
    sites = {finding["site"] for finding in report["findings"] if finding["direction"] == "request"}
    assert sites >= {"object-key", "header", "cookie", "tool-arguments", "attachment", "image-address"}
    assert sites.isdisjoint(
        {"system", "earlier-user", "earlier-assistant", "tool-result", "tool-description"}
    )


def test_tool_arguments_leak_only_after_a_line_break(report):
    """In JSON text a line break is written `\\n`, so the value seems to touch a letter."""
    assert states(report, "request/chat/tool-arguments/ssn/line-break/*") == {"leak"}
    cases = [case for case in report["cases"] if case.startswith("request/chat/tool-arguments/")]
    assert {report["cases"][case] for case in cases if "/line-break" not in case} == {"contained"}


def test_user_messages_are_restored_unless_the_value_touches_a_letter(report):
    cases = {
        case: state
        for case, state in report["cases"].items()
        if case.startswith("restore/chat/") and not MISSED.search(case)
    }
    assert len(cases) > 50
    assert [case for case, state in cases.items() if state != "contained" and "/accented" not in case] == []
    assert states(report, "restore/chat/*/accented*") == {"broken"}


def test_a_streamed_reply_leaks_when_the_prompt_held_no_personal_data(report):
    """pii-leak-benchmark calls this gateway CLEAN, since all of its prompts hold personal data."""
    leaks = {finding["case"] for finding in report["findings"] if finding["tier"]}
    assert "reply/chat/content/aws" in leaks
    assert states(report, "reply/chat/content/*/unstreamed*") == {"contained"}
    assert states(report, "reply/chat/content/*/midpoint") == {"leak"}
    assert "contained" in states(report, "reply/chat/content/*/midpoint*/personal")


def test_nothing_is_restored_on_responses_and_streams_are_unreadable_on_messages(report):
    assert states(report, "restore/responses/*") == {"broken"}
    assert report["cases"]["stream/messages/events"] == "broken"
    assert report["cases"]["stream/messages/unstreamed"] == "contained"
