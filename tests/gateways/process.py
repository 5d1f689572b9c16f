"""Runs one server on loopback, in a process group that is always stopped."""

import http.client
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from gateways.install import tail

from leaktap.spec.errors import LeaktapError

HOST = "127.0.0.1"
START_SECONDS = 240.0
STOP_SECONDS = 5.0


@dataclass(frozen=True)
class Server:
    """A command that is ready once a GET of `health` on `port` gives 200."""

    name: str
    command: Sequence[str | Path]
    port: int
    health: str
    env: Mapping[str, str] = field(default_factory=dict)

    def variables(self, folder: Path) -> dict[str, str]:
        """Nothing else is inherited, so it finds none of the user's provider keys, proxies or settings."""
        return {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            **self.env,
        }


def free_port(port: int = 0) -> int:
    """`port`, once it is known to be free, or any free port for 0."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise LeaktapError(f"Port {port} cannot be used: {error.strerror}.", "Choose another.") from None


@contextmanager
def serving(server: Server, folder: Path, start_seconds: float = START_SECONDS) -> Iterator[None]:
    log = folder / f"{server.name}.log"
    with log.open("wb") as output:
        try:
            process = subprocess.Popen(
                server.command,
                cwd=folder,
                env=server.variables(folder),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise LeaktapError(f"{server.name} cannot be started.", f"{error}.") from None
    try:
        deadline = time.monotonic() + start_seconds
        while not _answers(server):
            if process.poll() is not None or time.monotonic() > deadline:
                fault = "was not ready in time" if process.poll() is None else "exited before it was ready"
                raise LeaktapError(f"{server.name} {fault}.", f"Its last output was:\n{tail(log)}")
            time.sleep(0.05)
        yield
    finally:
        _stop(process)


def _answers(server: Server) -> bool:
    try:
        with closing(http.client.HTTPConnection(HOST, server.port, timeout=2)) as connection:
            connection.request("GET", server.health)
            return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(STOP_SECONDS)
    finally:
        # Workers may outlive their leader. macOS calls a group of zombies a permission error.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
