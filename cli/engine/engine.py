"""A run from start to end: capture, controls, batches of cases, and a clean stop."""

import asyncio
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec

from leaktap.cli.engine import controls, tunnel
from leaktap.cli.engine.agenda import Agenda, FollowUps
from leaktap.cli.engine.answers import ForeignAnswers
from leaktap.cli.engine.attach import LOST, AttachedCapture
from leaktap.cli.engine.captures import open_capture
from leaktap.cli.engine.client import open_client
from leaktap.cli.engine.conversations import Conversations, serve_records
from leaktap.cli.engine.drills import Drills
from leaktap.cli.engine.legs import CauseNames
from leaktap.cli.engine.recording import Recorder
from leaktap.cli.engine.session import STILL_TALKING, Session
from leaktap.cli.engine.traffic import Stop, Traffic
from leaktap.cli.engine.watch import Watch, open_watch
from leaktap.cli.exits.inspection import Inspection, Inspector
from leaktap.cli.exits.keys import ProviderKeys
from leaktap.cli.exits.worker import ScanWorker
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.cli.targets.function.server import serve_function
from leaktap.cli.targets.managed import Managed
from leaktap.cli.targets.relay import open_relay
from leaktap.spec.capture import Capture
from leaktap.spec.case import Case
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Problem, Run
from leaktap.spec.text import listed
from leaktap.spec.values import Value

INTERRUPTED = Problem("The run was interrupted.", "The results cover only what was measured until then.")

Gateway = Callable[[str], AbstractAsyncContextManager[str | None]]
"""Given the capture's URL, runs a gateway. It may yield a URL to use in place of the target's."""

Replay = Callable[[Callable[[Inspection], None]], Run]
"""Stands in for `measure`: feeds a saved run's batches to a scoring function."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a command asks of the engine: a way to build cases, and a way to score them.

    `score` gets each batch while nothing is in flight, so that it never delays a paced reply.
    `opening` may send a few cases ahead once the controls have passed, and gives those to send in place
    of `cases`. `budget` limits the requests.
    Without `capture`, cases are only sent: there are no controls, twins or upstream requests.
    Without `retries`, a case that fails is not sent again, except after a 429.
    `command` and `recipe` (JSON data, with no key in it) are saved with the flows, so that the
    command's `rescore` function can score them again. `cause_names` goes into the flows' comments.
    """

    cases: Iterable[Case]
    score: Callable[[Inspection], None]
    opening: Callable[[Session, Run], Awaitable[Iterable[Case]]] | None = None
    follow_ups: FollowUps = field(default_factory=FollowUps)
    budget: int | None = None
    command: str = ""
    recipe: Any = None
    gateway: Gateway | None = None
    capture: bool = True
    retries: bool = True
    cause_names: Callable[[Run], CauseNames] = lambda run: {}
    on_sent: Callable[[Case], None] = lambda case: None
    on_wait: Callable[[str, float], None] = lambda why, seconds: None


def measure(settings: Settings, job: Job) -> Run:
    """Run a job. Whatever stops it early, Ctrl-C included, ends up among the run's problems."""
    return asyncio.run(measure_async(settings, job))


async def measure_async(settings: Settings, job: Job) -> Run:
    run = settings.new_run()
    with closing(Recorder(settings, job.recipe)) if settings.save_flows else nullcontext() as recorder:
        engine = _Engine(settings, job, run, recorder)
        work = asyncio.create_task(engine.go())
        with stoppable(work, settings.stop):
            with _noting_problems(run):
                await work
            if engine.attached and engine.attached.lost:
                # Whatever else went wrong probably followed from this.
                run.problems.insert(0, LOST)
            run.problems = list(dict.fromkeys(run.problems))
            run.seconds = time.time() - run.started_at
            if recorder:
                with _noting_problems(run):
                    recorder.finish(run, job.command, job.recipe)
    return run


@contextmanager
def _noting_problems(run: Run) -> Iterator[None]:
    try:
        yield
    except asyncio.CancelledError:
        run.problems.insert(0, INTERRUPTED)
    except LeaktapError as error:
        run.problems.insert(0, Problem(error.cause, error.fix, error.detail))


class _Engine:
    def __init__(self, settings: Settings, job: Job, run: Run, recorder: Recorder | None) -> None:
        self.attached: AttachedCapture | None = None
        self._settings = settings
        self._job = job
        self._run = run
        self._recorder = recorder
        self._screen: AttachedCapture | None = None
        self._inspector = Inspector()
        self._worker: ScanWorker | None = None
        self._has_scored = self._has_leaked = False
        self._keys = ProviderKeys(
            [settings.target.key, settings.target.other_key, *dict(settings.target.headers).values()]
        )
        self._upstream = ""
        self._watched: list[Value] = []
        self._watch: Watch | None = None
        self._conversations: Conversations | None = None

    async def go(self) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(lambda: self._worker.close() if self._worker else None)
            capture = await self._capture(stack)
            exits = self._settings.exits
            if capture and exits.watched:
                self._watch = await stack.enter_async_context(open_watch(self._settings, capture))
            relay = (
                await stack.enter_async_context(open_relay(self._settings)) if exits.detector_url else None
            )
            if capture and (app := self._settings.target.app):
                await serve_records(capture, app)
            running = await stack.enter_async_context(AsyncExitStack())
            target = await self._target(running, capture)
            client = await running.enter_async_context(open_client(target, self._settings))
            traffic = Traffic(client, capture, self._settings)
            traffic.budget = self._job.budget
            client.pace.on_wait = self._job.on_wait
            drills = Drills(traffic, relay) if relay else None
            expect = partial(self._expect, capture)
            session = Session(traffic, self._job.retries, drills, self._job.on_sent, expect)
            try:
                # A gateway that the run started stops before the last scan, as it may flush its logs then.
                async with running:
                    if relay:
                        await relay.prove_detector()
                    await self._drive(session, traffic)
            finally:
                self._run.notes += relay.notes() if relay else ()
                self._run.requests = client.requests
                self._run.routes = dict(client.target.as_shown().routes)
                await self._score(session, client.target, final=True)
                await self._name_causes()
                if traffic.unplayed:
                    self._run.notes.append(
                        f"The gateway used {listed(sorted(traffic.unplayed))}, which the capture cannot "
                        "play. What it sent there was scanned, but no model answered."
                    )
                if capture and (dropped := await capture.dropped()):
                    self._run.notes.append(
                        f"The capture refused {dropped} request{'s' * (dropped > 1)} without its token, "
                        "in which it found no planted value."
                    )

    async def _capture(self, stack: AsyncExitStack) -> Capture | None:
        """A job without a capture may still want mitmweb, to show the client's legs."""
        if not (self._job.capture or self._settings.attach or self._settings.web):
            return None
        capture, self._settings, ca_file = await stack.enter_async_context(open_capture(self._settings))
        self.attached = capture if isinstance(capture, AttachedCapture) else None
        if self.attached and self.attached.welcome.shows_flows:
            self._screen = self.attached
            self._recorder = self._recorder or stack.enter_context(
                closing(Recorder(self._settings, self._job.recipe))
            )
        if not self._job.capture:
            return None
        self._upstream = self._settings.public_url or capture.url
        await controls.prove_capture(capture, self._settings)
        if self._settings.public_url:
            await tunnel.calibrate(capture, self._settings, ca_file, self._run)
        return capture

    async def _target(self, stack: AsyncExitStack, capture: Capture | None) -> Target:
        target = self._settings.target
        if capture is None:
            if target.url == SELF:
                raise LeaktapError(f"{SELF} needs the capture, which this run does not start.")
            return target
        gateway = self._job.gateway
        if self._watch and isinstance(gateway, Managed):
            gateway = self._watch.rig(gateway)
        url = await stack.enter_async_context(gateway(self._upstream)) if gateway else None
        if target.function:
            serving = serve_function(target, self._upstream, self._run, self._settings.timeout)
            server = await stack.enter_async_context(serving)
            return replace(target, url=server.url, inexpressible=server.inexpressible)
        if url:
            return replace(target, url=url, exact=False)
        if target.url == SELF:
            return replace(
                target, url=capture.url, key=self._settings.capture_token or target.key, exact=False
            )
        return target

    async def _drive(self, session: Session, traffic: Traffic) -> None:
        if self._watch:
            await self._watch.begin(traffic)
        if traffic.capture and (app := traffic.client.target.app):
            self._conversations = Conversations(traffic, traffic.capture, app)
            traffic.converse = self._conversations.hold
            await self._conversations.log_in()
        cases = iter(self._job.cases)
        first = list(islice(cases, 1))
        route = first[0].route if first else "chat"
        if traffic.capture and (problem := await session.prove_routing(self._upstream, route)):
            self._run.problems.append(problem)
        if traffic.one_at_a_time:
            self._run.notes.append("The gateway removes leaktap's markers, so cases ran one at a time.")
        if self._watch:
            await self._watch.mark_start(traffic)
            self._run.sealed = self._watch.sealed
        answers = ForeignAnswers(traffic)
        traffic.vet = answers.vet if traffic.capture else None
        planned = await self._job.opening(session, self._run) if self._job.opening else chain(first, cases)
        await self._send_rounds(planned, session, traffic)
        traffic.budget = None
        if self._watch:
            await self._watch.await_late_senders(traffic, self._has_leaked)
        if self._conversations:
            await self._conversations.conclude(self._run)
        answers.conclude()

    async def _send_rounds(self, cases: Iterable[Case], session: Session, traffic: Traffic) -> None:
        stopped = False
        for batches, optional in Agenda(self._job.follow_ups, traffic).rounds(cases):
            try:
                if not (stopped and optional):
                    await self._send_and_score(batches, session, traffic)
            except Stop as stop:
                if stop.final or not optional:
                    raise
                stopped = True
                self._run.notes.append(f"Some causes could not be confirmed. {stop.cause}")
                await self._score(session, traffic.client.target, final=False)

    async def _send_and_score(
        self, batches: Iterable[list[Case]], session: Session, traffic: Traffic
    ) -> None:
        for n, batch in enumerate(batches):
            if n:
                # An inspector remembers earlier batches, so a worker can take over only from the first.
                self._worker = self._worker if self._has_scored else ScanWorker()
                await self._score(session, traffic.client.target, final=False, wait=False)
            await session.run(batch)
        if not await session.settle(() if self._worker else self._inspector.scan_ahead(session.so_far())):
            self._run.settled = False
            raise Stop(STILL_TALKING.cause, STILL_TALKING.fix, final=True)
        await self._score(session, traffic.client.target, final=False)

    async def _expect(self, capture: Capture | None, cases: Sequence[Case]) -> None:
        if capture and self._settings.capture_token:
            self._watched += [value for case in cases for value in case.own_values]
            await capture.watch(self._watched)
        if self._conversations:
            await asyncio.to_thread(self._conversations.stores.expect, cases)

    async def _score(self, session: Session, target: Target, final: bool, wait: bool = True) -> None:
        """Without `wait`, a worker's inspection of this batch is scored together with the next."""
        self._has_scored = True
        batch = await session.batch(final)
        if self._watch:
            self._watch.expect(seen.case for seen in batch.observations)
        self._keys.learn(batch)
        self._run.key_leaks += self._keys.leaks_in(batch)
        if final:
            sightings = self._watch.finish(self._run, self._keys) if self._watch else []
            sightings += self._conversations.stores.finish(self._run) if self._conversations else []
            batch = msgspec.structs.replace(batch, sightings=tuple(sightings))
        for inspection in (
            self._worker.inspect(batch, wait) if self._worker else [self._inspector.inspect(batch)]
        ):
            await self._keep(inspection, target)

    async def _keep(self, inspection: Inspection, target: Target) -> None:
        self._run.problems += inspection.problems
        self._has_leaked |= bool(inspection.leaks)
        if self._watch:
            self._watch.mark_unread(inspection.unread_hosts)
        if controls.forgot_token(inspection.batch):
            self._run.problems.append(controls.NO_TOKEN)
        self._job.score(inspection)
        if self._recorder:
            legs = self._recorder.add(inspection, self._settings, target, self._upstream)
            if self._screen:
                await self._screen.show(legs)

    async def _name_causes(self) -> None:
        if self._recorder:
            self._recorder.marks.causes = self._job.cause_names(self._run)
            if self._screen:
                await self._screen.show(
                    [leg for leg in self._recorder.final_legs() if leg.findings or leg.flaw]
                )


@contextmanager
def stoppable(work: asyncio.Task[None], stop: Future[None] | None) -> Iterator[None]:
    """Cancel the work when `stop` is cancelled or, without one, on Ctrl-C or SIGTERM.

    Only the first signal cancels it. Later ones leave its clean-up to finish.
    """
    loop = asyncio.get_running_loop()

    def cancel() -> None:
        if not work.cancelling():
            work.cancel()

    def cancel_from_another_thread(_: object) -> None:
        with suppress(RuntimeError):  # The run may be over, and its loop closed.
            loop.call_soon_threadsafe(cancel)

    with ExitStack() as restore:
        if stop:
            stop.add_done_callback(cancel_from_another_thread)
        elif threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                with suppress(NotImplementedError):
                    restore.callback(signal.signal, number, signal.getsignal(number))
                    loop.add_signal_handler(number, cancel)
                    restore.callback(loop.remove_signal_handler, number)
        yield
