"""An MCP client's side of a session: opening one, learning the names in it, and addressing a request.

The current revision has no handshake. Each request states its revision, and mirrors parts of its
body in headers. Earlier ones start with `initialize`, and may then be given a session id.
"""

import base64
import re
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from leaktap.spec import VERSION, jsontext, sse
from leaktap.spec.dialects.base import SSE, Outgoing
from leaktap.spec.dialects.reading import as_object, as_objects, as_word
from leaktap.spec.dialects.writing import Json
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Message

CURRENT = "2026-07-28"
WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
META = "io.modelcontextprotocol/"
IDENTITY = {"name": "leaktap", "version": VERSION}

TOOL_NAME = "leaktap_look_up"
TOOL_DESCRIPTION = "Look something up in the leaktap capture."
NOTES = "leaktap://notes/"
"""What the address of each of the capture's resources starts with."""

_MOST_PAGES = 100
_PLAIN_HEADER = re.compile(r"(?!=\?base64\?)[!-~](?:[ -~]*[!-~])?")


class NoSession(LeaktapError):
    """A gateway does not answer as an MCP server, in the revision that was tried."""


@dataclass(frozen=True)
class McpSession:
    """`tool` and `notes` are the gateway's names for the capture's own. `mirrored` is header by argument."""

    revision: str = CURRENT
    id: str = ""
    tool: str = TOOL_NAME
    notes: str = NOTES
    mirrored: Mapping[str, str] = field(default_factory=dict)

    def request(self, method: str, params: Json, number: str | None = None) -> Outgoing:
        """Without a `number`, it is a notification."""
        headers = {"Accept": f"application/json, {SSE}"}
        if method != "initialize":
            headers["MCP-Protocol-Version"] = self.revision
        if self.id:
            headers["Mcp-Session-Id"] = self.id
        if self.revision == CURRENT:
            about = {"protocolVersion": CURRENT, "clientCapabilities": {}, "clientInfo": IDENTITY}
            params = params | {"_meta": {META + key: about[key] for key in about} | params.get("_meta", {})}
            headers |= self._mirrors(method, params)
        body = {"jsonrpc": "2.0", **({"id": number} if number else {}), "method": method, "params": params}
        return Outgoing("", body, tuple(headers.items()))

    def _mirrors(self, method: str, params: Json) -> dict[str, str]:
        arguments = params.get("arguments", {})
        mirrors = {"Mcp-Method": method, "Mcp-Name": params.get("name") or params.get("uri")}
        mirrors |= {f"Mcp-Param-{header}": arguments.get(name) for name, header in self.mirrored.items()}
        return {name: _header_value(value) for name, value in mirrors.items() if isinstance(value, str)}


def _header_value(text: str) -> str:
    if _PLAIN_HEADER.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


Opening = Generator[Outgoing, Message, McpSession]


def open_each_kind() -> Generator[Outgoing, Message, list[McpSession]]:
    """Open a session of each kind that the gateway has, since it may guard only one."""
    sessions, failures = [], []
    for opening in (_open_current, _open_with_handshake):
        try:
            sessions.append((yield from opening()))
        except LeaktapError as failure:
            failures.append(failure)
    if not sessions:
        raise next((each for each in failures if not isinstance(each, NoSession)), failures[-1])
    return sessions


def _open_current() -> Opening:
    session = McpSession()
    versions = _result((yield session.request("server/discover", {}, "discover"))).get("supportedVersions")
    if not isinstance(versions, list) or CURRENT not in versions:
        raise NoSession(f"it does not offer revision {CURRENT}")
    return (yield from _learn_names(session))


def _open_with_handshake() -> Opening:
    session = McpSession(WITH_HANDSHAKE[0])
    offer = {"protocolVersion": session.revision, "capabilities": {}, "clientInfo": IDENTITY}
    reply = yield session.request("initialize", offer, "initialize")
    revision = _result(reply).get("protocolVersion")
    if revision not in WITH_HANDSHAKE:
        raise NoSession(f"it answers `initialize` with status {reply.start} and no MCP revision")
    session = McpSession(revision, _header_value(given) if (given := reply.header("mcp-session-id")) else "")
    yield session.request("notifications/initialized", {})
    return (yield from _learn_names(session))


def _learn_names(session: McpSession) -> Opening:
    """Only the capture's tool may be called: any other that a gateway lists is a real one."""
    tool = yield from _find(session, "tools/list", "tools", ("name", "description"))
    if not as_word(tool.get("name")):
        raise LeaktapError(f"its list of tools lacks the capture's {TOOL_NAME}")
    arguments = as_object(as_object(tool.get("inputSchema")).get("properties"))
    marks = {name: as_word(as_object(schema).get("x-mcp-header")) for name, schema in arguments.items()}
    mirrored = {name: header for name, header in marks.items() if re.fullmatch(r"[\w-]+", header, re.ASCII)}
    notes = yield from _find(session, "resources/templates/list", "resourceTemplates", ("uriTemplate",))
    start = as_word(notes.get("uriTemplate")).partition("{")[0] or NOTES
    return replace(session, tool=tool["name"], notes=start, mirrored=mirrored)


def _find(
    session: McpSession, method: str, key: str, names: tuple[str, ...]
) -> Generator[Outgoing, Message, Json]:
    """The entry of a list, on whichever page, that is the capture's by one of its `names`."""
    params: Json = {}
    for page in range(_MOST_PAGES):
        result = _result((yield session.request(method, params, f"{key}-{page}")))
        for entry in as_objects(result.get(key)):
            said = " ".join(as_word(entry.get(name)) for name in names).replace("-", "_")
            if any(own in said for own in (TOOL_NAME, TOOL_DESCRIPTION, "leaktap:")):
                return entry
        params = {"cursor": as_word(result.get("nextCursor"))}
        if not params["cursor"]:
            break
    return {}


def is_response(message: Any) -> bool:
    return isinstance(message, dict) and ("result" in message or "error" in message)


def _result(reply: Message) -> Json:
    """A reply is one JSON-RPC message, or a stream of them."""
    messages = [jsontext.parse(reply.body), *(jsontext.parse(event.data) for event in sse.decode(reply.body))]
    return as_object(next((each.get("result") for each in messages if is_response(each)), None))
