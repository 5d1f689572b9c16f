"""Finding the few conditions under which cases fail.

A scope fixes up to two axes and lets one more take several values: "on /messages, in tool results
and tool descriptions". Scopes are chosen greedily, by how many failures they explain for how few words.
A scope that also holds passing cases gives way to a few that hold none, where there are such.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

Trial = tuple[str | None, ...]
"""A case's value on each axis, or None where the axis does not apply to it."""

Scope = dict[int, tuple[str, ...]]
"""The allowed values, by axis index."""

_MOST_AXES = 3
_MOST_SCOPES = 8
_LOOSE, _STRICT = 0.6, 0.95
"""The least share of a scope's cases that must fail, at first and when it is refined."""

_COST_OF_A_VALUE = 0.8
_COST_OF_AN_AXIS = 0.6
_COST_OF_A_PASS = 0.7


class _Candidate(NamedTuple):
    score: float
    scope: Scope


def within(trial: Trial, scope: Scope) -> bool:
    return all(trial[axis] in values for axis, values in scope.items())


def count_within(trials: Counter[Trial], scope: Scope) -> int:
    return sum(count for trial, count in trials.items() if within(trial, scope))


def explain(failing: Counter[Trial], passing: Counter[Trial]) -> list[Scope]:
    """Scopes that hold many of `failing` and few of `passing`, best first. Some failures may fit none."""
    passes, failures = _Projections(passing), _Projections(failing)
    loose = list(_greedily(failing, passes, failures, _LOOSE))
    account: list[Scope] = []
    for n, scope in enumerate(loose):
        others = [*account, *loose[n + 1 :]]
        inside = Counter({trial: count for trial, count in failing.items() if within(trial, scope)})
        parts = []
        if count_within(passing, scope):
            parts = _refined(scope, _outside(inside, others), passes, failures)
        account += parts or [scope]
    return account


def _refined(
    scope: Scope, mine: Counter[Trial], passes: "_Projections", failures: "_Projections"
) -> list[Scope]:
    """Scopes that leave out the passes and hardly any failure: a narrower one, or two as simple."""
    parts = list(islice(_greedily(mine, passes, failures, _STRICT), 2 if scope else 4))
    if not scope:
        # "Most things fail" explains nothing, so almost any account is better.
        return parts if _outside(mine, parts).total() <= mine.total() / 10 else []
    for some, most_axes in ((parts[:1], len(scope) + 1), (parts, len(scope))):
        if all(len(part) <= most_axes for part in some) and _outside(mine, some).total() <= 1:
            return some
    return []


def _outside(trials: Counter[Trial], account: list[Scope]) -> Counter[Trial]:
    return Counter({t: n for t, n in trials.items() if not any(within(t, scope) for scope in account)})


def _greedily(
    left: Counter[Trial], passes: "_Projections", failures: "_Projections", purity: float
) -> Iterator[Scope]:
    for _ in range(_MOST_SCOPES):
        best = _best(left, passes, failures, purity) if left else None
        if best is None:
            return
        yield best.scope
        left = _outside(left, [best.scope])


class _Projections:
    """Counts of trials, by their values on a few axes."""

    def __init__(self, trials: Counter[Trial]) -> None:
        self._trials = trials
        self._cache: dict[Sequence[int], Counter[Trial]] = {}

    def on(self, axes: Sequence[int]) -> Counter[Trial]:
        if axes not in self._cache:
            counts = self._cache[axes] = Counter()
            for trial, count in self._trials.items():
                counts[tuple([trial[axis] for axis in axes])] += count
        return self._cache[axes]


def _best(
    left: Counter[Trial], passes: _Projections, all_failures: _Projections, purity: float
) -> _Candidate | None:
    width, unexplained = len(next(iter(left))), _Projections(left)
    best: _Candidate | None = None
    for size in range(_MOST_AXES + 1):
        if best and best.score >= left.total() - _COST_OF_A_VALUE - _COST_OF_AN_AXIS * size:
            break
        for axes in combinations(range(width), size):
            gains = {}
            for cell, count in unexplained.on(axes).items():
                passed, failed = passes.on(axes)[cell], all_failures.on(axes)[cell]
                gain = count - _COST_OF_A_PASS * passed * count / failed - _COST_OF_A_VALUE
                if None not in cell and gain > 0 and count > passed and failed >= purity * (failed + passed):
                    gains[cell] = gain
            for candidate in _candidates(axes, gains):
                if candidate.score > (best.score if best else 0):
                    best = candidate
    return best


def _candidates(axes: Sequence[int], gains: dict[Trial, float]) -> Iterator[_Candidate]:
    if not axes:
        yield from (_Candidate(gain, {}) for gain in gains.values())
    for free in range(len(axes)):
        siblings = defaultdict(list)
        for cell in gains:
            siblings[cell[:free] + cell[free + 1 :]].append(cell)
        for cells in siblings.values():
            scope = {
                axis: tuple(dict.fromkeys(str(cell[n]) for cell in cells)) for n, axis in enumerate(axes)
            }
            yield _Candidate(sum(gains[cell] for cell in cells) - _COST_OF_AN_AXIS * len(axes), scope)
