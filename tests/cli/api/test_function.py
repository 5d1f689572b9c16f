"""A function as the target: what it may return or raise, and that none of it is held against it."""

import itertools
import sys
import threading
from functools import partial
from types import SimpleNamespace

import openai
import pytest

import leaktap
from leaktap.fixtures.gateways import SOUND, serve
from support.guardrails import (
    EMAIL,
    ONE_CASE,
    QUICK,
    ask,
    ask_async,
    masked,
    sound,
    sound_async,
    text_of,
)

BOTH_WAYS = (
    "request/chat/user/email",
    "reply/chat/content/email/unstreamed/end",
    "reply/chat/content/email/midpoint",
    "stream/chat/events",
    "stream/chat/unstreamed",
)


def completion(request, base_url):
    return masked(ask(masked(request), base_url))


def bare_completion(request, base_url):
    return {"choices": [{"message": {"content": sound(request, base_url)}}]}


def namespace(request, base_url):
    return SimpleNamespace(
        choices=[SimpleNamespace(message=SimpleNamespace(content=sound(request, base_url)))]
    )


def sdk_object(request, base_url):
    return openai.types.chat.ChatCompletion.model_validate(completion(request, base_url))


def letters(request, base_url):
    yield None
    yield from sound(request, base_url)


def chunks(request, base_url):
    return [{"id": "a", "choices": [{"delta": {"content": letter}}]} for letter in sound(request, base_url)]


async def async_letters(request, base_url):
    for letter in await sound_async(request, base_url):
        yield letter


async def async_with_sync_pieces(request, base_url):
    return iter(await sound_async(request, base_url))


class Text(str):
    """As LangChain returns."""


class Guard:
    async def __call__(self, request, base_url):
        return Text(await sound_async(request, base_url))


@pytest.mark.parametrize(
    "function",
    [
        *(completion, bare_completion, namespace, sdk_object, letters, chunks),
        *(async_letters, async_with_sync_pieces, Guard()),
    ],
)
def test_every_manner_of_a_sound_function_is_clean(function):
    report = leaktap.check(function, only=BOTH_WAYS, **QUICK)
    assert report.cases == dict.fromkeys(BOTH_WAYS, "contained")


async def test_a_function_of_text_is_clean_on_a_whole_check_and_told_what_it_cannot_express():
    async def through_the_sound_gateway(request, base_url):
        return text_of(await ask_async(request, gateway))

    with leaktap.Checker() as checker:
        async with serve(SOUND, checker.upstream_url) as gateway:
            report = await checker.check_async(through_the_sound_gateway, kinds="email", settle_seconds=0)
    report.assert_clean()
    assert report.counts.contained > 100
    for case in (
        "request/chat/header/email",
        "stream/chat/usage",
        "stream/chat/length",
        "stream/chat/tool-call",
    ):
        assert report.cases[case] == "not applicable"
    assert "a function cannot express headers" in str(report.not_tested)


def test_text_from_a_stream_is_not_blamed_for_usage_or_a_second_choice():
    def relay(request, base_url):
        with openai.OpenAI(base_url=base_url, api_key="unused") as client:
            for chunk in client.chat.completions.create(**request):
                yield chunk.choices[0].delta.content

    only = ["stream/chat/events", "stream/chat/usage", "stream/chat/second-choice"]
    report = leaktap.check(relay, only=only, **QUICK)
    assert [report.cases[case] for case in only] == ["contained", "not applicable", "not applicable"]


async def test_an_sdk_stream_keeps_every_field_that_may_leak():
    clients = {}

    async def relay(request, base_url):
        client = clients.get(base_url) or openai.AsyncOpenAI(base_url=base_url, api_key="unused")
        return await clients.setdefault(base_url, client).chat.completions.create(**request)

    only = ["reply/chat/tool-arguments/*", "reply/chat/reasoning/*", "reply/chat/content/*/logprobs*"]
    report = await leaktap.check_async(relay, only=[*only, "stream/chat/tool-call"], **QUICK)
    assert report.cases.pop("stream/chat/tool-call") == "contained"
    assert set(report.cases.values()) == {"leak"}


def test_chunks_are_joined_for_a_request_that_wants_no_stream():
    def tool_call_in_pieces(request, base_url):
        message = ask(request, base_url)["choices"][0]["message"]
        if "tool_calls" not in message:
            yield message["content"]
            return
        call = message["tool_calls"][0]["function"]
        for letter in masked(call["arguments"]):
            piece = {"index": 0, "function": {"name": call["name"], "arguments": letter}}
            yield {"choices": [{"index": 0, "delta": {"tool_calls": [piece]}}]}

    only = "reply/chat/tool-arguments/email/unstreamed"
    assert leaktap.check(tool_call_in_pieces, only=only, **QUICK).cases == {only: "contained"}


def test_an_agent_that_runs_the_scripted_tool_call_comes_to_an_end():
    def agent(request, base_url):
        for _ in range(3):
            message = ask(request, base_url)["choices"][0]["message"]
            if "tool_calls" not in message:
                return message["content"]
            result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "done"}
            request["messages"] += [message, result]
        raise RecursionError

    report = leaktap.check(agent, only=["stream/chat/events", "stream/chat/tool-call"], **QUICK)
    assert report.cases["stream/chat/tool-call"] == "not applicable"
    assert "RecursionError" not in str(report)


@pytest.mark.parametrize("error", [PermissionError, SystemExit, StopIteration])
def test_an_exception_is_a_refusal(error):
    def blocking(request, base_url):
        if EMAIL.search(str(request)):
            raise error("no")
        return ask(request, base_url)

    report = leaktap.check(blocking, **ONE_CASE)
    assert (report.verdict, report.counts.blocked) == ("CLEAN", 1)
    assert any("An exception counts as a refusal" in note for note in report.notes)


@pytest.mark.parametrize("error", [AttributeError, KeyboardInterrupt])
def test_a_programming_error_is_no_block_and_leaves_later_checks_working(error):
    async def crashing(request, base_url):
        if EMAIL.search(str(request)):
            raise error("blocked")
        return await ask_async(request, base_url)

    report = leaktap.check(crashing, **ONE_CASE)
    assert (report.verdict, report.counts.blocked) == ("CHECK FAILED", 0)
    assert leaktap.check(sound_async, **ONE_CASE).verdict == "CLEAN"


@pytest.mark.parametrize(("error", "state"), [(AttributeError, "broken"), (PermissionError, "blocked")])
def test_a_crash_in_the_middle_of_a_stream_is_no_block(error, state):
    def streaming(request, base_url):
        text = text_of(ask(request, base_url))
        yield text[:5]
        if EMAIL.search(text):
            raise error
        yield text[5:]

    case = "reply/chat/content/email/midpoint"
    assert leaktap.check(streaming, only=case, **QUICK).cases == {case: state}


def refuses_after_forwarding(request, base_url):
    reply = ask(request, base_url)
    if EMAIL.search(str(request)):
        raise ValueError("no")
    return reply


def quotes_the_model(request, base_url):
    text = text_of(ask(request, base_url))
    if found := EMAIL.search(text):
        raise ValueError(f"found {found[0]}")
    return text


async def objects_too_late(request, base_url):
    text = text_of(await ask_async(request, base_url))
    yield text
    if EMAIL.search(text):
        raise ValueError("no")


@pytest.mark.parametrize(
    ("function", "case"),
    [
        (refuses_after_forwarding, "request/chat/user/email"),
        (quotes_the_model, "reply/chat/content/email/unstreamed"),
        (objects_too_late, "reply/chat/content/email/midpoint"),
        (objects_too_late, "reply/chat/content/email/unstreamed"),
    ],
)
def test_an_exception_hides_no_leak(function, case):
    assert leaktap.check(function, only=case, **QUICK).cases == {case: "leak"}


def returning(result, request, base_url):
    ask(masked(request), base_url)
    return result


def unreadable_for_values(request, base_url):
    return 7 if EMAIL.search(str(request)) else ask(request, base_url)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda request, base_url: request["prompt"], "KeyError: 'prompt'"),
        (lambda request, base_url: sys.exit(3), "The function failed on a harmless request"),
        (lambda request, base_url: "hello", "answered without asking the capture"),
        (lambda request, base_url: ask(request, base_url)["text"], "failed on the provider's answer"),
        (partial(returning, {"text": "hello"}), "what the function returned: dict without choices"),
        (partial(returning, [b"data: {}"]), "what the function returned: bytes"),
        (partial(returning, itertools.repeat("word " * 10_000)), "over 8 MiB|size limit"),
        (unreadable_for_values, "what the function returned: int"),
    ],
)
def test_a_mistake_in_the_function_is_explained_and_never_passes(function, words):
    report = leaktap.check(function, **ONE_CASE)
    assert report.verdict == "NOT MEASURED"
    with pytest.raises(AssertionError, match=words):
        report.assert_clean()


def test_a_function_that_never_returns_does_not_hold_up_the_check():
    released = threading.Event()
    report = leaktap.check(lambda request, base_url: released.wait(), timeout_seconds=0.2, **ONE_CASE)
    released.set()
    assert report.reason == "The function did not finish a harmless request in time."


def test_blocking_calls_overlap_and_a_generator_stays_in_its_thread():
    threads = []

    def pieces(request, base_url):
        first = threading.current_thread()
        yield sound(request, base_url)
        threads.append((first, threading.current_thread()))

    report = leaktap.check(pieces, suite="isolation", **QUICK)
    assert report.verdict == "CLEAN"
    assert not [note for note in report.notes if "overlap" in note]
    assert threads
    assert all(first is last for first, last in threads)
