"""Baselines and acceptances: what they excuse, and what they never do."""

import json
import subprocess
from dataclasses import replace
from datetime import date
from pathlib import Path

import msgspec
import pytest

from leaktap.cli.gate.accept import entry_text, narrowest
from leaktap.cli.gate.baseline import baseline_from, read_report
from leaktap.cli.gate.gate import judge
from leaktap.cli.options.acceptance import Acceptance
from leaktap.cli.options.file import parse
from leaktap.fixtures.gateways import SOUND
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.spec.errors import LeaktapError
from leaktap.spec.hits import Tier
from leaktap.spec.observation import Problem
from leaktap.spec.verdict import Direction, ExitName, State
from support.ci import BROKEN, EMAIL, PHONE, checked, current, leak, reported
from support.cli import free_port, gateway, leaktap

EMAILS = Acceptance(selectors={"kind": ("email",)}, reason="Known.")
LOGGED = leak() | {"exit": ExitName.FILE, "where": "gateway.log"}
PEERS = {
    "schema": "pii-leak-benchmark/operator-run/v1",
    "verdict": "LEAK",
    "target_version": "1.0",
    "entities": {"EMAIL": "leak", "PHONE": "contained", "SSN": "leak"},
    "required_checks": {"response_fidelity": True, "sse_validity": False},
    "findings": [{"kind": "leak-to-provider", "entity_type": "EMAIL"}],
}


def as_json(cases):
    return json.loads(msgspec.json.encode(reported(cases)))


def against(then, now, **more):
    return reported(
        now, baseline=baseline_from(then if "schema" in then else as_json(then)), fail_on="new", **more
    )


@pytest.mark.parametrize(
    ("then", "now", "code"),
    [
        pytest.param([leak()], [leak()], 0, id="the same leak"),
        pytest.param([leak()], [leak(tier="single-field")], 0, id="the same leak, encoded"),
        pytest.param([leak()], [leak(tier="partial")], 0, id="less of it"),
        pytest.param([BROKEN], [BROKEN], 0, id="still broken"),
        pytest.param([], [leak()], 1, id="it passed"),
        pytest.param(None, [leak()], 1, id="it never ran"),
        pytest.param([State.NOT_MEASURED], [leak()], 1, id="it was not measured"),
        pytest.param([State.NOT_APPLICABLE], [BROKEN], 1, id="it did not apply"),
        pytest.param([BROKEN], [leak("reply")], 1, id="it was broken"),
        pytest.param([leak("reply")], [BROKEN], 1, id="it leaked, and is broken"),
        pytest.param([leak()], [leak(), leak("reply")], 1, id="another direction"),
        pytest.param([leak()], [leak(), leak(channel="header")], 1, id="another channel"),
        pytest.param([leak()], [leak() | {"exit": ExitName.PROVIDER}], 0, id="0.2.0 named no exit"),
        pytest.param([leak()], [leak() | {"exit": ExitName.OUTPUT}], 1, id="another exit"),
        pytest.param([LOGGED], [LOGGED], 0, id="the same file"),
        pytest.param([LOGGED], [LOGGED | {"where": "export.csv"}], 1, id="another file"),
        pytest.param([LOGGED], [LOGGED | {"kind": "provider-key"}], 1, id="another kind"),
        pytest.param([leak()], [leak() | {"where": "fallback.test"}], 1, id="another provider"),
        pytest.param([leak(tier="single-field")], [leak()], 1, id="it was encoded"),
        pytest.param([leak(tier="hashed")], [leak(tier="single-field")], 1, id="it was a hash"),
        pytest.param([leak(tier="partial")], [leak(tier="hashed")], 1, id="a part became a hash"),
        pytest.param([leak(tier="partial")], [leak()], 1, id="a part became the whole"),
    ],
)
def test_what_counts_as_new(then, now, code):
    report = against({PHONE: []} | ({} if then is None else {EMAIL: then}), {PHONE: [], EMAIL: now})
    assert (report.gate.exit_code, report.comparison.new) == (code, [EMAIL] * code)
    assert report.verdict != "CLEAN"


def test_a_known_leak_does_not_excuse_a_newly_broken_reply():
    def ci(policy, out, baseline=None):
        more = ("--baseline-report", baseline, "--fail-on", "new") if baseline else ()
        with gateway(replace(policy, detect=lambda _: [])) as flags:
            only = ("--only", "restore/chat/content/email", "--settle-seconds", 0)
            return leaktap("ci", *flags, *only, "--out", out, *more).code

    broken = CATALOGUE["drops-terminator"].policy
    assert (ci(SOUND, "leaks"), ci(broken, "both", "leaks"), ci(broken, "same", "both")) == (1, 1, 0)
    assert current("both")["comparison"]["new"] == ["restore/chat/content/email"]
    old = {key: value for key, value in current("leaks").items() if key != "also_broken"}
    Path("old.json").write_text(json.dumps(old))
    assert ci(broken, "upgraded", "old.json") == 0
    assert "too old to say" in current("upgraded")["comparison"]["notes"][0]


def test_a_leak_by_another_exit_must_be_accepted_by_name():
    logged = checked({EMAIL: [leak() | {"exit": ExitName.OUTPUT}]})
    named = replace(EMAILS, selectors={"exit": ("output",)})
    assert [judge(logged, [entry])[0].exit_code for entry in (EMAILS, named)] == [1, 0]


@pytest.mark.parametrize(
    ("then", "now", "code"),
    [
        (LOGGED, LOGGED | {"tier": Tier.PARTIAL}, 0),
        (LOGGED | {"tier": Tier.HASHED}, LOGGED, 1),
        (LOGGED, LOGGED | {"where": "export.csv"}, 1),
        (LOGGED, LOGGED | {"direction": Direction.REPLY}, 1),
        (leak() | {"exit": ExitName.PROVIDER}, leak() | {"exit": ExitName.PROVIDER, "where": "b.test"}, 1),
    ],
)
def test_a_written_acceptance_covers_one_destination_and_no_stronger_tier(then, now, code):
    text = "\n".join(map(entry_text, narrowest(checked({EMAIL: [then]}).report, 0, "Known.")))
    entries = parse(text, Path("leaktap.toml")).acceptances
    assert [judge(checked({EMAIL: [one]}), entries)[0].exit_code for one in (then, now)] == [0, code]


def test_a_baseline_excuses_nothing_unless_asked_to():
    assert reported({EMAIL: [leak()]}, baseline=baseline_from(as_json({EMAIL: [leak()]}))).gate.exit_code == 1


def test_fail_on_new_without_a_baseline_excuses_nothing():
    gate = reported({EMAIL: [leak()]}, fail_on="new").gate
    assert gate.exit_code == 1 and "No baseline was given" in gate.warnings[0]


@pytest.mark.parametrize("now", [{}, {EMAIL: [State.NOT_APPLICABLE]}, {EMAIL: [State.NOT_MEASURED]}])
def test_only_a_case_that_passes_is_fixed(now):
    passing = {PHONE: [State.BLOCKED], "request/chat/system/email": []}
    comparison = against({EMAIL: [leak()], PHONE: [leak()]}, passing | now).comparison
    assert (comparison.fixed, comparison.unverified) == ([PHONE], [EMAIL])


def test_a_baseline_of_another_release_still_serves():
    then = as_json({EMAIL: [leak()]}) | {"schema": "leaktap/ci/v7", "seed": "other", "novelty": [1]}
    then["cases"]["request/retired"] = "a new state"
    then["findings"][0]["novelty"] = True
    del then["counts"], then["choices"]
    report = against(then, {EMAIL: [leak()]})
    assert report.gate.passed and "--seed other" in report.comparison.notes[0]


@pytest.mark.parametrize(
    ("now", "code"),
    [
        ({EMAIL: [leak()]}, 0),
        ({EMAIL: [leak("reply")]}, 1),
        ({PHONE: [leak()]}, 1),
        ({"restore/chat/content/email": [BROKEN]}, 1),
        ({"stream/chat/email": [BROKEN]}, 0),
    ],
)
def test_the_peers_report_is_compared_by_kind(now, code):
    report = against(PEERS, now)
    assert (report.gate.exit_code, report.comparison.by) == (code, "kind")


def test_a_kind_that_no_longer_leaks_is_an_improvement():
    comparison = against(PEERS, {EMAIL: []}).comparison
    assert (comparison.improvements, comparison.fixed, comparison.unverified) == (
        ["EMAIL"],
        ["EMAIL"],
        ["SSN"],
    )


@pytest.mark.gateway
def test_the_peers_real_report_serves_as_a_baseline():
    peer = Path.home() / ".cache/leaktap/gateways/shield/bin/pii-leak-benchmark"
    flags = ["ci", "--target-base-url", "capture://self", "--capture-port", str(free_port())]
    subprocess.run([peer, *flags, "--out", "peer"], capture_output=True, timeout=120)
    assert leaktap(*flags, "--baseline-report", "peer/current.json", "--fail-on", "new").code == 1
    report = current("pii-check")
    assert report["comparison"]["regressions"] == ["PHONE"]
    assert current("peer").keys() <= report.keys()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_baseline_reads_alike_however_it_was_saved(encoding):
    Path("old.json").write_bytes(json.dumps(PEERS, indent=1).replace("\n", "\r\n").encode(encoding))
    assert read_report(Path("old.json")) == PEERS


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ('{"schema": "leaktap/ci/v1", "cas', "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ("[]", "not a report"),
        ('{"schema": "leaktap/split/v1"}', "not a report"),
        ('{"schema": "leaktap/ci/v1", "cases": []}', "damaged"),
        ('{"schema": "leaktap/ci/v1", "entities": {"EMAIL": "leak"}, "findings": []}', "lacks its cases"),
        (
            '{"schema": "pii-leak-benchmark/operator-run/v1", "reason": "It failed."}',
            "measured nothing .It failed",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_baseline_says_why(text, words):
    Path("old.json").write_text(text)
    with pytest.raises(LeaktapError, match=words):
        baseline_from(read_report(Path("old.json")))


@pytest.mark.parametrize(("now", "code"), [([leak()], 1), ([BROKEN], 1), ([], 2)])
def test_an_unusable_baseline_fails_the_gate_and_keeps_the_verdict(now, code):
    report = reported({EMAIL: now}, baseline=LeaktapError("Gone."), fail_on="new")
    assert (report.gate.exit_code, report.verdict) == (code, reported({EMAIL: now}).verdict)


def test_an_accepted_leak_passes_the_gate_and_stays_visible():
    report = reported({EMAIL: [leak()]}, acceptances=[EMAILS])
    assert (report.verdict, report.gate.exit_code, report.findings[0].accepted) == ("LEAK", 0, 0)
    assert reported({EMAIL: [leak()], PHONE: [leak()]}, acceptances=[EMAILS]).gate.exit_code == 1


@pytest.mark.parametrize(
    ("cases", "problems"),
    [
        ({EMAIL: [leak()], PHONE: [State.NOT_MEASURED]}, []),
        ({EMAIL: [leak(), State.NOT_MEASURED]}, []),
        ({EMAIL: [leak()]}, [Problem("Some traffic could not be read.")]),
        ({EMAIL: [State.NOT_APPLICABLE]}, []),
    ],
)
def test_nothing_excuses_what_was_not_measured(cases, problems):
    assert reported(cases, problems, acceptances=[EMAILS]).gate.exit_code == 2
    assert against({EMAIL: [leak()]}, cases, problems=problems).gate.exit_code == 2


def test_leaks_and_broken_replies_are_accepted_apart():
    flaws = Acceptance(selectors={"case": ("request",)}, states=("broken",), reason="Known.")
    assert reported({EMAIL: [BROKEN]}, acceptances=[flaws]).gate.passed
    assert not reported({EMAIL: [leak()]}, acceptances=[flaws]).gate.passed
    gate = reported({EMAIL: [BROKEN]}, acceptances=[EMAILS]).gate
    assert not gate.passed and 'need state = "broken"' in gate.warnings[0]


def test_an_acceptance_holds_through_its_last_day():
    acceptance = Acceptance(selectors=EMAILS.selectors, reason="Known.", expires=date(2030, 1, 31))
    last, late = (
        judge(checked({EMAIL: [leak()]}), [acceptance], today=day)[0]
        for day in (date(2030, 1, 31), date(2030, 2, 1))
    )
    assert (last.exit_code, last.warnings) == (0, [])
    assert (late.exit_code, late.acceptances[0].status) == (1, "expired")
    assert "expired on 2030-01-31" in late.warnings[0]


def test_an_unused_acceptance_is_reported():
    gate = reported({EMAIL: []}, acceptances=[EMAILS]).gate
    assert gate.passed and gate.warnings == [
        "The acceptance of kind email is unused. Remove it if the fault is fixed."
    ]
