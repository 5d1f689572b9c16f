"""Every use of mitmproxy's unpublished API, which is alike in versions 11 and 12."""

import asyncio
import socket
import warnings
from contextlib import suppress
from typing import Any, Protocol

from mitmproxy import connection, http
from mitmproxy.options import Options
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.layers.http._hooks import (
    HttpErrorHook,
    HttpRequestHeadersHook,
    HttpRequestHook,
    HttpResponseHeadersHook,
    HttpResponseHook,
)
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler
from mitmproxy.proxy.mode_specs import ProxyMode

from leaktap.spec.errors import LeaktapError
from leaktap.spec.limits import MAX_BODY_BYTES

# Libraries that the stock addons import warn of their own deprecations, which a user's tests may make fatal.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from mitmproxy.master import Master

__all__ = [
    "CaptureLayer",
    "Listener",
    "Master",
    "abandon_wildcard_bind",
    "listen_as_configured",
    "planned_hosts",
]

_BACKLOG = 2048
_READ_SIZE = 1 << 16
_HOOKS: dict[str, Any] = {
    "requestheaders": HttpRequestHeadersHook,
    "request": HttpRequestHook,
    "responseheaders": HttpResponseHeadersHook,
    "response": HttpResponseHook,
    "error": HttpErrorHook,
}


def planned_hosts(options: Options) -> list[str]:
    """The hosts that a stock mitmproxy will listen on."""
    modes = [ProxyMode.parse(spec) for spec in options.mode]
    if any(mode.type_name != "regular" for mode in modes):
        raise LeaktapError("The capture answers every request itself.", "Start it without --mode.")
    return [mode.listen_host(options.listen_host) for mode in modes]


def abandon_wildcard_bind(master: Master) -> None:
    """mitmproxy 12 sets about listening on every address just before it loads a script.

    It is then still looking the address up, so stopping it here means that it never binds.
    """
    servers = master.addons.get("proxyserver").servers  # type: ignore[no-untyped-call]
    if len(servers) and not any(
        server.is_running or server.mode.listen_host(master.options.listen_host) for server in servers
    ):
        for task in asyncio.all_tasks():
            if task.get_name().startswith("setup_servers"):
                task.cancel()
                servers._instances = {}


async def listen_as_configured(master: Master, afresh: bool) -> tuple[str, int] | None:
    """Where a stock mitmproxy listens. It takes up a changed host or port only when started `afresh`."""
    proxy = master.addons.get("proxyserver")  # type: ignore[no-untyped-call]
    if afresh:
        await proxy.servers.update([])
    await proxy.setup_servers()
    addresses = proxy.listen_addrs()
    return addresses[0][:2] if addresses else None


class Receiver(Protocol):
    def received(self, data: bytes) -> None: ...

    def ended(self) -> None: ...


class CaptureLayer(layer.Layer):
    """A client connection's only layer. It has no child and no command that could reach a server.

    It reads the socket, writes to it and fires hooks directly. mitmproxy's own loop stops reading
    once a write fails, and its hooks would stall the other streams of an HTTP/2 connection.
    """

    receiver: Receiver

    def __init__(self, master: Master, client: connection.Client) -> None:
        self._handler: Any = master.addons.get("proxyserver").connections[client.id]  # type: ignore[no-untyped-call]
        self._addons = master.addons
        self._io = self._handler.transports[client]
        super().__init__(self._handler.layer.context)
        self._handler.layer = self
        # mitmproxy is left an empty stream, whose end tells it that the connection is over.
        self._reader: asyncio.StreamReader = self._io.reader
        self._io.reader = asyncio.StreamReader()
        self._listening = asyncio.Task(self._listen())
        with suppress(OSError):
            self._io.writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.ConnectionClosed):
            self.close()
            yield commands.CloseConnection(event.connection)

    async def _listen(self) -> None:
        """Give the receiver every byte that arrives, also those just before a reset."""
        while not self._reader.at_eof():
            try:
                data = await self._reader.read(_READ_SIZE)
            except OSError:
                # A stream raises its error ahead of the bytes that it still holds.
                self._reader.set_exception(None)  # type: ignore[arg-type]
                self._reader.feed_eof()
                continue
            if data:
                self._handler.timeout_watchdog.register_activity()
                self.receiver.received(data)
        self.receiver.ended()

    @property
    def has_flow_addons(self) -> bool:
        """Whether any addon takes flows. In a bare master, none does unless it was added."""
        return any(hasattr(addon, hook) for addon in self._addons.lookup.values() for hook in _HOOKS)

    @property
    def writable(self) -> bool:
        return not self._io.writer.is_closing()

    def send(self, data: bytes) -> None:
        """Write without waiting. A client that leaves too much untaken is dropped."""
        if data and self.writable:
            untaken = self._io.writer.transport.get_write_buffer_size()
            self._io.writer.write(data)
            if not self.writable or untaken > MAX_BODY_BYTES:
                self._empty_socket()
                self.abort()

    def _empty_socket(self) -> None:
        """When a write fails, asyncio closes the socket without reading what has already arrived."""
        with suppress(OSError), self._io.writer.get_extra_info("socket").dup() as copy:
            while data := copy.recv(_READ_SIZE):
                self._reader.feed_data(data)

    def stop_sending(self) -> None:
        with suppress(OSError):
            self._io.writer.write_eof()

    def close(self) -> None:
        self._io.writer.close()
        self._reader.feed_eof()
        self._io.reader.feed_eof()

    def abort(self) -> None:
        """Close without waiting for the client to take what was sent."""
        transport = self._io.writer.transport
        if not transport.is_closing() or transport.get_write_buffer_size():
            transport.abort()
        self.close()

    async def closed(self) -> None:
        await self._listening
        with suppress(OSError):
            await self._io.writer.wait_closed()

    async def fire(self, hook: str, flow: http.HTTPFlow) -> None:
        await self._handler.handle_hook(_HOOKS[hook](flow))


class Listener:
    """Stands in for mitmproxy's `proxyserver` addon in a bare master.

    That one only logs a failure to bind, and hands connections to whichever master was made last.
    """

    name = "proxyserver"

    def __init__(self, *addons: object) -> None:
        self.master = Master(Options())
        self.master._legacy_log_events.uninstall()
        self.master.addons.add(self, *addons)  # type: ignore[no-untyped-call]
        self.connections: dict[str, Any] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._mode = ProxyMode.parse("regular")

    async def listen(self, host: str, port: int) -> int:
        self._server = await asyncio.start_server(self._accept, host, port, backlog=_BACKLOG)
        await self.master.running()
        return int(self._server.sockets[0].getsockname()[1])

    async def close(self) -> None:
        self._server.close()
        await self.master.done()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not self._server.is_serving():
            writer.transport.abort()
            return
        task = asyncio.create_task(self._handle(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        handler = ProxyConnectionHandler(self.master, reader, writer, self.master.options, self._mode)  # type: ignore[no-untyped-call]
        self.connections[handler.client.id] = handler
        try:
            await handler.handle_client()
        finally:
            del self.connections[handler.client.id]
