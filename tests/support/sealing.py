"""Running a program in a seal, and collecting all that is heard of it."""

import asyncio
import shlex
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent
from types import SimpleNamespace

import pytest

from leaktap.addon.server import serve
from leaktap.cli.options.groups import ExitSettings
from leaktap.cli.options.settings import Settings, Target
from leaktap.cli.targets.managed import Managed
from leaktap.cli.targets.seal.launch import Seal, machine_obstacle
from support.cli import free_port

_OBSTACLE = machine_obstacle()
needs_a_seal = pytest.mark.skipif(bool(_OBSTACLE), reason=_OBSTACLE.cause if _OBSTACLE else "")

# The program runs when the test asks for /run, so after the gateway counts as ready.
_SERVER = """
import http.server, subprocess, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        said = b""
        if self.path == "/run":
            said = subprocess.run(sys.argv[2:], stdout=-1, stderr=-2).stdout
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + said)
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
_IMPORTS = "import gzip, os, socket, ssl, time, urllib.request\n"


def python(code):
    return [sys.executable, "-Bc", _IMPORTS + dedent(code)]


async def run_sealed(program, trusted=(), wanted=True, token=""):
    """What the program printed, and the contacts, exchanges and opened files that came of it."""
    port, contacts, opened = free_port(), [], []
    target = Target(f"http://127.0.0.1:{port}/v1")
    settings = Settings(target=target, exits=ExitSettings(trusted=trusted), capture_token=token)
    command = shlex.join([sys.executable, "-Bc", _SERVER, str(port), *map(str, program)])
    async with serve(port=0, token=token) as capture:
        with TemporaryDirectory() as folder:
            seal = Seal(settings, capture, Path(folder), contacts.append, wanted)
            seal.on_file = opened.append
            async with Managed(target=target, command=command, seal=seal, quotes_failure=True)(capture.url):
                assert not (wanted and seal.missing)
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                writer.write(b"GET /run HTTP/1.0\r\n\r\n")
                said = (await reader.read()).partition(b"\r\n\r\n")[2].decode()
                writer.close()
        exchanges = await capture.drain(final=True)

    def sent_to(where):
        return b"".join(contact.data for contact in contacts if contact.where == where)

    unread = {contact.where: contact.unread for contact in contacts if contact.unread}
    return SimpleNamespace(
        said=said.strip(),
        contacts=contacts,
        exchanges=exchanges,
        opened=opened,
        sent_to=sent_to,
        unread=unread,
    )


@contextmanager
def listener(address=("127.0.0.1", 0), kind=socket.SOCK_STREAM):
    """A server outside the seal that keeps what it gets. On a stream, it answers each read with `ok`."""
    got = []

    def serve_all():
        with suppress(OSError):
            while kind == socket.SOCK_DGRAM and (data := server.recv(65536)):
                got.append(data)
            while True:
                with server.accept()[0] as link, suppress(OSError):
                    while data := link.recv(65536):
                        got.append(data)
                        link.sendall(b"ok")

    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET, kind) as server:
        server.bind(address)
        if kind != socket.SOCK_DGRAM:
            server.listen()
        thread = threading.Thread(target=serve_all, daemon=True)
        thread.start()
        yield server.getsockname(), got
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)
        thread.join(30)
