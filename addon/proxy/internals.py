"""Every use of mitmproxy's unpublished API, which is alike in versions 11 and 12."""

import asyncio
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec, module_from_spec
from typing import Any, Protocol, TypeVar

from mitmproxy import connection, http
from mitmproxy.proxy.mode_specs import ProxyMode

from leaktap.addon.proxy.postponed import postponing
from leaktap.spec.errors import LeaktapError

__all__ = [
    "CaptureLayer",
    "Listener",
    "Master",
    "abandon_wildcard_bind",
    "listen_as_configured",
    "new_message",
    "planned_hosts",
]


@contextmanager
def _without_stock_addons() -> Iterator[None]:
    """The master imports one stock addon, and their package's `__init__` then imports all the others."""
    package = "mitmproxy.addons"
    spec = None if package in sys.modules else find_spec(package)
    if spec:
        sys.modules[package] = module_from_spec(spec)
    try:
        yield
    finally:
        for name in [name for name in sys.modules if spec and name.startswith(package)]:
            del sys.modules[name]


_UNUSED = {
    "mitmproxy.proxy.layers": [],
    "mitmproxy.proxy.layers.http": ["HTTPMode"],
    "mitmproxy.command_lexer": ["unquote"],
    "pyparsing": [],
    "ruamel": [],
    "ruamel.yaml": [],
}
"""The stock layers (QUIC above all), the command parser and YAML, which are slow to import."""

with postponing(_UNUSED), _without_stock_addons():
    from mitmproxy.master import Master
    from mitmproxy.options import Options
    from mitmproxy.proxy import events, layer
    from mitmproxy.proxy.layers.http._hooks import (
        HttpErrorHook,
        HttpRequestHeadersHook,
        HttpRequestHook,
        HttpResponseHeadersHook,
        HttpResponseHook,
    )
    from mitmproxy.proxy.mode_servers import ProxyConnectionHandler

M = TypeVar("M", http.Request, http.Response)

_BACKLOG = 2048
_READ_SIZE = 1 << 16
_HOOKS: dict[str, Any] = {
    "requestheaders": HttpRequestHeadersHook,
    "request": HttpRequestHook,
    "responseheaders": HttpResponseHeadersHook,
    "response": HttpResponseHook,
    "error": HttpErrorHook,
}


def new_message(kind: type[M], **fields: object) -> M:
    """A request or response, without the run-time type checks that cost more than parsing the request."""
    message = object.__new__(kind)
    data: Any = object.__new__(http.RequestData if kind is http.Request else http.ResponseData)
    data.__dict__ = fields
    message.data = data
    return message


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

    It writes to the socket and fires hooks directly. As commands, each hook and each pause would
    cost a task of its own, and would stall the other streams of an HTTP/2 connection.
    """

    receiver: Receiver

    def __init__(self, master: Master, client: connection.Client) -> None:
        self._handler: Any = master.addons.get("proxyserver").connections[client.id]  # type: ignore[no-untyped-call]
        self._io = self._handler.transports[client]
        super().__init__(self._handler.layer.context)
        self._handler.layer = self
        with suppress(OSError):
            self._io.writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.DataReceived):
            self.receiver.received(event.data)
        elif isinstance(event, events.ConnectionClosed):
            self.receiver.ended()
        yield from ()

    @property
    def writable(self) -> bool:
        return not self._io.writer.is_closing()

    def unread(self) -> bytes:
        """Take the bytes that asyncio holds for mitmproxy, and after a reset would never hand over.

        If there are any, mitmproxy may take their absence for the end of the client's input.
        """
        data = bytes(self._io.reader._buffer)
        self._io.reader._buffer.clear()
        self._io.reader._maybe_resume_transport()
        return data

    def send(self, data: bytes) -> None:
        if data and self.writable:
            self._io.writer.write(data)
            if not self.writable:
                self._empty_socket()

    def _empty_socket(self) -> None:
        """When a write fails, asyncio closes the socket without reading what has already arrived."""
        with suppress(OSError), self._io.writer.get_extra_info("socket").dup() as copy:
            while data := copy.recv(_READ_SIZE):
                self._io.reader._buffer += data

    def stop_sending(self) -> None:
        with suppress(OSError):
            self._io.writer.write_eof()

    def close(self) -> None:
        self._io.writer.close()
        if self._io.handler and self.context.client in self._handler.transports:
            self._handler.close_connection(self.context.client)

    def abort(self) -> None:
        """Close without waiting for the client to take what was sent."""
        transport = self._io.writer.transport
        if not transport.is_closing() or transport.get_write_buffer_size():
            transport.abort()
        self.close()

    async def closed(self) -> None:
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
