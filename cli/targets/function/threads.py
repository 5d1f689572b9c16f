"""The threads that keep other people's code from blocking the capture.

All are daemons, unlike an executor's, so a function that never returns cannot keep the process alive.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` in a thread of its own, with the caller's context variables."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except StopIteration as error:
            # An asyncio future refuses to carry this one, and would never finish.
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="leaktap", daemon=True).start()
    return future


def background_loop() -> asyncio.AbstractEventLoop:
    """One loop for the life of the process.

    An async client or lock belongs to the first loop that uses it, so a new loop would break a second check.
    """
    return _loop_of(os.getpid())


@cache
def _loop_of(_process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            # asyncio ends a loop when a task raises one of these, which would break every later check.
            with suppress(KeyboardInterrupt, SystemExit):
                loop.run_forever()

    in_thread(run)
    return loop
