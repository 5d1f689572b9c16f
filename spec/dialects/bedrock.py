"""Amazon Bedrock's Converse API."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from leaktap.spec import eventstream, jsontext
from leaktap.spec.case import TOOL_NAME, Field
from leaktap.spec.dialects.base import (
    Delta,
    Deltas,
    Dialect,
    Outgoing,
    Stream,
    Unstreamed,
    by_field,
    payload_of,
)
from leaktap.spec.dialects.reading import Payloads, Reader, Reading, as_finish, as_object, as_objects, inside
from leaktap.spec.dialects.writing import TOOL, Json, Request, Texts, model_of, new_id, tool, usage
from leaktap.spec.sse import Event

_WHOLE, _STREAMED = "/converse", "/converse-stream"
_SIGNATURE = "unsigned"
_METADATA = {"usage": usage("inputTokens", "outputTokens", "totalTokens"), "metrics": {"latencyMs": 1}}
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens"}
_FILTERS = ("guardrail_intervened", "content_filtered")
_EXCEPTIONS = {403: "AccessDenied", 404: "ResourceNotFound", 429: "Throttling", 503: "ServiceUnavailable"}


def _event(name: str, **payload: Any) -> Event:
    return Event(jsontext.dump(payload), name)


def _call() -> Json:
    return {"toolUseId": new_id("tooluse_"), "name": TOOL_NAME}


def _block(field: Field, text: str) -> Json:
    if field is Field.TOOL_ARGUMENTS:
        return {"toolUse": _call() | {"input": as_object(jsontext.parse(text))}}
    if field is Field.REASONING:
        return {"reasoningContent": {"reasoningText": {"text": text, "signature": _SIGNATURE}}}
    return {"text": text}


def _change(field: Field, text: str) -> Json:
    if field is Field.TOOL_ARGUMENTS:
        return {"toolUse": {"input": text}}
    return {"reasoningContent": {"text": text}} if field is Field.REASONING else {"text": text}


def _block_events(index: int, field: Field, deltas: list[Delta]) -> Iterator[tuple[Event, Delta | None]]:
    if field is Field.TOOL_ARGUMENTS:
        yield _event("contentBlockStart", contentBlockIndex=index, start={"toolUse": _call()}), None
    for delta in deltas:
        yield _event("contentBlockDelta", contentBlockIndex=index, delta=_change(*delta)), delta
    if field is Field.REASONING:
        signed = {"reasoningContent": {"signature": _SIGNATURE}}
        yield _event("contentBlockDelta", contentBlockIndex=index, delta=signed), None
    yield _event("contentBlockStop", contentBlockIndex=index), None


def _stop_reason(fields: Mapping[Field, object], finish: str) -> str:
    return "tool_use" if Field.TOOL_ARGUMENTS in fields else _STOP_REASONS.get(finish, finish)


def _read_block(reader: Reader, block: Json, index: Any) -> None:
    """Read a whole block, or a change to one."""
    reasoning = as_object(block.get("reasoningContent"))
    reader.add(Field.CONTENT, block.get("text"))
    reader.add(Field.REASONING, inside(reasoning.get("reasoningText", reasoning), "text"))
    reader.add_call(inside(block, "toolUse", "input"), index)


def _read_stop(reading: Reading, payload: Json) -> None:
    reason = payload.get("stopReason")
    reading.finish = "filtered" if reason in _FILTERS else as_finish(reason)


class Bedrock(Dialect):
    name = "bedrock"
    path = f"/model/MODEL{_WHOLE}"
    pattern = re.compile(r"/model/.{0,2048}/converse(?P<stream>-stream)?\Z", re.DOTALL)
    home = ""
    vendor = "bedrock"
    keep_alive = b""
    fields = (Field.CONTENT, Field.TOOL_ARGUMENTS, Field.REASONING)

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        request: Json = {"messages": [{"role": "user", "content": [{"text": text}]}]}
        if Field.TOOL_ARGUMENTS in fields:
            request["toolConfig"] = {
                "tools": [{"toolSpec": TOOL | {"inputSchema": {"json": tool()["parameters"]}}}]
            }
        return request

    def outgoing(self, request: Request) -> Outgoing:
        action = _STREAMED if request.get("stream") else _WHOLE
        return Outgoing(f"/model/{quote(model_of(request), safe='')}{action}", payload_of(request))

    def read_body(self, reader: Reader, body: Json) -> None:
        message = as_object(inside(body, "output", "message"))
        for index, block in enumerate(as_objects(message.get("content"))):
            _read_block(reader, block, index)
        _read_stop(reader.reading, body)
        reader.reading.terminated = isinstance(message.get("content"), list)
        reader.reading.error |= "message" in body and not message

    def read_events(self, reader: Reader, payloads: Payloads) -> None:
        for name, payload in payloads:
            if name == "contentBlockDelta":
                _read_block(reader, as_object(payload.get("delta")), payload.get("contentBlockIndex"))
            elif name == "messageStop":
                _read_stop(reader.reading, payload)
                reader.reading.terminated = True

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        content = [_block(field, text) for field, text in (texts or {Field.CONTENT: ""}).items()]
        message = {"role": "assistant", "content": content}
        return {"output": {"message": message}, "stopReason": _stop_reason(texts, finish), **_METADATA}

    def stream(self, request: Request, deltas: Deltas, finish: str, finish_with_text: bool = False) -> Stream:
        groups = by_field(deltas)
        events: Stream = [(_event("messageStart", role="assistant"), None)]
        for index, (field, own) in enumerate(groups.items()):
            events += _block_events(index, field, own)
        stop = _event("messageStop", stopReason=_stop_reason(groups, finish))
        return [*events, (stop, None), (_event("metadata", **_METADATA), None)]

    def stream_type(self, request: Request) -> str:
        return eventstream.CONTENT_TYPE

    def encode(self, request: Request, events: Sequence[Event], newline: str = "\n") -> list[bytes]:
        return [eventstream.encode(event) for event in events]

    def error(self, status: int, message: str) -> Json:
        return {"message": message}

    def failure(self, request: Request, status: int, message: str) -> Unstreamed:
        kind = _EXCEPTIONS.get(status, "InternalServer" if status >= 500 else "Validation")
        return Unstreamed(status, self.error(status, message), (("x-amzn-errortype", f"{kind}Exception"),))
