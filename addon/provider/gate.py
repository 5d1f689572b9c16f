"""Holds overlapping requests, then lets them go in reverse."""

import asyncio
from contextlib import suppress

from leaktap.spec.case import Hold

RELEASE_GAP = 0.02


class WaitingRoom:
    """The waiting room of one `Hold` group. Once open, it stays open."""

    def __init__(self) -> None:
        self._opened = asyncio.Event()
        self._arrivals: list[str] = []

    @property
    def is_open(self) -> bool:
        return self._opened.is_set()

    def open(self) -> None:
        self._opened.set()

    async def wait(self, hold: Hold, marker: str) -> None:
        if self.is_open:
            return
        self._arrivals.append(marker)
        place = len(self._arrivals)
        # A gateway that sends one request twice has not brought a second caller.
        if len(set(self._arrivals)) < hold.size:
            with suppress(TimeoutError):
                async with asyncio.timeout(hold.seconds):
                    await self._opened.wait()
        self.open()
        await asyncio.sleep((len(self._arrivals) - place) * RELEASE_GAP)
