"""What every measurement has in common: one way to run, to save a run, and to score it again.

A measurement is made from its *recipe*: all that scoring needs apart from the traffic. It is fed one
scanned batch after another, and then gives its result. It cannot tell a live run from a saved one:

    class Leaks(Measurement[LeaksRecipe, int]):
        name, recipe_type, count = "leaks", LeaksRecipe, 0

        def add(self, inspection):
            self.count += len(inspection.leaks)

        def finish(self, run):
            return self.count

    Leaks(recipe).run(settings, cases, total=100)
    Leaks.from_saved(saved_recipe).replay(saved_traffic)
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec

from leaktap.cli.engine.agenda import FollowUps
from leaktap.cli.engine.engine import Job, Replay, measure
from leaktap.cli.engine.progress import Meter, progress
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.options.settings import Settings, Target
from leaktap.spec.case import Case
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Run

Recipe = TypeVar("Recipe")
Result = TypeVar("Result")


class Measurement(ABC, Generic[Recipe, Result]):
    """`name` is saved in a flow file beside the recipe. A new field of a recipe needs a default."""

    name: str
    recipe_type: ClassVar[type]

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @abstractmethod
    def add(self, inspection: Inspection) -> None:
        """Score one batch."""

    @abstractmethod
    def finish(self, run: Run) -> Result:
        """The result of all the batches."""

    def without_keys(self, result: Result, target: Target) -> Result:
        """A result that quotes the traffic must take the credentials out of its quotations."""
        return result

    def follow_ups(self) -> FollowUps:
        return FollowUps()

    def run(
        self, settings: Settings, cases: Iterable[Case], total: int, label: str = "Measuring", **how: Any
    ) -> Result:
        """Send `total` cases and score them. `how` holds further fields of the engine's `Job`."""
        with nullcontext(Meter()) if settings.stop else progress(total, label) as meter:
            job = Job(
                cases=cases,
                score=self.add,
                follow_ups=self.follow_ups(),
                on_sent=lambda case: meter(len(case.members) or 1),
                on_wait=meter.waiting,
                command=self.name,
                recipe=msgspec.to_builtins(self.recipe),
                **how,
            )
            run = measure(settings, job)
        return self.without_keys(self.finish(run), settings.target)

    @classmethod
    def from_saved(cls, recipe: Any) -> Self:
        try:
            return cls(msgspec.convert(recipe, cls.recipe_type))
        except msgspec.ValidationError:
            raise LeaktapError(
                f"The flow file does not say which cases of `{cls.name}` it holds.", "Save it again."
            ) from None

    def replay(self, replay: Replay) -> Result:
        return self.finish(replay(self.add))
