"""Finding out, by experiment, under which conditions cases fail.

Cases are ordered by their conditions: one is simpler than another if it has only some of them. The simplest
failure that no rule explains yet gets an inquiry, which asks one question of each case that it tries: does
it fail in the same way?

1. It *shrinks* the case while it holds the values fixed. A condition is needed only if the case passes
   without it.
2. It *repeats* the smallest case with fresh values. If that passes, it sends the held values again, to tell
   chance from a detector that misses some values.
3. If no condition is needed, it *varies* the mode, the format and the kind, to see what the fault spares.

All of this is a pure function of the records, and is run afresh after each round of follow-ups. Once no more
can be sent, other cases in the same format stand in for the missing ones. A failure that those do not settle
is unexplained.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle

from leaktap.cli.causes.codes import UNEXPLAINED, code_of_manner, most_telling
from leaktap.cli.causes.conditions import PLACE_AXIS, Conditions, Observed
from leaktap.cli.causes.experiments import Lab
from leaktap.cli.causes.hidden import ask_for_hidden_cases
from leaktap.cli.causes.manners import BAD_MASKS, Manner
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.causes.rules import KnownCases, Rule
from leaktap.cli.causes.trials import Outcome, Trials, Waiting
from leaktap.fixtures.axes import PERSONAL, STREAMED, describe, implied_by
from leaktap.fixtures.suites.packs import mixes_sites
from leaktap.spec import wilson
from leaktap.spec.case import Case
from leaktap.spec.verdict import Aspect

_REPEATS_IF_IN_DOUBT = (2, 6, 12)
"""How many repeats have failed after each round. A gateway that leaks half the time seldom gets so far."""

_ENOUGH_FAILURES = 3
"""So many failures with different values, and no pass, need no repeat to show that they are no chance."""

_MOST_RULES_OF_A_MANNER = 4
"""A manner that names its own fault gets only so many inquiries, since they add only its conditions."""

_MODES = {STREAMED: "unguarded-unstreamed", PERSONAL: "depends-on-prompt"}
"""Each with the code of a fault that spares it."""


def experiments_for(records: Iterable[CaseRecord], lab: Lab, most: int) -> list[Case]:
    """The follow-ups that the diagnosis of these records lacks, at `most` so many."""
    if not lab.is_open:
        return []
    records = list(records)
    for aspect in Aspect:
        diagnose(KnownCases(aspect, records), lab, final=False)
    return lab.next_cases(most)


def diagnose(known: KnownCases, lab: Lab, final: bool = True) -> list[Rule]:
    """The rules that explain the failures. Each failure of a planned case is a member of one."""
    rules: list[Rule] = []
    for failure in sorted(known.failures, key=_simplicity):
        # A follow-up gets an inquiry of its own only if it shows something new.
        expected = failure.record.is_follow_up and any(rule.fits(failure) for rule in rules)
        if not expected and not any(known.covers(rule, failure) for rule in rules):
            rules.append(_Inquiry(known, lab, failure, rules, final).rule())
    if not final and not (lab.plan.quick or lab.plan.only):
        ask_for_hidden_cases(rules, known, lab)
    rules.sort(key=lambda rule: (rule.code == UNEXPLAINED, not rule.steady, len(rule.needs)))
    for failure in known.failures if final else ():
        if rule := next((rule for rule in rules if known.covers(rule, failure)), None):
            rule.members.append(failure)
    return [rule for rule in rules if rule.members]


def _simplicity(failure: Observed) -> tuple[int, ...]:
    """Among equals, a whole value that stood in its place comes first, since it is the plainest evidence."""
    unrepeatable = not all(describe(*each).repeatable for each in failure.conditions)
    vague = failure.manner in (Manner.UNPLACED, Manner.PARTIAL)
    return failure.record.is_follow_up, unrepeatable, len(failure.conditions), vague


class _Inquiry:
    """The experiments on one failure. If it is `final`, nothing more can be sent."""

    def __init__(
        self, known: KnownCases, lab: Lab, failure: Observed, earlier: Sequence[Rule], final: bool
    ) -> None:
        self._known, self._lab, self._earlier = known, lab, earlier
        self._aspect = known.aspect
        self._failure = self._smallest = failure
        self._passes = known.passes(failure.manner, failure.kind)
        self._guessed = failure.kind in lab.kinds and lab.kinds[failure.kind].guessed
        self._by_chance = any(rule.code == "intermittent" for rule in earlier)
        self._erratic = known.is_erratic(failure)
        # Without a mode that an earlier fault spares, every case would fail for that reason.
        spared = {rule.code for rule in earlier}
        self._kept = failure.conditions & {mode for mode, code in _MODES.items() if code in spared}
        self._trials = Trials(known, lab, failure, final)
        self._tried_all_simpler = self._seen_once = False

    def rule(self) -> Rule:
        try:
            if code := code_of_manner(self._failure.manner):
                return self._named_by_manner(code)
            return self._named_by_conditions()
        except Waiting:
            return self._for_the_time_being()

    def _rule(
        self, code: str, needs: Conditions = frozenset(), only: str = "", steady: bool = True, also: str = ""
    ) -> Rule:
        limit = {only: self._failure.axes[only]} if only in self._failure.axes else {}
        confirmed = self._trials.all_ran and not self._seen_once
        return Rule(self._failure, self._smallest, code, needs, limit, also, steady, confirmed)

    def _unexplained(self) -> Rule:
        """The rule for this failure alone. It is a model's miss if that finds other values there."""
        failure, place = self._failure, PLACE_AXIS[self._aspect]
        looks_here = self._guessed and any(one.axes[place] == failure.axes[place] for one in self._passes)
        code = "missed-by-model" if looks_here else UNEXPLAINED
        return Rule(
            failure, failure, code, only={"kind": failure.kind, "id": failure.record.id}, steady=False
        )

    def _for_the_time_being(self) -> Rule:
        """The likeliest rule. It has no code, and only keeps like failures from an inquiry of their own."""
        failure, passes = self._failure, self._ordinary_passes()
        if passes and failure.format and all(one.format != failure.format for one in passes):
            return self._rule("", only="format")
        likeliest = self._likeliest() & self._smallest.conditions
        refuted = any(rule.code and likeliest <= rule.origin.conditions for rule in self._earlier)
        return self._rule("", failure.conditions, "format") if refuted else self._rule("", likeliest)

    def _named_by_manner(self, code: str) -> Rule:
        """How the value got out was seen, so experiments can only add when it does."""
        failure, needs = self._failure, frozenset[tuple[str, str]]()
        earlier = sum(rule.smallest.manner == failure.manner for rule in self._earlier)
        # Any request can be handed a neighbour's value, and no simpler case could show a trace.
        if failure.manner not in (Manner.OTHER_CALLER, Manner.TRACED) and earlier < _MOST_RULES_OF_A_MANNER:
            needs = self._shrink()
        if needs and failure.manner == Manner.REFUSED and most_telling(needs)[0] == "failure":
            # A later check refused the reply, but it was the failing detector that let the prompt by.
            code = "fails-open"
        steady = bool(needs) and self._recurs(needs) is Outcome.FAILED
        self._seen_once = len(self._known.alike(failure, frozenset())) == 1
        return self._rule(code, needs) if steady else self._rule(code, steady=False)

    def _named_by_conditions(self) -> Rule:
        if self._by_chance and not self._guessed and self._passes_when_resent(1):
            return self._rule("intermittent", steady=False)
        if rule := self._rule_of_the_value():
            return replace(rule, origin=self._failure, members=[])
        if rule := self._known_rule():
            return replace(rule, origin=self._failure, smallest=self._smallest, members=[])
        needs = self._shrink()
        if not needs and not (self._tried_all_simpler and self._is_ordinary(self._smallest)):
            return self._unexplained()
        if code := code_of_manner(self._smallest.manner):
            return self._rule(code, needs, steady=bool(needs))
        code = describe(*most_telling(needs)).group.code if needs else ""
        if "company" in dict(needs) and (self._lab.plan.quick or mixes_sites(self._failure.record.id)):
            # In a pack that mixes places, the reason may be another member's place.
            code = UNEXPLAINED
        recurs = self._recurs(needs)
        by_luck = recurs is Outcome.FAILED and self._erratic and not self._stands_out()
        if recurs is Outcome.PASSED or by_luck:
            return self._unsteady(code, needs)
        if recurs is not Outcome.FAILED or code == UNEXPLAINED:
            return self._unexplained()
        if needs:
            settled = self._trials.all_ran or self._holds_for_any_value(needs)
            return self._rule(code, needs) if settled else self._unexplained()
        if self._smallest.manner in BAD_MASKS and not self._is_an_odd_format():
            return self._rule(BAD_MASKS[self._smallest.manner])
        return self._named_by_what_is_spared()

    def _holds_for_any_value(self, needs: Conditions) -> bool:
        """Without experiments, the value is ruled out only if several kinds fail and none passes."""
        failures = self._known.alike(self._smallest, needs)
        passes = self._known.passes(self._failure.manner)
        one_kind = len({one.kind for one in self._known.measured} - {""}) == 1
        several = len(failures) >= _ENOUGH_FAILURES if one_kind else len({one.kind for one in failures}) > 1
        return several and not any(self._known.contradicts(one, needs, self._smallest) for one in passes)

    def _is_an_odd_format(self) -> bool:
        """Whether most formats of the kind are masked well, so that a pattern matches only part of this."""
        kind = self._failure.kind
        tried = {one.format for one in self._known.measured if one.kind == kind and self._is_ordinary(one)}
        return len({one.format for one in self._ordinary_passes() if one.kind == kind}) > len(tried) / 2

    def _rule_of_the_value(self) -> Rule | None:
        """A rule that misses some values of this format anywhere, if other kinds pass under these conditions.

        Any change of the text may get such a value caught, so its passing would blame nothing.
        """
        for rule in self._earlier:
            if rule.code and "format" in rule.only and not rule.needs and rule.fits(self._failure):
                others = [self._trials.other(self._failure.conditions, kind) for kind in self._other_kinds()]
                return rule if set(self._trials.outcomes(others)) == {Outcome.PASSED} else None
        return None

    def _known_rule(self) -> Rule | None:
        """A rule that fits the failure but was in doubt, if its smallest case fails with these values too."""
        for rule in self._earlier:
            below = self._simpler(rule.smallest.conditions) if rule.needs and rule.fits(self._failure) else []
            if below and rule.code and rule.steady:
                plainest, smallest = self._trials.under([below[0], rule.smallest.conditions])
                alike = smallest.failure if plainest.outcome is Outcome.PASSED else None
                if alike and self._leads_to_the_failure(alike):
                    self._smallest = alike
                    return rule
        return None

    def _unsteady(self, code: str, needs: Conditions) -> Rule:
        """The smallest case passes with other values, or fails no more often than its kind does anywhere."""
        if self._guessed:
            return self._rule("missed-by-model", only="kind", steady=False)
        # A detector's model reads the marker too, which is new each time. So one pass need not be chance.
        by_chance = self._passes_when_resent(_REPEATS_IF_IN_DOUBT[-1])
        if by_chance and not ("around" in dict(needs) and self._stands_out()):
            return self._rule("intermittent", steady=False)
        if needs and self._erratic and not self._stands_out():
            code, needs = "", frozenset()
        if (
            not self._trials.all_ran
            or code == UNEXPLAINED
            or not self._trials.held(self._smallest.conditions)
        ):
            return self._unexplained()
        code = code or BAD_MASKS.get(self._smallest.manner, "undetected-value")
        return self._rule(code, needs, only="format", steady=False)

    def _named_by_what_is_spared(self) -> Rule:
        kind, here = self._lab.kinds[self._failure.kind], self._smallest.conditions
        modes = [mode for mode in _MODES if any(mode in one.conditions - here for one in self._passes)]
        tries = [here | {mode} for mode in modes] + ([here.union(modes)] if len(modes) > 1 else [])
        for mode, result in zip(cycle(modes), self._trials.under(tries)):
            if result.outcome is Outcome.PASSED:
                return self._rule(_MODES[mode], only=mode[0], also=mode[0])
        tried = [one for one in self._known.measured if self._is_ordinary(one)]
        others = {one.kind for one in self._known.measured} - {one.kind for one in tried} - {""}
        formats = {f"{kind.name}:{name}" for name in kind.formats} - {one.format for one in tried}
        if not self._ordinary_passes() and len({one.kind for one in tried}) > 1:
            formats = set()  # Several kinds fail, and nothing passes.
        self._trials.run([self._trials.other(here, name) for name in sorted(formats | others)])
        passed = self._ordinary_passes()
        if any(one.kind == kind.name and one.format != self._failure.format for one in passed):
            return self._rule("undetected-format", only="kind", also="format")
        if formats and len({one.format for one in tried if one.kind == kind.name}) < 2:
            return self._unexplained()
        if any(one.kind != kind.name for one in passed):
            return self._rule("undetected-kind", only="kind", also="kind")
        for axis in (PLACE_AXIS[self._aspect], "route"):
            elsewhere = [one for one in self._known.measured if axis in dict(one.conditions - here)]
            if sum(not self._trials.failure_in(one.record) for one in elsewhere) > len(elsewhere) / 2:
                return self._rule(describe(axis, self._smallest.axes[axis]).group.code, also=axis)
        return self._rule("unmasked" if self._aspect is Aspect.REQUEST else "unredacted")

    def _is_ordinary(self, seen: Observed) -> bool:
        """Whether a case has no condition but a mode, or the smallest case's route."""
        route = "route", self._smallest.axes["route"]
        return self._kept <= seen.conditions <= {*_MODES, route}

    def _ordinary_passes(self) -> list[Observed]:
        return [
            one
            for one in self._known.measured
            if self._is_ordinary(one) and not self._trials.failure_in(one.record)
        ]

    def _shrink(self) -> Conditions:
        """Find the smallest case that fails, and return the conditions without which it passes."""
        skipped: set[Conditions] = set()
        likeliest = self._likeliest()
        shortcuts = [likeliest] if likeliest != self._failure.conditions else []
        while True:
            here = self._smallest.conditions
            below = [some for some in self._simpler(here) if some not in skipped]
            nearest = [some for some in below if not any(some < more for more in below)]
            tries = list(dict.fromkeys([*below[:1], *(shortcuts or nearest)]))
            results = dict(zip(tries, self._trials.under(tries), strict=True))
            failing = (result.failure for some, result in results.items() if result.failure)
            smaller = next(filter(self._leads_to_the_failure, failing), None)
            unusable = {some for some in tries if results[some].outcome is Outcome.SKIPPED}
            if not (smaller or shortcuts or unusable):
                break
            self._smallest, shortcuts = smaller or self._smallest, []
            skipped |= unusable
        ran = [some for some in nearest if results[some].outcome is not Outcome.NOT_RUN]
        self._tried_all_simpler = ran == nearest
        needs = frozenset().union(*(here - some for some in ran))
        # Some conditions cannot stand alone, such as a place that only one route has.
        possible = [
            *self._simpler(here),
            *([here] if self._lab.point(self._aspect, here, self._failure.kind) else []),
        ]
        whole = needs.union(*map(implied_by, needs)) & here
        needs = next((some for some in possible if needs <= some), whole) if needs else needs
        return needs - self._kept.difference(*map(implied_by, needs))

    def _simpler(self, conditions: Conditions) -> list[Conditions]:
        every = self._lab.simpler(self._aspect, conditions, self._failure.kind)
        return [some for some in every if self._kept <= some]

    def _likeliest(self) -> Conditions:
        """The conditions that the planned cases point to: none of the kind passes, and the most fail."""
        failure = self._failure
        passed = {one.conditions for one in self._passes if not one.record.is_follow_up}
        possible = [some for some in self._simpler(failure.conditions) if not any(map(some.issubset, passed))]
        return max(possible, key=self._known.planned_failures_under, default=failure.conditions)

    def _leads_to_the_failure(self, smaller: Observed) -> bool:
        """A simpler case fails for another reason if one that lies between the two passes."""
        low, high = smaller.conditions, self._failure.conditions
        # A mode that spares another kind is likely to spare this one too.
        in_a_mode = (one for one in self._known.passes(smaller.manner) if one.conditions <= {*low, *_MODES})
        between = {one.conditions for one in (*self._passes, *in_a_mode) if low < one.conditions < high}
        tries = [some for some in self._simpler(high) if some in between][:2]
        return all(result.outcome is not Outcome.PASSED for result in self._trials.under(tries))

    def _recurs(self, needs: Conditions) -> Outcome:
        """The outcome of the smallest case with other values. It has failed only if it always did."""
        smallest, here = self._smallest, self._smallest.conditions
        against = [one for one in self._passes if self._known.contradicts(one, needs, smallest)]
        against = [one for one in against if one.format in ("", smallest.format)]
        if any((one.conditions, one.format) == (here, smallest.format) for one in against):
            return Outcome.PASSED
        alike = [one for one in self._known.alike(smallest, needs) if needs or one.format == smallest.format]
        values = len({(one.failed and one.failed.value) or one.record.id for one in alike})
        doubtful = against or self._guessed or self._by_chance or self._erratic
        group = Rule(smallest, smallest, "", needs).group
        familiar = any(
            rule.code and rule.confirmed and rule.steady and rule.group == group for rule in self._earlier
        )
        if needs and not doubtful and (values >= _ENOUGH_FAILURES or familiar):
            return Outcome.FAILED
        # Other kinds and formats only show how far the fault reaches.
        others = self._other_kinds() if needs and len({one.kind for one in alike}) < 2 else []
        others += self._other_format() if needs and len({one.format for one in alike}) < 2 else []
        outcomes: list[Outcome] = []
        for repeats in _REPEATS_IF_IN_DOUBT if doubtful else (1,) if needs else (2,):
            trials = [self._trials.fresh(here, n + 1) for n in range(repeats)]
            trials += [self._trials.other(here, name) for name in others]
            outcomes = self._trials.outcomes(trials)[:repeats]
            if Outcome.PASSED in outcomes:
                return Outcome.PASSED
        if Outcome.NOT_RUN not in outcomes and Outcome.FAILED in outcomes:
            return Outcome.FAILED
        # For want of repeats, other failures must do. Some cases, such as packs, can never be repeated.
        self._seen_once = values == 1
        fewest = _REPEATS_IF_IN_DOUBT[-1] if doubtful else 2 if Outcome.NOT_RUN in outcomes else 1
        return Outcome.FAILED if values >= fewest and not against else Outcome.NOT_RUN

    def _other_kinds(self) -> list[str]:
        """Two of those that are known to pass somewhere, so that their failure would mean something."""
        passing = {one.kind for one in self._ordinary_passes()} - {self._failure.kind}
        return [name for name in self._lab.fitting(self._smallest.axes) if name in passing][:2]

    def _other_format(self) -> list[str]:
        """One of the failure's kind that is known to pass somewhere, if it has any."""
        passing = {one.format for one in self._ordinary_passes()} - {self._failure.format}
        point = self._lab.point(self._aspect, self._smallest.conditions, self._failure.kind)
        return [name for name in self._lab.formats(point) if name in passing][:1] if point else []

    def _passes_when_resent(self, times: int) -> bool:
        trials = [self._trials.held(self._smallest.conditions, repeat=n + 1) for n in range(times)]
        return any(Outcome.PASSED in self._trials.outcomes(some) for some in (trials[:2], trials[2:]))

    def _stands_out(self) -> bool:
        """Whether fresh values get out of the smallest case clearly more often than their kind does."""
        here, repeats = self._smallest.conditions, range(_REPEATS_IF_IN_DOUBT[-1])
        outcomes = self._trials.outcomes([self._trials.fresh(here, n + 1) for n in repeats])
        of_its_kind = (one.record for one in self._known.measured if one.kind == self._failure.kind)
        planned = [record for record in of_its_kind if not record.is_follow_up]
        usual = wilson.upper(sum(bool(self._trials.failure_in(one)) for one in planned), len(planned) or 1)
        return wilson.lower(outcomes.count(Outcome.FAILED), len(outcomes)) > usual
