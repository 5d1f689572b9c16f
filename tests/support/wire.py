"""Raw HTTP/1 and HTTP/2 clients for the capture, which can send what ordinary clients cannot."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import h2.config
import h2.connection
import h2.events

from leaktap.addon.provider import Response, Write
from leaktap.addon.server import serve
from leaktap.spec.observation import Answer

VALUE = b"ada.lovelace@example.com"
PATIENCE = 5


class CannedProvider:
    """Gives every request the same reply. One to `/held` waits for `release`."""

    def __init__(self):
        self.writes = (Write(b"one ", 0), Write(b"two", 0))
        self.streamed = False
        self.release = asyncio.Event()

    def correlate(self, request):
        return request.header("x-marker") or None

    async def answer(self, request, marker):
        if request.target == "/held":
            await self.release.wait()
        headers = (("x-target", request.target[:100]),)
        return Response(
            headers=headers, writes=self.writes, answer=Answer(status=200, streamed=self.streamed)
        )


@asynccontextmanager
async def canned_capture(**options):
    async with serve(port=0, **options) as capture:
        capture.provider = CannedProvider()
        yield capture


class FlowLog:
    """An addon that notes the HTTP hooks it sees."""

    def __init__(self, capture):
        self.hooks, self.flows = [], {}
        for hook in ("requestheaders", "request", "responseheaders", "response", "error"):
            setattr(self, hook, lambda flow, hook=hook: self.note(hook, flow))
        capture.master.addons.add(self)

    def note(self, hook, flow):
        self.hooks.append(hook)
        self.flows[flow.id] = flow


def trusting(capture, *protocols):
    context = ssl.create_default_context(cadata=capture.authority.pem)
    if protocols:
        context.set_alpn_protocols(protocols)
    return context


class Client:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    def send(self, data):
        self.writer.write(data)

    async def until(self, ending):
        return await asyncio.wait_for(self.reader.readuntil(ending), PATIENCE)

    async def rest(self):
        """Everything up to the capture's close."""
        data = b""
        with suppress(ConnectionError):
            while more := await asyncio.wait_for(self.reader.read(1 << 16), PATIENCE):
                data += more
        return data


class Http2Client(Client):
    def __init__(self, reader, writer):
        super().__init__(reader, writer)
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(validate_outbound_headers=False))
        self.h2.initiate_connection()
        self.events = []
        self.flush()

    def flush(self, raw=b""):
        self.send(self.h2.data_to_send() + raw)

    def start(self, path="/", headers=(), end=False, method="POST"):
        stream = self.h2.get_next_available_stream_id()
        pseudo = [(":method", method), (":scheme", "http"), (":authority", "capture"), (":path", path)]
        self.h2.send_headers(stream, [*pseudo, *headers], end_stream=end)
        return stream

    async def read(self):
        self.flush()
        data = await asyncio.wait_for(self.reader.read(1 << 16), PATIENCE)
        assert data, "the capture closed the connection"
        self.events += self.h2.receive_data(data)

    async def wait_for(self, kind, stream=None):
        while not (found := self.seen(kind, stream)):
            await self.read()
        return found[0]

    def seen(self, kind, stream=None):
        return [e for e in self.events if isinstance(e, kind) and (stream is None or e.stream_id == stream)]

    async def reply(self, stream):
        """The status, and the payload of each DATA frame that has one."""
        await self.wait_for(h2.events.StreamEnded, stream)
        (head,) = self.seen(h2.events.ResponseReceived, stream)
        frames = [event.data for event in self.seen(h2.events.DataReceived, stream) if event.data]
        return int(dict(head.headers)[b":status"]), frames


@asynccontextmanager
async def connect(capture, kind=Client, tls=None, name=None):
    reader, writer = await asyncio.open_connection("127.0.0.1", capture.port, ssl=tls, server_hostname=name)
    try:
        yield kind(reader, writer)
    finally:
        writer.transport.abort()


async def send_all(capture, data):
    """Send bytes, half-close, and return all that comes back."""
    async with connect(capture) as client:
        client.send(data)
        client.writer.write_eof()
        return await client.rest()


async def drain_until(capture, done):
    """Drain until `done` holds of the exchanges so far."""
    exchanges = []
    async with asyncio.timeout(PATIENCE):
        while not done(exchanges):
            await asyncio.sleep(0.002)
            exchanges += await capture.drain()
    return exchanges


def frame(kind, payload, stream=0, flags=0):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload
