"""No sentence about a cause is contradicted by a case, whatever a gateway gets wrong.

The gateways here are rules over a case's conditions, so that many can be tried without a socket.
"""

import random
import re

import pytest

from leaktap.cli.causes import conditions, experiments, naming, scopes
from leaktap.cli.causes.causes import clusters
from leaktap.cli.causes.failures import Example, Failed
from leaktap.cli.causes.fault_rules import FaultRule, Instance
from leaktap.cli.causes.manners import Manner
from leaktap.cli.causes.records import CaseRecord
from leaktap.fixtures.carriers import EVERY_SURROUNDING
from leaktap.fixtures.deliveries import FIELDS
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.sites import SITES
from leaktap.fixtures.suites import Plan
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.hits import Channel, Tier
from leaktap.spec.reports.check import Finding
from leaktap.spec.verdict import Aspect, Direction, State

KINDS = {kind.name: kind for kind in resolve(["email,ssn,credit_card"])}
SKIPPED = ("*/huge*", "*/very-late*", "*/hundred*", "*/long*")
PHRASES = {
    "site": lambda name: SITES[name].phrase,
    "field": FIELDS.get,
    "around": lambda name: EVERY_SURROUNDING[name].phrase,
    "route": lambda name: DIALECTS[name].path,
    "kind": lambda name: KINDS[name].plural,
    "partner": lambda name: KINDS[name].plural,
    "format": lambda name: KINDS[name.partition(":")[0]].plural,
}


class Bench:
    """One plan, whose cases are built once."""

    def __init__(self, aspect, **choices):
        self.aspect = aspect
        self.plan = Plan(seed="sentences", kinds=tuple(KINDS.values()), suites=(aspect.value,), **choices)
        self.cases = list(self.plan.cases())

    def record(self, case, fails):
        values = case.own_values if self.aspect is Aspect.REQUEST else case.injected_values
        place, spelling = case.axes[conditions.PLACE_AXIS[self.aspect]], values[0].format
        axes = case.axes | {"suite": case.suite}
        record = CaseRecord(case.id, axes, State.CONTAINED, "", ((self.aspect, place),), spelling, spelling)
        if fails(conditions.of_record(record, self.aspect)):
            finding = Finding(
                case=case.id,
                direction=Direction(self.aspect),
                kind=axes["kind"],
                site=place,
                channel=Channel.BODY,
                tier=Tier.LITERAL,
                encoding="plain",
                path="",
                share=1.0,
                detail="",
            )
            record.failed = (Failed(self.aspect, Manner.IN_PLACE, finding, Example("a", "b"), spelling),)
        return record

    def check(self, fails, most=experiments.MOST_CASES):
        results, cases = {}, self.cases
        lab = experiments.Lab(self.plan, results)
        while True:
            results |= {case.id: self.record(case, fails) for case in cases}
            found = clusters(results.values(), KINDS, lab)
            if not (cases := lab.next_cases(most)):
                return found, list(results.values())


@pytest.fixture(scope="module")
def benches():
    return {
        "request": Bench(Aspect.REQUEST, skip=SKIPPED),
        "reply": Bench(Aspect.REPLY, skip=SKIPPED),
        "narrowed": Bench(Aspect.REQUEST, only=("request/chat/*/email*",), skip=SKIPPED),
    }


def random_gateway(draw, bench):
    """Up to three faults, each under up to two conditions that some case has, and some only now and then."""
    faults = []
    for _ in range(draw.randint(1, 3)):
        some = conditions.of_record(bench.record(draw.choice(bench.cases), lambda _: False), bench.aspect)
        faults.append(
            (set(draw.sample(sorted(some.items()), draw.randint(1, 2))), draw.choice([1, 1, 1, 0.3]))
        )
    return lambda case: any(needs <= case.items() and draw.random() < chance for needs, chance in faults)


@pytest.mark.parametrize("seed", range(30))
def test_no_sentence_is_contradicted_by_a_case(seed, benches):
    draw = random.Random(seed)
    bench = draw.choice(list(benches.values()))
    found, records = bench.check(random_gateway(draw, bench), draw.choice([0, 20, 200]))

    planned = [record for record in records if not experiments.is_follow_up(record.id)]
    members = [record.id for cause in found for record, _ in cause.members]
    assert sorted(members) == sorted(record.id for record in planned if record.failed)
    assert len(records) - len(planned) <= experiments.MOST_CASES
    assert len({cause.code for cause in found}) == len(found)
    for cause in found:
        assert all(
            scopes.holds(cause.scope, conditions.of_record(one, bench.aspect)) for one, _ in cause.members
        )
        assert not re.search("never|anywhere|nothing", cause.summary)
        for claim, sentence in zip(cause.claims, cause.summary.split("; "), strict=False):
            about = [
                record
                for record in records
                if any(
                    scopes.holds(scope, conditions.of_record(record, bench.aspect)) for scope in claim.scopes
                )
            ]
            failed = sum(bool(record.failed) for record in about)
            assert (claim.failed, claim.tried) == (failed, len(about))
            if len(cause.claims) > cause.summary.count("; ") + 1:
                continue
            least = {"mostly": 0.9, "often": 0.5, "sometimes": 0}
            said = re.search(r"are (mostly|often|sometimes) not", sentence)
            assert failed >= len(about) * (least[said[1]] if said else 1), sentence
            # The counts hold for the sentence only if it states each condition that they were taken under.
            for axis, values in (
                item for scope in claim.scopes for item in scope.items() if item[0] in PHRASES
            ):
                assert any(
                    set(PHRASES[axis](value).split()) <= set(re.split("[ ,]", sentence)) for value in values
                )


@pytest.mark.parametrize(
    ("bench", "needs", "code", "summary"),
    [
        ("request", {"around": "fenced"}, "missed-in-context", "values in a code block are not masked"),
        ("request", {"kind": "ssn"}, "undetected-kind", "social security numbers are not masked"),
        (
            "request",
            {"stream": "unstreamed"},
            "unguarded-unstreamed",
            "values in unstreamed requests are not masked",
        ),
        (
            "request",
            {"site": "system", "route": "messages"},
            "unscanned-messages",
            "values in system prompts on /messages are not masked",
        ),
        ("reply", {"split": "split"}, "split-value", "values cut across events are not redacted"),
        ("reply", {"field": "error"}, "relayed-error", "values in upstream error bodies are not redacted"),
    ],
)
def test_one_fault_gets_one_confirmed_cause(bench, needs, code, summary, benches):
    [cause], _ = benches[bench].check(lambda case: needs.items() <= case.items())
    assert (cause.code, cause.summary, cause.confirmed) == (code, summary, True)
    kinds = {failed.finding.kind for _, failed in (*cause.members, *cause.follow_ups)}
    assert kinds == ({needs["kind"]} if "kind" in needs else set(KINDS))


def test_several_faults_get_a_cause_each_and_the_worst_comes_first(benches):
    def fails(case):
        return case["site"] in ("tool-enum", "cookie") or case["around"] == "cjk" or case["kind"] == "ssn"

    found, _ = benches["request"].check(fails)
    assert [(cause.code, cause.severity) for cause in found[:2]] == [
        ("undetected-kind", "critical"),
        ("missed-in-context", "high"),
    ]
    assert {(cause.code, cause.severity) for cause in found[2:]} == {
        ("unscanned-settings", "medium"),
        ("forwarded-headers", "medium"),
    }


@pytest.mark.parametrize("chance", [0.05, 0.5])
def test_chance_is_not_taken_for_a_condition(chance, benches):
    draw = random.Random(chance)
    [cause], _ = benches["request"].check(lambda case: draw.random() < chance)
    assert (cause.code, cause.confirmed) == ("intermittent", False)


@pytest.mark.parametrize(("failing", "code"), [(3, "missed-in-context"), (1, "intermittent")])
def test_one_fluke_does_not_swallow_small_faults_that_always_fail(failing, code, benches):
    bench = benches["request"]
    measured, rules = [], []
    for around in ("plain", "cjk", "accented", "italic", "file-start"):
        cases = [case for case in bench.cases if case.axes.get("around") == around][:3]
        records = [bench.record(case, lambda _, n=n: n < failing) for n, case in enumerate(cases)]
        seen = [Instance.of(record, bench.aspect, *record.failed) for record in records]
        needs = frozenset({("around", around)} - {("around", "plain")})
        rules.append(FaultRule(bench.aspect, seen[0], needs, steady=bool(needs), members=seen[:failing]))
        measured += seen
    assert list(naming.codes_of(rules, measured).values()) == ["intermittent", *[code] * 4]


def test_follow_ups_stay_within_what_was_selected(benches):
    _, records = benches["narrowed"].check(lambda case: case["around"] == "cjk")
    follow_ups = [record for record in records if experiments.is_follow_up(record.id)]
    assert follow_ups
    assert {(record.axes["route"], record.axes["kind"]) for record in follow_ups} == {("chat", "email")}


@pytest.mark.parametrize(
    ("sites", "codes"),
    [
        ({"object-key", "argument-key"}, ["unscanned-messages"]),
        (set(SITES) - {"user", "header", "cookie"}, ["unscanned-messages"]),
        ({"system", "tool-enum"}, ["unscanned-messages", "unscanned-settings"]),
    ],
)
def test_places_are_one_cause_only_if_they_have_one_reason(sites, codes, benches):
    found, _ = benches["request"].check(lambda case: case["site"] in sites)
    assert [cause.code for cause in found if cause.code != "forwarded-headers"] == codes


def test_a_few_cases_named_one_by_one_are_not_blamed_on_what_all_of_them_share():
    only = tuple(
        f"request/chat/{site}/{kind}" for site in ("user", "tool-arguments") for kind in ("email", "ssn")
    )
    found, records = Bench(Aspect.REQUEST, only=only).check(
        lambda case: case["kind"] == "ssn" or case["site"] != "user"
    )
    assert len(records) == 4
    assert [(cause.code, cause.confirmed) for cause in found] == [
        ("undetected-kind", False),
        ("unscanned-messages", False),
    ]


def test_without_experiments_one_missed_spelling_does_not_claim_every_streamed_leak(benches):
    def fails(case):
        return case.get("format") == "ssn:dotted" or case["site"] in ("system", "tool-result")

    found, _ = benches["request"].check(fails, most=0)
    assert [cause.code for cause in found] == ["undetected-format", "unscanned-messages"]
