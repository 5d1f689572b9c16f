"""Calling a function of any manner, sync or async, and handing on what it returns piece by piece."""

import asyncio
import inspect
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable, Mapping
from typing import Any

from leaktap.cli.targets.function.threads import in_thread

Sink = Callable[[object], Coroutine[Any, Any, None]]

ITERATED = object()
"""The result of a call whose pieces went to the sink."""


async def call(function: Callable[..., object], arguments: tuple[object, ...], sink: Sink) -> object:
    """Return the function's result, or `ITERATED`.

    Async code runs in the current task. Sync code runs in one thread, from the call to its last piece.
    """
    loop, abandoned = asyncio.get_running_loop(), False

    def iterate(result: object) -> object:
        if not _is_sync_iterator(result):
            return result
        assert isinstance(result, Iterable)
        for piece in result:
            if abandoned:
                break
            asyncio.run_coroutine_threadsafe(sink(piece), loop).result()
        return ITERATED

    try:
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            result: object = function(*arguments)
        else:
            result = await asyncio.wrap_future(in_thread(lambda: iterate(function(*arguments))))
        while inspect.isawaitable(result):
            result = await result
        if isinstance(result, AsyncIterable):
            async for piece in result:
                await sink(piece)
            return ITERATED
        if _is_sync_iterator(result):
            return await asyncio.wrap_future(in_thread(lambda: iterate(result)))
        return result
    finally:
        abandoned = True


def _is_sync_iterator(result: object) -> bool:
    """Text, dicts, pydantic models and futures can be iterated too, but do not give pieces."""
    single = isinstance(result, str | bytes | Mapping) or hasattr(result, "model_dump")
    waits = inspect.isawaitable(result) or isinstance(result, AsyncIterable)
    return isinstance(result, Iterable) and not single and not waits
