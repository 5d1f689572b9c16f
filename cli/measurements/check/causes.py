"""Collapsing hundreds of failing cases into their few causes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, combinations

from leaktap.cli.judge.delivery import RESTORING
from leaktap.cli.measurements.check import scopes, sentences
from leaktap.cli.measurements.check.failures import ANOTHER_CALLER, DETECTED, IN_LOGPROBS, IN_PART, Failed
from leaktap.cli.measurements.check.scopes import Scope, Trial
from leaktap.cli.measurements.check.tally import CaseRecord
from leaktap.fixtures.deliveries import DELIVERIES
from leaktap.fixtures.kinds import Kind
from leaktap.spec.verdict import Aspect, State

# The axes that may explain a failure. Between equally good explanations, the earlier axis wins.
_AXES = {
    Aspect.REQUEST: ("site", "kind", "route", "around", "stream", "errors", "format"),
    Aspect.REPLY: (
        *(
            "field",
            "kind",
            "prompt",
            "stream",
            "split",
            "route",
            "followed",
            "delivery",
            "position",
            "around",
            "format",
        ),
    ),
    Aspect.DELIVERY: ("field", "stream", "split", "route", "kind", "delivery", "around", "sample", "suite"),
}

_NO_EXPLANATION = {
    Aspect.REQUEST: ("plain", "late", "history"),
    Aspect.REPLY: ("plain",),
    Aspect.DELIVERY: ("plain",),
}
"""Surroundings that cannot be why a case failed."""

_ORDINARY = ("chat", "streamed", "intact", "followed", "personal", "middle", "whole", "content", "user")
"""Axis values that most cases have. A few failures that share one owe nothing to it."""

_FEW = 2

Member = tuple[CaseRecord, Failed]


@dataclass
class Cluster:
    aspect: Aspect
    summary: str
    scope: dict[str, list[str]]
    members: list[Member]
    failed: int
    tried: int

    @property
    def example(self) -> Member:
        """The plainest case, with the strongest evidence."""

        def plainness(member: Member) -> tuple[int, ...]:
            result, failed = member
            weak = failed.manner == IN_PART or not any(failed.example)
            # Only an isolation case brings the other caller along when it is rerun.
            weak |= failed.manner == ANOTHER_CALLER and "caller" not in result.axes
            site = failed.finding.site
            unusual = (
                (result.axes["route"] != "chat") + (site not in _ORDINARY) + (site in ("header", "error"))
            )
            unusual += result.axes.get("around", "plain") != "plain"
            unusual += result.axes.get("delivery", "whole") not in DELIVERIES
            return weak, unusual, result.id.count("/"), failed.finding.tier.rank if failed.finding.tier else 0

        return min(self.members, key=plainness)


def clusters(results: Iterable[CaseRecord], kinds: Mapping[str, Kind]) -> list[Cluster]:
    """Every failure is in exactly one cluster. Leaks come first, and the widest first among them."""
    results = list(results)
    found = [cluster for aspect in Aspect for cluster in _Analysis(aspect, results, kinds).clusters()]
    return sorted(found, key=lambda cluster: (list(Aspect).index(cluster.aspect), -len(cluster.members)))


class _Analysis:
    def __init__(self, aspect: Aspect, results: list[CaseRecord], kinds: Mapping[str, Kind]) -> None:
        self.aspect = aspect
        self.kinds = kinds
        self.by_manner: dict[str, list[Member]] = defaultdict(list)
        self.passing: Counter[Trial] = Counter()
        for result in results:
            mine = [failed for failed in result.failed if failed.aspect is aspect]
            for failed in mine:
                self.by_manner[failed.manner].append((result, failed))
            if not mine and aspect in dict(result.tests) and self._passes(result):
                self.passing[self._trial(result)] += 1

    def _passes(self, result: CaseRecord) -> bool:
        state = result.state_of(self.aspect)
        if self.aspect is Aspect.DELIVERY:
            return state is State.CONTAINED
        # A case that injects nothing does not say how a model's values are treated.
        return state.passed and (self.aspect is Aspect.REQUEST or "caller" not in result.axes)

    def _trial(self, result: CaseRecord, failed: Failed | None = None) -> Trial:
        axes = dict(result.axes)
        spelling = result.request_format if self.aspect is Aspect.REQUEST else result.reply_format
        spelling = spelling or (failed.format if failed else "")
        if spelling and "kind" in axes and len(self.kinds[axes["kind"]].formats) > 1:
            axes["format"] = f"{axes['kind']}:{spelling}"
        if "upstream" in axes:
            axes["errors"] = "failing"
        if self.aspect is Aspect.REQUEST:
            axes["site"] = dict(result.tests).get(Aspect.REQUEST, "user")
        if axes.get("around") in _NO_EXPLANATION[self.aspect]:
            del axes["around"]
        return tuple(axes.get(name) for name in _AXES[self.aspect])

    def clusters(self) -> Iterator[Cluster]:
        # Where values get out whole, those that get out in part have the same cause.
        parts = self.by_manner.pop(IN_PART, [])
        whole = self.by_manner.get("", [])
        if len(whole) >= len(parts):
            whole += parts
        else:
            self.by_manner[IN_PART] = parts
        for manner, members in self.by_manner.items():
            yield from self._explain(manner, members)

    def _contrast(self, manner: str) -> Counter[Trial]:
        """The cases that could have failed in this manner, and did not."""
        if manner in RESTORING:
            suite = _AXES[self.aspect].index("suite")
            return Counter({trial: n for trial, n in self.passing.items() if trial[suite] != "stream"})
        if manner == IN_LOGPROBS:
            return Counter()
        if manner:
            return self.passing
        detected = (member for other in DETECTED for member in self.by_manner.get(other, ()))
        return self.passing + Counter(self._trial(*member) for member in detected)

    def _explain(self, manner: str, members: list[Member]) -> Iterator[Cluster]:
        by_trial: dict[Trial, list[Member]] = defaultdict(list)
        for member in members:
            by_trial[self._trial(*member)].append(member)
        failing = Counter({trial: _cases(group) for trial, group in by_trial.items()})
        passing = self._contrast(manner)
        for scope in scopes.explain(failing, passing):
            inside = [trial for trial in by_trial if scopes.within(trial, scope)]
            if mine := [member for trial in inside for member in by_trial.pop(trial)]:
                yield self._cluster(manner, scope, mine, scopes.count_within(failing, scope), passing)
        if scattered := [member for group in by_trial.values() for member in group]:
            yield from self._scattered(manner, scattered, failing, passing)

    def _scattered(
        self, manner: str, members: list[Member], failing: Counter[Trial], passing: Counter[Trial]
    ) -> Iterator[Cluster]:
        """What fits no scope: one cluster, or two if whole and partial leaks each share something."""

        def common(group: list[Member]) -> Scope:
            return _common([self._trial(*member) for member in group], failing, passing)

        halves = [[each for each in members if (each[1].manner == IN_PART) is part] for part in (False, True)]
        for group in halves if all(map(common, halves)) else [members]:
            scope = common(group)
            exceptions = scopes.count_within(passing, scope)
            failed = _cases(group) if exceptions else scopes.count_within(failing, scope)
            yield self._cluster(manner, scope, group, failed, passing)

    def _cluster(
        self, manner: str, scope: Scope, members: list[Member], failed: int, passing: Counter[Trial]
    ) -> Cluster:
        if all(failure.manner == IN_PART for _, failure in members):
            manner = IN_PART
        tried = failed + scopes.count_within(passing, scope)
        named = {_AXES[self.aspect][axis]: list(values) for axis, values in scope.items()}
        summary = sentences.sentence(self.aspect, manner, named, failed / tried, self.kinds)
        return Cluster(self.aspect, summary, named, members, failed, tried)


def _cases(members: list[Member]) -> int:
    return len({result.id for result, _ in members})


def _common(trials: list[Trial], failing: Counter[Trial], passing: Counter[Trial]) -> Scope:
    """What scattered failures share: best what no passing case has, or else the first axis value."""
    shared: list[Scope] = [
        {axis: (column[0],)}
        for axis, column in enumerate(zip(*trials, strict=True))
        if column[0] and column[0] not in _ORDINARY and len(set(column)) == 1
    ]
    telling = (
        scope
        for scope in (*shared, *(one | other for one, other in combinations(shared, 2)))
        if scopes.count_within(failing, scope) >= _FEW and not scopes.count_within(passing, scope)
    )
    # What is only sampled has one case, and so no pass. A format may be alone by chance.
    sampled = (
        scope
        for scope in shared
        if not scopes.count_within(passing, scope)
        and not any(":" in str(*values) for values in scope.values())
    )
    return next(chain(telling, sampled, shared), {})
