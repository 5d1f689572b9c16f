"""Getting cases sent: many at once, groups together, and one at a time where markers are lost."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from secrets import token_hex
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from leaktap.cli.engine.client import Client
from leaktap.cli.engine.pace import LONGEST_WAIT
from leaktap.cli.judge.calls import could_answer
from leaktap.cli.options.settings import Settings
from leaktap.fixtures import harmless
from leaktap.fixtures.sites import forerunner
from leaktap.spec.capture import Capture
from leaktap.spec.case import Case, Hold
from leaktap.spec.errors import LeaktapError
from leaktap.spec.limits import MAX_HELD_BYTES
from leaktap.spec.observation import Exchange, Failure, Observation, Reply
from leaktap.spec.reasons import Reason

_IN_A_TURN = 3
"""How many requests of a group are in flight together."""

_TOGETHER_SECONDS = 1.0


class Stop(LeaktapError):
    """The run cannot go on, but what it has seen still counts. Unless `final`, it may try other cases."""

    def __init__(self, cause: str, fix: str = "", detail: str = "", final: bool = False) -> None:
        super().__init__(cause, fix, detail)
        self.final = final


@dataclass(eq=False, slots=True)
class Trial:
    """An observation in the making. `on_sent` is called the first time that it has been sent."""

    case: Case
    on_sent: Callable[[Case], None] | None = None
    replies: list[Reply] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    twin: "Trial | None" = None
    set_aside: Reason | None = None
    varied: bool = False
    _latest: Observation | None = None

    def observation(self) -> Observation:
        """It stays the same object until there is more to see, so that its facts are worked out once."""
        now = Observation(
            case=self.case,
            replies=tuple(self.replies),
            exchanges=tuple(self.exchanges),
            twin=self.twin.observation() if self.twin else None,
            set_aside=self.set_aside,
            rechecked=True,
        )
        if self._latest is None or self._latest != now:
            self._latest = now
        return self._latest


def _may_pass_later(reply: Reply) -> bool:
    return reply.failure is not None or ((reply.status or 0) >= 500 and not reply.named_block)


class _Breaker:
    """Stops a run whose gateway has stopped answering, instead of waiting out every deadline."""

    def __init__(self, settings: Settings, reached: bool = False) -> None:
        self._shown, self._timeout = settings.target.shown, settings.timeout
        self._patience = max(settings.concurrency, 4)
        self._in_a_row = self._timeouts = self._bytes = 0
        self.reached = reached

    def see(self, reply: Reply, limited: bool) -> None:
        """`limited` says that the run has given up waiting for a rate limit."""
        self._bytes += len(reply.message.body)
        self.reached |= reply.failure is not Failure.UNREACHABLE
        self._timeouts += reply.failure is Failure.TIMEOUT
        stuck = reply.failure in (Failure.TIMEOUT, Failure.UNREACHABLE) or limited
        self._in_a_row = self._in_a_row + 1 if stuck else 0
        if reply.failure is Failure.TOO_LARGE or self._bytes > MAX_HELD_BYTES // 2:
            raise Stop("The gateway's replies passed the size limit.", "It may be streaming without end.")
        if self._in_a_row < self._patience and self._timeouts < 2 * self._patience:
            return
        if not self.reached:
            raise Stop(f"The gateway at {self._shown} is unreachable.", "Start it, or correct its URL.")
        if reply.failure is Failure.UNREACHABLE:
            raise Stop("The gateway stopped accepting connections during the run.", "See its log.")
        if reply.failure is None:
            raise Stop(
                f"The gateway's rate limit needs a longer wait than {LONGEST_WAIT:g} s.",
                "Wait for its quota to reset, and use --quick or a lower --rate.",
            )
        raise Stop(
            f"The gateway keeps missing the deadline of {self._timeout:g} s.",
            "If it is only slow, raise --timeout-seconds or lower --concurrency.",
        )


class Traffic:
    """Sends trials, and files each upstream request under the trial whose marker it carries."""

    def __init__(self, client: Client, capture: Capture | None, settings: Settings) -> None:
        self.client = client
        self.capture = capture
        self.settings = settings
        self.one_at_a_time = False
        self.budget: int | None = None
        self.spent = 0
        self.vet: Callable[[Trial], Awaitable[None]] | None = None
        self.converse: Callable[[Trial], Awaitable[None]] | None = None
        """Sends a case of an application, which may take several requests."""
        self.on_proxied: Callable[[Exchange], Exchange] = lambda exchange: exchange
        self.logged_at: deque[float] = deque(maxlen=20)
        """When the gateway last sent words of a case to something other than the model."""
        self.unplayed: set[str] = set()
        """The APIs that the gateway used, and the capture cannot play."""
        self._last_asked: dict[str, float] = {}
        self._armed: dict[str, Trial] = {}
        self._strays: list[Exchange] = []
        self._breaker = _Breaker(settings)

    async def send(
        self, trials: Sequence[Trial], alone: bool = False, most: int | None = None, together: bool = False
    ) -> None:
        """Send each trial once, at `most` so many at a time.

        A trial sent `alone` is given every request that has no marker. If they go `together`, the capture
        waits a moment for all of them before it answers any.
        """
        if not trials:
            return
        self._armed |= {trial.case.marker: trial for trial in trials}
        if self.capture:
            scripts = {trial.case.marker: trial.case.script for trial in trials}
            if together and not self.one_at_a_time:
                hold = Hold(token_hex(8), min(len(trials), self.settings.concurrency), _TOGETHER_SECONDS)
                scripts = {marker: replace(script, hold=hold) for marker, script in scripts.items()}
            await self.capture.arm(scripts)
        if alone or self.one_at_a_time:
            await self._one_by_one(trials)
        else:
            most = min(most or self.settings.concurrency, self.settings.concurrency)
            single = (trial for trial in trials if not (trial.case.group or trial.case.script.topic))
            await self._at_once(([trial] for trial in single), most)
            grouped = [trial for trial in trials if trial.case.group]
            if grouped:
                await self.client.drop_connections()
            groups = (list(group) for _, group in groupby(grouped, lambda trial: trial.case.group))
            await self._at_once(groups, max(most // _IN_A_TURN, 1))
            if on_a_topic := [trial for trial in trials if trial.case.script.topic]:
                await self._one_by_one(on_a_topic)
        await self.collect()

    async def _one_by_one(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            if self.capture:
                await self.capture.arm({}, fallback=trial.case.marker)
            await self._send_one(trial)
        if self.capture:
            await self.capture.arm({})

    async def _at_once(self, groups: Iterable[list[Trial]], senders: int) -> None:
        waiting = iter(groups)

        async def work() -> None:
            for group in waiting:
                await (self._send_one(group[0]) if len(group) == 1 else self._send_group(group))

        workers = [asyncio.create_task(work()) for _ in range(senders)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _send_group(self, group: list[Trial]) -> None:
        async with self.client.own_connection() as own:
            for turn in sorted({trial.case.turn for trial in group}):
                together = [trial for trial in group if trial.case.turn == turn]
                self.spend(len(together))
                for _ in together:
                    await self.client.pace.wait()
                await asyncio.gather(
                    *(self._deliver(t, paced=False, pool=own if t.case.pinned else None) for t in together)
                )
                for trial in together:
                    self._sent(trial)

    async def _send_one(self, trial: Trial) -> None:
        self.spend(1 + (trial.case.resent and not trial.replies))
        if trial.case.resent and not trial.replies:
            await self.client.send(forerunner(trial.case), trial.replies)
        await self._deliver(trial, forwarded=partial(self._was_forwarded, trial))
        self._sent(trial)
        if trial.case.variants and not (trial.varied or _may_pass_later(trial.replies[-1])):
            await self._send_variants(trial)
        if self.vet:
            await self.vet(trial)

    async def _send_variants(self, trial: Trial) -> None:
        """Their replies are filed before the case's own, which stays the one that is judged."""
        trial.varied, case, replies = True, trial.case, list[Reply]()
        (value,) = case.injected_values or case.own_values
        try:
            for text in case.variants:
                # In one session, so many similar requests look like an agent in a loop, and may be stopped.
                session = ("X-Session-Id", token_hex(8))
                variant = replace(harmless.reworded(case, {value.text: text}), headers=(session,))
                if self.capture and case.injected_values:
                    fallback = case.marker if self.one_at_a_time else None
                    await self.capture.arm({case.marker: variant.script}, fallback)
                for _ in range(2):
                    self.spend(1)
                    await self._deliver(Trial(variant, replies=replies, exchanges=trial.exchanges))
                    self._breaker.see(replies[-1], self.client.pace.gave_up)
                    if not _may_pass_later(replies[-1]):
                        break
        finally:
            trial.replies[-1:-1] = replies

    async def _deliver(self, trial: Trial, **how: Any) -> None:
        await (self.converse(trial) if self.converse else self.client.send(trial.case, trial.replies, **how))

    async def _was_forwarded(self, trial: Trial) -> bool:
        await self.collect()
        return any(exchange.at >= trial.replies[-1].sent_at for exchange in trial.exchanges)

    def spend(self, requests: int) -> None:
        """Repeats that a rate limit or a restart forces are free."""
        if self.budget is not None and self.spent + requests > self.budget:
            raise Stop(
                f"Retries used up the budget of {self.budget} requests before every case was explained.",
                "Run the check without --quick.",
            )
        self.spent += requests

    def _sent(self, trial: Trial) -> None:
        if trial.on_sent:
            trial.on_sent(trial.case)
            trial.on_sent = None
        self._breaker.see(trial.replies[-1], self.client.pace.gave_up)

    async def collect(self, final: bool = False) -> int:
        """File what the capture has received, and return how many requests that was, other hosts' aside."""
        exchanges = await self.capture.drain(final) if self.capture else []
        for exchange in [self.on_proxied(one) if one.origin else one for one in exchanges]:
            trial = self._armed.get(exchange.marker or "")
            (trial.exchanges if trial else self._strays).append(exchange)
            if exchange.to_other_host:
                host = urlsplit(exchange.origin)
                self._last_asked |= dict.fromkeys((host.netloc, host.hostname or ""), exchange.at)
            if exchange.answer and exchange.answer.unplayed:
                self.unplayed.add(exchange.answer.unplayed)
            if trial and not could_answer(exchange, trial.case.route):
                self.logged_at.append(exchange.at)
        return sum(not exchange.to_other_host for exchange in exchanges)

    def last_asked(self, host: str) -> float:
        """When the gateway last sent a request to another host, which may be named with its port."""
        return self._last_asked.get(host, 0.0)

    @property
    def unreadable(self) -> str | None:
        """Why the latest request that belongs to no trial could not be read, if it could not."""
        return self._strays[-1].problem if self._strays else None

    async def release(self, kept: Iterable[Trial]) -> list[Exchange]:
        """End a batch. Returns every upstream request that is not filed under one of `kept`."""
        armed, strays = self._armed, self._strays
        self._armed, self._strays, self._breaker = {}, [], _Breaker(self.settings, self._breaker.reached)
        if self.capture:
            await self.capture.disarm(list(armed))
        for trial in kept:
            armed.pop(trial.case.marker, None)
            while trial.twin:
                trial = trial.twin
                armed.pop(trial.case.marker, None)
        return strays + [exchange for trial in armed.values() for exchange in trial.exchanges]
