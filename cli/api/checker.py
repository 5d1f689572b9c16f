"""What the pytest fixture gives a test."""

import socket
import sys
from typing import Self, Unpack

from leaktap.checking import check, check_async
from leaktap.keywords import CheckOptions, Function
from leaktap.report import Report
from leaktap.spec.capture import DEFAULT_HOST


class Checker:
    """Runs checks with the capture on one free port, so that a gateway can be pointed at it beforehand."""

    port: int
    upstream_url: str
    """The provider's base URL, for the gateway under test."""

    def __init__(self) -> None:
        self._reservation = socket.socket()
        self._reservation.bind((DEFAULT_HOST, 0))
        # Linux now lets the capture listen here, and hands the port to nobody else.
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.port = self._reservation.getsockname()[1]
        self.upstream_url = f"http://{DEFAULT_HOST}:{self.port}/v1"
        if sys.platform != "linux":
            self._reservation.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reservation.close()

    def check(self, function: Function | None = None, **options: Unpack[CheckOptions]) -> Report:
        """`leaktap.check`, on this port unless `capture_port` names another."""
        return check(function, **self._on_port(options))

    async def check_async(self, function: Function | None = None, **options: Unpack[CheckOptions]) -> Report:
        """`leaktap.check_async`, likewise."""
        return await check_async(function, **self._on_port(options))

    def _on_port(self, options: CheckOptions) -> CheckOptions:
        if options.get("capture_port") is None:
            options["capture_port"] = self.port
        return options
