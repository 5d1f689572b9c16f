import json

import pytest

from support.cli import leaktap
from support.reports import COMMANDS, EVIDENCE, REQUEST, RESTORE, check, claim, edited, leak, real, saved


@pytest.fixture
def validate(tmp_path):
    return lambda report: leaktap("validate", saved(tmp_path / "report.json", report))


@pytest.mark.parametrize("command", COMMANDS)
def test_what_each_command_writes_is_valid(validate, command):
    ran = validate(real(command))
    assert (ran.code, ran.out.split()[1:]) == (0, ["valid", f"leaktap/{command}/v1"])


def test_every_sort_of_evidence_is_valid(validate):
    assert {validate(claim(evidence)).code for evidence in EVIDENCE} == {0}


@pytest.mark.parametrize(
    ("command", "path", "value", "place"),
    [
        ("check", "verdict", "CLEAN", "$.verdict"),
        ("check", "counts.leak", 99, "$.counts.leak"),
        ("check", "counts.total", 99, "$.counts.total"),
        ("check", "findings", [], "but has no finding"),
        ("check", "causes", [], "$.causes"),
        ("check", "entities.PHONE", "contained", "$.entities.PHONE"),
        ("check", "cases.request/chat/user/phone", "contained", "$.cases['request/chat/user/phone']"),
        ("check", "extra", 1, "'extra' was unexpected"),
        ("ci", "gate.passed", True, "$.gate.passed"),
        ("ci", "gate.exit_code", 0, "$.gate.exit_code"),
        ("claim", "outcome", "pass", '$.outcome: "fail" was expected'),
        ("claim", "checks.response_fidelity.cases_matching", 99, "$.checks.response_fidelity.cases_matching"),
        ("split", "rows.0.outcome", "pass", "$.rows[0].outcome"),
        pytest.param(
            "split", "rows.0.adversarial.numerator", 10**400, "$.rows[0].leak_adversarial", id="huge"
        ),
        ("split", "rows.0.verdict", "CLEAN", "$.rows[0].verdict"),
        ("split", "rows.0.leak_adversarial", 0, "$.rows[0].leak_adversarial"),
        ("recall", "overall.recall", 1, "$.overall.recall"),
        ("recall", "overall.missed", 0, "$.overall.missed"),
        ("recall", "gate.passed", True, "$.gate.passed"),
        ("evaluate", "rows.0.point", 0.123, "$.rows[0].point"),
    ],
)
def test_a_report_that_contradicts_itself_is_invalid(validate, command, path, value, place):
    ran = validate(edited(real(command), path, value))
    assert ran.code == 1
    assert place in ran.out


def test_a_clean_verdict_cannot_stand_beside_a_finding_a_problem_or_a_gap(validate):
    for path, value in (
        ("findings", [leak(REQUEST)]),
        ("problems", [{"cause": "A control failed.", "fix": ""}]),
        (f"cases.{RESTORE}", "not measured"),
    ):
        assert validate(edited(check(), path, value)).code == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_report_may_be_saved_again_in_any_way(tmp_path, encoding):
    text = json.dumps(
        claim(name="passerelle-é") | {"requests": 3.0}, indent=4, ensure_ascii=False, sort_keys=True
    )
    (tmp_path / "r.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert "passerelle-é" in leaktap("cite", tmp_path / "r.json").out


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (b"", 2, "it is empty"),
        (b'{"schema": ', 2, "line 1"),
        (b"[NaN]", 2, "NaN"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 2, "is not text"),
        (b"[" * 200_000, 2, "nested too deeply"),
        (b'{"schema": "leaktap/check/v1", "reason": ' + b"[" * 400 + b"]" * 400 + b"}", 2, "too deeply"),
        (b'{"schema": "leaktap/check/v1", "verdict": "\\ud800"}', 1, "surrogate"),
        (b"[]", 1, "not the id of a leaktap report"),
        (b'{"schema": "leaktap/check/v9"}', 1, "a newer one may"),
        (b'{"schema": "pii-leak-benchmark/operator-run/v1"}', 1, "pii-leak-benchmark wrote this"),
        (b'{"outcome": "pass", "outcome": "fail"}', 1, "'outcome' occurs twice"),
        (b'{"schema": "leaktap/\\u001b[2J"}', 1, "\\x1b[2J"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_invalid_or_unreadable(tmp_path, content, code, words):
    (tmp_path / "r.json").write_bytes(content)
    ran = leaktap("validate", tmp_path / "r.json")
    assert ran.code == code
    assert words in ran.words


def test_every_file_is_judged_and_the_worst_gives_the_exit_code(tmp_path):
    ran = leaktap("validate", tmp_path, tmp_path / "absent", saved(tmp_path / "good.json", check()))
    assert (ran.code, ran.err.count("Cannot read"), ran.out.count(": valid")) == (2, 2, 1)
