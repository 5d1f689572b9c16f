"""What the driver asks of a capture, in this process or another, and who may reach one."""

import re
from collections.abc import Iterable, Mapping
from ipaddress import ip_address
from typing import Protocol

from leaktap.spec.case import Script
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Exchange
from leaktap.spec.values import Value

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8765
TOKEN_VARIABLE = "CONFORMANCE_CAPTURE_TOKEN"
TOKEN_HEADER = "x-conformance-capture-token"
PROXY_USER = "leaktap"
"""A gateway logs in to the capture as its proxy with this name, and the token as its password."""


class Capture(Protocol):
    @property
    def url(self) -> str:
        """The base URL, ending in `/v1`, at which this machine reaches the capture."""

    async def arm(self, scripts: Mapping[str, Script], fallback: str | None = None) -> None:
        """Add scripts by marker. Until the next call, a request with no marker counts as `fallback`'s."""

    async def disarm(self, markers: Iterable[str]) -> None:
        """Forget these scripts, and what their requests held."""

    async def drain(self, final: bool = False) -> list[Exchange]:
        """Hand over each request not yet handed over. A case's request first waits for its answer to begin.

        With `final` none waits, and half-received requests are handed over too, each with a `problem`.
        """

    async def watch(self, values: Iterable[Value]) -> None:
        """Until the next call, keep a request that has neither token nor marker if it holds one of these."""

    async def dropped(self) -> int:
        """How many requests had no token, no marker and no watched value."""

    async def intercept(self) -> str:
        """Be an HTTP proxy too, which answers every host itself. Returns the authority to trust, as PEM."""

    async def serve_sources(self, bodies: Mapping[str, str]) -> None:
        """Until the next call, answer every request to one of these `HOST[:PORT]` with its text."""


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def check_token(token: str, host: str, public: bool = False) -> None:
    """Refuse a token that no header could carry, and a capture that strangers could use."""
    if not re.fullmatch(r"[!-~]*", token):
        raise LeaktapError(
            "The capture token holds a space or a character that is not printable ASCII.", "Paste it again."
        )
    if not token and (public or not is_loopback(host)):
        exposed = "with a public URL" if public else f"on {host or 'every address'}, which is not loopback,"
        raise LeaktapError(
            f"A capture {exposed} needs a token.",
            f"Set {TOKEN_VARIABLE} to a random string, and give the gateway the same as its provider key.",
        )
