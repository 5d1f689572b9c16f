"""HTTP/2 without I/O. h2 keeps the protocol's state; it is fed one frame at a time, so that
whatever it discards or rejects can be kept for the scanner."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from h2 import events as h2_events
from h2.config import H2Configuration
from h2.connection import ConnectionState, H2Connection
from h2.exceptions import DenialOfServiceError, ProtocolError
from h2.settings import SettingCodes, Settings

from leaktap.addon.proxy.request import Event, ReadFailure, Request, UnparsedBytes, Unreadable
from leaktap.spec.limits import MAX_BODY_BYTES, MAX_HEAD_BYTES, MIB
from leaktap.spec.observation import Headers

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

_DATA, _HEADERS, _PRIORITY, _RESET, _SETTINGS, _PUSH, _PING, _GOAWAY, _WINDOW, _CONTINUATION = range(10)
_END_HEADERS, _PADDED = 0x4, 0x8
_FRAME_HEAD = 9
_WINDOW_BYTES = 4 * MIB
_OUR_SETTINGS = {
    SettingCodes.MAX_CONCURRENT_STREAMS: 1000,
    SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEAD_BYTES,
}
_CONFIG = H2Configuration(
    client_side=False,
    validate_inbound_headers=False,
    normalize_inbound_headers=False,
)


class Http2:
    """One connection, with the same methods as `Http1`."""

    version = "HTTP/2.0"
    in_order = False

    def __init__(self) -> None:
        self._h2 = H2Connection(_CONFIG)
        self._h2.local_settings = Settings(client=False, initial_values=dict(_OUR_SETTINGS))
        self._h2.decoder.max_header_list_size = MAX_HEAD_BYTES
        self._h2.initiate_connection()
        self._h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW_BYTES})
        self._h2.increment_flow_control_window(_WINDOW_BYTES)
        self._events: list[Event] = []
        self._buffer = bytearray()
        self._greeted = False
        self._header_frames = bytearray()
        self._reading: dict[int, Request] = {}
        self._head_sizes: dict[int, int] = {}
        self._answering: set[int] = set()
        self._unsent: dict[int, tuple[bytes, bool]] = {}
        self._trailers: dict[int, list[tuple[bytes, bytes]]] = {}
        self.ended: ReadFailure | None = None

    @property
    def unfinished(self) -> int:
        begun = sum(self._head_sizes[stream] + len(request.body) for stream, request in self._reading.items())
        return len(self._buffer) + len(self._header_frames) + begun

    def feed(self, data: bytes) -> list[Event]:
        if self.ended:
            return [UnparsedBytes(data, self.ended)] if data else []
        self._buffer += data
        try:
            while (size := self._next_size()) <= len(self._buffer):
                self._read(bytes(self._buffer[:size]))
                del self._buffer[:size]
        except Unreadable as error:
            return self.finish(error.problem)
        except DenialOfServiceError:
            return self.finish(ReadFailure.LARGE_HEAD)
        except (ProtocolError, ValueError):
            return self.finish(ReadFailure.BAD_HTTP2)
        for stream in list(self._unsent):
            self._send(stream, *self._unsent.pop(stream))
        events, self._events = self._events, []
        return events

    def finish(self, problem: ReadFailure) -> list[Event]:
        for stream in list(self._reading):
            self._hand_over(stream, problem).last = True
        if rest := bytes(self._header_frames + self._buffer):
            self._events.append(Request(version=self.version, unparsed=rest, problem=problem, last=True))
        self._buffer.clear()
        self._header_frames.clear()
        self.ended = self.ended or problem
        events, self._events = self._events, []
        return events

    def start_reply(self, request: Request, status: int, headers: Headers, streamed: bool) -> None:
        fields = [(":status", str(status)), *headers]
        encoded = [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in fields]
        # gRPC wants its status after the body, and has no use for a length.
        if trailers := [field for field in encoded if field[0] == b"grpc-status"]:
            self._trailers[request.stream] = trailers
            encoded = [field for field in encoded if field[0] not in (b"grpc-status", b"content-length")]
        self._h2.send_headers(request.stream, encoded)

    def write(self, request: Request, data: bytes, streamed: bool, end: bool) -> None:
        self._send(request.stream, data, end)

    def wanted(self, request: Request) -> bool:
        """Whether the client can still take this request's reply."""
        return request.stream in self._answering and self._h2.state_machine.state != ConnectionState.CLOSED

    def blocked(self, request: Request) -> bool:
        """Whether part of the last write awaits room in the client's window."""
        return request.stream in self._unsent

    def farewell(self) -> bytes:
        if self._h2.state_machine.state != ConnectionState.CLOSED:
            self._h2.close_connection()
        return self.outgoing()

    def outgoing(self) -> bytes:
        return self._h2.data_to_send()

    def _send(self, stream: int, data: bytes, end: bool) -> None:
        while data:
            room = min(self._h2.local_flow_control_window(stream), self._h2.max_outbound_frame_size)
            if room <= 0:
                self._unsent[stream] = (data, end)
                return
            self._h2.send_data(stream, data[:room])
            data = data[room:]
        if end:
            if trailers := self._trailers.pop(stream, None):
                self._h2.send_headers(stream, trailers, end_stream=True)
            else:
                self._h2.end_stream(stream)
            self._answering.discard(stream)

    def _next_size(self) -> int:
        if not self._greeted:
            return len(PREFACE)
        if len(self._buffer) < _FRAME_HEAD:
            return _FRAME_HEAD
        length = int.from_bytes(self._buffer[:3])
        if length > self._h2.max_inbound_frame_size:
            raise Unreadable(ReadFailure.BAD_HTTP2)
        return _FRAME_HEAD + length

    def _read(self, frame: bytes) -> None:
        if not self._greeted:
            self._h2.receive_data(frame)
            self._greeted = True
            return
        kind, flags = frame[3], frame[4]
        # h2 would take a GOAWAY as the end, but the client still expects the replies it is owed.
        events = [] if kind == _GOAWAY else self._h2.receive_data(frame)
        placed = [self._place(event) for event in events]
        if kind in (_HEADERS, _CONTINUATION) and not flags & _END_HEADERS:
            self._header_frames += frame
        elif kind in (_DATA, _HEADERS, _CONTINUATION, _PUSH):
            if not any(placed):
                raise Unreadable(ReadFailure.BAD_HTTP2)
            self._header_frames.clear()
        if (spare := _spare_bytes(kind, flags, frame[_FRAME_HEAD:])).strip(b"\0"):
            self._events.append(UnparsedBytes(spare))

    def _place(self, event: Any) -> bool:
        """Apply one of h2's events, and say whether it added to a request."""
        match event:
            case h2_events.RequestReceived():
                self._reading[event.stream_id] = request = _request(event.stream_id, _decode(event.headers))
                self._head_sizes[request.stream] = 1 + sum(map(len, chain(*event.headers)))
                self._answering.add(request.stream)
                if "100-continue" in request.tokens("expect") and not event.stream_ended:
                    self._h2.send_headers(request.stream, [(":status", "100")])
                elif request.method == "CONNECT" and not event.stream_ended:
                    self._hand_over(request.stream, None)  # Its stream would stay open for the tunnel.
            case h2_events.DataReceived() | h2_events.TrailersReceived() if (
                event.stream_id not in self._reading
            ):
                return False
            case h2_events.DataReceived():
                body = self._reading[event.stream_id].body
                if len(body) + len(event.data) > MAX_BODY_BYTES:
                    raise Unreadable(ReadFailure.LARGE_BODY)
                body += event.data
                self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            case h2_events.TrailersReceived():
                self._reading[event.stream_id].trailers += _decode(event.headers)
            case h2_events.StreamEnded() if event.stream_id in self._reading:
                self._hand_over(event.stream_id, None)
                return False
            case h2_events.StreamReset():
                self._answering.discard(event.stream_id)
                self._unsent.pop(event.stream_id, None)
                if event.stream_id in self._reading:
                    self._hand_over(event.stream_id, ReadFailure.RESET)
                return False
            case _:
                return False
        return True

    def _hand_over(self, stream: int, problem: ReadFailure | None) -> Request:
        request = self._reading.pop(stream)
        del self._head_sizes[stream]
        if problem:
            request.problem, request.unparsed = problem, bytes(request.body)
        self._events.append(request)
        return request


def _decode(fields: Iterable[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in fields]


def _request(stream: int, fields: list[tuple[str, str]]) -> Request:
    """Pseudo-headers with no field of their own, such as `:authority`, stay among the headers."""
    request = Request(version=Http2.version, stream=stream)
    for name, value in fields:
        if name == ":method" and not request.method:
            request.method = value
        elif name == ":path" and not request.target:
            request.target = value
        else:
            request.headers.append((name, value))
    return request


def _spare_bytes(kind: int, flags: int, payload: bytes) -> bytes:
    """The part of a frame that is neither request nor bookkeeping, and so could carry anything."""
    if kind in (_DATA, _HEADERS):
        return payload[len(payload) - payload[0] :] if flags & _PADDED and payload else b""
    if kind == _SETTINGS:
        has_unknown_setting = any(payload[::6])
        return payload if has_unknown_setting else b""
    if kind == _GOAWAY:
        return payload[8:]
    return b"" if kind in (_PRIORITY, _RESET, _WINDOW, _CONTINUATION) else payload
