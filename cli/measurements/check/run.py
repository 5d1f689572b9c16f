"""Running a check: the plan's cases through the engine, into a report."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest

import msgspec

from leaktap.cli.causes.diagnosis import experiments_for
from leaktap.cli.causes.experiments import Lab
from leaktap.cli.causes.failures import Failed
from leaktap.cli.causes.witnesses import Witnesses
from leaktap.cli.engine.agenda import BATCH_SIZE, FollowUps
from leaktap.cli.engine.engine import Gateway
from leaktap.cli.engine.legs import CauseNames
from leaktap.cli.engine.session import Session
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.measurements.base import Measurement
from leaktap.cli.measurements.check.models import with_models
from leaktap.cli.measurements.check.reserved import ignored_kinds, switched_note, with_issuable
from leaktap.cli.measurements.check.summary import Checked, summarise
from leaktap.cli.measurements.check.tally import Tally
from leaktap.cli.measurements.check.unpacking import Unpacker
from leaktap.cli.options.settings import Settings, Target
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.kinds.custom import CustomKind, saved_kind
from leaktap.fixtures.kinds.people import locales_of, localised
from leaktap.fixtures.shapes import Outline, Shape
from leaktap.fixtures.suites import Plan
from leaktap.fixtures.suites.app import AppOutline
from leaktap.fixtures.suites.packs import ids_in, packed, packed_as_named
from leaktap.fixtures.suites.quick import MOST_REQUESTS, first_and_spare, is_essential, left_out
from leaktap.spec.case import Case
from leaktap.spec.dialects import DEFAULT_ROUTES
from leaktap.spec.observation import Run

_CHOICES = (
    "seed",
    "suites",
    "duty",
    "realistic",
    "values_given",
    "thorough",
    "iterations",
    "only",
    "skip",
    "quick",
    "routes",
    "requests_file",
    "no_blocks",
    "app",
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
    values_given: bool = True
    app: AppOutline | None = None
    capture_port: int = 0
    settle: float = 0.0
    """A repro script listens on that port, and waits that long for a late request."""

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
        self._witnesses = Witnesses(recipe.capture_port, recipe.settle)
        self._unpacker = Unpacker()
        self._spare: list[Case] = []

    def cases(self) -> Iterator[Case]:
        """Those to start with. The rest are follow-ups."""
        return self._packed(self.plan.cases())

    async def opening(self, session: Session, run: Run) -> Iterator[Case]:
        """What `cases` gives, fitted to the gateway.

        Its further models join, and a kind whose reserved values it ignores gets issuable ones.
        """
        self.plan = await with_models(self.plan, session.traffic, run)
        cases = self.plan.cases()
        head = list(islice(cases, BATCH_SIZE))
        cases = chain(head, cases)
        # A named route that is missing stops the run, which should be before any value is sent.
        named = dict(session.traffic.client.target.routes)
        await session.meet_routes(case.route for case in head if case.route in named)
        in_named_packs = {name for pack in self.plan.only for name in ids_in(pack)}
        samples = [case for case in head if case.id not in in_named_packs and _reaches_capture(case, run)]
        if not self.plan.values_given and (kinds := await ignored_kinds(self.plan, samples, session)):
            run.issuable = [kind.name for kind in kinds]
            run.notes.append(switched_note(kinds))
            plan = with_issuable(self.plan, run.issuable)
            cases, self._lab = plan.cases(), Lab(plan, self.tally.results)
        sent = {case.id for case in session.cases}
        return self._packed(case for case in cases if case.id not in sent and _reaches_capture(case, run))

    def _packed(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Cases that are picked by name, or tried in every combination, each get a request of their own."""
        if self.plan.quick:
            first, self._spare = first_and_spare(self.plan.points, cases)
            yield from first
        elif self.plan.only or self.plan.thorough:
            yield from packed_as_named(cases, self.plan.only)
        else:
            yield from packed(cases, goes_alone=self._failed_at_first)

    def _failed_at_first(self, case: Case) -> bool:
        """A case whose first iteration failed would most likely fail in a pack, and be sent twice."""
        first = self.tally.results.get(case.id.partition("/iteration-")[0])
        return bool(first and first.failed)

    def follow_ups(self) -> FollowUps:
        return FollowUps(self._needed, self._experiments)

    def _needed(self) -> list[Case]:
        """A quick check has no room for all of a blocked pack's members, so they take turns with others."""
        doubtful, spare, self._spare = self._unpacker.take_doubtful(), self._spare, []
        if self.plan.quick and self._has_failed():
            return spare  # Experiments make better use of the room.
        return [case for pair in zip_longest(spare, doubtful) for case in pair if case]

    def _experiments(self, most: int) -> Sequence[Case]:
        return experiments_for(self.tally.results.distinct(), self._lab, most) if self._has_failed() else ()

    def _has_failed(self) -> bool:
        return any(record.failed for record in self.tally.results.distinct())

    def add(self, inspection: Inspection) -> None:
        inspection = self._unpacker.unpack(inspection)
        self.tally.add(inspection)
        self._witnesses.add(inspection, self.tally.results)
        self.tally.results.compress_repeats()

    def finish(self, run: Run) -> Checked:
        plan, planned = self.plan, self.recipe.planned
        if run.models:
            # The models that the gateway listed were not known when the recipe was written.
            plan = replace(plan, models=tuple(run.models))
            planned = list(dict.fromkeys([*planned, *(point.id for point in plan.points if point.model)]))
        if plan.quick:
            # What it has no room for is no gap in what it claims, unless that is essential.
            claimed = self.tally.results.keys() | {point.id for point in plan.points if is_essential(point)}
            planned = [name for name in planned if name in claimed]
        checked = summarise(plan, self.tally, run, self.recipe.rerun, planned, self._lab)
        if plan.quick:
            ran = [point for point in plan.points if point.id in self.tally.results]
            checked.report.not_tested.insert(0, left_out(replace(plan, quick=False).points, ran))
        return replace(checked, witnesses=self._witnesses)

    def cause_names(self, run: Run) -> CauseNames:
        report = self.finish(run).report
        names = [f"cause {n} {cause.code}" for n, cause in enumerate(report.causes, 1)]
        return {(one.case, one.exit or "", one.where): names[one.cause] for one in report.findings}

    def without_keys(self, result: Checked, target: Target) -> Checked:
        return replace(result, examples=[_scrubbed(failed, target) for failed in result.examples])


def _reaches_capture(case: Case, run: Run) -> bool:
    return "model" not in case.axes or case.body["model"] in run.models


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
) -> Checked:
    """Check a gateway. `command` starts the line that reruns one case."""
    recipe = CheckRecipe.of(plan, command or ["leaktap", "check"])
    recipe.capture_port, recipe.settle = settings.capture_port, settings.settle
    check = Check(recipe, plan)
    check.tally.verbose = verbose
    return check.run(
        settings,
        check.cases(),
        len(plan.points),
        gateway=gateway,
        cause_names=check.cause_names,
        opening=check.opening,
        budget=MOST_REQUESTS if plan.quick else None,
    )
