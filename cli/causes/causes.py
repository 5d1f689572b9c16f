"""From a check's failures to their causes: one for each type of fault that the diagnosis finds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from leaktap.cli.causes import naming, places, rates, scopes, sentences
from leaktap.cli.causes.conditions import PLACE_AXIS
from leaktap.cli.causes.diagnosis import Diagnosis
from leaktap.cli.causes.experiments import Lab
from leaktap.cli.causes.failures import Failed
from leaktap.cli.causes.fault_rules import FaultRule, Instance, fails_like
from leaktap.cli.causes.manners import UNTOUCHED, Manner
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.causes.scopes import Scope
from leaktap.cli.causes.sentences import Assertion
from leaktap.cli.judge.delivery import RESTORING
from leaktap.fixtures.kinds import Kind
from leaktap.spec.reports.check import SEVERITIES, MissRate, Severity
from leaktap.spec.verdict import Aspect, State

Member = tuple[CaseRecord, Failed]

_MOST_SCOPES = 2
"""More than these make a sentence that nobody reads, so it then speaks of a wider scope, and hedges."""

_ENOUGH_TO_NARROW = 3


@dataclass
class Cluster:
    """A cause with its evidence. `members` are its findings, and `follow_ups` failed alike.

    `summary` puts its `claims` into words. `smallest` is the least that makes it show.
    """

    aspect: Aspect
    summary: str
    scope: Scope
    members: list[Member]
    failed: int
    tried: int
    code: str = "conditional-leak"
    severity: Severity = "high"
    confirmed: bool = False
    places: list[str] = field(default_factory=list)
    claims: list[Assertion] = field(default_factory=list)
    follow_ups: list[Member] = field(default_factory=list)
    smallest: Member | None = None

    @property
    def example(self) -> Member:
        """The plainest finding, with the strongest evidence."""

        def plainness(member: Member) -> tuple[int, ...]:
            record, failed = member
            weak = failed.manner == Manner.PARTIAL or not any(failed.example)
            # Only an isolation case brings the other caller along when it is rerun.
            weak |= failed.manner == Manner.OTHER_CALLER and "caller" not in record.axes
            seen = Instance.of(record, failed.aspect, failed)
            special = seen.special - {("stream", "streamed")}
            aside = places.place_code(failed.aspect, seen.conditions) not in places.IN_CONVERSATION
            return failed.aspect is not self.aspect, aside, weak, len(special), record.id.count("/")

        return min(self.members, key=plainness)


def clusters(
    results: Iterable[CaseRecord], kinds: Mapping[str, Kind], lab: Lab | None = None
) -> list[Cluster]:
    """Every finding is in exactly one cluster. The most severe come first, and the widest among equals."""
    results = list(results)
    by_code: dict[str, list[FaultRule]] = defaultdict(list)
    diagnoses = {aspect: Diagnosis(aspect, results, lab) for aspect in Aspect}
    for diagnosis in diagnoses.values():
        for rule, code in naming.codes_of(diagnosis.rules(), diagnosis.measured).items():
            by_code[code].append(rule)
    naming.join_symptoms(by_code)
    complete = bool(lab and not lab.narrowed) and all(one.state is not State.NOT_MEASURED for one in results)
    found = [_cluster(code, rules, diagnoses, kinds, complete) for code, rules in by_code.items()]
    for diagnosis in diagnoses.values():
        found += [_rate_cluster(rate, missed, kinds) for rate, missed in diagnosis.guesses.rates() if missed]
    return worst_first(found)


def _rate_cluster(rate: MissRate, missed: list[CaseRecord], kinds: Mapping[str, Kind]) -> Cluster:
    return Cluster(
        aspect=rate.aspect,
        summary=rates.in_words(rate, kinds[rate.kind]),
        scope={"kind": [rate.kind]},
        members=[(one, failed) for one in missed for failed in one.failed if failed.aspect is rate.aspect],
        failed=rate.missed,
        tried=rate.tried,
        code="missed-by-model",
        confirmed=rate.missed > 1,
    )


def worst_first(found: Iterable[Cluster]) -> list[Cluster]:
    return sorted(found, key=lambda cluster: (SEVERITIES.index(cluster.severity), -len(cluster.members)))


def _cluster(
    code: str,
    rules: list[FaultRule],
    diagnoses: Mapping[Aspect, Diagnosis],
    kinds: Mapping[str, Kind],
    complete: bool,
) -> Cluster:
    alike: dict[tuple[Aspect, str, str], list[FaultRule]] = defaultdict(list)
    for rule in rules:
        symptom = naming.code_of(rule) if rule.needs and code != "intermittent" else ""
        alike[rule.aspect, _said_manner(rule), symptom].append(rule)
    claims = [
        _claim(diagnoses[aspect], manner, some, code, complete and len(kinds) > 1)
        for (aspect, manner, _), some in alike.items()
    ]
    seen = [(one, diagnoses[rule.aspect].counts(one)) for rule in rules for one in rule.members]
    severities = [naming.severity_of(rule, code) for rule in rules]
    severity = min(severities, key=SEVERITIES.index)
    lead = rules[severities.index(severity)]
    return Cluster(
        aspect=rules[0].aspect,
        summary=sentences.summary(claims, kinds),
        scope=scopes.around_all([scope for claim in claims for scope in claim.scopes]),
        members=_members(one for one, counts in seen if counts),
        failed=sum(claim.failed for claim in claims),
        tried=sum(claim.tried for claim in claims),
        code=code,
        severity=severity,
        confirmed=code != "intermittent" and any(rule.confirmed for rule in rules),
        places=sentences.places([(rule.aspect, one.conditions) for rule in rules for one in rule.members]),
        claims=claims,
        follow_ups=_members(one for one, counts in seen if not counts),
        smallest=_members([lead.smallest])[0],
    )


def _members(failures: Iterable[Instance]) -> list[Member]:
    return [(one.record, one.failed) for one in failures if one.failed]


def _said_manner(rule: FaultRule) -> str:
    """What a miss leaves of a value varies, and "not masked" is true of all of it."""
    missed = rule.manner in (Manner.PARTIAL, Manner.ENCODED) and bool(rule.needs)
    return Manner.IN_PLACE if missed or rule.manner in UNTOUCHED else rule.manner


def _claim(
    diagnosis: Diagnosis, manner: str, rules: Sequence[FaultRule], code: str, complete: bool
) -> Assertion:
    """What the rules come to, counted over every case that the claim speaks of."""
    aspect, members = diagnosis.aspect, [one for rule in rules for one in rule.members]
    relevant = _relevant(diagnosis, manner, members)
    # A failure's own conditions say which of its case's values got out.
    failing = {one.record.id: one.conditions for one in members}
    passing = []
    for seen in relevant:
        if failed := fails_like(seen.record, aspect, manner):
            failing.setdefault(seen.record.id, Instance.of(seen.record, aspect, failed).conditions)
        elif seen.record.id not in failing:
            passing.append(seen.conditions)
    groups: dict[frozenset[tuple[str, str]], list[Instance]] = defaultdict(list)
    for rule in rules:
        # Which kind stands beside a value is said only if others that were tried there pass.
        needs = frozenset(one for one in rule.needs if one[0] != "partner" and code != "intermittent")
        groups[needs] += rule.members
    found = []
    for needs, group in groups.items():
        cases = [one.conditions for one in group]
        scope = {axis: [value] for axis, value in sorted(needs)}
        scope |= {} if complete else _as_far_as_tried(aspect, cases, relevant)
        by_chance = manner == Manner.OTHER_CALLER or (
            code == "intermittent" and len(group) < _ENOUGH_TO_NARROW
        )
        found.append(scope if by_chance else scopes.narrowed(scope, cases, passing))
    found = scopes.merged(scopes.merged(found))
    if len(found) > 1:
        wider = scopes.narrowed(scopes.around_all(found), [one.conditions for one in members], passing)
        exact = not any(scopes.holds(wider, case) for case in passing)
        found = [wider] if exact or len(found) > _MOST_SCOPES else found
    failed_within, passed_within = (
        sum(any(scopes.holds(scope, case) for scope in found) for case in cases)
        for cases in (failing.values(), passing)
    )
    return Assertion(aspect, manner, found, failed_within, failed_within + passed_within, complete)


def _relevant(diagnosis: Diagnosis, manner: str, members: Sequence[Instance]) -> list[Instance]:
    """The cases that could have failed in this manner."""
    if manner == Manner.OTHER_CALLER:
        return [Instance.of(one, diagnosis.aspect) for one in diagnosis.records if _overlapped(one)]
    if diagnosis.aspect is not Aspect.DELIVERY:
        return diagnosis.measured
    suites = {one.conditions["suite"] for one in members}
    return [
        seen
        for seen in diagnosis.measured
        if seen.conditions["suite"] in suites or Aspect.DELIVERY in dict(seen.record.tests)
        if "kind" in seen.conditions or manner not in RESTORING
    ]


def _overlapped(record: CaseRecord) -> bool:
    return "caller" in record.axes and record.state.measured


def _as_far_as_tried(
    aspect: Aspect, cases: Sequence[Mapping[str, str]], relevant: Sequence[Instance]
) -> Scope:
    """A narrowed run names the one kind, place or mode that it tried, lest it seem to speak of all."""
    axes = ("kind", PLACE_AXIS[aspect], "stream") if aspect is not Aspect.DELIVERY else ()
    tried = {axis: scopes.values_of(axis, [*cases, *(seen.conditions for seen in relevant)]) for axis in axes}
    return {axis: values for axis, values in tried.items() if len(values) == 1}
