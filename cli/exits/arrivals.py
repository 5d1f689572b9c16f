"""Tells which logs and hosts respond to a run's requests, and when they have caught up with it.

They lag behind the requests that they tell of. So a run begins and ends with a harmless request, and a
place that has shown the first one's marker is *behind* until it has shown the last one's too.
"""

import os
import re
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePath

from leaktap.addon.scan.text import skeleton
from leaktap.cli.exits.spool import BLOCK, Log, Place, Spool, is_compressed
from leaktap.spec.markers import marker
from leaktap.spec.verdict import ExitName

_FIRST_WITHIN = 8 * BLOCK
_OVERLAP = 256
_VARYING = re.compile(rb"\b(?:[^\W\d]*+\d\w*|\w{20,})")
"""Times, ids and random tokens. A line without them is its *form*."""

_MOST_RECORDS = 20_000
_FEWEST_RECORDS = 3
_REQUESTS_A_RECORD = 10


class Arrivals:
    """`heard` has the time at which each place last received anything, once the run had begun."""

    def __init__(self, spool: Spool) -> None:
        self.first, self.last = marker(secrets.token_hex(8)), marker(secrets.token_hex(8))
        self.heard: dict[Place, float] = {}
        self._spool = spool
        self.begun = False
        self._shown: dict[str, set[Place]] = defaultdict(set)
        self._looked: dict[Log, int] = {}
        self._gained: dict[Place, Counter[bytes]] = defaultdict(Counter)
        self._idle_readings: dict[Place, Counter[bytes]] = defaultdict(Counter)

    def begin(self) -> None:
        """What came out so far was no answer to a request."""
        self.begun = True
        for log in list(self._spool.logs):
            self._looked[log] = log.begun = log.size
            forms = _forms(log, self._spool.read(log, max(log.size - BLOCK, 0), BLOCK))
            self._idle_readings[log.place].update(dict.fromkeys(forms, _FEWEST_RECORDS))

    def hear(self, place: Place, data: bytes, records: Sequence[bytes] = ()) -> None:
        """`records` are the forms of the lines, rows or requests in `data`."""
        if self.begun:
            self.heard[place] = time.monotonic()
            self._gained[place].update(records)
            letters = skeleton(data)
            for words in (self.first, self.last):
                if skeleton(words.encode()) in letters:
                    self._shown[words].add(place)

    def look(self, skim: bool = False, idle: bool = False) -> None:
        """Read what the logs have gained. To `skim` is to read only as far as the first marker may stand.

        With `idle`, no request has been sent since the last look.
        """
        for log in list(self._spool.logs) if self.begun else ():
            start, end = self._looked.get(log, 0), log.size
            self._looked[log] = end
            if start < end and is_compressed(self._spool.read(log, 0, 16)):
                self._gained.pop(log.place, None)
                for block in self._spool.blocks(log):
                    self.hear(log.place, block, self._sample(log, block))
                continue
            for at in range(start, min(end, start + _FIRST_WITHIN) if skim else end, BLOCK):
                overlap = min(at, _OVERLAP)
                data = self._spool.read(log, at - overlap, min(BLOCK, end - at) + overlap)
                self.hear(log.place, data, forms := self._sample(log, data[overlap:]))
                self._idle_readings[log.place].update(set(forms) if idle else ())

    def responded(self, requests: int) -> set[Place]:
        """The places that showed a marker, or gained records in step with so many requests.

        That rules out a login, which comes once, and a heartbeat, which comes while nothing is sent too.
        """
        responded = self._shown[self.first] | self._shown[self.last]
        for place, gained in self._gained.items():
            idle = self._idle_readings[place]
            records = sum(count for form, count in gained.items() if idle[form] < _FEWEST_RECORDS)
            if records >= max(min(requests, _MOST_RECORDS) // _REQUESTS_A_RECORD, _FEWEST_RECORDS):
                responded.add(place)
        return responded

    @property
    def caught_up(self) -> set[Place]:
        return self._shown[self.last]

    @property
    def behind(self) -> set[Place]:
        """A file is not behind if it is gone, or if a new one in its folder has taken over."""
        early = self._shown[self.first]
        gone = {(exit, where) for exit, where in early if exit is ExitName.FILE and not os.path.exists(where)}
        successors = {_folder(place) for place in self.caught_up - early if place[0] is ExitName.FILE}
        return {place for place in early - gone - self.caught_up if _folder(place) not in successors}

    def _sample(self, log: Log, data: bytes) -> list[bytes]:
        wanted = log.place not in self._shown[self.first] and self._gained[log.place].total() < _MOST_RECORDS
        return _forms(log, data) if wanted else []


def _forms(log: Log, data: bytes) -> list[bytes]:
    """A place that was written afresh has gained one record, whatever it holds."""
    if log.is_snapshot and log.earlier:
        return [b""] if data else []
    return [_VARYING.sub(b"", line[:_OVERLAP]) for line in data.splitlines()[:_MOST_RECORDS] if line]


def _folder(place: Place) -> tuple[ExitName, PurePath]:
    return place[0], PurePath(place[1]).parent
