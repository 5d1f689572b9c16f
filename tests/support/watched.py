"""A sound gateway that also runs a line of Python for each request, for leaktap to start and watch.

As a process:  python watched.py PORT CODE.  The code has `raw` and `masked`, the request as JSON.
"""

import asyncio
import json
import os
import shlex
import signal
import sys
from dataclasses import replace
from textwrap import dedent

from leaktap.fixtures.gateways import SOUND, serve

KEY = "sk-provider-Zq81xk27Rt55mmAb"
_IMPORTS = "import base64, gzip, json, os, socket, sqlite3, subprocess, sys, threading, urllib.request\n"


def started(code, *flags):
    """The flags of a small check of a gateway that runs `code`."""
    from support.cli import free_port

    port = free_port()
    command = shlex.join([sys.executable, "-B", __file__, str(port), _IMPORTS + dedent(code)])
    target = ("--target-base-url", f"http://127.0.0.1:{port}/v1", "--capture-port", 0)
    small = ("--only", "request/chat/user/email/unstreamed", "--kinds", "email", "--settle-seconds", 0)
    wait = () if "--flush-seconds" in flags else ("--flush-seconds", 0)
    return [*target, "--start-command", command, *small, *wait, *flags]


def places(report):
    """Each place of the inventory, with its state."""
    return {place["where"]: place["state"] for row in report["exits"] for place in row["places"]}


async def main(port, code):
    stop, kept = asyncio.Event(), {}

    async def answer(call, masked):
        kept.update(raw=json.dumps(call.body), masked=json.dumps(masked), KEY=KEY)
        await asyncio.to_thread(exec, code, kept)
        call.gateway.session.headers["Authorization"] = f"Bearer {KEY}"
        return await SOUND.answer(call, masked)

    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with serve(replace(SOUND, answer=answer), os.environ["BENCHMARK_UPSTREAM_BASE_URL"], int(port)):
        await stop.wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
