"""Replies as gateways really write them."""

import json

import pytest

from leaktap.spec.case import Field
from leaktap.spec.dialects import DIALECTS, Reading, read_reply
from leaktap.spec.observation import Message

DONE = "data: [DONE]\n\n"


def read(body, name="chat"):
    return read_reply(DIALECTS[name], Message(body=body.encode()))


def event(**payload):
    return f"data: {json.dumps(payload)}\n\n"


def chunk(finish=None, **delta):
    return event(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])


HELLO = chunk(content="hel") + chunk(content="lo") + chunk("stop")
WHOLE = json.dumps({"choices": [{"message": {"content": "hello"}, "finish_reason": "stop"}]}, indent=1)
QUIRKS = {
    "bom": "\ufeff" + HELLO + DONE,
    "crlf": (HELLO + DONE).replace("\n", "\r\n"),
    "keep-alives": ": wait\n\ndata:\n\nevent: ping\ndata: ping\n\n" + HELLO + DONE,
    "no space": (HELLO + DONE).replace("data: ", "data:"),
    "multi-line data": HELLO.replace('"delta"', '\ndata: "delta"') + DONE,
    "content after the finish": chunk("stop", content="hel") + chunk(content="lo") + DONE,
    "parts": chunk("stop", content=[{"type": "text", "text": "hel"}, "lo"]) + DONE,
    "no index": HELLO.replace('"index": 0, ', "") + DONE,
    "null error": event(error=None, usage=None, choices=[]) + HELLO + DONE,
    "bare terminator": HELLO + "data: [DONE]",
    "terminator and one line end": HELLO + "data: [DONE]\n",
    "noise after the terminator": HELLO + DONE + "data: {\n\n",
    "json": WHOLE,
    "json after a bom and blank lines": "\ufeff\n\n" + WHOLE,
}


@pytest.mark.parametrize("body", QUIRKS.values(), ids=QUIRKS)
def test_a_quirk_changes_nothing(body):
    assert read(body) == Reading(texts={Field.CONTENT: "hello"}, finish="stop", terminated=True)


@pytest.mark.parametrize("keys", [["reasoning"], ["reasoning_content"], ["reasoning", "reasoning_content"]])
def test_reasoning_has_two_names(keys):
    assert read(chunk(**dict.fromkeys(keys, "hm"))).texts[Field.REASONING] == "hm"


def test_parallel_tool_calls_do_not_mix():
    pieces = [(0, "[1"), (1, "[2"), (0, "]"), (1, "]")]
    body = "".join(chunk(tool_calls=[{"index": n, "function": {"arguments": text}}]) for n, text in pieces)
    assert read(body).texts == {Field.TOOL_ARGUMENTS: "[1][2]"}


def test_a_client_drops_text_that_lacks_its_blank_line():
    assert read(chunk(content="hel") + chunk(content="lo").rstrip()) == Reading(texts={Field.CONTENT: "hel"})


@pytest.mark.parametrize("body", ["", "<html>no</html>", '{"choices": [', "[]", "data: {\n\n", "data: 7\n\n"])
def test_what_cannot_be_parsed_is_counted(body):
    assert read(body) == Reading(malformed=1)


@pytest.mark.parametrize(
    ("word", "finish"), [("content_filter", "filtered"), ("function_call", "tool"), ("guarded", "guarded")]
)
def test_finish_reasons_get_common_names(word, finish):
    assert read(chunk(word)).finish == finish


@pytest.mark.parametrize("name", ["chat", "completions", "messages", "responses"])
@pytest.mark.parametrize(
    "body", [event(error={"message": "no"}), event(type="error"), "event: error\ndata: {}\n\n"]
)
def test_an_error_event_is_noted(name, body):
    assert read(body, name) == Reading(error=True)


def test_anthropic_events_without_names_are_read_but_malformed():
    body = (
        event(type="content_block_start", content_block={"type": "text", "text": "hel"})
        + event(type="content_block_delta", delta={"type": "text_delta", "text": "lo"})
        + event(type="message_delta", delta={"stop_reason": "end_turn"})
        + event(type="message_stop")
    )
    assert read(body, "messages") == Reading(
        texts={Field.CONTENT: "hello"}, finish="stop", terminated=True, malformed=1
    )


def test_a_responses_summary_is_kept_apart_from_the_deltas():
    output = [{"type": "message", "content": [{"type": "output_text", "text": "raw"}]}]
    body = event(type="response.output_text.delta", delta="masked")
    reading = read(body + event(type="response.completed", response={"output": output}) + DONE, "responses")
    assert (reading.texts, reading.summary) == ({Field.CONTENT: "masked"}, {Field.CONTENT: "raw"})
    assert (reading.finish, reading.terminated, reading.malformed) == ("stop", True, 0)


def test_a_failed_response_is_an_error():
    assert read(event(type="response.failed"), "responses") == Reading(
        finish="failed", terminated=True, error=True
    )
