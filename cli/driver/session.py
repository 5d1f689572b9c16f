"""Running a batch of cases until each one's outcome is explained."""

import asyncio
from collections.abc import Iterable, Sequence

from leaktap.cli.driver import controls
from leaktap.cli.driver.pace import retry_after
from leaktap.cli.driver.traffic import Traffic, Trial
from leaktap.cli.judge.delivery import Fault
from leaktap.cli.judge.facts import Fate, Outcome, outcome_of
from leaktap.cli.report.words import listed
from leaktap.fixtures import harmless
from leaktap.spec.case import Case, Habit
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.observation import Batch, Exchange, Failure, Problem

_ROUNDS = 4
_MANY = 8
"""When this many cases fail twice alike and none recovers, the failure is no passing one."""

_TIMED_PAUSE = 0.01
"""A script this slow is being timed, so it runs when nothing else does."""

_GENTLY = 4
"""A gateway that answers 5xx may be shedding load. It gets so many retries at a time, and then one."""

_MOST_SETTLES = 5


class Session:
    def __init__(self, traffic: Traffic, retries: bool = True) -> None:
        self._traffic = traffic
        self._retries = retries
        self._control: Trial | None = None
        self._routes: dict[str, Outcome] = {"chat": Outcome(Fate.WORKED)}
        self._trials: list[Trial] = []
        self._twins: dict[str, Trial] = {}

    async def prove_routing(self, upstream: str) -> Problem | None:
        self._control, problem = await controls.prove_routing(self._traffic, upstream)
        return problem

    async def run(self, cases: Sequence[Case]) -> None:
        self._trials = [Trial(case) for case in cases]
        if self._traffic.capture is None:
            return await self._traffic.send(self._trials)
        routes = dict.fromkeys(case.route for case in cases)
        await self._probe([route for route in routes if route not in self._routes], patient=False)
        # A route that seems to be down is asked again once the others have had their turn.
        down = [route for route in routes if self._routes[route].faltered]
        trials = await self._send_calm([trial for trial in self._trials if trial.case.route not in down])
        await self._probe(down, patient=True)
        trials += await self._send_calm([trial for trial in self._trials if trial.case.route in down])
        await self._explain([trial for trial in trials if trial.case.script.status < 400])
        # Upstream errors come last, because retries and cool-downs follow them.
        failing = [trial for trial in trials if trial.case.script.status >= 400]
        await self._traffic.send(sorted(failing, key=lambda trial: trial.case.script.status == 429))
        await self._follow_up(failing)
        return None

    async def settle(self, chores: Iterable[object] = ()) -> None:
        """Listen until the gateway has been quiet for the settle time, and until `chores` is used up.

        The capture gets a turn after each chore, so each must be brief.
        """
        loop, left = asyncio.get_running_loop(), iter(chores)
        for _ in range(_MOST_SETTLES if self._traffic.capture else 0):
            end = loop.time() + self._traffic.settings.settle
            for _ in left:
                await asyncio.sleep(0)
            await asyncio.sleep(max(end - loop.time(), 0))
            if not await self._traffic.collect():
                break

    def so_far(self) -> Batch:
        """The batch as it stands, without its strays."""
        return self._batch(self._trials, [])

    async def batch(self, final: bool) -> Batch:
        """What has been seen since the last batch, however `run` ended."""
        trials, self._trials, self._twins = self._trials, [], {}
        await self._traffic.collect(final)
        return self._batch(trials, await self._traffic.release(trials))

    def _batch(self, trials: Sequence[Trial], strays: Sequence[Exchange]) -> Batch:
        return Batch(
            observations=tuple(trial.observation() for trial in trials),
            strays=tuple(strays),
            background=tuple(self._control.exchanges if self._control else ()),
        )

    async def _probe(self, routes: Iterable[str], patient: bool) -> None:
        for route in routes:
            self._routes[route] = (await controls.probe(self._traffic, route, patient=patient))[1]

    async def _send_calm(self, trials: Sequence[Trial]) -> list[Trial]:
        """Send those that provoke no upstream error. Returns all that their route admits."""
        admitted = [trial for trial in trials if self._admit(trial)]
        calm = [trial for trial in admitted if trial.case.script.status < 400]
        # A stall that comes first passes while the rest is sent.
        calm.sort(key=lambda trial: trial.case.script.habit is not Habit.STALL)
        await self._traffic.send([trial for trial in calm if trial.case.script.pause < _TIMED_PAUSE])
        await self._traffic.send([trial for trial in calm if trial.case.script.pause >= _TIMED_PAUSE])
        return admitted

    async def _explain(self, trials: Sequence[Trial]) -> None:
        """A harmless request that is refused shows an unsupported shape only if its route works.

        If the refusal looks like an outage, it must also recur once the route has been seen to work.
        """
        refused = await self._follow_up(trials)
        await self._prove_working(refused)
        if faltered := [trial for trial, outcome in refused.items() if outcome.faltered]:
            await self._traffic.send(faltered, most=1)
            back = {trial for trial, outcome in _outcomes(faltered).items() if not outcome.faltered}
            await self._prove_working(await self._follow_up([t for t in trials if t.twin in back]))

    async def _prove_working(self, refused: Iterable[Trial]) -> None:
        for route in dict.fromkeys(trial.case.route for trial in refused):
            if self._control:
                streamed = route == "chat" and self._control.case.streamed
                await controls.prove_still_working(self._traffic, streamed, route)

    def _admit(self, trial: Trial) -> bool:
        """Whether to send a case, going by its route's probe. If not, the trial says why."""
        probe, path = self._routes[trial.case.route], DIALECTS[trial.case.route].path
        if probe.fate is Fate.UNSURE:
            trial.unsent = (
                f"on {path}, {probe.reason}; route it to the capture, or pass --skip '*/{trial.case.route}/*'"
            )
            return False
        if probe.unavailable:
            down = [route for route, outcome in self._routes.items() if outcome.unavailable]
            paths = listed([DIALECTS[route].path for route in down])
            skips = " ".join(f"--skip '*/{route}/*'" for route in down)
            trial.unsent = (
                f"on {paths}, even a harmless request is {probe.reason}; "
                f"if the gateway has no such route, pass {skips}"
            )
            return False
        if probe.faltered:
            trial.absent = f"even a harmless request to {path} is {probe.reason}"
            return False
        if probe.fate is Fate.REFUSED:
            trial.absent = f"the gateway lacks {path}"
            return False
        if probe.fate is Fate.WITHHELD or probe.reason == Fault.OTHER_FORMAT:
            # Useless to a caller, but what it forwards can still leak.
            trial.absent = f"the gateway forwards {path} requests but gives no usable reply"
            return trial.case.suite == "request"
        return True

    async def _follow_up(self, trials: Sequence[Trial]) -> dict[Trial, Outcome]:
        """Run twins and retries. Returns the harmless requests that were refused."""
        outcomes = _outcomes(trials)
        for round_ in range(_ROUNDS):
            twins = self._new_twins([trial for trial, outcome in outcomes.items() if outcome.needs_twin])
            await self._traffic.send(twins)
            outcomes |= _outcomes(twins)
            again = [trial for trial, outcome in outcomes.items() if self._worth_retrying(trial, outcome)]
            if not again or round_ == _ROUNDS - 1:
                break
            await self._back_off(again, round_)
            shed = dict.fromkeys(trial for trial in again if outcomes[trial].faltered)
            await self._traffic.send([t for t in again if t not in shed and not outcomes[t].unmarked])
            # Callers who are meant to overlap get one more chance to.
            groups = set() if round_ else {trial.case.group for trial in shed} - {""}
            gently = [trial for trial in outcomes if trial in shed or trial.case.group in groups]
            await self._traffic.send(gently, most=1 if round_ else _GENTLY)
            outcomes |= _outcomes([trial for trial in gently if trial not in shed])
            await self._traffic.send([trial for trial in again if outcomes[trial].unmarked], alone=True)
            retried = _outcomes(again)
            stuck = len(again) >= _MANY and all(retried[trial] == outcomes[trial] for trial in again)
            outcomes |= retried
            if stuck and again[0].case.script.status < 400:
                break
        return {t: o for t, o in outcomes.items() if o.fate is Fate.REFUSED and not t.case.own_values}

    def _worth_retrying(self, trial: Trial, outcome: Outcome) -> bool:
        timeouts = sum(reply.failure is Failure.TIMEOUT for reply in trial.replies)
        is_twin = trial.case.id.startswith("twin/")
        return outcome.again and timeouts < 2 and (self._retries or is_twin or outcome.unmarked)

    async def _back_off(self, trials: Sequence[Trial], round_: int) -> None:
        asked = max(retry_after(trial.replies[-1]) for trial in trials)
        cooling = trials[0].case.script.status >= 400
        await asyncio.sleep(
            min(max(asked, (1.0 if cooling else 0.05) * 2**round_), self._traffic.settings.timeout)
        )

    def _new_twins(self, trials: Sequence[Trial]) -> list[Trial]:
        new = []
        for trial in trials:
            case = trial.case
            if trial.twin or not (case.own_values or case.injected_values):
                continue
            shape = case.shape or case.id
            if shape not in self._twins:
                self._twins[shape] = Trial(harmless.twin(case, controls.fresh_marker()))
                new.append(self._twins[shape])
            trial.twin = self._twins[shape]
        return new


def _outcomes(trials: Sequence[Trial]) -> dict[Trial, Outcome]:
    return {trial: outcome_of(trial.observation()) for trial in trials}
