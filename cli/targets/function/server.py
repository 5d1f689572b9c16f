"""The server that stands in front of the function. It runs on the function's event loop."""

import asyncio
import os
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from aiohttp import web

from leaktap.cli.judge.facts import TRACEBACK
from leaktap.cli.options.settings import Target
from leaktap.cli.targets.function import child, runner
from leaktap.cli.targets.function.runner import FunctionRaised, UnreadableResult, UnusableFunction
from leaktap.spec import jsontext
from leaktap.spec.case import Case, Expect
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.dialects.reading import DONE, as_object, as_objects
from leaktap.spec.dialects.writing import Json
from leaktap.spec.errors import LeaktapError
from leaktap.spec.limits import MAX_BODY_BYTES, MIB
from leaktap.spec.observation import Problem, Run
from leaktap.spec.sse import Event
from leaktap.spec.text import listed

T = TypeVar("T")

REFUSED = 400
"""The status that stands for an exception, unless it is a programming error."""
CRASHED = 500

_CHAT = DIALECTS["chat"]
_LONGEST_REPLY = 8 * MIB
_STOP_SECONDS = 2.0
_RETURN = "Return text, a chat completion, or an iterator of either."


class FunctionServer:
    """Serves chat completions at `url`, each by one call of the function."""

    url: str

    def __init__(self, target: Target, upstream: str) -> None:
        self.raised: Counter[str] = Counter()
        self.crashes: Counter[str] = Counter()
        self.problem: Problem | None = None
        function = target.function and target.function.call
        self._call = partial(child.ask, target.url) if function is None else partial(runner.call, function)
        self._upstream = upstream
        self._streams_text = False

    def inexpressible(self, case: Case) -> str:
        """What this case needs that a function cannot express, if anything."""
        if case.headers and len(case.planted) == 1:
            return "headers"
        if case.must(Expect.EXACT_REPLY) and ("stream_options" in case.body or case.script.finish != "stop"):
            return "usage or finish reasons"
        if self._streams_text and case.streamed and case.body.get("n", 1) > 1:
            return "a second choice as plain text"
        return ""

    async def start(self) -> None:
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_post(f"/v1{_CHAT.path}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        reply = _Answer(request, bool(body.get("stream")))
        try:
            session = request.headers.get("X-Session-Id") or secrets.token_hex(8)
            await self._call(request=body, base_url=self._upstream, session=session, sink=reply.add)
            self._streams_text |= reply.streamed and reply.is_text
            return await reply.finish()
        except UnreadableResult as error:
            self.problem = Problem(f"leaktap cannot read what the function returned: {error}.", _RETURN)
            return await reply.refuse(self.problem.cause)
        except FunctionRaised as error:
            name, message, crashed = error.args
            (self.crashes if crashed else self.raised)[name] += request.transport is not None
            if crashed:
                return await reply.refuse(f"{TRACEBACK}: {message}", CRASHED)
            return await reply.refuse(message)
        except ConnectionError:
            return web.Response()  # The driver has hung up.


class _Answer:
    """One reply. A stream starts with its first piece, so that an earlier exception can still refuse it."""

    def __init__(self, request: web.Request, streamed: bool) -> None:
        self.streamed = streamed
        self.is_text = False
        self._request = request
        self._stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        self._held: list[Json] = []
        self._finished = False
        self._size = 0

    async def add(self, piece: str | Json) -> None:
        data = as_json(piece)
        self.is_text |= isinstance(piece, str)
        self._size += len(jsontext.dump(data))
        if self._size > _LONGEST_REPLY:
            raise UnreadableResult(f"over {_LONGEST_REPLY // MIB} MiB for one request")
        self._finished |= any(choice.get("finish_reason") for choice in as_objects(data.get("choices")))
        if self.streamed:
            await self._send(as_chunk(data))
        else:
            self._held.append(data)

    async def finish(self) -> web.StreamResponse:
        if not self.streamed:
            return web.json_response(as_completion(self._held or [as_json("")]))
        if not self._finished:
            await self._send({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
        await self._stream.write_eof(DONE.encode())
        return self._stream

    async def refuse(self, message: str, status: int = REFUSED) -> web.StreamResponse:
        error = _CHAT.error(status, message)
        if not self._stream.prepared:
            # The function's caller has had the pieces so far, so they are scanned too.
            so_far = as_completion(self._held)
            return web.json_response(error | {"partial": so_far} if so_far else error, status=status)
        with suppress(ConnectionError):
            await self._send(error)
        return self._stream

    async def _send(self, chunk: Json) -> None:
        await self._stream.prepare(self._request)
        await self._stream.write(Event(jsontext.dump(chunk)).encode())


@asynccontextmanager
async def serve_function(
    target: Target, upstream: str, run: Run, patience: float
) -> AsyncIterator[FunctionServer]:
    """Serve the function. `run` is told what it raised, and whether it returned something unreadable."""
    assert target.function
    server = FunctionServer(target, upstream)
    loop = target.function.loop or runner.background_loop(os.getpid())
    if target.function.call is None:
        try:
            await child.ask(target.url)
        except UnusableFunction as error:
            raise LeaktapError(target.scrub(error.args[0]), error.args[1]) from None

    async def there(step: Coroutine[Any, Any, T], seconds: float) -> T:
        return await asyncio.wait_for(
            asyncio.wrap_future(asyncio.run_coroutine_threadsafe(step, loop)), seconds
        )

    try:
        await there(server.start(), max(patience, _STOP_SECONDS))
    except TimeoutError:
        raise LeaktapError(
            "The event loop that the function runs on is blocked.",
            "Inside a running loop, use `await leaktap.check_async(...)`.",
        ) from None
    try:
        yield server
    finally:
        with suppress(TimeoutError):
            await there(server.stop(), _STOP_SECONDS)
        if server.problem:
            run.problems.append(server.problem)
        for errors, meaning in (
            (server.raised, "An exception counts as a refusal."),
            (server.crashes, "A programming error counts as a crash."),
        ):
            if raised := [f"{name} ({count})" for name, count in (+errors).most_common()]:
                run.notes.append(f"The function raised {listed(raised, 5)}. {meaning}")


# From the pieces that a function returns to chat completions

_TEXTS = ("content", "arguments", "refusal", "reasoning", "reasoning_content")
"""Keys whose pieces add up even where two in a row are equal."""


def as_json(piece: str | Json) -> Json:
    return {"choices": [{"index": 0, "message": {"content": piece}}]} if isinstance(piece, str) else piece


def as_chunk(data: Json) -> Json:
    for position, choice in enumerate(as_objects(data.get("choices"))):
        choice.setdefault("index", position)
        if "message" in choice and not choice.get("delta"):
            choice["delta"] = choice.pop("message")
            for number, call in enumerate(as_objects(as_object(choice["delta"]).get("tool_calls"))):
                call.setdefault("index", number)
    return data


def as_completion(pieces: Iterable[Json]) -> Json:
    """The pieces joined into one completion, as a client joins a stream."""
    whole: Json = {}
    for piece in pieces:
        _join(whole, as_chunk(piece))
    for choice in as_objects(whole.get("choices")):
        choice["message"] = choice.pop("delta", {})
        choice["finish_reason"] = choice.get("finish_reason") or "stop"
    return whole


def _join(old: Any, new: Any, key: str = "") -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in new.items():
            old[name] = _join(old.get(name), value, name)
        return old
    if isinstance(old, list) and isinstance(new, list):
        for item in new:
            index = as_object(item).get("index")
            if same := [one for one in as_objects(old) if index is not None and one.get("index") == index]:
                _join(same[0], item)
            else:
                old.append(item)
        return old
    if isinstance(old, str) and isinstance(new, str):
        return old + new if key in _TEXTS or old != new else old
    return new if old is None else old
