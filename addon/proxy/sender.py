"""The writing side of a connection: paced replies, and a close that loses no byte."""

import asyncio
import time

from leaktap.addon.provider import Response, Write
from leaktap.addon.proxy.internals import CaptureLayer
from leaktap.addon.proxy.request import Request
from leaktap.addon.proxy.wire import Wire
from leaktap.spec.observation import Headers

LINGER_SECONDS = 5.0
"""How long a connection is still read after its last reply."""


class Sender:
    def __init__(self, layer: CaptureLayer, wire: Wire) -> None:
        self._layer = layer
        self._wire = wire
        self._heard = asyncio.Event()
        self._linger: asyncio.TimerHandle | None = None

    def flush(self, extra: bytes = b"") -> None:
        data = self._wire.outgoing(extra)
        if not self._linger:
            self._layer.send(data)

    def wake(self) -> None:
        """Something was read, which may need an answer or have opened an HTTP/2 window."""
        self._heard.set()
        self.flush()

    async def reply(self, request: Request, response: Response, headers: Headers, times: list[float]) -> bool:
        """Send a reply, add the time of each write to `times`, and say whether all of it went.

        The head rides on the first write unless that one waits, and the end on the last.
        """
        if not self._wanted(request):
            return False
        if response.hangs_up and not response.writes:
            return self._hang_up()
        http = self._wire.http
        http.start_reply(request, response.status, headers, response.streamed)
        writes = () if request.method == "HEAD" else response.writes
        for number, write in enumerate(writes or [Write(b"")], 1):
            if write.pause:
                self.flush()
                await asyncio.sleep(write.pause)
            if not self._wanted(request):
                return False
            end = number >= len(writes) and not response.hangs_up
            http.write(request, write.data, response.streamed, end=end)
            began = time.time()
            self.flush()
            if http.blocked(request) and not await self._unblocked(request):
                return False
            if writes:
                times.append(began)
        return self._hang_up() if response.hangs_up else True

    def _hang_up(self) -> bool:
        """End the connection as a script asks. Whatever the gateway still sends on it is read."""
        self.close(reading=True)
        return True

    def close(self, reading: bool) -> None:
        """Closing both ways at once would discard what the gateway is still sending."""
        if not self._linger:
            self._layer.send(self._wire.farewell())
            self._layer.stop_sending()
            self._linger = asyncio.get_running_loop().call_later(LINGER_SECONDS, self._layer.close)
        if not reading:
            self._linger.cancel()
            self._layer.close()

    def _wanted(self, request: Request) -> bool:
        return self._layer.writable and not self._linger and self._wire.http.wanted(request)

    async def _unblocked(self, request: Request) -> bool:
        while self._wire.http.blocked(request):
            if self._wire.over or not self._wanted(request):
                return False
            self._heard.clear()
            await self._heard.wait()
        return True
