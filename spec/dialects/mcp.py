"""MCP over Streamable HTTP. The capture is a tool server, and the driver an agent that calls its tool."""

import hashlib
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from leaktap.spec import jsontext
from leaktap.spec.case import TOOL_KEY, Field
from leaktap.spec.dialects import mcp_session
from leaktap.spec.dialects.base import (
    Delta,
    Deltas,
    Dialect,
    Greeting,
    Outgoing,
    Stream,
    Unstreamed,
    by_field,
)
from leaktap.spec.dialects.mcp_session import META, NOTES, WITH_HANDSHAKE, McpSession, is_response
from leaktap.spec.dialects.reading import Payloads, Reader, as_objects, as_word, inside
from leaktap.spec.dialects.writing import Json, Request, Texts
from leaktap.spec.sse import Event

HANDSHAKE = "handshake"
"""Set in a request that goes by a revision with a handshake, even if the gateway has the current one."""

_CALL, _READ, _PROGRESS = "tools/call", "resources/read", "notifications/progress"
_INTERNAL_ERROR, _INVALID_PARAMS, _NO_SUCH_METHOD = -32603, -32602, -32601

_RECORDS = {Field.STRUCTURED: "records", Field.BOTH_COPIES: "rows"}
"""The key of each field that travels as structured content."""

_ARGUMENTS = {
    "query": {"type": "string"},
    "filter": {"type": "object"},
    "customer": {"type": "string", "x-mcp-header": "Customer"},
    "stream": {"type": "boolean"},
}
_MIRRORED = {name: schema["x-mcp-header"] for name, schema in _ARGUMENTS.items() if "x-mcp-header" in schema}
_TOOL = {
    "name": mcp_session.TOOL_NAME,
    "description": mcp_session.TOOL_DESCRIPTION,
    "inputSchema": {"type": "object", "properties": _ARGUMENTS, "required": ["query"]},
}
_CAPABILITIES: Json = {"tools": {}, "resources": {}}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_LISTS: dict[str, Json] = {
    "server/discover": {
        "supportedVersions": [mcp_session.CURRENT, *WITH_HANDSHAKE],
        "capabilities": _CAPABILITIES,
    },
    "tools/list": {"tools": [_TOOL]},
    "resources/list": {"resources": []},
    "resources/templates/list": {"resourceTemplates": [{"name": "notes", "uriTemplate": NOTES + "{topic}"}]},
    "prompts/list": {"prompts": []},
}


def routine_results() -> dict[str, Json]:
    """By method, a result that suits every revision, for a stand-in that does not tell them apart."""
    lists = {method: result | _UNCACHED | {"resultType": "complete"} for method, result in _LISTS.items()}
    return lists | {"initialize": _opening(WITH_HANDSHAKE[1])}


def _opening(revision: str) -> Json:
    return {"protocolVersion": revision, "capabilities": _CAPABILITIES, "serverInfo": mcp_session.IDENTITY}


def _id_of(request: Request) -> str:
    """The same whenever a request is written out, and free of digits, which a detector might take up."""
    digest = hashlib.sha256(ascii(request).encode()).digest()
    return "".join(chr(ord("a") + byte % 26) for byte in digest[:12])


def _meta(request: Request, key: str) -> Any:
    return inside(request, "params", "_meta", key)


def _scalar(node: Any) -> str | int | None:
    return node if isinstance(node, str | int) else None


def _response(request: Request, result: Json, cacheable: bool = False) -> Json:
    if _meta(request, f"{META}protocolVersion"):
        result = result | {"resultType": "complete"} | (_UNCACHED if cacheable else {})
    return {"jsonrpc": "2.0", "id": _scalar(request.get("id")), "result": result}


def _error(request: Request, code: int, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": _scalar(request.get("id")), "error": {"code": code, "message": message}}


def _resource(text: str) -> Json:
    return {"uri": f"{NOTES}found", "mimeType": "text/plain", "text": text}


def _block(field: Field, text: str) -> Json:
    if field is Field.EMBEDDED_RESOURCE:
        return {"type": "resource", "resource": _resource(text)}
    if field is Field.RESOURCE_LINK:
        return {"type": "resource_link", "uri": f"{NOTES}found", "name": "found", "description": text}
    return {"type": "text", "text": text}


def _tool_result(texts: Texts) -> Json:
    blocks = [_block(field, texts[field]) for field in texts if field not in _RECORDS]
    result = {"content": blocks, "isError": Field.TOOL_ERROR in texts}
    if structured := {key: [{TOOL_KEY: texts[field]}] for field, key in _RECORDS.items() if field in texts}:
        result["structuredContent"] = structured
    if Field.BOTH_COPIES in texts:
        blocks.append(_block(Field.CONTENT, jsontext.dump(structured)))
    return result


def _read_result(reader: Reader, result: Json) -> None:
    reading = reader.reading
    reading.finish, reading.terminated = "stop", True
    reading.error |= bool(result.get("isError"))
    for block in as_objects(result.get("content")):
        reader.add(Field.TOOL_ERROR if result.get("isError") else Field.CONTENT, block.get("text"))
        reader.add(Field.EMBEDDED_RESOURCE, inside(block, "resource", "text"))
        reader.add(Field.RESOURCE_LINK, block.get("description"))
    for field, key in _RECORDS.items():
        for record in as_objects(inside(result, "structuredContent", key)):
            reader.add(field, record.get(TOOL_KEY))
    for resource in as_objects(result.get("contents")):
        # A resource that was read is also all the text that its reply has.
        for field in (Field.RESOURCE, Field.CONTENT):
            reader.add(field, resource.get("text"))


class Mcp(Dialect):
    """A request holds the tool's `arguments` and any `_meta`, or the `topic` of a resource to read.

    `sessions` are those that a greeting opened, the newest revision first.
    """

    name = "mcp"
    path = home = "/mcp"
    uncut = (
        Field.CONTENT,
        Field.STRUCTURED,
        Field.BOTH_COPIES,
        Field.EMBEDDED_RESOURCE,
        Field.RESOURCE_LINK,
        Field.RESOURCE,
        Field.TOOL_ERROR,
    )
    fields = (*uncut, Field.PROGRESS)

    def __init__(self, sessions: Sequence[McpSession] = ()) -> None:
        self.sessions = sessions or [McpSession(mirrored=_MIRRORED)]

    def greet(self) -> Greeting:
        return Mcp((yield from mcp_session.open_each_kind()))

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return {"topic": text} if Field.RESOURCE in fields else {"arguments": {"query": text}}

    def outgoing(self, request: Request) -> Outgoing:
        session = self.sessions[-1 if request.get(HANDSHAKE) else 0]
        number = _id_of(request)
        meta = request.get("_meta", {}) | ({"progressToken": number} if request.get("stream") else {})
        params = {"_meta": meta} if meta else {}
        if "topic" in request:
            return session.request(_READ, {"uri": session.notes + quote(request["topic"]), **params}, number)
        # A gateway that makes the call anew may drop the progress token, but not an argument.
        arguments = request["arguments"] | ({"stream": True} if request.get("stream") else {})
        return session.request(_CALL, {"name": session.tool, "arguments": arguments, **params}, number)

    def takes_as_stream(self, content_type: str) -> bool:
        return super().takes_as_stream(content_type) or "application/json" in content_type.lower()

    def read_events(self, reader: Reader, payloads: Payloads) -> None:
        for _, message in payloads:
            if message.get("method") == _PROGRESS:
                reader.add(Field.PROGRESS, inside(message, "params", "message"))
            elif is_response(message):
                if isinstance(message.get("result"), dict):
                    _read_result(reader, message["result"])
                break

    def is_terminator(self, event: Event) -> bool:
        return is_response(jsontext.parse(event.data))

    def incoming(self, path: str, query: str, body: Json) -> Json:
        asked = inside(body, "params", "arguments", "stream") is True
        return body | {"stream": asked or _meta(body, "progressToken") is not None}

    def housekeeping(self, request: Request) -> Unstreamed | None:
        method = as_word(request.get("method"))
        if "id" not in request or not method:
            return Unstreamed(202, None)
        if method in (_CALL, _READ):
            return None
        if method in _LISTS:
            return Unstreamed(200, _response(request, _LISTS[method], cacheable=True))
        if method == "initialize":
            asked = inside(request, "params", "protocolVersion")
            revision = asked if asked in WITH_HANDSHAKE else WITH_HANDSHAKE[0]
            return Unstreamed(200, _response(request, _opening(revision)))
        if method == "ping":
            return Unstreamed(200, _response(request, {}))
        # After a handshake, a 404 would say that the session has ended.
        status = 404 if _meta(request, f"{META}protocolVersion") else 200
        return Unstreamed(status, _error(request, _NO_SUCH_METHOD, "no such method"))

    def fields_for(self, request: Request) -> tuple[Field, ...]:
        if request.get("method") == _READ:
            return Field.RESOURCE, Field.CONTENT
        left_out = [Field.RESOURCE] + [Field.PROGRESS] * (_meta(request, "progressToken") is None)
        return tuple(field for field in self.fields if field not in left_out)

    def streams_usage(self, request: Request) -> bool:
        return False

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        if request.get("method") == _READ:
            return _response(request, {"contents": [_resource("".join(texts.values()))]}, cacheable=True)
        return _response(request, _tool_result(texts))

    def stream(self, request: Request, deltas: Deltas, finish: str, finish_with_text: bool = False) -> Stream:
        groups, token = by_field(deltas), _scalar(_meta(request, "progressToken"))
        messages: list[tuple[Json, Delta | None]] = []
        for step, delta in enumerate(groups.pop(Field.PROGRESS, []), 1):
            params = {"progressToken": token, "progress": step, "message": delta.text}
            messages.append(({"jsonrpc": "2.0", "method": _PROGRESS, "params": params}, delta))
        texts = {field: "".join(delta.text for delta in own) for field, own in groups.items()}
        carried = next((delta for delta in deltas if delta.field in self.uncut), None)
        messages.append((self.whole(request, texts, finish), carried))
        return [(Event(jsontext.dump(message), "message"), delta) for message, delta in messages]

    def error(self, status: int, message: str) -> Json:
        return _error({}, _INVALID_PARAMS, message)

    def failure(self, request: Request, status: int, message: str) -> Unstreamed:
        """A tool server fails inside JSON-RPC, and not with an HTTP status."""
        code = _INTERNAL_ERROR if status >= 500 else _INVALID_PARAMS
        return Unstreamed(200, _error(request, code, message))
