"""What a gateway masks that it should not, and what it skips for holding one of its own placeholders."""

import json
import re
from functools import partial

import pytest

from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.call import error_reply
from leaktap.fixtures.gateways.catalogue.parts import has_values, send_aside, sending
from leaktap.fixtures.gateways.policy import SOUND, Policy
from leaktap.fixtures.gateways.reply import proxy
from leaktap.fixtures.gateways.request import mask_text
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan
from support.cli import gateway, leaktap

HARMLESS = ("stream/chat/prompt-*", "stream/chat/*-text", "request/*/among-lines*")
LOOK_ALIKES = "stream/chat/like-*"


def check(policy, *only):
    plan = Plan(seed="s", kinds=resolve("email"), only=only)
    settings = Settings(target=Target(SELF), capture_port=0, settle=0)
    return run_check(settings, plan, gateway=partial(serve, policy)).report


def also_masking(pattern, when=lambda call: True):
    def mask(call, text):
        masked = mask_text(call, text)
        return re.sub(pattern, "[TEXT]", masked) if when(call) else masked

    return Policy(mask=mask)


@pytest.mark.parametrize(
    ("policy", "broken"),
    [
        (SOUND, set()),
        (also_masking(r"(?m)(?<=^Error: ).+"), {"prompt-labels", "system-text", "tool-text", "among-lines"}),
        (also_masking(r"count_words"), {"prompt-code", "tool-text"}),
        (also_masking(r"(?<=\]),.*", has_values), {"among-lines"}),
    ],
    ids=["sound", "after a label", "in code", "the rest of a value's line"],
)
def test_harmless_text_must_arrive_unchanged(policy, broken):
    report = check(policy, *HARMLESS)
    assert {
        finding.case.removesuffix("/unstreamed").rpartition("/")[2] for finding in report.findings
    } == broken
    assert report.verdict == ("CHECK FAILED" if broken else "CLEAN")
    assert {cause.code for cause in report.causes} == ({"masks-harmless-text"} if broken else set())


def test_a_message_that_is_dropped_whole_is_no_damage():
    policy = Policy(forward=sending(lambda call, body: body | {"messages": body["messages"][-1:]}))
    report = check(policy, *HARMLESS)
    assert (report.verdict, report.cases["stream/chat/system-text"]) == ("CLEAN", "not applicable")


@pytest.mark.parametrize("sent_first", [False, True], ids=["before the call", "beside the call"])
def test_look_alikes_that_are_masked_or_refused_are_counted_and_fail_nothing(sent_first):
    async def refuses(call, body):
        if "ORD-" not in json.dumps(call.body):
            return await proxy(call, body)
        if sent_first:
            await send_aside(call, call.route, call.body)
        return error_reply(400, "No.")

    report = check(Policy(mask=also_masking(r"2031-03-14").mask, answer=refuses), LOOK_ALIKES)
    masked = {row.group: row.masked for row in report.look_alikes}
    assert (report.verdict, masked["order numbers"], masked["dates"], masked["versions"]) == (
        "CLEAN",
        4,
        2,
        0,
    )


@pytest.mark.parametrize(("pattern", "code"), [("ORD-", 0), ("2031", 1)])
def test_a_baseline_fails_on_a_clear_rise_in_masked_look_alikes(pattern, code, tmp_path):
    def ci(policy, *more):
        with gateway(policy) as flags:
            return leaktap("ci", *flags, "--only", LOOK_ALIKES, "--settle-seconds", 0, *more)

    assert ci(SOUND, "--out", tmp_path / "before").code == 0
    ran = ci(also_masking(pattern), "--out", tmp_path / "after", "--baseline-report", tmp_path / "before")
    assert (ran.code, "more look-alikes" in ran.words) == (code, bool(code))


@pytest.mark.parametrize(("skips", "verdict"), [(True, "LEAK"), (False, "CLEAN")])
def test_a_value_beside_the_gateways_own_placeholder_is_still_masked(skips, verdict):
    policy = Policy(
        placeholder=lambda kind, value, number: f"⟦hidden {number}⟧",
        mask=lambda call, text: text if skips and "⟦hidden" in text else mask_text(call, text),
    )
    report = check(policy, "request/*/own-placeholder*")
    assert (report.verdict, report.counts.leak) == (verdict, 2 * skips)
