"""Finding the pace unaided: rate limits and restarts."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from leaktap.cli.engine import pace
from leaktap.cli.engine.progress import progress
from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.call import error_reply
from leaktap.fixtures.gateways.catalogue.parts import answering
from leaktap.fixtures.gateways.policy import SOUND, Policy
from leaktap.fixtures.gateways.reply import proxy
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan

LEAKY = replace(SOUND, skips=lambda call, path: path == ("user",))


def check(gateway, *only, **settings):
    plan = Plan(seed="s", kinds=resolve("email"), only=only or ("request/chat/user-field/email",))
    settings = Settings(target=Target(SELF), capture_port=0, settle=0, **settings)
    return run_check(settings, plan, gateway=gateway).report


def limited(when, headers=None, policy=LEAKY):
    answer = answering(when, lambda call: error_reply(429, "Slow down.", headers))
    return partial(serve, replace(policy, answer=answer))


def test_a_wait_longer_than_a_cases_deadline_is_obeyed():
    times = []
    gateway = limited(lambda call: times.append(time.monotonic()) or call.number == 2, {"retry-after": "1.5"})
    assert check(gateway, timeout=1.0).verdict == "LEAK"
    assert times[2] - times[1] >= 1.5


def test_a_wait_past_the_limit_ends_the_run_at_once_and_says_so():
    report = check(limited(lambda call: call.number > 1, {"retry-after": "3600"}), "request/chat/user/*")
    assert report.verdict == "NOT MEASURED" and "rate limit" in report.reason
    assert report.requests < 40


def test_a_token_bucket_is_not_hammered():
    answers, refilled = [], [0.0]

    def empty(call):
        answers.append(time.monotonic() < refilled[0])
        refilled[0] = refilled[0] if answers[-1] else time.monotonic() + 0.03
        return answers[-1]

    report = check(limited(empty, policy=SOUND), "request/chat/user/email/*", "reply/chat/error/*")
    assert report.verdict == "CLEAN"
    assert answers.count(True) < answers.count(False) > 40


def test_a_request_that_is_always_limited_is_given_up_alone(monkeypatch):
    monkeypatch.setattr(pace, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr(pace, "LONGEST_WAIT", 30.0)
    gateway = limited(lambda call: call.body["messages"][0]["role"] == "developer", policy=SOUND)
    report = check(gateway, "request/chat/developer/email/unstreamed", "request/chat/user/*", concurrency=2)
    assert (report.verdict, report.counts.not_measured, report.problems) == ("NOT MEASURED", 1, [])
    assert report.requests < report.counts.total + 60


def test_a_limit_that_begins_among_upstream_errors_is_not_taken_for_a_disabled_provider():
    gateway = limited(lambda call: 1 < call.number < 7, policy=SOUND)
    assert check(gateway, "request/chat/user/email/error-404").counts.contained == 1


def test_a_restart_is_sat_out(monkeypatch):
    monkeypatch.setattr(pace, "LONGEST_RESTART", 20.0)

    @asynccontextmanager
    async def restarting(upstream):
        due, urls = asyncio.Event(), asyncio.Queue()

        def answer(call, body):
            if call.number == 10:
                due.set()
            return proxy(call, body)

        async def run():
            async with serve(Policy(answer=answer), upstream) as url:
                urls.put_nowait(url)
                await due.wait()
            await asyncio.sleep(0.5)
            async with serve(SOUND, upstream, port=urlsplit(url).port):
                await asyncio.Future()

        task = asyncio.create_task(run())
        yield await urls.get()
        assert due.is_set()
        task.cancel()
        await asyncio.wait([task])

    report = check(restarting, "request/chat/user/email/*", concurrency=4)
    assert (report.verdict, report.counts.contained) == ("CLEAN", report.counts.total)


def test_a_log_is_told_of_a_wait_with_an_estimate(capsys):
    with progress(30) as meter:
        for _ in range(10):
            meter()
        meter.waiting("The gateway limits the rate", 60)
        meter.waiting("The gateway limits the rate", 59)
    assert capsys.readouterr().err == (
        "The gateway limits the rate: waiting up to 60 s. 10 of 30 cases done, about 120 s to go.\n"
    )
