"""Amazon's binary event stream, in which Bedrock streams its replies.

A frame is its length, its headers' length, a checksum of those two, the headers, a payload, and a
checksum of all that. One header names the event.
"""

import struct
import zlib

from leaktap.spec.sse import Event

CONTENT_TYPE = "application/vnd.amazon.eventstream"
ERROR = "error"
"""The name of an event whose frame reports a failure."""

_PRELUDE = struct.Struct(">III")
_CHECKSUM_SIZE = 4
_STRING = 7
# For each type of header, the size of its value. Bytes (6) and strings (7) state their own.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def encode(event: Event) -> bytes:
    kind, name = ("exception", "internalServerException") if event.name == ERROR else ("event", event.name)
    named = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(_header(name.encode(), value.encode()) for name, value in named.items())
    payload = event.data.encode("utf-8", "backslashreplace")
    total = _PRELUDE.size + len(headers) + len(payload) + _CHECKSUM_SIZE
    return _with_checksum(_with_checksum(struct.pack(">II", total, len(headers))) + headers + payload)


def _header(name: bytes, value: bytes) -> bytes:
    return bytes([len(name)]) + name + struct.pack(">BH", _STRING, len(value)) + value


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CHECKSUM_SIZE)


def _checks_out(data: bytes) -> bool:
    return _with_checksum(data[:-_CHECKSUM_SIZE]) == data


def is_framed(body: bytes) -> bool:
    """Whether `body` starts as a frame does."""
    return len(body) >= _PRELUDE.size and _checks_out(body[: _PRELUDE.size])


def resealed(changed: bytes, original: bytes) -> bytes:
    """`changed`, which is as long as `original`, with a new checksum for each frame that had a good one."""
    data, at = bytearray(changed), 0
    while is_framed(original[at : at + _PRELUDE.size]):
        end = at + _PRELUDE.unpack_from(original, at)[0]
        if end > len(original) or end == at or not _checks_out(original[at:end]):
            break
        data[at:end] = _with_checksum(changed[at : end - _CHECKSUM_SIZE])
        at = end
    return bytes(data)


class FrameDecoder:
    """Turns bytes into events, however the bytes are cut. Like a client, it stops at a damaged frame.

    `rest` has the bytes that gave no event.
    """

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        self.rest += chunk
        events = []
        while is_framed(bytes(self.rest[: _PRELUDE.size])):
            total, headers_size, _ = _PRELUDE.unpack_from(self.rest)
            payload_at = _PRELUDE.size + headers_size
            if not payload_at + _CHECKSUM_SIZE <= total <= len(self.rest):
                break
            frame = bytes(self.rest[:total])
            if not _checks_out(frame):
                break
            headers = _read_headers(frame[_PRELUDE.size : payload_at])
            failed = headers.get(":message-type") in ("exception", "error")
            name = ERROR if failed else headers.get(":event-type", "")
            events.append(Event(frame[payload_at:-_CHECKSUM_SIZE].decode(errors="replace"), name))
            del self.rest[:total]
        return events


def _read_headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data) and (type_at := at + 1 + data[at]) < len(data):
        name, start = data[at + 1 : type_at], type_at + 1
        size = _VALUE_SIZES.get(data[type_at])
        if size is None:
            size, start = int.from_bytes(data[start : start + 2]), start + 2
        at = start + size
        headers[name.decode(errors="replace")] = data[start:at].decode(errors="replace")
    return headers
