"""`--requests`: the distinct shapes in a HAR file, a JSON Lines file or a mitmproxy dump.

The file is an application's real traffic. So no message here quotes it, and of each request only the
route and the body's shape leave this module: never a header, a cookie, a query or a reply.
"""

import base64
import codecs
import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import ijson
from mitmproxy.io import tnetstring

from leaktap.addon.scan import decode_body
from leaktap.fixtures.evaluation.records import is_json, json_records
from leaktap.fixtures.shapes import Shape, shape_of
from leaktap.spec import jsontext
from leaktap.spec.dialects import DIALECTS, for_path
from leaktap.spec.errors import LeaktapError
from leaktap.spec.limits import MIB
from leaktap.spec.observation import Message
from leaktap.spec.text import printable
from leaktap.spec.textfile import read_text

logger = logging.getLogger(__name__)

MOST_MEGABYTES = 2048
MOST_JSON_MEGABYTES = 256
"""JSON Lines is read whole, whereas the other two formats are read one request at a time."""
MOST_SHAPES = 2000
MOST_FIELDS = 50_000

_HEAD = 1024
_CHUNK = 4 * MIB
"""The parser starts a string afresh with each chunk, and a HAR holds whole downloads as strings."""
_HAR = re.compile(r'\s*\{\s*"log"\s*:\s*\{\s*"(?:version|creator|entries|pages|browser|comment)"')
_DUMP = re.compile(rb"[0-9]{1,12}:")
_PROMPTS = ("messages", "input", "prompt", "contents")
_WRAPPERS = ("body", "params", "request", "request_body", "requestBody", "proxy_server_request", "payload")
"""Where batch files and logs keep a request's body."""
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "image", "document", "thinking")


class _Sent(NamedTuple):
    """A request's URL, which may be unknown, and its parsed body."""

    url: str
    body: Any


def read_shapes(path: Path) -> tuple[Shape, ...]:
    """Each distinct shape, from the shortest request that has it."""
    try:
        if path.stat().st_size > MOST_MEGABYTES * MIB:
            raise LeaktapError(f"{path} is over {MOST_MEGABYTES} MB.", "Record a shorter session.")
        with path.open("rb") as file:
            return _distinct(path, _requests(path, file))
    except OSError as error:
        raise LeaktapError(f"Cannot read {path}: {(error.strerror or 'failed').lower()}.") from None
    except RecursionError:
        raise LeaktapError(f"{path} holds a request that nests too deeply.", "Take it out.") from None


def _distinct(path: Path, requests: Iterator[_Sent]) -> tuple[Shape, ...]:
    shapes: dict[str, Shape] = {}
    seen = bodiless = fields = 0
    for url, body in requests:
        seen += 1
        bodiless += body is None and for_path(url) is not None
        route = _route(url, body)
        shape = shape_of(route, _with_stream(url, body)) if route else None
        if shape is None:
            continue
        fields += len(shape.fields) * (shape.name not in shapes)
        shapes[shape.name] = min(shapes.get(shape.name, shape), shape, key=lambda each: each.size)
        if len(shapes) > MOST_SHAPES or fields > MOST_FIELDS:
            raise LeaktapError(
                f"{path} has over {MOST_SHAPES:,} shapes of request, or {MOST_FIELDS:,} fields in all.",
                "Record a shorter session.",
            )
    if not shapes and bodiless:
        raise LeaktapError(
            f"{path} holds no model request with a JSON body.", "Export it again, with bodies."
        )
    if not shapes:
        raise LeaktapError(
            f"{path} holds no model request with text in it, among {seen} record{'s' * (seen != 1)}.",
            "Record what the application sends to the gateway, such as POST /v1/chat/completions.",
        )
    if bodiless:
        logger.warning("%s: model requests with no JSON body, left out: %d.", printable(str(path)), bodiless)
    return tuple(sorted(shapes.values(), key=lambda shape: (shape.size, shape.name)))


def _requests(path: Path, file: BinaryIO) -> Iterator[_Sent]:
    """The format is told by the file's first bytes, not by its name."""
    head = file.read(_HEAD)
    file.seek(0)
    encoding = json.detect_encoding(head)
    if _DUMP.match(head):
        return _from_dump(path, file)
    if _HAR.match(head.decode(encoding, "replace")):
        return _from_har(path, file, encoding)
    return _from_records(path)


def _from_har(path: Path, file: BinaryIO, encoding: str) -> Iterator[_Sent]:
    requests = ijson.sendable_list()
    parser = ijson.items_coro(requests, "log.entries.item.request", use_float=True)
    try:
        for text in codecs.iterdecode(iter(lambda: file.read(_CHUNK), b""), encoding, "replace"):
            parser.send(text.rstrip("\x1a").encode() or b" ")
            yield from map(_har_request, requests)
            requests.clear()
        parser.close()
    except (ijson.JSONError, UnicodeError):
        raise LeaktapError(
            f"{path} starts as a HAR file, but is damaged or cut short before byte {file.tell():,}.",
            "Export it again.",
        ) from None


def _har_request(request: Any) -> _Sent:
    if _member(request, "method") not in (None, "POST", "post"):
        return _Sent("", None)
    posted = _member(request, "postData")
    text = _member(posted, "text")
    if isinstance(text, str) and _member(posted, "encoding") == "base64":
        with suppress(ValueError):
            text = base64.b64decode(text)
    return _Sent(
        str(_member(request, "url")), jsontext.parse(text) if isinstance(text, str | bytes) else None
    )


def _from_dump(path: Path, file: BinaryIO) -> Iterator[_Sent]:
    """Read without mitmproxy's flow model, so that a dump of any version opens."""
    size = path.stat().st_size
    while (at := file.tell()) < size:
        try:
            if not (length := _DUMP.match(file.read(13))) or int(length[0][:-1]) > size - at:
                raise ValueError
            file.seek(at)
            request = _member(tnetstring.load(file), "request")
        except (ValueError, TypeError, IndexError):
            raise LeaktapError(
                f"{path} starts as a mitmproxy dump, but is damaged or cut short after byte {at:,}.",
                "Stop mitmproxy before you copy the file.",
            ) from None
        body = None
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            headers = tuple(
                (name.decode("latin-1"), text.decode("latin-1")) for name, text in request["headers"]
            )
            body = jsontext.parse(decode_body(Message(headers=headers, body=request["content"])))
        target = _member(request, "path") if _member(request, "method") == b"POST" else None
        yield _Sent(target.decode("latin-1") if isinstance(target, bytes) else "", body)


def _from_records(path: Path) -> Iterator[_Sent]:
    text = read_text(path, MOST_JSON_MEGABYTES)
    if text.strip() and not is_json(text):
        raise LeaktapError(
            f"{path} is not HAR, JSON Lines or a mitmproxy dump.", "Write one request body a line, as JSON."
        )
    for record in json_records(path, text):
        if isinstance(entries := _member(record.fields.get("log"), "entries"), list):
            yield from (_har_request(_member(entry, "request")) for entry in entries)
        elif isinstance(batch := record.fields.get("requests"), list):
            yield from map(_unwrapped, batch)
        else:
            yield _unwrapped(record.fields)


def _unwrapped(record: Any, url: str = "") -> _Sent:
    """A record is a request's body, or holds one. A log may give the prompt beside the whole body."""
    for key in _WRAPPERS:
        inner = _member(record, key)
        inner = jsontext.parse(inner) if isinstance(inner, str) else inner
        if isinstance(inner, dict):
            named = _member(record, "url") or _member(record, "path")
            sent = _unwrapped(inner, named if isinstance(named, str) else url)
            if _route(*sent) and ("model" in sent.body or not _route(url, record)):
                return sent
    return _Sent(url, record)


def _member(node: Any, key: str) -> Any:
    return node.get(key) if isinstance(node, dict) else None


def _with_stream(url: str, body: dict[str, Any]) -> dict[str, Any]:
    """Some APIs ask for a stream in the path."""
    return body | {"stream": True} if re.search(r":streamGenerate|/converse-stream", url) else body


def _route(url: str, body: Any) -> str | None:
    """The API that a request is in: by its URL or, where that names none, by its keys."""
    if not isinstance(body, dict) or not any(key in body for key in _PROMPTS):
        return None
    if (dialect := for_path(url)) and dialect.name in ("messages", "responses", "completions", "embeddings"):
        return dialect.name
    if url and not dialect and "model" not in body:
        return None
    if "contents" in body or (dialect and dialect.name == "bedrock"):
        route = "gemini" if "contents" in body else "bedrock"
        return route if route in DIALECTS else None
    if "messages" in body:
        return "messages" if not dialect and _is_anthropic(body) else "chat"
    if "input" in body:
        return "embeddings" if "embed" in str(body.get("model")) or "encoding_format" in body else "responses"
    return "completions"


def _is_anthropic(body: dict[str, Any]) -> bool:
    def items(node: Any, key: str) -> list[Any]:
        return found if isinstance(found := _member(node, key), list) else []

    blocks = (block for turn in items(body, "messages") for block in items(turn, "content"))
    return (
        "system" in body
        or any(_member(tool, "input_schema") for tool in items(body, "tools"))
        or any(_member(block, "type") in _ANTHROPIC_BLOCKS for block in blocks)
    )
