"""The ports that sealed processes listen on. Each can be reached on the machine's loopback too."""

import socket
import threading
from contextlib import suppress

from leaktap.cli.targets.seal import pipes
from leaktap.cli.targets.seal.contacts import Listening, Tell, is_local
from leaktap.cli.targets.seal.namespace import Namespace

_LOOPBACK_FOR = {"0.0.0.0": ("127.0.0.1",), "::": ("127.0.0.1", "::1")}


class Ports:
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
            self._tell(Listening(port))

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
