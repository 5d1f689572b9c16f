"""When the next request may go: the operator's `--rate`, the gateway's rate limit, and its restarts.

A 429 holds back every sender, for as long as it asks. From the second one on, the run also slows to the
rate that the gateway has accepted since the one before, and each success then speeds it up a little.
That finds the pace of a fixed window and of a token bucket alike.

A request that gets 429 again and again while others are accepted is limited by itself, as a session that
looks like a loop may be. It waits alone, and does not slow the run.
"""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from email.utils import parsedate_to_datetime

from leaktap.spec.observation import Failure, Reply

LONGEST_WAIT = 120.0
"""How long a run waits for a rate limit to lift."""

LONGEST_RESTART = 30.0
"""How long a run waits for a gateway that has gone down."""

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 4.0
_RESTART_PAUSE = 0.25
_SPEED_UP = 0.98

_SINGLED_OUT = 3
"""A request waits alone once it has had so many 429s with a success of another between each two."""

_TRIES_ALONE = 6


class Pace:
    """`on_wait` is told why the run is held back, and for how many seconds."""

    def __init__(self, rate: float | None) -> None:
        self.on_wait: Callable[[str, float], None] = lambda why, seconds: None
        self._accepted = 0
        self._least_gap = self._gap = 1 / rate if rate else 0.0
        self._next = 0.0
        self._pause = _FIRST_PAUSE
        self._last_limit: tuple[float, int] | None = None
        self._held_until = 0.0
        self._stuck_since: float | None = None
        self._limited_at: dict[str, set[int]] = defaultdict(set)
        """By a case's marker, how many requests had been accepted at each of its 429s."""
        self._tries_alone: Counter[str] = Counter()
        self._turn = asyncio.Lock()
        self.gave_up = False
        """The gateway has been limiting for longer than a run waits."""

    @property
    def met_limit(self) -> bool:
        return self._last_limit is not None

    async def wait(self) -> None:
        """Wait for this sender's turn."""
        async with self._turn:
            while (delay := self._next - time.monotonic()) > 0:
                await asyncio.sleep(delay)
            self._next = time.monotonic() + self._gap

    async def should_repeat(self, reply: Reply, marker: str) -> bool:
        """Whether the gateway could not take a request on, but may now. If so, this has waited for that."""
        down = reply.failure is Failure.UNREACHABLE
        if not down and reply.status != 429:
            self.note(limited=False)
            return False
        if not down:
            self._limited_at[marker].add(self._accepted)
            if len(self._limited_at[marker]) >= _SINGLED_OUT:
                return await self._wait_alone(marker, retry_after(reply))
        self._stuck_since = self._stuck_since or time.monotonic()
        waited, asked = time.monotonic() - self._stuck_since, retry_after(reply)
        if down:
            if not self._accepted or waited > LONGEST_RESTART:
                return False
            self.on_wait("The gateway is down", LONGEST_RESTART - waited)
            await asyncio.sleep(_RESTART_PAUSE)
        elif waited + asked > LONGEST_WAIT:
            self.gave_up = True
            return False
        elif reply.sent_at < self._held_until:
            await self.wait()  # It was sent before the last hold ended, so it tells nothing new.
        else:
            await self.back_off(asked)
        return True

    async def _wait_alone(self, marker: str, asked: float) -> bool:
        tries = self._tries_alone.pop(marker, 0)
        if tries == _TRIES_ALONE or asked > LONGEST_WAIT:
            return False
        self._tries_alone[marker] = tries + 1
        await asyncio.sleep(asked or _FIRST_PAUSE * 2**tries)
        await self.wait()
        return True

    def note(self, limited: bool) -> None:
        if not limited:
            self._accepted += 1
            self._gap = max(self._gap * _SPEED_UP, self._least_gap)
            self._pause, self._stuck_since, self.gave_up = _FIRST_PAUSE, None, False

    async def back_off(self, seconds: float) -> None:
        """Hold back every sender after a 429 that asked for `seconds`, or for no time in particular."""
        now, seconds = time.monotonic(), seconds or self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        then, accepted_then = self._last_limit or (now, -1)
        if self._accepted > accepted_then:
            self._gap = max((now - then) / (self._accepted - accepted_then), self._least_gap)
            self._last_limit = now, self._accepted
        self._next, self._held_until = max(self._next, now + seconds), time.time() + seconds
        self.on_wait("The gateway limits the rate", seconds)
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
