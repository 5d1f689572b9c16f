"""One stock mitmdump, driven from this process."""

import asyncio
import json
import signal
import socket
import ssl
import stat
from contextlib import contextmanager, suppress
from dataclasses import replace
from secrets import token_hex

import aiohttp
import pytest

from leaktap.addon import SCRIPT
from leaktap.addon.stock.protocol import key_file
from leaktap.cli.engine.attach import attach
from leaktap.fixtures.gateways import LEAKY, SOUND
from leaktap.spec.errors import LeaktapError
from support.cli import free_port, gateway, in_background, leaktap
from support.hosted import CASE, FEW, checked, gateway_to, keyed
from support.sealing import needs_a_seal
from support.stock import READY, running
from support.watched import places, started

SOME = ("--only", "request/chat/tool-arguments/email", "--only", "reply/chat/content/email/midpoint", *FEW)
KEY = token_hex(12)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder))
        patch.delenv("CONFORMANCE_CAPTURE_TOKEN", raising=False)
        yield folder


@pytest.fixture(scope="module")
def mitmdump(home):
    port = free_port()
    with running(f"exec mitmdump -s '{SCRIPT}' -p {port} -w live.flows", home, READY) as shell:
        shell.port = port
        yield shell


@contextmanager
def attached(mitmdump, policy):
    with gateway_to(f"http://127.0.0.1:{mitmdump.port}/v1", policy) as url:
        yield ["--attach", "--target-base-url", url, "--capture-port", mitmdump.port]


def test_it_is_a_proxy_for_one_run_and_no_longer(mitmdump):
    async def call_another_host(intercept):
        async with attach(mitmdump.port) as capture, aiohttp.ClientSession() as http:
            tls = ssl.create_default_context(cadata=await capture.intercept()) if intercept else True
            proxy = f"http://127.0.0.1:{mitmdump.port}"
            with suppress(aiohttp.ClientHttpProxyError):
                await http.post("https://vendor.test/log", proxy=proxy, ssl=tls)
            return [(one.origin, one.answer.status) for one in await capture.drain()]

    assert asyncio.run(call_another_host(True)) == [("https://vendor.test", 200)]
    mitmdump.wait_for("POST https://vendor.test/log")
    assert asyncio.run(call_another_host(False)) == [("", 404)]


def test_attached_in_process_and_rescored_runs_agree(mitmdump, tmp_path):
    with gateway(LEAKY) as flags:
        _, own = checked(tmp_path, *flags, *SOME)
    assert {finding["direction"] for finding in own["findings"]} == {"request", "reply"}
    with attached(mitmdump, LEAKY) as flags:
        for _ in range(2):
            ran, report = checked(tmp_path, *flags, *SOME, "--save-flows", tmp_path / "run.flows")
            assert (ran.code, report["findings"], report["cases"]) == (1, own["findings"], own["cases"])
    assert checked(tmp_path, tmp_path / "run.flows", command="rescore")[1] == report


def test_a_run_that_forgets_to_attach_is_told_to(mitmdump):
    with attached(mitmdump, SOUND) as flags:
        ran = leaktap("check", *flags[1:], *CASE)
    assert ran.code == 2 and "add --attach to use it" in ran.words


def test_mitmdumps_own_file_has_no_key_and_no_verdict(mitmdump, home):
    with attached(mitmdump, keyed(KEY)) as flags:
        assert leaktap("check", *flags, *CASE).code == 0
    saved = (home / "live.flows").read_bytes()
    assert b"Bearer " + b"*" * len(KEY) in saved and KEY.encode() not in saved
    ran = leaktap("rescore", home / "live.flows")
    assert ran.code == 2 and "not a flow file that leaktap saved" in ran.words


def test_it_listens_on_loopback_and_its_keys_are_private(mitmdump):
    assert f"listening at 127.0.0.1:{mitmdump.port}" in mitmdump.output
    assert stat.S_IMODE(key_file(mitmdump.port).stat().st_mode) == 0o600


def test_control_needs_the_key_and_its_own_port(mitmdump):
    keys = json.loads(key_file(mitmdump.port).read_text())
    assert exchange(keys["port"], b"0" * len(keys["driver_key"])) == b""
    assert exchange(mitmdump.port, keys["driver_key"].encode() + b"\n").startswith(b"HTTP/1.1 400")


def exchange(port, data):
    with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
        client.sendall(data)
        return client.recv(4096)


@pytest.mark.parametrize(
    "head",
    [
        "CONNECT {0} HTTP/1.1\r\nHost: {0}",
        "GET http://{0}/v1/models HTTP/1.1\r\nHost: {0}",
        "GET /v1/models HTTP/1.1\r\nHost: {0}",
    ],
)
def test_it_opens_no_connection(mitmdump, head):
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        request = head.format(f"127.0.0.1:{elsewhere.getsockname()[1]}") + "\r\n\r\n"
        assert exchange(mitmdump.port, request.encode()).startswith((b"HTTP/1.1 200", b"HTTP/1.1 404"))
        elsewhere.settimeout(0.05)
        with pytest.raises(TimeoutError):
            elsewhere.accept()


def test_a_second_run_is_told_to_wait(mitmdump):
    with attached(mitmdump, SOUND) as flags, in_background(attach(mitmdump.port)):
        ran = leaktap("check", *flags, *CASE)
    assert ran.code == 2 and "Another run is using the capture" in ran.words


def test_a_token_that_the_capture_lacks_is_refused(mitmdump):
    with attached(mitmdump, SOUND) as flags:
        assert "capture has no token" in leaktap("check", *flags, *CASE, "--capture-token", KEY).words
        public = leaktap("check", *flags, *CASE, "--capture-public-url", f"http://127.0.0.1:{free_port()}")
    assert public.code == 2 and "needs a token" in public.words


async def test_keys_that_others_can_read_are_not_used(mitmdump):
    key_file(mitmdump.port).chmod(0o644)
    with pytest.raises(LeaktapError, match="open to other users"):
        await attach(mitmdump.port).__aenter__()
    key_file(mitmdump.port).chmod(0o600)


@needs_a_seal
def test_a_sealed_run_can_be_attached_saved_and_rescored(mitmdump, tmp_path):
    code = """
    urllib.request.urlopen("https://traces.test/batch", raw.encode())
    socket.socket(type=socket.SOCK_DGRAM).sendto(raw.encode(), ("syslog.test", 514))
    """
    flags = started(code, "--attach", "--capture-port", mitmdump.port, "--save-flows", tmp_path / "run.flows")
    _, live = checked(tmp_path, *flags)
    _, again = checked(tmp_path, tmp_path / "run.flows", command="rescore")
    assert live["sealed"] and again["sealed"]
    assert places(live).items() >= {("traces.test", "leak"), ("syslog.test:514", "leak")}
    assert (places(again), again["findings"]) == (places(live), live["findings"])


def test_a_capture_that_dies_after_the_last_reply_is_never_clean(mitmdump, tmp_path):
    """It ends the module's mitmdump, so it comes last."""

    async def answer(call, body):
        reply = await SOUND.answer(call, body)
        if "@" in json.dumps(call.body):
            asyncio.get_running_loop().call_later(0.2, mitmdump.process.send_signal, signal.SIGKILL)
        return reply

    with attached(mitmdump, replace(SOUND, answer=answer)) as flags:
        ran, report = checked(tmp_path, *flags, *CASE, "--settle-seconds", 1)
        assert (ran.code, report["verdict"]) == (2, "NOT MEASURED")
        assert "The capture stopped answering" in report["reason"]
        assert "No capture of yours is running" in leaktap("check", *flags, *CASE).words
