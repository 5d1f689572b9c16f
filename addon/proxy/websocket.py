"""WebSockets. The capture plays no API over one, but accepts it so that what is sent can be scanned."""

import base64
import hashlib
import re
from collections.abc import Iterator

from wsproto import ConnectionType, events
from wsproto.connection import Connection, ConnectionState
from wsproto.frame_protocol import FrameProtocol

from leaktap.addon.provider import Response, Write
from leaktap.addon.proxy.request import Event, ReadFailure, Request, UnparsedBytes, Unreadable
from leaktap.spec.dialects import path_of
from leaktap.spec.jsontext import dump
from leaktap.spec.limits import MAX_BODY_BYTES
from leaktap.spec.observation import Answer, Message

NAME = "a WebSocket"

_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_MODEL_PATH = re.compile(r"(/realtime|/responses|BidiGenerateContent\w*)\Z")
_ASKS_FOR_A_REPLY = re.compile(rb'"response\.create"|"setup"')
_ERROR = {"type": "error", "error": {"type": "server_error", "message": f"leaktap cannot play {NAME}"}}


def is_upgrade(request: Request) -> bool:
    """Whether it is a handshake, or one of the messages that follow."""
    return "websocket" in request.tokens("upgrade") and bool(request.tokens("sec-websocket-key"))


def answer(request: Request, message: Message) -> Response:
    """Accept a handshake. A message gets no answer, unless its sender would wait for a model's."""
    if not request.in_websocket:
        digest = hashlib.sha1(message.header("sec-websocket-key").encode("latin-1") + _GUID).digest()
        headers = [("upgrade", "websocket"), ("connection", "Upgrade")]
        headers.append(("sec-websocket-accept", base64.b64encode(digest).decode()))
        if offered := message.header("sec-websocket-protocol"):
            headers.append(("sec-websocket-protocol", offered.partition(",")[0].strip()))
        return Response(headers=tuple(headers), writes=(), answer=Answer(status=101, unplayed=NAME))
    writes: tuple[Write, ...] = ()
    if _MODEL_PATH.search(path_of(message.target)) and _ASKS_FOR_A_REPLY.search(message.body):
        frames = FrameProtocol(client=False, extensions=[])
        writes = (Write(bytes(frames.send_data(dump(_ERROR)) + frames.close(1011))),)
    return Response(headers=(), writes=writes, answer=Answer(status=101, unplayed=NAME))


class MessageReader:
    """Turns each message into a request with the handshake's target and headers.

    `request` is the one being read, and `outgoing` has the pongs and closings that are owed.
    """

    def __init__(self, handshake: Request) -> None:
        self._target, self._headers = handshake.target, list(handshake.headers)
        self._connection = Connection(ConnectionType.SERVER)
        self.request = self._new_request()
        self.outgoing = b""

    def _new_request(self) -> Request:
        return Request(method="GET", target=self._target, headers=list(self._headers), in_websocket=True)

    def feed(self, data: bytes) -> Iterator[Event]:
        if self._connection.state is ConnectionState.CLOSED:
            raise Unreadable(ReadFailure.TRAILING)
        self._connection.receive_data(data)
        for event in self._connection.events():
            if isinstance(event, events.Message):
                self.request.body += event.data.encode() if isinstance(event.data, str) else event.data
                if len(self.request.body) > MAX_BODY_BYTES:
                    raise Unreadable(ReadFailure.LARGE_BODY)
                if event.message_finished:
                    yield self.request
                    self.request = self._new_request()
            elif isinstance(event, events.Ping | events.Pong | events.CloseConnection):
                yield from self._control(event)

    def _control(self, event: events.Ping | events.Pong | events.CloseConnection) -> Iterator[Event]:
        closing = isinstance(event, events.CloseConnection)
        # wsproto reports a frame that it cannot parse as a closing, but stays open.
        if closing and self._connection.state is ConnectionState.OPEN:
            raise Unreadable(ReadFailure.BAD_WEBSOCKET)
        said = (event.reason or "").encode() if isinstance(event, events.CloseConnection) else event.payload
        if said:
            yield UnparsedBytes(bytes(said))
        if not isinstance(event, events.Pong):
            self.outgoing += self._connection.send(event.response())
