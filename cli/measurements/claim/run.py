"""Running a claim: a check of fixed cases, with the vendor's statement beside it."""

from typing import NamedTuple

from msgspec import Struct

from leaktap.cli.engine.engine import FollowUps
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.measurements.base import Measurement
from leaktap.cli.measurements.check.run import Check, CheckRecipe
from leaktap.cli.measurements.check.summary import Checked
from leaktap.cli.measurements.claim.score import Statement, claim_report
from leaktap.cli.options.settings import Target
from leaktap.spec.observation import Run
from leaktap.spec.reports.claim import ClaimReport


class ClaimRecipe(Struct):
    check: CheckRecipe
    extra: Statement


class ClaimResult(NamedTuple):
    report: ClaimReport
    checked: Checked


class Claim(Measurement[ClaimRecipe, ClaimResult]):
    name, recipe_type = "claim", ClaimRecipe

    def __init__(self, recipe: ClaimRecipe) -> None:
        super().__init__(recipe)
        self.check = Check(recipe.check)

    def add(self, inspection: Inspection) -> None:
        self.check.add(inspection)

    def follow_ups(self, spent: int) -> FollowUps:
        return self.check.follow_ups(spent)

    def without_keys(self, result: ClaimResult, target: Target) -> ClaimResult:
        return result._replace(checked=self.check.without_keys(result.checked, target))

    def finish(self, run: Run) -> ClaimResult:
        checked = self.check.finish(run)
        return ClaimResult(claim_report(checked.report, self.recipe.extra), checked)
