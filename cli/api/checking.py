"""`leaktap.check` and `leaktap.check_async`.

A check has a thread and an event loop of its own. That is why it works inside a running loop, leaves signals
alone, and cannot be stalled by the caller's code.
"""

import asyncio
import threading
from collections.abc import Mapping
from concurrent import futures
from dataclasses import replace
from typing import Any, Unpack

from leaktap.cli.gate.gated import run_gated
from leaktap.cli.targets.function.target import FunctionTarget, path_of
from leaktap.cli.targets.function.threads import in_thread
from leaktap.keywords import CheckOptions, Function, parse
from leaktap.report import Report, report_of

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


class _RunningCheck:
    """A check in its own thread. Cancelling `stop` ends it early."""

    def __init__(
        self, function: Function | None, keywords: Mapping[str, Any], loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self.stop: futures.Future[None] = futures.Future()
        options = parse(keywords, None if function is None else FunctionTarget(function, path_of(function)))
        if options["function"]:
            options["function"] = replace(options["function"], loop=loop)
        self.result = in_thread(lambda: self._run(options | {"stop": self.stop}))

    def _run(self, options: Mapping[str, Any]) -> Report:
        while not _ONE_CAPTURE.acquire(timeout=_POLL_SECONDS):
            if self.stop.cancelled():
                raise futures.CancelledError
        try:
            return report_of(run_gated(options), options)
        finally:
            _ONE_CAPTURE.release()
