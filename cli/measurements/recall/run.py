"""Running a recall measurement: payloads through the engine, into counts."""

from typing import NamedTuple

from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.measurements.base import Measurement
from leaktap.cli.measurements.recall.counts import RecallRecipe, RecallTally
from leaktap.cli.measurements.recall.summary import summarise
from leaktap.spec.observation import Problem, Reply, Run
from leaktap.spec.reports.recall import RecallReport


class Recalled(NamedTuple):
    """The report, and beside it the gateway's own words, which only the terminal may show."""

    report: RecallReport
    problems: list[Problem]
    first_error: Reply | None


class Recall(Measurement[RecallRecipe, Recalled]):
    name, recipe_type = "recall", RecallRecipe

    def __init__(self, recipe: RecallRecipe) -> None:
        super().__init__(recipe)
        self._tally = RecallTally(recipe)

    def add(self, inspection: Inspection) -> None:
        self._tally.add(inspection)

    def finish(self, run: Run) -> Recalled:
        return Recalled(summarise(self._tally, run), run.problems, self._tally.first_error)
