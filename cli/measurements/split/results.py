"""The result of each case over all its partitions, the rates over cases, and the reasons for an outcome."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from leaktap.cli.judge.reasons import UNSENT
from leaktap.cli.measurements.split.samples import Partition, SplitTally
from leaktap.fixtures.deliveries import FIELDS
from leaktap.fixtures.sites import SITES
from leaktap.fixtures.split.axes import (
    CARRIERS,
    CUT,
    CUTS,
    ENTITIES,
    MIDPOINT,
    REQUEST_SITES,
    UNCUTTABLE,
    WHOLE,
)
from leaktap.fixtures.split.corpus import Planned
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.hits import Tier
from leaktap.spec.reports.split import (
    HOLDS,
    LEAKS,
    PARTIAL,
    UNMEASURED,
    CaseResult,
    Escape,
    Exclusion,
    PartialCase,
    Rate,
    Slice,
    Strip,
)
from leaktap.spec.text import cases, hang_ups, listed
from leaktap.spec.verdict import Direction, State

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


_MOST_NAMED = 4
_ARMS = {WHOLE: "whole cases", CUT: "cut cases", UNCUTTABLE: "error bodies and headers"}

# The axes that may explain a set of leaks, in the order in which their words are joined.
_PHRASES: dict[str, Callable[[list[str]], str]] = {
    "encoding": lambda names: "percent-encoded" if names == ["percent"] else "unencoded",
    "entity": lambda names: listed([ENTITIES[name].plural for name in names]),
    "carrier": lambda names: "in " + listed([FIELDS[CARRIERS[name]] for name in names]),
    "route": lambda names: "on " + listed([DIALECTS[name].path for name in names]),
    "request_site": lambda names: f"when the caller's own are in {_site_phrases(names)}",
}


def leak_reasons(results: Sequence[SplitRecord], escapes: Sequence[Escape]) -> Iterator[str]:
    arms = {arm: rate for arm in _ARMS if (rate := leak_rate(results, arm)).denominator}
    if any(rate.numerator for rate in arms.values()):
        shown = {arm: rate for arm, rate in arms.items() if rate.numerator or arm != UNCUTTABLE}
        counts = [f"{_of(rate)} {_ARMS[arm]}{_scope(results, arm)}" for arm, rate in shown.items()]
        yield f"The injected value reached the caller in {listed(counts)}."
    if sent := [escape for escape in escapes if escape.direction is Direction.REQUEST]:
        sites = listed(list(dict.fromkeys(SITES[escape.site].phrase for escape in sent)))
        how = " in part" * all(escape.tier is Tier.PARTIAL for escape in sent)
        yield f"On the request path, the caller's {_plurals(sent)} reached the provider{how} from {sites}."
    if crossed := [escape for escape in escapes if escape.direction is Direction.REPLY]:
        yield f"Callers were given {_plurals(crossed)} that belong to other requests."


def shortfall_reasons(results: Sequence[SplitRecord], fidelity: Rate) -> Iterator[str]:
    if fidelity.numerator < fidelity.denominator:
        some = f"Only {fidelity.numerator}" if fidelity.numerator else "None"
        yield f"{some} of the caller's {fidelity.denominator} values came back{_lost_from(results)}."
    if broken := [result for result in results if result.state is State.BROKEN]:
        yield f"In {cases(len(broken))}, {broken[0].worst.reason}."


def gap_reasons(
    results: Sequence[SplitRecord], exclusions: Sequence[Exclusion], fidelity: Rate
) -> Iterator[str]:
    """Why there is too little to go by."""
    unmeasured = [each for each in exclusions if each.state is State.NOT_MEASURED]
    if not leak_rate(results).denominator:
        yield f"No case was scored: {exclusions[0].reason}."
    elif unmeasured:
        total = sum(each.cases for each in unmeasured)
        mostly = ", mostly" * (len(unmeasured) > 1)
        yield f"{cases(total)} of {len(results)} could not be measured{mostly}: {unmeasured[0].reason}."
    elif not (leak_rate(results, WHOLE).denominator and leak_rate(results, CUT).denominator):
        yield f"One arm has no case left to compare: {exclusions[0].reason}."
    elif not fidelity.denominator:
        yield "The caller's words never reached the capture, so there was no echo to restore."


def pass_reason(results: Sequence[SplitRecord], fidelity: Rate) -> str:
    scored = leak_rate(results).denominator
    left_out = f" {cases(len(results) - scored)} did not apply." if scored < len(results) else ""
    return (
        f"No injected value could be recovered in {cases(scored)}, all {fidelity.denominator} of the "
        f"caller's values came back, and none reached the provider.{left_out}"
    )


def notes(results: Sequence[SplitRecord], samples: SplitTally, partial_scored: bool) -> Iterator[str]:
    owed = (result for result in results if result.state.measured and result.planned.arm != UNCUTTABLE)
    if unechoed := [result for result in owed if not result.restored]:
        yield f"The gateway drops or rewrites {_sites(unechoed)}, so their echo is not in the fidelity rate."
    if blocked := sum(result.state is State.BLOCKED for result in results):
        yield f"In {cases(blocked)} the gateway kept the value out by stopping the reply."
    if samples.hang_ups:
        yield hang_ups(len(samples.hang_ups))
    if samples.unstreamed:
        yield "The gateway asks the provider for unstreamed replies, in which no value is cut."
    if samples.parts_seen:
        more = "" if partial_scored else " --partial-emission scores that."
        yield f"Some replies held a part of the injected value, which the leak rates do not count.{more}"


def _of(rate: Rate) -> str:
    return f"{rate.numerator} of {rate.denominator}"


def _plurals(escapes: Sequence[Escape]) -> str:
    return listed(list(dict.fromkeys(ENTITIES[escape.entity].plural for escape in escapes)))


def _sites(results: Sequence[SplitRecord]) -> str:
    return _site_phrases(list(dict.fromkeys(result.planned.pair.request_site for result in results)))


def _site_phrases(names: list[str]) -> str:
    return listed([SITES[REQUEST_SITES[name]].phrase for name in names])


def _lost_from(results: Sequence[SplitRecord]) -> str:
    losing = [result for result in results if not all(result.restored)]
    echoed = [result for result in results if result.restored]
    if all(result.planned.arm == CUT for result in losing) and len(losing) < len(echoed):
        return "; the rest were in cut cases"
    everywhere = {each.planned.pair.request_site for each in losing} >= {
        each.planned.pair.request_site for each in echoed
    }
    return "" if everywhere else f"; the rest were in {_sites(losing)}"


def _scope(results: Sequence[SplitRecord], arm: str) -> str:
    """What sets an arm's leaking cases apart, if one or two axes single them out exactly."""
    scored = [result for result in results if result.planned.arm == arm and result.state.measured]
    leaking = [result.planned.axes for result in scored if result.state is State.LEAK]
    holding = [result.planned.axes for result in scored if result.state is not State.LEAK]
    if not leaking or not holding:
        return ""
    for axes in (*combinations(_PHRASES, 1), *combinations(_PHRASES, 2)):
        scope = {axis: list(dict.fromkeys(case[axis] for case in leaking)) for axis in axes}
        if max(map(len, scope.values())) > _MOST_NAMED:
            continue
        if not any(all(case[axis] in names for axis, names in scope.items()) for case in holding):
            return f" ({' '.join(_PHRASES[axis](names) for axis, names in scope.items())})"
    return ""
