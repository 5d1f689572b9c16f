"""Watches a gateway's other exits through a run: the hosts that it calls, its output and its files."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import msgspec

from leaktap.addon.scan import decode_body
from leaktap.cli.engine.traffic import Traffic, Trial
from leaktap.cli.exits.arrivals import Arrivals
from leaktap.cli.exits.command import WatchedCommand
from leaktap.cli.exits.files import OWN_PREFIX, Files, matches
from leaktap.cli.exits.logs import LogSearch
from leaktap.cli.exits.origins import Owners
from leaktap.cli.exits.spool import Place, Spool
from leaktap.cli.options.settings import Settings
from leaktap.cli.targets import proxying
from leaktap.cli.targets.managed import STREAMS, Managed
from leaktap.fixtures import harmless
from leaktap.spec.capture import Capture
from leaktap.spec.case import Case
from leaktap.spec.errors import LeaktapError
from leaktap.spec.exits import LogHit, Outlet, WatchedExit
from leaktap.spec.observation import Exchange, Problem, Run
from leaktap.spec.text import listed
from leaktap.spec.verdict import ExitName

USUAL_BATCH_SECONDS = 6.0
"""Most senders batch for 5 s, so a host may stay silent for this long and still have something to say."""

_NO_CONTROL = "Check that the gateway writes there, or stop watching it."
_POLL_SECONDS = 0.05
_NUDGES = 64
_STILL_TALKING_SECONDS = 2.0


class Watch:
    """The engine calls the public methods in the order in which they stand."""

    def __init__(self, settings: Settings, spool: Spool, variables: dict[str, str]) -> None:
        self._settings, self._exits, self._spool, self._variables = settings, settings.exits, spool, variables
        self._files = Files(self._exits.paths, spool)
        self._commands = [
            WatchedCommand(command, spool, settings.timeout) for command in self._exits.commands
        ]
        self._streams = {name: spool.open(ExitName.OUTPUT, name) for name in STREAMS if self._exits.output}
        self._owners, self._arrivals = Owners(), Arrivals(spool)
        self._outlets: dict[Place, Outlet] = {}
        self._failures: dict[WatchedCommand, LeaktapError | None] = {}
        self._reading = threading.Lock()
        self._talking: set[Place] = set()
        self._began, self._requests = 0.0, 0
        self._stops_gateway = self._waited = False

    def rig(self, gateway: Managed) -> Callable[[str], AbstractAsyncContextManager[None]]:
        """The same gateway, started so that its exits can be watched."""
        self._stops_gateway = bool(gateway.command)
        if self._variables and not gateway.command:
            lines = proxying.as_shell(self._variables, self._settings.capture_token)
            self._exits.tell(f"# Run the gateway with these variables.\n{lines}")
        # Python holds back what it prints to a pipe, and loses that when it is terminated.
        variables = self._variables | ({"PYTHONUNBUFFERED": "1"} if self._streams else {})
        on_output = self._keep_output if self._streams else None
        grace = gateway.grace + self._exits.flush
        return partial(self._running, replace(gateway, variables=variables, on_output=on_output, grace=grace))

    @asynccontextmanager
    async def _running(self, gateway: Managed, upstream: str) -> AsyncIterator[None]:
        async with gateway(upstream):
            yield
        # A command may fail by now: `docker logs` does once its container is gone.
        for command in self._commands if self._stops_gateway else ():
            await command.read()

    async def begin(self, traffic: Traffic) -> None:
        """The gateway is ready, and has been sent nothing yet."""
        traffic.on_proxied = self._see
        # The second reading shows what changes while the gateway is idle.
        for _ in range(2):
            await self._read_all(whole=True)
        self._arrivals.begin()
        self._began = time.monotonic()

    async def mark_start(self, traffic: Traffic) -> None:
        await traffic.send([Trial(harmless.control(traffic.client.control_route, self._arrivals.first))])

    def expect(self, cases: Iterable[Case]) -> None:
        self._owners.add(cases)

    async def await_late_senders(self, traffic: Traffic) -> None:
        """Send the last marker, and wait for it up to the limit."""
        arrivals, last = self._arrivals, harmless.control(traffic.client.control_route, self._arrivals.last)
        await self._read_all()
        await asyncio.to_thread(arrivals.look, skim=True)
        await traffic.send([Trial(last)])
        self._requests = traffic.client.requests
        ended, nudges, limit = time.monotonic(), 0, self._exits.flush
        while True:
            asked = time.monotonic()
            await self._read_all()
            await asyncio.to_thread(arrivals.look, idle=not nudges)
            await traffic.collect()
            if self._has_caught_up(ended) or asked - ended >= limit:
                break
            await asyncio.sleep(min(max(4 * _POLL_SECONDS, time.monotonic() - asked), limit))
            if arrivals.behind and asked - ended >= 0.6 * limit and nudges < _NUDGES:
                # What waits for a full buffer rather than for a timer needs more to come after it.
                await traffic.send([Trial(last) for _ in range(_NUDGES // 4)], most=1)
                nudges += _NUDGES // 4
        recently = max(time.monotonic() - _STILL_TALKING_SECONDS, ended)
        self._talking = {place for place in arrivals.behind if arrivals.heard[place] > recently}
        self._waited = True
        await asyncio.to_thread(self._read, databases=True, whole=True)

    def finish(self, run: Run) -> list[LogHit]:
        """The gateway has stopped, if leaktap started it. Adds to `run` what was watched, and how well."""
        try:
            self._read(databases=True, whole=True)
        except LeaktapError as error:
            run.problems.append(Problem(error.cause, error.fix))
        self._arrivals.look()
        # A gateway that was stopped has sent all that it ever will, unless it was cut short.
        behind = self._arrivals.behind if self._waited else set()
        unquiet = behind & self._talking if self._stops_gateway else behind
        search = LogSearch(self._spool, self._owners, self._files.rotated)
        sightings = search.run()
        responded = search.responded | self._arrivals.responded(self._requests)
        heard = {exit for exit, _ in responded}
        for log in self._spool.logs:
            self._outlets.setdefault(log.place, Outlet(where=log.where)).bytes += log.size
        for outlet in self._outlets.values():
            outlet.where = search.shown(outlet.where)
        run.exits = [
            WatchedExit(
                exit=name,
                control_seen=name in heard,
                quiet=self._waited and all(exit is not name for exit, _ in unquiet),
                outlets=[outlet for (exit, _), outlet in sorted(self._outlets.items()) if exit is name],
            )
            for name in (ExitName.PROVIDER, *self._exits.watched)
        ]
        run.problems += self._unread(search)
        run.problems += self._doubts(search, responded, unquiet) if self._waited else ()
        if lost := sorted(search.shown(where) for _, where in behind - unquiet):
            run.notes.append(f"The run's last request never showed in {listed(lost)}, as its first one did.")
        if self._exits.intercept and self._exits.unproxied:
            run.notes.append(f"Trusted with values, and so not watched: {listed(self._exits.unproxied, 12)}.")
        return sightings

    async def follow(self) -> None:
        while self._exits.paths:
            began = time.monotonic()
            with suppress(LeaktapError):  # The last reading meets the same error, and reports it.
                await asyncio.to_thread(self._read)
            await asyncio.sleep(max(_POLL_SECONDS, min(4 * (time.monotonic() - began), 1.0)))

    def close(self) -> None:
        with self._reading:
            self._files.close()
            for command in self._commands:
                command.close()

    def _see(self, exchange: Exchange) -> Exchange:
        """Count a request that came through the proxy, and mark it if its host may see values."""
        place = (
            ExitName.HOST if exchange.to_other_host else ExitName.PROVIDER,
            urlsplit(exchange.origin).netloc,
        )
        outlet = self._outlets.setdefault(place, Outlet(where=place[1]))
        outlet.requests += 1
        outlet.bytes += len(exchange.request.body)
        outlet.trusted = exchange.to_other_host and proxying.is_trusted(exchange.origin, self._exits.trusted)
        if exchange.to_other_host and not outlet.trusted:
            with suppress(ValueError):
                self._arrivals.hear(place, decode_body(exchange.request), records=[b""])
        return msgspec.structs.replace(exchange, trusted=outlet.trusted)

    def _keep_output(self, stream: str, data: bytes) -> None:
        self._spool.write(self._streams[stream], data)

    def _read(self, databases: bool = False, whole: bool = False) -> None:
        with self._reading:
            self._files.poll(whole)
            if databases:
                self._files.read_databases(whole)

    async def _read_all(self, whole: bool = False) -> None:
        await asyncio.to_thread(self._read, databases=True, whole=whole)
        for command in self._commands:
            self._failures[command] = await command.read()

    def _has_caught_up(self, ended: float) -> bool:
        arrivals, now = self._arrivals, time.monotonic()
        if arrivals.behind or set(self._exits.watched) - {exit for exit, _ in arrivals.caught_up}:
            return False
        # A host that tells only of errors, say, never shows a harmless marker.
        selective = any(exit is ExitName.HOST for exit, _ in arrivals.heard.keys() - arrivals.caught_up)
        return not self._exits.intercept or now - (ended if selective else self._began) >= USUAL_BATCH_SECONDS

    def _unread(self, search: LogSearch) -> Iterable[Problem]:
        for problem in dict.fromkeys(log.problem for log in self._spool.logs if log.problem):
            places = _named(search, (log.where for log in self._spool.logs if log.problem == problem))
            yield Problem(f"Not all of {places} could be read: {problem}.", "A value may hide in the rest.")

    def _doubts(self, search: LogSearch, responded: set[Place], unquiet: set[Place]) -> Iterable[Problem]:
        """Why a run that got to its end still cannot vouch for a place."""
        files = [Path(where) for exit, where in responded if exit is ExitName.FILE]
        for root in self._exits.paths:
            if not (paths := matches(root)):
                yield Problem(f"The watched path {root} does not exist.", "Name what the gateway writes to.")
            elif not any(file.is_relative_to(path) for file in files for path in paths):
                yield Problem(f"The watched path {root} showed no sign of this run's requests.", _NO_CONTROL)
        for command, failure in self._failures.items():
            if failure:
                yield Problem(failure.cause, failure.fix)
            elif (ExitName.OUTPUT, command.name) not in responded:
                cause = f"The watched command `{command.name}` showed no sign of this run's requests."
                yield Problem(cause, _NO_CONTROL)
        if hiding := _named(search, search.hiding_places(responded)):
            yield Problem(
                f"{hiding} already held this seed's values, so storing them again may have left no trace.",
                "Remove what an earlier run left there, or choose another --seed.",
            )
        if late := _named(search, (where for _, where in unquiet)):
            yield Problem(
                f"The run's last request had not shown in {late} after {self._exits.flush:g} s.",
                "More may be on its way there. Raise --flush-seconds.",
            )


def _named(search: LogSearch, places: Iterable[str]) -> str:
    return listed(sorted(set(map(search.shown, places))))


@asynccontextmanager
async def open_watch(settings: Settings, capture: Capture) -> AsyncIterator[Watch]:
    with closing(Spool()) as spool, TemporaryDirectory(prefix=OWN_PREFIX) as folder:
        variables = {}
        if settings.exits.intercept:
            kept = settings.capture_ca_dir.expanduser() if settings.capture_ca_dir else Path(folder)
            bundle = proxying.write_bundle(kept, await capture.intercept())
            variables = proxying.variables(
                capture.url, settings.capture_token, bundle, settings.exits.unproxied
            )
        with closing(Watch(settings, spool, variables)) as watch:
            following = asyncio.create_task(watch.follow())
            try:
                yield watch
            finally:
                following.cancel()
