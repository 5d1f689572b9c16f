"""A model's misses as one rate, instead of as dozens of causes.

A detector finds names, addresses and dates with a model, which misses some wherever they stand. Such
a miss has no cause to find, so it is counted, and kept from the diagnosis. A miss does go to the diagnosis
if it has a condition, such as a place, under which nothing was ever masked, and luck cannot explain that.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from leaktap.cli.causes.conditions import PLACE_AXIS, Conditions, of_record, special
from leaktap.cli.causes.experiments import is_follow_up
from leaktap.cli.causes.manners import UNTOUCHED, Manner
from leaktap.cli.causes.records import CaseRecord
from leaktap.fixtures.carriers import EVERY_SURROUNDING
from leaktap.fixtures.kinds import Kind
from leaktap.spec import wilson
from leaktap.spec.reports.check import MissRate
from leaktap.spec.verdict import Aspect

REPEATS = 5
"""How often the diagnosis repeats a miss under a suspect condition, with fresh values."""

_MISSES = (*UNTOUCHED, Manner.PARTIAL)
_LUCK = 0.005
"""A condition is suspect if a model would miss everything under it less often than this."""
_FAR_MORE = 2


class _Guess(NamedTuple):
    """A case in which a value of a guessed kind was either caught or simply missed."""

    record: CaseRecord
    conditions: Conditions
    missed: bool

    @property
    def kind(self) -> str:
        return self.record.axes["kind"]

    @property
    def values(self) -> int:
        around = EVERY_SURROUNDING.get(self.conditions.get("around", ""))
        return len(set(around.order)) if around else 1


class Guesses:
    """How a detector's model fared in one aspect. `missed` has, by id, the cases that it missed by chance."""

    def __init__(
        self, aspect: Aspect, records: Iterable[CaseRecord], kinds: Iterable[Kind], may_repeat: bool = False
    ) -> None:
        """While the diagnosis `may_repeat` cases, a condition is suspect if repeats could show it to be."""
        self._aspect = aspect
        self.kinds = [kind.name for kind in kinds if kind.guessed and aspect is not Aspect.DELIVERY]
        every = list(_guesses(aspect, records, self.kinds)) if self.kinds else []
        self._counted = _where_the_model_looks(aspect, every, may_repeat)
        self.missed = {one.record.id: one.record for one in self._counted if one.missed}

    def rates(self) -> Iterator[tuple[MissRate, list[CaseRecord]]]:
        """Each kind's rate over the planned cases, with those that were missed."""
        for kind in self.kinds:
            planned = [one for one in self._counted if one.kind == kind and not is_follow_up(one.record.id)]
            # A case with a dozen values fails more often than one value, so it counts only as a last resort.
            single = [one for one in planned if one.values == 1]
            if counted := single if any(one.missed for one in single) else planned:
                missed, tried = sum(one.missed for one in counted), len(counted)
                lower, upper = wilson.lower(missed, tried), wilson.upper(missed, tried)
                rate = MissRate(
                    aspect=self._aspect, kind=kind, missed=missed, tried=tried, lower=lower, upper=upper
                )
                yield rate, [one.record for one in planned if one.missed]


def in_words(rate: MissRate, kind: Kind) -> str:
    where = "requests" if rate.aspect is Aspect.REQUEST else "replies"
    share = max(rate.missed / rate.tried, 0.01)
    interval = f"95% interval {rate.lower:.0%} to {rate.upper:.0%}"
    return f"the detector misses about {share:.0%} of {kind.plural} in {where} ({interval})"


def _guesses(aspect: Aspect, records: Iterable[CaseRecord], kinds: Collection[str]) -> Iterator[_Guess]:
    for record in records:
        idle = aspect is Aspect.REPLY and "caller" in record.axes
        if record.axes.get("kind") not in kinds or aspect not in dict(record.tests) or idle:
            continue
        failures = [failed for failed in record.failed if failed.aspect is aspect]
        if all(failed.manner in _MISSES for failed in failures) and record.state_of(aspect).measured:
            yield _Guess(record, of_record(record, aspect), bool(failures))


def _masked_in_part(aspect: Aspect, guesses: list[_Guess]) -> set[str]:
    """The kinds of which most values are left in part. The model finds those, and their mask is at fault."""
    lead: Counter[str] = Counter()
    for one in guesses:
        manners = [failed.manner for failed in one.record.failed if failed.aspect is aspect]
        lead[one.kind] += 1 if Manner.PARTIAL in manners else -1
    return set(+lead)


def _where_the_model_looks(aspect: Aspect, guesses: list[_Guess], may_repeat: bool) -> list[_Guess]:
    """The guesses of the kinds that are ever caught, less those that have a suspect condition."""
    caught = {one.kind for one in guesses if not one.missed} - _masked_in_part(aspect, guesses)
    guesses = [one for one in guesses if one.kind in caught]
    under: dict[object, list[_Guess]] = defaultdict(list)
    places = set()
    for one in guesses:
        places.add(place := (one.conditions.get("route"), one.conditions[PLACE_AXIS[aspect]]))
        for condition in (*special(one.conditions), place, one.conditions.get("format")):
            under[condition].append(one)
    never = [some for key, some in under.items() if key and all(one.missed for one in some)]
    doubtful = {one.record.id for some in never for one in some}
    shares = {}
    for kind in caught:
        sure = [one for one in guesses if one.kind == kind and one.record.id not in doubtful]
        shares[kind] = (sum(one.missed for one in sure) + 0.5) / (len(sure) + 1)

    def luck(some: list[_Guess], repeats: int = 0) -> float:
        """The chance of missing all these, and as many more as it takes to make `repeats` of the first."""
        chances = [1 - (1 - shares[one.kind]) ** one.values for one in some]
        return math.prod(chances) * min(chances) ** max(1 + repeats - len(some), 0)

    # A place that was tried once proves nothing alone, but far more such misses than luck gives do.
    thin = [some for key, some in under.items() if key in places and luck(some) >= _LUCK]
    widespread = sum(all(one.missed for one in some) for some in thin) > _FAR_MORE * (
        1 + sum(map(luck, thin))
    )
    repeats = REPEATS if may_repeat or widespread else 0
    suspects = {one.record.id for some in never if luck(some, repeats) < _LUCK for one in some}
    return [one for one in guesses if one.record.id not in suspects]
