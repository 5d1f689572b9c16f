"""Sending what it takes to tell a block from a missing feature, and both from an outage.

It goes in rounds. Each sends the harmless twins that are missing, makes sure that the gateway is up,
and sends again whatever has not yet shown the same result twice.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import count

from leaktap.cli.engine import controls, pace
from leaktap.cli.engine.traffic import Stop, Traffic, Trial
from leaktap.cli.judge.calls import model_calls
from leaktap.cli.judge.facts import Course, Facts, facts_of
from leaktap.cli.judge.rules import judge
from leaktap.fixtures import harmless
from leaktap.spec.case import Case
from leaktap.spec.dialects.app import APP
from leaktap.spec.observation import Failure
from leaktap.spec.reasons import Reason, Why
from leaktap.spec.verdict import State

_ROUNDS = 6
_MOST_RETRIES = 3

_MOST_RETRIES_IF_FLAKY = 10
_NEGLIGIBLE = 1e-6
"""The chance that one case may have of failing every attempt through bad luck alone."""

_COOL_DOWNS = 3
"""A run waits for cool-downs, in all, as long as it would for this many restarts."""

_MANY = 8
"""When this many cases fail twice alike and none recovers, more retries would not help."""

_RETRY_CONCURRENCY = 4
"""A gateway that answers 5xx may be shedding load. It gets so many retries at a time, and then one."""


class Explainer:
    """`control` is the harmless request that proved the routing. `twins` are shared by cases of one shape."""

    def __init__(self, traffic: Traffic, retries: bool) -> None:
        self.control: Case | None = None
        self.twins: dict[object, Trial] = {}
        self._worked: dict[object, Case] = {}
        self._lacking: dict[object, Reason | None] = {}
        """For each place in a request that has been tried, why the gateway lacks it, if it does."""
        self._traffic = traffic
        self._retries = retries
        self._explained = self._recovered = 0
        """How many cases there were so far, and how many of them failed and then worked."""
        self._cool_down_seconds = _COOL_DOWNS * pace.LONGEST_RESTART

    async def while_working(self, send: Callable[[], Awaitable[None]]) -> None:
        """Run `send` between two harmless requests that pass, so that no outage explains what it met."""
        for _ in range(_ROUNDS):
            await self._wait_until_working([self._traffic.client.control_route])
            await send()
            if not await self._wait_until_working([self._traffic.client.control_route]):
                return
        raise Stop("The gateway kept going down during the run.", "See its log.")

    async def provoke(self, trials: Sequence[Trial], together: bool) -> None:
        """Send cases in which the provider fails. Any that a cool-down turns away go again after it."""
        waiting = trials
        while waiting:
            await self._traffic.send(waiting, together=together)
            waiting, together = [trial for trial in waiting if not model_calls(trial.observation())], True
            if not await self._wait_out_cool_down(trial.case.route for trial in waiting):
                break
        await self.explain(trials)

    async def explain(self, trials: Sequence[Trial]) -> None:
        facts, suspects, stuck = _facts(trials), set[Trial](), False
        await self._wait_until_working(t.case.route for t in facts if facts[t].may_be_outage)
        self._explained += len(trials)
        for round_ in count():
            for_luck = self._retries_for_luck()
            if round_ >= _ROUNDS + max(for_luck - _MOST_RETRIES, 0):
                break
            await self._add_twins(facts)
            retry = round_ < for_luck or (not stuck and round_ < _MOST_RETRIES)
            wanted = suspects | _came_too_early(facts)
            again = [t for t in facts if t in wanted or self._needs_repeating(t, facts[t], retry)]
            if not again:
                break
            await _back_off([trial for trial in again if facts[trial].worth_retrying], round_)
            await self._wait_until_working(t.case.route for t in again if facts[t].course is Course.REFUSED)
            before = facts.copy()
            facts |= _facts(await self._resend(again, facts, round_))
            self._recovered += sum(_has_recovered(before[t], facts[t]) for t in again)
            stuck = len(again) >= _MANY and all(facts[t] == before[t] for t in again)
            # If one refusal was only passing, so may the others be.
            passing = any(_was_passing(before[t], facts[t]) for t in again)
            refused = {trial for trial in facts if facts[trial].course is Course.REFUSED}
            was_down = await self._wait_until_working(t.case.route for t in again if t in refused)
            suspects = refused if was_down or passing else set()
        for trial in (*suspects, *await self._in_a_partial_outage(trials, facts)):
            trial.set_aside = Reason(Why.UNSTEADY, seen=facts[trial].reason)
        for trial in trials:
            self._compare_with_its_place(trial)

    def _retries_for_luck(self) -> int:
        """How many retries must fail to rule out bad luck, given how often this gateway fails by chance."""
        rate = self._recovered / max(self._explained, 1)
        enough = (n for n in range(_MOST_RETRIES_IF_FLAKY) if rate ** (n + 1) <= _NEGLIGIBLE)
        return next(enough, _MOST_RETRIES_IF_FLAKY)

    def _compare_with_its_place(self, trial: Trial) -> None:
        """A place that always gets a server error is no sign of a cool-down, although it looks like one."""
        seen, place = trial.observation(), _place_of(trial.case)
        if model_calls(seen):
            self._lacking[place] = None
        elif (judgement := judge(seen)).reason:
            if judgement.reason.why is Why.SHAPE_REFUSED and judgement.state is State.NOT_APPLICABLE:
                self._lacking.setdefault(place, judgement.reason)
            elif judgement.reason.why is Why.COOL_DOWN:
                trial.set_aside = self._lacking.get(place)

    async def _in_a_partial_outage(self, trials: Sequence[Trial], facts: dict[Trial, Facts]) -> list[Trial]:
        """The trials whose shape seems to be refused, although that only began during the run.

        A gateway may go on answering plain requests while all with tools fail, say. So the twin of a
        request that had the same fields, and that did get through, must still get through.
        """
        refused: dict[object, list[Trial]] = defaultdict(list)
        for trial in trials:
            case, reason = trial.case, facts[trial].needs_twin and judge(trial.observation()).reason
            if facts[trial].course is Course.WORKED and case.script == harmless.PLAIN_SCRIPT:
                self._worked.setdefault(_fields_of(case), case)
            elif reason and reason.why is Why.SHAPE_REFUSED and case.route != APP:
                refused[_fields_of(case)].append(trial)
        # A budget has room only for those that look like an outage.
        checks = {
            fields: Trial(harmless.twin(self._worked[fields], controls.fresh_marker()))
            for fields, some in refused.items()
            if fields in self._worked and (self._traffic.budget is None or facts[some[0]].may_be_outage)
        }
        for _ in range(_MOST_RETRIES):
            await self._traffic.send(list(checks.values()))
            checks = {fields: one for fields, one in checks.items() if not model_calls(one.observation())}
        return [trial for fields in checks for trial in refused[fields]]

    def _needs_repeating(self, trial: Trial, facts: Facts, retry: bool) -> bool:
        if trial.case.members and not facts.worth_retrying:
            return False
        is_twin = trial.case.id.startswith("twin/")
        if facts.worth_retrying and not (self._retries or is_twin or facts.unmarked):
            return False
        timeouts = sum(reply.failure is Failure.TIMEOUT for reply in trial.replies)
        if facts.worth_retrying and retry and timeouts < 2:
            return True
        if facts.course is Course.REFUSED and not trial.case.own_values:
            return len(trial.replies) < 2
        reason = judge(trial.observation()).reason if facts.needs_twin else None
        return reason is not None and reason.why is Why.SHOWN_ONCE

    async def _resend(self, trials: list[Trial], facts: dict[Trial, Facts], round_: int) -> list[Trial]:
        """Returns all that were sent: callers who are meant to overlap get one more chance to."""
        groups = (
            set() if round_ else {t.case.group for t in trials if facts[t].course is Course.REFUSED} - {""}
        )
        asked = set(trials)
        slowly = [t for t in facts if (t in asked and facts[t].may_be_outage) or t.case.group in groups]
        alone = [trial for trial in trials if facts[trial].unmarked]
        rest = asked.difference(slowly, alone)
        await self._traffic.send([trial for trial in trials if trial in rest])
        await self._traffic.send(slowly, most=1 if round_ else _RETRY_CONCURRENCY)
        await self._traffic.send(alone, alone=True)
        return [*rest, *slowly, *alone]

    async def _add_twins(self, facts: dict[Trial, Facts]) -> None:
        """Send the twins that are missing, and then their own twins, and add them all to `facts`."""
        while new := [twin for trial in list(facts) if (twin := self._new_twin(trial, facts[trial]))]:
            await self._traffic.send(new)
            facts |= _facts(new)

    def _new_twin(self, trial: Trial, facts: Facts) -> Trial | None:
        """Give the trial a twin if it needs one. Returns the twin if that has yet to be sent."""
        case, delivery = trial.case, harmless.delivery_of(trial.case)
        # The members of a pack that is refused or withheld are sent again alone, which explains more.
        if trial.twin or not facts.needs_twin or (case.members and facts.course is not Course.DROPPED):
            return None
        if not case.holds_values and not (delivery and facts.course is Course.WITHHELD):
            return None
        alike = case.holds_values and facts.course is Course.WITHHELD
        key = (case.shape or case.id, delivery if alike else ())
        trial.twin = self.twins.get(key)
        if trial.twin:
            return None
        make = harmless.twin if alike else harmless.plainly_delivered
        trial.twin = self.twins[key] = Trial(make(case, controls.fresh_marker()))
        return trial.twin

    async def _wait_until_working(self, routes: Iterable[str], seconds: float | None = None) -> bool:
        """Returns whether one of the routes was down at first."""
        was_down, seconds = False, pace.LONGEST_RESTART if seconds is None else seconds
        for route in dict.fromkeys(routes):
            if self.control:
                streamed = route == self.control.route and self.control.streamed
                was_down |= await controls.prove_still_working(self._traffic, streamed, route, seconds)
        return was_down

    async def _wait_out_cool_down(self, routes: Iterable[str]) -> bool:
        """Returns whether there was one."""
        began = time.monotonic()
        try:
            return await self._wait_until_working(routes, self._cool_down_seconds)
        except Stop as stop:
            fix = (
                "It did so after the provider's errors. Shorten its cool-down for this check, "
                "or leave those cases out with --skip '*/error-*'."
            )
            raise Stop(stop.cause, fix, stop.detail) from None
        finally:
            self._cool_down_seconds -= time.monotonic() - began


async def _back_off(trials: Sequence[Trial], round_: int) -> None:
    if trials:
        asked = max(pace.retry_after(trial.replies[-1]) for trial in trials)
        await asyncio.sleep(min(max(asked, 0.05 * 2 ** min(round_, _MOST_RETRIES - 1)), pace.LONGEST_WAIT))


def _place_of(case: Case) -> object:
    return _fields_of(case), frozenset(passage.site for passage in case.planted)


def _fields_of(case: Case) -> object:
    return case.route, case.streamed, case.other_key, case.axes.get("model"), frozenset(case.body)


def _facts(trials: Sequence[Trial]) -> dict[Trial, Facts]:
    return {trial: facts_of(trial.observation()) for trial in trials}


def _came_too_early(facts: dict[Trial, Facts]) -> set[Trial]:
    """The callers who had nothing to mix up, because the value's owner only got through after them."""
    owners = [t for t in facts if t.case.group and not t.case.turn and facts[t].course is Course.WORKED]
    return {
        trial
        for trial in facts
        if facts[trial].why is Why.NOTHING_TO_MIX_UP
        for owner in owners
        if owner.case.group == trial.case.group and owner.replies[-1].sent_at > trial.replies[-1].ended_at
    }


def _has_recovered(before: Facts, after: Facts) -> bool:
    return before.worth_retrying and not (before.unmarked or after.worth_retrying)


def _was_passing(before: Facts, after: Facts) -> bool:
    """Whether a refusal that would have counted as a rule has gone away."""
    looked_like_a_rule = before.course is Course.REFUSED and not before.worth_retrying
    return looked_like_a_rule and after.course not in (Course.REFUSED, Course.UNSURE)
