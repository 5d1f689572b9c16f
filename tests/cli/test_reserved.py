"""A gateway that ignores reserved values on purpose is checked with issuable ones."""

from functools import partial

import pytest

from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.fixtures.gateways import LEAKY, Policy, serve
from leaktap.fixtures.gateways.detect import missing
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan

VALIDATES = Policy(detect=missing(lambda text, span: span.kind == "ssn" and text[span.start] == "9"))
NO_SSN = Policy(detect=missing(lambda _, span: span.kind == "ssn"))
ONE_DOMAIN = Policy(detect=missing(lambda text, span: text[: span.end].lower().endswith("example.com")))
STARTS_COLD = Policy(skips=lambda call, path: call.number == 2)


def check(policy, *only, values_given=False):
    plan = Plan(seed="s", kinds=resolve(["email", "ssn"]), only=only, values_given=values_given)
    settings = Settings(target=Target(SELF), capture_port=0, settle=0)
    return run_check(settings, plan, gateway=partial(serve, policy)).report


@pytest.mark.parametrize(
    ("policy", "only", "verdict", "issuable"),
    [
        (VALIDATES, "request/chat/user", "CLEAN", ["ssn"]),
        (VALIDATES, "reply/chat/content/ssn", "CLEAN", ["ssn"]),
        (ONE_DOMAIN, "restore/chat/content/email/*", "CLEAN", ["email"]),
        (NO_SSN, "request/chat/user/ssn", "LEAK", []),
        (LEAKY, "reply/chat/content/email/midpoint", "LEAK", []),
        (STARTS_COLD, "request/chat/user/ssn", "LEAK", []),
    ],
)
def test_only_a_kind_whose_issuable_values_are_caught_is_switched(policy, only, verdict, issuable):
    report = check(policy, only)
    assert (report.verdict, report.choices.issuable) == (verdict, issuable)
    assert any("catches issuable ones" in note for note in report.notes) == bool(issuable)


def test_values_that_were_asked_for_are_kept():
    report = check(VALIDATES, "request/chat/user/ssn", values_given=True)
    assert report.verdict == "LEAK"
    assert any("--values realistic will tell" in note for note in report.notes)
