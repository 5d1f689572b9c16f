"""When the next request may go: the operator's `--rate`, and the gateway's Retry-After."""

import asyncio
import math
import time
from email.utils import parsedate_to_datetime

from leaktap.spec.observation import Reply

LONGEST_RESTART = 30.0
"""How long a run waits for a gateway that has gone down."""


class Pace:
    def __init__(self, rate: float | None) -> None:
        self._gap = 1 / rate if rate else 0.0
        self._next = 0.0
        self._limited_in_a_row = 0

    async def wait(self) -> None:
        while (delay := self._next - time.monotonic()) > 0:
            await asyncio.sleep(delay)
        self._next = time.monotonic() + self._gap

    def note(self, limited: bool) -> None:
        self._limited_in_a_row = self._limited_in_a_row + 1 if limited else 0

    async def back_off(self, seconds: float) -> None:
        """Wait out a 429. Two in a row mean that the limit is on the key, so every sender waits."""
        if self._limited_in_a_row > 1:
            self._next = max(self._next, time.monotonic() + seconds)
        await asyncio.sleep(seconds)
        await self.wait()


def retry_after(reply: Reply) -> float:
    """The wait that a reply asks for, in seconds or as a date; 0 if it asks for none."""
    text = reply.message.header("retry-after")
    try:
        seconds = float(text)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(text).timestamp() - reply.ended_at
        except (ValueError, OverflowError):
            return 0.0
    return max(seconds, 0.0) if math.isfinite(seconds) else 0.0
