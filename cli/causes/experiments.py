"""Follow-up cases: a failing case again, with other conditions or other values.

The diagnosis asks for the outcome of whatever case it would like to know. If that case has run, it gets
the record. If not, the request is noted, and the check sends the noted cases as its next batch. A saved run
holds those batches too, so `rescore` finds every answer and arrives at the same causes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace

from leaktap.cli.causes.conditions import Conditions
from leaktap.cli.causes.records import CaseRecord
from leaktap.fixtures.axes import point_with
from leaktap.fixtures.carriers import EVERYDAY_FORMATS
from leaktap.fixtures.sites import SITES
from leaktap.fixtures.suites import Plan, matches
from leaktap.fixtures.suites.base import Maker
from leaktap.fixtures.suites.points import Point
from leaktap.spec.case import Case
from leaktap.spec.dialects.app import APP
from leaktap.spec.markers import FOLLOW_UP
from leaktap.spec.values import Value
from leaktap.spec.verdict import Aspect

MOST_CASES = 800
MOST_ROUNDS = 16
"""The budget of one check. Each round waits the settle time once."""

_MOST_AT_ONCE = 150
"""Early answers often make later questions needless."""

_FIRST_ITERATION = 1_000_000
"""Follow-ups get their values and markers as further iterations, beyond any that a plan can have."""


def planned_id(case_id: str) -> str:
    """The id by which `--only` runs the same point."""
    return case_id.removeprefix("twin/").removeprefix(FOLLOW_UP).partition("+")[0]


class Trial(NamedTuple):
    """A point whose first values are the `held` ones, or else fresh ones in the given `formats`.

    Those are the model's values if the aspect is the reply, and else the caller's. The `tags` tell trials
    of one point apart.
    """

    aspect: Aspect
    point: Point
    tags: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()
    held: tuple[Value, ...] = ()

    @property
    def id(self) -> str:
        return "+".join([FOLLOW_UP + self.point.id, *filter(None, self.tags)])


class Lab:
    """Gives the outcomes of a plan's follow-ups, and builds those that are wanted next."""

    def __init__(self, plan: Plan, results: Mapping[str, CaseRecord]) -> None:
        self.plan = plan
        self.results = results
        self.kinds = {kind.name: kind for kind in plan.kinds}
        self._maker = plan.maker()
        self._route = APP if plan.app else "chat"
        self._wanted: dict[str, Trial] = {}
        self._sent: set[str] = set()
        self._rounds = 0

    @property
    def narrowed(self) -> bool:
        """Whether the plan leaves out cases of its suites."""
        return bool(self.plan.only or self.plan.skip or self.plan.quick)

    @property
    def is_open(self) -> bool:
        """Whether more may be sent. Cases that are named one by one get no follow-ups."""
        return self._rounds < MOST_ROUNDS and len(self._sent) < MOST_CASES and not self._named_one_by_one

    @cached_property
    def _named_one_by_one(self) -> bool:
        return bool(self.plan.only) and {point.id for point in self.plan.points}.issuperset(self.plan.only)

    def point(self, aspect: Aspect, conditions: Conditions, kind: str) -> Point | None:
        """The point with just these conditions, unless there is none or the user has ruled it out."""
        point = _point(aspect, conditions, kind, self._route)
        if point is None or point.axes["route"] not in self.plan.routes:
            return None
        return None if any(matches(point.id, glob) for glob in self.plan.skip) else point

    def simpler(self, aspect: Aspect, conditions: Conditions, kind: str) -> list[Conditions]:
        """Each smaller set of these conditions that a case can have, the smallest first."""
        return [
            some for some in _subsets(aspect, conditions, kind, self._route) if self.point(aspect, some, kind)
        ]

    def fitting(self, axes: Mapping[str, str]) -> list[str]:
        """The kinds with a known pattern that could take a value's place in a case."""
        site = SITES.get(axes.get("site", ""))
        usual = [] if "partner" in axes else [name for name in self.kinds if name in EVERYDAY_FORMATS]
        return [name for name in usual if not (site and site.kinds) or name in site.kinds]

    def formats(self, point: Point) -> list[str]:
        """The formats that a point's value could have, as `ssn:dashed`, unless its place dictates one."""
        if point.axes.get("kind") not in self.fitting(point.axes):
            return []
        kind = self.kinds[point.axes["kind"]]
        if self._maker.fixed_format(point, kind, 0):
            return []
        return [f"{kind.name}:{name}" for name in kind.formats]

    def ask_for(self, trial: Trial) -> None:
        if trial.id not in self._sent:
            self._wanted.setdefault(trial.id, trial)

    def next_cases(self, most: int) -> list[Case]:
        """The trials that were asked for since the last call: at `most` so many, and within the budget."""
        wanted, self._wanted = list(self._wanted.values()), {}
        room = min(most, _MOST_AT_ONCE, MOST_CASES - len(self._sent))
        cases = [self._build(trial) for trial in wanted[: max(room, 0)]]
        self._rounds += bool(cases)
        return cases

    def _build(self, trial: Trial) -> Case:
        self._sent.add(trial.id)
        point = trial.point._replace(iteration=_FIRST_ITERATION + len(self._sent))
        maker = _TrialMaker(**vars(self._maker), trial=trial)
        return replace(self.plan.suite[point.suite].build(point, maker), id=trial.id)


@cache
def _point(aspect: Aspect, conditions: Conditions, kind: str, route: str) -> Point | None:
    """A leak is tried in its aspect's own suite, and a flaw in the suite where it showed."""
    suite = dict(conditions).get("suite", "") if aspect is Aspect.DELIVERY else aspect.value
    return point_with(suite, conditions - {("suite", suite)}, kind, route)


@cache
def _subsets(aspect: Aspect, conditions: Conditions, kind: str, route: str) -> list[Conditions]:
    every = (some for size in range(len(conditions)) for some in combinations(sorted(conditions), size))
    return [some for some in map(frozenset, every) if _point(aspect, some, kind, route)]


@dataclass(frozen=True, kw_only=True)
class _TrialMaker(Maker):
    trial: Trial

    def values(self, point: Point, role: str, order: Sequence[int] = (0,)) -> list[Value]:
        drawn, trial = super().values(point, role, order), self.trial
        if (role == "model") != (trial.aspect is Aspect.REPLY):
            return drawn
        given = dict(enumerate(trial.held)) or {
            n: self.mint.value(self.kinds[kind], f"{point.id}/{role}/{n}", spelling)
            for n, (kind, spelling) in enumerate(name.split(":", 1) for name in trial.formats)
        }
        return [given.get(n, value) for n, value in zip(order, drawn, strict=True)]
