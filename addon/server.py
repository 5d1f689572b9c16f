"""The capture in this process: the addon in a bare mitmproxy master, on the running event loop."""

import errno
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from leaktap.addon.capture import CaptureAddon
from leaktap.addon.proxy.authority import Authority, Identity
from leaktap.addon.proxy.internals import Listener, Master
from leaktap.spec.capture import DEFAULT_HOST, DEFAULT_PORT, check_token
from leaktap.spec.errors import LeaktapError

if sys.platform != "win32":
    import resource

_OPEN_FILES = 10_240
_LOOPBACK_FOR = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
_ANOTHER_PORT = "choose another with --capture-port and point the gateway's upstream at it."
_BIND_FAILURES: dict[int | None, tuple[str, str]] = {
    errno.EADDRINUSE: ("the port is in use", f"Stop what listens there, or {_ANOTHER_PORT}"),
    errno.EACCES: ("permission was denied", f"Ports below 1024 are reserved: {_ANOTHER_PORT}"),
}
_BAD_ADDRESS = (
    "it is not an address of this machine",
    "Give one that is with --capture-host, and a port up to 65535 with --capture-port.",
)

# Without a handler, Python prints a library's warnings on the terminal.
logging.getLogger("mitmproxy").addHandler(logging.NullHandler())


class LocalCapture(CaptureAddon):
    """A `leaktap.spec.capture.Capture`. Addons added to `master` see each exchange as a flow."""

    url: str
    port: int
    master: Master


@asynccontextmanager
async def serve(
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    confdir: Path | None = None,
    *,
    identity: Identity | None = None,
    token: str = "",
) -> AsyncIterator[LocalCapture]:
    """Run a capture. Port 0 picks a free port; `confdir` keeps the certificate authority across runs."""
    check_token(token, host)
    allow_many_connections()
    capture = LocalCapture()
    capture.authority, capture.tokens.token = Authority(confdir, identity), token
    listener = Listener(capture)
    capture.master = listener.master
    try:
        capture.port = await listener.listen(host, port)
    except (OSError, OverflowError, ValueError) as error:
        cause, fix = _BIND_FAILURES.get(getattr(error, "errno", None), _BAD_ADDRESS)
        raise LeaktapError(f"The capture cannot listen on {_address(host, port)}: {cause}.", fix) from error
    capture.url = local_url(host, capture.port)
    try:
        yield capture
    finally:
        await listener.close()


def local_url(host: str, port: int) -> str:
    """The base URL at which this machine reaches a capture that listens there."""
    return f"http://{_address(_LOOPBACK_FOR.get(host, host), port)}/v1"


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def allow_many_connections() -> None:
    """A gateway's idle pool can outgrow the usual limit of 256 or 1,024 open files."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        if 0 <= soft < wanted:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
