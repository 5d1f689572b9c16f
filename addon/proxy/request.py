"""What the protocol readers make of a connection's bytes."""

from enum import StrEnum

from msgspec import Struct

from leaktap.spec.limits import MAX_BODY_BYTES, MAX_HEAD_BYTES, MAX_HELD_BYTES, MIB
from leaktap.spec.observation import Message


class ReadFailure(StrEnum):
    """Why traffic could not be read in full. The wording is fixed, so it never quotes the traffic."""

    NOT_HTTP = "the gateway sent bytes that are not an HTTP request"
    BAD_FIELD = "a request has a malformed header or trailer line"
    BAD_LENGTH = "a request's length is malformed, or is stated in conflicting ways"
    BAD_CODING = "a request has a transfer coding other than chunked"
    BAD_CHUNK = "a request has malformed chunk framing"
    BAD_HTTP2 = "the gateway broke the HTTP/2 protocol"
    BAD_WEBSOCKET = "the gateway broke the WebSocket protocol"
    BAD_TLS = "the gateway broke the TLS protocol"
    UNTRUSTED = "the TLS handshake failed: the gateway probably did not trust the capture's certificate"
    NO_CERTIFICATE = "the gateway asked for TLS, but the capture's certificate folder cannot be used"
    TRUNCATED = "the connection closed in the middle of a request"
    RESET = "the gateway reset a stream in the middle of a request"
    UNFINISHED = "a request was still arriving when the run ended"
    TRAILING = "the gateway sent bytes after its connection's last request"
    LARGE_HEAD = f"a request's headers are larger than {MAX_HEAD_BYTES // MIB} MiB"
    LARGE_BODY = f"a request's body is larger than {MAX_BODY_BYTES // MIB} MiB"
    FLOOD = "the gateway sent too many requests on one connection without waiting for answers"
    OVERFLOW = f"more traffic arrived than the capture can hold ({MAX_HELD_BYTES // MIB} MiB)"
    CRASH = "the capture failed while handling a connection, which is a bug in leaktap"

    @property
    def status(self) -> int:
        return 413 if self in (ReadFailure.LARGE_HEAD, ReadFailure.LARGE_BODY, ReadFailure.OVERFLOW) else 400


class Unreadable(Exception):
    def __init__(self, problem: ReadFailure) -> None:
        super().__init__(problem)
        self.problem = problem


class Request(Struct, kw_only=True):
    """A request, as far as it has been read. With `last`, its connection takes no other after it."""

    method: str = ""
    target: str = ""
    version: str = "HTTP/1.1"
    headers: list[tuple[str, str]] = []
    extensions: list[bytes] = []
    trailers: list[tuple[str, str]] = []
    body: bytearray = bytearray()
    unparsed: bytes = b""
    problem: ReadFailure | None = None
    stream: int = 0
    last: bool = False
    in_websocket: bool = False
    """Set for one message of a WebSocket, which has its handshake's target and headers."""

    def tokens(self, name: str) -> list[str]:
        """The comma-separated items of a header, in lower case like `name`."""
        values = [value for key, value in self.headers if key.lower() == name]
        return [item.strip(" \t").lower() for value in values for item in value.split(",")]

    def message(self) -> Message:
        return Message(
            start=self.method,
            target=self.target,
            headers=tuple(self.headers),
            extensions=tuple(self.extensions),
            trailers=tuple(self.trailers),
            body=bytes(self.body),
            unparsed=self.unparsed,
        )


class UnparsedBytes(Struct, frozen=True):
    """Bytes outside any request. Without a `problem` they are valid, as an HTTP/2 ping is."""

    data: bytes
    problem: ReadFailure | None = None


class Continue(Struct, frozen=True):
    """The client waits for `100 Continue` before it sends its body."""


Event = Request | UnparsedBytes | Continue
