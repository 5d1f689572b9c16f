"""Follow-up cases: a failing case again, with one condition taken away or changed.

The diagnosis asks for the outcome of whatever case it would like to know. If that case has run, it gets
the record. If not, the wish is noted, and the check sends the noted cases as its next batch. A saved run
holds those batches too, so `rescore` finds every answer and arrives at the same causes.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import msgspec

from leaktap.cli.causes.conditions import Special, of_point, special
from leaktap.cli.causes.records import CaseRecord
from leaktap.fixtures.kinds import Kind
from leaktap.fixtures.mint import Mint
from leaktap.fixtures.suites import Plan
from leaktap.fixtures.suites.base import Maker, Point
from leaktap.spec.case import Case
from leaktap.spec.values import Value

MOST_CASES = 200
MOST_ROUNDS = 6
"""The budget of one check. Each round waits the settle time once."""

_PREFIX = "follow-up/"
_FIRST_ITERATION = 1_000_000
"""Follow-ups get their values and markers as further iterations, beyond any that a plan can have."""


def is_follow_up(case_id: str) -> bool:
    return case_id.removeprefix("twin/").startswith(_PREFIX)


def planned_id(case_id: str) -> str:
    """The id by which `--only` runs the same point."""
    return case_id.removeprefix("twin/").removeprefix(_PREFIX).partition("+")[0]


class Experiment(NamedTuple):
    """A point, perhaps with its values in one `format`. `repeat` counts from 1 when it is run again."""

    point: Point
    format: str = ""
    repeat: int = 0

    @property
    def id(self) -> str:
        extras = [self.format, f"again-{self.repeat}" if self.repeat else ""]
        return "+".join([_PREFIX + self.point.id, *filter(None, extras)])


class Lab:
    """The outcomes of a plan's cases and of its follow-ups, which never leave what the plan selects."""

    def __init__(self, plan: Plan, results: Mapping[str, CaseRecord]) -> None:
        self.plan = plan
        self._wanted: dict[bool, dict[str, Experiment]] = defaultdict(dict)
        self.rounds = 0
        self._results = results
        kinds = {kind.name: kind for kind in plan.kinds}
        self._maker = Maker(Mint(plan.seed, realistic=plan.realistic), kinds, secrets.token_hex(8))
        self._sent: set[str] = set()
        self._neighbours: dict[tuple[str, str], dict[Special, Point]] = defaultdict(dict)

    @property
    def narrowed(self) -> bool:
        """Whether the plan leaves out cases of its suites."""
        return bool(self.plan.only or self.plan.skip or self.plan.quick)

    def point_of(self, case_id: str) -> Point | None:
        return self._points.get(case_id.partition("/iteration-")[0])

    def outcome(self, experiment: Experiment, urgent: bool = True) -> CaseRecord | None:
        """The experiment's record, or None if it has yet to run. A planned case serves if it is the same."""
        planned = None if experiment.repeat else self._results.get(experiment.point.id)
        if planned and experiment.format in ("", planned.reply_format or planned.request_format):
            return planned
        if experiment.id not in self._results and experiment.id not in self._sent:
            self._wanted[urgent].setdefault(experiment.id, experiment)
        return self._results.get(experiment.id)

    def simpler(self, point: Point) -> list[Point]:
        """The plainest point, and those that lack one of this one's conditions, or a few that go together."""
        mine = special(of_point(point))
        below = {theirs: other for theirs, other in self._of_kind(point).items() if theirs < mine}
        nearest = [theirs for theirs in below if not theirs or not any(theirs < more for more in below)]
        return [below[theirs] for theirs in sorted(nearest, key=len)]

    def varied(self, point: Point, axis: str) -> list[Point]:
        """The points that differ from this one on `axis` alone."""
        mine = special(of_point(point))
        if axis == "kind":
            kinds = (kind.name for kind in self.plan.kinds if kind.name != point.axes.get("kind"))
            same = (self._of_kind(point, kind).get(mine) for kind in kinds if "kind" in point.axes)
            return [other for other in same if other]
        neighbours = self._of_kind(point).items()
        return [other for theirs, other in neighbours if {name for name, _ in theirs ^ mine} == {axis}]

    def next_cases(self, most: int = MOST_CASES) -> list[Case]:
        """The wanted experiments, the urgent ones first: at `most` so many cases, and within the budget."""
        wanted = (self._wanted.pop(True, {}) | self._wanted.pop(False, {})).values()
        room = (
            min(most, MOST_CASES - len(self._sent)) if self.rounds < MOST_ROUNDS and not self._by_name else 0
        )
        cases: list[Case] = []
        for experiment in wanted:
            together = list(self._build(experiment))
            if len(cases) + len(together) > room:
                break
            cases += together
            self._sent.update(case.id for case in together)
        self.rounds += bool(cases)
        return cases

    def _build(self, experiment: Experiment) -> Iterator[Case]:
        """The experiment's case, with the other callers of its group."""
        group, iteration = experiment.point.group, _FIRST_ITERATION + len(self._sent)
        points = [point for point in self._points.values() if point.group == group] if group else []
        maker = self._maker
        if experiment.format:
            maker = replace(
                maker, mint=_OneFormat(maker.mint, experiment.point.axes["kind"], experiment.format)
            )
        for point in points or [experiment.point]:
            case = self.plan.suite[point.suite].build(point._replace(iteration=iteration), maker)
            yield msgspec.structs.replace(case, id=experiment._replace(point=point).id)

    @cached_property
    def _points(self) -> dict[str, Point]:
        """Every point that the plan's selection admits. Cases that are named one by one admit no others."""
        plan = self.plan if self._by_name else replace(self.plan, thorough=True, quick=False, iterations=1)
        return {point.id: point for point in plan.points}

    @cached_property
    def _by_name(self) -> bool:
        return bool(self.plan.only) and {point.id for point in self.plan.points}.issuperset(self.plan.only)

    def _of_kind(self, point: Point, kind: str | None = None) -> dict[Special, Point]:
        """The points of one suite and kind, by what is special about each."""
        if not self._neighbours:
            for each in self._points.values():
                self._neighbours[each.suite, each.axes.get("kind", "")].setdefault(
                    special(of_point(each)), each
                )
        return self._neighbours[point.suite, kind or point.axes.get("kind", "")]


class _OneFormat(Mint):
    """Draws from another mint, so that no value recurs, and spells one kind in one format."""

    def __init__(self, mint: Mint, kind: str, format: str) -> None:
        super().__init__(mint.seed, mint.realistic, mint.wide)
        self._mint, self._formats = mint, {kind: format}

    def value(self, kind: Kind | str, key: str, format: str | None = None) -> Value:
        name = kind if isinstance(kind, str) else kind.name
        return self._mint.value(kind, key, format or self._formats.get(name))
