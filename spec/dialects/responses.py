"""OpenAI responses. Each field is one output item, whose whole text the closing events repeat."""

import time
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple
from urllib.parse import quote

from leaktap.spec.case import TOOL_NAME, Field
from leaktap.spec.dialects import items
from leaktap.spec.dialects.base import Delta, Deltas, Dialect, Outgoing, Stream, by_field
from leaktap.spec.dialects.reading import (
    Payloads,
    Reader,
    Reading,
    as_finish,
    as_object,
    as_objects,
    as_text,
    as_word,
    has_type,
    inside,
)
from leaktap.spec.dialects.writing import TOOL, Json, RareField, Request, Texts, model_of, new_id, tool, usage
from leaktap.spec.jsontext import dump, parse
from leaktap.spec.observation import Message
from leaktap.spec.sse import Event, decode
from leaktap.spec.text import encodable

EARLIER = "(earlier)"
"""Holds a request that is sent first. The request itself then names that one's response as its previous."""
FETCHED = "(fetched)"
"""Set in a request whose stored response is fetched afterwards. That copy is the reply under test."""
GIVEN_ID = "(id)"
"""The id that the provider has chosen for its response, so that it can find a stored one again."""

_LONGEST_ID = 2048


class _Output(NamedTuple):
    """How a field is written. `events` and `part_events` are the stems of event types."""

    item: str
    id_prefix: str
    events: str
    key: str
    parts: str = ""
    part: str = ""
    part_events: str = "content_part"


_OUTPUTS = {
    Field.CONTENT: _Output("message", "msg_", "output_text", "text", "content", "output_text"),
    Field.TOOL_ARGUMENTS: _Output("function_call", "fc_", "function_call_arguments", "arguments"),
    Field.REASONING: _Output(
        "reasoning",
        "rs_",
        "reasoning_summary_text",
        "text",
        "summary",
        "summary_text",
        "reasoning_summary_part",
    ),
    Field.REFUSAL: _Output("message", "msg_", "refusal", "refusal", "content", "refusal"),
    Field.REASONING_DETAILS: _Output(
        "reasoning", "rs_", "reasoning_text", "text", "content", "reasoning_text"
    ),
    Field.CUSTOM_TOOL: _Output("custom_tool_call", "ctc_", "custom_tool_call_input", "input"),
}
_BUILT_IN_TOOLS = (
    *(items.web_search, items.file_search, items.code_run),
    *(items.image_prompt, items.mcp_call, items.mcp_request),
)
_UNCUT = {
    Field.CITATION: RareField(items.cited, ("content", "annotations", "title")),
    Field.BUILT_IN_TOOL: RareField(
        lambda text: [item for write in _BUILT_IN_TOOLS for item in write(text)], ("queries",)
    ),
    Field.COMMAND: RareField(items.commands, ("action", "commands")),
}
"""Fields that are whole items, and do not grow from event to event."""

_TOOL_EVENTS = {
    "code_interpreter_call": ("code_interpreter_call_code", "code"),
    "mcp_call": ("mcp_call_arguments", "arguments"),
}
"""The items whose input also comes in events of its own: the stem of those, and the input's key."""

_DELTAS = {f"response.{output.events}.delta": field for field, output in _OUTPUTS.items()}
_TERMINATORS = ("response.completed", "response.incomplete", "response.failed")
_USAGE = usage("input_tokens", "output_tokens", "total_tokens") | {
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 0},
}

_Step = tuple[str, Json, Delta | None]


def _part(field: Field, text: str) -> Json:
    part: Json = {"type": _OUTPUTS[field].part, _OUTPUTS[field].key: text}
    return part | {"annotations": [], "logprobs": []} if field is Field.CONTENT else part


def _open_item(field: Field) -> Json:
    output = _OUTPUTS[field]
    item: Json = {"id": new_id(output.id_prefix), "type": output.item, "status": "in_progress"}
    if not output.parts:
        return item | {"call_id": new_id("call_"), "name": TOOL_NAME, output.key: ""}
    own: Json = {"summary": []} if output.item == "reasoning" else {"role": "assistant"}
    return item | own | {output.parts: []}


def _close_item(item: Json, field: Field, text: str) -> Json:
    output = _OUTPUTS[field]
    held: Json = {output.parts: [_part(field, text)]} if output.parts else {output.key: text}
    return item | held | {"status": "completed"}


def _items(field: Field, text: str) -> list[Json]:
    return _UNCUT[field].write(text) if field in _UNCUT else [_close_item(_open_item(field), field, text)]


def _whole_item_steps(index: int, item: Json) -> Iterator[_Step]:
    place = {"item_id": item["id"], "output_index": index, "content_index": 0}
    yield "output_item.added", {"output_index": index, "item": item}, None
    for part in item.get("content", ()):
        for n, annotation in enumerate(part["annotations"]):
            added = {**place, "annotation_index": n, "annotation": annotation}
            yield "output_text.annotation.added", added, None
        yield "output_text.delta", {**place, "delta": part["text"], "logprobs": []}, None
    if item["type"] in _TOOL_EVENTS:
        stem, key = _TOOL_EVENTS[item["type"]]
        yield f"{stem}.delta", {**place, "delta": item[key]}, None
        yield f"{stem}.done", {**place, key: item[key]}, None
    for n, command in enumerate(item["action"]["commands"] if item["type"] == "shell_call" else ()):
        for step, key in (("added", "command"), ("delta", "delta"), ("done", "command")):
            part = {"output_index": index, "command_index": n, key: command}
            yield f"shell_call_command.{step}", part, None
    yield "output_item.done", {"output_index": index, "item": item}, None


def _item_steps(index: int, field: Field, deltas: list[Delta]) -> Iterator[_Step]:
    output, item = _OUTPUTS[field], _open_item(field)
    text = "".join(delta.text for delta in deltas)
    place: Json = {"item_id": item["id"], "output_index": index}
    extra: Json = {"logprobs": []} if field is Field.CONTENT else {}
    named = {"name": TOOL_NAME} if field is Field.TOOL_ARGUMENTS else {}
    yield "output_item.added", {"output_index": index, "item": item}, None
    if output.parts:
        place[f"{output.parts}_index"] = 0
        yield f"{output.part_events}.added", {**place, "part": _part(field, "")}, None
    for delta in deltas:
        yield f"{output.events}.delta", {**place, "delta": delta.text, **extra}, delta
    yield f"{output.events}.done", {**place, **named, output.key: text, **extra}, None
    if output.parts:
        yield f"{output.part_events}.done", {**place, "part": _part(field, text)}, None
    yield "output_item.done", {"output_index": index, "item": _close_item(item, field, text)}, None


def _open_response(request: Request) -> Json:
    # A real provider repeats the request's instructions and tools. That would hand planted values back.
    return {
        "id": as_word(request.get(GIVEN_ID)) or new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "model": model_of(request),
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
    }


def _close_response(response: Json, output: list[Json], finish: str) -> Json:
    response = response | {"status": "completed", "output": output, "usage": _USAGE}
    if finish == "length" and not any(item["type"] == "function_call" for item in output):
        response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return response


def _read_item(reader: Reader, item: Json) -> None:
    reader.add_rare(_UNCUT, item)
    if item.get("type") == "custom_tool_call":
        reader.add(Field.CUSTOM_TOOL, item.get("input"))
    elif item.get("type") == "function_call":
        reader.add_call(item.get("arguments"))
    elif item.get("type") == "reasoning":
        reader.add(Field.REASONING, as_text(item.get("summary")) or as_text(item.get("content")))
        reader.add(Field.REASONING_DETAILS, as_text(item.get("content")))
    else:
        reader.add(Field.CONTENT, as_text(item.get("content")))
        for part in as_objects(item.get("content")):
            reader.add(Field.REFUSAL, part.get("refusal"))


def _finish(response: Json, status: str, called: bool) -> str | None:
    if status == "incomplete":
        return as_finish(inside(response, "incomplete_details", "reason")) or status
    if status == "completed":
        return "tool" if called else "stop"
    return status or None


def _on_the_wire(request: Request) -> Json:
    return {key: value for key, value in request.items() if key not in (EARLIER, FETCHED)}


class Responses(Dialect):
    name = "responses"
    path = "/responses"
    fields = (Field.CONTENT, Field.TOOL_ARGUMENTS, Field.REASONING, Field.REFUSAL)
    rare_fields = (Field.REASONING_DETAILS, Field.CUSTOM_TOOL, *_UNCUT)
    uncut = tuple(_UNCUT)

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        request: Json = {"input": text}
        if Field.TOOL_ARGUMENTS in fields:
            request["tools"] = [{"type": "function", **tool(), "strict": False}]
        if Field.CUSTOM_TOOL in fields:
            request["tools"] = [{"type": "custom", **TOOL}]
        return request

    def outgoing(self, request: Request) -> Outgoing:
        if EARLIER in request:
            alike = {key: request[key] for key in ("model", "stream") if key in request}
            return Outgoing(self.path, alike | request[EARLIER])
        return Outgoing(self.path, _on_the_wire(request))

    def sequel(self, request: Request, reply: Message) -> Outgoing | None:
        if EARLIER not in request and FETCHED not in request:
            return None
        # A gateway may hand out ids of its own, so the id is read from its reply.
        streamed = (inside(parse(event.data), "response") for event in decode(reply.body))
        ids = (as_word(inside(response, "id")) for response in (parse(reply.body), *streamed))
        given = encodable(next(filter(None, ids), "unknown")[:_LONGEST_ID])
        if FETCHED in request:
            return Outgoing(f"{self.path}/{quote(given, safe='')}", {}, data=b"", method="GET")
        return Outgoing(self.path, _on_the_wire(request) | {"previous_response_id": given})

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        texts = texts or {Field.CONTENT: ""}
        output = [item for said in texts.items() for item in _items(*said)]
        return _close_response(_open_response(request), output, finish)

    def stream(self, request: Request, deltas: Deltas, finish: str, finish_with_text: bool = False) -> Stream:
        response = _open_response(request)
        steps: list[_Step] = [(kind, {"response": response}, None) for kind in ("created", "in_progress")]
        indexes = count()
        for field, own in by_field(deltas).items():
            if field in _UNCUT:
                for item in _items(field, "".join(delta.text for delta in own)):
                    steps += _whole_item_steps(next(indexes), item)
            else:
                steps += _item_steps(next(indexes), field, own)
        output = [payload["item"] for kind, payload, _ in steps if kind == "output_item.done"]
        closed = _close_response(response, output, finish)
        steps.append((closed["status"], {"response": closed}, None))
        events = []
        for number, (step, payload, delta) in enumerate(steps):
            kind = f"response.{step}"
            events.append((Event(dump({"type": kind, "sequence_number": number, **payload}), kind), delta))
        return events

    def read_body(self, reader: Reader, body: Json) -> None:
        for item in as_objects(body.get("output")):
            _read_item(reader, item)
        reading, status = reader.result(), as_word(body.get("status"))
        reading.finish = _finish(body, status, Field.TOOL_ARGUMENTS in reading.texts)
        reading.terminated = isinstance(body.get("output"), list)
        reading.error |= status == "failed"

    def read_events(self, reader: Reader, payloads: Payloads) -> None:
        for kind, payload in payloads:
            if kind in _DELTAS:
                slot = payload.get("output_index") if _DELTAS[kind] is Field.TOOL_ARGUMENTS else 0
                reader.add(_DELTAS[kind], payload.get("delta"), slot)
                if _DELTAS[kind] is Field.REASONING_DETAILS:
                    # A gateway that translates may send a summary as the reasoning itself.
                    reader.add(Field.REASONING, payload.get("delta"))
            elif kind == "response.output_item.done":
                reader.add_rare(_UNCUT, payload.get("item"))
            elif kind in _TERMINATORS:
                self._close(reader.result(), kind, as_object(payload.get("response")))
                break

    def is_terminator(self, event: Event) -> bool:
        return has_type(event, _TERMINATORS)

    def _close(self, reading: Reading, kind: str, response: Json) -> None:
        status = as_word(response.get("status")) or kind.removeprefix("response.")
        closing = self.read_whole(response | {"status": status})
        reading.summary = closing.texts
        reading.finish = _finish(response, status, Field.TOOL_ARGUMENTS in reading.texts | closing.texts)
        reading.usage |= closing.usage
        reading.error |= closing.error
        reading.terminated = True
