"""The mitmproxy addon: it takes over every client connection, and lets none go further."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any

from mitmproxy.addonmanager import Loader
from mitmproxy.connection import Client

from leaktap.addon.provider import Provider
from leaktap.addon.proxy.authority import Authority
from leaktap.addon.proxy.connection import Connection
from leaktap.addon.proxy.hosts import Interception
from leaktap.addon.proxy.internals import CaptureLayer
from leaktap.addon.proxy.ledger import Ledger
from leaktap.addon.proxy.tokens import TokenFilter
from leaktap.spec.case import Script
from leaktap.spec.observation import Exchange
from leaktap.spec.values import Value

_TURNS_TO_READ = 8
"""Turns of the event loop that take a connection from the kernel's queue to its first bytes."""


class CaptureAddon:
    name = "leaktap"

    def __init__(self) -> None:
        self.provider = Provider()
        self.authority = Authority()
        self.tokens = TokenFilter()
        self._ledger = Ledger()
        self._connections: dict[str, Connection] = {}
        self._interception = Interception()
        self._stopped = False

    async def arm(self, scripts: Mapping[str, Script], fallback: str | None = None) -> None:
        self.provider.arm(scripts, fallback)

    async def disarm(self, markers: Iterable[str]) -> None:
        self.provider.disarm(markers)

    async def drain(self, final: bool = False) -> list[Exchange]:
        if final:
            for _ in range(_TURNS_TO_READ):
                await asyncio.sleep(0)
            for connection in self._connections.values():
                connection.flush()
        return self._ledger.drain(final)

    async def watch(self, values: Iterable[Value]) -> None:
        self.tokens.watch(values)

    async def dropped(self) -> int:
        return self.tokens.dropped

    async def intercept(self) -> str:
        self._interception.on = True
        return self.authority.pem

    async def serve_sources(self, bodies: Mapping[str, str]) -> None:
        self._interception.sources = bodies

    def reset(self) -> None:
        """Forget all that an earlier run left behind."""
        self.provider.reset()
        self._ledger.drain()
        self.tokens.watch(())
        self.tokens.dropped = 0
        self._interception.on, self._interception.sources = False, {}

    def load(self, loader: Loader) -> None:
        # `mitmproxy.ctx` names the newest master in the process, which need not be this one.
        self._master = loader.master

    def client_connected(self, client: Client) -> None:
        if client.error:
            return
        # Should anything below raise, mitmproxy drops the client instead of proxying for it.
        client.error = "The leaktap capture could not take this connection."
        if not self._stopped:
            layer = CaptureLayer(self._master, client)
            layer.receiver = connection = Connection(
                layer, self.provider, self._ledger, self.authority, self.tokens, self._interception
            )
            self._connections[client.id] = connection
            client.error = None

    async def client_disconnected(self, client: Client) -> None:
        if connection := self._connections.get(client.id):
            await connection.closed()
            del self._connections[client.id]

    def server_connect(self, data: Any) -> None:
        data.server.error = "The leaktap capture never opens a connection."

    def done(self) -> None:
        self._stopped = True
        for connection in self._connections.values():
            connection.abort()
