"""`--requests`: the distinct shapes in a HAR file, a JSON Lines file or a mitmproxy dump.

The file is an application's real traffic. So no message here quotes it, and of each request only the
route and the body's shape leave this module: never a header, a cookie, a query or a reply.
"""

import base64
import codecs
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import ijson
from mitmproxy.io import tnetstring

from leaktap.addon.scan import decode_body
from leaktap.cli.options.scrubber import shape_of
from leaktap.fixtures.evaluation.records import is_json, json_records
from leaktap.fixtures.shapes import CONVERSATIONS, Shape
from leaktap.spec import jsontext
from leaktap.spec.dialects import DIALECTS, for_path
from leaktap.spec.dialects.messages import Messages
from leaktap.spec.dialects.reading import as_objects
from leaktap.spec.errors import LeaktapError, why_failed
from leaktap.spec.limits import MIB
from leaktap.spec.observation import Message
from leaktap.spec.text import counted, printable
from leaktap.spec.textfile import text_of, unfenced

MOST_MEGABYTES = 2048
MOST_JSON_MEGABYTES = 256
"""JSON Lines and pipes are read whole, whereas a HAR file or a dump is read one request at a time."""
LONGEST_STRING = 16 * MIB
"""A HAR holds whole downloads as strings. Longer ones are read as empty."""
MOST_SHAPES = 2000
MOST_FIELDS = 50_000

_HEAD = 1024
_CHUNK = 4 * MIB
_HAR = re.compile(r'\s*\{\s*"log"\s*:\s*\{\s*"(?:version|creator|entries|pages|browser|comment)"')
_DUMP = re.compile(rb"[0-9]{1,12}:")
_WRAPPERS = ("body", "params", "request", "request_body", "requestBody", "proxy_server_request", "payload")
"""Where a log that gives the prompt beside the whole body keeps that body."""
_TRACED_PROMPT = re.compile(r"(?i)(?:\A|[._])(?:inputs?|prompt|messages)\Z")
_OF_A_TRACE = ("output", "outputs", "traceId", "trace_id", "startTime", "start_time")
_DEEPEST_WRAPPER = 12
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "image", "document", "thinking")


class _Sent(NamedTuple):
    """A request's URL, which may be unknown, and its parsed body."""

    url: str
    body: Any


_Record = list[_Sent]
"""The requests in one line, entry or flow."""

_DAMAGED = _Sent(DIALECTS["chat"].path, None)
"""Stands for a line that looks like a model request, but is not JSON."""


def read_shapes(path: Path, tell: Callable[[str], None] = lambda sentence: None) -> tuple[Shape, ...]:
    """Each distinct shape, from the shortest request that has it. `tell` gets the counts of records."""
    try:
        with path.open("rb") as file:
            stored = file if path.is_file() else io.BytesIO(_whole(path, file))
            return _distinct(path, _records(path, stored), tell)
    except OSError as error:
        raise LeaktapError(f"Cannot read {path}: {why_failed(error)}.") from None
    except RecursionError:
        raise LeaktapError(f"{path} holds a request that nests too deeply.", "Take it out.") from None


def _whole(path: Path, file: BinaryIO) -> bytes:
    data = file.read(MOST_JSON_MEGABYTES * MIB + 1)
    if len(data) > MOST_JSON_MEGABYTES * MIB:
        raise LeaktapError(f"{path} is over {MOST_JSON_MEGABYTES} MB.", "Record a shorter session.")
    return data


def _distinct(path: Path, records: Iterator[_Record], tell: Callable[[str], None]) -> tuple[Shape, ...]:
    shapes: dict[str, Shape] = {}
    read = used = bodiless = fields = 0
    for record in records:
        found = [shape for sent in record if (shape := _shape(*sent))]
        read, used = read + 1, used + bool(found)
        bodiless += any(body is None and for_path(url) for url, body in record)
        for shape in found:
            fields += len(shape.fields) * (shape.name not in shapes)
            shapes[shape.name] = min(shapes.get(shape.name, shape), shape, key=lambda each: each.size)
        if len(shapes) > MOST_SHAPES or fields > MOST_FIELDS:
            raise LeaktapError(
                f"{path} has over {MOST_SHAPES:,} shapes of request, or {MOST_FIELDS:,} fields in all.",
                "Record a shorter session.",
            )
    count = counted(read, "record")
    if not shapes and bodiless:
        raise LeaktapError(
            f"{path} holds no model request with a JSON body.", "Export it again, with bodies."
        )
    if not shapes:
        raise LeaktapError(
            f"{path} holds no model request with text in it, among {count}.",
            "Record what the application sends to the gateway, such as POST /v1/chat/completions.",
        )
    lost = (
        f" In {bodiless:,} of those, a request's body was missing, damaged or too long." if bodiless else ""
    )
    tell(f"Read {count} from {printable(str(path))}: {used:,} used, and {read - used:,} passed over.{lost}")
    return tuple(sorted(shapes.values(), key=lambda shape: (shape.size, shape.name)))


def _shape(url: str, body: Any) -> Shape | None:
    if not (route := _route(url, body)):
        return None
    # Some APIs ask for a stream in the path.
    streamed = re.search(r":streamGenerate|/converse-stream", url)
    return shape_of(route, body | {"stream": True} if streamed else body)


def _records(path: Path, file: BinaryIO) -> Iterator[_Record]:
    """The format is told by the file's first bytes, not by its name."""
    head, size = file.read(_HEAD), file.seek(0, io.SEEK_END)
    file.seek(0)
    encoding = json.detect_encoding(head)
    is_har = _HAR.match(head.decode(encoding, "replace"))
    most = MOST_MEGABYTES if is_har or _DUMP.match(head) else MOST_JSON_MEGABYTES
    if size > most * MIB:
        raise LeaktapError(f"{path} is over {most} MB.", "Record a shorter session.")
    if _DUMP.match(head):
        return _from_dump(path, file, size)
    if is_har:
        return _from_har(path, file, encoding)
    return _from_json(path, unfenced(text_of(file.read(), path)))


def _from_har(path: Path, file: BinaryIO, encoding: str) -> Iterator[_Record]:
    requests = ijson.sendable_list()
    parser = ijson.items_coro(requests, "log.entries.item.request", use_float=True)
    try:
        chunks = codecs.iterdecode(iter(lambda: file.read(_CHUNK), b""), encoding, "replace")
        for text in _without_long_strings(chunks):
            parser.send(text.rstrip("\x1a").encode() or b" ")
            yield from map(_har_request, requests)
            requests.clear()
        parser.close()
    except (ijson.JSONError, UnicodeError):
        raise LeaktapError(
            f"{path} starts as a HAR file, but is damaged or cut short before byte {file.tell():,}.",
            "Export it again.",
        ) from None


def _without_long_strings(chunks: Iterable[str]) -> Iterator[str]:
    """The same JSON, cut only between strings. The parser would hold a string whole, several times over."""
    unfinished, dropping = "", False
    for chunk in chunks:
        text = unfinished + chunk
        # With escapes blanked out, each quote that is left opens or closes a string.
        plain = text.replace("\\\\", "  ").replace('\\"', "  ")
        if dropping and (end := plain.find('"', 1)) > 0:
            text, plain, dropping = f'"{text[end:]}', f'"{plain[end:]}', False
        start = plain.rfind('"') if plain.count('"') % 2 else len(text)
        yield text[:start]
        unfinished = text[start:]
        if dropping or len(unfinished) > LONGEST_STRING:
            unfinished, dropping = '"\\' if plain.endswith("\\") else '"', True
    yield unfinished


def _har_request(request: Any) -> _Record:
    if _member(request, "method") not in (None, "POST", "post"):
        return []
    posted = _member(request, "postData")
    text = _member(posted, "text")
    if isinstance(text, str) and _member(posted, "encoding") == "base64":
        with suppress(ValueError):
            text = base64.b64decode(text)
    body = jsontext.parse(text) if isinstance(text, str | bytes) else None
    return [_Sent(str(_member(request, "url")), body)]


def _from_dump(path: Path, file: BinaryIO, size: int) -> Iterator[_Record]:
    """Read without mitmproxy's flow model, so that a dump of any version opens."""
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
            headers = [(name.decode("latin-1"), text.decode("latin-1")) for name, text in request["headers"]]
            body = jsontext.parse(decode_body(Message(headers=tuple(headers), body=request["content"])))
        target = _member(request, "path") if _member(request, "method") == b"POST" else None
        yield [_Sent(target.decode("latin-1") if isinstance(target, bytes) else "", body)]


def _from_json(path: Path, text: str) -> Iterator[_Record]:
    """A log may have other lines among its JSON, and a last line that is cut short. Those are passed over."""
    line, useful = 0, False
    try:
        for record in json_records(path, text):
            line = record.number
            for requests in _records_in(record.fields):
                useful |= bool(requests)
                yield requests
        return
    except LeaktapError as error:
        mistake = error
    for number, rest in enumerate(io.StringIO(text), 1):
        if number > line and rest.strip():
            node = jsontext.parse(rest[rest.find("{") : rest.rfind("}") + 1])
            if node is None and any(f'"{key}"' in rest for key in CONVERSATIONS):
                yield [_DAMAGED]
                continue
            for requests in _records_in(node):
                useful |= bool(requests)
                yield requests
    if not useful and is_json(text):
        raise mistake
    if not useful:
        raise LeaktapError(
            f"{path} is not HAR, JSON Lines or a mitmproxy dump.", "Write one request body a line, as JSON."
        )


def _records_in(node: Any) -> Iterator[_Record]:
    """An object is one record, unless it is a HAR, a batch or a page of an export."""
    if isinstance(entries := _member(_member(node, "log"), "entries"), list):
        return (_har_request(_member(entry, "request")) for entry in entries)
    listed = _member(node, "requests") or _member(node, "data")
    is_page = isinstance(listed, list) and not _route("", node)
    return (list(_requests_in(record)) for record in (listed if is_page else [node]))


def _requests_in(node: Any, url: str = "", key: str = "body", depth: int = 0) -> Iterator[_Sent]:
    """The requests in a record, under whatever keys a log or a trace keeps them. `key` led to this node."""
    if isinstance(node, str) and node.lstrip().startswith(("{", "[")):
        node = jsontext.parse(node)
    if depth > _DEEPEST_WRAPPER or not isinstance(node, dict | list):
        return
    if isinstance(node, list):
        if _is_conversation(node) and _TRACED_PROMPT.search(key):
            has_items = any(turn.get("type") not in (None, "message") for turn in as_objects(node))
            yield _Sent(url, {"input" if has_items or "input_text" in str(node) else "messages": node})
        else:
            yield from (sent for item in node for sent in _requests_in(item, url, key, depth + 1))
        return
    named = _member(node, "url") or _member(node, "path")
    inner_url = named if isinstance(named, str) else url

    def under(keys: Iterable[str]) -> list[_Sent]:
        return [sent for key in keys for sent in _requests_in(node.get(key), inner_url, key, depth + 1)]

    # Under an unknown key, a lone `prompt` or `input` is as likely to be a setting or a tool's argument.
    surely = (
        key in _WRAPPERS or "model" in node or _is_conversation(node.get("messages") or node.get("contents"))
    )
    if surely and _route(url, node) and not ("input" in node and node.keys() & _OF_A_TRACE):
        yield from [sent for sent in under(_WRAPPERS) if "model" in sent.body] or [_Sent(url, node)]
    elif found := under(node):
        yield from found
    elif "model" in node and isinstance(node.get("input"), str):
        yield _Sent("", {"messages": [{"role": "user", "content": node["input"]}]})


def _is_conversation(node: Any) -> bool:
    return any(turn.get("role") for turn in as_objects(node))


def _member(node: Any, key: str) -> Any:
    return node.get(key) if isinstance(node, dict) else None


def _route(url: str, body: Any) -> str | None:
    """The API that a request is in: by its URL or, where that names none, by its keys."""
    if not isinstance(body, dict) or not any(key in body for key in CONVERSATIONS):
        return None
    if (dialect := for_path(url)) and dialect.name in ("messages", "responses", "completions", "embeddings"):
        return dialect.name
    if (dialect and dialect.optional) or (url and not dialect and "model" not in body):
        return None
    if "contents" in body:
        return "gemini"
    if dialect and dialect.name == "bedrock":
        return "bedrock"
    if "messages" in body:
        is_anthropic = isinstance(dialect, Messages) if dialect else _is_anthropic(body)
        return "messages" if is_anthropic else "chat"
    if "input" in body:
        return "embeddings" if "embed" in str(body.get("model")) or "encoding_format" in body else "responses"
    return "completions"


def _is_anthropic(body: dict[str, Any]) -> bool:
    blocks = (block for turn in as_objects(body.get("messages")) for block in as_objects(turn.get("content")))
    return (
        "system" in body
        or any(tool.get("input_schema") for tool in as_objects(body.get("tools")))
        or any(block.get("type") in _ANTHROPIC_BLOCKS for block in blocks)
    )
