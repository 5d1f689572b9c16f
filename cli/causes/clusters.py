"""A cause with its evidence, and how the rules of one aspect come to be causes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from leaktap.cli.causes import sentences
from leaktap.cli.causes.codes import UNEXPLAINED, code_of_manner, most_telling
from leaktap.cli.causes.conditions import PLACE_AXIS, Observed, severity_of
from leaktap.cli.causes.experiments import Lab
from leaktap.cli.causes.failures import Failed
from leaktap.cli.causes.manners import BAD_MASKS, Manner
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.causes.rules import KnownCases, Rule
from leaktap.cli.causes.sentences import Scope
from leaktap.fixtures.axes import describe, implied_by, strongest
from leaktap.spec.reports.check import SEVERITIES, Severity
from leaktap.spec.verdict import Aspect

Member = tuple[CaseRecord, Failed]

_UNSPOKEN = ("suite", "caller", "partner")
_MOST_VALUES = {"model": 4, "route": 2, "prompt": 1, "kind": 4, "format": 4}
_CASES_A_FORMAT = 4
_CASES_A_PROMPT = 12


@dataclass(kw_only=True)
class Cluster:
    """`members` are a cause's findings, and `follow_ups` failed alike. `passed` planned cases lie in `scope`.

    The `example` is a finding that shows the cause's own conditions, and `smallest` the least that does.
    """

    aspect: Aspect
    code: str
    summary: str
    scope: Scope
    members: list[Member]
    passed: int
    example: Member
    smallest: Member
    confirmed: bool
    places: list[str]
    follow_ups: list[Member] = field(default_factory=list)
    where: str = ""

    @property
    def failed(self) -> int:
        return len({record.id for record, _ in self.members})

    @property
    def severity(self) -> Severity:
        return min((severity_of(*member) for member in self.members), key=SEVERITIES.index)


def is_within(scope: Scope, axes: Mapping[str, str]) -> bool:
    return all(axes.get(axis) in values for axis, values in scope.items())


def clusters_of(rules: Sequence[Rule], known: KnownCases, lab: Lab) -> Iterator[Cluster]:
    """Rules make one cause if their experiments found the same fault, under the same sort of condition."""
    alike: dict[object, list[Rule]] = defaultdict(list)
    for rule in rules:
        if code_of_manner(rule.smallest.manner):
            alike[rule.code, rule.smallest.manner].append(rule)
        else:
            of_one_kind = rule.code in ("undetected-format", "undetected-value", "missed-by-model")
            alike[rule.code, rule.group, rule.smallest.kind if of_one_kind else ""].append(rule)
    any_planned = any(not one.record.is_follow_up for one in known.failures)
    for some in alike.values():
        # What only follow-ups show is a finding if it is a leak, and tells something that is new.
        new = known.aspect is not Aspect.DELIVERY and (some[0].code != UNEXPLAINED or not any_planned)
        if new or any(not one.record.is_follow_up for rule in some for one in rule.members):
            yield _cluster(some, rules, known, lab)


def _cluster(rules: list[Rule], every: Sequence[Rule], known: KnownCases, lab: Lab) -> Cluster:
    code, failures = rules[0].code, [one for rule in rules for one in rule.members]
    findings = _findings(failures, lab)
    typical = [
        one for rule in rules for one in rule.members if not known.is_side_effect(rule, one)
    ] or failures
    scope, passes = _scope(rules, typical, known, lab)
    passed = sum(not one.record.is_follow_up for one in passes)
    others = [rule for rule in every if rule not in rules]
    example = min(findings, key=lambda one: _plainness(one, others))
    # What a miss leaves of a value varies, and "not masked" is true of all of it.
    said = min(failures, key=lambda one: (one.manner != rules[0].smallest.manner, len(one.conditions)))
    if said.manner in BAD_MASKS and code not in (*BAD_MASKS.values(), UNEXPLAINED):
        said = said._replace(failed=_member(said)[1]._replace(manner=Manner.IN_PLACE))
    summary = sentences.summary(said, code, scope, len(findings) / (len(findings) + passed), lab.kinds)
    if code in ("unmasked", "unredacted") and not scope and not passes and not lab.narrowed:
        summary = f"nothing in a {known.aspect} is {code.removeprefix('un')}"
    telling = most_telling(rules[0].needs)[0] if rules[0].needs else rules[0].also_matters
    return Cluster(
        aspect=known.aspect,
        code=code,
        summary=summary,
        scope=scope,
        members=list(map(_member, findings)),
        passed=passed,
        example=_member(example),
        smallest=_member(rules[0].smallest),
        confirmed=any(rule.confirmed for rule in rules),
        places=sentences.places(known.aspect, typical, telling if telling in scope else "", lab.kinds),
        follow_ups=[_member(one) for one in failures if one.record.is_follow_up and one not in findings],
    )


def _member(failure: Observed) -> Member:
    assert failure.failed
    return failure.record, failure.failed


def _findings(failures: Sequence[Observed], lab: Lab) -> list[Observed]:
    """The planned failures. A follow-up joins them if it is worse than all, so that no gate overlooks it."""
    planned = [one for one in failures if not one.record.is_follow_up]
    worst = min(
        failures, key=lambda one: (SEVERITIES.index(severity_of(*_member(one))), one.record.is_follow_up)
    )
    return [*planned, worst] if worst.record.is_follow_up and not (planned and lab.plan.only) else planned


def _plainness(failure: Observed, others: Sequence[Rule]) -> tuple[int, ...]:
    """An example should fail for no other cause, be easy to read, and be rerun by its id alone."""
    record, failed = _member(failure)
    weak = failed.manner == Manner.PARTIAL or not any(failed.example)
    # Only an isolation case brings the other caller along when it is rerun.
    alone = failed.manner == Manner.OTHER_CALLER and "caller" not in record.axes
    shared = any(rule.steady and rule.fits(failure) for rule in others)
    conditions = sum(axis != "stream" for axis, _ in failure.conditions)
    return record.is_follow_up, alone, shared, weak, conditions, record.id.count("/")


def _scope(
    rules: Sequence[Rule], failures: Sequence[Observed], known: KnownCases, lab: Lab
) -> tuple[Scope, list[Observed]]:
    """The values that the failures have on the axes that matter, and the cases that pass all the same."""
    first = rules[0]
    matter = set.intersection(*map(_axes_that_matter, rules))
    few = {"kind", PLACE_AXIS[known.aspect]} if first.code == UNEXPLAINED else set()
    if lab.narrowed and first.code in ("unmasked", "unredacted"):
        few = {"kind", PLACE_AXIS[known.aspect]}  # A narrowed run must not seem to speak of all.
    scope = _values(sorted(matter | few | ({"kind"} if "format" in matter else set())), failures)
    scope = {
        axis: values
        for axis, values in scope.items()
        if axis not in _UNSPOKEN and (axis not in few or len(values) <= sentences.MOST_NAMED)
    }
    if "around" in scope:
        # A text may have a simpler one in it, and then only that is to blame.
        groups = {describe(*each).group for rule in rules for each in strongest(rule.needs)}
        blamed = [name for name in scope["around"] if describe("around", name).group in groups]
        scope["around"] = blamed or scope["around"]
    passes = known.passes(first.smallest.manner)
    if first.smallest.manner == Manner.OTHER_CALLER:
        return {}, [one for one in known.overlapping if known.is_pass(one.record, Manner.OTHER_CALLER)]
    if known.aspect is Aspect.DELIVERY:
        suites = {one.axes["suite"] for one in failures}
        passes = [one for one in passes if one.axes["suite"] in suites]
    if first.code not in ("intermittent", UNEXPLAINED):
        scope = _narrowed(scope, failures, [one for one in passes if is_within(scope, one.axes)])
    return scope, [one for one in passes if _is_spoken_of(scope, one)]


def _axes_that_matter(rule: Rule) -> set[str]:
    """The text that comes with a place is not named beside it."""
    of_the_place = {each for need in rule.needs if need[0] == "site" for each in implied_by(need)}
    needed = {axis for axis, value in rule.needs if axis != "around" or (axis, value) not in of_the_place}
    return {*needed, *rule.only, rule.also_matters}


def _values(axes: Iterable[str], cases: Sequence[Observed]) -> Scope:
    """The values that the cases have on each of these axes that they all have."""
    values = {axis: list(dict.fromkeys(one.axes.get(axis, "") for one in cases)) for axis in axes}
    return {axis: some for axis, some in values.items() if all(some)}


def _narrowed(scope: Scope, failures: Sequence[Observed], passes: list[Observed]) -> Scope:
    """The scope with the failures' routes, kinds and the like, where these leave out most of what passes."""
    failing = {one.conditions for one in failures}
    for axis, values in _values(_MOST_VALUES, failures).items():
        left = [one for one in passes if one.axes.get(axis) in values]
        telling = True
        if axis == "kind":
            # The other kinds may pass only because they were tried under other conditions.
            passing = {one.conditions for one in passes if one.kind not in values}
            telling = any(some <= theirs for some in passing for theirs in failing)
        elif axis == "prompt":
            telling = len(failures) >= _CASES_A_PROMPT
        elif axis == "format":
            # A few values share their formats by chance, unless another format passes in their very case.
            many = len(failures) >= _CASES_A_FORMAT * len(values)
            others = (one for one in passes if one.format not in ("", *values))
            compared = len(values) == 1 and any(one.conditions in failing for one in others)
            telling = len(scope.get("kind", ())) == 1 and (many or compared)
        if passes and telling and len(values) <= _MOST_VALUES[axis] and len(left) <= len(passes) / 2:
            scope, passes = scope | {axis: values}, left
    return scope


def _is_spoken_of(scope: Scope, case: Observed) -> bool:
    """A summary that names a group speaks of all its values."""
    for axis, values in scope.items():
        value, group = case.axes.get(axis, ""), sentences.shared_group(axis, values)
        if value not in values and not (group and value and describe(axis, value).group.phrase == group):
            return False
    return True
