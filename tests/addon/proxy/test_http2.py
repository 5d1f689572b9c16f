"""HTTP/2 over real sockets."""

import pytest
from h2 import events
from h2.settings import SettingCodes

from leaktap.addon.provider import Write
from leaktap.addon.proxy import http2
from leaktap.addon.proxy.request import ReadFailure
from support.wire import VALUE, Http2Client, connect, drain_until, frame, trusting

REPLY = (200, [b"one ", b"two"])


@pytest.fixture
async def client(capture):
    async with connect(capture, Http2Client) as connected:
        yield connected


@pytest.mark.parametrize("secure", [False, True], ids=["prior knowledge", "alpn"])
async def test_a_value_is_seen_in_every_channel(capture, secure):
    async with connect(capture, Http2Client, trusting(capture, "h2") if secure else None) as client:
        assert not secure or client.writer.get_extra_info("ssl_object").selected_alpn_protocol() == "h2"
        stream = client.start(b"/any?q=" + VALUE, [("x-note", VALUE)])
        client.h2.send_data(stream, VALUE[:5], pad_length=3)
        client.h2.send_data(stream, VALUE[5:])
        client.h2.send_headers(stream, [("x-late", VALUE)], end_stream=True)
        assert await client.reply(stream) == REPLY
    (exchange,) = await capture.drain(final=True)
    request = exchange.request
    assert (request.start, request.target) == ("POST", f"/any?q={VALUE.decode()}")
    assert (request.header(":authority"), request.header("x-note")) == ("capture", VALUE.decode())
    assert (request.body, request.trailers) == (VALUE, (("x-late", VALUE.decode()),))
    assert (exchange.http_version, exchange.problem) == ("HTTP/2.0", None)


async def test_a_held_stream_does_not_delay_another(capture, client):
    held, other = client.start("/held", end=True), client.start(end=True)
    assert await client.reply(other) == REPLY
    assert not client.seen(events.ResponseReceived, held)
    capture.provider.release.set()
    assert await client.reply(held) == REPLY


async def test_a_request_may_outgrow_the_window(capture, client):
    stream, sent = client.start(headers=[("x-long", "a" * 40_000)]), 0
    while sent < 5 << 20:
        if room := min(client.h2.local_flow_control_window(stream), 16_384):
            client.h2.send_data(stream, b"a" * room)
            sent += room
        else:
            await client.read()
    client.h2.end_stream(stream)
    assert await client.reply(stream) == REPLY
    (exchange,) = await capture.drain()
    assert (len(exchange.request.body), len(exchange.request.header("x-long"))) == (sent, 40_000)


async def test_a_reply_waits_for_room_in_the_window(capture, client):
    capture.provider.writes = (Write(b"a" * 30_000, 0), Write(b"b", 0))
    client.h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 10})
    stream = client.start(end=True)
    assert (await client.wait_for(events.DataReceived)).data == b"a" * 10
    client.h2.increment_flow_control_window(30_000, stream)
    assert b"".join((await client.reply(stream))[1]) == b"a" * 30_000 + b"b"


async def test_a_client_is_told_to_continue(client):
    stream = client.start(headers=[("expect", "100-continue")])
    await client.wait_for(events.InformationalResponseReceived)
    client.h2.end_stream(stream)
    assert await client.reply(stream) == REPLY


OUTSIDE = {
    "pings": b"".join(frame(6, VALUE[at : at + 8]) for at in (0, 8, 16)),
    "goaway": frame(7, bytes(8) + VALUE),
    "unknown frame": frame(0x42, VALUE),
    "unknown settings": frame(4, VALUE),
    "padding": frame(0, bytes([len(VALUE)]) + VALUE, stream=1, flags=8),
}


@pytest.mark.parametrize("name", OUTSIDE)
async def test_lawful_bytes_outside_requests_are_kept_and_are_no_problem(capture, client, name):
    stream = client.start()
    client.flush(OUTSIDE[name])
    client.h2.end_stream(stream)
    assert await client.reply(stream) == REPLY
    aside, request = await capture.drain(final=True)
    assert (aside.request.unparsed, aside.problem, request.problem) == (VALUE, None, None)


async def test_a_reset_stream_keeps_its_partial_request_and_spares_the_others(capture, client):
    partial, abandoned = client.start(), client.start("/held", end=True)
    client.h2.send_data(partial, VALUE)
    client.h2.reset_stream(partial)
    client.h2.reset_stream(abandoned)
    capture.provider.release.set()
    assert await client.reply(client.start(end=True)) == REPLY
    exchanges = await capture.drain(final=True)
    assert [exchange.problem for exchange in exchanges] == [None, ReadFailure.RESET, None]
    assert exchanges[1].request.body == VALUE


BROKEN = {
    "data on no stream": frame(0, VALUE),
    "data after the stream's end": frame(0, VALUE, stream=1),
    "bad header block": frame(1, b"\xff\xff\xff" + VALUE, stream=3, flags=4),
    "interrupted header block": frame(1, VALUE, stream=3) + frame(6, bytes(8)),
    "oversized frame": b"\xff\xff\xff\x00\x00\x00\x00\x00\x01" + VALUE,
    "long ping": frame(6, VALUE),
}


@pytest.mark.parametrize("name", BROKEN)
async def test_a_protocol_error_is_kept_and_ends_the_connection(capture, client, name):
    client.start(end=True)
    client.flush(BROKEN[name])
    await client.wait_for(events.ConnectionTerminated)
    await client.rest()
    good, bad = await capture.drain(final=True)
    assert (good.problem, bad.problem) == (None, ReadFailure.BAD_HTTP2)
    assert VALUE in bad.request.unparsed


async def test_a_large_body_is_refused(capture, client, monkeypatch):
    monkeypatch.setattr(http2, "MAX_BODY_BYTES", 10)
    stream = client.start()
    client.h2.send_data(stream, VALUE)
    assert (await client.reply(stream))[0] == 413
    exchanges = await capture.drain(final=True)
    assert {exchange.problem for exchange in exchanges} == {ReadFailure.LARGE_BODY}
    assert VALUE in exchanges[-1].request.unparsed


async def test_a_request_cut_off_by_a_close_is_kept(capture, client):
    client.h2.send_data(client.start(), VALUE)
    client.flush()
    client.writer.write_eof()
    (exchange,) = await drain_until(capture, len)
    assert (exchange.problem, exchange.request.body) == (ReadFailure.TRUNCATED, VALUE)
