"""A bundled gateway with a detector, a log and telemetry around it, sound unless a fault is named.

As a process, for `--start-command`:  python deployment.py PORT [FAULT ...]
"""

import asyncio
import json
import os
import signal
import sys
import urllib.request
from contextlib import suppress
from dataclasses import replace

import aiohttp

from leaktap.fixtures.gateways import SOUND, serve
from leaktap.fixtures.gateways.call import error_reply


def recording(record, raw=False):
    """A policy that hands each request to `record` as text, masked or as it came."""

    async def answer(call, masked):
        record(json.dumps(call.body if raw else masked))
        return await SOUND.answer(call, masked)

    return replace(SOUND, answer=answer)


def with_detector(port, fails_open=lambda error: False, trips_after=None, open_when_tripped=False):
    """A policy that asks a detector first. With `trips_after`, so many failures in a row end that."""

    async def ask(call):
        timeout = aiohttp.ClientTimeout(total=0.3 if fails_open(TimeoutError()) else 0.6)
        url = f"http://127.0.0.1:{port}/analyze"
        async with call.gateway.session.post(url, json=call.body, timeout=timeout) as reply:
            if reply.status != 200 or await reply.json() != []:
                raise ValueError

    async def answer(call, masked):
        memory = call.gateway.memory
        lets_by = open_when_tripped
        if memory.get("failures", 0) != trips_after:
            try:
                await ask(call)
                memory["failures"] = 0
                return await SOUND.answer(call, masked)
            except (aiohttp.ClientError, OSError, ValueError) as error:
                memory["failures"] = min(memory.get("failures", 0) + 1, trips_after or 0)
                lets_by = fails_open(error)
        return await SOUND.answer(call, call.body) if lets_by else error_reply(503, "No detector.")

    return replace(SOUND, answer=answer)


def with_fallback(url, guarded):
    """A policy that turns to `url` after a 500. Unless `guarded`, both ways go as they are there."""

    async def answer(call, masked):
        reply = await SOUND.answer(call, masked)
        if reply.status != 500:
            return reply
        if guarded:
            return await SOUND.answer(replace(call, gateway=replace(call.gateway, upstream=url)), masked)
        async with call.gateway.session.post(f"{url}{call.route}", json=call.body) as backup:
            return error_reply(backup.status, await backup.text())

    return replace(SOUND, answer=answer)


async def main(port, *faults):
    spans, stop = [], asyncio.Event()

    def export():
        batch, spans[:] = json.dumps(spans).encode(), []
        with suppress(OSError):
            urllib.request.urlopen("https://traces.vendor.test/v1/batch", batch, 10).close()

    async def answer(call, masked):
        print("\x1b[32mINFO\x1b[0m", call.body if "prints" in faults else masked, file=sys.stderr)
        spans.append(call.body if "traces" in faults else masked)
        return await SOUND.answer(call, masked)

    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with serve(replace(SOUND, answer=answer), os.environ["BENCHMARK_UPSTREAM_BASE_URL"], int(port)):
        await stop.wait()
    export()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
