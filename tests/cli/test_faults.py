"""Under a cap on memory and time, each fault ends with a true verdict and leaves nothing behind."""

import asyncio
import gzip
import json
import resource
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from itertools import count

import pytest
from aiohttp import web

from leaktap.spec import sse
from support.cli import EXECUTABLE, free_port, server

MEMORY_CAP = 2 << 30
TIME_CAP = 60
FEW = ["--only", "stream/chat/*", "--skip", "*/paced", "--settle-seconds", "0"]
HEALTHY_REQUESTS = 3


def post(port, body, headers=""):
    """One raw request to the capture. Returns the whole raw reply."""
    head = f"POST /v1/chat/completions HTTP/1.0\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
    with socket.create_connection(("127.0.0.1", port), 30) as sock:
        sock.sendall(head.encode() + body)
        return b"".join(iter(lambda: sock.recv(1 << 16), b""))


@contextmanager
def faulty(fault):
    """A pass-through that works for a few requests, and then hands each to `fault(request, port)`.

    A fault that returns nothing lets the request pass. Yields the flags for leaktap, and the port.
    """
    port, numbers = free_port(), count(1)

    async def handler(request):
        body = await request.read()
        if next(numbers) > HEALTHY_REQUESTS and (response := await fault(request, port)) is not None:
            return response
        head, _, reply = (await asyncio.to_thread(post, port, body)).partition(b"\r\n\r\n")
        kind = "text/event-stream" if b"event-stream" in head else "application/json"
        return web.Response(body=reply, content_type=kind)

    with server(handler) as url:
        yield ["--target-base-url", url, "--capture-port", str(port)], port


def start(flags, folder, file_size=resource.RLIM_INFINITY):
    command = [EXECUTABLE, "check", *flags, "--json-out", "report.json"]
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if hasattr(resource, "prlimit"):
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (file_size, file_size))
    return process


def finish(process, port, folder):
    """The exit code, the words printed and the report, once nothing is seen to be left over."""
    try:
        words = " ".join(process.communicate(timeout=TIME_CAP)[0].split())
    finally:
        process.kill()
    assert "Traceback" not in words
    socket.create_server(("127.0.0.1", port)).close()
    left = [path.name for path in folder.iterdir() if path.name != "flows"]
    assert left in ([], ["report.json"])
    return process.returncode, words, json.loads((folder / "report.json").read_text()) if left else None


def run(fault, folder, *flags):
    with faulty(fault) as (target, port):
        return finish(start([*target, *FEW, *flags], folder), port, folder)


async def hangs(request, port):
    await asyncio.sleep(TIME_CAP)


async def resets(request, port):
    request.transport.abort()
    return web.Response()


async def forever(request, piece, pause):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    async with asyncio.timeout(TIME_CAP):
        while True:
            await response.write(piece)
            await asyncio.sleep(pause)


async def drips(request, port):
    return await forever(request, b":", 0.05)


async def streams_without_end(request, port):
    delta = {"choices": [{"index": 0, "delta": {"content": "more " * 2000}}]}
    return await forever(request, sse.Event(json.dumps(delta)).encode() * 20, 0)


def sends_upstream_once(body, headers=""):
    once = iter([True])

    async def fault(request, port):
        if next(once, False):
            await asyncio.to_thread(post, port, body(), headers)

    return fault


def bomb():
    return gzip.compress(bytes(1 << 24), 9) * 256


@pytest.mark.parametrize(
    ("fault", "flags", "cause"),
    [
        (hangs, ["--timeout-seconds", "0.7"], "deadline"),
        (drips, ["--timeout-seconds", "0.7"], "deadline"),
        (resets, [], "began to refuse even harmless requests"),
        (streams_without_end, [], "without end"),
        (sends_upstream_once(bomb, "Content-Encoding: gzip\r\n"), [], "could not be inspected"),
        (sends_upstream_once(lambda: b"[" * 10_000 + b"]" * 10_000), [], "could not be inspected"),
    ],
    ids=["hangs", "drips", "resets", "endless", "bomb", "deep-json"],
)
def test_a_misbehaving_gateway_is_not_measured(fault, flags, cause, tmp_path):
    code, words, report = run(fault, tmp_path, *flags)
    assert (code, report["verdict"]) == (2, "NOT MEASURED")
    assert cause in words


def test_a_gateway_that_dies_is_not_measured(tmp_path):
    dying = threading.Event()

    async def fault(request, port):
        dying.set()
        await asyncio.sleep(TIME_CAP)

    with faulty(fault) as (target, port):
        process = start([*target, *FEW], tmp_path)
        assert dying.wait(TIME_CAP)
    code, words, report = finish(process, port, tmp_path)
    assert (code, report["verdict"]) == (2, "NOT MEASURED")
    assert "stopped accepting connections" in words


def test_a_thousand_idle_connections_change_nothing(tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    with ExitStack() as stack:
        idle = []

        async def fault(request, port):
            while len(idle) < 1000:
                idle.append(stack.enter_context(socket.create_connection(("127.0.0.1", port), 30)))

        code, _, report = run(fault, tmp_path)
    assert (len(idle), code, report["verdict"]) == (1000, 0, "CLEAN")


@pytest.fixture
def _without_nohup():
    """leaktap keeps ignoring SIGHUP if its parent does, and the tests may run under nohup."""
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.usefixtures("_without_nohup")
@pytest.mark.parametrize(
    ("number", "only", "verdict"),
    [
        (signal.SIGINT, "stream", "NOT MEASURED"),
        (signal.SIGTERM, "request", "LEAK"),
        (signal.SIGHUP, "request", "LEAK"),
    ],
)
def test_a_signal_frees_the_port_and_reports_what_was_measured(number, only, verdict, tmp_path):
    stuck = threading.Event()

    async def fault(request, port):
        stuck.set()
        await asyncio.sleep(TIME_CAP)

    with faulty(fault) as (target, port):
        process = start(
            [*target, "--only", f"{only}/chat/*", "--concurrency", "1", "--save-flows", tmp_path / "flows"],
            tmp_path,
        )
        assert stuck.wait(TIME_CAP)
        process.send_signal(number)
        code, words, report = finish(process, port, tmp_path)
    assert (report["verdict"], code) == (verdict, 1 if verdict == "LEAK" else 2)
    assert "interrupted" in words
    assert 0 < report["counts"]["not_measured"] < report["counts"]["total"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_keeps_the_old_report_and_still_shows_the_verdict(tmp_path):
    (tmp_path / "report.json").write_text('{"from": "before"}')
    port = free_port()
    flags = [
        "--target-base-url",
        "capture://self",
        "--capture-port",
        str(port),
        "--only",
        "request/chat/user/*",
    ]
    # A cap on file size fails a write part-way, as a full disk does.
    code, words, report = finish(start(flags, tmp_path, file_size=1000), port, tmp_path)
    assert (code, report) == (2, {"from": "before"})
    assert "LEAK" in words
    assert "Cannot write report.json" in words
