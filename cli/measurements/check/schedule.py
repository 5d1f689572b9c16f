"""The order in which a check sends its cases, and how it keeps within the budget of `--quick`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from leaktap.cli.engine.drills import is_drill
from leaktap.cli.engine.engine import FollowUps
from leaktap.cli.measurements.check.unpacking import Unpacker
from leaktap.fixtures.suites import Plan
from leaktap.fixtures.suites.base import Point
from leaktap.fixtures.suites.packs import packed, packed_as_named
from leaktap.fixtures.suites.quick import MOST_REQUESTS
from leaktap.spec.case import Case
from leaktap.spec.text import listed

Experiments = Callable[[int], Sequence[Case]]
"""Gives at most so many follow-up cases, which look into the failures so far."""

_WORST_COST = 3
"""The requests that one case may take, with its twin and a repeat."""

_PROBES = 6
"""The harmless requests around those repeats."""

_FOR_EXPERIMENTS = 30

_UNLIMITED = 10**9

_AXES = {
    "site": "places in a request",
    "field": "reply fields",
    "around": "surroundings",
    "delivery": "ways to deliver a reply",
    "upstream": "upstream failures",
}


class Schedule:
    """Packs go first, and then the members that they left in doubt. Upstream errors follow, since retries
    and cool-downs come after those. Last of all go the errors that can make a gateway drop its provider.
    """

    def __init__(self, plan: Plan, unpacker: Unpacker, experiments: Experiments) -> None:
        self._plan = plan
        self._doubtful = unpacker.doubtful
        self._experiments = experiments
        self._failing: list[Case] = []
        self._disabling: list[Case] = []

    def first(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Cases that are picked by name, or tried in every combination, each get a request of their own."""
        if self._plan.only or self._plan.thorough:
            return packed_as_named(cases, self._plan.only)
        return self._with_doubtful(packed(self._without_errors(cases)))

    def _with_doubtful(self, cases: Iterable[Case]) -> Iterator[Case]:
        """A long run sends those as they turn up, since a pack's traffic is kept until they are scored."""
        for case in cases:
            if not case.group:
                yield from _taken(self._doubtful)
            yield case

    def _without_errors(self, cases: Iterable[Case]) -> Iterator[Case]:
        for case in cases:
            if case.script.status < 400:
                yield case
            else:
                (self._disabling if case.script.may_disable else self._failing).append(case)

    def next(self, spent: int, failed: bool) -> FollowUps:
        """What to send once all so far are scored, given the requests `spent` and whether any `failed`."""
        if cases := _taken(self._doubtful) or _taken(self._failing):
            return FollowUps(cases)
        experiments = self._experiments(_UNLIMITED) if failed else ()
        return FollowUps(experiments, optional=True) if experiments else FollowUps(_taken(self._disabling))


class QuickSchedule(Schedule):
    """Sends in waves, each small enough to fit in what is left even if every case of it is blocked."""

    def __init__(self, plan: Plan, unpacker: Unpacker, experiments: Experiments) -> None:
        super().__init__(plan, unpacker, experiments)
        self._waiting: list[Case] = []

    def first(self, cases: Iterable[Case]) -> Iterator[Case]:
        """The packs, and a case of each route that has none, so that every route is probed now."""
        rank = {point.id: n for n, point in enumerate(self._plan.points)}
        in_order = self._without_errors(sorted(cases, key=lambda case: rank[case.id]))
        every = list(packed(in_order, across_sites=True))
        routes = {case.route for case in every if case.members}
        alone = {case.route: case for case in reversed(every) if case.route not in routes and not case.group}
        # The engine sends those with a failing detector last, and outside the budget.
        now = [case for case in every if case.members or case in alone.values() or is_drill(case)]
        self._waiting = [case for case in every if case not in now]
        return iter(now or self.next(0, failed=False).cases)

    def next(self, spent: int, failed: bool) -> FollowUps:
        left = MOST_REQUESTS - spent
        room = (left - _PROBES) // _WORST_COST
        # Experiments may be cut short, so they need less allowance for twins.
        if failed and left <= _FOR_EXPERIMENTS and (experiments := self._experiments(left // 2)):
            return FollowUps(experiments, optional=True)
        # A blocked pack has more members than there is room for, so they take turns with the other cases.
        # Once something has failed, experiments make better use of that room.
        usual = [self._waiting] if failed else [self._waiting, self._doubtful]
        for_errors = len(self._failing) + len(self._disabling)
        wave = (
            _taken_in_turn(usual, (left - _PROBES - for_errors) // _WORST_COST)
            or _taken_in_turn([self._failing], room)
            or _taken_in_turn([self._disabling], room)
        )
        return (
            FollowUps(wave) if wave or not failed else FollowUps(self._experiments(left // 2), optional=True)
        )


def left_out(plan: Plan, ran: Collection[str]) -> str:
    """What the default check would have tried besides the cases that `ran`."""
    usual = replace(plan, quick=False).points
    done = [point for point in plan.points if point.id in ran]

    def conditions(points: Sequence[Point], axis: str) -> set[object]:
        """A place counts once for each API, and a surrounding once for each direction."""
        beside = "route" if axis in ("site", "field") else "suite"
        return {
            (point.axes.get(beside, point.suite), point.axes[axis]) for point in points if axis in point.axes
        }

    missed = [
        f"{len(every - conditions(done, axis))} of {len(every)} {things}"
        for axis, things in _AXES.items()
        if (every := conditions(usual, axis)) - conditions(done, axis)
    ]
    cases = len({point.id for point in usual} - set(ran))
    return f"{cases} cases that --quick leaves out" + f", with {listed(missed, len(_AXES))}" * bool(missed)


def _taken(cases: list[Case]) -> list[Case]:
    taken = cases.copy()
    cases.clear()
    return taken


def _taken_in_turn(queues: Sequence[list[Case]], most: int) -> list[Case]:
    """Take at `most` so many from the heads of the queues. A group of callers goes whole, or not at all."""
    in_turn = [case for case in chain(*zip_longest(*queues)) if case]
    cut = {case.group for case in in_turn[max(most, 0) :]} - {""}
    wave = [case for case in in_turn[: max(most, 0)] if case.group not in cut]
    for queue in queues:
        queue[:] = [case for case in queue if case not in wave]
    return wave
