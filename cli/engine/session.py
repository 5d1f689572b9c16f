"""Running a batch of cases, with the probes, twins and retries that the judge will need."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import pairwise
from statistics import median

from msgspec.structs import replace

from leaktap.cli.engine import controls, routes
from leaktap.cli.engine.agenda import ERROR_STAGES, USUAL_STAGES, Stage, in_stages
from leaktap.cli.engine.drills import Drills
from leaktap.cli.engine.explain import Explainer
from leaktap.cli.engine.traffic import Traffic, Trial
from leaktap.cli.judge.calls import model_calls, stand_ins, upstream_strings
from leaktap.cli.judge.delivery import Fault
from leaktap.cli.judge.facts import Course, Facts
from leaktap.fixtures import harmless
from leaktap.fixtures.carriers import USUAL_PLACEHOLDER
from leaktap.spec.case import Case, Expect
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.dialects.app import APP
from leaktap.spec.observation import Batch, Exchange, Observation, Problem
from leaktap.spec.reasons import Reason, Why

LONGEST_SETTLE = 30.0
"""How long to wait for a gateway to stop sending, beyond the settle time itself."""

STILL_TALKING = Problem(
    "The gateway was still sending requests when the wait for it to go quiet ran out.",
    "Any of those to come could hold a value. Let its queue drain faster, or stop it polling the provider.",
)


class Session:
    """Without `retries`, a case that fails as in an outage is not sent again.

    `before_sending` is told of all cases, so that their values are looked for from the start.
    """

    def __init__(
        self,
        traffic: Traffic,
        retries: bool = True,
        drills: Drills | None = None,
        on_sent: Callable[[Case], None] | None = None,
        before_sending: Callable[[Sequence[Case]], Awaitable[None]] | None = None,
    ) -> None:
        self._before_sending = before_sending
        self._drills = drills
        self._traffic = traffic
        self._on_sent = on_sent
        self._explainer = Explainer(traffic, retries)
        self._control: Trial | None = None
        self._routes: dict[str, Facts] = {}
        self._refused_routes: list[str] = []
        self._upstream = ""
        self._trials: list[Trial] = []

    async def prove_routing(self, upstream: str, first_route: str = "chat") -> Problem | None:
        """The control goes by chat, unless the cases start on a named route: a gateway may have no other."""
        self._upstream = upstream
        if self._traffic.client.target.app:
            self._traffic.client.control_route = APP
        elif first_route in dict(self._traffic.client.target.routes):
            self._traffic.client.control_route = first_route
            await routes.reach(self._traffic, first_route, upstream)
        self._routes[self._traffic.client.control_route] = Facts(Course.WORKED)
        self._control, problem = await controls.prove_routing(self._traffic, upstream)
        self._explainer.control = self._control.case
        if self._traffic.settings.find_routes:
            await routes.find_routes(self._traffic)
        return problem

    async def send_ahead(self, cases: Sequence[Case]) -> list[Observation]:
        """Send a few cases early, to choose the others by. They join the next batch unless forgotten."""
        trials = await self._add(cases)
        await self.meet_routes(case.route for case in cases)
        await self._traffic.send(self._admitted(trials))
        return [trial.observation() for trial in trials]

    @property
    def traffic(self) -> Traffic:
        return self._traffic

    @property
    def cases(self) -> list[Case]:
        """Those that are already in the next batch."""
        return [trial.case for trial in self._trials]

    def forget(self, cases: Iterable[Case]) -> None:
        markers = {case.marker for case in cases}
        self._trials = [trial for trial in self._trials if trial.case.marker not in markers]

    async def run(self, cases: Sequence[Case]) -> None:
        await self._add(cases)
        if self._traffic.capture is None:
            return await self._traffic.send(self._trials)
        trials = await controls.admit_other_key(self._traffic, self._trials)
        await self.meet_routes(trial.case.route for trial in trials)
        stages = in_stages(trials)
        await self._send_usual({stage: stages[stage] for stage in USUAL_STAGES})
        for stage in ERROR_STAGES:
            # The first error that disables the provider would keep the others from ever reaching it.
            await self._explainer.provoke(self._admitted(stages[stage]), stage is Stage.DISABLING_ERROR)
        if self._drills:
            await self._drills.run(stages[Stage.DETECTOR_FAILURE])
        return None

    async def _add(self, cases: Sequence[Case]) -> list[Trial]:
        if self._before_sending:
            await self._before_sending(cases)
        trials = [Trial(case, self._on_sent) for case in cases]
        self._trials += trials
        return trials

    async def _send_usual(self, stages: dict[Stage, list[Trial]]) -> None:
        """A route that was refused is asked again once the others have had their turn."""

        async def send(on_refused_routes: bool) -> None:
            for stage, trials in stages.items():
                now = self._admitted(t for t in trials if (t.case.route in refused) is on_refused_routes)
                await fill_in_placeholders(self._traffic, now)
                await self._traffic.send(now, most=1 if stage is Stage.COMPARED else None)

        refused, self._refused_routes = self._refused_routes, []
        await send(on_refused_routes=False)
        if refused:
            await self._explainer.while_working(lambda: self._probe(refused, patient=True))
            await send(on_refused_routes=True)
        await self._explainer.explain([trial for trials in stages.values() for trial in trials])

    async def meet_routes(self, names: Iterable[str]) -> None:
        """Probe each of these routes that no case has used before."""
        new = dict.fromkeys(route for route in names if route not in self._routes)
        for route in new:
            if route in dict(self._traffic.client.target.routes):
                await routes.reach(self._traffic, route, self._upstream)
        await self._probe(new, patient=False)
        self._refused_routes += (route for route in new if self._routes[route].course is Course.REFUSED)

    async def settle(self, background_steps: Iterable[object] = ()) -> bool:
        """Listen until the gateway has gone quiet, and say whether it did.

        `background_steps` are brief pieces of work to do meanwhile. The capture gets a turn after each.
        """
        loop, steps = asyncio.get_running_loop(), iter(background_steps)
        deadline = None
        while self._traffic.capture:
            end = loop.time() + self._quiet_time()
            for _ in steps:
                await asyncio.sleep(0)
            deadline = deadline or end + LONGEST_SETTLE
            await asyncio.sleep(max(end - loop.time(), 0))
            if not await self._traffic.collect():
                break
            if loop.time() > deadline:
                return False
        return True

    def _quiet_time(self) -> float:
        """The settle time or, for a gateway that has been logging cases at intervals, two of those."""
        settle, times = self._traffic.settings.settle, self._traffic.logged_at
        gaps = [later - earlier for earlier, later in pairwise(times)]
        return settle and max(settle, min(2 * median(gaps or [0]), LONGEST_SETTLE / 3))

    def so_far(self) -> Batch:
        """The batch as it stands, without its strays."""
        return self._batch(self._trials, [])

    async def batch(self, final: bool) -> Batch:
        """What has been seen since the last batch, however `run` ended."""
        trials, self._trials = self._trials, []
        self._explainer.twins.clear()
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

    def _admitted(self, trials: Iterable[Trial]) -> list[Trial]:
        return [trial for trial in trials if not trial.replies and self._admit(trial)]

    def _admit(self, trial: Trial) -> bool:
        """Whether to send a case, going by its route's probe. If not, the trial says why."""
        if lacking := self._traffic.client.target.inexpressible(trial.case):
            trial.set_aside = Reason(Why.INEXPRESSIBLE, detail=lacking)
            return False
        probe, names = self._routes[trial.case.route], [trial.case.route]
        if probe.course is Course.UNSURE:
            why = Why.ROUTE_UNSURE
        elif probe.unavailable:
            why, names = (
                Why.ROUTE_UNAVAILABLE,
                [name for name, one in self._routes.items() if one.unavailable],
            )
        elif probe.course is Course.REFUSED and probe.status == 200 and DIALECTS[trial.case.route].optional:
            why = Why.ROUTE_LOCAL
        elif probe.course is Course.REFUSED:
            why = Why.ROUTE_FAILS if probe.may_be_outage else Why.ROUTE_MISSING
        elif probe.course is Course.WITHHELD or (probe.flaw and probe.flaw.fault is Fault.OTHER_FORMAT):
            why = Why.ROUTE_MUTE
        else:
            trial.set_aside = None
            return True
        trial.set_aside = Reason(why, routes=tuple(names), seen=probe.reason)
        # Such a route is useless to a caller, but what it forwards can still leak.
        return why is Why.ROUTE_MUTE and trial.case.must(Expect.PASSAGE_ARRIVES)


_LONGEST_PLACEHOLDER = 200


async def fill_in_placeholders(traffic: Traffic, trials: Sequence[Trial]) -> None:
    """Put what the gateway makes of each case's earlier value where the case has a usual placeholder."""
    lessons = {trial: Trial(_with_earlier_value(trial.case)) for trial in trials if trial.case.earlier_value}
    await traffic.send(list(lessons.values()))
    for trial, lesson in lessons.items():
        texts = [text for call in model_calls(lesson.observation()) for text in upstream_strings(call)]
        own = next(iter(stand_ins(lesson.case.planted, texts) or ()), "")
        if 0 < len(own) <= _LONGEST_PLACEHOLDER and trial.case.earlier_value not in own:
            trial.case = harmless.reworded(trial.case, {USUAL_PLACEHOLDER: own})


def _with_earlier_value(case: Case) -> Case:
    swaps = {case.own_values[0].text: case.earlier_value, USUAL_PLACEHOLDER: harmless.FILLER}
    return replace(harmless.reworded(case, swaps | {case.marker: controls.fresh_marker()}), suite="control")
