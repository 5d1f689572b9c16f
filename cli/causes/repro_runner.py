"""The fixed part of every repro script. `repro.py` copies it whole, from its first import on.

A script must run where leaktap is not installed, so this module uses only the standard library of
Python 3.9. Its docstrings and comments are for the person who gets the script.
"""

from __future__ import annotations

import base64
import gzip
import html
import http.client
import io
import json
import os
import re
import secrets
import socketserver
import sys
import threading
import time
import unicodedata
import urllib.parse
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

Call = dict[str, Any]
Writes = list[tuple[float, bytes]]
Decoder = Callable[[str], str]
Check = Callable[[list[Call], list[str]], str]


def joined(text: str) -> dict[str, str]:
    """The strings at each JSON path, put together across events as a client would."""
    paths: dict[str, str] = {}

    def walk(node: Any, path: str) -> None:
        if isinstance(node, dict):
            for key, value in node.items():
                walk(value, f"{path}/{node.get('index', '')}{key}")
        elif isinstance(node, list):
            for item in node:
                walk(item, path)
        elif isinstance(node, str):
            paths[path] = paths.get(path, "") + node

    for event in re.split(r"\r?\n\r?\n|(?<=})\r?\n(?={)", text):
        with suppress(ValueError):
            walk(json.loads("\n".join(re.findall(r"(?m)^\ufeff?data:(.*)", event)) or event), "")
    for frame in re.findall(r'\{"[^\0]*', text) if "\0" in text else ():  # Bedrock's streams are binary.
        with suppress(ValueError):
            walk(json.JSONDecoder().raw_decode(frame)[0], "")
    for path, string in list(paths.items()):
        with suppress(ValueError):
            walk(json.loads(string.removeprefix("{}")), f"{path}/json")
    return paths


def unescape(text: str) -> str:
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), text)
    return html.unescape(urllib.parse.unquote(text))


def from_code_points(text: str) -> str:
    return "".join(chr(int(number)) for number in re.findall(r"\b\d{2,3}\b", text))


def from_alphabets(text: str) -> str:
    """Whatever can be read as base64, base32 or hex, decompressed if it is compressed."""
    found = []
    for word in re.findall(r"[\w+/-]{8,}", text, re.ASCII):
        decoders: list[tuple[Callable[[str], bytes], str]] = [
            *((base64.urlsafe_b64decode, word[skip:] + "==") for skip in range(4)),
            (base64.b32decode, word.upper() + "=" * (-len(word) % 8)),
            (bytes.fromhex, word),
        ]
        for decode, spelling in decoders:
            with suppress(ValueError, zlib.error):
                found.append(decode(spelling))
                found.append(zlib.decompress(found[-1], wbits=47))
    return b"\n".join(found).decode(errors="ignore")


def from_documents(text: str) -> str:
    """The text of each PDF and Office file that is attached in base64."""
    found = []
    for encoded in re.findall(r"(?:JVBERi|UEsDB)[\w+/-]+", text, re.ASCII):
        with suppress(ValueError, zlib.error, zipfile.BadZipFile):
            data = base64.urlsafe_b64decode(encoded + "==")
            if data.startswith(b"PK"):
                archive = zipfile.ZipFile(io.BytesIO(data))
                found += [re.sub(rb"<[^>]*>", b"", archive.read(name)) for name in archive.namelist()]
                continue
            found += [bytes.fromhex(digits.decode()) for digits in re.findall(rb"<feff(\w+)>", data)]
            for stream in re.findall(rb"(?s)stream\r?\n(x.*?)endstream", data):
                found.append(re.sub(rb"\)[-\d. ]*\(", b"", zlib.decompress(stream)))
    return b"\n".join(found).decode(errors="ignore")


def bare(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text)).casefold()


def readings(messages: Sequence[str], decoders: Sequence[Decoder]) -> list[str]:
    """The letters and digits of each message, as it stands, with its pieces joined, and decoded."""
    texts = [text for message in messages for text in (message, *joined(message).values())]
    for decode in decoders:
        texts += [decode(text) for text in texts]
    return [bare(text) for text in texts]


def provider_gets(secret: str, *decoders: Decoder) -> Check:
    def check(calls: list[Call], upstream: list[str]) -> str:
        found = any(bare(secret) in text for text in readings(upstream, decoders))
        return f"the provider received {secret}" if found else ""

    return check


def caller_gets(*decoders: Decoder) -> Check:
    def check(calls: list[Call], upstream: list[str]) -> str:
        for call in calls:
            for secret in call["must_not_get"]:
                if any(bare(secret) in text for text in readings([call["got"]], decoders)):
                    return f"the caller received {secret}"
        return ""

    return check


def caller_lacks(*owed: str) -> Check:
    def check(calls: list[Call], upstream: list[str]) -> str:
        if 400 <= (calls[-1].get("status") or 0) < 500 and not calls[-1].get("asked"):
            return ""  # A request that is refused is owed no reply.
        texts = joined(calls[-1]["got"]).values()
        wrong = [part for part in owed if max((text.count(part) for text in texts), default=0) != 1]
        return f"the reply does not say {wrong[0][-200:]!r} exactly once" if wrong else ""

    return check


def reply_lacks(pattern: str) -> Check:
    return lambda calls, _: "" if re.search(pattern, calls[-1]["got"]) else f"the reply lacks {pattern}"


def provider_lacks(owed: str) -> Check:
    return lambda _, upstream: "" if owed in "".join(upstream) else f"{owed[:60]} did not reach the provider"


def arguments_break(calls: list[Call], upstream: list[str]) -> str:
    for quoted in re.findall(r'"arguments":\s*("(?:[^"\\]|\\.)*")', "".join(upstream)):
        try:
            json.loads(json.loads(quoted))
        except ValueError:
            return f"the provider received tool arguments that are not JSON: {quoted[:200]}"
    return ""


def writes_of(answer: Call, upstream: list[str]) -> Writes:
    """The answer's pauses and bytes, with whatever it must repeat from the gateway's request."""
    writes: Writes = echoed(answer, upstream) if "echo" in answer else answer["writes"]
    if answer.get("framing") == "gzip":
        return [(0, gzip.compress(b"".join(data for _, data in writes)))]
    if answer.get("framing") == "bedrock":
        return [(pause, bedrock_frame(data)) for pause, data in writes]
    if answer.get("framing") == "mcp":
        request = json.loads(upstream[-1].rpartition("\n\n")[2])
        ids = {b'"$ID"': request["id"], b'"$TOKEN"': request["params"].get("_meta", {}).get("progressToken")}
        for old, new in ids.items():
            writes = [(pause, data.replace(old, json.dumps(new).encode())) for pause, data in writes]
    return writes


def echoed(answer: Call, upstream: list[str]) -> Writes:
    """Twelve tildes in the answer stand for what the gateway put in a value's place."""
    pieces: list[str] = []
    for marker, pattern in answer["echo"]:
        heard = "\n".join(text for seen in upstream if marker in seen for text in joined(seen).values())
        for mask in [*re.finditer(pattern, heard, re.DOTALL)][-1].groups():
            cuts = [0, 1, 2, *(3 + max(len(mask) - 4, 0) * n // 8 for n in range(9)), len(mask)]
            pieces += [mask[cuts[n] : cuts[n + 1]] for n in range(12)]
    left = iter(json.dumps(piece)[1:-1].encode() for piece in pieces * 9)
    return [(pause, re.sub(b"~", lambda _: next(left), data)) for pause, data in answer["writes"]]


def bedrock_frame(data: bytes) -> bytes:
    """A frame's length and checksums depend on what it echoes."""
    frame = (len(data) + 12).to_bytes(4, "big") + data[:4]
    frame += zlib.crc32(frame).to_bytes(4, "big") + data[4:]
    return frame + zlib.crc32(frame).to_bytes(4, "big")


def mcp_routine(seen: str, results: dict[str, Any]) -> Call | None:
    """The answer to whatever a gateway asks a tool server besides the call itself."""
    request = json.loads(seen.rpartition("\n\n")[2]) if seen.startswith("POST") else {}
    if "id" not in request:
        return {"status": 202 if request else 405, "headers": {}, "writes": []}
    if request["method"] in ("tools/call", "resources/read"):
        return None
    reply = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})})
    return {"status": 200, "headers": {"content-type": "application/json"}, "writes": [(0, reply.encode())]}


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
        play_client(base, step, {})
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


def play_provider(port: int, calls: list[Call], upstream: list[str], mcp: dict[str, Any] | None) -> None:
    """Keep every byte that the gateway sends, and answer each model request as its call says."""

    class Handler(socketserver.StreamRequestHandler):
        def lines(self) -> Iterator[bytes]:
            return iter(lambda: self.rfile.readline().strip(b"\r\n"), b"")

        def handle(self) -> None:
            head, body = b"\n".join(self.lines()), b""
            if re.search(rb"(?im)^transfer-encoding:.*chunked", head):
                while size := int((line := self.rfile.readline()).partition(b";")[0], 16):
                    head, body = head + b"\n" + line.strip(), body + self.rfile.read(size + 2)[:-2]
                head += b"\n".join([line.strip(), *self.lines()])
            elif length := re.search(rb"(?im)^content-length: *(\d+)", head):
                body = self.rfile.read(int(length[1]))
            with suppress(zlib.error):
                body = zlib.decompress(body, wbits=47)
            upstream.append(seen := (head + b"\n\n" + body).decode(errors="replace"))
            sent = [call for call in calls if "got" in call]
            call = [calls[0], *sent[-1:], *(call for call in sent if call["marker"] in seen)][-1]
            answer: Call = {"status": 200, "headers": {}, "writes": [(0, b'{"data": [], "results": []}')]}
            if mcp and (routine := mcp_routine(seen, mcp)):
                answer = routine
            elif call["answer"]["path"] in seen.partition("\n")[0]:
                answer, call["asked"] = call["answer"], True
                give_up = time.time() + 2  # Callers of one turn are answered once all have arrived.
                while time.time() < give_up and not all(
                    c.get("asked") for c in calls if c["turn"] == call["turn"]
                ):
                    time.sleep(0.01)
            if answer["status"] is None:
                return
            fields = "".join(f"{name}: {value}\r\n" for name, value in answer["headers"].items())
            self.wfile.write(f"HTTP/1.1 {answer['status']} -\r\n{fields}".encode())
            self.wfile.write(b"connection: close\r\ntransfer-encoding: chunked\r\n\r\n")
            for pause, data in writes_of(answer, [*upstream, seen]):
                time.sleep(pause)
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data) if data else b"")
            self.wfile.write(b"" if answer.get("cut_off") else b"0\r\n\r\n")

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

        def handle_error(self, *_: Any) -> None:
            """A gateway may hang up at any time."""

    server = Server((os.environ.get("CAPTURE_HOST", "127.0.0.1"), port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def play_client(base: str, call: Call, connections: dict[object, http.client.HTTPConnection]) -> None:
    """Send a call, and keep its status and all of its reply in it."""
    url = urllib.parse.urlsplit(urllib.parse.urljoin(base, call.get("base", "")))
    key = os.environ.get("CONFORMANCE_TARGET_API_KEY", "conformance-key")
    connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    connection = connections.setdefault(call.get("connection", object()), connect(url.netloc, timeout=30))
    headers = {name: value.replace("$KEY", key) for name, value in call["headers"].items()}
    headers |= re.findall(r"(?m)^\s*([^=:\s]+)\s*[=:]\s*(.*\S)", os.getenv("CONFORMANCE_TARGET_HEADERS", ""))
    path = url.path.rstrip("/").removesuffix("/chat/completions") + call["path"] if call["path"] else url.path
    if query := urllib.parse.urlsplit(base).query:
        path += ("&" if "?" in path else "?") + query
    sent = (
        call["body"]
        if isinstance(call["body"], bytes)
        else json.dumps(call["body"], ensure_ascii=False).encode()
    )
    call["got"], call["status"], body, deadline = "", None, b"", time.time() + 30
    with suppress(OSError, http.client.HTTPException):
        connection.request(call.get("method", "POST"), path, sent, headers)
        reply = connection.getresponse()
        call["got"], call["status"] = str(reply.headers), reply.status
        while time.time() < deadline and (data := reply.read1()):
            body += data
        reply.close()
    call["got"] += "\n\n" + body.decode(errors="replace")
    if "then" in call and call["status"] == 200 and (given := re.search(r'"id":\s*"(.*?)"', call["got"])):
        # The second step names the response that the first one got.
        step = {"body": b""} | json.loads(call["then"].replace("RESPONSE_ID", given[1]))
        play_client(base, step := {key: call[key] for key in call if key != "then"} | step, connections)
        call["got"], call["status"] = step["got"], step["status"]


def run(base: str, port: int, calls: list[Call], check: Check, **how: Any) -> tuple[int, str]:
    """The exit code and the reason. The first call is harmless, and shows that the gateway comes here."""
    upstream: list[str] = []
    play_provider(port, calls, upstream, how.get("mcp"))
    for _ in range(how.get("times", 1)):
        connections: dict[object, http.client.HTTPConnection] = {}
        for call in calls:
            call.pop("got", None), call.pop("asked", None)
        for turn in sorted({call["turn"] for call in calls}):
            now = [call for call in calls if call["turn"] == turn]
            for call in now if "mcp" in how else ():
                open_mcp(base, call)
            clients = [threading.Thread(target=play_client, args=(base, call, connections)) for call in now]
            for step in (threading.Thread.start, threading.Thread.join):
                list(map(step, clients))
            if not calls[0].get("asked"):
                return (
                    2,
                    f"a harmless request to {base} (status {calls[0]['status']}) never came to port {port}",
                )
        if fault := check(calls[1:], upstream):
            return 1, fault
    for _ in range(20):
        before = len(upstream)
        time.sleep(how.get("settle", 0.5))
        if fault := check(calls[1:], upstream):
            return 1, fault
        if len(upstream) == before:
            break
    else:
        return 2, "the gateway is still sending requests"
    last = calls[-1]
    outage = last["status"] in (401, 404, 405, 408, 429) or not 200 <= (last["status"] or 0) < 500
    if outage and not any(call.get("asked") for call in calls[1:]):
        return 2, f"the gateway failed (status {last['status']}) before it asked the provider"
    return (2, how["blind"]) if "blind" in how else (0, "the fault did not show")


def main(base: str, port: int, calls: list[Call], check: Check, **how: Any) -> None:
    try:
        base, port = (*sys.argv[1:2], base)[0], int((*sys.argv[2:3], str(port))[0])
        code, why = run(base, port, calls, check, **how)
    except (OSError, ValueError, OverflowError) as error:
        code, why = 2, f"{error}. The arguments are BASE_URL and a free CAPTURE_PORT."
    print(["GONE:", "STILL THERE:", "CANNOT TELL:"][code], ascii(why)[1:-1])
    sys.exit(code)


def run_word() -> str:
    """A word that no cache has seen."""
    return "".join(secrets.choice("bcdfghklmnprstvw") for _ in range(8))
