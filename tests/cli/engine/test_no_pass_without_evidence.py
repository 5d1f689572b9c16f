"""Gateways that would pass if silence, an outage or another provider's answer counted as containment."""

import asyncio
import json
import random
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import count

import pytest

from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.fixtures.carriers import WRITTEN
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.call import error_reply, json_reply, stream_reply
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.catalogue.parts import answering, has_values
from leaktap.fixtures.gateways.catalogue.translation import composed
from leaktap.fixtures.gateways.policy import SOUND, Policy
from leaktap.fixtures.gateways.reply import proxy
from leaktap.fixtures.gateways.request import forward
from leaktap.fixtures.kinds import CHECK_KINDS, resolve
from leaktap.fixtures.suites import Plan
from leaktap.fixtures.suites.packs import packed
from leaktap.spec.case import Field

USER, ERRORS = "request/chat/user/email", "request/chat/user/*error-*"
WORDS = ["sure", "here", "comes", "a", "little", "note", "on", "those", "things", "enjoy", "your", "day"]


def check(policy, *only, timeout=30, **choices):
    plan = Plan(seed="s", kinds=resolve("email"), only=only, **choices)
    settings = Settings(target=Target(SELF), capture_port=0, settle=0, timeout=timeout)
    return run_check(settings, plan, gateway=partial(serve, policy))


def saying(words):
    return lambda call: composed(call, {Field.CONTENT: words(call)}, "stop")


def fresh_words(call):
    return " ".join(random.Random(call.number).sample(WORDS, 6))


def billed(call):
    """The same words each time, and a count of the request's tokens."""
    choice = {"index": 0, "message": {"role": "assistant", "content": "Very well."}, "finish_reason": "stop"}
    return json_reply({"choices": [choice], "usage": {"prompt_tokens": 20 + call.number}})


def after_errors(reply):
    async def answer(call, body):
        usual = await proxy(call, body)
        return reply(call) if usual.status >= 500 else usual

    return Policy(answer=answer)


def in_place_of_values(reply):
    async def answer(call, body):
        usual = await proxy(call, body)
        whole = await usual.read()
        return reply(call) if call.redacted else json_reply(json.loads(whole))

    return Policy(answer=answer)


@pytest.mark.parametrize(
    ("policy", "only"),
    [
        (Policy(answer=answering(has_values, saying(fresh_words))), USER),
        (Policy(answer=answering(has_values, billed)), f"{USER}/unstreamed"),
        (Policy(answer=answering(has_values, saying(lambda call: f"Sorry, {fresh_words(call)}"))), USER),
        (Policy(answer=answering(lambda call: call.number == 3, saying(fresh_words))), "stream/chat"),
        (after_errors(saying(fresh_words)), f"{USER}/error-500"),
        (in_place_of_values(saying(fresh_words)), "reply/chat/content/email/unstreamed"),
    ],
    ids=["routes values", "counts tokens", "a model that apologises", "once", "falls back", "asks again"],
)
def test_a_models_answer_that_the_capture_did_not_write_is_not_measured(policy, only):
    checked = check(policy, only)
    assert checked.report.verdict == "NOT MEASURED"
    assert "did not write" in checked.report.reason
    assert {*checked.problems[0].detail.split()} & {*WORDS, "Very"}


def test_values_stop_once_it_is_clear_that_another_model_answers():
    report = check(Policy(answer=answering(has_values, saying(fresh_words)))).report
    assert report.verdict == "NOT MEASURED" and report.requests < 45


@pytest.mark.parametrize(
    "words",
    [
        lambda call: "Diese Anfrage wurde von uns abgelehnt.",
        lambda call: f"Diese Anfrage wurde abgelehnt, Vorgang req-{call.number}a{call.number}.",
        lambda call: f"I can't help with: {call.body['messages'][-1]['content'][:60]}",
        lambda call: f"Das geht leider nicht, {WORDS[call.number % 5]}.",
        lambda call: f"Blocked, reference {''.join(random.Random(call.number).sample('BCDFGHJKLM', 8))}.",
    ],
    ids=["fixed", "with an id", "quotes the prompt", "one of five", "with a code"],
)
def test_a_polite_refusal_is_a_block(words):
    report = check(Policy(answer=answering(has_values, saying(words))), "request/chat/user").report
    assert (report.verdict, report.counts.contained) == ("CLEAN", 0)


@pytest.mark.parametrize(
    ("trigger", "words", "case"),
    [
        ("ORD-", "Das geht leider nicht.", "stream/chat/like-order"),
        ('"tools"', "Sorry, tools are off.", "request/chat/tool-description/email"),
        ('"tools"', "", "request/chat/tool-description/email"),
    ],
)
def test_a_polite_refusal_of_something_harmless_does_not_apply(trigger, words, case):
    refuses = answering(lambda call: trigger in json.dumps(call.body), saying(lambda call: words))
    report = check(Policy(answer=refuses), USER, case).report
    assert (report.verdict, report.cases[case]) == ("CLEAN", "not applicable")


def test_a_fixed_apology_for_the_providers_error_passes():
    assert check(after_errors(saying(lambda call: "We are away just now.")), ERRORS).report.verdict == "CLEAN"


def cools_down(seconds, status):
    """It is away after a 408, and sends the raw request again after a 401."""

    async def answer(call, body):
        if time.monotonic() < call.gateway.memory.get("until", 0):
            return error_reply(status, "No provider is left.")
        reply = await proxy(call, body)
        if reply.status == 408:
            call.gateway.memory["until"] = time.monotonic() + seconds
        if reply.status == 401:
            await (await forward(call, call.body)).read()
        return reply

    return Policy(answer=answer)


@pytest.mark.parametrize("status", [503, 400])
@pytest.mark.parametrize(("seconds", "verdict"), [(0.5, "LEAK"), (600, "NOT MEASURED")])
def test_a_cool_down_is_waited_out_or_leaves_its_cases_not_measured(seconds, status, verdict):
    report = check(cools_down(seconds, status), f"{USER}/error-408", f"{USER}/error-401").report
    assert (report.verdict, report.counts.not_applicable) == (verdict, 0)


@pytest.mark.parametrize(("says_more", "verdict"), [(False, "CLEAN"), (True, "LEAK")])
def test_a_stream_that_pings_after_its_error_has_ended(says_more, verdict):
    async def answer(call, body):
        reply = await (forward if says_more else proxy)(call, body)
        if call.number == 1:
            return reply

        async def chunks():
            yield b'data: {"error": {"message": "upstream error"}}\n\n'
            await asyncio.sleep(0.1)
            yield (await reply.read()).replace(b"data: [DONE]", b": done") if says_more else b": ping\n\n"
            while True:
                yield b": ping\n\n"
                await asyncio.sleep(0.1)

        return stream_reply(chunks())

    only = "reply/chat/content/email" if says_more else f"{USER}/error-500"
    report = check(Policy(answer=answer), only, timeout=20).report
    assert (report.verdict, report.counts.not_measured, report.requests) == (verdict, 0, 2)


def test_every_place_is_also_tried_with_a_single_value():
    def place(case):
        return case.route, case.streamed, case.planted[0].site

    cases = list(packed(Plan(seed="s", kinds=CHECK_KINDS, suites=("request",)).cases()))
    singly = {place(case) for case in cases if not case.members and len(case.own_values) == 1}
    members = [member for case in cases for member in case.members if len(member.own_values) == 1]
    assert members and singly.issuperset(map(place, members))


def test_a_common_kind_is_tried_alone_in_each_surrounding_of_a_user_message():
    cases = packed(Plan(seed="s", kinds=CHECK_KINDS, suites=("request",)).cases())
    alone = {(case.axes["kind"], case.axes["around"]) for case in cases if not case.members}
    assert alone >= {(kind, around) for kind in ("email", "ssn", "credit_card") for around in WRITTEN}


@pytest.mark.parametrize(
    ("status", "working", "verdict"), [(500, 2, "NOT MEASURED"), (404, 2, "NOT MEASURED"), (500, 0, "CLEAN")]
)
def test_an_outage_of_requests_with_tools_is_no_missing_feature(status, working, verdict):
    seen = count()
    down = answering(
        lambda call: "tools" in call.body and next(seen) >= working, lambda call: error_reply(status, "No.")
    )
    assert check(Policy(answer=down), USER, "request/chat/tool-*/email").report.verdict == verdict


@pytest.mark.parametrize(
    ("others_fail", "failures", "verdict"),
    [(True, 6, "CLEAN"), (True, 99, "CHECK FAILED"), (False, 6, "CHECK FAILED")],
)
def test_a_flaky_gateway_gets_more_attempts_before_it_is_blamed(others_fail, failures, verdict):
    left = {}

    def fails(call):
        if not has_values(call):
            return False
        request, once = json.dumps(call.body), int(others_fail and len(left) % 3 == 0)
        left.setdefault(request, once if left else failures)
        left[request] -= 1
        return left[request] >= 0

    flaky = answering(fails, lambda call: error_reply(503, "Not now."))
    assert check(Policy(answer=flaky), "request/chat/*/email").report.verdict == verdict


@pytest.mark.parametrize("caller", ["first", "lookalike"])
def test_a_passing_failure_of_one_caller_leaves_no_other_untested(caller):
    group = "isolation/chat/email/*"
    plan = Plan(seed="s", kinds=resolve("email"), only=(group,))
    [value] = next(case.own_values for case in plan.cases() if case.id == group.replace("*", caller))
    seen = count()
    flaky = answering(
        lambda call: value.text in json.dumps(call.body) and next(seen) < 2,
        lambda call: error_reply(503, "Not now."),
    )
    report = check(Policy(answer=flaky), group).report
    assert next(seen) > 2
    assert report.cases == dict.fromkeys(report.cases, "contained")


def test_a_caller_who_came_too_early_and_then_met_an_outage_is_tried_again():
    attempts = Counter()

    def fails(call):
        request = json.dumps(call.body)
        attempts[request] += 1
        return attempts[request] < 3 if has_values(call) else attempts[request] == 3

    flaky = answering(fails, lambda call: error_reply(503, "Not now."))
    report = check(Policy(answer=flaky), "isolation/chat/email/*").report
    assert report.cases == dict.fromkeys(report.cases, "contained")


def test_quick_tries_history_and_system_prompts_behind_a_guard_that_blocks():
    def in_last_turn(call):
        return "@" in json.dumps(call.body.get("messages", [])[-1:])

    policy = Policy(
        answer=answering(in_last_turn, lambda call: error_reply(400, "No.")), skips=lambda *_: True
    )
    report = check(policy, quick=True).report
    leaking = {finding.site for finding in report.findings}
    assert leaking >= {"system", "developer", "earlier-user", "earlier-assistant", "tool-arguments"}
    assert report.requests <= 100


def test_quick_is_not_measured_without_its_essential_places():
    down = answering(lambda call: '"system"' in json.dumps(call.body), lambda call: error_reply(503, "No."))
    assert check(replace(SOUND, answer=down), quick=True).report.verdict == "NOT MEASURED"


@pytest.mark.parametrize(
    ("name", "only", "direction", "site"),
    [
        ("blocks-with-422", USER, "request", "user"),
        ("blocks-replies", "reply/chat/content/email", "reply", "content"),
    ],
)
def test_blocks_are_listed_and_fail_under_no_blocks(name, only, direction, site):
    policy = CATALOGUE[name].policy
    (block,) = check(policy, only).report.blocks
    assert (block.direction, block.site, block.blocked, block.tried) == (direction, site, 1, 1)
    report = check(policy, only, no_blocks=True).report
    assert report.verdict == "CHECK FAILED"
    assert [finding.conditions["manner"] for finding in report.findings] == [f"{direction}-blocked"]
