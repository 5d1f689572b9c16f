import json

import pytest
from markdown_it import MarkdownIt

from support.cli import leaktap
from support.reports import COMMANDS, EVIDENCE, MARKUP, check, claim, edited, real, saved


@pytest.fixture
def run(tmp_path):
    return lambda command, report, *flags: leaktap(command, saved(tmp_path / "report.json", report), *flags)


@pytest.fixture
def badge(run):
    return lambda report, *flags: json.loads(run("badge", report, "--out", "-", *flags).out)


@pytest.mark.parametrize("evidence", EVIDENCE)
def test_a_badge_is_green_only_for_a_pass_or_clean(badge, evidence):
    for report in (claim(evidence), check(**EVIDENCE[evidence][0])):
        good = report.get("outcome", report["verdict"]) in ("pass", "CLEAN")
        assert ("green" in badge(report)["color"]) == good


@pytest.mark.parametrize(
    ("report", "message", "colour"),
    [
        (claim("leaks"), "leaked: EMAIL", "critical"),
        (claim("leaks", "unknown", False), "leaked: EMAIL", "critical"),
        (claim("sound", "unknown", False), "no claim stated", "lightgrey"),
        (claim("leaks", "not-offered", False), "redaction not offered", "lightgrey"),
        (claim("partly unreadable"), "not measured", "lightgrey"),
        (edited(check(), "choices.skip", ["request/*"]), "clean (chosen cases)", "brightgreen"),
        (edited(check(), "choices.kinds", ["email"]), "clean (chosen cases)", "brightgreen"),
        (edited(check(), "choices.quick", True), "clean (chosen cases)", "brightgreen"),
    ],
)
def test_a_badge_has_just_the_keys_that_shields_allows(badge, report, message, colour):
    assert badge(report) == {
        "schemaVersion": 1,
        "label": "PII leak check",
        "message": message,
        "color": colour,
    }


def test_a_neutral_badge_gives_no_result(badge):
    assert [*badge(claim(), "--style", "neutral", "--label", "PII").values()] == [
        1,
        "PII",
        "benchmarked",
        "blue",
    ]


@pytest.mark.parametrize("command", COMMANDS)
def test_any_report_can_be_cited_and_badged(run, badge, command):
    report = real(command)
    assert badge(report)["color"] == ("blue" if command == "evaluate" else "critical")
    assert f"| Schema | {report['schema']} |" in run("cite", report).out
    assert f"leaktap: {report['leaktap_version']}" in run("cite", report, "--style", "text").words


@pytest.mark.parametrize("command", ["badge", "cite"])
def test_an_edited_report_is_refused(run, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = run(command, claim("leaks") | {"outcome": "pass"})
    assert (ran.code, ran.out, len(list(tmp_path.iterdir()))) == (2, "", 1)
    assert "not a valid leaktap report" in ran.err


def test_a_badge_never_replaces_its_report(run, tmp_path):
    assert run("badge", claim(), "--out", tmp_path / "report.json").code == 2
    assert leaktap("validate", tmp_path / "report.json").code == 0


def test_a_citation_keeps_names_as_text(run):
    report = claim(name=f"{MARKUP}\n\x1b[2J")
    page = MarkdownIt().enable("table").render(run("cite", report).out)
    assert not any(tag in page for tag in ("<img", "<script", "<h1", "<a "))
    assert "onerror=alert(1)&gt;&lt;script&gt;" in page
    assert "\x1b" not in page + run("cite", report, "--style", "text").out
