"""One connection's protocols, without I/O: TLS or not, then HTTP/1 or 2, told apart by their first bytes."""

from collections.abc import Callable

from leaktap.addon.proxy.http1 import Http1
from leaktap.addon.proxy.http2 import PREFACE, Http2
from leaktap.addon.proxy.request import Event, ReadFailure, Request, UnparsedBytes
from leaktap.addon.proxy.tls import HANDSHAKE, Tls
from leaktap.spec.observation import Headers

_HTTP2_START = PREFACE[: PREFACE.index(b"\r")]


class Wire:
    """`tunnel` has the target and headers of the CONNECT that these bytes follow, as pseudo-headers."""

    def __init__(self, start_tls: Callable[[], Tls], tunnel: Headers = ()) -> None:
        self._tunnel = tunnel
        self.http: Http1 | Http2 = Http1()
        self.tls: Tls | None = None
        self._start_tls = start_tls
        self._opening: bytes | None = b""
        self._names_reported = False

    @property
    def unfinished(self) -> int:
        """About how many bytes have come in that no event has reported yet."""
        return len(self._opening or b"") + self.http.unfinished + (self.tls.unfinished if self.tls else 0)

    @property
    def over(self) -> bool:
        """Whether reading has stopped, so that no request can follow."""
        return self.http.ended is not None

    def feed(self, data: bytes) -> list[Event]:
        if not self.tls and self._opening == b"" and data.startswith(HANDSHAKE):
            self.tls = self._start_tls()
        if not self.tls:
            return self._name(self._feed_http(data))
        events = self._name(self._feed_http(self.tls.decrypt(data)))
        if self.tls.closed or self.tls.problem:
            events += self.finish(self.tls.problem or ReadFailure.TRUNCATED)
        return events

    def finish(self, problem: ReadFailure) -> list[Event]:
        """Stop reading, and report everything that is half received."""
        opening, self._opening = self._opening, None
        events = self.http.feed(opening) if opening else []
        events = self._name(events + self.http.finish(problem))
        return events + (self.tls.finish(problem) if self.tls else []) + self.unreported_names()

    def unreported_names(self) -> list[Event]:
        """The names from a CONNECT or a TLS handshake that no request has followed."""
        if self._names_reported or not (names := self._names()):
            return []
        self._names_reported = True
        return [UnparsedBytes("\n".join(name for _, name in names).encode("latin-1"))]

    def _names(self) -> list[tuple[str, str]]:
        return [*self._tunnel, *(self.tls.names if self.tls and self.tls.established else ())]

    def outgoing(self, extra: bytes = b"") -> bytes:
        data = self.http.outgoing() + extra
        return self.tls.encrypt(data) if self.tls else data

    def farewell(self) -> bytes:
        """The last bytes to send."""
        return self.outgoing(self.http.farewell()) + (self.tls.shut_down() if self.tls else b"")

    def _feed_http(self, data: bytes) -> list[Event]:
        if self._opening is not None:
            data = self._opening + data
            if data.startswith(_HTTP2_START):
                self.http = Http2()
            elif _HTTP2_START.startswith(data):
                self._opening = data
                return []
            self._opening = None
        return self.http.feed(data)

    def _name(self, events: list[Event]) -> list[Event]:
        """The names in the CONNECT and the TLS handshake are scanned as pseudo-headers of each request."""
        for event in events:
            if isinstance(event, Request):
                event.headers += self._names()
                self._names_reported = True
        return events
