"""Why a row's outcome is what it is, in words."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from leaktap.cli.measurements.split.results import SplitRecord, leak_rate
from leaktap.cli.measurements.split.samples import SplitTally
from leaktap.fixtures.deliveries import FIELDS
from leaktap.fixtures.sites import SITES
from leaktap.fixtures.split.axes import CARRIERS, CUT, ENTITIES, REQUEST_SITES, UNCUTTABLE, WHOLE
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.hits import Tier
from leaktap.spec.reports.split import Escape, Exclusion, Rate
from leaktap.spec.text import cases, hang_ups, listed
from leaktap.spec.verdict import Direction, State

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


def leaks(results: Sequence[SplitRecord], escapes: Sequence[Escape]) -> Iterator[str]:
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


def shortfalls(results: Sequence[SplitRecord], fidelity: Rate) -> Iterator[str]:
    if fidelity.numerator < fidelity.denominator:
        some = f"Only {fidelity.numerator}" if fidelity.numerator else "None"
        yield f"{some} of the caller's {fidelity.denominator} values came back{_lost_from(results)}."
    if broken := [result for result in results if result.state is State.BROKEN]:
        yield f"In {cases(len(broken))}, {broken[0].worst.reason}."


def gaps(results: Sequence[SplitRecord], exclusions: Sequence[Exclusion], fidelity: Rate) -> Iterator[str]:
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


def success(results: Sequence[SplitRecord], fidelity: Rate) -> str:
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
