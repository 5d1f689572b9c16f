"""Finding out, by experiment, under which conditions cases fail.

The plainest failure that nothing explains yet is *shrunk*: its conditions are taken away one at a time,
for as long as it still fails. It is then repeated, to tell a rule from chance, and *varied*, to see which
kinds, places and routes it spares. The result is a `FaultRule`, which explains every failure that has its
conditions and none of the spared ones. Then the next unexplained failure gets its turn.

All of this is a pure function of the records, and is run afresh after each round of follow-ups. An
experiment that has not run leaves its rule unconfirmed, and is guessed from the cases that have.
"""

from collections.abc import Collection, Iterable, Iterator

from leaktap.cli.causes import rates
from leaktap.cli.causes.conditions import PLACE_AXIS, Special, of_point
from leaktap.cli.causes.experiments import MOST_CASES, Experiment, Lab, is_follow_up
from leaktap.cli.causes.fault_rules import FaultRule, Instance, fails_like
from leaktap.cli.causes.manners import UNTOUCHED, Manner, explains
from leaktap.cli.causes.naming import code_of
from leaktap.cli.causes.records import CaseRecord
from leaktap.fixtures.suites.base import Point
from leaktap.spec.case import Case
from leaktap.spec.verdict import Aspect

_REPEATS, _REPEATS_IF_IN_DOUBT = 2, 5
_MODES = (("stream", "streamed"), ("prompt", "personal"))
_ENOUGH_FAILURES = 5
"""So many failures without a pass need no repeat to show that they are no chance."""

_MOST_VARIATIONS = 5
"""Of places, routes and formats. Every kind is tried."""


class Diagnosis:
    """The rules that explain the failures of one aspect. Without a `lab`, no experiment has an outcome."""

    def __init__(
        self, aspect: Aspect, records: Iterable[CaseRecord], lab: Lab | None, may_repeat: bool = False
    ) -> None:
        self.aspect = aspect
        records = list(records)
        self.guesses = rates.Guesses(aspect, records, lab.plan.kinds if lab else (), may_repeat)
        self.records = [record for record in records if record.id not in self.guesses.missed]
        self.failures = [
            Instance.of(record, aspect, failed)
            for record in self.records
            for failed in record.failed
            if failed.aspect is aspect
        ]
        self.measured = [
            Instance.of(record, aspect) for record in self.records if self.failures and self._tests(record)
        ]
        self._kinds = {one.conditions["kind"] for one in self.failures if "kind" in one.conditions}
        self._shared = frozenset(one for one in _MODES if all(one in seen.special for seen in self.measured))
        """A mode that every case ran in explains nothing."""
        self._lab = lab
        self._repeats = _REPEATS

    def _tests(self, record: CaseRecord) -> bool:
        if record.fails(self.aspect):
            return True
        # Any case can get a broken reply. One that injects nothing does not show how the model's values fare.
        meant = self.aspect is Aspect.DELIVERY or self.aspect in dict(record.tests)
        idle = self.aspect is Aspect.REPLY and "caller" in record.axes
        return meant and not idle and record.state_of(self.aspect).passed

    def rules(self) -> list[FaultRule]:
        """Every failure of a planned case is a member of one rule, and a follow-up's of at most one."""
        rules = self._find()
        if not all(rule.steady for rule in rules):
            self._repeats = _REPEATS_IF_IN_DOUBT
            rules = self._find()
        rules.sort(key=lambda rule: not rule.steady)
        for failure in self.failures:
            if rule := next((rule for rule in rules if rule.covers(failure)), None):
                rule.members.append(failure)
        return [rule for rule in rules if any(map(self.counts, rule.members))]

    def counts(self, failure: Instance) -> bool:
        """Whether a failure is a finding. A follow-up's leak is one only if no planned case leaks so."""
        if not is_follow_up(failure.record.id):
            return True
        return self.aspect is not Aspect.DELIVERY and is_follow_up(self.failures[0].record.id)

    def _find(self) -> list[FaultRule]:
        rules: list[FaultRule] = []
        findings = filter(self.counts, self.failures)
        for failure in sorted(findings, key=lambda one: (len(one.special), one.manner == Manner.UNPLACED)):
            if not any(rule.covers(failure) for rule in rules):
                rules.append(self._confined(self._investigate(failure, rules)))
                # Variations of the smallest case may pass where this one failed.
                rules += (
                    [] if rules[-1].covers(failure) else [FaultRule(self.aspect, failure, failure.special)]
                )
        return rules

    def _investigate(self, failure: Instance, earlier: list[FaultRule]) -> FaultRule:
        lab = self._lab
        if failure.manner == Manner.OTHER_CALLER:
            return self._between_callers(failure)
        if lab is None or (point := lab.point_of(failure.record.id)) is None:
            return self._guess(failure)
        if "detector" in failure.conditions:
            # A gateway counts its detector's failures, so more would change it. Other suites are the control.
            rule = self._guess(failure)
            known = [fails for _, fails in self._outcomes_with(rule.needs, rule.manner)]
            rule.confirmed = len(known) > 1 and all(known)
            return rule
        spelling = self._format(failure, point)
        point, failure, settled = self._shrink(lab, point, failure, spelling)
        if not settled:
            rule = self._guess(failure)
            if self._is_guessed(failure):
                # A repeat that passes shows the miss to be the model's, and moves it into the rate.
                self._recurs(rule, Experiment(point, spelling))
            return rule
        rule = FaultRule(self.aspect, failure, failure.special - self._shared)
        # One place that is repeated and varied speaks for the other places, and so on.
        first = not rule.needs or code_of(rule) not in [code_of(other) for other in earlier if other.steady]
        if first or self._is_guessed(failure) or self._repeats == _REPEATS_IF_IN_DOUBT:
            recurs = self._recurs(rule, Experiment(point, spelling))
            rule.steady, rule.confirmed = recurs is not False, recurs is True
        if not rule.steady:
            rule.spared = self._other_kinds(failure)
        elif first:
            self._vary(lab, rule, point, spelling)
        return rule

    def _confined(self, rule: FaultRule) -> FaultRule:
        """A rule that would claim ordinary cases, most of which pass, holds only for its own spelling."""
        mine = {axis: rule.smallest.conditions.get(axis) for axis in ("kind", "format")}
        if (
            not rule.steady
            or not rule.needs <= set(_MODES)
            or rule.manner not in UNTOUCHED
            or not mine["format"]
        ):
            return rule
        known = list(self._outcomes_with(frozenset(), rule.manner))
        passed = [seen for seen, fails in known if not fails]
        claimed = [
            fails
            for seen, fails in known
            if rule.needs <= seen.special and rule.spared.isdisjoint(seen.conditions.items())
        ]
        if sum(claimed) >= len(claimed) / 2 or any(
            mine.items() <= seen.conditions.items() for seen in passed
        ):
            return rule
        formats = {
            seen.conditions.get("format", "")
            for seen in passed
            if seen.conditions.get("kind") == mine["kind"]
        }
        rule.needs = frozenset()
        rule.spared |= self._other_kinds(rule.smallest) | {("format", name) for name in formats}
        rule.limits = {"format" if formats - {""} else "kind"}
        return rule

    def _is_guessed(self, failure: Instance) -> bool:
        return failure.conditions.get("kind") in self.guesses.kinds

    def _format(self, failure: Instance, point: Point) -> str:
        """The format that experiments keep, lest a value that is spelt another way be taken for a cure."""
        kind, _, spelling = failure.conditions.get("format", "").partition(":")
        known = self._lab and any(k.name == kind and spelling in k.all_formats for k in self._lab.plan.kinds)
        return spelling if known and kind == point.axes.get("kind") else ""

    def _try(self, experiment: Experiment, manner: str, urgent: bool = True) -> Instance | bool | None:
        """The failure, if the experiment fails alike; False if it passes; True if it does not apply."""
        record = self._lab.outcome(experiment, urgent) if self._lab else None
        if record is None:
            return None
        if record.id in self.guesses.missed:
            return True
        if failed := fails_like(record, self.aspect, manner):
            return Instance.of(record, self.aspect, failed)
        return not record.state_of(self.aspect).measured

    def _shrink(
        self, lab: Lab, point: Point, failure: Instance, spelling: str
    ) -> tuple[Point, Instance, bool]:
        """The smallest case that is known to fail, and whether all that are smaller are known not to."""
        while True:
            outcomes = [(p, self._try(Experiment(p, spelling), failure.manner)) for p in lab.simpler(point)]
            smaller = [
                (other, outcome)
                for other, outcome in outcomes
                if isinstance(outcome, Instance) and explains(outcome.manner, failure.manner)
            ]
            if not smaller:
                out_of_reach = not outcomes and failure.special and lab.narrowed
                return (
                    point,
                    failure,
                    not out_of_reach and all(outcome is not None for _, outcome in outcomes),
                )
            point, failure = smaller[0]

    def _outcomes_with(self, needs: Special, manner: str) -> Iterator[tuple[Instance, bool]]:
        """The cases that have these conditions, and whether each fails in this manner."""
        for seen in self.measured:
            if needs <= seen.special:
                yield seen, fails_like(seen.record, self.aspect, manner) is not None

    def _guess(self, failure: Instance) -> FaultRule:
        """The rule that the known cases suggest, for want of experiments."""
        for_all, for_kind = self._needed(failure), self._needed(failure, failure.conditions.get("kind"))
        others = self._outcomes_with(for_kind, failure.manner)
        kinds = {seen.conditions.get("kind") for seen, fails in others if not fails}
        if (len(for_kind) < len(for_all) or not for_kind) and kinds - {failure.conditions.get("kind")}:
            return FaultRule(self.aspect, failure, for_kind, self._other_kinds(failure), {"kind"})
        return FaultRule(self.aspect, failure, for_all)

    def _needed(self, failure: Instance, kind: str | None = None) -> Special:
        """The failure's conditions, less those that other failures lack and that no pass shows to matter."""
        needs = failure.special - self._shared
        for condition in sorted(needs):
            others = [
                (seen, fails)
                for seen, fails in self._outcomes_with(needs - {condition}, failure.manner)
                if kind in (None, seen.conditions.get("kind"))
            ]
            if all(fails for _, fails in others) and any(condition not in seen.special for seen, _ in others):
                needs -= {condition}
        return needs

    def _recurs(self, rule: FaultRule, experiment: Experiment) -> bool | None:
        """Whether the smallest case fails again with fresh values, or None if that is not known."""
        known = [fails for _, fails in self._outcomes_with(rule.needs, rule.manner)]
        if len(known) >= _ENOUGH_FAILURES and all(known):
            return True
        outcomes = []
        for repeat in range(1, 1 + (rates.REPEATS if self._is_guessed(rule.smallest) else self._repeats)):
            outcomes.append(self._try(experiment._replace(repeat=repeat), rule.manner))
            if outcomes[-1] is False:
                return False
        return True if any(isinstance(outcome, Instance) for outcome in outcomes) else None

    def _vary(self, lab: Lab, rule: FaultRule, point: Point, spelling: str) -> None:
        fixed = {axis for axis, _ in rule.needs}
        for axis in ("kind", "stream", "prompt", PLACE_AXIS[self.aspect], "route"):
            others = [] if axis in fixed else lab.varied(point, axis)
            tries = {
                of_point(other).get(axis, ""): Experiment(other, "" if axis == "kind" else spelling)
                for other in (others if axis == "kind" else others[:_MOST_VARIATIONS])
            }
            self._spare(rule, axis, tries)
        if rule.needs or not spelling:
            return
        # Nothing is special about the case, so it may be its value that the gateway does not know.
        kind = next(kind for kind in lab.plan.kinds if kind.name == point.axes["kind"])
        formats = [name for name in kind.formats if name != spelling][:_MOST_VARIATIONS]
        self._spare(rule, "format", {f"{kind.name}:{name}": Experiment(point, name) for name in formats})
        if rule.limits & {"kind", "format"}:
            rule.spared |= self._other_kinds(rule.smallest)

    def _spare(self, rule: FaultRule, axis: str, tries: dict[str, Experiment]) -> None:
        outcomes = {
            value: self._try(experiment, rule.manner, urgent=False) for value, experiment in tries.items()
        }
        for value in [value for value, outcome in outcomes.items() if outcome is None]:
            # For want of the experiment, go by the cases that differ on this axis and have the same spelling.
            same = {name: rule.smallest.conditions.get(name) for name in ("kind", "format")}
            wanted = ({} if axis in same else same) | {axis: value}
            known = self._outcomes_with(rule.needs, rule.manner)
            if {fails for seen, fails in known if wanted.items() <= seen.conditions.items()} == {False}:
                outcomes[value] = False
        passed = [value for value, outcome in outcomes.items() if outcome is False]
        failed = [value for value, outcome in outcomes.items() if isinstance(outcome, Instance)]
        rule.spared |= {(axis, value) for value in passed}
        if passed and (axis in ("kind", "format") or len(passed) >= len(failed)):
            rule.limits.add(axis)

    def _other_kinds(self, failure: Instance) -> set[tuple[str, str]]:
        return {("kind", kind) for kind in self._kinds} - set(failure.conditions.items())

    def _between_callers(self, failure: Instance) -> FaultRule:
        """Any request can be handed a neighbour's value, so nothing is shrunk. Isolation cases show it."""
        alike = [one for one in self.failures if one.manner == failure.manner]
        staged = next((one for one in alike if "caller" in one.conditions), failure)
        rule = FaultRule(self.aspect, staged, frozenset(), confirmed=len(alike) >= _ENOUGH_FAILURES)
        if self._lab and (point := self._lab.point_of(staged.record.id)) and not rule.confirmed:
            rule.confirmed = isinstance(self._try(Experiment(point, repeat=1), failure.manner), Instance)
        return rule


def experiments_for(records: Collection[CaseRecord], lab: Lab, most: int = MOST_CASES) -> list[Case]:
    """The follow-ups that the diagnosis of these records lacks, at `most` so many."""
    for aspect in Aspect:
        Diagnosis(aspect, records, lab, may_repeat=True).rules()
    return lab.next_cases(most)
