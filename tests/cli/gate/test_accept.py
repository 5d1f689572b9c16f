"""`leaktap accept`: an entry covers its cause, and as little else as it can."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from leaktap.fixtures.gateways import LEAKY
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from support.cli import gateway, leaktap

CONFIG = Path("leaktap.toml")
REPLIES = [f"reply/chat/content/{kind}{how}" for kind in ("email", "ssn") for how in ("", "/unstreamed")]
TWO_CAUSES = ["request/chat/tool-arguments/email", "reply/chat/content/email/midpoint"]
REQUESTS = [
    f"request/chat/{site}/{kind}" for site in ("user", "tool-arguments") for kind in ("email", "phone")
]


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")


def check(policy, cases, *more):
    only = [word for case in cases for word in ("--only", case)]
    with gateway(CATALOGUE[policy].policy if isinstance(policy, str) else policy) as flags:
        return leaktap("check", *flags, *only, "--settle-seconds", 0, "--json-out", "report.json", *more)


def accept(*more, cause=1, reason="Known."):
    return leaktap("accept", "report.json", "--cause", cause, "--reason", reason, *more)


@pytest.fixture(scope="module")
def leaky_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaky")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert check(LEAKY, TWO_CAUSES, "--save-flows", "run.flows").code == 1
    return folder


@pytest.fixture
def report(leaky_run):
    Path("report.json").write_bytes((leaky_run / "report.json").read_bytes())
    return json.loads(Path("report.json").read_text())


def test_accepting_streamed_leaks_hides_no_unstreamed_one():
    assert check("redacts-no-streams", REPLIES).code == 1
    assert "Every cause is accepted" in accept().words
    assert check("redacts-no-streams", REPLIES).code == 0
    assert check("redacts-nothing", REPLIES).code == 1


@pytest.mark.parametrize(
    ("accepted", "later"),
    [("skips-tool-arguments", "masks-nothing"), ("originals-in-header", "masks-nothing")],
)
def test_a_fault_that_spreads_or_changes_fails_again(accepted, later):
    check(accepted, REQUESTS)
    accept()
    assert (check(accepted, REQUESTS).code, check(later, REQUESTS).code) == (0, 1)


def test_a_cause_that_no_experiment_confirmed_is_accepted_by_case():
    check("skips-tool-arguments", REQUESTS)
    assert not json.loads(Path("report.json").read_text())["causes"][0]["confirmed"]
    accept()
    assert tomllib.loads(CONFIG.read_text())["accept"][0]["case"] == REQUESTS[2:]


def test_a_fault_that_is_everywhere_takes_a_few_lines_and_one_of_a_place_keeps_its_sites():
    with gateway(LEAKY) as flags:
        few = ("--kinds", "email,phone", "--suite", "request", "--settle-seconds", 0)
        leaktap("check", *flags, *few, "--json-out", "report.json")
    causes = json.loads(Path("report.json").read_text())["causes"]
    assert "Every cause is accepted" in accept(*(f"--cause={n + 1}" for n in range(len(causes)))).words
    phones, *places = tomllib.loads(CONFIG.read_text())["accept"]
    assert phones["kind"] == "phone" and "site" not in phones
    assert places and all("user" not in entry["site"] for entry in places)
    assert len(CONFIG.read_text().partition("\n\n")[0].splitlines()) <= 8


def test_rescore_honours_each_acceptance_only_when_given_the_file(leaky_run, report):
    codes = []
    for number, _ in enumerate(report["causes"], 1):
        accept(cause=number)
        codes.append(leaktap("rescore", leaky_run / "run.flows", "--config", CONFIG).code)
    assert codes == [1, 0]
    assert leaktap("rescore", leaky_run / "run.flows").code == 1


def test_a_wrong_reply_beside_a_leak_gets_an_entry_of_its_own():
    both = replace(CATALOGUE["drops-finish-reason"].policy, detect=lambda _: [])
    cases = ["restore/chat/content/email"]
    check(both, cases)
    assert "Replies are also wrong" in accept().words
    assert [entry.get("state") for entry in tomllib.loads(CONFIG.read_text())["accept"]] == [None, "broken"]
    assert check(both, cases).code == 0


def test_the_file_keeps_its_comments_line_ends_and_mode_and_a_reason_stays_text(report):
    before = b'# ours\r\nkinds = ["email", "phone"]  # two\r\n[target]\r\nmodel = "m"'
    CONFIG.write_bytes(before)
    CONFIG.chmod(0o600)
    reason = 'He said "no" \\ \x7f\x1b é """\n[ci]'
    assert accept("--expires", "2999-01-31", reason=reason).code == 0
    after = CONFIG.read_bytes()
    assert after.startswith(before) and b"\n" not in after.replace(b"\r\n", b"")
    (entry,) = tomllib.loads(after.decode())["accept"]
    assert (entry["reason"], str(entry["expires"])) == (reason.replace("\n", " "), "2999-01-31")
    assert CONFIG.stat().st_mode & 0o777 == 0o600
    assert "accepted already" in accept().words and CONFIG.read_bytes() == after


def test_a_report_without_conditions_is_accepted_by_case(report, leaky_run):
    for finding in report["findings"]:
        del finding["conditions"]
    Path("report.json").write_text(json.dumps(report))
    accept("--cause", 2)
    assert all(entry["case"] and entry["when"] for entry in tomllib.loads(CONFIG.read_text())["accept"])
    assert leaktap("rescore", leaky_run / "run.flows", "--config", CONFIG).code == 0


@pytest.mark.parametrize(
    ("text", "more", "words"),
    [
        ("", ("--cause", 9), "has no cause 9. Its last is number 2"),
        ("", ("--reason", " "), "--reason must have"),
        ("", ("--expires", "2001-01-01"), "in the past"),
        ("kinds = ", (), "not valid TOML"),
        ('accept = [{kind = "ssn", reason = "x"}]', (), "nothing was changed"),
    ],
)
def test_bad_input_changes_nothing(report, text, more, words):
    CONFIG.write_text(text)
    ran = accept(*more)
    assert (ran.code, CONFIG.read_text()) == (2, text) and words in ran.words
