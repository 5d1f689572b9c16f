"""`leaktap.check`, `leaktap.check_async`, and the `Checker` that the pytest fixture gives a test.

A check has a thread and an event loop of its own. That is why it works inside a running loop, leaves signals
alone, and cannot be stalled by the caller's code.
"""

import asyncio
import socket
import sys
import threading
from collections.abc import Mapping
from concurrent import futures
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, Self, Unpack

from leaktap.cli.gate.gated import run_gated
from leaktap.cli.options import groups
from leaktap.cli.options.function import FunctionTarget, path_of
from leaktap.cli.options.option import declared
from leaktap.cli.options.outputs import refuse_overwriting
from leaktap.cli.options.reading import read_options
from leaktap.cli.targets.function import runner
from leaktap.keywords import CheckOptions, Function
from leaktap.report import Report, report_of
from leaktap.spec.capture import DEFAULT_HOST
from leaktap.spec.errors import LeaktapError

_ONE_CAPTURE = threading.Lock()
"""mitmproxy keeps its state in globals, so checks that overlap take turns."""

_POLL_SECONDS = 0.05


def check(function: Function | None = None, **options: Unpack[CheckOptions]) -> Report:
    """Check a gateway, or a function that stands for one, and return the report.

    The keywords are the options of `leaktap check`, and `leaktap.toml` is read as the command reads it.
    A bad option raises `LeaktapError`. A gateway that cannot be measured does not: its report says why.
    """
    running = _RunningCheck(function, options, loop=None)
    try:
        return running.result.result()
    finally:
        # After Ctrl-C, whatever the check started must be stopped before the exception travels on.
        running.stop.cancel()
        futures.wait([running.result])


async def check_async(function: Function | None = None, **options: Unpack[CheckOptions]) -> Report:
    """`check` without blocking the event loop. An async function runs on this loop."""
    running = _RunningCheck(function, options, asyncio.get_running_loop())
    result = asyncio.wrap_future(running.result)
    try:
        return await asyncio.shield(result)
    finally:
        running.stop.cancel()
        await asyncio.gather(result, return_exceptions=True)


def options_from(
    keywords: Mapping[str, Any],
    function: Function | None = None,
    loop: asyncio.AbstractEventLoop | None = None,
) -> groups.CheckOptions:
    """Read the keywords as the command reads its flags. Async code under test runs on `loop`."""
    known = {option.name: option for option in declared(groups.CheckOptions)}
    given = {name: value for name, value in keywords.items() if value is not None}
    for name in given:
        if name not in known:
            close = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, known, 1))
            raise TypeError(f"check() got an unexpected keyword argument {name!r}.{close}")
        if not known[name].keyword:
            raise LeaktapError(
                f"{name} is only for the command.", "Start mitmweb yourself, and pass attach=True."
            )
    target = None if function is None else FunctionTarget(path_of(function), function)
    options = read_options(groups.CheckOptions, given, flags=False, function=target)
    refuse_overwriting(options)
    if options.function is None:
        return options
    try:
        call = runner.load(options.function.path) if function is None else function
        runner.session_parameter(call)
    except runner.UnusableFunction as error:
        raise LeaktapError(*error.args) from error.__cause__
    return replace(options, function=replace(options.function, call=call, loop=loop))


class _RunningCheck:
    """A check in its own thread. Cancelling `stop` ends it early."""

    def __init__(
        self, function: Function | None, keywords: Mapping[str, Any], loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self.stop: futures.Future[None] = futures.Future()
        self._options = options_from(keywords, function, loop)
        self.result = runner.in_thread(self._run)

    def _run(self) -> Report:
        while not _ONE_CAPTURE.acquire(timeout=_POLL_SECONDS):
            if self.stop.cancelled():
                raise futures.CancelledError
        try:
            return report_of(run_gated(self._options, stop=self.stop))
        finally:
            _ONE_CAPTURE.release()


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
