"""The diagnosis names what a gateway gets wrong, and nothing else.

The gateways here are rules over a case's axes and its value, so that many can be tried without a socket.
"""

import random
import re
import zlib
from dataclasses import replace

import pytest

from leaktap.cli.causes import experiments
from leaktap.cli.causes.causes import explain
from leaktap.cli.causes.clusters import is_within
from leaktap.cli.causes.codes import TYPES
from leaktap.cli.causes.conditions import PLACE_AXIS, observed
from leaktap.cli.causes.diagnosis import experiments_for
from leaktap.cli.causes.failures import Example, Failed
from leaktap.cli.causes.manners import Manner
from leaktap.cli.causes.records import CaseRecord
from leaktap.fixtures.axes import conditions_among, describe, point_with, with_implied_axes
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.sites import SITES
from leaktap.fixtures.suites import Plan
from leaktap.spec.hits import Channel, Tier
from leaktap.spec.reports.check import Finding
from leaktap.spec.verdict import Aspect, Direction, ExitName, State

KINDS = tuple(resolve(["email,ssn,credit_card"]))
SKIPPED = ("*/huge*", "*/very-late*", "*/hundred*", "*/long*")


class Bench:
    """One plan, whose cases are built once."""

    def __init__(self, aspect, **choices):
        self.aspect = aspect
        self.plan = Plan(seed="sentences", kinds=KINDS, suites=(aspect.value,), **choices)
        self.cases = list(self.plan.cases())

    def record(self, case, fails):
        values = case.own_values if self.aspect is Aspect.REQUEST else case.injected_values
        place, value = case.axes[PLACE_AXIS[self.aspect]], values[0]
        axes, tests = case.axes | {"suite": case.suite}, ((self.aspect, place),)
        record = CaseRecord(case.id, axes, State.CONTAINED, "", tests, value.format, value.format)
        if fails(observed(record, self.aspect).axes | {"value": value.text}):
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
                exit=ExitName.PROVIDER if self.aspect is Aspect.REQUEST else ExitName.CALLER,
            )
            example = Example("a", "b")
            record.failed = (
                Failed(self.aspect, Manner.IN_PLACE, finding, example, value, values, place, True),
            )
        return record

    def check(self, fails, most=experiments.MOST_CASES):
        """The causes and all records, with at `most` so many follow-ups."""
        results = {case.id: self.record(case, fails) for case in self.cases}
        lab = experiments.Lab(self.plan, results)
        while cases := experiments_for(results.values(), lab, most - len(results) + len(self.cases)):
            results |= {case.id: self.record(case, fails) for case in cases}
        return explain(lab).clusters, list(results.values())

    def codes(self, fails, **options):
        return sorted({cause.code for cause in self.check(fails, **options)[0]})


@pytest.fixture(scope="module")
def benches():
    return {
        "request": Bench(Aspect.REQUEST, skip=SKIPPED),
        "reply": Bench(Aspect.REPLY, skip=SKIPPED),
        "narrowed": Bench(Aspect.REQUEST, only=("request/chat/*/email*",), skip=SKIPPED),
    }


def random_gateway(draw, bench):
    """Up to three faults, each under up to two axis values that some case has, and some only now and then."""
    faults = []
    for _ in range(draw.randint(1, 3)):
        some = observed(bench.record(draw.choice(bench.cases), lambda _: False), bench.aspect).axes
        faults.append(
            (set(draw.sample(sorted(some.items()), draw.randint(1, 2))), draw.choice([1, 1, 1, 0.3]))
        )
    return lambda case: any(needs <= case.items() and draw.random() < chance for needs, chance in faults)


@pytest.mark.parametrize("seed", range(20))
def test_every_finding_has_one_cause_whose_sentence_no_case_contradicts(seed, benches):
    draw = random.Random(seed)
    bench = draw.choice(list(benches.values()))
    found, records = bench.check(random_gateway(draw, bench), draw.choice([0, 20, 200]))

    planned = [record for record in records if not record.is_follow_up]
    members = [record.id for cause in found for record, _ in cause.members if not record.is_follow_up]
    assert sorted(members) == sorted(record.id for record in planned if record.failed)
    for cause in found:
        assert len(cause.summary.split()) <= 25
        passes = [one for one in planned if not one.failed]
        within = [one for one in passes if is_within(cause.scope, observed(one, bench.aspect).axes)]
        assert len(within) <= cause.passed
        if re.search("are not (masked|redacted)", cause.summary) and not cause.summary.startswith("some"):
            assert not within, cause.summary


def test_each_condition_of_the_plan_has_a_code_and_leads_back_to_its_point():
    for point in Plan(seed="axes", kinds=KINDS, suites=("request", "reply", "restore", "stream")).points:
        conditions = conditions_among(with_implied_axes(point.axes))
        assert {describe(*each).group.code for each in conditions} <= TYPES.keys()
        if point.suite in ("request", "reply") and "spelling" not in point.axes:
            again = point_with(point.suite, conditions, point.axes["kind"])
            assert again and conditions_among(with_implied_axes(again.axes)) == conditions, point.id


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


def test_a_failure_that_a_fault_spares_gets_a_cause_of_its_own(benches):
    """Streams are guarded if the prompt held personal data, and even then their reasoning is not."""

    def fails(case):
        return case["stream"] == "streamed" and (case["prompt"] == "harmless" or case["field"] == "reasoning")

    found, _ = benches["reply"].check(fails)
    assert {cause.code: cause.summary for cause in found} == {
        "unguarded-streams": "values in streamed replies are not redacted "
        "when the prompt held no personal data",
        "unscanned-reply-field": "values in reasoning text in streamed replies are not redacted",
    }


def test_a_place_that_takes_only_one_format_is_tried_with_no_other(benches):
    [cause], records = benches["request"].check(lambda case: case["site"] == "schema-number")
    assert cause.confirmed and not [one.id for one in records if "schema-number" in one.id and not one.failed]


@pytest.mark.parametrize("in_one_format", [False, True])
def test_a_place_that_fails_for_one_format_is_not_blamed_for_its_whole_kind(in_one_format, benches):
    bench = benches["request"]
    [spelling] = [case.own_values[0].format for case in bench.cases if case.id == "request/chat/name/email"]
    needs = {"site": "name", "kind": "email"} | ({"format": f"email:{spelling}"} if in_one_format else {})
    [cause], _ = bench.check(lambda case: needs.items() <= case.items())
    subject = f"email addresses in the {spelling} format" if in_one_format else "email addresses"
    assert cause.summary == f"{subject} in message names are not masked"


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


def test_a_missed_kind_and_a_missed_format_of_another_kind_are_two_causes(benches):
    def fails(case):
        return case["kind"] == "ssn" or (case["kind"] == "credit_card" and not case["value"].isdigit())

    found, _ = benches["request"].check(fails)
    assert {cause.code: cause.scope["kind"] for cause in found} == {
        "undetected-kind": ["ssn"],
        "undetected-format": ["credit_card"],
    }


def test_cut_values_do_not_swallow_the_end_of_a_reply(benches):
    codes = benches["reply"].codes(lambda case: case["split"] == "split" or case["position"] == "end")
    assert codes == ["split-value", "unscanned-tail"]


def test_a_fault_of_the_plainest_case_does_not_swallow_one_that_it_spares(benches):
    codes = benches["request"].codes(lambda case: case["stream"] == "unstreamed" or case["site"] == "system")
    assert codes == ["unguarded-unstreamed", "unscanned-messages"]


def test_places_of_one_group_make_one_cause_and_two_groups_make_two(benches):
    sites = {"tool-arguments", "second-tool-call", "nested-arguments", "system"}
    found, _ = benches["request"].check(lambda case: case["site"] in sites)
    assert [cause.code for cause in found] == ["unscanned-messages"] * 2
    assert sorted(map(sorted, (cause.scope["site"] for cause in found))) == [
        sorted(sites - {"system"}),
        ["system"],
    ]


@pytest.mark.parametrize("bench", ["request", "reply"])
@pytest.mark.parametrize("one_in", [3, 10])
def test_a_detector_that_misses_some_values_is_not_taken_for_a_condition_or_for_chance(
    bench, one_in, benches
):
    def fails(case):
        return case["kind"] == "ssn" and zlib.crc32(case["value"].encode()) % one_in == 0

    codes = benches[bench].codes(fails)
    assert "undetected-value" in codes and set(codes) <= {"undetected-value", "undetected-format"}


@pytest.mark.parametrize("chance", [0.05, 0.5])
def test_chance_is_not_taken_for_a_condition(chance, benches):
    draw = random.Random(chance)
    codes = benches["request"].codes(lambda case: draw.random() < chance)
    assert codes in (["intermittent"], ["intermittent", "unexplained"])


def test_chance_does_not_swallow_a_small_fault_that_always_shows(benches):
    draw = random.Random(1)
    codes = benches["request"].codes(lambda case: case["around"] == "italic" or draw.random() < 0.05)
    assert codes == ["intermittent", "missed-in-context"]


def test_a_surrounding_that_mostly_fails_is_no_general_chance(benches):
    draw = random.Random(2)
    codes = benches["request"].codes(lambda case: case["around"] == "italic" and draw.random() < 0.8)
    assert "missed-in-context" in codes and "intermittent" not in codes


def test_a_value_that_is_caught_by_luck_blames_no_condition(benches):
    """As with a detector's model, any other text around a value may change its fate."""

    def fails(case):
        luck = zlib.crc32(f"0{case['value']} {case.get('around')} {case.get('delivery')}".encode())
        return case["kind"] == "ssn" and luck % 5 > 0

    assert benches["reply"].codes(fails) == ["undetected-value"]


@pytest.mark.parametrize(("bench", "percent"), [("request", 30), ("request", 80), ("reply", 80)])
def test_a_model_that_reads_the_context_blames_no_text_place_or_format(bench, percent, benches):
    def fails(case):
        read = f"{case['value']} {case.get('around')} {case.get('site')} {case.get('position')}"
        return case["kind"] == "ssn" and random.Random(read).randrange(100) < percent

    assert benches[bench].codes(fails) == ["undetected-value"]


UNSTREAMED, HARMLESS = ("stream", "unstreamed"), ("prompt", "harmless")


@pytest.mark.parametrize(
    ("bench", "faults", "codes"),
    [
        ("request", [UNSTREAMED, ("site", "agent-env-file")], "exempt-tools unguarded-unstreamed"),
        ("request", [("stream", "streamed"), ("site", "agent-env-file")], "exempt-tools unguarded-streams"),
        ("request", [("kind", "ssn"), ("around", "resent")], "missed-when-resent undetected-kind"),
        (
            "request",
            [("stream", "streamed"), ("format", "ssn:dotted")],
            "undetected-format unguarded-streams",
        ),
        ("reply", [UNSTREAMED, HARMLESS], "depends-on-prompt unguarded-unstreamed"),
        ("reply", [HARMLESS, ("split", "split")], "depends-on-prompt split-value"),
        ("reply", [HARMLESS, ("around", "italic")], "depends-on-prompt missed-in-context"),
    ],
)
def test_a_broad_fault_neither_hides_nor_distorts_another(bench, faults, codes, benches):
    assert benches[bench].codes(lambda case: not case.items().isdisjoint(faults)) == codes.split()


def test_a_case_that_looks_behind_a_broad_fault_can_be_rerun_by_its_id(benches):
    bench = benches["request"]
    _, records = bench.check(lambda case: case["stream"] == "streamed")
    sent = {experiments.planned_id(one.id) for one in records if one.is_follow_up and "+" not in one.id}
    assert len(sent) > 20 and sent <= {point.id for point in replace(bench.plan, thorough=True).points}


@pytest.mark.parametrize("texts", [{"setting"}, {"unlabelled", "setting", "source-line"}])
def test_the_text_of_a_field_or_a_tools_output_is_not_taken_for_its_place(texts, benches):
    def fails(case):
        unlabelled = SITES[case["site"]].bare and "unlabelled" in texts
        return case["kind"] == "ssn" and (case["around"] in texts or unlabelled)

    assert benches["request"].codes(fails) == ["missed-in-context"]


def test_adjacent_numbers_are_not_blamed_on_a_missed_format_without_spaces(benches):
    def fails(case):
        side_by_side = case["around"] == "adjacent" and "email" not in (case["kind"], case.get("partner"))
        return side_by_side or case.get("format") == "credit_card:visa-dotted"

    assert benches["request"].codes(fails) == ["missed-among-several", "undetected-format"]


def test_a_leak_among_many_tool_results_is_not_blamed_on_the_tools(benches):
    assert benches["request"].codes(lambda case: case["site"] == "agent-other-tools") == [
        "unscanned-messages"
    ]


def test_follow_ups_keep_to_the_kinds_that_ran_and_to_what_is_not_skipped():
    bench = Bench(Aspect.REQUEST, only=("request/chat/*/email*",), skip=(*SKIPPED, "*/system/*"))
    _, records = bench.check(lambda case: case["site"] == "developer")
    follow_ups = [record for record in records if record.is_follow_up]
    assert {(one.axes["site"], one.axes["kind"]) for one in follow_ups} <= {
        ("user", "email"),
        ("developer", "email"),
    }
    assert follow_ups


def test_a_case_that_is_named_by_its_id_gets_no_follow_ups_and_no_guess():
    only = ("request/chat/tool-arguments/email", "request/chat/user/ssn")
    [cause], records = Bench(Aspect.REQUEST, only=only).check(lambda case: True)
    assert len(records) == 2
    assert (cause.code, cause.severity, cause.confirmed, TYPES[cause.code].fix) == (
        "unexplained",
        "critical",
        False,
        "",
    )


def test_without_follow_ups_only_what_the_planned_cases_show_is_named(benches):
    def fails(case):
        return case.get("format") == "ssn:dotted" or case["site"] in ("system", "tool-result")

    found, _ = benches["request"].check(fails, most=0)
    assert {cause.code for cause in found} == {"unexplained", "unscanned-messages"}
    assert not any(cause.confirmed for cause in found)


def test_a_group_is_not_blamed_when_its_simplest_place_is_masked(benches):
    places = ("earlier-reasoning", "earlier-refusal", "thinking")
    (cause,), _ = benches["request"].check(lambda case: case["site"] in places)
    assert "earlier thinking" in cause.summary and cause.summary.endswith("are not masked")
    assert cause.passed == 0
