"""HTTP/1.0 and 1.1 without I/O: bytes in, requests out, and the framing of replies.

h11 and mitmproxy's own reader will not serve: they drop chunk extensions and the lines they reject.
"""

import re
from collections.abc import Generator
from http.client import responses
from typing import TypeVar

from leaktap.addon.proxy import websocket
from leaktap.addon.proxy.request import Continue, Event, ReadFailure, Request, UnparsedBytes, Unreadable
from leaktap.spec.limits import MAX_BODY_BYTES, MAX_HEAD_BYTES
from leaktap.spec.observation import Headers

CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"

_TOKEN = r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"
_METHOD = re.compile(_TOKEN.encode())
_REQUEST_LINE = re.compile(rf"({_TOKEN}) (.+) (HTTP/1\.[0-9]) *")
_FIELD_LINE = re.compile(rf"({_TOKEN}):(.*)")
_CHUNK_LINE = re.compile(r"([0-9A-Fa-f]+)[ \t]*(?:;(.*))?")
_LENGTH = re.compile(r"[0-9]{1,30}")
_MAX_FOLDED = 8192
"""Each line of a folded header copies those before it."""

T = TypeVar("T")
Reading = Generator[None, None, T]
"""A step of the reader, which yields whenever it needs more bytes."""


class Http1:
    """One connection. The requests that come out do not depend on how the bytes were cut."""

    version = "HTTP/1.1"
    in_order = True

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._outgoing = b""
        self._said_last = False
        self._request = Request()
        # The buffer starts with the head or body being read, which is kept whole if it proves bad.
        self._buffer = bytearray()
        self._at = 0
        self._limit = (MAX_HEAD_BYTES, ReadFailure.LARGE_HEAD)
        self._head_size = 0
        self.ended: ReadFailure | None = None
        self._reader = self._read_requests()

    @property
    def unfinished(self) -> int:
        """About how many bytes belong to a request that is not complete yet."""
        return self._head_size + len(self._buffer)

    def feed(self, data: bytes) -> list[Event]:
        if self.ended:
            return [UnparsedBytes(data, self.ended)] if data else []
        self._buffer += data
        try:
            next(self._reader)
        except Unreadable as error:
            return self.finish(error.problem)
        events, self._events = self._events, []
        return events

    def finish(self, problem: ReadFailure) -> list[Event]:
        """Stop reading. A request in progress comes out with `problem`."""
        events, self._events = self._events, []
        if self.unfinished:
            self._reader.close()
            request = self._request
            request.unparsed, request.problem, request.last = bytes(self._buffer), problem, True
            events.append(request)
            self._buffer.clear()
            self._head_size = 0
        self.ended = self.ended or problem
        return events

    def start_reply(self, request: Request, status: int, headers: Headers, streamed: bool) -> None:
        if request.in_websocket:
            return
        lines = [f"HTTP/1.1 {status} {responses.get(status, '')}", *map(": ".join, headers)]
        if request.version == "HTTP/1.0":
            lines.append("connection: close" if request.last or streamed else "connection: keep-alive")
        else:
            lines += ["transfer-encoding: chunked"] * streamed + ["connection: close"] * request.last
        head = "".join(line.replace("\r", " ").replace("\n", " ") + "\r\n" for line in [*lines, ""])
        self._outgoing += head.encode("latin-1", "replace")

    def write(self, request: Request, data: bytes, streamed: bool, end: bool) -> None:
        if streamed and request.version == "HTTP/1.0":
            request.last = True
        elif streamed and request.method != "HEAD":
            data = b"%x\r\n%b\r\n" % (len(data), data) if data else b""
            data += b"0\r\n\r\n" if end else b""
        self._outgoing += data
        self._said_last = end and request.last

    def wanted(self, request: Request) -> bool:
        return not self._said_last

    def blocked(self, request: Request) -> bool:
        return False

    def farewell(self) -> bytes:
        return b""

    def outgoing(self) -> bytes:
        data, self._outgoing = self._outgoing, b""
        return data

    def _read_requests(self) -> Reading[None]:
        last = False
        while True:
            self._request = request = Request()
            yield from self._skip_blank_lines()
            if last:
                raise Unreadable(ReadFailure.TRAILING)
            yield from self._read_head(request)
            yield from self._read_body(request)
            self._events.append(request)
            if websocket.is_upgrade(request):
                yield from self._read_messages(websocket.MessageReader(request))
            last = request.last

    def _read_messages(self, reader: websocket.MessageReader) -> Reading[None]:
        """The buffer is emptied only once it has been read, so that bytes which prove bad are kept."""
        while True:
            try:
                for event in reader.feed(bytes(self._buffer)) if self._buffer else ():
                    self._events.append(event)
            finally:
                self._request, self._head_size = reader.request, len(reader.request.body)
            self._buffer.clear()
            self._outgoing, reader.outgoing = self._outgoing + reader.outgoing, b""
            yield

    def _skip_blank_lines(self) -> Reading[None]:
        while not self._buffer or self._buffer[0] in b"\r\n":
            self._buffer = self._buffer.lstrip(b"\r\n")
            if not self._buffer:
                yield

    def _read_head(self, request: Request) -> Reading[None]:
        self._limit = (MAX_HEAD_BYTES, ReadFailure.LARGE_HEAD)
        # Binary junk may never send a line end, so it is refused at its first byte.
        start = _METHOD.match(self._buffer, 0, 1) and _REQUEST_LINE.fullmatch((yield from self._line()))
        if not start:
            raise Unreadable(ReadFailure.NOT_HTTP)
        request.method, request.target, request.version = start.groups()
        yield from self._read_fields(request.headers)
        options = request.tokens("connection")
        request.last = "close" in options or (request.version == "HTTP/1.0" and "keep-alive" not in options)

    def _read_fields(self, fields: list[tuple[str, str]]) -> Reading[None]:
        while line := (yield from self._line()):
            if field := _FIELD_LINE.fullmatch(line):
                fields.append((field[1], field[2].strip(" \t")))
            elif fields and line[0] in " \t" and len(fields[-1][1]) < _MAX_FOLDED:
                name, value = fields[-1]
                fields[-1] = (name, value + " " + line.strip(" \t"))
            else:
                raise Unreadable(ReadFailure.BAD_FIELD)

    def _read_body(self, request: Request) -> Reading[None]:
        length = _body_length(request)
        self._head_size = self._at
        self._forget_read_bytes()
        self._limit = (MAX_BODY_BYTES, ReadFailure.LARGE_BODY)
        if length != 0 and request.version != "HTTP/1.0" and "100-continue" in request.tokens("expect"):
            self._events.append(Continue())
        if length is None:
            yield from self._read_chunks(request)
        else:
            yield from self._read_data(request, length)
        self._forget_read_bytes()
        self._head_size = 0

    def _read_chunks(self, request: Request) -> Reading[None]:
        while chunk := _CHUNK_LINE.fullmatch((yield from self._line())):
            if chunk[2]:
                request.extensions.append(chunk[2].encode("latin-1"))
            if not (size := int(chunk[1], 16)):
                self._limit = min(self._limit, (self._at + MAX_HEAD_BYTES, ReadFailure.LARGE_HEAD))
                return (yield from self._read_fields(request.trailers))
            yield from self._read_data(request, size)
            if (yield from self._line()):
                break
        raise Unreadable(ReadFailure.BAD_CHUNK)

    def _read_data(self, request: Request, size: int) -> Reading[None]:
        end = self._at + size
        if end > MAX_BODY_BYTES:
            raise Unreadable(ReadFailure.LARGE_BODY)
        while True:
            request.body += self._buffer[self._at : end]
            self._at = min(end, len(self._buffer))
            if self._at == end:
                return
            yield

    def _line(self) -> Reading[str]:
        limit, problem = self._limit
        searched = self._at
        while (end := self._buffer.find(b"\n", searched, limit)) < 0:
            searched = len(self._buffer)
            if searched >= limit:
                raise Unreadable(problem)
            yield
        line = self._buffer[self._at : end].decode("latin-1")
        self._at = end + 1
        return line.removesuffix("\r")

    def _forget_read_bytes(self) -> None:
        del self._buffer[: self._at]
        self._at = 0


def _body_length(request: Request) -> int | None:
    """None stands for a chunked body."""
    codings = [coding for coding in request.tokens("transfer-encoding") if coding not in ("", "identity")]
    lengths = request.tokens("content-length")
    if codings and lengths:
        raise Unreadable(ReadFailure.BAD_LENGTH)
    if codings:
        if codings != ["chunked"]:
            raise Unreadable(ReadFailure.BAD_CODING)
        return None
    if not all(map(_LENGTH.fullmatch, lengths)) or len(set(map(int, lengths))) > 1:
        raise Unreadable(ReadFailure.BAD_LENGTH)
    return int(lengths[0]) if lengths else 0
