"""A rule says under which conditions cases fail. This module decides which failures a rule explains."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

from leaktap.cli.causes.codes import code_of_manner, most_telling
from leaktap.cli.causes.conditions import PLACE_AXIS, Conditions, Observed, observed
from leaktap.cli.causes.manners import Manner, explains
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.judge.delivery import Fault
from leaktap.fixtures.axes import Condition, describe, implied_by
from leaktap.fixtures.carriers import AMONG_LINES, EVERY_SURROUNDING, Group
from leaktap.fixtures.suites.packs import ids_in
from leaktap.fixtures.suites.stream import SAMPLES
from leaktap.spec.values import Value
from leaktap.spec.verdict import Aspect

_LONG_SPACED_NUMBER = re.compile(r"(?=(?:\D*\d){13})\d+(?: \d+)+")
_NUMBERS_SIDE_BY_SIDE = re.compile(r"[\d ().+-]+")

_BESIDE_THE_TEXT = {"site", "field", "route", "stream", "prompt"}


@dataclass(eq=False)
class Rule:
    """Cases with the conditions in `needs`, and the axis values in `only`, fail as `smallest` does.

    A rule is `steady` unless some such cases pass, by chance or because of their values. It is `confirmed`
    if every experiment that it rests on was run. `also_matters` is an axis on which only the plain value
    fails. The search for the rule began at `origin`.
    """

    origin: Observed
    smallest: Observed
    code: str
    needs: Conditions = frozenset()
    only: dict[str, str] = field(default_factory=dict)
    also_matters: str = ""
    steady: bool = True
    confirmed: bool = False
    members: list[Observed] = field(default_factory=list)

    @property
    def group(self) -> Group | None:
        """What the most telling of its conditions is one of."""
        if not self.needs:
            return None
        description = describe(*most_telling(self.needs))
        return description.group._replace(phrase=description.group.phrase or description.phrase)

    def fits(self, failure: Observed) -> bool:
        return (
            self.needs <= failure.conditions
            and self.only.items() <= failure.axes.items()
            and explains(self.smallest.manner, failure.manner)
        )


def _follows_from_a_missed_format(failure: Observed, missed: Sequence[Value]) -> bool:
    """Whether the text around a value gives it a second format, like that of a value which is missed.

    A text may spell it twice. And two numbers with a space between them are one long number in groups.
    """
    around = EVERY_SURROUNDING.get(failure.axes.get("around", ""))
    if not (missed and around and failure.failed):
        return False
    if around.formats and around.order == (0, 0):
        return missed[0].kind == failure.kind
    text = around.between.join(value.text for value in failure.failed.values)
    side_by_side = len(failure.failed.values) > 1 and _NUMBERS_SIDE_BY_SIDE.fullmatch(text)
    return bool(side_by_side) and any(_LONG_SPACED_NUMBER.fullmatch(value.text) for value in missed)


def _could_show(record: CaseRecord, manner: str) -> bool:
    """Two faults show only in the cases that were made for them."""
    if manner == Fault.TEXT_CHANGED:
        sample = SAMPLES.get(record.axes.get("sample", ""))
        return (
            bool(sample.lines and not sample.look_alikes) if sample else AMONG_LINES in record.axes.values()
        )
    return manner != Manner.TRACED or "method" in record.axes


class KnownCases:
    """The cases that have tested one aspect, planned ones and follow-ups alike."""

    def __init__(self, aspect: Aspect, records: Iterable[CaseRecord]) -> None:
        records = list(records)
        self.aspect = aspect
        self.failures = [
            observed(record, aspect, failed)
            for record in records
            for failed in record.failed
            if failed.aspect is aspect
        ]
        self.measured = [observed(one, aspect) for one in records if self.failures and tests(one, aspect)]
        staged = [one for one in records if "caller" in one.axes and one.state.measured]
        self.overlapping = [observed(one, aspect) for one in staged]
        self._planned = Counter(one.conditions for one in self.failures if not one.record.is_follow_up)
        self._manners = Counter(one.manner for one in self.failures)
        self._passes: dict[str, dict[str, list[Observed]]] = {}
        self._counterexamples: dict[Rule, tuple[set[str], list[Observed]]] = {}
        self._missed: dict[Rule, list[Value]] = {}
        self._passed_under: dict[tuple[str, str], set[Condition]] = {}

    def is_pass(self, record: CaseRecord, manner: str) -> bool:
        """Whether a case shows no sign of a fault that has this manner."""
        if not _could_show(record, manner):
            return False
        others = (failed.manner for failed in record.failed if failed.aspect is self.aspect)
        return not any(explains(manner, other) or explains(other, manner) for other in others)

    def passes(self, manner: str, kind: str | None = None) -> list[Observed]:
        """The cases that pass, of one kind or of all."""
        if manner not in self._passes:
            self._passes[manner] = defaultdict(list)
            for seen in self.measured:
                if self.is_pass(seen.record, manner):
                    self._passes[manner][seen.kind].append(seen)
        by_kind = self._passes[manner]
        return list(chain(*by_kind.values())) if kind is None else by_kind.get(kind, [])

    def is_erratic(self, failure: Observed) -> bool:
        """Whether values of the failure's kind and of one format both pass and fail in a plain sentence."""
        failing = {(one.conditions, one.format) for one in self.alike(failure, frozenset()) if one.format}
        return any(
            (one.conditions, one.format) in failing and dict(one.conditions).keys() <= _BESIDE_THE_TEXT
            for one in self.passes(failure.manner, failure.kind)
        )

    def planned_failures_under(self, conditions: Conditions) -> int:
        return sum(count for theirs, count in self._planned.items() if conditions <= theirs)

    def alike(self, failure: Observed, conditions: Conditions) -> list[Observed]:
        """The failures under these conditions that one fault may have in common with this one."""
        manner = failure.manner
        return [one for one in self.failures if conditions <= one.conditions and explains(manner, one.manner)]

    def contradicts(self, passed: Observed, needs: Conditions, failure: Observed, axis: str = "") -> bool:
        """Whether a case passed with these conditions, in the failure's place and with no rarer forms."""
        axes = {PLACE_AXIS[self.aspect], *dict(needs), axis}
        return needs <= passed.conditions and not any(
            each[0] in axes or needs & implied_by(each) for each in passed.conditions - failure.conditions
        )

    def covers(self, rule: Rule, failure: Observed) -> bool:
        """Whether a rule explains a failure, so that this needs no experiments of its own."""
        if failure is rule.origin or self.is_side_effect(rule, failure):
            return True
        if not rule.fits(failure) or not rule.code:
            return rule.fits(failure)
        if rule.steady:
            return not self._is_in_doubt(rule, failure)
        manner = rule.smallest.manner
        if not code_of_manner(manner):
            return self._has_harmless_conditions(rule, failure)
        # A fault that seldom shows is no reason for a failure that looks different.
        return failure.manner == manner or self._manners[manner] > len(self.passes(manner))

    def is_side_effect(self, rule: Rule, failure: Observed) -> bool:
        """Whether a failure follows from a rule's fault, although its own value or conditions do not fit."""
        # A pack has all its members' conditions, and one member's may spoil the masking of the rest.
        ids = ids_in(failure.record.id) if rule.needs and "company" in failure.axes else ()
        members = [one for one in self.failures if one.record.id in ids] if ids else []
        return any(map(rule.fits, members)) or _follows_from_a_missed_format(failure, self._missed_by(rule))

    def _missed_by(self, rule: Rule) -> list[Value]:
        """For a rule about formats, the values that get out of the plainest cases."""
        if rule not in self._missed:
            plain = (one for one in self.failures if one.conditions <= rule.smallest.conditions)
            failed = (one.failed for one in plain if rule.code == "undetected-format" and rule.fits(one))
            self._missed[rule] = [one.value for one in failed if one and one.value]
        return self._missed[rule]

    def _is_in_doubt(self, rule: Rule, failure: Observed) -> bool:
        """Whether a passing case suggests that the rule spares this failure's conditions or its value."""
        if rule not in self._counterexamples:
            smallest = rule.smallest
            alike = self.alike(smallest, rule.needs)
            formats = {one.format for one in alike if one.conditions <= smallest.conditions}
            unlike = {
                id(one.axes): one for one in self.passes(smallest.manner) if rule.needs <= one.conditions
            }
            self._counterexamples[rule] = formats, list(unlike.values())
        formats, passes = self._counterexamples[rule]
        for one in passes:
            if one.format in formats and one.conditions <= failure.conditions:
                return True
            untried = failure.format not in formats and one.kind == failure.kind
            if untried and self.contradicts(one, rule.needs, failure, rule.also_matters):
                return True
        return False

    def _has_harmless_conditions(self, rule: Rule, failure: Observed) -> bool:
        """Whether other cases pass under each of the failure's conditions, so that none is the reason."""
        key = rule.smallest.manner, rule.code
        if key not in self._passed_under:
            self._passed_under[key] = set(chain(*map(self._suspects, self.passes(rule.smallest.manner))))
        return self._suspects(failure) <= self._passed_under[key]

    def _suspects(self, seen: Observed) -> set[Condition]:
        """A place counts once for each route. A pack that passes leaves no record of being one."""
        place = seen.axes.get("route", ""), seen.axes[PLACE_AXIS[self.aspect]]
        return {place, *(each for each in seen.conditions if each[0] != "company")}


def tests(record: CaseRecord, aspect: Aspect) -> bool:
    """Whether a case says anything about an aspect."""
    if record.fails(aspect):
        return True
    # Any case can get a broken reply. One that injects nothing does not show how the model's values fare.
    meant = aspect is Aspect.DELIVERY or aspect in dict(record.tests)
    idle = aspect is Aspect.REPLY and "caller" in record.axes
    return meant and not idle and record.state_of(aspect).passed
