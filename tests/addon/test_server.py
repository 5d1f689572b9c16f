"""The capture's life cycle, with the real provider."""

import asyncio
import socket
from types import SimpleNamespace

import aiohttp
import pytest
from mitmproxy.connection import Server

from leaktap.addon import capture as capture_module
from leaktap.addon.server import serve
from leaktap.spec.case import Hold, Script
from leaktap.spec.errors import LeaktapError
from leaktap.spec.markers import marker
from support.wire import Http2Client, canned_capture, connect, drain_until, send_all


async def test_each_of_two_captures_serves_its_own_url():
    async with serve(port=0) as first, serve(port=0) as second, aiohttp.ClientSession() as session:
        assert first.url == f"http://127.0.0.1:{first.port}/v1"
        async with session.get(first.url + "/models") as reply:
            assert (await reply.json())["data"]
        assert [exchange.request.target for exchange in await first.drain()] == ["/v1/models"]
        assert await second.drain() == []


async def test_a_request_is_handed_over_only_with_its_answer():
    words = marker("held")
    body = {"messages": [{"role": "user", "content": words}]}
    async with serve(port=0) as capture, aiohttp.ClientSession() as session:
        await capture.arm({words: Script(hold=Hold("group", 2, 0.2))})
        asking = asyncio.ensure_future(session.post(capture.url + "/chat/completions", json=body))
        while not (exchanges := await capture.drain()):
            await asyncio.sleep(0)
        (await asking).close()
    assert [exchange.answer.dialect for exchange in exchanges] == ["chat"]


async def test_a_busy_port_is_an_error_with_the_fix():
    async with serve(port=0) as first:
        with pytest.raises(LeaktapError, match=rf"{first.port}: the port is in use.*--capture-port"):
            async with serve(port=first.port):
                pass


async def test_an_impossible_port_is_an_error_with_the_fix():
    with pytest.raises(LeaktapError, match="--capture-port"):
        async with serve(port=70_000):
            pass


async def test_cancelling_closes_every_connection_and_frees_the_port_in_silence(capfd, caplog):
    started = asyncio.Future()

    async def run():
        async with canned_capture() as capture:
            started.set_result(capture)
            await asyncio.Future()

    task = asyncio.create_task(run())
    capture = await started
    async with connect(capture) as idle, connect(capture) as held:
        held.send(b"GET /held HTTP/1.1\r\n\r\n")
        await drain_until(capture, len)
        task.cancel()
        await asyncio.wait([task])
        assert (await idle.rest(), await held.rest()) == (b"", b"")
    assert asyncio.all_tasks() == {asyncio.current_task()}
    async with serve(port=capture.port) as again:
        assert again.url == capture.url
    assert (tuple(capfd.readouterr()), caplog.records) == (("", ""), [])


@pytest.fixture
def elsewhere():
    """The address of a listener that nothing may connect to."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


ONWARD = {
    "connect": "CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n\r\n",
    "absolute form": "GET http://{0}/v1/models HTTP/1.1\r\nHost: {0}\r\n\r\n",
    "foreign host": "GET /v1/models HTTP/1.1\r\nHost: {0}\r\n\r\n",
    "websocket": "GET /live HTTP/1.1\r\nHost: {0}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
}


@pytest.mark.parametrize("name", ONWARD)
async def test_a_request_for_another_host_is_answered_locally(elsewhere, name):
    async with serve(port=0) as capture:
        reply = await send_all(capture, ONWARD[name].format(elsewhere).encode())
        (exchange,) = await capture.drain(final=True)
    assert reply.startswith((b"HTTP/1.1 200", b"HTTP/1.1 4"))
    assert (exchange.request.header("host"), exchange.problem) == (elsewhere, None)


async def test_an_http2_connect_is_answered_locally(elsewhere):
    async with serve(port=0) as capture, connect(capture, Http2Client) as client:
        client.h2.send_headers(1, [(":method", "CONNECT"), (":authority", elsewhere)])
        assert (await client.reply(1))[0] >= 400
        (exchange,) = await capture.drain()
    assert exchange.request.header(":authority") == elsewhere


async def test_a_connection_that_cannot_be_taken_over_is_dropped(elsewhere, monkeypatch):
    monkeypatch.setattr(capture_module, "CaptureLayer", None)
    async with serve(port=0) as capture, connect(capture) as client:
        client.send(ONWARD["absolute form"].format(elsewhere).encode())
        assert await client.rest() == b""


def test_any_onward_connection_is_refused():
    server = Server(address=None)
    capture_module.CaptureAddon().server_connect(SimpleNamespace(server=server))
    assert "never opens" in server.error
