"""What the misses have in common."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from leaktap.cli.measurements.recall.results import End
from leaktap.fixtures.recall.plan import CellKey, Traits
from leaktap.fixtures.recall.variants import NEGATIVE
from leaktap.spec.grouping import grouped
from leaktap.spec.reports.recall import Axis, Trait

_NEARLY_ALL = 0.9
_BY_CHANCE = 0.002


class _Grouping(NamedTuple):
    """Payloads alike in `scope` and `axis`.

    There are so many carriers that, where most payloads are missed, some carrier has nothing but
    misses by luck. So a `doubted` group is named only if luck is a poor explanation.
    """

    scope: tuple[str, ...]
    axis: Axis | None = None
    doubted: bool = False
    unspelled: bool = False
    """Leaves out obfuscated and encoded values, whose format a filter may never get to see."""


# The widest explanation first. Each takes its payloads away from those after it.
_EXPLANATIONS = (
    _Grouping(("kind",)),
    _Grouping(("variant",)),
    _Grouping(("kind", "variant")),
    _Grouping(("variant",), "spelling"),
    _Grouping(("variant",), "carrier", doubted=True),
    _Grouping(("kind",), "format", unspelled=True),
    # With the formats that always get through set aside, a carrier stands out more easily.
    _Grouping(("variant",), "carrier", doubted=True),
    _Grouping(("kind", "variant"), "spelling"),
    _Grouping(("kind", "variant"), "carrier", doubted=True),
    _Grouping(("kind", "variant"), "format", doubted=True),
)
_BREAKDOWN = (
    _Grouping(("kind",), "format"),
    _Grouping(("variant",), "carrier"),
    _Grouping(("variant",), "spelling"),
)


class Misses:
    def __init__(self, ends: Counter[tuple[Traits, End]], examples: Mapping[Traits, str]) -> None:
        self._examples = examples
        self._missed: Counter[Traits] = Counter()
        self._measured: Counter[Traits] = Counter()
        for (traits, end), count in ends.items():
            if traits.variant != NEGATIVE and end is not End.ERROR:
                self._measured[traits] += count
                self._missed[traits] += count * (end is End.MISSED)

    def breakdown(self) -> list[Trait]:
        """Every format, carrier and spelling."""
        return [trait for grouping in _BREAKDOWN for trait, _ in self._groups(grouping, self._measured)]

    def shared(self) -> list[Trait]:
        """The groups that were all missed, or nearly all."""
        found, left = [], set(self._measured)
        for grouping in _EXPLANATIONS:
            rates = self._cell_rates(left)
            for trait, members in self._groups(grouping, left):
                enough = trait.missed >= trait.measured * (_NEARLY_ALL if grouping.axis else 1)
                if enough and (not grouping.doubted or self._luck(members, rates) < _BY_CHANCE):
                    found.append(trait)
                    left.difference_update(members)
        return found

    def _groups(self, grouping: _Grouping, among: Iterable[Traits]) -> Iterator[tuple[Trait, list[Traits]]]:
        fields = (*grouping.scope, grouping.axis) if grouping.axis else grouping.scope
        counted = [traits for traits in among if not (grouping.unspelled and traits.spelling)]
        groups = grouped(counted, lambda traits: tuple(getattr(traits, field) for field in fields))
        for key, members in sorted(groups.items()):
            if all(key):
                named = dict(zip(fields, key, strict=True))
                trait = Trait(
                    kind=named.get("kind"),
                    variant=named.get("variant"),
                    axis=grouping.axis,
                    name=key[-1] if grouping.axis else None,
                    missed=sum(self._missed[traits] for traits in members),
                    measured=sum(self._measured[traits] for traits in members),
                    example=min(filter(None, map(self._examples.get, members)), default=None),
                )
                yield trait, members

    def _cell_rates(self, among: Iterable[Traits]) -> dict[CellKey, float]:
        missed: Counter[CellKey] = Counter()
        measured: Counter[CellKey] = Counter()
        for traits in among:
            missed[traits[:2]] += self._missed[traits]
            measured[traits[:2]] += self._measured[traits]
        return {cell: missed[cell] / measured[cell] for cell in measured}

    def _luck(self, members: Iterable[Traits], rates: Mapping[CellKey, float]) -> float:
        """The chance of these misses, if each payload were missed as often as its cell's others."""
        return math.prod(rates[traits[:2]] ** self._missed[traits] for traits in members)
