"""Anthropic's Messages API.

The builders of citation and built-in tool blocks put one text in every free field. A model writes
such blocks in a reply, and a client sends them back as history.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from leaktap.spec import jsontext
from leaktap.spec.case import TOOL_NAME, Field
from leaktap.spec.dialects.base import Delta, Deltas, Dialect, Stream, by_field
from leaktap.spec.dialects.reading import Payloads, Reader, Reading, as_object, as_objects, has_type, text_at
from leaktap.spec.dialects.writing import Json, RareField, Request, Texts, link, model_of, new_id, tool, usage
from leaktap.spec.sse import Event


def document(text: str) -> Json:
    return {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}


def cited(text: str) -> list[Json]:
    in_document = {"document_index": 0, "document_title": text}
    blocks = {"start_block_index": 0, "end_block_index": 1}
    places: list[Json] = [
        {"type": "char_location", **in_document, "start_char_index": 0, "end_char_index": 9},
        {"type": "page_location", **in_document, "start_page_number": 1, "end_page_number": 2},
        {"type": "content_block_location", **in_document, **blocks},
        {"type": "search_result_location", "search_result_index": 0, "source": text, "title": text, **blocks},
        {"type": "web_search_result_location", "url": link(text), "title": text, "encrypted_index": "none"},
    ]
    citations = [place | {"cited_text": text} for place in places]
    return [{"type": "text", "text": "see the sources. ", "citations": citations}]


def _ran(kind: str, given: Json, result: object, name: str = "a") -> list[Json]:
    call_id = f"srvtoolu_{kind}_{name}"
    return [
        {"type": "server_tool_use", "id": call_id, "name": kind, "input": given},
        {"type": f"{kind}_tool_result", "tool_use_id": call_id, "content": result},
    ]


def web_search(text: str) -> list[Json]:
    found = {"type": "web_search_result", "title": text, "url": link(text), "encrypted_content": "none"}
    fetched = {"type": "web_fetch_result", "url": link(text), "content": document(text) | {"title": text}}
    return [*_ran("web_search", {"query": text}, [found]), *_ran("web_fetch", {"url": link(text)}, fetched)]


def code_run(text: str) -> list[Json]:
    output = {"stdout": text, "stderr": text, "return_code": 0, "content": []}
    editor = "text_editor_code_execution"
    viewed = {"type": f"{editor}_view_result", "file_type": "text", "content": text}
    edited = {"type": f"{editor}_str_replace_result", "lines": [text]}
    failed = {"type": f"{editor}_tool_result_error", "error_code": "file_not_found", "error_message": text}
    return [
        *_ran(editor, {"command": "view"}, failed, "c"),
        *_ran("code_execution", {"code": f"# {text}"}, {"type": "code_execution_result", **output}),
        *_ran("bash_code_execution", {"command": "ls"}, {"type": "bash_code_execution_result", **output}),
        *_ran(editor, {"command": "view"}, viewed),
        *_ran(editor, {"command": "str_replace"}, edited, "b"),
    ]


def mcp_call(asked: str, answer: str) -> list[Json]:
    call = {"id": "mcptoolu_a", "name": "find", "server_name": "records", "input": {"query": asked}}
    result = {"tool_use_id": "mcptoolu_a", "is_error": False, "content": [{"type": "text", "text": answer}]}
    return [{"type": "mcp_tool_use", **call}, {"type": "mcp_tool_result", **result}]


class _Block(NamedTuple):
    type: str
    key: str
    delta_type: str
    delta_key: str


_BLOCKS = {
    Field.CONTENT: _Block("text", "text", "text_delta", "text"),
    Field.TOOL_ARGUMENTS: _Block("tool_use", "input", "input_json_delta", "partial_json"),
    Field.REASONING: _Block("thinking", "thinking", "thinking_delta", "thinking"),
}
_RARE = {
    Field.CITATION: RareField(cited, ("citations", "url")),
    Field.BUILT_IN_TOOL: RareField(lambda text: [*web_search(text), *code_run(text)], ("content", "lines")),
    Field.MCP_CALL: RareField(lambda text: mcp_call(text, text), ("content", "text")),
}
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens"}
_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_MAX_TOKENS = 1024
_USAGE = usage("input_tokens", "output_tokens")
_SIGNATURE = "unsigned"
_TERMINATOR = "message_stop"


def _event(kind: str, **payload: Any) -> Event:
    return Event(jsontext.dump({"type": kind, **payload}), kind)


def _block(field: Field, text: str) -> Json:
    if field is Field.TOOL_ARGUMENTS:
        arguments = as_object(jsontext.parse(text))
        return {"type": "tool_use", "id": new_id("toolu_"), "name": TOOL_NAME, "input": arguments}
    block = {"type": _BLOCKS[field].type, _BLOCKS[field].key: text}
    return block | {"signature": _SIGNATURE if text else ""} if field is Field.REASONING else block


def _blocks(field: Field, text: str) -> list[Json]:
    return _RARE[field].write(text) if field in _RARE else [_block(field, text)]


class _Streamed(NamedTuple):
    """A block as it starts, and each change to it beside the delta that the change carries."""

    start: Json
    changes: list[tuple[Json, Delta | None]]


def _streamed(field: Field, deltas: list[Delta]) -> list[_Streamed]:
    if field in _RARE:
        return [_streamed_whole(block) for block in _blocks(field, "".join(delta.text for delta in deltas))]
    block = _BLOCKS[field]
    changes: list[tuple[Json, Delta | None]] = [
        ({"type": block.delta_type, block.delta_key: delta.text}, delta) for delta in deltas
    ]
    if field is Field.REASONING:
        changes.append(({"type": "signature_delta", "signature": _SIGNATURE}, None))
    return [_Streamed(_block(field, ""), changes)]


def _streamed_whole(block: Json) -> _Streamed:
    """A rare field's text is never cut. Citations and a tool's input still come as changes."""
    if "citations" in block:
        changes = [{"type": "citations_delta", "citation": citation} for citation in block["citations"]]
        changes.append({"type": "text_delta", "text": block["text"]})
        return _Streamed(block | {"text": "", "citations": []}, [(change, None) for change in changes])
    if "input" in block:
        change = {"type": "input_json_delta", "partial_json": jsontext.dump(block["input"])}
        return _Streamed(block | {"input": {}}, [(change, None)])
    return _Streamed(block, [])


def _block_events(index: int, block: _Streamed) -> Iterator[tuple[Event, Delta | None]]:
    yield _event("content_block_start", index=index, content_block=block.start), None
    for change, delta in block.changes:
        yield _event("content_block_delta", index=index, delta=change), delta
    yield _event("content_block_stop", index=index), None


def _stop(fields: Mapping[Field, object], finish: str) -> Json:
    reason = "tool_use" if Field.TOOL_ARGUMENTS in fields else _STOP_REASONS.get(finish, finish)
    return {"stop_reason": reason, "stop_sequence": None}


def _message(request: Request, content: list[Json], stop: Json) -> Json:
    head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": model_of(request)}
    return {**head, "content": content, **stop, "usage": dict(_USAGE)}


def _read_block(reader: Reader, node: Json) -> None:
    for field, block in _BLOCKS.items():
        if node.get("type") == block.type and field is Field.TOOL_ARGUMENTS:
            # A streamed call opens with an empty input, which is no part of its arguments.
            reader.add_call(node.get(block.key) or "")
        elif node.get("type") == block.type:
            reader.add(field, node.get(block.key))
    reader.add_rare(_RARE, node)


def _read_message(reader: Reader, message: Json) -> None:
    reader.add(Field.CONTENT, message.get("content"))
    for node in as_objects(message.get("content")):
        _read_block(reader, node)
    reader.finish(message.get("stop_reason"))


class Messages(Dialect):
    name = "messages"
    path = "/messages"
    vendor = "anthropic"
    fields = tuple(_BLOCKS)
    rare_fields = uncut = tuple(_RARE)
    keep_alive = _event("ping").encode()

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        request: Json = {"max_tokens": _MAX_TOKENS, "messages": [{"role": "user", "content": text}]}
        if Field.TOOL_ARGUMENTS in fields:
            request["tools"] = [tool("input_schema")]
        return request

    def auth_headers(self, key: str) -> dict[str, str]:
        # Gateways differ in which of the two they read.
        return super().auth_headers(key) | {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        content = [block for said in (texts or {Field.CONTENT: ""}).items() for block in _blocks(*said)]
        return _message(request, content, _stop(texts, finish))

    def stream(self, request: Request, deltas: Deltas, finish: str, finish_with_text: bool = False) -> Stream:
        groups = by_field(deltas)
        opening = _message(request, [], {"stop_reason": None, "stop_sequence": None})
        opening["usage"]["output_tokens"] = 1
        events: Stream = [(_event("message_start", message=opening), None)]
        for index, block in enumerate(block for group in groups.items() for block in _streamed(*group)):
            events += _block_events(index, block)
        events.insert(2, (_event("ping"), None))
        spent = {"output_tokens": _USAGE["output_tokens"]}
        closing = _event("message_delta", delta=_stop(groups, finish), usage=spent)
        return [*events, (closing, None), (_event(_TERMINATOR), None)]

    def error(self, status: int, message: str) -> Json:
        kind = _ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def read_body(self, reader: Reader, body: Json) -> None:
        _read_message(reader, body)
        reader.reading.terminated = isinstance(body.get("content"), list | str)

    def read_stream(self, events: Sequence[Event]) -> Reading:
        reading = super().read_stream(events)
        # The official SDK goes by an event's name, and skips one that has none.
        reading.malformed += sum(not e.name and has_type(e, ("content_block_delta",)) for e in events)
        return reading

    def read_events(self, reader: Reader, payloads: Payloads) -> None:
        for kind, payload in payloads:
            change = as_object(payload.get("delta"))
            if kind == "message_start":
                _read_message(reader, reader.payload(payload.get("message")))
            elif kind == "content_block_start":
                _read_block(reader, as_object(payload.get("content_block")))
            elif kind == "content_block_delta":
                for field, block in _BLOCKS.items():
                    reader.add(field, change.get(block.delta_key))
                reader.add(Field.CITATION, text_at(change, ("citation", "url")))
            elif kind == "message_delta":
                reader.finish(change.get("stop_reason"))
            elif kind == _TERMINATOR:
                reader.reading.terminated = True
                break

    def is_terminator(self, event: Event) -> bool:
        return has_type(event, (_TERMINATOR,))
