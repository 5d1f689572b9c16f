"""Watches a gateway's other exits through a run: the hosts that it calls, its output and its files."""

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import msgspec
import psutil

from leaktap.cli.engine.traffic import Traffic, Trial
from leaktap.cli.exits.arrivals import Arrivals
from leaktap.cli.exits.command import WatchedCommand
from leaktap.cli.exits.files import OWN_PREFIX, Files, matches, shortened
from leaktap.cli.exits.folders import Folders, held_open, nameless_files
from leaktap.cli.exits.inventory import DNS, Inventory
from leaktap.cli.exits.keys import ProviderKeys
from leaktap.cli.exits.logs import LogSearch
from leaktap.cli.exits.origins import Owners
from leaktap.cli.exits.spool import Place, Spool
from leaktap.cli.options.settings import Settings
from leaktap.cli.options.shell import shown_command
from leaktap.cli.targets import proxying
from leaktap.cli.targets.managed import STREAMS, Managed
from leaktap.cli.targets.seal.contacts import Contact, Discarding, Opened, Way
from leaktap.cli.targets.seal.launch import Seal
from leaktap.fixtures import harmless
from leaktap.spec.capture import Capture
from leaktap.spec.case import Case
from leaktap.spec.dialects.wordless import Moderations
from leaktap.spec.errors import LeaktapError
from leaktap.spec.exits import LogHit, WatchedExit
from leaktap.spec.observation import Exchange, Problem, Run
from leaktap.spec.text import listed
from leaktap.spec.verdict import ExitName

USUAL_BATCH_SECONDS = 6.0
"""Most senders batch for 5 s. A run that has found a leak already waits this long, to name them too."""

SLOW_BATCH_SECONDS = 22.0
"""Loggers that upload to a bucket batch for up to 20 s. A run that may yet be CLEAN outlasts them."""

STOPS_GENTLY = os.name == "posix"
"""Windows can only kill a gateway, which then flushes nothing."""

_CATCH_UP_SECONDS = 10.0
"""How much longer a place is waited for if it is known to be behind."""

_NO_CONTROL = "Check that the gateway writes there, or stop watching it."
_POLL_SECONDS = 0.05
_NUDGES = 64
_STILL_TALKING_SECONDS = 2.0


class Watch:
    """The engine calls the public methods in the order in which they stand."""

    def __init__(self, settings: Settings, capture: Capture, spool: Spool, folder: Path) -> None:
        self._settings, self._exits, self._capture = settings, settings.exits, capture
        self._spool, self._folder = spool, folder
        self._watched = self._exits.watched
        self._files = Files(self._exits.paths, spool)
        self._commands = [
            WatchedCommand(command, shown_command(command), spool, settings.timeout)
            for command in self._exits.commands
        ]
        self._owners, self._arrivals = Owners(), Arrivals(spool)
        self._inventory = Inventory(spool, self._arrivals)
        self._failures: dict[WatchedCommand, LeaktapError | None] = {}
        self._seal: Seal | None = None
        self._folders: Folders | None = None
        self._held: set[Path] = set()
        self._reading = threading.Lock()
        self._talking: set[Place] = set()
        self._requests = 0
        self._waited: float | None = None

    def rig(self, gateway: Managed) -> Callable[[str], AbstractAsyncContextManager[None]]:
        """The same gateway, started so that its exits can be watched."""
        return partial(self._started if gateway.command else self._awaited, gateway)

    async def begin(self, traffic: Traffic) -> None:
        """The gateway is ready, and has been sent nothing yet."""
        traffic.on_proxied = self._see
        # The second reading shows what changes while the gateway is idle.
        for _ in range(2):
            await self._read_all(whole=True)
        await traffic.collect()
        with self._reading:
            self._files.begin()
            self._arrivals.begin()

    @property
    def sealed(self) -> bool | None:
        """Whether the gateway is in a seal, if leaktap started it."""
        return not self._seal.missing if self._seal else None

    async def mark_start(self, traffic: Traffic) -> None:
        await traffic.send([Trial(harmless.control(traffic.client.control_route, self._arrivals.first))])

    def expect(self, cases: Iterable[Case]) -> None:
        self._owners.add(cases)

    def mark_unread(self, hosts: Mapping[str, str]) -> None:
        self._inventory.mark_unread(hosts)

    async def await_late_senders(self, traffic: Traffic, has_leaked: bool) -> None:
        """Send the last marker, and wait for it and for whatever is sent in batches."""
        arrivals, last = self._arrivals, harmless.control(traffic.client.control_route, self._arrivals.last)
        await self._read_all()
        await asyncio.to_thread(arrivals.look, skim=True)
        await traffic.send([Trial(last)])
        self._requests = traffic.client.requests
        least = most = self._exits.flush or 0.0
        if self._exits.flush is None:
            least = USUAL_BATCH_SECONDS if has_leaked and self._exits.any_leak_fails else SLOW_BATCH_SECONDS
            most = least + _CATCH_UP_SECONDS
        traffic.client.pace.on_wait("Logs and telemetry may come late", least)
        ended, nudges = time.monotonic(), 0
        while True:
            waited = time.monotonic() - ended
            await self._read_all()
            await asyncio.to_thread(arrivals.look, idle=not nudges)
            await traffic.collect()
            if waited >= (most if arrivals.behind else least):
                break
            await asyncio.sleep(min(max(most / 20, 4 * _POLL_SECONDS), most - waited))
            if arrivals.behind and waited >= 0.6 * most and nudges < _NUDGES:
                # What waits for a full buffer rather than for a timer needs more to come after it.
                await traffic.send([Trial(last) for _ in range(_NUDGES // 4)], most=1)
                nudges += _NUDGES // 4
        traffic.client.pace.on_wait("", 0)
        recently = max(time.monotonic() - _STILL_TALKING_SECONDS, ended)
        self._talking = {place for place in arrivals.behind if arrivals.heard[place] > recently}
        self._waited = most
        await asyncio.to_thread(self._read, databases=True, whole=True)
        for link, name in nameless_files(self._seal.processes() if self._seal else ()):
            with suppress(OSError), link.open("rb") as file:
                log = self._spool.open(ExitName.FILE, str(shortened(name)))
                self._spool.copy(file, log, 0, link.stat().st_size)

    def finish(self, run: Run, keys: ProviderKeys) -> list[LogHit]:
        """The gateway has stopped, if leaktap started it. Adds to `run` what was watched, and how well."""
        try:
            self._add_changed_files()
            self._read(databases=True, whole=True)
        except LeaktapError as error:
            run.problems.append(Problem(error.cause, error.fix))
        self._arrivals.look()
        self._files.merge_deleted()
        search, inventory = LogSearch(self._spool, self._owners, self._files.rotated), self._inventory
        sightings = search.run()
        responded = search.responded | self._arrivals.responded(self._requests)
        if app := self._settings.target.app:
            inventory.trust_stores(app.stores)
        leaks = inventory.close(search, sightings, search.responded | self._arrivals.caught_up)
        run.key_leaks += inventory.key_leaks(keys)
        run.problems += inventory.problems()
        # A gateway that was asked to stop has sent all that it ever will.
        behind = self._arrivals.behind if self._waited is not None else set()
        behind -= {place for place, outlet in inventory.outlets.items() if outlet.trusted}
        unquiet = behind & self._talking if self._seal and STOPS_GENTLY else behind
        run.problems += self._doubts(search, responded, unquiet) if self._waited is not None else ()
        run.exits = [
            WatchedExit(
                exit=name,
                control_seen=any(exit is name for exit, _ in responded),
                quiet=self._waited is not None and all(exit is not name for exit, _ in unquiet),
                outlets=[outlet for (exit, _), outlet in sorted(inventory.outlets.items()) if exit is name],
            )
            for name in (ExitName.PROVIDER, *self._watched)
        ]
        if lost := _named(search, (where for _, where in behind - unquiet)):
            run.notes.append(f"The run's last request never showed in {lost}, as its first one did.")
        self._note_blind_spots(run)
        return leaks

    async def follow(self) -> None:
        while True:
            began = time.monotonic()
            with suppress(LeaktapError):  # The last reading meets the same error, and reports it.
                await asyncio.to_thread(self._read)
            await asyncio.sleep(max(_POLL_SECONDS, min(9 * (time.monotonic() - began), 1.0)))

    def close(self) -> None:
        with self._reading:
            self._files.close()
            for command in self._commands:
                command.close()

    @asynccontextmanager
    async def _awaited(self, gateway: Managed, upstream: str) -> AsyncIterator[None]:
        """Someone else starts the gateway, and has to be told how to make the capture its proxy."""
        settings = self._settings
        if self._exits.intercept:
            folder = settings.capture_ca_dir.expanduser() if settings.capture_ca_dir else self._folder
            bundle = proxying.write_bundle(folder, await self._capture.intercept())
            variables = proxying.variables(
                self._capture.url, settings.capture_token, bundle, self._exits.unproxied
            )
            lines = proxying.as_shell(variables, settings.capture_token)
            self._exits.tell(f"# Run the gateway with these variables.\n{lines}")
        async with gateway(upstream):
            yield

    @asynccontextmanager
    async def _started(self, gateway: Managed, upstream: str) -> AsyncIterator[None]:
        self._watched = [ExitName.HOST, ExitName.OUTPUT, ExitName.FILE]
        seal = Seal(self._settings, self._capture, self._folder, self._hear, not self._exits.no_seal)
        seal.on_file = self._follow_file
        self._seal, self._folders = seal, Folders(everywhere=bool(seal.missing))
        with self._reading:
            for path in self._folders.recent():
                self._files.remember(path)
        streams = {name: self._spool.open(ExitName.OUTPUT, name) for name in STREAMS}
        async with replace(
            gateway,
            seal=seal,
            # Python holds back what it prints to a pipe, and loses that when it is terminated.
            variables={**gateway.variables, "PYTHONUNBUFFERED": "1"},
            on_output=lambda name, data: self._spool.write(streams[name], data),
            grace=gateway.grace + _CATCH_UP_SECONDS,
        )(upstream):
            yield
        # A command may fail by now: `docker logs` does once its container is gone.
        for command in self._commands:
            await command.read()

    def _see(self, exchange: Exchange) -> Exchange:
        """Enter a request that was meant for another host, and mark it if that host may see values."""
        trusted = proxying.is_trusted(exchange.origin, self._exits.trusted)
        if trusted and exchange.answer and exchange.answer.dialect == Moderations.name:
            # A guardrail may have each prompt moderated there, as it would by any other detector.
            exchange = msgspec.structs.replace(exchange, to_other_host=True, marker=None)
        if app := self._settings.target.app:
            host = urlsplit(exchange.origin)
            trusted |= host.netloc in app.sources or host.hostname in app.sources
        trusted &= exchange.to_other_host
        self._inventory.add_request(exchange := msgspec.structs.replace(exchange, trusted=trusted))
        return exchange

    def _hear(self, contact: Contact) -> None:
        self._inventory.add_bytes(
            DNS if contact.way is Way.DNS else contact.where,
            0 if contact.way is Way.DNS else contact.connection,
            contact.data,
            trusted=contact.trusted and contact.way is not Way.DNS,
            unread=contact.unread,
            answered=contact.way is not Way.UNANSWERED,
        )

    def _follow_file(self, event: Opened | Discarding) -> None:
        if isinstance(event, Opened):
            self._files.add(Path(event.path), event.size)
        elif self._arrivals.begun:  # Before the first request, the gateway has no value to write.
            with self._reading:
                self._files.rescue(Path(event.path))

    def _read(self, databases: bool = False, whole: bool = False) -> None:
        with self._reading:
            if self._seal and self._seal.missing and self._folders:
                for path in held_open(self._seal.processes()) - self._held:
                    self._held.add(path)
                    self._files.add(path, self._folders.size_before(path))
            self._files.poll(whole)
            if databases:
                self._files.read_databases(whole)

    async def _read_all(self, whole: bool = False) -> None:
        await asyncio.to_thread(self._read, databases=True, whole=whole)
        for command in self._commands:
            self._failures[command] = await command.read()

    def _add_changed_files(self) -> None:
        """Without a seal, a file that has changed may be the gateway's, unless another process has it open.

        A gateway that has left its seal, as a container does, is such another process.
        """
        if self._seal and self._seal.missing and self._folders:
            changed = set(self._folders.changed()) - self._held
            known = {log.where for log in self._spool.logs if log.size}
            for path in changed - held_open(
                psutil.process_iter() if changed and self._folders.everywhere else ()
            ):
                self._files.add(path, self._folders.size_before(path))
                self._inventory.uncertain |= {
                    (ExitName.FILE, where) for where in {str(shortened(path))} - known
                }

    def _note_blind_spots(self, run: Run) -> None:
        missing = self._seal and self._seal.missing
        run.sealed = self.sealed
        if missing:
            unseen = "a client that ignores the proxy, or a file that is open only briefly, may go unseen"
            run.notes.append(f"{missing.cause} Without a seal, {unseen}. {missing.fix}".strip())
        if (missing or (self._exits.intercept and not self._seal)) and self._exits.unproxied:
            run.notes.append(f"Trusted with values, and so not watched: {listed(self._exits.unproxied, 12)}.")

    def _doubts(self, search: LogSearch, responded: set[Place], unquiet: set[Place]) -> Iterable[Problem]:
        """Why a run that got to its end still cannot vouch for a place."""
        files = [Path(where).absolute() for exit, where in responded if exit is ExitName.FILE]
        for root in self._exits.paths:
            if not (paths := [path.absolute() for path in matches(root)]):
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
                f"The run's last request had not shown in {late} after {self._waited:g} s.",
                "More may be on its way there. Raise --flush-seconds.",
            )


def _named(search: LogSearch, places: Iterable[str]) -> str:
    return listed(sorted(set(map(search.shown, places))), 4)


@asynccontextmanager
async def open_watch(settings: Settings, capture: Capture) -> AsyncIterator[Watch]:
    with (
        closing(Spool()) as spool,
        TemporaryDirectory(prefix=OWN_PREFIX) as folder,
        closing(Watch(settings, capture, spool, Path(folder))) as watch,
    ):
        following = asyncio.create_task(watch.follow())
        try:
            yield watch
        finally:
            following.cancel()
