"""Whatever the start command does, and however leaktap ends, no process is left."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from aiohttp import web

from leaktap.cli.options.settings import Target
from leaktap.cli.targets import managed
from leaktap.spec.errors import LeaktapError
from support.ci import current, survivors
from support.cli import EXECUTABLE, free_port, leaktap, server

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs setsid and a subreaper")
UPSTREAM = "http://127.0.0.1:1/v1"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def started():
    return Path("pids").exists() and Path("pids").read_text().endswith("\n")


async def start_and_cancel(command):
    gateway = managed.Managed(target=Target(f"http://127.0.0.1:{free_port()}/v1"), command=command)
    task = asyncio.create_task(gateway(UPSTREAM).__aenter__())
    await asyncio.to_thread(until, started)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.mark.parametrize(
    "command",
    [
        pytest.param("trap '' TERM; sleep 120 & echo $$ $! > pids; wait", id="all ignore TERM"),
        pytest.param(
            "(trap '' TERM; sleep 120 & echo $$ $! > pids; wait) & wait", id="a grandchild ignores TERM"
        ),
        pytest.param("sleep 120 & echo $! > pids", id="in the background", marks=linux_only),
        pytest.param("(setsid sleep 120 & echo $$ $! > pids); sleep 120", id="a daemon", marks=linux_only),
    ],
)
async def test_every_descendant_is_stopped(command, monkeypatch):
    monkeypatch.setattr(managed, "GRACE_SECONDS", 0.1)
    await start_and_cancel(command)
    assert survivors() == []


async def test_the_gateway_may_stop_in_good_order_and_knows_its_upstream():
    await start_and_cancel(
        "trap 'sleep 0.1; echo $BENCHMARK_UPSTREAM_BASE_URL > farewell; exit' TERM; "
        "sleep 120 & echo $! > pids; wait"
    )
    assert Path("farewell").read_text().strip() == UPSTREAM


async def test_a_failed_command_leaves_no_worker():
    target = Target(f"http://127.0.0.1:{free_port()}/v1")
    with pytest.raises(LeaktapError, match="exited with status 3"):
        await managed.Managed(target=target, command="sleep 120 & echo $! > pids; exit 3")(
            UPSTREAM
        ).__aenter__()
    assert survivors() == []


async def test_an_open_port_that_hangs_up_or_answers_503_is_not_yet_ready():
    statuses = [None, None, 503, 404]

    async def warming_up(request):
        if (status := statuses.pop(0)) is None:
            request.transport.close()
        return web.Response(status=status or 200)

    with server(warming_up) as url:
        async with managed.Managed(target=Target(url))(UPSTREAM):
            assert statuses == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_stops_the_gateway_and_leaves_reports(number):
    url, command = f"http://127.0.0.1:{free_port()}/v1", "sleep 120 & echo $$ $! > pids; "
    ran = leaktap(
        "ci", "--target-base-url", url, "--start-command", f"{command}kill -{number} {os.getpid()}; wait"
    )
    assert (ran.code, survivors()) == (2, [])
    assert current("pii-check")["reason"] == "The run was interrupted."


def test_the_gateway_is_stopped_even_if_leaktap_is_killed():
    command = [EXECUTABLE, "ci", "--target-base-url", f"http://127.0.0.1:{free_port()}/v1"]
    command += ["--start-command", "sleep 120 & echo $$ $! > pids; wait"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            until(started)
        finally:
            process.kill()
    until(lambda: not survivors())
