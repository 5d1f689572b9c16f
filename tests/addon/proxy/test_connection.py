"""Flows, limits and faults."""

import asyncio
import io
import socket
from contextlib import AsyncExitStack

import pytest
from mitmproxy.io import FlowReader, FlowWriter

from leaktap.addon.provider import Write
from leaktap.addon.proxy import connection, internals, ledger, sender
from leaktap.addon.proxy.http1 import Http1
from leaktap.addon.proxy.request import ReadFailure
from support.wire import VALUE, FlowLog, connect, drain_until, send_all

GET = b"GET / HTTP/1.1\r\n\r\n"


def post(size):
    return b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % size + b"a" * size


async def test_an_exchange_is_a_flow_that_can_be_saved(capture):
    log = FlowLog(capture)
    await send_all(
        capture, b"PUT /p HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nhi\r\n0\r\nA: b\r\n\r\n"
    )
    (exchange,) = await capture.drain()
    assert log.hooks == ["requestheaders", "request", "responseheaders", "response"]
    file = io.BytesIO()
    FlowWriter(file).add(log.flows[exchange.id])
    (flow,) = FlowReader(io.BytesIO(file.getvalue())).stream()
    assert (flow.id, flow.request.url) == (exchange.id, f"http://127.0.0.1:{capture.port}/p")
    assert (flow.request.content, flow.request.trailers["a"], flow.response.content) == (
        b"hi",
        "b",
        b"one two",
    )
    assert flow.metadata["leaktap"]["extensions"] == [b"x"]
    assert flow.metadata["leaktap"]["trailers"] == [["A", "b"]]


async def test_an_abandoned_reply_ends_its_flow_in_an_error(capture):
    log = FlowLog(capture)
    capture.provider.writes = (Write(b"tick", 0.002),) * 1000
    async with connect(capture) as client:
        client.send(GET)
        await client.until(b"tick")
    (exchange,) = await drain_until(capture, lambda _: "error" in log.hooks)
    assert exchange.problem is None
    assert log.flows[exchange.id].response.raw_content.count(b"tick") < 1000


@pytest.mark.parametrize("broken", ["feed", "correlate", "answer", "write"])
async def test_a_crash_closes_the_socket_and_leaves_a_problem(capture, monkeypatch, broken):
    def fail(*arguments, **options):
        raise RuntimeError(VALUE)

    monkeypatch.setattr(Http1 if hasattr(Http1, broken) else capture.provider, broken, fail)
    async with connect(capture) as client:
        client.send(b"GET /%b HTTP/1.1\r\n\r\n" % VALUE)
        assert await client.rest() == b""
    exchanges = await capture.drain(final=True)
    assert exchanges[-1].problem == ReadFailure.CRASH
    assert VALUE.decode() in repr(exchanges[0].request)


@pytest.mark.parametrize(("limit", "value"), [("MAX_HELD_BYTES", 2500), ("MAX_EXCHANGES", 2)])
async def test_past_a_limit_one_problem_stands_for_the_rest(capture, monkeypatch, limit, value):
    monkeypatch.setattr(ledger, limit, value)
    assert (await send_all(capture, post(1000) * 6)).count(b"200 OK") == 6
    kept = [(len(exchange.request.body), exchange.problem) for exchange in await capture.drain()]
    assert kept == [(1000, None), (1000, None), (0, ReadFailure.OVERFLOW)]
    await send_all(capture, post(1000))
    assert [exchange.problem for exchange in await capture.drain()] == [None]


async def test_half_received_requests_are_bounded_too(capture, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_HELD_BYTES", 500)
    async with connect(capture) as client:
        client.send(post(1000)[:-1])
        assert (await client.rest()).startswith(b"HTTP/1.1 413")
    assert [exchange.problem for exchange in await capture.drain()] == [ReadFailure.OVERFLOW]


async def test_endless_pipelining_is_cut_off(capture, monkeypatch):
    monkeypatch.setattr(connection, "MAX_UNANSWERED", 3)
    await send_all(capture, b"GET /held HTTP/1.1\r\n\r\n" * 5)
    assert [exchange.problem for exchange in await capture.drain()] == [None] * 5 + [ReadFailure.FLOOD]


async def test_a_refused_client_that_stays_is_dropped(capture, monkeypatch):
    monkeypatch.setattr(sender, "LINGER_SECONDS", 0.01)
    async with connect(capture) as client:
        client.send(b"\x00")
        await client.rest()
        await drain_until(capture, lambda _: not capture.master.addons.get("proxyserver").connections)


async def test_idle_connections_are_no_traffic_and_no_harm(capture):
    async with AsyncExitStack() as idle:
        await asyncio.gather(*(idle.enter_async_context(connect(capture)) for _ in range(1000)))
        assert (await send_all(capture, GET)).endswith(b"one two")
        assert len(await capture.drain(final=True)) == 1
    assert await capture.drain(final=True) == []


async def test_a_client_that_takes_no_reply_is_still_heard_and_then_dropped(capture, monkeypatch):
    monkeypatch.setattr(internals, "MAX_BODY_BYTES", 20 << 20)
    capture.provider.writes = (Write(b"a" * (16 << 20)),)
    with socket.create_connection(("127.0.0.1", capture.port)) as client:
        for _ in range(3):
            client.sendall(GET)
            assert len(await drain_until(capture, len)) == 1
        await drain_until(capture, lambda _: not capture.master.addons.get("proxyserver").connections)
