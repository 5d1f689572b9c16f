"""Decompression in bounded memory."""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import brotli
import zstandard

from leaktap.spec.limits import MAX_BODY_BYTES, MIB
from leaktap.spec.observation import Message

MAX_CODINGS = 4
"""Content codings stacked on one body."""

SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b\x08"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd"),
    "bzip2": re.compile(rb"BZh[1-9]1AY&SY"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "lzma": re.compile(rb"\x5d\0\0..\xff{8}", re.DOTALL),
}
DAMAGE = (zlib.error, zstandard.ZstdError, brotli.error, lzma.LZMAError, OSError)
"""What the decompressors raise."""

AWS_CHUNKED = "aws-chunked"
SNAPPY = ("snappy", "x-snappy-framed")

_AWS_CHUNK = re.compile(rb"([0-9A-Fa-f]{1,8})(?:;[^\r\n]{0,1024})?\r\n")
_MAY_BE_SNAPPY = re.compile("protobuf|snappy|octet-stream")
_CODING_HEADERS = frozenset({"content-encoding", "transfer-encoding", "x-amz-decoded-content-length"})

_Bytes = bytes | memoryview


class TooLargeError(ValueError):
    """A body is past the limit, as it stands or once decompressed."""


class Inflated(NamedTuple):
    """What came out of one stream.

    `used` is its compressed length, or 0 if it never reached its end. `cost` is the work done, in bytes.
    """

    data: bytes
    cost: int
    used: int = 0
    too_large: bool = False


# Each decompressor, and how much it is fed at a time. Deflate expands about a thousandfold at most, but
# four bytes of zstd can stand for 128 KiB, and forty of bzip2 for 45 MB.
_DECOMPRESSORS: dict[str, tuple[Callable[[], Any], int]] = {
    "gzip": (lambda: zlib.decompressobj(31), 4096),
    "deflate": (lambda: zlib.decompressobj(15), 4096),
    "raw-deflate": (lambda: zlib.decompressobj(-15), 4096),
    "zstd": (lambda: zstandard.ZstdDecompressor(max_window_size=2 * MAX_BODY_BYTES).decompressobj(), 256),
    "bzip2": (bz2.BZ2Decompressor, 32),
    **dict.fromkeys(("xz", "lzma"), (lambda: lzma.LZMADecompressor(memlimit=2 * MAX_BODY_BYTES), 256)),
}


def form_of(data: bytes) -> str:
    """The format of the compressed stream that `data` starts with, if that has a signature."""
    return next((form for form, signature in SIGNATURES.items() if signature.match(data)), "")


def read_stream(form: str, blocks: Iterable[_Bytes]) -> Iterator[bytes | int]:
    """The output of one stream, a bounded piece at a time, and then how much input that stream took up."""
    make, size = _DECOMPRESSORS[form]
    stream, used = make(), 0
    for data in (block[at : at + size] for block in blocks for at in range(0, len(block), size)):
        used += len(data)
        if piece := stream.decompress(data):
            yield piece
        if stream.eof:
            yield used - len(stream.unused_data)
            return


def _read_brotli(data: _Bytes) -> Iterator[bytes | int]:
    stream = brotli.Decompressor()
    if hasattr(stream, "can_accept_more_data"):
        piece = stream.process(data, output_buffer_limit=MIB)
        while piece:
            yield piece
            piece = b"" if stream.is_finished() else stream.process(b"", output_buffer_limit=MIB)
    else:
        # Brotli 1.1, which mitmproxy 11 pins, cannot cap its output. A dozen bytes can stand for 16 MiB.
        for start in range(0, len(data), 16):
            yield stream.process(bytes(data[start : start + 16]))
    if stream.is_finished():
        yield len(data)


# The formats that each Content-Encoding may mean. Some senders leave the zlib wrapper off `deflate`.
_CODINGS = {
    "gzip": ("gzip",),
    "x-gzip": ("gzip",),
    "deflate": ("deflate", "raw-deflate"),
    "br": ("brotli",),
    "zstd": ("zstd",),
}


def inflate(form: str, data: _Bytes, limit: int = MAX_BODY_BYTES) -> Inflated:
    """The stream at the start of `data`, as far as it can be read."""
    pieces: list[bytes] = []
    size = 0
    try:
        for piece in _read_brotli(data) if form == "brotli" else read_stream(form, [data]):
            if isinstance(piece, int):
                return Inflated(b"".join(pieces), size, piece)
            size += len(piece)
            if size > limit:
                return Inflated(b"", size, too_large=True)
            pieces.append(piece)
    except DAMAGE:
        pass
    return Inflated(b"".join(pieces), size + 4096 * max(len(pieces) - 1, 0))


def codings(message: Message) -> list[str]:
    """The codings that a message declares, outermost first."""
    if _CODING_HEADERS.isdisjoint([name.lower() for name, value in message.headers if value != "chunked"]):
        return []
    declared = f"{message.header('content-encoding')},{message.header('transfer-encoding')}"
    names = (name.strip() for name in reversed(declared.lower().split(",")))
    inner = [name for name in names if name not in ("", "identity", "chunked", AWS_CHUNKED)]
    # AWS's framing is outermost wherever it is listed, and some of its SDKs do not list it.
    signed_in_chunks = message.header("x-amz-content-sha256").startswith("STREAMING-")
    return [AWS_CHUNKED, *inner] if signed_in_chunks or AWS_CHUNKED in declared.lower() else inner


def decode_body(message: Message) -> bytes:
    """The body without its declared codings. A `ValueError` says why not, and never quotes the message."""
    body = message.body
    if len(body) > MAX_BODY_BYTES:
        raise TooLargeError(f"a body is larger than {MAX_BODY_BYTES // MIB} MiB")
    names = codings(message) if body else []
    if len(names) > MAX_CODINGS:
        raise ValueError(f"a body has more than {MAX_CODINGS} content codings")
    for name in names:
        if name == AWS_CHUNKED:
            body = _without_aws_chunks(body)
        elif name in SNAPPY:
            body = _without_snappy(body)
        elif name in _CODINGS:
            body = _undo(name, body)
        else:
            raise ValueError("a body has a content coding other than gzip, deflate, br, zstd or snappy")
    # Loki's and Prometheus's clients use Snappy without saying so.
    if body and not names and body[:1] not in b"{[" and _MAY_BE_SNAPPY.search(message.header("content-type")):
        with suppress(ValueError):
            return _without_snappy(body) or body
    return body


def _without_aws_chunks(body: bytes) -> bytes:
    """Each chunk has its length in hex and perhaps a signature. After the empty one comes a checksum."""
    chunks: list[bytes] = []
    at = 0
    while head := _AWS_CHUNK.match(body, at):
        if not (size := int(head[1], 16)):
            return b"".join(chunks)
        chunks.append(body[head.end() : head.end() + size])
        at = head.end() + size + len(b"\r\n")
    raise ValueError(f"a body declared as {AWS_CHUNKED} is corrupt or cut short")


def _without_snappy(body: bytes) -> bytes:
    import cramjam  # Few runs need it, and it is slow to load.

    is_framed = body.startswith(b"\xff\x06\0\0sNaPpY")
    try:
        # Snappy expands about twentyfold at most.
        if (len(body) * 22 if is_framed else cramjam.snappy.decompress_raw_len(body)) > MAX_BODY_BYTES:
            raise TooLargeError(f"a snappy body may expand to more than {MAX_BODY_BYTES // MIB} MiB")
        return bytes(cramjam.snappy.decompress(body) if is_framed else cramjam.snappy.decompress_raw(body))
    except cramjam.DecompressionError:
        raise ValueError("a body declared as snappy is corrupt or cut short") from None


def _undo(coding: str, body: bytes) -> bytes:
    """Every stream in `body`: gzip and zstd allow several in a row."""
    rest, out = memoryview(body), bytearray()
    while rest:
        for form in _CODINGS[coding]:
            stream = inflate(form, rest, MAX_BODY_BYTES - len(out))
            if stream.too_large:
                raise TooLargeError(f"a {coding} body expands to more than {MAX_BODY_BYTES // MIB} MiB")
            if stream.used:
                break
        else:
            raise ValueError(f"a body declared as {coding} is corrupt or cut short")
        out += stream.data
        rest = rest[stream.used :]
    return bytes(out)


def decoded_or_raw(message: Message) -> bytes:
    """The decoded body or, if it cannot be decoded, the body as it came."""
    try:
        return decode_body(message)
    except ValueError:
        return message.body
