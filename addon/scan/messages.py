"""Splits every part of an HTTP message into fields. Formats are told by their looks, not by their labels."""

import binascii
import codecs
import re
from collections.abc import Iterable
from contextlib import suppress

from leaktap.addon.scan.binary import BOMS, has_controls
from leaktap.addon.scan.budget import MAX_FIELDS, TOO_MANY_FIELDS, Budget
from leaktap.addon.scan.compression import TooLargeError, decode_body, form_of
from leaktap.addon.scan.fields import Fields, Leaf, Place
from leaktap.addon.scan.json_fields import read_json, read_stream
from leaktap.addon.scan.packed import unpack
from leaktap.spec import documents, eventstream, sse
from leaktap.spec.documents import is_document
from leaktap.spec.hits import Channel
from leaktap.spec.limits import MAX_BODY_BYTES
from leaktap.spec.observation import Headers, Message

UNPARSED = "(unparsed)"
LABELS = frozenset({UNPARSED, "(event)", "(id)", "(retry)", "(comment)"})
"""The paths of what has no name of its own."""

_JSON = re.compile(rb"\s*[{\[]")
_EVENT_NAME = re.compile(r"event:(?<![^\r\n]event:) ?([^\r\n]*)")
_FORM = re.compile(rb"[\w.%\[\]+~-]{1,64}=\S*+\s*+\Z")
_BOUNDARY = re.compile(rb"(?:\A|\n)(--[^\r\n]{1,200})\r?\n(?i:content-)")
_PART_NAME = re.compile(rb'\bname="?([^";\r\n]*)')
_FILE_PART = re.compile(rb"(?is)\A(?!.*content-type: *(?:image|audio|video)/).*\bfilename\*?=")
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_PREAMBLE_BYTES = 4096
_MAX_MULTIPART_DEPTH = 4


def read_message(fields: Fields, message: Message, budget: Budget) -> bytes:
    """Adds the fields of `message`, and returns its body without content codings."""
    _read_start_line(fields, message)
    _read_headers(fields, Channel.HEADER, message.headers)
    for extension in message.extensions:
        _read_form(fields, fields.roots[Channel.CHUNK_EXTENSION], extension, b";")
    body = _decoded_body(fields, message, budget)
    if body:
        first = len(fields.values)
        _read_content(fields, fields.roots[Channel.BODY], body, budget)
        check_inline_files(fields.values[first:], budget)
    if message.trailers:
        _read_headers(fields, Channel.TRAILER, message.trailers)
    if message.unparsed:
        fields.add(fields.roots[Channel.BODY].child(("unparsed",), UNPARSED), message.unparsed)
    return body


def wire_bytes(text: str) -> bytes:
    """The bytes that a start line or header was read from."""
    try:
        return text.encode("latin-1")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def _read_start_line(fields: Fields, message: Message) -> None:
    url, target = fields.roots[Channel.URL], wire_bytes(message.target)
    path, _, query = target.partition(b"?")
    fields.add_unjoined(url, wire_bytes(message.start))
    fields.add(url.child(("path",), envelope=True), path)
    if query:
        _read_form(fields, url, query, b"&")


def _read_headers(fields: Fields, channel: Channel, headers: Headers) -> None:
    root, names, values, message = fields.roots[channel], fields.names, fields.values, fields.message
    for name, value in headers:
        place = root.children.get(name) or root.named(name, wire_bytes(name))
        names.setdefault(place, message)
        values.append(Leaf(wire_bytes(value), place, message))


def _read_form(fields: Fields, place: Place, data: bytes, separator: bytes) -> None:
    """Values stay encoded, to be decoded like any other field."""
    for pair in data.split(separator):
        name, equals, value = pair.partition(b"=")
        if equals:
            fields.add(fields.named(place, name.decode("latin-1").strip(), name), value.strip(b'"'))
        elif name:
            fields.add(place, name)
    fields.add_unjoined(place, data)


def _decoded_body(fields: Fields, message: Message, budget: Budget) -> bytes:
    raw = message.body
    if not raw:
        return raw
    try:
        body = decode_body(message) if budget.spend(0) else b""
    except ValueError as error:
        budget.report(str(error))
        budget.spend(MAX_BODY_BYTES if isinstance(error, TooLargeError) else 0)
        body = b"" if isinstance(error, TooLargeError) else raw
    if body is not raw:
        budget.spend(len(body))
        # A compressed stream has room of its own for names and comments.
        fields.undecoded.append(Leaf(raw, fields.roots[Channel.BODY], fields.message))
    return body


def _read_content(fields: Fields, place: Place, data: bytes, budget: Budget, depth: int = 0) -> None:
    data = data.removeprefix(codecs.BOM_UTF8)
    if is_document(data):
        fields.add(place, data)
    elif len(data) > MAX_FIELDS and sum(map(data.count, b",:[\n\r&")) > 2 * MAX_FIELDS:
        budget.report(TOO_MANY_FIELDS)
        fields.undecoded.append(Leaf(data, place, fields.message))
    elif eventstream.is_framed(data):
        _read_frames(fields, place, data, budget)
    elif _JSON.match(data):
        read_json(fields, place, _as_text(fields, place, data).lstrip(), budget)
    elif depth < _MAX_MULTIPART_DEPTH and (boundary := _boundary(data)):
        _read_multipart(fields, place, data.split(boundary), budget, depth)
        fields.add_unjoined(place, boundary)
    elif data.startswith(b"data:") or b"\ndata:" in data or b"\rdata:" in data:
        _read_events(fields, place, data, budget)
    elif _FORM.match(data):
        _read_form(fields, place, data, b"&")
    else:
        fields.add(place, data)


def _boundary(data: bytes) -> bytes:
    found = data.find(b"--", 0, _PREAMBLE_BYTES) >= 0 and _BOUNDARY.search(data, 0, _PREAMBLE_BYTES)
    return found[1] if found else b""


def _as_text(fields: Fields, place: Place, data: bytes) -> str:
    """Bytes that are not UTF-8 would be lost on a parser, so then the whole is kept too."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        fields.add_unjoined(place, data)
        return data.decode(errors="replace")


def _read_events(fields: Fields, place: Place, data: bytes, budget: Budget) -> None:
    decoder = sse.Decoder()
    events = decoder.feed(data)
    if last := decoder.unfinished():
        events.append(last)
    read_stream(fields, place, [event.data for event in events], budget)
    # A client never sees the name of an event without data, but the name has still been sent.
    for name in _EVENT_NAME.findall(_as_text(fields, place, data)):
        fields.add(place.child(("event",), "(event)", envelope=True), name.encode())
    for line in decoder.other:
        name, colon, value = line.partition(":")
        if colon and name in ("", "id", "retry"):
            child = place.child(("line", name), f"({name or 'comment'})", envelope=True)
            fields.add(child, value.removeprefix(" ").encode())
        else:
            read_json(fields, place, line, budget)


def _read_frames(fields: Fields, place: Place, data: bytes, budget: Budget) -> None:
    """The bytes are kept too, for the frames' headers and for whatever follows a damaged frame."""
    read_stream(fields, place, [event.data for event in eventstream.FrameDecoder().feed(data)], budget)
    fields.undecoded.append(Leaf(data, place, fields.message))


def _read_multipart(fields: Fields, place: Place, parts: list[bytes], budget: Budget, depth: int) -> None:
    for part in parts:
        head, *content = _BLANK_LINE.split(part, maxsplit=1)
        fields.add_unjoined(place, head)
        if content:
            name = _PART_NAME.search(head)
            child = fields.named(place, name[1].decode("latin-1"), name[1]) if name else place
            data = content[0].removesuffix(b"\n").removesuffix(b"\r")
            _read_content(fields, child, data, budget, depth + 1)
            if _FILE_PART.search(head):
                check_file(data, budget)


# Attached files that cannot be read

_INLINE_FILE = re.compile(rb"(?:data:([^,]{1,200});base64,)?([\w+/\r\n-]{24,}+)={0,2}\s*")
_MEDIA_TYPES = (b"image/", b"audio/", b"video/")
_FILE_KEYS = ("file_data", "data", "bytes")
_FILE_OWNERS = ("source", "inlineData", "inline_data")
_STANDARD = bytes.maketrans(b"-_", b"+/")
# How pictures, sound and video begin. What they show is a stated blind spot.
MEDIA = re.compile(
    rb"\x89PNG|\xff[\xd8\xe0-\xff]|GIF8|BM|II\*\0|MM\0\*|RIFF|OggS|fLaC|ID3|....ftyp|\x1aE\xdf\xa3", re.DOTALL
)


def check_file(data: bytes, budget: Budget) -> None:
    """Reports a file that no decoder reads. Elsewhere such bytes are noise, as a key or a signature is."""
    if documents.is_cut_short(data):
        budget.report(documents.DAMAGED)
    elif has_controls(data) and not _has_known_format(data):
        budget.report(documents.UNKNOWN_FORMAT)


def _has_known_format(data: bytes) -> bool:
    is_readable = is_document(data) or form_of(data) or data.startswith(BOMS)
    return bool(is_readable or MEDIA.match(data) or any(unpack(data)))


def check_inline_files(fields: Iterable[Leaf], budget: Budget) -> None:
    """Checks the base64 of each `data:` address, and of each field in which a model API carries a file."""
    for field in fields:
        if field.place.step in _FILE_KEYS or field.data.startswith(b"data:"):
            owner = field.place.parent and field.place.parent.step
            in_file_field = field.place.step == "file_data" or owner in _FILE_OWNERS
            inline = _INLINE_FILE.fullmatch(field.data)
            if inline and (not inline[1].startswith(_MEDIA_TYPES) if inline[1] else in_file_field):
                with suppress(binascii.Error):
                    data = binascii.a2b_base64(inline[2].translate(_STANDARD) + b"==")
                    # Telemetry quotes the start of a request's file, and that much has been read.
                    if in_file_field or not documents.is_cut_short(data):
                        check_file(data, budget)
