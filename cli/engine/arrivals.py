"""Tells when the logs and telemetry of a run have caught up with it.

They lag behind the requests that they tell of. So a run begins and ends with a harmless request, and a
place that has shown the first one's marker is *behind* until it has shown the last one's too.
"""

import time
from collections import defaultdict
from pathlib import PurePath

from leaktap.addon.scan.text import skeleton
from leaktap.cli.engine import controls
from leaktap.cli.exits.spool import BLOCK, Log, Spool, is_compressed
from leaktap.spec.verdict import ExitName

Place = tuple[ExitName, str]

_FIRST_WITHIN = 8 * BLOCK
_OVERLAP = 256


class Arrivals:
    """`heard` has the time at which each place last received anything, once the run had begun."""

    def __init__(self, spool: Spool) -> None:
        self.first, self.last = controls.fresh_marker(), controls.fresh_marker()
        self.heard: dict[Place, float] = {}
        self._spool = spool
        self._shown: dict[str, set[Place]] = defaultdict(set)
        self._begun: dict[Log, int] | None = None
        self._looked: dict[Log, int] = {}

    def begin(self) -> None:
        """What came out so far was no answer to a request."""
        self._begun = {log: log.size for log in self._spool.logs}
        self._looked = dict(self._begun)

    def hear(self, place: Place, data: bytes) -> None:
        if self._begun is not None:
            self.heard[place] = time.monotonic()
            letters = skeleton(data)
            for marker in (self.first, self.last):
                if skeleton(marker.encode()) in letters:
                    self._shown[marker].add(place)

    def look(self, skim: bool = False) -> None:
        """Read what the logs have gained. To `skim` is to read only as far as the first marker may stand."""
        for log in list(self._spool.logs) if self._begun is not None else ():
            start, end = self._looked.get(log, 0), log.size
            self._looked[log] = end
            if start < end and is_compressed(self._spool.read(log, 0, 16)):
                for block in self._spool.blocks(log):
                    self.hear((log.exit, log.where), block)
                continue
            for at in range(start, min(end, start + _FIRST_WITHIN) if skim else end, BLOCK):
                self.hear(
                    (log.exit, log.where), self._spool.read(log, max(at - _OVERLAP, 0), BLOCK + _OVERLAP)
                )

    @property
    def caught_up(self) -> set[Place]:
        return self._shown[self.last]

    @property
    def behind(self) -> set[Place]:
        """A file is not behind if a new one in its folder has taken over."""
        early = self._shown[self.first]
        successors = {_folder(place) for place in self.caught_up - early if place[0] is ExitName.FILE}
        return {place for place in early - self.caught_up if _folder(place) not in successors}


def _folder(place: Place) -> tuple[ExitName, PurePath]:
    return place[0], PurePath(place[1]).parent
