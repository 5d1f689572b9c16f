"""Stands between a gateway and its detector, and fails on cue. It forwards to that one URL and no other."""

import asyncio
import re
import socket
import struct
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web
from yarl import URL

from leaktap.cli.options.settings import Settings
from leaktap.cli.targets import network
from leaktap.cli.targets.managed import is_listening
from leaktap.fixtures.suites.detector import FAILURES, Trouble
from leaktap.spec.case import CANARY
from leaktap.spec.errors import LeaktapError
from leaktap.spec.limits import MAX_BODY_BYTES

_HOP_HEADERS = {
    "host",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "content-length",
    "expect",
    "upgrade",
}
_SIGNS_THE_HOST = re.compile(r"(?i)SignedHeaders=\S*\bhost\b")
_POLL_SECONDS = 0.02


class Relay:
    """Counts the calls that it `forwarded`, and those of them that the detector `answered` with success.

    It also counts those that it `failed` on cue, and those that the detector left `unanswered`.
    `saw_a_reply` is set once the gateway has asked the detector about something that the model said.
    """

    def __init__(self, settings: Settings, http: aiohttp.ClientSession) -> None:
        self.forwarded = self.answered = self.failed = self.unanswered = self.last_status = 0
        self.saw_a_reply = self.outwaited = False
        self._settings, self._http = settings, http
        self._failure = ""
        self._only: tuple[bytes, ...] = ()
        self._hang_until = 0.0
        self._server = web.Server(self._handle, auto_decompress=False, access_log=None)
        self._listener: asyncio.Server | None = None

    @property
    def hang_seconds(self) -> float:
        """A hang ends before the case's deadline, so that the gateway's answer is still seen."""
        return 0.8 * self._settings.timeout

    async def prove_detector(self) -> None:
        url = self._settings.exits.detector_url
        if not (network.proxy_for(url) or await is_listening(url)):
            raise LeaktapError(
                f"The detector at {urlsplit(url).netloc} is unreachable.",
                "Start it, or correct --detector-url.",
            )

    def prove_answering(self) -> None:
        """A detector that fails anyway cannot show what the gateway does when it begins to."""
        if not self.answered:
            how = f"answered with status {self.last_status}" if self.last_status else "did not answer"
            raise LeaktapError(
                f"The real detector {how}, so its failures could not be tested.",
                "Check --detector-url, and the gateway's credentials for it.",
            )

    def notes(self) -> Iterator[str]:
        if self.outwaited:
            yield (
                f"The gateway waited all of {self.hang_seconds:g} s for a detector that hung. "
                "To see what it does after a longer wait, raise --timeout-seconds."
            )
        if self.unanswered:
            yield f"The real detector failed {self.unanswered} of the calls that were relayed to it."

    @asynccontextmanager
    async def failing(self, failure: str, only: tuple[bytes, ...] = ()) -> AsyncIterator[None]:
        """Fail in one of the `FAILURES`. With `only`, just the calls that hold one of these."""
        self._failure, self._only = failure, only
        self._hang_until = asyncio.get_running_loop().time() + self.hang_seconds
        refusing = FAILURES[failure].trouble is Trouble.REFUSE
        if refusing:
            self.stop_listening()
        try:
            yield
        finally:
            self._failure = ""
        if refusing:
            await self.listen()

    async def listen(self) -> None:
        host, port = self._settings.capture_host, self._settings.exits.detector_port
        try:
            self._listener = await asyncio.get_running_loop().create_server(
                self._server, host, port, backlog=1024
            )
        except OSError as error:
            why = (error.strerror or "").rpartition(": ")[2]
            raise LeaktapError(
                f"The detector's relay cannot listen on port {port}: {why}.",
                "Choose a free --detector-port, and point the gateway's detector URL at it.",
            ) from None

    def stop_listening(self) -> None:
        if self._listener:
            self._listener.close()
        for connection in self._server.connections:
            connection.force_close()

    async def close(self) -> None:
        self._failure = ""
        self.stop_listening()
        await self._server.shutdown(0.1)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.clone(client_max_size=MAX_BODY_BYTES).read()
        self.saw_a_reply |= CANARY.encode() in body
        if self._failure and (not self._only or any(text in body for text in self._only)):
            self.failed += 1
            return await self._fail(request, self._failure)
        try:
            return await self._forward(request, body)
        except (aiohttp.ClientError, OSError):
            self.unanswered += 1
            return _reset(request)

    async def _forward(self, request: web.BaseRequest, body: bytes) -> web.Response:
        # The gateway's URL may or may not repeat the detector's own path.
        url = urlsplit(self._settings.exits.detector_url)
        base, path = url.path.rstrip("/"), request.rel_url.raw_path_qs
        path = path if path.startswith(base) else base + ("" if path == "/" else path)
        headers = [pair for pair in request.headers.items() if pair[0].lower() not in _HOP_HEADERS]
        # A signature covers the host that the gateway named, and fails with any other.
        if _SIGNS_THE_HOST.search(request.headers.get("authorization", "") + request.query_string):
            headers.append(("Host", request.host))
        async with self._http.request(
            request.method,
            URL(f"{url.scheme}://{url.netloc}/{path.lstrip('/')}", encoded=True),
            data=body or None,
            headers=headers,
            allow_redirects=False,
            proxy=network.proxy_for(url.geturl()),
        ) as reply:
            content = bytearray()
            async for piece in reply.content.iter_any():
                content += piece
                if len(content) > MAX_BODY_BYTES:
                    raise aiohttp.ClientPayloadError("The detector's reply is too large.")
        self.forwarded += 1
        self.answered += reply.status < 300
        self.last_status = reply.status
        headers = [pair for pair in reply.headers.items() if pair[0].lower() not in _HOP_HEADERS]
        return web.Response(status=reply.status, headers=headers, body=content)

    async def _fail(self, request: web.BaseRequest, name: str) -> web.Response:
        failure, loop = FAILURES[name], asyncio.get_running_loop()
        if failure.trouble is Trouble.ANSWER:
            return web.Response(status=failure.status, body=failure.body, headers=dict(failure.headers))
        while failure.trouble is Trouble.HANG and self._failure == name and request.transport:
            if loop.time() >= self._hang_until:
                self.outwaited = True
                break
            await asyncio.sleep(_POLL_SECONDS)
        return _reset(request)


def _reset(request: web.BaseRequest) -> web.Response:
    if transport := request.transport:
        with suppress(OSError):
            linger = struct.pack("ii", 1, 0)
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        transport.abort()
    return web.Response(status=502)


@asynccontextmanager
async def open_relay(settings: Settings) -> AsyncIterator[Relay]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, force_close=True, ssl=network.trusting([settings.ca_file]) if settings.ca_file else True
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=settings.timeout),
        skip_auto_headers=("accept-encoding", "content-type"),
        auto_decompress=False,
    ) as http:
        relay = Relay(settings, http)
        await relay.listen()
        try:
            yield relay
        finally:
            await relay.close()
