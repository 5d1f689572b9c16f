"""Ending a run early: on a signal, or when the Python program that started it says so."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress


def stoppable(work: asyncio.Task[None], stop: Future[None] | None) -> AbstractAsyncContextManager[None]:
    """Cancels the work when `stop` is cancelled or, without one, on a signal."""
    return _stopping_when(stop, work) if stop else _stopping_on_signals(work)


@asynccontextmanager
async def _stopping_when(stop: Future[None], work: asyncio.Task[None]) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()

    def cancel(_: object) -> None:
        # This is another thread, and the run may be over and its loop closed.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(work.cancel)

    stop.add_done_callback(cancel)
    yield


@asynccontextmanager
async def _stopping_on_signals(work: asyncio.Task[None]) -> AsyncIterator[None]:
    """The first Ctrl-C or SIGTERM cancels the work. Later ones leave its clean-up to finish."""

    def stop() -> None:
        if not work.cancelling():
            work.cancel()

    loop = asyncio.get_running_loop()
    handled = []
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):
                previous = signal.getsignal(number)
                loop.add_signal_handler(number, stop)
                handled.append((number, previous))
    try:
        yield
    finally:
        for number, previous in handled:
            loop.remove_signal_handler(number)
            signal.signal(number, previous)
