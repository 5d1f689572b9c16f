"""The capture's end of the control channel. It serves one driver at a time."""

import asyncio
import hmac
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from leaktap.addon.capture import CaptureAddon
from leaktap.addon.flows.leg import Leg
from leaktap.addon.stock import protocol
from leaktap.addon.stock.protocol import ControlCall, Keys, Welcome
from leaktap.spec import VERSION
from leaktap.spec.case import Script
from leaktap.spec.errors import LeaktapError
from leaktap.spec.values import Value

_GREETING_SECONDS = 5


class Control:
    def __init__(
        self,
        capture: CaptureAddon,
        welcome: Callable[[], Welcome],
        show: Callable[[list[Leg]], Awaitable[None]],
    ) -> None:
        self._capture = capture
        self._welcome = welcome
        self._methods: dict[str, tuple[Callable[..., Awaitable[Any]], Any]] = {
            "arm": (capture.arm, tuple[dict[str, Script], str | None]),
            "disarm": (capture.disarm, tuple[list[str]]),
            "drain": (capture.drain, tuple[bool]),
            "watch": (capture.watch, tuple[list[Value]]),
            "dropped": (capture.dropped, tuple[()]),
            "intercept": (capture.intercept, tuple[()]),
            "serve_sources": (capture.serve_sources, tuple[dict[str, str]]),
            "show": (show, tuple[list[Leg]]),
        }
        self._driver: asyncio.StreamWriter | None = None
        self._server: asyncio.Server | None = None
        self._file: Path | None = None

    async def open(self, capture_port: int) -> None:
        self._server = await asyncio.start_server(self._serve, protocol.HOST, 0)
        self._keys = Keys(
            version=VERSION,
            port=self._server.sockets[0].getsockname()[1],
            driver_key=secrets.token_hex(32),
            capture_key=secrets.token_hex(32),
        )
        self._file = protocol.key_file(capture_port)
        protocol.write_keys(self._file, self._keys)

    def close(self) -> None:
        for end in (self._server, self._driver):
            if end:
                end.close()
        # A later capture with the same port number may have replaced the file.
        with suppress(OSError, ValueError, LeaktapError):
            if self._file and protocol.read_keys(self._file) == self._keys:
                self._file.unlink()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, EOFError, asyncio.CancelledError):
                expected = self._keys.driver_key.encode()
                offered = await asyncio.wait_for(reader.readexactly(len(expected)), _GREETING_SECONDS)
                if hmac.compare_digest(offered, expected):
                    writer.write(self._keys.capture_key.encode())
                    await self._obey(reader, writer)
        finally:
            writer.close()

    async def _obey(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._driver:
            await protocol.send(writer, msgspec.structs.replace(self._welcome(), busy=True))
            return
        self._driver = writer
        try:
            self._capture.reset()
            await protocol.send(writer, self._welcome())
            while True:
                call = await protocol.receive(reader, ControlCall)
                method, types = self._methods[call.method]
                await protocol.send(writer, await method(*msgspec.convert(call.arguments, types)))
        finally:
            self._driver = None
            self._capture.reset()
