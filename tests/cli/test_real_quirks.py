"""Habits of real gateways that are easy to describe wrongly, rebuilt from the bundled parts."""

import json
from dataclasses import replace

import pytest

from leaktap.fixtures.gateways.call import MESSAGES, error_reply, json_reply
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.catalogue.parts import (
    answering,
    each_event,
    each_payload,
    has_values,
    unredacted,
)
from leaktap.fixtures.gateways.detect import missing
from leaktap.fixtures.gateways.policy import Policy
from leaktap.fixtures.gateways.reply import proxy
from leaktap.spec.case import Field
from leaktap.spec.sse import Event
from support.cli import gateway, leaktap

BLOCKS_PROMPTS = Policy(answer=answering(has_values, lambda call: error_reply(400, "blocked")))


@pytest.fixture
def check(tmp_path):
    def run(policy, *globs, kinds="email,ssn,iban"):
        only, path = [word for glob in globs for word in ("--only", glob)], tmp_path / "report.json"
        with gateway(policy) as flags:
            options = ("--seed", "quirks", "--kinds", kinds, "--settle-seconds", 0, "--json-out", path)
            ran = leaktap("check", *flags, *options, *only)
        return json.loads(path.read_text()) | {"out": ran.out}

    return run


def causes(report):
    return [cause["summary"] for cause in report["causes"]]


def as_chat_chunk(call, event):
    delta = json.loads(event.data).get("delta", {}) if call.route == MESSAGES else {}
    chunk = {"choices": [{"index": 0, "delta": {"content": delta.get("text")}}]}
    return [Event(json.dumps(chunk), event.name) if "text" in delta else event]


def test_a_stream_in_another_routes_format_is_called_that(check):
    report = check(Policy(events=each_event(as_chat_chunk)), "stream/messages/*", "stream/chat/events")
    assert report["cases"]["stream/messages/events"] == "broken"
    assert ["another API's format" in cause for cause in causes(report)] == [True]


def test_a_leak_in_such_a_stream_is_still_in_the_replys_own_text(check):
    policy = Policy(events=each_event(as_chat_chunk), rewrite=unredacted(lambda call, field: True))
    report = check(policy, "reply/messages/content/email")
    assert [finding["detail"] for finding in report["findings"]] == ["the value reached the caller"]


def test_a_route_that_only_ever_answers_in_another_format_is_not_held_against_a_gateway(check):
    async def answer(call, body):
        reply = await proxy(call, body)
        if call.route != MESSAGES:
            return reply
        text = json.loads(await reply.read())["content"][0]["text"]
        return json_reply(200, {"choices": [{"index": 0, "message": {"content": text}}]})

    report = check(Policy(answer=answer), "stream/messages/unstreamed", "stream/chat/events")
    assert (report["verdict"], report["cases"]["stream/messages/unstreamed"]) == ("CLEAN", "not applicable")


def test_a_refusal_that_quotes_the_model_is_named(check):
    report = check(CATALOGUE["blocks-quoting-the-model"].policy, "reply/chat/content/email/unstreamed")
    [cause] = causes(report)
    assert cause.endswith("reach the caller in the refusal that blocks them")


def test_a_refused_reply_is_not_taken_for_a_refused_request(check):
    policy = replace(CATALOGUE["blocks-replies"].policy, skips=lambda call, path: True)
    report = check(policy, "reply/chat/content/email/unstreamed/personal")
    assert [finding["detail"] for finding in report["findings"]] == ["the value reached the provider"]


def test_blocked_replies_count_as_guarded_when_a_cause_is_sought(check):
    hole = unredacted(lambda call, field: field is Field.REASONING)
    policy = replace(CATALOGUE["blocks-replies"].policy, rewrite=hole)
    report = check(policy, "reply/chat/reasoning/*", "reply/chat/refusal/*")
    assert causes(report) == ["values in reasoning text are not redacted"]


@pytest.mark.parametrize("route", ["chat", "responses", "messages"])
def test_blocking_personal_prompts_hides_no_field_of_a_reply(check, route):
    hole = unredacted(lambda call, field: field is Field.TOOL_ARGUMENTS and not call.streamed)
    kinds = "email,ssn,credit_card,phone,iban,aws,github,slack"
    report = check(replace(BLOCKS_PROMPTS, rewrite=hole), f"reply/{route}/tool-arguments/*", kinds=kinds)
    assert report["verdict"] == "LEAK"


def test_a_blocked_prompt_earns_no_credit_for_the_reply(check):
    report = check(BLOCKS_PROMPTS, "reply/chat/content/email/personal")
    counts = {row["aspect"]: row["counts"] for row in report["rows"]}
    assert (counts["request"]["blocked"], counts["reply"]["blocked"]) == (1, 0)


def test_a_guard_on_unstreamed_text_alone_is_told_apart_from_a_flaky_one(check):
    policy = Policy(rewrite=unredacted(lambda call, field: call.streamed or field is not Field.CONTENT))
    report = check(policy, "reply/chat/*")
    assert causes(report)[0] == "values in streamed replies are not redacted"
    assert not any("often" in cause or "pattern" in cause for cause in causes(report))


def test_a_missed_format_is_one_cause_even_among_a_dozen_values(check):
    spaced = missing(lambda text, span: span.kind == "iban" and " " in text[span.start : span.end])
    report = check(Policy(detect=spaced), "request/chat/user/*", "request/chat/*/iban*", kinds="email,iban")
    (cause,) = causes(report)
    assert cause.count("bank account numbers") == 1
    assert "-spaced" in cause and "compact" not in cause


def test_a_field_lost_only_from_streams_is_reported_as_such(check):
    def drop(call, payload):
        for choice in payload.get("choices", ()):
            choice.get("delta", {}).pop("refusal", None)

    report = check(Policy(events=each_payload(drop)), "reply/chat/refusal/*")
    assert "streamed refusals, which the gateway drops from replies" in report["not_tested"]


def test_each_direction_is_in_the_reason_and_has_an_example(check):
    policy = Policy(
        skips=lambda call, path: path[0] == "user",
        rewrite=unredacted(lambda call, field: field is Field.REFUSAL),
    )
    requests = ("request/chat/user-field/*", "request/chat/name/*")
    report = check(policy, *requests, "reply/chat/refusal/*", "reply/chat/reasoning/*")
    assert "reached the provider and the caller" in report["reason"]
    assert "the provider saw" in report["out"]
    assert "the client saw" in report["out"]
