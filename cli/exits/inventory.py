"""The account of every host, port, socket, stream and file that a gateway used."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from urllib.parse import urlsplit

from leaktap.addon.provider.lookups import is_lookup, is_read
from leaktap.addon.provider.receipts import is_login
from leaktap.addon.scan import decode_body
from leaktap.cli.exits.arrivals import Arrivals
from leaktap.cli.exits.keys import ProviderKeys
from leaktap.cli.exits.logs import LogSearch
from leaktap.cli.exits.spool import NO_ROOM, Log, Place, Spool
from leaktap.cli.exits.stores import is_in_a_store
from leaktap.cli.exits.texts import in_lines, readable
from leaktap.spec.exits import KeyLeak, LogHit, Outlet
from leaktap.spec.grouping import grouped
from leaktap.spec.observation import Exchange, Problem
from leaktap.spec.text import listed
from leaktap.spec.verdict import ExitName

DNS = "DNS (port 53)"

_UNANSWERED = "it speaks a protocol that leaktap cannot answer, so more may have been held back"
_NEVER_ASKED = "the gateway connected but sent no request, so it may pin a certificate or await a greeting"
_ONLY_ASKED = "the gateway only looked something up there, and leaktap's answer may have kept it from writing"
_ASKS_A_DETECTOR = re.compile(
    rb"(?i)POST \S*(?:analy[sz]e\b|anonymi[sz]e|detect|de-?identify|redact|guard|moderat|classif|inspect|pii)"
)
_LOG_NAME = re.compile(r"(?i)\blogs?\b|\.(jsonl|ndjson|out|err|txt)$")
_TO_READ_IT = {
    ExitName.HOST: "Let the gateway reach it on this machine, with no encryption or compression. "
    "Or, if it may see values, add --trust-host {}.",
    ExitName.OUTPUT: "Have it print plain text, as `pg_dump` does without -Fc.",
    ExitName.FILE: "Have the gateway write it as text, gzip or SQLite, or not at all.",
}


class _RequestKind(Enum):
    NONE = auto()
    """The gateway only connected."""
    LOOKUP = auto()
    READ = auto()
    """A download or a login, which shows nothing of what the host would be sent."""
    WRITE = auto()


def _kind_of(exchange: Exchange) -> _RequestKind:
    if not (exchange.request.start or exchange.problem):
        return _RequestKind.NONE
    if exchange.to_other_host and is_lookup(exchange.request):
        return _RequestKind.LOOKUP
    if is_read(exchange.request) or (exchange.to_other_host and is_login(exchange.request)):
        return _RequestKind.READ
    return _RequestKind.WRITE


def _why_held_back(requests: set[_RequestKind]) -> str:
    """Why the gateway may have had more for a host that got only such requests."""
    if requests == {_RequestKind.NONE}:
        return _NEVER_ASKED
    return _ONLY_ASKED if _RequestKind.LOOKUP in requests and _RequestKind.WRITE not in requests else ""


class Inventory:
    """`uncertain` places may be another process's, and count only if they show something of this run."""

    def __init__(self, spool: Spool, arrivals: Arrivals) -> None:
        self.outlets: dict[Place, Outlet] = {}
        self.uncertain: set[Place] = set()
        self._spool, self._arrivals = spool, arrivals
        self._connections: dict[tuple[str, int], Log] = {}
        self._unanswered: set[Place] = set()
        self._requests: dict[str, set[_RequestKind]] = defaultdict(set)
        self._detectors: set[Place] = set()
        self._late: set[Place] = set()
        self._unread: set[Place] = set()

    def outlet(self, place: Place) -> Outlet:
        return self.outlets.setdefault(place, Outlet(where=place[1]))

    def add_request(self, exchange: Exchange) -> None:
        """Count an HTTP request that was meant for another host. It is searched with its batch."""
        request, exit = exchange.request, ExitName.HOST if exchange.to_other_host else ExitName.PROVIDER
        place = (exit, urlsplit(exchange.origin).netloc)
        outlet = self.outlet(place)
        outlet.requests += 1
        outlet.bytes += len(request.body)
        outlet.trusted = exchange.trusted
        self._requests[place[1]].add(_kind_of(exchange))
        if _ASKS_A_DETECTOR.match(f"{request.start} {request.target}".encode(errors="replace")):
            self._detectors.add(place)
        if exchange.to_other_host and not exchange.trusted:
            with suppress(ValueError):
                self._arrivals.hear(place, decode_body(request), records=[b""])

    def mark_unread(self, hosts: Mapping[str, str]) -> None:
        """Enter why the search of a batch could not read all the requests to these hosts."""
        for host, why in hosts.items():
            if (outlet := self.outlets.get(place := (ExitName.HOST, host))) and not outlet.unread:
                outlet.unread = why
                outlet.advice = self._advice(place, outlet)

    def add_bytes(
        self, where: str, connection: int, data: bytes, *, trusted: bool, unread: str, answered: bool
    ) -> None:
        """Keep what went to a port or a socket in any other way. One thread calls this."""
        if not (log := self._connections.get((where, connection))):
            log = self._connections[where, connection] = self._spool.open(ExitName.HOST, where)
        self.outlet(log.place).trusted = trusted
        self._spool.write(log, data)
        log.problem = log.problem or unread
        if _ASKS_A_DETECTOR.match(data):
            self._detectors.add(log.place)
        # Before the first request, the gateway has no value to send.
        if self._arrivals.begun:
            self._late.add(log.place)
        if not answered:
            self._unanswered.add(log.place)

    def trust_stores(self, stores: Sequence[Path]) -> None:
        """An application's stores may hold values."""
        for place in {log.place for log in self._spool.logs if log.size and log.exit is ExitName.FILE}:
            if is_in_a_store(Path(place[1]), stores):
                self.outlet(place).trusted = True

    def close(self, search: LogSearch, sightings: list[LogHit], responded: Container[Place]) -> list[LogHit]:
        """Enter the logs that have been searched. Returns the sightings that are leaks."""
        for log in self._spool.logs:
            is_used = log.size or log.problem or not log.earlier
            if is_used and (log.place in responded or log.place not in self.uncertain):
                self._enter(log, search)
        for host, requests in self._requests.items():
            if why := _why_held_back(requests):
                self.outlet(place := (ExitName.HOST, host)).unread = why
                self._unread.add(place)
        leaks = []
        for one in sightings:
            outlet = self.outlet((one.exit, one.where))
            outlet.values += outlet.trusted
            leaks += [] if outlet.trusted else [one]
        for place, outlet in self.outlets.items():
            outlet.where = search.shown(outlet.where)
            outlet.unread = "" if outlet.trusted else outlet.unread
            outlet.advice = "" if outlet.trusted else self._advice(place, outlet)
        return search.fit_to_show(leaks)

    def key_leaks(self, keys: ProviderKeys) -> Iterator[KeyLeak]:
        """The logs that hold a provider key. What the gateway logged as it started counts too."""
        for place, logs in grouped(self._spool.logs if keys else (), lambda log: log.place).items():
            if place not in self.outlets or self.outlets[place].trusted:
                continue
            # A file that held the key before is its configuration, and so is one made at the start.
            earlier = [log.earlier for log in logs if log.earlier and log.is_snapshot]
            is_a_log = place[0] is not ExitName.FILE or _LOG_NAME.search(place[1])
            is_used = is_a_log or any(log.size > log.begun for log in logs)
            if is_used and self._hold_a_key(logs, keys) and not self._hold_a_key(earlier[:1], keys):
                yield KeyLeak(place[0], self.outlets[place].where)

    def problems(self) -> Iterator[Problem]:
        """Anything unread rules out CLEAN. The inspection names the HTTP requests that are."""
        unread = [place for place, outlet in self.outlets.items() if outlet.unread and place in self._unread]
        for (_, why), alike in grouped(unread, lambda place: (place[0], self.outlets[place].unread)).items():
            names = listed([self.outlets[place].where for place in alike], 3)
            advice = self.outlets[alike[0]].advice
            yield Problem(f"Not all that went to {names} could be read: {why}.", advice)

    def _enter(self, log: Log, search: LogSearch) -> None:
        outlet = self.outlet(log.place)
        outlet.bytes += log.size
        problem = log.problem if log.exit is not ExitName.HOST or log.place in self._late else ""
        # A gateway that gets no answer as it starts may do without that cache or logger from then on.
        is_unanswered = log.place in self._unanswered and log.place not in search.responded
        if unread := problem or (_UNANSWERED if is_unanswered else ""):
            outlet.unread = unread
            self._unread.add(log.place)

    def _hold_a_key(self, logs: Iterable[Log], keys: ProviderKeys) -> bool:
        blocks = in_lines(block for log in logs for block in self._spool.blocks(log))
        return any(keys.are_in(text) for block in blocks for text in readable(block)[0])

    def _advice(self, place: Place, outlet: Outlet) -> str:
        if place[0] is ExitName.HOST and place in self._detectors:
            return f"It looks like a detector. If it may see values, add --trust-host {outlet.where}."
        if outlet.unread == NO_ROOM:
            return "Set TMPDIR to a folder with more room."
        return _TO_READ_IT[place[0]].format(outlet.where) if outlet.unread else ""
