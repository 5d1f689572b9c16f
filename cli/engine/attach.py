"""A capture in another process, driven over its control channel."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from leaktap.addon.flows.leg import Leg
from leaktap.addon.stock import protocol
from leaktap.addon.stock.protocol import ControlCall, Keys, Welcome
from leaktap.spec import VERSION
from leaktap.spec.case import Script
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Exchange, Problem
from leaktap.spec.values import Value

LOST = Problem(
    "The capture stopped answering during the run.", "See mitmproxy's log, start it again, and rerun."
)
PATIENCE = 30.0
"""Seconds that one call may take."""

_LEGS_A_CALL = 200


class AttachedCapture:
    """A `leaktap.spec.capture.Capture`.

    Once it is `lost`, only `arm` fails: nothing more is sent, but what was seen is still scored.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, welcome: Welcome) -> None:
        self.welcome = welcome
        self.url = welcome.url
        self.lost = False
        self._reader, self._writer = reader, writer
        self._turn = asyncio.Lock()
        self._drained: list[Exchange] = []

    async def arm(self, scripts: Mapping[str, Script], fallback: str | None = None) -> None:
        await self._call("arm", scripts, fallback)
        if self.lost:
            raise LeaktapError(LOST.cause, LOST.fix)

    async def disarm(self, markers: Iterable[str]) -> None:
        await self._call("disarm", list(markers))

    async def drain(self, final: bool = False) -> list[Exchange]:
        await self._call("drain", final)
        drained, self._drained = self._drained, []
        return drained

    async def watch(self, values: Iterable[Value]) -> None:
        await self._call("watch", list(values))

    async def dropped(self) -> int:
        return int(await self._call("dropped") or 0)

    async def intercept(self) -> str:
        return str(await self._call("intercept") or "")

    async def serve_sources(self, bodies: Mapping[str, str]) -> None:
        await self._call("serve_sources", bodies)

    async def show(self, legs: Sequence[Leg]) -> None:
        for start in range(0, len(legs), _LEGS_A_CALL):
            await self._call("show", legs[start : start + _LEGS_A_CALL])

    async def _call(self, method: str, *arguments: Any) -> int | str | None:
        """Ctrl-C does not cut a call short, which would lose the exchanges on their way here."""
        return await asyncio.shield(self._exchange(ControlCall(method, arguments)))

    async def _exchange(self, call: ControlCall) -> int | str | None:
        kind: Any = list[Exchange] | int | str | None
        async with self._turn:
            if self.lost:
                return None
            try:
                async with asyncio.timeout(PATIENCE):
                    await protocol.send(self._writer, call)
                    result: list[Exchange] | int | str | None = await protocol.receive(self._reader, kind)
            except (OSError, EOFError, ValueError):
                self.lost = True
                return None
        if isinstance(result, list):
            self._drained += result
            return None
        return result


@asynccontextmanager
async def attach(port: int) -> AsyncIterator[AttachedCapture]:
    absent = LeaktapError(
        f"No capture of yours is running on port {port}.",
        f'Start one with `mitmdump -s "$(leaktap addon-path)" -p {port}`, or drop --attach.',
    )
    try:
        keys = protocol.read_keys(protocol.key_file(port))
        reader, writer = await asyncio.open_connection(protocol.HOST, keys.port)
    except (OSError, ValueError, OverflowError):
        raise absent from None
    try:
        try:
            welcome = await asyncio.wait_for(_greet(reader, writer, keys), PATIENCE)
        except (OSError, EOFError, ValueError):
            raise absent from None
        if welcome.busy:
            raise LeaktapError(f"Another run is using the capture on port {port}.", "Wait for it to end.")
        yield AttachedCapture(reader, writer, welcome)
    finally:
        writer.transport.abort()


async def _greet(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, keys: Keys) -> Welcome:
    writer.write(keys.driver_key.encode())
    expected = keys.capture_key.encode()
    if not hmac.compare_digest(await reader.readexactly(len(expected)), expected):
        raise ValueError("The key file is stale, and another program has its port.")
    if keys.version != VERSION:
        raise LeaktapError(
            f"The running capture is leaktap {keys.version}, and this is {VERSION}.", "Start it again."
        )
    return await protocol.receive(reader, Welcome)
