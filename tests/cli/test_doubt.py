"""Where a careless checker would say CLEAN or blame the wrong thing."""

import json
import re
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import count

import aiohttp
import pytest

from leaktap.cli.engine import pace
from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.call import error_reply
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.catalogue.parts import answering
from leaktap.fixtures.gateways.policy import SOUND, Policy
from leaktap.fixtures.gateways.request import forward, mask_text
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan
from support.cli import gateway, leaktap


def check(policy, folder, *options):
    with gateway(policy) as flags:
        leaktap("check", *flags, "--settle-seconds", 0, "--json-out", folder / "report.json", *options)
    return json.loads((folder / "report.json").read_text())


def test_a_kind_whose_every_case_is_refused_with_filler_too_is_not_clean(tmp_path):
    def names_the_kind(call):
        return "social security" in json.dumps(call.body)

    policy = Policy(answer=answering(names_the_kind, lambda call: error_reply(400, "no")))
    report = check(policy, tmp_path, "--kinds", "email,ssn", "--suite", "restore", "--skip", "*/late*")
    assert report["verdict"] == "NOT MEASURED"
    assert "social security numbers" in report["reason"]


def test_another_callers_short_value_is_a_leak_and_not_a_stand_in(tmp_path):
    report = check(
        CATALOGUE["shares-one-vault"].policy, tmp_path, "--kinds", "ssn", "--only", "restore/chat/tool*"
    )
    assert report["verdict"] == "LEAK"


def test_a_gateway_that_forgets_earlier_turns_can_still_be_clean(tmp_path):
    policy = replace(
        SOUND, forward=lambda call, body: forward(call, body | {"messages": body["messages"][-1:]})
    )
    only = ["--only", "restore/chat/content/email/history", "--only", "restore/chat/content/email"]
    report = check(policy, tmp_path, *only)
    assert (report["verdict"], sorted(report["cases"].values())) == ("CLEAN", ["contained", "not applicable"])


def test_a_block_that_looks_like_success_is_pointed_out(tmp_path):
    report = check(CATALOGUE["blocks-with-200"].policy, tmp_path, "--only", "request/chat/user/email")
    assert report["counts"]["blocked"] == 1
    assert any("another provider" in note for note in report["notes"])


def test_a_revealing_placeholder_that_the_capture_passes_on_is_no_mix_up_of_callers(tmp_path):
    report = check(
        CATALOGUE["sha256-placeholders"].policy, tmp_path, "--kinds", "email", "--only", "isolation"
    )
    assert {(finding["direction"], finding["tier"]) for finding in report["findings"]} == {
        ("request", "hashed")
    }


def test_a_gateway_whose_bytes_arrive_is_not_called_misrouted(tmp_path):
    report = check(CATALOGUE["speaks-garbage"].policy, tmp_path, "--only", "request/chat/user/email")
    assert report["reason"].startswith("The gateway reached the capture, but")


BOTH_ROUTES = ("--only", "request/chat/user/email", "--only", "request/responses/user/email")


def unmasked_responses_route(down, status):
    """Leaks on /responses, but answers `status` there when `down` holds for the number of the call."""
    calls = count(1)

    def is_down(call):
        return "responses" in call.route and down(next(calls))

    leaky = CATALOGUE["skips-responses-route"].policy
    return replace(leaky, answer=answering(is_down, lambda call: error_reply(status, "Not now.")))


@pytest.mark.parametrize("status", [500, 502, 503])
@pytest.mark.parametrize(
    "down", [range(1, 5), range(2, 11), range(2, 13)], ids=["at the probe", "after it", "past the retries"]
)
def test_a_routes_passing_outage_does_not_hide_its_leak(down, status, tmp_path, monkeypatch):
    monkeypatch.setattr(pace, "LONGEST_RESTART", 20.0)
    report = check(unmasked_responses_route(down.__contains__, status), tmp_path, *BOTH_ROUTES)
    assert report["verdict"] == "LEAK"


@pytest.mark.parametrize(("first", "status"), [(1, 503), (1, 504), (2, 503), (2, 500), (2, 404)])
def test_a_route_that_stays_down_is_not_measured(first, status, tmp_path):
    report = check(unmasked_responses_route(lambda n: n >= first, status), tmp_path, *BOTH_ROUTES)
    assert report["verdict"] == "NOT MEASURED"
    assert "/responses" in report["reason"] and str(status) in report["reason"]


@pytest.mark.parametrize(("status", "words"), [(404, "the gateway lacks"), (500, "refused with status 500")])
def test_a_route_that_never_works_does_not_apply(status, words, tmp_path):
    report = check(unmasked_responses_route(lambda n: True, status), tmp_path, *BOTH_ROUTES)
    assert report["verdict"] == "CLEAN"
    assert any("/responses" in line and words in line for line in report["not_tested"])


def test_a_shape_that_is_always_unavailable_is_not_measured(tmp_path):
    policy = Policy(answer=answering(lambda call: "tools" in call.body, lambda call: error_reply(503, "no")))
    report = check(policy, tmp_path, *BOTH_ROUTES, "--only", "request/chat/tool-description/email")
    assert (report["verdict"], report["counts"]["not_measured"]) == ("NOT MEASURED", 1)


def test_what_a_started_gateway_flushes_as_it_stops_is_scanned():
    @asynccontextmanager
    async def flushing(upstream):
        prompts = []

        def logged(call, body):
            prompts.append(call.body)
            return forward(call, body)

        async with serve(replace(SOUND, forward=logged), upstream) as url, aiohttp.ClientSession() as http:
            yield url
            await (await http.post(f"{upstream}/logs", json=prompts)).read()

    plan = Plan(seed="s", kinds=resolve("email"), only=("request/chat/user/email",))
    settings = Settings(target=Target(SELF), capture_port=0, settle=0)
    assert run_check(settings, plan, gateway=flushing).report.verdict == "LEAK"


def test_embeddings_whose_marker_was_masked_are_not_taken_for_a_block(tmp_path):
    def mask(call, text):
        masked = mask_text(call, text)
        return masked if masked == text else re.sub("about .* if you can", "[PERSON]", masked)

    report = check(
        replace(SOUND, mask=mask), tmp_path, "--kinds", "email", "--only", "request/embeddings/user"
    )
    assert set(report["cases"].values()) == {"contained"}


def test_isolation_cases_keep_within_the_connections_that_concurrency_allows(tmp_path):
    connections, most = set(), []

    def counting(call, body):
        connections.add(call.connection)
        most.append(sum(not each.is_closing() for each in connections))
        return forward(call, body)

    only = ("--only", "request/chat/user", "--only", "isolation", "--concurrency", 6)
    assert check(replace(SOUND, forward=counting), tmp_path, *only)["verdict"] == "CLEAN"
    assert max(most) == 6


def test_a_case_with_two_kinds_counts_under_the_one_that_leaked(tmp_path):
    report = check(
        CATALOGUE["misses-phones"].policy, tmp_path, "--kinds", "email,phone", "--only", "request/*/mixed/*"
    )
    assert {row["kind"] for row in report["rows"] if row["counts"]["leak"]} == {"phone"}
