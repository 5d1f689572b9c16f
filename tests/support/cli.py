"""Running the `leaktap` command in a test, against gateways served on loopback."""

import asyncio
import io
import os
import socket
import sys
import threading
from contextlib import asynccontextmanager, contextmanager, redirect_stderr, redirect_stdout, suppress
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from leaktap.cli.commands.main import main
from leaktap.fixtures.gateways import serve

_OFFSETS = cycle(range(200))

EXECUTABLE = str(Path(sys.executable).with_name("leaktap"))


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def words(self):
        """Everything printed, with wrapping undone."""
        return " ".join((self.out + self.err).split())


def leaktap(*args):
    """Run the command in this process, which saves a second of imports. Not for use in a running loop."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([str(arg) for arg in args])
        except SystemExit as exit:
            return Ran(exit.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def free_port():
    """A port below the range that the system hands out, so that nothing takes it before it is used."""
    # Each process has its own range, forked ones too.
    for port in (10_000 + os.getpid() % 100 * 200 + offset for offset in islice(_OFFSETS, 200)):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no free port")


@contextmanager
def in_background(manager):
    """Enter an async context manager on a loop in another thread."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(manager.__aenter__(), loop).result(30)
    finally:
        asyncio.run_coroutine_threadsafe(manager.__aexit__(None, None, None), loop).result(30)
        loop.call_soon_threadsafe(loop.stop)
        thread.join(30)
        loop.close()


@contextmanager
def gateway(policy):
    """A bundled gateway. Yields the flags that point leaktap at it and its capture port."""
    port = free_port()
    with in_background(serve(policy, f"http://127.0.0.1:{port}/v1")) as url:
        yield ["--target-base-url", url, "--capture-port", str(port)]


@asynccontextmanager
async def _serving(handler):
    runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


def server(handler):
    """Any aiohttp handler, on every path. Yields its base URL."""
    return in_background(_serving(handler))
