"""Reads protobuf and MessagePack without a schema, as telemetry is sent in them.

Looking for readable stretches is not enough here. A number is not written in digits at all, and the tag
or length beside a string may itself be a digit, which makes a value look like a slice of a longer one.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from leaktap.addon.scan.budget import MAX_FIELDS, MAX_NESTING

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_GRPC_HEAD = 5
_SMALLEST_NUMBER = 10**7
"""No value is a shorter number."""

_CONTAINERS = frozenset([*range(0x80, 0xA0), *range(0xDC, 0xE0)])
"""The first bytes of MessagePack's maps and arrays."""


def unpack(data: bytes) -> Iterator[tuple[str, list[bytes]]]:
    """Each format that the whole of `data` fits, with its strings, blobs and long numbers."""
    if data and data[0] in _CONTAINERS:
        with suppress(ValueError, TypeError, OverflowError, RecursionError):
            yield "msgpack", list(_leaves(msgspec.msgpack.decode(data)))
    framed = data[:1] == b"\0" and int.from_bytes(data[1:_GRPC_HEAD]) == len(data) - _GRPC_HEAD
    if found := _protobuf(data[_GRPC_HEAD:] if framed else data, 1):
        yield "protobuf", found


def _leaves(node: Any) -> Iterator[bytes]:
    if isinstance(node, dict):
        node = list(node.items())
    if isinstance(node, list | tuple):
        for item in node:
            yield from _leaves(item)
    elif isinstance(node, str):
        yield node.encode()
    elif isinstance(node, bytes):
        yield node
    elif isinstance(node, msgspec.msgpack.Ext):
        yield bytes(node.data)
    elif isinstance(node, int) and node >= _SMALLEST_NUMBER:
        yield b"%d" % node


def _protobuf(data: bytes, depth: int) -> list[bytes] | None:
    """None unless `data` is a message. Text can parse as one too, so it is then kept both ways."""
    found: list[bytes] = []
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        wire_type = tag & 7
        if tag < 8 or len(found) > MAX_FIELDS:
            return None
        if wire_type in _FIXED_SIZES:
            at += _FIXED_SIZES[wire_type]
        elif wire_type == _VARINT:
            number, at = _varint(data, at)
            found += [b"%d" % number] if number >= _SMALLEST_NUMBER else []
        elif wire_type == _DELIMITED:
            size, start = _varint(data, at)
            at = start + size
            if at <= len(data):
                field = data[start:at]
                inner = _protobuf(field, depth + 1) if depth < MAX_NESTING else None
                found += [field] if inner is None or field[:1] >= b" " else []
                found += inner or []
        else:
            return None
    return found if at == len(data) else None


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A number and the offset after it, which is past the end of `data` if the number is malformed."""
    number = 0
    for n, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * n
        if byte < 0x80:
            return number, at + n + 1
    return 0, len(data) + 1
