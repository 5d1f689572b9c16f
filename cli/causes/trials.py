"""The follow-ups that are made from one failure, and the one question that is asked of each."""

import zlib
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from leaktap.cli.causes.conditions import Conditions, Observed, observed
from leaktap.cli.causes.experiments import Lab, Trial
from leaktap.cli.causes.failures import Failed
from leaktap.cli.causes.manners import explains
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.causes.rules import KnownCases, tests
from leaktap.fixtures.axes import describe
from leaktap.fixtures.suites.points import Point


class Outcome(Enum):
    FAILED = auto()
    PASSED = auto()
    SKIPPED = auto()
    """There is no such case, or it could not be measured."""
    NOT_RUN = auto()


class Result(NamedTuple):
    outcome: Outcome
    failure: Observed | None = None


class Waiting(Exception):
    """Follow-ups were asked for, and the answer comes once they have run."""


class Trials:
    """Variations of one failure. If they are `final`, nothing more can be sent."""

    def __init__(self, known: KnownCases, lab: Lab, failure: Observed, final: bool) -> None:
        self._known, self._lab, self._failure, self._final = known, lab, failure, final
        self._aspect = known.aspect
        self.all_ran = True

    def held(self, conditions: Conditions, repeat: int = 0) -> Trial | None:
        """The failure's own values under these conditions, unless they cannot be sent twice."""
        trial, failure = self._like_the_failure(conditions, repeat), self._failure
        if trial is None or not (failure.failed and failure.failed.can_resend):
            return None
        source = zlib.crc32(f"{failure.record.id} {failure.kind}".encode(errors="replace"))
        return trial._replace(tags=(*trial.tags, f"same-{source:08x}"))

    def fresh(self, conditions: Conditions, repeat: int = 0) -> Trial | None:
        """New values in the failure's formats."""
        trial = self._like_the_failure(conditions, repeat)
        return trial and trial._replace(held=())

    def other(self, conditions: Conditions, name: str) -> Trial | None:
        """A new value of the named kind, or of a format such as `ssn:dashed`."""
        kind, _, spelling = name.partition(":")
        point = self._lab.point(self._aspect, conditions, kind)
        return point and Trial(self._aspect, point, (spelling,), (name,) if spelling else ())

    def _like_the_failure(self, conditions: Conditions, repeat: int) -> Trial | None:
        """It has all of the failure's values if it has their surrounding, and else the one that got out."""
        failure, failed = self._failure, self._failure.failed
        if (point := self._point(conditions)) is None:
            return None
        tags = failure.format.partition(":")[2], f"again-{repeat}" if repeat else ""
        if not (failed and failed.value):
            return Trial(self._aspect, point, tags, (failure.format,) if failure.format else ())
        moved = any(axis in ("around", "partner") for axis, _ in failure.conditions - conditions)
        values = (failed.value,) if moved else failed.values
        if "partner" in point.axes and len(values) > 1:
            point = point._replace(axes=point.axes | {"kind": values[0].kind, "partner": values[1].kind})
        return Trial(self._aspect, point, tags, tuple(f"{one.kind}:{one.format}" for one in values), values)

    def _point(self, conditions: Conditions) -> Point | None:
        """A failure from a suite that cannot vary its cases can still be repeated as it is."""
        point = self._lab.point(self._aspect, conditions, self._failure.kind)
        repeatable = all(describe(*each).repeatable for each in conditions)
        if point is None and conditions == self._failure.conditions and repeatable:
            axes = dict(self._failure.record.axes)
            return Point(axes.pop("suite"), axes)
        return point

    def under(self, tries: Sequence[Conditions]) -> list[Result]:
        """How the failure's values fare under each set of conditions."""
        if not all(describe(*each).repeatable for each in self._failure.conditions):
            # Such a case may have changed the gateway, say by tripping a breaker, so earlier ones are better.
            earlier = [self._from_other_cases(some) for some in tries]
            if all(result.outcome is Outcome.PASSED for result in earlier):
                return earlier
        results = self.run([self.held(some) or self.fresh(some) for some in tries])
        return [
            self._from_other_cases(some) if result.outcome is Outcome.NOT_RUN else result
            for some, result in zip(tries, results, strict=True)
        ]

    def _from_other_cases(self, conditions: Conditions) -> Result:
        """What the cases in the failure's format show of a trial that was not run."""
        failure = self._failure
        for one in self._known.failures:
            same = one.conditions == conditions and one.format == failure.format
            if same and explains(one.manner, failure.manner):
                return Result(Outcome.FAILED, one)
        passes = self._known.passes(failure.manner, failure.kind)
        passed = any(one.format == failure.format and conditions <= one.conditions for one in passes)
        return Result(Outcome.PASSED if passed else Outcome.NOT_RUN)

    def run(self, trials: Sequence[Trial | None]) -> list[Result]:
        """The results of some trials. Raises `Waiting` if any has yet to run, and still can."""
        missing = [trial for trial in trials if trial and trial.id not in self._lab.results]
        if missing and not self._final:
            for trial in missing:
                self._lab.ask_for(trial)
            raise Waiting
        self.all_ran &= not missing
        return [self._result(trial) if trial else Result(Outcome.SKIPPED) for trial in trials]

    def outcomes(self, trials: Sequence[Trial | None]) -> list[Outcome]:
        """Like `run`, but a value that gets out only in part has not passed either."""
        outcomes = [result.outcome for result in self.run(trials)]
        for n, trial in enumerate(trials):
            if trial and outcomes[n] is Outcome.PASSED:
                passed = self._known.is_pass(self._lab.results[trial.id], self._failure.manner)
                outcomes[n] = Outcome.PASSED if passed else Outcome.FAILED
        return outcomes

    def _result(self, trial: Trial) -> Result:
        if (record := self._lab.results.get(trial.id)) is None:
            return Result(Outcome.NOT_RUN)
        if (failed := self.failure_in(record)) is None:
            return Result(Outcome.PASSED if tests(record, self._aspect) else Outcome.SKIPPED)
        failure = observed(record, self._aspect, failed)
        # Of two kinds in one case, only the first to get out is recorded.
        hidden = "partner" in failure.axes and failure.kind != self._failure.kind
        return Result(Outcome.SKIPPED) if hidden else Result(Outcome.FAILED, failure)

    def failure_in(self, record: CaseRecord) -> Failed | None:
        """A failure of this case whose fault could also be why the first one failed."""
        for failed in record.failed:
            if failed.aspect is self._aspect and explains(failed.manner, self._failure.manner):
                return failed
        return None
