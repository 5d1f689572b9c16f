"""Carrying bytes between blocking sockets, with a thread for each direction."""

import re
import socket
import struct
import threading
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote, urlsplit

READ_BYTES = 1 << 16
CONNECT_SECONDS = 10.0

_BACKLOG = 4096


def start(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def listen(host: str, port: int) -> socket.socket:
    """Without a `host`, on every address of both families."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=both)


def connect(host: str, port: int) -> socket.socket:
    link = socket.create_connection((host, port), CONNECT_SECONDS)
    link.settimeout(None)
    return link


def tunnel_request(proxy: str, destination: str) -> bytes:
    """What asks an HTTP proxy, whose URL may hold a login, for a tunnel to `HOST:PORT`."""
    via = urlsplit(proxy)
    head = f"CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n"
    if via.username is not None:
        login = unquote(f"{via.username}:{via.password or ''}")
        head += f"Proxy-Authorization: Basic {b64encode(login.encode()).decode()}\r\n"
    return f"{head}\r\n".encode()


def connect_through(proxy: str, destination: str) -> socket.socket:
    via = urlsplit(proxy)
    link = connect(via.hostname or "", via.port or 80)
    link.sendall(tunnel_request(proxy, destination))
    # What follows the proxy's answer belongs to the tunnel, so it is left unread.
    answer = b""
    while b"\r\n\r\n" not in answer and (seen := link.recv(4096, socket.MSG_PEEK)):
        head_so_far, end, _ = (answer + seen).partition(b"\r\n\r\n")
        answer += link.recv(len(head_so_far + end) - len(answer))
    if not re.match(rb"HTTP/\S+ 2", answer):
        link.close()
        raise ConnectionRefusedError
    return link


def relay(inner: socket.socket, outer: socket.socket, on_data: Callable[[bytes], None] | None = None) -> None:
    """Carry both directions to their end. `on_data` sees what the inner side sends, and then b""."""
    with inner, outer:
        for link in (inner, outer):
            with suppress(OSError):  # Only TCP has this option.
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = start(_pump, outer, inner, None)
        _pump(inner, outer, on_data)
        if on_data:
            on_data(b"")
        back.join()


def _pump(source: socket.socket, sink: socket.socket, on_data: Callable[[bytes], None] | None) -> None:
    with suppress(OSError):
        try:
            while data := source.recv(READ_BYTES):
                if on_data:
                    on_data(data)
                sink.sendall(data)
        except ConnectionResetError:
            # A reset is passed on as one, once the other direction has been woken and has ended too.
            sink.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            sink.shutdown(socket.SHUT_RD)
        else:
            sink.shutdown(socket.SHUT_WR)
