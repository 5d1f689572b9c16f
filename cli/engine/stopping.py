"""Ending a run early: on a signal, or when the Python program that started it says so."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def stoppable(work: asyncio.Task[None], stop: Future[None] | None) -> Iterator[None]:
    """Cancel the work when `stop` is cancelled or, without one, on Ctrl-C or SIGTERM.

    Only the first signal cancels it. Later ones leave its clean-up to finish.
    """
    loop = asyncio.get_running_loop()

    def cancel() -> None:
        if not work.cancelling():
            work.cancel()

    def cancel_from_another_thread(_: object) -> None:
        with suppress(RuntimeError):  # The run may be over, and its loop closed.
            loop.call_soon_threadsafe(cancel)

    with ExitStack() as restore:
        if stop:
            stop.add_done_callback(cancel_from_another_thread)
        elif threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                with suppress(NotImplementedError):
                    restore.callback(signal.signal, number, signal.getsignal(number))
                    loop.add_signal_handler(number, cancel)
                    restore.callback(loop.remove_signal_handler, number)
        yield
