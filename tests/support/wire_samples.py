"""Sound HTTP traffic to cut up and damage, and a way to read it without sockets."""

from leaktap.addon.proxy.request import ReadFailure, UnparsedBytes
from leaktap.addon.proxy.wire import Wire
from support.wire import frame

HTTP1 = [
    b"GET /a HTTP/1.1\r\nA: b\r\n c\r\n\r\n",
    b"PUT / HTTP/1.0\nConnection: keep-alive\nContent-Length: 3\n\nabc",
    b"POST / HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
    b"2;a=b\r\nhi\r\n1\r\n!\r\n0;c\r\nD: e\r\n\r\n",
    b"\r\n",
    b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n",
]
POST = b"\x83\x86\x84"
HTTP2 = [
    frame(1, POST, 1, flags=4) + frame(0, b"hi", 1),
    frame(1, POST[:1], 3, flags=1) + frame(9, POST[1:], 3, flags=4),
    frame(1, POST, 5, flags=4) + frame(0, b"hi", 5) + frame(1, b"\x00\x01a\x01b", 5, flags=5),
    frame(3, bytes(4), 1),
    frame(6, b"12345678"),
    frame(7, bytes(8) + b"bye"),
]


def read(pieces):
    """The events, with the bytes that follow a problem joined to it."""
    wire, events = Wire(None), []
    for event in [*(e for piece in pieces for e in wire.feed(piece)), *wire.finish(ReadFailure.TRUNCATED)]:
        if isinstance(event, UnparsedBytes) and event.problem:
            events[-1].unparsed += event.data
        else:
            events.append(event)
    assert not wire.unfinished
    return events
