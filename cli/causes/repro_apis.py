"""The code that a repro script needs for MCP and for Bedrock alone. The rules of `repro_kit.py` hold here."""

import http.client
import json
import re
import zlib
from collections.abc import Callable
from typing import Any

from leaktap.cli.causes.repro_kit import Call, play_client

Writes = list[tuple[float, bytes]]


def in_frames(writes: Writes) -> Writes:
    """Give each of Bedrock's binary frames its length and checksums, which depend on what it echoes."""
    frames = []
    for pause, data in writes:
        frame = (len(data) + 12).to_bytes(4, "big") + data[:4]
        frame += zlib.crc32(frame).to_bytes(4, "big") + data[4:]
        frames.append((pause, frame + zlib.crc32(frame).to_bytes(4, "big")))
    return frames


def open_mcp(base: str, call: Call) -> None:
    """Fit a call to the gateway: to its name for the tool, and to a handshake if it needs one."""
    headers, params = call["headers"], call["body"]["params"]
    meta = {key: value for key, value in params["_meta"].items() if "modelcontextprotocol" in key}

    def say(method: str, **params: Any) -> str:
        own = {name: headers[name] for name in headers if not re.match("Mcp-(Method|Name|Param)", name)}
        body = {"jsonrpc": "2.0", "method": method, "params": params} | (
            {} if "notif" in method else {"id": method}
        )
        step = call | {"headers": own | ({"Mcp-Method": method} if "_meta" in params else {}), "body": body}
        play_client(base, step, dict[object, http.client.HTTPConnection]())
        return str(step["got"])

    tools = "" if call.get("handshake") or not meta else say("tools/list", _meta=meta)
    if "leaktap" not in tools:
        for name in [name for name in headers if name.lower().startswith("mcp-")]:
            del headers[name]
        params["_meta"] = {key: value for key, value in params["_meta"].items() if key not in meta}
        me = {"name": "repro", "version": "1"}
        opened = say("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=me)
        headers |= re.findall(r"(?im)^(mcp-session-id): *(\S+)", opened)
        headers |= [
            ("MCP-Protocol-Version", each) for each in re.findall(r'"protocolVersion":\s*"(.*?)"', opened)
        ]
        say("notifications/initialized")
        tools = say("tools/list")
    for name in re.findall(r'"name":\s*"([^"]*leaktap.look.up[^"]*)"', tools)[: "name" in params]:
        params["name"] = name
        headers |= {"Mcp-Name": name} if "Mcp-Name" in headers else {}


def serve_mcp(results: dict[str, Any]) -> Callable[[str], Call | None]:
    """Answers whatever a gateway asks a tool server besides the call itself."""

    def routine(seen: str) -> Call | None:
        request = json.loads(seen.rpartition("\n\n")[2]) if seen.startswith("POST") else {}
        if "id" not in request:
            return {"status": 202 if request else 405, "headers": {}, "writes": []}
        if request["method"] in ("tools/call", "resources/read"):
            return None
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}
        writes = [(0, json.dumps(reply).encode())]
        return {"status": 200, "headers": {"content-type": "application/json"}, "writes": writes}

    return routine


def with_ids(answer: Call, upstream: list[str]) -> Writes:
    """The answer's writes, with the id and the progress token that the gateway's request has."""
    writes: Writes = answer["writes"]
    for seen in [seen for seen in upstream if re.search(r'"(tools.{1,2}call|resources.{1,2}read)"', seen)][
        -1:
    ]:
        request = json.loads(seen.rpartition("\n\n")[2])
        ids = {b'"$ID"': request["id"], b'"$TOKEN"': request["params"].get("_meta", {}).get("progressToken")}
        for old, new in ids.items():
            writes = [(pause, data.replace(old, json.dumps(new).encode())) for pause, data in writes]
    return writes
