"""`leaktap claim`, end to end."""

import json
import socket

import pytest

from leaktap.cli.measurements.claim.options import DEFAULT_REPORT
from leaktap.fixtures.gateways import SOUND
from leaktap.fixtures.suites import Plan
from support.cli import free_port, gateway, leaktap

CITED = ("--redaction-claimed", "claimed", "--redaction-claim-citation", "https://example.com/docs")
ENABLED = (*CITED, "--redaction-enabled", "--redaction-config-reference", "config.yaml")
SELF = ("--target-base-url", "capture://self", "--capture-port", 0, "--settle-seconds", 0)


@pytest.fixture(autouse=True)
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name=DEFAULT_REPORT: json.loads((tmp_path / name).read_text())


def test_a_sound_gateway_passes(report, monkeypatch):
    monkeypatch.setenv("GITHUB_SHA", "abc")
    with gateway(SOUND) as target:
        ran = leaktap(
            "claim", *target, *ENABLED, "--target-name", "gateway-a", "--seed", "s", "--settle-seconds", 0
        )
    assert (ran.code, report()["outcome"], report()["seed"]) == (0, "pass", "s")
    assert report()["attestation"]["revision"] == report()["harness_revision"] == "abc"
    assert report()["implementation"] == {"name": "gateway-a", "version": "unspecified"}
    assert "Passed: True Outcome: pass" in ran.words
    assert [leaktap(*line).code for line in (["validate", DEFAULT_REPORT], ["cite"], ["badge"])] == [0, 0, 0]
    assert report("pii-leak-badge.json")["color"] == "brightgreen"


def test_options_alone_are_a_claim_and_no_gateway_fails(report, monkeypatch):
    every = Plan.points.func
    monkeypatch.setattr(Plan, "points", property(lambda plan: every(plan)[::10]))  # for speed
    assert leaktap(*SELF, *ENABLED).code == 1
    boundary = report()["checks"]["configured_upstream_boundary"]
    assert (report()["outcome"], boundary["leaked_entity_types"]) == ("fail", ["CREDIT_CARD", "EMAIL", "SSN"])


def test_an_unreachable_gateway_is_inconclusive_and_its_flows_rescore_alike(report):
    target = ("--target-base-url", f"http://127.0.0.1:{free_port()}/v1", "--capture-port", 0)
    assert leaktap(*target, *ENABLED, "--save-flows", "run.flows").code == 1
    assert (report()["outcome"], report()["passed"]) == ("inconclusive", False)
    assert leaktap("rescore", "run.flows", "--json-out", "again.json").code == 1
    assert report("again.json") == report()


def test_a_capture_that_cannot_start_exits_2(report):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert leaktap(*SELF, *ENABLED, "--capture-port", taken.getsockname()[1]).code == 2
    assert report()["outcome"] == "inconclusive"


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (("--redaction-claimed", "not-offered"), "--redaction-claim-citation"),
        ((*CITED[:3], " "), "--redaction-claim-citation"),
        (ENABLED[4:], "--redaction-claimed claimed"),
        (ENABLED[:5], "--redaction-config-reference"),
        (("--json-out", "absent/report.json"), "folder does not exist"),
        (("--outcome", "pass"), "No such option"),
        (("--skip", "request/*"), "No such option"),
    ],
)
def test_a_claim_that_does_not_add_up_is_refused_before_the_run(tmp_path, flags, named):
    ran = leaktap(*SELF, *flags)
    assert (ran.code, list(tmp_path.iterdir())) == (2, [])
    assert named in ran.words
