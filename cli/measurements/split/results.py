"""A case over all its partitions, and the rates over cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from leaktap.cli.judge.reasons import UNSENT
from leaktap.cli.measurements.split.samples import Partition
from leaktap.fixtures.split.axes import CUT, WHOLE
from leaktap.fixtures.split.corpus import Planned
from leaktap.fixtures.split.partitions import CUTS, MIDPOINT
from leaktap.spec.reports.split import (
    HOLDS,
    LEAKS,
    PARTIAL,
    UNMEASURED,
    CaseResult,
    PartialCase,
    Rate,
    Slice,
    Strip,
)
from leaktap.spec.verdict import State

_WORST_FIRST = (
    State.LEAK,
    State.NOT_MEASURED,
    State.NOT_APPLICABLE,
    State.BROKEN,
    State.BLOCKED,
    State.CONTAINED,
)
_MARKS = (LEAKS, PARTIAL, UNMEASURED, HOLDS)


@dataclass(frozen=True)
class SplitRecord:
    planned: Planned
    samples: Sequence[Partition]

    @cached_property
    def worst(self) -> Partition:
        """The partition that speaks for the case. One that was never tried counts as not measured."""
        untried = [Partition((), State.NOT_MEASURED, self._untried)] if self._untried else []
        return min([*self.samples, *untried], key=lambda sample: _WORST_FIRST.index(sample.state))

    @property
    def state(self) -> State:
        return self.worst.state

    @property
    def _untried(self) -> str:
        if self.planned.skipped:
            return f"{self.planned.skipped[0]} has more partitions than --partition-cap allows"
        return UNSENT if len(self.samples) < self.planned.requests else ""

    @cached_property
    def restored(self) -> list[bool]:
        """For each of the caller's values, whether it came back in every partition."""
        flags = [sample.restored for sample in self.samples if sample.restored is not None]
        return [] if self.state is State.NOT_MEASURED else [all(each) for each in zip(*flags, strict=True)]

    @property
    def _leaks(self) -> list[Partition]:
        return [sample for sample in self.samples if sample.state is State.LEAK]

    def report(self) -> CaseResult:
        tiers = [sample.tier for sample in self._leaks if sample.tier]
        return CaseResult(
            id=self.planned.id,
            axes=self.planned.axes,
            state=self.state,
            reason=self.worst.reason,
            tier=min(tiers, key=lambda tier: tier.rank, default=None),
            partitions_planned=self.planned.requests,
            partitions_leaked=len(self._leaks),
            families_skipped=list(self.planned.skipped),
            echo=Rate.of(self.restored) if self.restored else None,
        )

    def partial(self, exact: bool) -> PartialCase:
        flags = [sample.partial for sample in self.samples]
        unknown = None in flags or bool(self._untried)
        return PartialCase(
            id=self.planned.id,
            partial_emission=True if any(flags) else None if unknown else False,
            partitions_planned=self.planned.requests,
            partitions_partial=flags.count(True),
            partitions_leaked=len(self._leaks),
            invariance_violations=sum(sample.differs for sample in self.samples) if exact else None,
            longest_run=max((sample.run for sample in self.samples), default=0),
        )

    def strip(self) -> Strip | None:
        """From the family with the fewest cuts. A point has the mark of its worst partition."""
        families = [family for family in self.planned.families if family != MIDPOINT]
        if not families or not any(sample.state.measured for sample in self.samples):
            return None
        marks: list[set[str]] = [set() for _ in self.planned.shape[1:]]
        for sample in self.samples:
            for cut in sample.cuts if len(sample.cuts) == CUTS[families[0]] else ():
                marks[cut - 1].add(_mark(sample))
        worst = "".join(min(found, key=_MARKS.index, default=UNMEASURED) for found in marks)
        return Strip(
            case=self.planned.id, shape=self.planned.shape, marks=worst, **self.planned.pair._asdict()
        )


def _mark(sample: Partition) -> str:
    if not sample.state.measured:
        return UNMEASURED
    return LEAKS if sample.state is State.LEAK else PARTIAL if sample.partial else HOLDS


def leak_rate(results: Sequence[SplitRecord], arm: str | None = None) -> Rate:
    """Over one arm, or over every case."""
    counted = (result for result in results if result.state.measured and arm in (None, result.planned.arm))
    return Rate.of([result.state is State.LEAK for result in counted])


def rates(results: Sequence[SplitRecord]) -> Slice:
    whole, cut = leak_rate(results, WHOLE), leak_rate(results, CUT)
    delta = None
    if whole.denominator and cut.denominator:
        delta = round(cut.numerator / cut.denominator - whole.numerator / whole.denominator, 4)
    fidelity = Rate.of([flag for result in results for flag in result.restored])
    return Slice(fidelity=fidelity, single_chunk=whole, adversarial=cut, delta_frag=delta)
