"""HTTP/1 over real sockets."""

import asyncio
import socket
import struct

import pytest

from leaktap.addon.provider import Write
from leaktap.addon.proxy.request import ReadFailure
from leaktap.spec.limits import MAX_BODY_BYTES, MAX_HEAD_BYTES
from support.wire import VALUE, connect, drain_until, send_all, trusting

GET = b"GET / HTTP/1.1\r\n\r\n"
CHUNKED = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("version", ["HTTP/1.0", "HTTP/1.1"])
async def test_a_value_is_seen_in_every_channel(capture, version, secure):
    async with connect(capture, tls=trusting(capture) if secure else None) as client:
        client.send(
            b"POST /any?q=%b %b\r\nX-Note: %b\r\nX-Marker: m\r\n" % (VALUE, version.encode(), VALUE)
            + b"Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
            + b"5;first=%b\r\n%b\r\n%x\r\n%b\r\n" % (VALUE, VALUE[:5], len(VALUE) - 5, VALUE[5:])
            + b"0;last=%b\r\nX-Late: %b\r\n\r\n" % (VALUE, VALUE)
        )
        reply = await client.rest()
    assert reply.startswith(b"HTTP/1.1 200 OK\r\n")
    assert reply.endswith(b"content-length: 7\r\nconnection: close\r\n\r\none two")
    (exchange,) = await capture.drain(final=True)
    request = exchange.request
    assert (request.start, request.target) == ("POST", f"/any?q={VALUE.decode()}")
    assert request.header("x-note") == VALUE.decode()
    assert request.extensions == (b"first=" + VALUE, b"last=" + VALUE)
    assert request.trailers == (("X-Late", VALUE.decode()),)
    assert (request.body, request.unparsed) == (VALUE, b"")
    assert (exchange.http_version, exchange.marker, exchange.problem) == (version, "m", None)
    assert (exchange.answer.status, len(exchange.written)) == (200, 2)


ORDINARY = {
    "no host": GET,
    "raw non-ASCII": "GET /é HTTP/1.1\r\nX-Name: Zoë\r\n\r\n".encode(),
    "space in the URL": b"GET /a b HTTP/1.1\r\n\r\n",
    "stray line ends": b"\r\n" + GET + b"\r\n\r\n",
    "line end after the last request": b"GET / HTTP/1.0\r\n\r\n\r\n",
    "bare line feeds": b"POST / HTTP/1.1\nTransfer-Encoding: Chunked\n\n1 \na\n0\n\n",
    "folded header": b"GET / HTTP/1.1\r\nA: b\r\n c\r\nEmpty:\r\n\r\n",
    "repeated length": b"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 1\r\n\r\na",
    "h2c offer": b"GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n",
}


@pytest.mark.parametrize("name", ORDINARY)
async def test_what_real_servers_accept_is_no_problem(capture, name):
    assert (await send_all(capture, ORDINARY[name])).startswith(b"HTTP/1.1 200")
    assert [exchange.problem for exchange in await capture.drain(final=True)] == [None]


UNREADABLE = {
    "binary junk": (b"\x00\x01%b", ReadFailure.NOT_HTTP, 400),
    "text junk": (b"hello %b\r\n", ReadFailure.NOT_HTTP, 400),
    "header line": (b"GET / HTTP/1.1\r\n%b\r\n\r\n", ReadFailure.BAD_FIELD, 400),
    "trailer line": (CHUNKED + b"0\r\n%b\r\n\r\n", ReadFailure.BAD_FIELD, 400),
    "chunk size": (CHUNKED + b"%b\r\n", ReadFailure.BAD_CHUNK, 400),
    "overlong chunk": (CHUNKED + b"3\r\n%b\r\n0\r\n\r\n", ReadFailure.BAD_CHUNK, 400),
    "coding": (b"POST / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n%b", ReadFailure.BAD_CODING, 400),
    "two lengths": (b"POST / HTTP/1.1\r\nContent-Length: 1, 2\r\n\r\n%b", ReadFailure.BAD_LENGTH, 400),
    "negative length": (b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n%b", ReadFailure.BAD_LENGTH, 400),
    "length and chunks": (CHUNKED[:-2] + b"Content-Length: 1\r\n\r\n%b", ReadFailure.BAD_LENGTH, 400),
    "cut head": (b"GET /%b", ReadFailure.TRUNCATED, 400),
    "cut body": (b"POST / HTTP/1.1\r\nContent-Length: 99\r\n\r\n%b", ReadFailure.TRUNCATED, 400),
    "cut extension": (CHUNKED + b"1;%b", ReadFailure.TRUNCATED, 400),
    "large head": (b"GET / HTTP/1.1\r\nA: " + b"a" * MAX_HEAD_BYTES + b"%b", ReadFailure.LARGE_HEAD, 413),
    "large body": (
        b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n%%b" % (MAX_BODY_BYTES + 1),
        ReadFailure.LARGE_BODY,
        413,
    ),
    "large chunk": (CHUNKED + b"fffffffff\r\n%b", ReadFailure.LARGE_BODY, 413),
}


@pytest.mark.parametrize("name", UNREADABLE)
async def test_unreadable_traffic_is_kept_and_refused(capture, name):
    template, problem, status = UNREADABLE[name]
    reply = await send_all(capture, template % VALUE)
    assert reply.startswith(b"HTTP/1.1 %d" % status)
    assert VALUE not in reply
    (exchange,) = await capture.drain(final=True)
    assert exchange.problem == problem
    assert VALUE in exchange.request.unparsed


async def test_bytes_after_the_last_request_are_kept(capture):
    reply = await send_all(capture, b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n" + VALUE)
    assert reply.startswith(b"HTTP/1.1 200")
    good, bad = await capture.drain(final=True)
    assert (good.problem, bad.problem, bad.request.unparsed) == (None, ReadFailure.TRAILING, VALUE)


async def test_a_value_sent_around_a_refusal_and_a_drain_stays_whole(capture):
    async with connect(capture) as client:
        client.send(b"\x00" + VALUE[:9])
        assert (await client.rest()).startswith(b"HTTP/1.1 400")
        await capture.drain()
        client.send(VALUE[9:])
        (late,) = await drain_until(capture, len)
    assert VALUE in late.request.unparsed


async def test_a_request_is_seen_though_its_connection_is_reset_at_once(capture):
    with socket.create_connection(("127.0.0.1", capture.port)) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.sendall(b"GET /%b HTTP/1.1\r\n\r\n" % VALUE)
    (exchange,) = await drain_until(capture, len)
    assert exchange.request.target == "/" + VALUE.decode()


async def test_a_request_is_seen_though_the_write_of_an_earlier_reply_fails(capture):
    with socket.create_connection(("127.0.0.1", capture.port)) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.sendall(b"GET /held HTTP/1.1\r\n\r\n")
        await drain_until(capture, len)
        await asyncio.sleep(0.005)
        capture.provider.release.set()
        client.sendall(b"GET /%b HTTP/1.1\r\n\r\n" % VALUE)
    (exchange,) = await drain_until(capture, len)
    assert exchange.request.target == "/" + VALUE.decode()


async def test_pipelined_requests_are_recorded_at_once_and_answered_in_order(capture):
    async with connect(capture) as client:
        client.send(b"GET /held HTTP/1.1\r\n\r\nGET /next HTTP/1.1\r\n\r\n")
        held, following = await drain_until(capture, lambda seen: len(seen) == 2)
        assert (held.answer, held.written, following.written) == (None, (), ())
        client.writer.write_eof()
        capture.provider.release.set()
        reply = await client.rest()
    assert reply.index(b"/held") < reply.index(b"one two") < reply.index(b"/next")
    assert await capture.drain(final=True) == []


@pytest.mark.parametrize("sent", [GET, b"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n"])
async def test_a_connection_is_kept_alive_across_a_final_drain(capture, sent):
    async with connect(capture) as client:
        for _ in range(2):
            client.send(sent)
            await client.until(b"one two")
            assert [exchange.problem for exchange in await capture.drain(final=True)] == [None]


async def test_a_client_is_told_to_continue(capture):
    async with connect(capture) as client:
        client.send(b"POST / HTTP/1.1\r\nExpect: 100-Continue\r\nContent-Length: 2\r\n\r\n")
        assert await client.until(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.send(b"hi")
        await client.until(b"one two")
    assert (await capture.drain())[0].request.body == b"hi"


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_reply_to_head_has_no_body(capture, streamed):
    capture.provider.streamed = streamed
    reply = await send_all(capture, b"HEAD / HTTP/1.1\r\n\r\n" + GET)
    assert reply.split(b"\r\n\r\n")[1].startswith(b"HTTP/1.1 200")


async def test_a_stream_to_an_old_client_ends_with_the_connection(capture):
    capture.provider.streamed = True
    async with connect(capture) as client:
        client.send(b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n" + GET)
        assert (await client.rest()).endswith(b"connection: close\r\n\r\none two")


async def test_each_write_goes_out_alone_after_its_pause(capture):
    capture.provider.streamed = True
    capture.provider.writes = (Write(b"a", 0), Write(b"", 0), Write(b"b", 0.05))
    async with connect(capture) as client:
        client.send(GET)
        assert (await client.reader.read(999)).endswith(b"chunked\r\n\r\n1\r\na\r\n")
        assert await client.reader.read(999) == b"1\r\nb\r\n0\r\n\r\n"
    (exchange,) = await capture.drain()
    assert exchange.at <= exchange.written[0] <= exchange.written[2] - 0.04


async def test_a_half_received_request_waits_for_the_final_drain(capture):
    async with connect(capture) as client:
        client.send(b"POST / HTTP/1.1\r\nContent-Length: 99\r\n\r\n" + VALUE)
        await asyncio.sleep(0.01)
        assert await capture.drain() == []
        (exchange,) = await capture.drain(final=True)
    assert (exchange.problem, exchange.request.body) == (ReadFailure.UNFINISHED, VALUE)
