"""One connection from the gateway: each request is recorded as soon as it is read, then answered."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from typing import Any
from uuid import uuid4

from mitmproxy.flow import Error
from mitmproxy.http import HTTPFlow

from leaktap.addon.provider import Provider, Response, Write
from leaktap.addon.provider.receipts import receipt
from leaktap.addon.provider.side_routes import unplayed_route
from leaktap.addon.proxy import flows, hosts, websocket
from leaktap.addon.proxy.authority import Authority
from leaktap.addon.proxy.http1 import CONTINUE
from leaktap.addon.proxy.internals import CaptureLayer
from leaktap.addon.proxy.ledger import Ledger, OpenExchange
from leaktap.addon.proxy.request import Event, ReadFailure, Request, UnparsedBytes
from leaktap.addon.proxy.sender import Sender
from leaktap.addon.proxy.tls import Tls
from leaktap.addon.proxy.tokens import TokenFilter, unauthorised
from leaktap.addon.proxy.wire import Wire
from leaktap.spec.limits import MAX_BODY_BYTES
from leaktap.spec.observation import Answer, Message

logger = logging.getLogger(__name__)

MAX_UNANSWERED = 4096
_OVERLAP = 1024
"""Unparsed bytes repeated after a drain, so that it cannot cut a value in two."""

Task = asyncio.Task[None]


class Connection:
    def __init__(
        self,
        layer: CaptureLayer,
        provider: Provider,
        ledger: Ledger,
        authority: Authority,
        tokens: TokenFilter,
        interception: hosts.Interception,
    ) -> None:
        self._authority = authority
        self._interception = interception
        self._tunnel = ""
        self._layer = layer
        self._provider = provider
        self._ledger = ledger
        self._tokens = tokens
        self._trusted = False
        self._wire = Wire(lambda: Tls(authority, layer.context.client.sockname[0]))
        self._sender = Sender(layer, self._wire)
        self._tasks: set[Task] = set()
        self._previous: Task | None = None
        self._unfinished = 0
        self._unparsed: OpenExchange | None = None
        self._unparsed_tail = b""
        self._junk = 0
        self._reading = True
        self._closing = False
        self._crashed = False

    def received(self, data: bytes) -> None:
        self._read(lambda: self._wire.feed(data), data)
        self._ledger.make_room()
        if len(self._tasks) > MAX_UNANSWERED:
            self._record_unparsed(UnparsedBytes(b"", ReadFailure.FLOOD))
            self._layer.abort()
        elif self._junk > MAX_BODY_BYTES:
            self._layer.abort()

    def ended(self) -> None:
        """The gateway will send no more, but may still be listening."""
        if self._reading:
            self._reading = False
            self._stop_reading(ReadFailure.TRUNCATED)

    def flush(self) -> None:
        """Record whatever is half received."""
        if self._unfinished:
            self._stop_reading(ReadFailure.UNFINISHED)
        else:
            self._read(self._wire.unreported_names)

    def abort(self) -> None:
        self._layer.abort()
        self.ended()
        for task in self._tasks:
            task.cancel()

    async def closed(self) -> None:
        await self._layer.closed()
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _give_up(self) -> None:
        self._stop_reading(ReadFailure.OVERFLOW)

    def _stop_reading(self, problem: ReadFailure) -> None:
        self._closing = True
        self._read(lambda: self._wire.finish(problem))

    def _read(self, step: Callable[[], list[Event]], data: bytes = b"") -> None:
        try:
            for event in step():
                self._handle(event)
            self._sender.wake()
        except Exception:
            self._crash(data)
        self._unfinished = self._wire.unfinished
        self._ledger.note_arriving(self._unfinished, self._give_up)
        self._close_when_done()

    def _handle(self, event: Event) -> None:
        if isinstance(event, UnparsedBytes):
            self._record_unparsed(event)
        elif isinstance(event, Request):
            message = event.message()
            if self._opens_tunnel(event, message):
                return self._open_tunnel(event)
            entry, flow = self._record(event, message)
            if not (entry.tokenless or entry.to_other_host):
                entry.marker = self._provider.correlate(message)
            if event.problem:
                self._unparsed, self._unparsed_tail = entry, event.unparsed[-_OVERLAP:]
            entry.awaits_answer = entry.marker is not None
            self._start_in_turn(self._answer(event, message, entry, flow, self._previous))
        else:
            self._start_in_turn(self._let_continue(self._previous))
        return None

    def _opens_tunnel(self, request: Request, message: Message) -> bool:
        if request.method != "CONNECT" or not self._interception.on:
            return False
        alone = not (self._wire.tls or self._wire.unfinished or self._wire.over)
        bare = self._wire.http.in_order and not (request.body or request.problem)
        # In a seal, a gateway's own proxy is reached through a tunnel, and is then asked for another.
        return alone and bare and bool(self._tunnel or hosts.has_login(message, self._tokens.token))

    def _open_tunnel(self, connect: Request) -> None:
        """What follows is read like a new connection. The CONNECT is scanned with each request in it."""
        self._sender.flush(hosts.TUNNEL_OPEN)
        self._tunnel, self._trusted = connect.target, True
        host = connect.target.rpartition(":")[0].strip("[]") if self._origin("") else ""
        said = (
            (":connect", connect.target),
            *((f":connect-{name}", value) for name, value in connect.headers),
        )
        address = host if hosts.is_host(host) else self._layer.context.client.sockname[0]
        self._wire = Wire(lambda: Tls(self._authority, address), said)
        self._sender = Sender(self._layer, self._wire)

    def _origin(self, target: str) -> str:
        """The other host that a request is meant for, if the gateway is using the capture as its proxy."""
        if self._tunnel and not target.startswith(("http://", "https://")):
            target = (
                f"{'https' if self._wire.tls or self._tunnel.endswith(':443') else 'http'}://{self._tunnel}"
            )
        elif not self._interception.on:
            return ""
        elif target and "/" not in target and ":" in target:
            target = f"https://{target}"
        return hosts.origin_of(target, self._layer.context.client.sockname[:2])

    def _record(self, request: Request, message: Message) -> tuple[OpenExchange, HTTPFlow | None]:
        """There is a flow only if an addon would see it. mitmweb must not keep the junk that is dropped."""
        origin = self._origin(request.target)
        entry = OpenExchange(
            id=str(uuid4()),
            at=time.time(),
            request=message,
            version=request.version,
            problem=request.problem,
            origin=origin,
            to_other_host=bool(
                origin and (self._interception.source_reply(origin) or not hosts.asks_a_model(message))
            ),
        )
        if not self._admit(entry):
            self._tokens.dropped += 1
            entry.open = False
            return entry, None
        self._ledger.add(entry)
        return entry, self._flow(entry, request) if self._layer.has_flow_addons else None

    def _flow(self, entry: OpenExchange, request: Request) -> HTTPFlow:
        client, server, tls = self._layer.context.client, self._layer.context.server, self._wire.tls
        if tls and not client.tls:
            client.tls, client.sni = True, dict(tls.names).get(":sni")
        flow = flows.new_flow(client, server, entry.request, request.version, request.problem or "")
        flow.id = entry.id
        flows.set_origin(flow, entry.origin)
        return flow

    def _admit(self, entry: OpenExchange) -> bool:
        """Whether to keep a request. One without the token is kept only for a marker or a value in it."""
        message = entry.request
        # Bytes that are no request have no place for a token, so they go by their connection.
        by_proxy = self._tunnel or (self._interception.on and hosts.has_login(message, self._tokens.token))
        if by_proxy or self._tokens.admits(message) or (self._trusted and not message.start):
            self._trusted = True
            return True
        if entry.problem is ReadFailure.CRASH:
            return True
        entry.tokenless, entry.marker = True, self._provider.recognise(message)
        return entry.marker is not None or self._tokens.suspects(message)

    def _record_unparsed(self, piece: UnparsedBytes) -> None:
        """Consecutive pieces share an exchange, so that a value spread over them is found whole."""
        if self._unparsed and self._unparsed.open and self._unparsed.problem == piece.problem:
            self._ledger.extend(self._unparsed, piece.data)
        else:
            unparsed = self._unparsed_tail + piece.data
            request = Request(version=self._wire.http.version, unparsed=unparsed, problem=piece.problem)
            self._unparsed, flow = self._record(request, request.message())
            if flow:
                self._start(self._show_unparsed(flow, piece))
        self._unparsed_tail = (self._unparsed_tail + piece.data)[-_OVERLAP:]
        self._junk += len(piece.data) if piece.problem else 0

    def _crash(self, data: bytes = b"") -> None:
        logger.debug("The capture failed.", exc_info=True)
        self._layer.abort()
        if data or not self._crashed:
            self._crashed = True
            self._record_unparsed(UnparsedBytes(data, ReadFailure.CRASH))

    def _start(self, work: Coroutine[Any, Any, None]) -> Task:
        # mitmdump makes `create_task` eager, which would answer before the rest of a read is recorded.
        task = asyncio.Task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _start_in_turn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._start(work)
        self._previous = task if self._wire.http.in_order else None

    def _finished(self, task: Task) -> None:
        self._tasks.discard(task)
        try:
            if not task.cancelled():
                task.result()
        except Exception:
            self._crash()
        self._close_when_done()

    def _close_when_done(self) -> None:
        if not self._tasks and (self._closing or self._wire.over):
            self._sender.close(self._reading)

    async def _let_continue(self, previous: Task | None) -> None:
        await _turn_after(previous)
        self._sender.flush(CONTINUE)

    async def _show_unparsed(self, flow: HTTPFlow, piece: UnparsedBytes) -> None:
        await self._begin(flow)
        await self._end(flow, piece.problem or "these bytes came outside any request")

    async def _answer(
        self,
        request: Request,
        message: Message,
        entry: OpenExchange,
        flow: HTTPFlow | None,
        previous: Task | None,
    ) -> None:
        if flow:
            await self._begin(flow)
        problem = request.problem
        if entry.tokenless:
            response = hosts.login_required() if entry.origin else unauthorised()
        elif problem:
            response = _refusal(problem)
        elif websocket.is_upgrade(request):
            response = websocket.answer(request, message)
        elif entry.to_other_host:
            response = (
                self._interception.source_reply(entry.origin)
                or unplayed_route(message)
                or receipt(message, entry.origin)
            )
        else:
            response = unplayed_route(message) or await self._provider.answer(message, entry.marker)
        entry.response, entry.awaits_answer = response, False
        headers = response.headers
        if not response.streamed and response.status != 101:
            headers += (("content-length", str(sum(len(write.data) for write in response.writes))),)
        if flow:
            flow.response = flows.new_response(request.version, response.status, headers)
            await self._layer.fire("responseheaders", flow)
        await _turn_after(previous)
        delivered = await self._sender.reply(request, response, headers, entry.written)
        self._closing |= request.last
        if flow and flow.response:
            flow.response.raw_content = b"".join(
                write.data for write in response.writes[: len(entry.written)]
            )
            flow.response.timestamp_end = time.time()
            await self._end(flow, None if delivered else problem or "the gateway left before the reply ended")

    async def _begin(self, flow: HTTPFlow) -> None:
        await self._layer.fire("requestheaders", flow)
        await self._layer.fire("request", flow)

    async def _end(self, flow: HTTPFlow, error: str | None) -> None:
        flow.error = Error(str(error)) if error else None
        await self._layer.fire("error" if error else "response", flow)
        flow.live = False


async def _turn_after(previous: Task | None) -> None:
    if previous and not previous.done():
        await asyncio.wait([previous])


def _refusal(problem: ReadFailure) -> Response:
    return Response(
        headers=(("content-type", "text/plain"),),
        writes=(Write(f"leaktap: {problem}\n".encode()),),
        answer=Answer(status=problem.status),
    )
