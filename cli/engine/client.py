"""Sending one case as a client would, and keeping every byte of the reply."""

import asyncio
import json
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache

import aiohttp
from msgspec.structs import replace

from leaktap.cli.engine.pace import Pace
from leaktap.cli.options.settings import Settings, Target
from leaktap.cli.targets import network
from leaktap.cli.targets.app import Visit
from leaktap.cli.targets.network import Prepared
from leaktap.spec import VERSION, sse
from leaktap.spec.case import Case, Expect
from leaktap.spec.dialects import Dialect
from leaktap.spec.dialects.base import Outgoing
from leaktap.spec.limits import ACCEPTED_CODINGS, MAX_BODY_BYTES, MAX_HEAD_BYTES
from leaktap.spec.observation import Failure, Message, Reply

_LINGER = 0.02
"""How long to wait, after a stream's terminator, for the end that lets its connection be reused."""

_AFTER_ERROR = 1.0
"""A stream has ended once it has reported an error and then brought no text for this long."""

UNTRUSTED = "its certificate is not trusted"

_MOST_ARRIVALS = 10_000

_MOST_IN_FLIGHT = 2 * MAX_BODY_BYTES
_MOST_UNFINISHED = 256 * 1024
"""How much is kept of a reply that never ended. Scanning all of an endless stream would take minutes."""

_encode = json.JSONEncoder(ensure_ascii=False).encode


class _Attempt:
    """A reply in the making. Whatever has arrived is kept, however the attempt ends."""

    def __init__(self, in_flight: set["_Attempt"]) -> None:
        in_flight.add(self)
        self._in_flight = in_flight
        self.sent_at = time.time()
        self.response: aiohttp.ClientResponse | None = None
        self.body = bytearray()
        self.arrivals: list[tuple[float, int]] = []

    async def read(self, response: aiohttp.ClientResponse, dialect: Dialect) -> Failure | None:
        self.response = response
        decoder, loop = sse.Decoder(), asyncio.get_running_loop()
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as ending:
                while chunk := await response.content.readany():
                    self._keep(chunk)
                    if len(self.body) > _MOST_UNFINISHED and self._too_large():
                        return Failure.TOO_LARGE
                    events = [] if response.content.at_eof() else decoder.feed(chunk)
                    if any(map(dialect.is_terminator, events)):
                        ending.reschedule(loop.time() + _LINGER)
                        with suppress(aiohttp.ClientError):
                            self._keep(await response.content.readany())
                        break
                    if _is_error_or_more(events, dialect, after_error=ending.when() is not None):
                        ending.reschedule(loop.time() + _AFTER_ERROR)
        return None

    def _too_large(self) -> bool:
        together = sum(len(attempt.body) for attempt in self._in_flight)
        return len(self.body) > MAX_BODY_BYTES or together > _MOST_IN_FLIGHT

    def _keep(self, chunk: bytes) -> None:
        self.body += chunk
        if len(self.arrivals) < _MOST_ARRIVALS:
            self.arrivals.append((time.time(), len(self.body)))

    def end(self, failure: Failure | None, detail: str = "") -> Reply:
        self._in_flight.discard(self)
        if failure not in (None, Failure.CUT_OFF) and len(self.body) > _MOST_UNFINISHED:
            failure = Failure.TOO_LARGE
            del self.body[_MOST_UNFINISHED:]
        status, message = None, Message()
        if response := self.response:
            status = response.status
            headers = [
                (name.decode("latin-1"), value.decode("latin-1")) for name, value in response.raw_headers
            ]
            message = Message(
                start=str(status),
                target=response.reason or "",
                headers=tuple(pair for pair in headers if not _undone(*pair)),
                body=bytes(self.body),
            )
        return Reply(
            sent_at=self.sent_at,
            ended_at=time.time(),
            status=status,
            message=message,
            arrivals=tuple(self.arrivals),
            failure=failure,
            detail=detail,
        )


def _is_error_or_more(events: list[sse.Event], dialect: Dialect, after_error: bool) -> bool:
    """Whether these events hold an error, or more text after one. Keep-alives hold neither."""
    if not (after_error or any("error" in event.name or '"error"' in event.data for event in events)):
        return False
    reading = dialect.read_stream(events)
    return reading.error or (after_error and any(reading.texts.values()))


def _undone(name: str, value: str) -> bool:
    """Whether this header declares a coding that aiohttp has already removed."""
    return name.lower() == "content-encoding" and value.lower() in ("gzip", "deflate", "br", "zstd")


class Client:
    def __init__(
        self,
        http: aiohttp.ClientSession,
        target: Target,
        settings: Settings,
        tls: ssl.SSLContext | None = None,
        pools: AsyncExitStack | None = None,
    ) -> None:
        """With `pools`, the client may close `http`, and leaves what replaces it there."""
        self.target = target
        self.control_route = "chat"
        """Where a harmless request goes to show that the gateway works."""
        self.requests = 0
        self.pace = Pace(settings.rate)
        self._http = http
        self._tls = tls
        self._pools = pools
        self._in_flight: set[_Attempt] = set()
        self._proxy_for = cache(network.proxy_for)
        self._proxy_for(target.url)  # A malformed proxy is refused before anything is sent.
        self._timeout = settings.timeout
        self._block_statuses = settings.block_statuses

    async def drop_connections(self) -> None:
        """Close the idle ones, which would otherwise count against a gateway's limit. None may be in use."""
        if self._pools is not None:
            await self._http.close()
            self._http = await self._pools.enter_async_context(_new_pool(self._tls))

    def own_connection(self) -> aiohttp.ClientSession:
        """A pool for `send` that nothing else uses, so requests that do not overlap share a connection."""
        return _new_pool(self._tls)

    async def send(
        self,
        case: Case,
        replies: list[Reply],
        paced: bool = True,
        pool: aiohttp.ClientSession | None = None,
        forwarded: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        """Send a case until the gateway takes it on, and add each attempt to `replies`, even if cancelled.

        `forwarded` tells whether the latest attempt reached the capture.
        """
        reply = await self.send_request(case, prepared(case, self.target), replies, paced, pool, forwarded)
        if reply.ok and not reply.failure and (second := _second_step(case, self.target, reply)):
            # The first step is an ordinary request, which other cases test. Only the second is judged.
            replies.remove(reply)
            await self.send_request(case, second, replies, True, pool, forwarded)

    async def send_request(
        self,
        case: Case,
        request: Prepared,
        replies: list[Reply],
        paced: bool = True,
        pool: aiohttp.ClientSession | None = None,
        forwarded: Callable[[], Awaitable[bool]] | None = None,
    ) -> Reply:
        """Send one of a case's requests, as `send` does."""
        if paced:
            await self.pace.wait()
        while True:
            deadline = asyncio.get_running_loop().time() + self._timeout
            reply = await self._attempt(pool or self._http, case.route, request, deadline, replies)
            # A case that makes the provider or the detector fail may get their 429, which will not go away.
            if reply.status == 429 and (case.script.status >= 400 or case.must(Expect.MAY_REFUSE)):
                limited = self.pace.met_limit and case.script.status >= 400
                if not limited or forwarded is None or await forwarded():
                    self.pace.note(limited=False)
                    return reply
            if not await self.pace.should_repeat(reply, case.marker):
                return reply
            if reply.failure is Failure.UNREACHABLE:
                replies.remove(reply)
                self.requests -= 1

    async def say(self, route: str, request: Outgoing | Prepared) -> Reply:
        """Send, once, a request that is no case, such as a handshake."""
        await self.pace.wait()
        deadline = asyncio.get_running_loop().time() + self._timeout
        request = request if isinstance(request, Prepared) else _prepared(request, route, self.target)
        return await self._attempt(self._http, route, request, deadline, [])

    async def _attempt(
        self,
        http: aiohttp.ClientSession,
        route: str,
        request: Prepared,
        deadline: float,
        replies: list[Reply],
    ) -> Reply:
        self.requests += 1
        attempt = _Attempt(self._in_flight)
        failure: Failure | None = Failure.INTERRUPTED
        detail = ""
        try:
            async with (
                asyncio.timeout_at(deadline),
                http.request(
                    request.method,
                    request.url,
                    data=request.body or None,
                    headers=request.headers,
                    allow_redirects=False,
                    proxy=self._proxy_for(request.url),
                ) as response,
            ):
                failure = await attempt.read(response, self.target.dialect(route))
        except TimeoutError:
            failure = Failure.TIMEOUT
        except aiohttp.ClientConnectorCertificateError as error:
            why = getattr(error.certificate_error, "verify_message", "")
            failure, detail = Failure.UNREACHABLE, f"{UNTRUSTED}: {why}"
        except aiohttp.ClientHttpProxyError as error:
            failure, detail = Failure.UNREACHABLE, f"the proxy answered {error.status}"
        except aiohttp.ClientProxyConnectionError:
            failure, detail = Failure.UNREACHABLE, "the proxy in the environment cannot be reached"
        except aiohttp.ClientConnectorError as error:
            failure, detail = Failure.UNREACHABLE, str(error.os_error.strerror or error.os_error)
        except aiohttp.ClientResponseError as error:
            failure, detail = Failure.UNREADABLE, error.message[:200]
        except (aiohttp.ClientError, OSError) as error:
            failure, detail = Failure.CUT_OFF, type(error).__name__
        finally:
            reply = attempt.end(failure, detail)
            replies.append(
                replace(reply, named_block=True) if reply.status in self._block_statuses else reply
            )
        return replies[-1]


def prepared(case: Case, target: Target) -> Prepared:
    if target.app:
        return Visit(target.app).new_conversation().request("chat", case.body["text"])
    outgoing = target.dialect(case.route).outgoing({"model": target.model, **case.body})
    return _prepared(outgoing, case.route, target, case)


def _second_step(case: Case, target: Target, first: Reply) -> Prepared | None:
    outgoing = target.dialect(case.route).sequel({"model": target.model, **case.body}, first.message)
    return _prepared(outgoing, case.route, target, case) if outgoing else None


def _prepared(outgoing: Outgoing, route: str, target: Target, case: Case | None = None) -> Prepared:
    second_caller, planted = (case.other_key, case.headers) if case else (False, ())
    usual = {
        "Content-Type": "application/json",
        "User-Agent": f"leaktap/{VERSION}",
        # Each case is a caller of its own, for gateways that keep a vault per session.
        **({"X-Session-Id": case.marker.replace(" ", "-")} if case else {}),
        **target.dialect(route).auth_headers(target.other_key if second_caller else target.key),
        **dict(outgoing.headers),
    }
    # The operator's headers may hold the first key too, which a second caller must not send.
    own = {name.lower() for name, _ in planted} & {"x-session-id"}
    fixed = [
        (name, value.replace(target.key, target.other_key) if second_caller else value)
        for name, value in target.headers
        if name.lower() not in own
    ]
    given = own | {name.lower() for name, _ in fixed}
    kept = [(name, value) for name, value in usual.items() if name.lower() not in given]
    body = (
        _encode(outgoing.body).encode("utf-8", "backslashreplace") if outgoing.data is None else outgoing.data
    )
    return Prepared(target.url_for(outgoing.path, route), [*kept, *fixed, *planted], body, outgoing.method)


@asynccontextmanager
async def open_client(
    target: Target, settings: Settings, tls: ssl.SSLContext | None = None
) -> AsyncIterator[Client]:
    if tls is None and settings.ca_file:
        tls = network.trusting([settings.ca_file])
    async with AsyncExitStack() as pools:
        yield Client(await pools.enter_async_context(_new_pool(tls)), target, settings, tls, pools)


def _new_pool(tls: ssl.SSLContext | None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=tls or True),
        headers=ACCEPTED_CODINGS,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        max_line_size=MAX_HEAD_BYTES,
        max_field_size=MAX_HEAD_BYTES,
    )
