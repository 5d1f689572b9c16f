"""Sends the `detector` suite: one failure at a time, each from a gateway that is seen to be well.

A gateway remembers failures. If its circuit breaker were still open from one, the next would be blamed
for what the breaker does, or would pass only because the breaker refuses everything.
"""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from leaktap.cli.engine import controls
from leaktap.cli.engine.traffic import Traffic, Trial
from leaktap.cli.judge.calls import model_calls
from leaktap.cli.judge.facts import facts_of
from leaktap.cli.targets.relay import Relay
from leaktap.fixtures import harmless
from leaktap.fixtures.carriers import question
from leaktap.fixtures.suites.detector import FAILURES, OUTAGE, Trouble
from leaktap.spec.case import CANARY, Expect
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.reasons import Reason, Why

RECOVERY_SECONDS = 90.0
"""How long a run waits, in all, for the gateway to go back to its detector."""

OUTAGE_CALLS = 110
OUTAGE_SECONDS = (3.0, 15.0)
"""An outage lasts for that many failed calls, within these bounds, or until the gateway stops calling."""

_USUAL_COOL_DOWN = 35.0
_PAUSE = 0.25


class Drills:
    def __init__(self, traffic: Traffic, relay: Relay) -> None:
        self._traffic, self._relay = traffic, relay
        self._patience = RECOVERY_SECONDS

    async def run(self, trials: Sequence[Trial]) -> None:
        waiting: dict[tuple[str, str], list[Trial]] = defaultdict(list)
        for trial in sorted(trials, key=lambda trial: trial.case.axes["failure"] == OUTAGE):
            waiting[trial.case.axes["side"], trial.case.axes["failure"]].append(trial)
        self._relay.saw_a_reply = False
        if not trials or not (await self._is_well() or self._relay.forwarded or self._relay.unanswered):
            return _set_aside(trials, Why.DETECTOR_UNUSED)
        self._relay.prove_answering()
        for (side, failure), group in waiting.items():
            if not await self._recover(waiting.get(("prompt", OUTAGE), [])):
                _set_aside([trial for trial in group if not trial.replies], Why.DETECTOR_SHUNNED)
            elif side == "reply" and not self._relay.saw_a_reply:
                _set_aside(group, Why.DETECTOR_SKIPS_REPLIES)
            else:
                await self._drill(side, failure, group)
        if self._traffic.settings.exits.watched:
            # The run's last marker has yet to get through.
            await _until(self._gets_through, min(self._patience, _USUAL_COOL_DOWN))
        return None

    async def _drill(self, side: str, failure: str, trials: Sequence[Trial]) -> None:
        relay, failed = self._relay, self._relay.failed
        said = [CANARY, *(value.text for trial in trials for value in trial.case.injected_values)]
        async with relay.failing(failure, tuple(text.encode() for text in said if side == "reply")):
            if failure == OUTAGE:
                await self._wear_out()
            await self._traffic.send(trials)
            # A detector's model now and then takes a marker for a name.
            unmarked = [trial for trial in trials if facts_of(trial.observation()).unmarked]
            await self._traffic.send(unmarked, alone=True)
        if relay.failed == failed and failure != OUTAGE and FAILURES[failure].trouble is not Trouble.REFUSE:
            _set_aside(trials, Why.DETECTOR_SKIPS_CASE)

    async def _wear_out(self) -> None:
        loop, relay = asyncio.get_running_loop(), self._relay
        began, first, (least, most) = loop.time(), relay.failed, OUTAGE_SECONDS
        while (spent := loop.time() - began) < most and (
            spent < least or relay.failed - first < OUTAGE_CALLS
        ):
            failed = relay.failed
            await self._traffic.send([_probe(decoy=True) for _ in range(10)])
            if relay.failed - failed < 5:
                return
            await asyncio.sleep(_PAUSE)

    async def _recover(self, outage: Sequence[Trial]) -> bool:
        if await self._is_well():
            return True
        # The breaker may have tripped already, and may never close again. That is what an outage is for.
        if self._relay.failed and (unsent := [trial for trial in outage if not trial.replies]):
            await self._traffic.send(unsent)
        began = time.monotonic()
        well = await _until(self._is_well, self._patience)
        self._patience -= time.monotonic() - began
        return well

    async def _is_well(self) -> bool:
        """Whether a request gets through to the provider, and the gateway asks its detector."""
        forwarded, through = self._relay.forwarded, await self._gets_through()
        if self._relay.forwarded == forwarded:
            await self._traffic.send([_probe(decoy=True)])
        return through and self._relay.forwarded > forwarded

    async def _gets_through(self) -> bool:
        await self._traffic.send([probe := _probe()])
        return bool(model_calls(probe.observation()))


async def _until(holds: Callable[[], Awaitable[bool]], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (held := await holds()) and time.monotonic() < deadline:
        await asyncio.sleep(_PAUSE)
    return held


def _probe(decoy: bool = False) -> Trial:
    """A `decoy` looks personal, for a gateway that asks its detector only then. It holds no case's value."""
    case = harmless.control("chat", controls.fresh_marker())
    body = DIALECTS["chat"].ask(question(case.marker) + f" {secrets.token_hex(4)}@example.com" * decoy, False)
    return Trial(replace(case, body=body, expects=(Expect.MAY_REFUSE,)))


def _set_aside(trials: Sequence[Trial], why: Why) -> None:
    for trial in trials:
        trial.set_aside = Reason(why)
