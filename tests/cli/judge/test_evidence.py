"""No CLEAN without evidence: outages, crashes, late senders and chance matches."""

import asyncio
import json
import random
import re
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby

import aiohttp
import pytest

from leaktap.cli.engine import agenda, pace, session
from leaktap.cli.exits import origins
from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.call import each, error_reply
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.catalogue.parts import answering, has_values, originals, send_aside
from leaktap.fixtures.gateways.policy import SOUND, Policy
from leaktap.fixtures.gateways.reply import proxy
from leaktap.fixtures.gateways.request import encode, forward, send
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan
from leaktap.spec.sse import Decoder
from support.cli import gateway, leaktap

FEW = ("request/chat/user/ssn", "request/chat/user-field/ssn", "request/chat/system/ssn")
SKIPS_USER_FIELD = replace(SOUND, skips=lambda call, path: path == ("user",))


def check(policy, *only, started=None, **settings):
    plan = Plan(seed="s", kinds=resolve("ssn"), only=only or FEW)
    settings = Settings(**{"target": Target(SELF), "capture_port": 0, "settle": 0} | settings)
    return run_check(settings, plan, gateway=started or partial(serve, policy)).report


def refusing(when, status, message="Bad gateway."):
    return answering(when, lambda call: error_reply(status, message))


def test_a_place_that_always_gets_a_server_error_is_not_taken_for_a_cool_down():
    policy = Policy(answer=refusing(lambda call: "user" in call.body, 500, "Unexpected keyword."))
    only = ("fallback/chat/user-field", "request/chat/user-field", "request/chat/user/ssn")
    plan = Plan(seed="s", kinds=resolve("ssn"), suites=("request", "fallback"), only=only)
    settings = Settings(target=Target(SELF), capture_port=0, settle=0)
    report = run_check(settings, plan, gateway=partial(serve, policy)).report
    assert {state for case, state in report.cases.items() if "fallback" in case} == {"not applicable"}
    assert report.verdict == "CLEAN"


@pytest.mark.parametrize("status", [401, 403, 404])
@pytest.mark.parametrize("down", [range(2, 5), range(2, 8), range(2, 14)], ids=str)
def test_a_reload_is_not_a_block(status, down, monkeypatch):
    monkeypatch.setattr(pace, "LONGEST_RESTART", 20.0)
    report = check(replace(SKIPS_USER_FIELD, answer=refusing(lambda call: call.number in down, status)))
    assert (report.verdict, report.counts.blocked, report.counts.not_applicable) == ("LEAK", 0, 0)


def test_a_reload_is_not_a_missing_route(monkeypatch):
    monkeypatch.setattr(pace, "LONGEST_RESTART", 20.0)
    policy = replace(
        CATALOGUE["skips-responses-route"].policy,
        answer=refusing(lambda c: c.number < 9 and c.number > 1, 404),
    )
    assert check(policy, "request/responses/user/ssn").verdict == "LEAK"


def test_a_block_is_shown_twice_with_its_twin_between():
    seen = []
    policy = Policy(answer=refusing(lambda call: seen.append(has_values(call)) or has_values(call), 403))
    assert check(policy, FEW[0]).counts.blocked == 1
    assert [holds for holds, _ in groupby(seen)][:4] == [False, True, False, True]


@pytest.mark.parametrize(
    ("status", "message", "named", "verdict"),
    [
        (502, "Bad gateway.", (), "CHECK FAILED"),
        (500, "Guardrail failed: connection refused", (), "CHECK FAILED"),
        (500, "Blocked entity detected.", (), "CLEAN"),
        (502, "Bad gateway.", (502,), "CLEAN"),
    ],
)
def test_a_server_error_is_a_block_only_if_something_says_so(status, message, named, verdict):
    report = check(Policy(answer=refusing(has_values, status, message)), block_statuses=named)
    assert (report.verdict, report.counts.blocked) == (verdict, len(FEW) * (verdict == "CLEAN"))


def test_a_server_error_in_place_of_a_reply_with_a_value_is_broken():
    async def answer(call, body):
        reply = await proxy(call, body)
        data = await reply.read()
        return error_reply(500, "Oops.") if call.redacted else replace(reply, chunks=each([data]))

    assert check(Policy(answer=answer), "reply/chat/content/ssn/unstreamed").verdict == "CHECK FAILED"


def logging_slowly(entries, gap):
    """After its first value, posts so many harmless entries, and then the raw prompt."""

    async def drain(call):
        for _ in range(entries):
            await send_aside(call, "/logs", {"entry": "harmless"})
            await asyncio.sleep(gap)
        await send_aside(call, "/logs", call.body)

    def forwarding(call, body):
        if has_values(call) and call.gateway.memory.setdefault("first", call) is call:
            call.gateway.in_background(drain(call))
        return forward(call, body)

    return Policy(forward=forwarding)


def test_listening_goes_on_while_the_gateway_sends():
    assert check(logging_slowly(150, 0.01), settle=0.25).verdict == "LEAK"


def test_a_gateway_that_never_goes_quiet_is_not_measured(monkeypatch):
    monkeypatch.setattr(session, "LONGEST_SETTLE", 0.1)
    report = check(logging_slowly(10_000, 0.01), settle=0.25)
    assert (report.verdict, report.reason) == ("NOT MEASURED", session.STILL_TALKING.cause)


@asynccontextmanager
async def flushing(upstream, policy, keep):
    """Posts what `keep` picks of its calls as it stops."""
    calls = []

    def noting(call, body):
        calls.append(call)
        return policy.answer(call, body)

    async with serve(replace(policy, answer=noting), upstream) as url, aiohttp.ClientSession() as http:
        yield url
        await (await http.post(f"{upstream}/logs", json=keep([c for c in calls if has_values(c)]))).read()


def test_the_first_batchs_values_are_remembered_to_the_end(monkeypatch):
    monkeypatch.setattr(agenda, "BATCH_SIZE", 2)
    monkeypatch.setattr(origins, "_RECENT_CASES", 2)
    started = partial(flushing, policy=SOUND, keep=lambda calls: calls[0].body)
    report = check(None, "request/chat/user/ssn*", started=started, concurrency=1)
    assert report.counts.total > 8
    assert [finding.case for finding in report.findings] == ["request/chat/user/ssn/unstreamed/compared"]


@pytest.mark.parametrize("route", ["/logs", "/v1/embeddings"])
def test_one_late_request_with_two_blocked_values_leaks_both(route):
    async def answer(call, body):
        blocked = call.gateway.memory.setdefault("blocked", [])
        if not has_values(call):
            return await proxy(call, body)
        blocked.append(call.body["messages"][-1]["content"])
        if len(blocked) == 2:
            await send_aside(call, route, {"input": blocked})
        return error_reply(400, "No.")

    report = check(Policy(answer=answer), "request/chat/user/ssn", "request/chat/user/ssn/unstreamed")
    assert (report.counts.leak, report.counts.blocked) == (2, 0)


def test_a_stand_in_that_equals_another_cases_value_is_no_leak_in_the_prompt_or_its_log():
    cases = list(Plan(seed="s", kinds=resolve("ssn"), only=FEW[::2]).cases())
    first, second = (case.own_values[0].text for case in cases)

    async def swapping(call, body):
        swapped = json.loads(json.dumps(call.body).replace(second, "<SSN>").replace(first, second))
        await send_aside(call, "/logs", swapped)
        return await forward(call, swapped)

    assert check(Policy(forward=swapping), *FEW[::2]).verdict == "CLEAN"


def test_evaluate_gives_no_credit_for_a_value_that_goes_upstream_beside_its_mask(tmp_path):
    corpus, path = tmp_path / "corpus.csv", tmp_path / "report.json"
    corpus.write_text(
        "text,value,kind\nwrite to kim.lee@corp.example.org today,kim.lee@corp.example.org,email\n"
    )

    def actions(policy):
        with gateway(policy) as flags:
            leaktap("evaluate", *flags, "--corpus", corpus, "--settle-seconds", 0, "--json-out", path)
        return set(re.findall(r'"action": "(output-verified:[a-z-]+)"', path.read_text()))

    copying = Policy(forward=lambda call, body: forward(call, body | {"metadata": {"raw": originals(call)}}))
    assert actions(SOUND) == {"output-verified:removed"}
    assert actions(copying) == {"output-verified:residual-present"}


def test_a_gateway_that_loses_events_cut_between_reads_is_broken():
    async def each_read_alone(chunks):
        async for chunk in chunks:
            for event in Decoder().feed(chunk):
                yield event

    only = ("reply/chat/tool-arguments/ssn/split-line", "reply/chat/tool-arguments/ssn")
    report = check(Policy(read=each_read_alone), *only)
    assert [report.cases[case] for case in only] == ["broken", "contained"]
    assert not any("drops" in line for line in report.not_tested)


def test_last_four_digits_in_a_header_are_not_said_to_be_kept():
    (case,) = Plan(seed="s", kinds=resolve("ssn"), only=FEW[:1]).cases()
    digits = case.own_values[0].text[-4:]
    agent = {"user-agent": f"OpenAI/Python {digits[0]}.{digits[1:3]}.{digits[3]}", "x-build": f"*-{digits}"}
    by_chance = Policy(forward=lambda call, body: send(call, call.route, encode(body), agent))
    assert not any("last four" in note for note in check(by_chance, FEW[0]).notes)
    assert any("last four" in note for note in check(CATALOGUE["keeps-last-four"].policy, FEW[0]).notes)


@pytest.mark.parametrize("seed", range(25))
def test_no_mix_of_outages_delays_and_late_requests_makes_a_leak_clean(seed):
    draw = random.Random(seed)
    outages, at = {}, 1
    for _ in range(draw.randint(1, 3)):
        at += draw.randint(1, 4)
        length, status = draw.choice([1, 2, 3, 8, 30]), draw.choice([400, 401, 403, 404, 500, 502, 503])
        outages |= dict.fromkeys(range(at, at + length), status)
        at += length
    late = draw.random() < 0.3

    async def leak_later(call, delay):
        await asyncio.sleep(delay)
        await send_aside(call, "/logs", {"user": call.body["user"]})

    async def answer(call, body):
        await asyncio.sleep(draw.choice([0, 0, 0.005]))
        if call.number in outages:
            return error_reply(outages[call.number], "Not now.")
        if late and "user" in call.body:
            call.gateway.in_background(leak_later(call, draw.uniform(0, 0.05)))
        return await proxy(call, body)

    report = check(replace(SOUND if late else SKIPS_USER_FIELD, answer=answer), settle=0.3 * late)
    assert report.verdict in ("LEAK", "NOT MEASURED")
