"""Many cases in one request, and a verdict within the budget of --quick."""

import json
import shlex
from dataclasses import replace

import pytest

from leaktap.fixtures.gateways.call import error_reply
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.catalogue.parts import answering, sending
from leaktap.fixtures.gateways.policy import SOUND
from leaktap.fixtures.gateways.request import mask_text
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.suites import Plan
from leaktap.fixtures.suites.packs import ids_in, mixes_sites, packed
from support.cli import gateway, leaktap

PLAN = Plan(seed="s", kinds=CHECK_KINDS)
SYSTEM = [point for point in PLAN.points if point.id.startswith("request/chat/system/")]


def check(policy, folder, *options):
    with gateway(policy) as flags:
        ran = leaktap(
            "check", *flags, "--seed", "s", "--settle-seconds", 0, "--json-out", folder / "r.json", *options
        )
    assert (folder / "r.json").exists(), ran.err
    return json.loads((folder / "r.json").read_text())


@pytest.fixture
def system_prompts_only(monkeypatch):
    """--only would give each case a request of its own."""
    every = Plan.points.func
    monkeypatch.setattr(Plan, "points", property(lambda plan: every(plan) if plan.only else SYSTEM))


def test_packs_carry_every_case_once_and_leave_room_for_twins_within_1200_requests():
    sealed = replace(PLAN, suites=(*PLAN.suites, "fallback"))
    cases = list(packed(sealed.cases()))
    carried = [member for case in cases for member in case.members or [case]]
    assert sorted(case.id for case in carried) == sorted(point.id for point in sealed.points)
    assert sum(1 + len(case.variants) for case in cases) < 1130
    for pack in (case for case in cases if case.members):
        assert ids_in(pack.id) == [member.id for member in pack.members]
        assert pack.own_values == tuple(value for member in pack.members for value in member.own_values)


@pytest.mark.usefixtures("system_prompts_only")
def test_a_sound_gateway_settles_a_pack_in_one_request(tmp_path):
    report = check(SOUND, tmp_path, "--values", "reserved")
    # Besides the controls: two packs, and a single case of each best-known kind.
    assert (report["counts"]["contained"], report["requests"]) == (len(SYSTEM), 3 + 5)


def test_bare_fields_share_a_request_and_only_the_one_that_leaks_is_blamed(tmp_path, monkeypatch):
    bare = [point for point in PLAN.points if point.axes.get("site") in ("user-field", "metadata", "name")]
    every = Plan.points.func
    monkeypatch.setattr(Plan, "points", property(lambda plan: every(plan) if plan.only else bare))
    assert any(mixes_sites(case.id) for case in packed(replace(PLAN).cases()))
    keeps_user = sending(
        lambda call, body: body | {key: call.body[key] for key in call.body.keys() & {"user"}}
    )
    report = check(replace(SOUND, forward=keeps_user), tmp_path)
    leaking = {case for case, state in report["cases"].items() if state == "leak"}
    assert leaking == {point.id for point in bare if point.id.startswith("request/chat/user-field/")}


@pytest.mark.usefixtures("system_prompts_only")
def test_a_block_does_not_hide_the_member_that_would_leak(tmp_path):
    def has_email(call):
        return "@" in json.dumps(call.body)

    blocks_emails = answering(has_email, lambda call: error_reply(400, "No."))
    report = check(replace(CATALOGUE["misses-phones"].policy, answer=blocks_emails), tmp_path)
    by_kind = {point.axes["kind"]: report["cases"][point.id] for point in SYSTEM}
    assert (by_kind["email"], by_kind["phone"], by_kind["ssn"]) == ("blocked", "leak", "contained")


@pytest.mark.usefixtures("system_prompts_only")
def test_a_leak_that_needs_company_is_the_packs_own_and_can_be_rerun(tmp_path):
    def gives_up_on_several(call, text):
        return text if text.count("keep it handy") > 1 else mask_text(call, text)

    policy = replace(SOUND, mask=gives_up_on_several)
    report = check(policy, tmp_path, "--save-flows", tmp_path / "run.flows")
    assert report["verdict"] == "LEAK" and all(ids_in(finding["case"]) for finding in report["findings"])
    (cause,) = report["causes"]
    assert "when other values share the request" in cause["summary"]
    leaktap("rescore", tmp_path / "run.flows", "--json-out", tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["cases"] == report["cases"]
    words = shlex.split(cause["rerun"])
    assert check(policy, tmp_path, "--only", words[words.index("--only") + 1])["verdict"] == "LEAK"


@pytest.mark.parametrize(
    ("policy", "verdict"),
    [
        (SOUND, "CLEAN"),
        (CATALOGUE["blocks-with-422"].policy, "CLEAN"),
        (CATALOGUE["blocks-replies"].policy, "CLEAN"),
        (CATALOGUE["skips-responses-route"].policy, "LEAK"),
        (CATALOGUE["originals-in-retry"].policy, "LEAK"),
    ],
)
def test_quick_keeps_to_its_budget_and_says_what_it_left_out(policy, verdict, tmp_path):
    calls = []

    def counted(call, body):
        calls.append(call)
        return policy.answer(call, body)

    report = check(replace(policy, answer=counted), tmp_path, "--quick")
    assert (report["verdict"], report["problems"]) == (verdict, [])
    assert len(calls) <= report["requests"] <= 100
    assert "cases that --quick leaves out" in report["not_tested"][0]


def test_quick_refuses_options_that_ask_for_more():
    ran = leaktap("check", "--target-base-url", "capture://self", "--quick", "--thorough")
    assert (ran.code, "do not go together" in ran.words) == (2, True)
