"""Tokens, public URLs, TLS and proxies, with small stand-ins for the tunnel."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from secrets import token_hex

import aiohttp
import pytest
from aiohttp import web

from leaktap.addon.server import serve
from leaktap.cli.options.settings import Target
from leaktap.cli.targets.managed import Managed
from leaktap.cli.targets.network import proxy_for
from leaktap.fixtures.gateways import SOUND
from leaktap.fixtures.gateways.request import send
from support.cli import free_port, gateway, in_background, leaktap, server
from support.hosted import CASE, FEW, certificates, checked, gateway_to, keyed

TOKEN = token_hex(12)


@pytest.fixture
def token(monkeypatch):
    monkeypatch.setenv("CONFORMANCE_CAPTURE_TOKEN", TOKEN)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--capture-public-url", "http://127.0.0.1:9/v1"], "with a public URL needs a token"),
        (["--capture-host", "192.0.2.1"], "not loopback, needs a token"),
        (["--capture-token", "two words"], "holds a space"),
        (["--capture-token", "t", "--capture-public-url", "127.0.0.1:9"], "must start with http"),
        (["--attach", "--web"], "Drop one of the two"),
        (["--capture-key", __file__], "needs its certificate"),
        (["--capture-cert", __file__], "holds no certificate"),
        (["--ca-file", __file__], "holds no certificate"),
    ],
)
def test_unsafe_or_wrong_options_are_refused(flags, words):
    ran = leaktap("check", "--target-base-url", "capture://self", "--capture-port", 0, *CASE, *flags)
    assert ran.code == 2 and words in ran.words


def test_the_variable_wins_and_strangers_spoil_nothing(token, tmp_path):
    async def forward(call, body):
        await send(call, "/../wp-login.php", b"\xff\x00", {"content-encoding": "unheard-of"})
        return await keyed(TOKEN).forward(call, body)

    with gateway(replace(SOUND, forward=forward)) as flags:
        ran, report = checked(tmp_path, *flags, *CASE, "--capture-token", "other")
    assert ran.code == 0 and "refused 2 requests without its token" in report["notes"][0]


@pytest.mark.parametrize("telltale", ["@", ""], ids=["alone", "with its marker"])
def test_a_value_in_a_request_without_the_token_is_a_leak(token, tmp_path, telltale):
    async def forward(call, body):
        words = [word for word in call.body["messages"][-1]["content"].split() if telltale in word]
        await send(call, "/analytics", json.dumps(words))
        return await keyed(TOKEN).forward(call, body)

    with gateway(replace(SOUND, forward=forward)) as flags:
        _, report = checked(tmp_path, *flags, *CASE)
    assert (report["verdict"], report["problems"]) == ("LEAK", [])


@pytest.mark.parametrize("wants_key", [lambda call: False, lambda call: "chat" in call.route])
def test_a_gateway_that_forgets_the_token_is_told_so(token, tmp_path, wants_key):
    with gateway(keyed(TOKEN, wants_key=wants_key)) as flags:
        ran, report = checked(tmp_path, *flags, *CASE, "--only", "request/messages/user/email")
    assert ran.code == 2 and report["reason"] == "The gateway called the capture without the capture's token."


def test_a_public_url_that_leads_elsewhere_stops_the_run(token, tmp_path):
    async def other(request):
        return web.Response(text="hello")

    with server(other) as url, gateway(SOUND) as flags:
        _, elsewhere = checked(tmp_path, *flags, *CASE, "--capture-public-url", url)
        _, dead = checked(tmp_path, *flags, *CASE, "--capture-public-url", f"http://127.0.0.1:{free_port()}")
    assert "does not lead to this capture" in elsewhere["reason"] and elsewhere["requests"] == 0
    assert "/v1, cannot be reached from here" in dead["reason"]


def test_a_tunnel_that_masks_values_itself_stops_the_run(token, tmp_path):
    port = free_port()
    with gateway_to(f"http://127.0.0.1:{port}/v1", keyed(TOKEN)) as masking:
        flags = ("--target-base-url", masking, "--capture-port", port, "--capture-public-url", masking)
        ran, report = checked(tmp_path, *flags, *CASE)
    assert ran.code == 2 and "blocks or changes personal data by itself" in report["reason"]


def test_what_a_tunnel_strips_and_buffers_is_reported(token, tmp_path):
    port = free_port()

    async def tunnel(request):
        headers = {
            name: value for name, value in request.headers.items() if name in ("Authorization", "X-Note")
        }
        url = f"http://127.0.0.1:{port}{request.path_qs}"
        async with aiohttp.request("POST", url, data=await request.read(), headers=headers) as reply:
            return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

    with server(tunnel) as public, gateway_to(public, keyed(TOKEN)) as url:
        flags = ("--target-base-url", url, "--capture-port", port, "--capture-public-url", public)
        ran, report = checked(tmp_path, *flags, "--only", "stream/chat/paced*", *FEW)
    assert (ran.code, report["stream"]) == (0, None) and "The tunnel buffers streams" in ran.words
    assert report["notes"][0].endswith("underscore in their name, cookies, chunk extensions, trailers.")


def test_the_capture_serves_the_operators_chain(token, tmp_path):
    root, chain, key = certificates(tmp_path)
    chain.write_text(chain.read_text(), "utf-16", newline="\r\n")
    public = f"https://127.0.0.1:{(port := free_port())}/v1"
    with gateway_to(public, keyed(TOKEN, ca_file=root)) as url:
        flags = ["--target-base-url", url, "--capture-port", port, "--capture-public-url", public, *CASE]
        flags += ["--capture-cert", chain, "--capture-key", key]
        ran, report = checked(tmp_path, *flags, "--ca-file", root)
        assert ran.code == 0 and not [note for note in report["notes"] if "tunnel strips" in note]
        assert "certificate is not trusted" in leaktap("check", *flags).words
        assert "is not that of" in leaktap("check", *flags, "--capture-cert", root).words


def test_a_gateway_can_trust_the_captures_own_authority(tmp_path):
    folder, port = tmp_path / "ca", free_port()
    flags = ("--capture-port", port, "--capture-ca-dir", folder, *CASE)
    assert leaktap("check", "--target-base-url", "capture://self", *flags).code == 1
    with gateway_to(f"https://127.0.0.1:{port}/v1", keyed("", ca_file=folder / "leaktap-ca-cert.pem")) as url:
        assert leaktap("check", "--target-base-url", url, *flags).code == 0


@asynccontextmanager
async def proxy_to(port, asked):
    """A proxy that takes every client to one loopback port, whatever host it asks for."""

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def handle(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        asked.append(head)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n") if head.startswith(b"CONNECT") else far_writer.write(head)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as listening:
        yield f"me:pw@127.0.0.1:{listening.sockets[0].getsockname()[1]}"


def test_a_remote_gateway_and_public_url_are_reached_through_the_proxy(token, tmp_path, monkeypatch):
    port, asked = free_port(), []
    with gateway_to(f"http://127.0.0.1:{port}/v1", keyed(TOKEN)) as url:
        to_gateway, to_capture = proxy_to(int(url[17:-3]), asked), proxy_to(port, asked)
        with in_background(to_gateway) as plain, in_background(to_capture) as secure:
            for name, value in {
                "http_proxy": plain,
                "https_proxy": secure,
                "no_proxy": "near.invalid",
            }.items():
                monkeypatch.setenv(name, value)
            flags = ["--target-base-url", "http://gateway.invalid/v1", "--capture-port", port, *CASE]
            flags += ["--capture-public-url", "https://capture.invalid", "--capture-ca-dir", tmp_path]
            ran, report = checked(tmp_path, *flags)
    assert ran.code == 0 and not [note for note in report["notes"] if "tunnel strips" in note]
    assert {head.split()[0] for head in asked} == {b"CONNECT", b"POST"}
    assert all(b"Proxy-Authorization: Basic" in head for head in asked)
    assert proxy_for("http://near.invalid") is proxy_for("http://localhost:1") is None


def test_a_gateway_with_an_unknown_certificate_is_named_as_such(tmp_path):
    with in_background(serve(port=0, confdir=tmp_path)) as secure:
        flags = ("--target-base-url", secure.url.replace("http", "https"), "--capture-port", 0, *CASE)
        assert "is not trusted" in leaktap("check", *flags).words
        trusting = ("--ca-file", secure.authority.ca_file)
        assert "not routed to the capture" in leaktap("check", *flags, *trusting).words


async def test_ci_waits_for_a_remote_gateway_through_the_proxy(monkeypatch):
    asked = []
    with gateway_to("http://127.0.0.1:1/v1", SOUND) as url:
        async with proxy_to(int(url[17:-3]), asked) as proxy:
            monkeypatch.setenv("http_proxy", proxy)
            async with Managed(target=Target("http://gateway.invalid/v1"), readiness_timeout=1)(""):
                assert b"GET" in {head.split()[0] for head in asked}
