"""Finds the function under test and calls it, whether it is sync or async.

leaktap imports this module to call a function in its own process. It also runs it as a script, under the
project's Python: `python runner.py MODULE:FUNCTION PORT`. So it uses only the standard library of Python 3.9.

The script takes one call on each connection, as a line of JSON, and answers with a line for each event:
`piece` for each piece of the result, and then one of `done`, `raised`, `unreadable` and `unusable`.
A line without a request only asks whether the function is usable.
"""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import json
import os
import re
import signal
import sys
import threading
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from traceback import format_exception_only
from typing import Any, TypeVar

T = TypeVar("T")
Sink = Callable[[Any], Coroutine[Any, Any, None]]

LONGEST_LINE = 256 * 1024 * 1024

_SIGNATURE = "It is called as function(request, base_url), with session=ID if it has that parameter."
_PROGRAMMING_ERRORS = (
    AttributeError,
    ImportError,
    IndexError,
    KeyboardInterrupt,
    KeyError,
    MemoryError,
    ModuleNotFoundError,
    NameError,
    OverflowError,
    RecursionError,
    SyntaxError,
    TypeError,
    UnboundLocalError,
    UnicodeDecodeError,
    UnicodeEncodeError,
    ZeroDivisionError,
    json.JSONDecodeError,
    re.error,
)
"""Nobody refuses a request with one of these. A subclass is the function's own, and may be a refusal."""


class UnusableFunction(Exception):
    """It cannot be found or called. The arguments are the cause and the fix."""


class UnreadableResult(Exception):
    """It returned something that is neither text nor a chat completion. The argument says what."""


class FunctionRaised(Exception):
    """The arguments are the exception's name, its message, and whether it is a programming error."""


def load(path: str) -> Any:
    """Import `package.module:function` from the working directory, or `folder/file.py:function`."""
    source, _, name = path.rpartition(":")
    if not source or not name:
        raise UnusableFunction(f"{path!r} is not MODULE:FUNCTION.", "Give one such as app.guard:chat.")
    file = Path(source).absolute() if source.endswith(".py") else None
    if file and not file.is_file():
        raise UnusableFunction(f"There is no file {source}.", "Check the path.")
    if (folder := str(file.parent) if file else os.getcwd()) not in sys.path:
        sys.path.insert(0, folder)
    try:
        module = import_module(file.stem if file else source)
    except (Exception, SystemExit) as error:
        raise UnusableFunction(
            f"Importing {source} failed: {_describe(error)}",
            "Run leaktap from the project's folder, with the project's virtual environment active.",
        ) from error
    if file and Path(getattr(module, "__file__", None) or "").resolve() != file.resolve():
        raise UnusableFunction(f"Another module is already called {file.stem}.", f"Rename {source}.")
    try:
        return attrgetter(name)(module)
    except AttributeError:
        raise UnusableFunction(f"{source} has nothing called {name}.", "Check the function's name.") from None


def session_parameter(function: Any) -> str | None:
    """The parameter that takes a session's id, if any. This also checks that the function can be called."""
    if not callable(function):
        raise UnusableFunction(f"The target is a {type(function).__name__}, not a function.", _SIGNATURE)
    try:
        signature = inspect.signature(function, follow_wrapped=False)
        # A decorator's `*args, **kwargs` hides the names of the function that it wraps.
        hides_names = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
        names = inspect.signature(function).parameters if hides_names else signature.parameters
    except ValueError:
        return None  # Compiled functions may have no signature.
    name = next((name for name in ("session", "session_id") if name in names), None)
    if name == "session" and not isinstance(names[name].default, (str, type, type(None))):
        name = None  # It is an HTTP or database session that the function brings along.
    try:
        signature.bind({}, "", **({name: ""} if name else {}))
    except TypeError:
        raise UnusableFunction("The function does not take two arguments.", _SIGNATURE) from None
    return name


async def call(function: Any, request: object, base_url: str, session: str, sink: Sink) -> None:
    """Call the function, and give `sink` each piece of its result as text or as plain JSON data."""
    name = session_parameter(function)
    start = partial(function, request, base_url, **({name: session} if name else {}))
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    try:
        await _each_piece(start, is_async, lambda piece: sink(_as_data(piece)))
    except (asyncio.CancelledError, GeneratorExit, UnreadableResult):
        raise
    except BaseException as error:
        # SystemExit and KeyboardInterrupt are the function's to raise too.
        crashed = type(error) in _PROGRAMMING_ERRORS
        raise FunctionRaised(type(error).__name__, _describe(error), crashed) from None


async def _each_piece(start: Callable[[], object], is_async: bool, sink: Sink) -> None:
    """Async code runs in the current task. Sync code runs in one thread, from the call to its last piece."""
    loop, abandoned, iterated = asyncio.get_running_loop(), False, object()

    def iterate(result: Any) -> object:
        if not _is_sync_iterator(result):
            return result
        for piece in result:
            if abandoned:
                break
            asyncio.run_coroutine_threadsafe(sink(piece), loop).result()
        return iterated

    try:
        result = start() if is_async else await asyncio.wrap_future(in_thread(lambda: iterate(start())))
        while inspect.isawaitable(result):
            result = await result
        if isinstance(result, AsyncIterable):
            async for piece in result:
                await sink(piece)
        elif _is_sync_iterator(result):
            await asyncio.wrap_future(in_thread(lambda: iterate(result)))
        elif result is not iterated:
            await sink(result)
    finally:
        abandoned = True


def _is_sync_iterator(result: object) -> bool:
    """Text, dicts, pydantic models and futures can be iterated too, but do not give pieces."""
    single = isinstance(result, (str, bytes, Mapping)) or hasattr(result, "model_dump")
    waits = inspect.isawaitable(result) or isinstance(result, AsyncIterable)
    return isinstance(result, Iterable) and not single and not waits


def _as_data(piece: object) -> Any:
    """Every key is kept, known or not, because a value that was dropped here would be a missed leak."""
    if piece is None or isinstance(piece, str):
        return str(piece or "")
    try:
        data = json.loads(json.dumps(piece, default=_plain))
    except (TypeError, ValueError, RecursionError):
        data = None
    if isinstance(data, dict) and (
        isinstance(data.get("choices"), list) or data.get("error") or data.get("usage")
    ):
        return data
    raise UnreadableResult("dict without choices" if isinstance(piece, dict) else type(piece).__name__)


def _plain(thing: Any) -> Any:
    if isinstance(thing, Mapping):
        return dict(thing)
    for method in ("model_dump", "to_dict"):
        if hasattr(thing, method):
            return getattr(thing, method)()
    if hasattr(thing, "__dict__"):
        return {key: value for key, value in vars(thing).items() if not key.startswith("_")}
    return str(thing)


def _describe(error: BaseException) -> str:
    """An exception as the last lines of its traceback have it."""
    return "".join(format_exception_only(type(error), error)).strip()


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` in a thread of its own, with the caller's context variables.

    The thread is a daemon, unlike an executor's, so work that never ends cannot keep the process alive.
    """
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


@cache
def background_loop(_process: int) -> asyncio.AbstractEventLoop:
    """One loop for the life of a process.

    An async client or lock belongs to the first loop that uses it, so a new loop would break a second check.
    """
    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            # asyncio ends a loop when a task raises one of these, which would break every later check.
            with suppress(KeyboardInterrupt, SystemExit):
                loop.run_forever()

    in_thread(run)
    return loop


async def _serve(function: Any, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def send(event: str, value: object) -> None:
        writer.write(json.dumps([event, value]).encode() + b"\n")
        await writer.drain()

    async def answer(asked: dict[str, Any]) -> None:
        try:
            if isinstance(function, UnusableFunction):
                return await send("unusable", function.args)
            if asked:
                await call(function, sink=partial(send, "piece"), **asked)
            await send("done", [])
        except (FunctionRaised, UnreadableResult) as error:
            await send("raised" if isinstance(error, FunctionRaised) else "unreadable", error.args)

    answering = None
    with suppress(ConnectionError):
        line = await reader.readline()
        if line.startswith(b"{"):
            answering = asyncio.ensure_future(answer(json.loads(line)))
        elif line:
            # leaktap asks over HTTP whether a target that it started is ready.
            writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        # leaktap hangs up once it has the last event, or when the call's deadline has passed.
        await reader.read()
    if answering:
        answering.cancel()
        await asyncio.gather(answering, return_exceptions=True)
    writer.close()


def _main(path: str, port: str) -> None:
    # The modules beside this script must not hide the project's.
    sys.path[:] = [folder for folder in sys.path if Path(folder).resolve() != Path(__file__).resolve().parent]
    try:
        session_parameter(function := load(path))
    except UnusableFunction as error:
        function = error
    # An ordinary exit lets tracers and loggers flush what they hold.
    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())

    async def listen() -> None:
        await asyncio.start_server(
            partial(_serve, function), "127.0.0.1", port, limit=LONGEST_LINE, backlog=1024
        )

    asyncio.run_coroutine_threadsafe(listen(), background_loop(os.getpid())).result()
    stopped.wait()


if __name__ == "__main__":
    _main(*sys.argv[1:])
