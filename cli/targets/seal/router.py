"""Decides who answers each destination that a sealed process names, and reports what is sent there.

| Destination                          | Who answers                       |
|--------------------------------------|-----------------------------------|
| a socket of the seal's own processes | that socket, unwatched            |
| loopback, or another Unix socket     | the real service, through a relay |
| a trusted host                       | the real host, through a relay    |
| any other host, with HTTP or TLS     | the capture                       |
| UDP port 53                          | the seal's own DNS server         |
| anything else                        | nobody, but what is sent is read  |
"""

import errno
import os
import re
import select
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TypeVar

from leaktap.cli.targets.seal import pipes
from leaktap.cli.targets.seal.calls import FILE_CALLS, Call, pause_calls
from leaktap.cli.targets.seal.contacts import (
    Contact,
    Listening,
    Plan,
    Tell,
    Way,
    host_and_port,
    is_local,
    unix_name,
)
from leaktap.cli.targets.seal.datagrams import Datagrams
from leaktap.cli.targets.seal.names import Names
from leaktap.cli.targets.seal.namespace import Namespace
from leaktap.cli.targets.seal.writes import Writes

T = TypeVar("T")
Serve = Callable[[socket.socket], None]
"""Serves one connection from a sealed process, to its end."""

_HTTP_OR_TLS = re.compile(rb"\x16\x03|(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT|PRI) ")
_RESOLVERS = re.compile(r"/run/(nscd|avahi-daemon|systemd/resolve)/")
"""Sockets that look names up outside the seal. Without them, a program asks the seal's DNS server."""
_SYSTEM_SOCKETS = re.compile(r"/(userdb|sss|nslcd|winbindd?|dbus|uuidd)/")
"""The system's libraries try these by themselves, mostly to look users up."""
_WEB_PORTS = (80, 443)
_CATCH_PORT = 1
_SILENT_SECONDS, _DRAIN_SECONDS = 3.0, 1.0


class Router:
    def __init__(self, plan: Plan, tell: Tell) -> None:
        self.inside = Namespace(plan.covers)
        self._plan, self._tell = plan, tell
        self._names = Names()
        self._ports = Ports(self.inside, tell)
        self._datagrams = Datagrams(self.inside, self._names, plan, tell)
        self._writes = Writes(self.inside, tell)
        self._numbers = count(1)
        self._catching = threading.Lock()
        self._catcher = self.inside.run(partial(pipes.listen, "", _CATCH_PORT))
        self._connections: set[threading.Thread] = set()

    def launch(self, start: Callable[[], T]) -> T:
        """Start a process in the seal. The filter stays on its thread, which therefore does nothing else."""
        with ThreadPoolExecutor(1) as filtered:
            listener = self.inside.run(lambda: filtered.submit(pause_calls).result())
            pipes.start(self._answer_calls, listener)
            return filtered.submit(start).result()

    def drain(self) -> None:
        """The sealed processes have ended. Wait until what they sent last has been reported."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        for thread in self._connections.copy():
            thread.join(max(deadline - time.monotonic(), 0))
        self._datagrams.drain()

    def _answer_calls(self, listener: int) -> None:
        calls = select.poll()
        calls.register(listener, select.POLLIN)
        while calls.poll()[0][1] & select.POLLIN:
            with suppress(FileNotFoundError):  # The caller was interrupted, and will call again.
                call = Call(listener)
                if call.name == "connect":
                    pipes.start(self._connect, call)
                    continue
                with call.failing_on_error():
                    if call.name in FILE_CALLS:
                        self._writes.follow(call)
                    elif call.name == "listen":
                        self._listen(call)
                    else:
                        self._send(call)
                    call.resume()

    def _listen(self, call: Call) -> None:
        with call.socket() as caller:
            if caller.family in (socket.AF_INET, socket.AF_INET6):
                self._ports.publish(caller)
            elif caller.family == socket.AF_UNIX:
                self._tell(Listening(unix_name(os.fsdecode(caller.getsockname()))))

    def _send(self, call: Call) -> None:
        for destination, data in call.messages():
            if isinstance(destination, tuple):
                self._datagrams.expect(*destination)
            elif destination and (name := self._outside_name(call, destination)):
                self._tell(Contact(Way.RELAYED, unix_name(name), data=data))

    def _connect(self, call: Call) -> None:
        self._connections.add(threading.current_thread())
        with call.failing_on_error(), call.socket() as caller:
            destination = call.destination()
            if caller.family == socket.AF_VSOCK:
                self._tell(Contact(Way.UNSEEN, "vsock", unread="the seal refuses sockets of this kind"))
                call.finish(errno.ENETUNREACH)
            elif isinstance(destination, str) and (name := self._outside_name(call, destination)):
                self._connect_unix(call, caller, name)
            elif isinstance(destination, tuple) and caller.type != socket.SOCK_STREAM:
                self._datagrams.expect(*destination)
                call.resume()
            elif isinstance(destination, tuple) and not self._ports.has(*destination):
                self._connect_tcp(call, caller, *destination)
            else:
                call.resume()
        self._connections.discard(threading.current_thread())

    def _connect_tcp(self, call: Call, caller: socket.socket, address: str, port: int) -> None:
        serve = self._choose_server(address, port)
        if caller.family == socket.AF_INET6 and ":" not in address:
            address = f"::ffff:{address}"
        if inner := self._catch(call, caller, self._catcher, (address, _CATCH_PORT)):
            serve(inner)

    def _connect_unix(self, call: Call, caller: socket.socket, name: str) -> None:
        try:
            if caller.type == socket.SOCK_DGRAM:
                call.finish(caller.connect_ex(self._datagrams.stand_in(name)))
                return
            outer = socket.socket(socket.AF_UNIX, caller.type)
            outer.connect(name)
        except (FileNotFoundError, ConnectionRefusedError):
            if not _SYSTEM_SOCKETS.search(name):
                self._tell(Contact(Way.UNSEEN, unix_name(name)))
            raise
        with self.inside.socket(socket.AF_UNIX, caller.type) as catcher:
            catcher.bind("")
            catcher.listen()
            inner = self._catch(call, caller, catcher, catcher.getsockname())
        if inner:
            self._relay(outer, Contact(Way.RELAYED, unix_name(name)), inner)

    def _catch(
        self, call: Call, caller: socket.socket, catcher: socket.socket, at: tuple[str, int] | bytes
    ) -> socket.socket | None:
        """Connect the caller to one of the keeper's sockets instead, and return the keeper's end.

        The duplicate of the caller's socket is closed, or the connection would never end.
        """
        with caller, self._catching:
            with suppress(OSError):
                # A program may call again to learn whether its first call has succeeded.
                caller.getpeername()
                call.finish(0)
                return None
            if (error := caller.connect_ex(at)) not in (0, errno.EINPROGRESS):
                raise OSError(error, "")
            catcher.settimeout(pipes.CONNECT_SECONDS)
            inner, _ = catcher.accept()
        call.finish(error)
        return inner

    def _outside_name(self, call: Call, name: str) -> str:
        """A Unix socket's name as the keeper must write it. Empty if it belongs to a sealed process."""
        if _RESOLVERS.search(name):
            raise OSError(errno.ENOENT, "")
        full = name if name.startswith(("\0", "/")) else call.path(name)
        spellings = {unix_name(name), unix_name(full)}
        if not name.startswith("\0"):
            spellings |= {call.path(name), os.path.relpath(full, call.path("."))}
        return "" if spellings & self.inside.unix_names() else full

    def _choose_server(self, address: str, port: int) -> Serve:
        host = self._names.host_at(address)
        contact = Contact(Way.RELAYED, host_and_port(host, port), trusted=self._plan.trusts(host, port))
        if self._plan.is_own(host, port):
            return partial(pipes.relay, outer=pipes.connect(host, port))
        if self._plan.is_source(host, port):
            return partial(self._play_host, host, port, contact)
        if is_local(host):
            try:
                return partial(self._relay, pipes.connect(host, port), contact)
            except ConnectionRefusedError:
                self._tell(contact._replace(way=Way.UNSEEN))
                raise
        return partial(self._relay_trusted if contact.trusted else self._play_host, host, port, contact)

    def _relay(self, outer: socket.socket, contact: Contact, inner: socket.socket) -> None:
        pipes.relay(inner, outer, self._reporter(contact))

    def _relay_trusted(self, host: str, port: int, contact: Contact, inner: socket.socket) -> None:
        proxy = self._plan.proxy_to(host, port) if port in _WEB_PORTS else ""
        with inner:
            outer = pipes.connect_through(proxy, contact.where) if proxy else pipes.connect(host, port)
            self._relay(outer, contact, inner)

    def _play_host(self, host: str, port: int, contact: Contact, inner: socket.socket) -> None:
        with inner:
            # A web client may open a connection ahead of need. Other protocols wait for the server to speak.
            inner.settimeout(None if port in _WEB_PORTS else _SILENT_SECONDS)
            try:
                if not (first := inner.recv(16, socket.MSG_PEEK)):
                    return
            except TimeoutError:
                first = b""
            inner.settimeout(None)
            if _HTTP_OR_TLS.match(first):
                pipes.relay(inner, pipes.connect_through(self._plan.capture, contact.where))
                return
            report = self._reporter(contact._replace(way=Way.UNANSWERED))
            # A sender that wants an answer learns at once that none will come.
            with suppress(OSError):
                inner.shutdown(socket.SHUT_WR)
            while data := inner.recv(pipes.READ_BYTES):
                report(data)
            report(b"")

    def _reporter(self, contact: Contact) -> Callable[[bytes], None]:
        """Reports one connection's data. Empty data marks its start and its end."""
        contact = contact._replace(connection=next(self._numbers))
        self._tell(contact)
        return lambda data: self._tell(contact._replace(data=data))


_LOOPBACK_FOR = {"0.0.0.0": ("127.0.0.1",), "::": ("127.0.0.1", "::1")}


class Ports:
    """The ports that sealed processes listen on. Each can be reached on the machine's loopback too."""

    def __init__(self, inside: Namespace, tell: Tell) -> None:
        self._inside, self._tell = inside, tell
        self._ports: set[int] = set()
        self._published: set[tuple[str, int]] = set()
        self._lock = threading.Lock()

    def has(self, host: str, port: int) -> bool:
        return port in self._ports and is_local(host)

    def publish(self, server: socket.socket) -> None:
        """A sealed process is about to listen on this socket. Its own call then sets the queue's length."""
        with self._lock:
            server.listen()
            address, port = server.getsockname()[:2]
            self._ports.add(port)
            for host in _LOOPBACK_FOR.get(address, [address.removeprefix("::ffff:")]):
                if is_local(host) and (host, port) not in self._published:
                    with suppress(OSError):  # The port may be taken outside.
                        pipes.start(self._carry_in, pipes.listen(host, port), host, port)
                        self._published.add((host, port))
            self._tell(Listening(str(port)))

    def _carry_in(self, listener: socket.socket, host: str, port: int) -> None:
        """Once nothing listens inside, the port closes outside too, as it would without a seal."""
        while True:
            outer, _ = listener.accept()
            inner = self._inside.socket(listener.family, socket.SOCK_STREAM)
            with self._lock:
                if inner.connect_ex((host, port)):
                    self._published.remove((host, port))
                    for each in (listener, outer, inner):
                        each.close()
                    return
            pipes.start(pipes.relay, inner, outer)
