"""Running a check: the plan's cases through the engine, into a report."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from leaktap.cli.causes.diagnosis import experiments_for
from leaktap.cli.causes.experiments import Lab
from leaktap.cli.causes.failures import Failed
from leaktap.cli.causes.repro_scene import Witnesses
from leaktap.cli.engine.engine import FollowUps, Gateway, Replay
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.measurements.base import Measurement
from leaktap.cli.measurements.check.schedule import QuickSchedule, Schedule, left_out
from leaktap.cli.measurements.check.summary import Checked, summarise
from leaktap.cli.measurements.check.tally import Tally
from leaktap.cli.measurements.check.unpacking import Unpacker
from leaktap.cli.options.settings import Settings, Target
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.kinds.custom import CustomKind, saved_kind
from leaktap.fixtures.kinds.people import locales_of, localised
from leaktap.fixtures.shapes import Outline, Shape
from leaktap.fixtures.suites import Plan
from leaktap.fixtures.suites.quick import MOST_REQUESTS
from leaktap.spec.case import Case
from leaktap.spec.dialects import DEFAULT_ROUTES
from leaktap.spec.observation import Run

_CHOICES = (
    "seed",
    "suites",
    "duty",
    "realistic",
    "thorough",
    "iterations",
    "only",
    "skip",
    "quick",
    "routes",
    "requests_file",
    "no_blocks",
)


class CheckRecipe(msgspec.Struct, kw_only=True):
    """What a flow file keeps of a check, beside its traffic."""

    seed: str
    kinds: tuple[str, ...]
    suites: tuple[str, ...]
    duty: str
    realistic: bool
    thorough: bool
    iterations: int
    only: tuple[str, ...]
    skip: tuple[str, ...]
    planned: list[str]
    rerun: list[str]
    custom: dict[str, tuple[str, str]] = {}
    """The pattern and label of each custom kind. A list has no pattern, and its entries are not kept."""
    quick: bool = False
    routes: tuple[str, ...] = tuple(DEFAULT_ROUTES)
    locales: list[str] = []
    shapes: list[Outline] = []
    requests_file: str = ""
    no_blocks: bool = False

    @classmethod
    def of(cls, plan: Plan, rerun: list[str]) -> "CheckRecipe":
        return cls(
            **{name: getattr(plan, name) for name in _CHOICES},
            kinds=tuple(kind.name for kind in plan.kinds),
            custom={
                kind.name: (kind.pattern, kind.label) for kind in plan.kinds if isinstance(kind, CustomKind)
            },
            planned=[point.id for point in plan.points],
            rerun=rerun,
            locales=locales_of(plan.kinds),
            shapes=[shape.outline for shape in plan.shapes],
        )

    def plan(self) -> Plan:
        custom = {name: saved_kind(name, *rest) for name, rest in self.custom.items()}
        kinds = resolve([custom.get(name, name) for name in self.kinds])
        return Plan(
            **{name: getattr(self, name) for name in _CHOICES},
            kinds=tuple(localised(kind, self.locales) for kind in kinds),
            shapes=tuple(map(Shape.from_outline, self.shapes)),
        )


class Check(Measurement[CheckRecipe, Checked]):
    name, recipe_type = "check", CheckRecipe

    def __init__(self, recipe: CheckRecipe, plan: Plan | None = None) -> None:
        super().__init__(recipe)
        self.plan = plan or recipe.plan()
        self.tally = Tally(recipe.duty, recipe.no_blocks)
        self._lab = Lab(self.plan, self.tally.results)
        self._witnesses = Witnesses()
        self._unpacker = Unpacker()
        self._schedule = (QuickSchedule if self.plan.quick else Schedule)(
            self.plan,
            self._unpacker,
            lambda most: experiments_for(self.tally.results.values(), self._lab, most),
        )

    def cases(self) -> Iterator[Case]:
        """Those to start with. The rest are follow-ups."""
        return self._schedule.first(self.plan.cases())

    def follow_ups(self, spent: int) -> FollowUps:
        return self._schedule.next(spent, failed=any(one.failed for one in self.tally.results.values()))

    def add(self, inspection: Inspection) -> None:
        inspection = self._unpacker.unpack(inspection)
        self.tally.add(inspection)
        self._witnesses.add(inspection, self.tally.results)

    def finish(self, run: Run) -> Checked:
        # What a quick check has no room for is left out, and is no gap in what it claims.
        planned = [name for name in self.recipe.planned if name in self.tally.results or not self.plan.quick]
        checked = summarise(self.plan, self.tally, run, self.recipe.rerun, planned, self._lab)
        if self.plan.quick:
            checked.report.not_tested.insert(0, left_out(self.plan, planned))
        return replace(checked, witnesses=self._witnesses)

    def without_keys(self, result: Checked, target: Target) -> Checked:
        return replace(result, examples=[_scrubbed(failed, target) for failed in result.examples])


def _scrubbed(failed: Failed, target: Target) -> Failed:
    example = failed.example
    after = target.scrub(example.after, planted=f"{example.before}\n{example.value}")
    return failed._replace(example=example._replace(after=after))


def run_check(
    settings: Settings,
    plan: Plan,
    *,
    verbose: bool = False,
    gateway: Gateway | None = None,
    command: list[str] | None = None,
    saved_as: tuple[str, Any] | None = None,
) -> Checked:
    """Check a gateway. `command` starts the line that reruns one case.

    A measurement that builds on a check passes `saved_as`: its name, and JSON data of its own. A flow
    file then holds the recipe `{"check": ..., "extra": that data}` under that name.
    """
    check = Check(CheckRecipe.of(plan, command or ["leaktap", "check"]), plan)
    check.tally.verbose = verbose
    saved = (
        {"command": saved_as[0], "recipe": {"check": check.recipe, "extra": saved_as[1]}} if saved_as else {}
    )
    budget = MOST_REQUESTS if plan.quick else None
    return check.run(
        settings, check.cases(), len(plan.points), "Measuring", gateway=gateway, budget=budget, **saved
    )


def replay_check(saved: Any, replay: Replay, verbose: bool = False) -> Checked:
    """`run_check` for a saved run."""
    check = Check.from_saved(saved)
    check.tally.verbose = verbose
    return check.replay(replay)
