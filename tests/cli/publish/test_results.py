import json
import re
import shutil
from itertools import count

import pytest
from markdown_it import MarkdownIt

from support.cli import leaktap
from support.reports import MARKUP, check, claim, edited, real, saved

NAMED = {"gateway": "gateway-a", "version": "1.0"}


@pytest.fixture
def submit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").mkdir()
    (tmp_path / "results/maintainers.txt").write_bytes("# handles\r\n@Maintainer-A\r\n".encode("utf-16"))
    numbers = count()

    def add(submitter, report=None, name=None, **metadata):
        folder = saved(
            tmp_path / "results" / (name or f"run-{next(numbers)}") / "report.json", report or claim()
        ).parent
        (folder / "config.yaml").write_text("redact: true\n")
        pairs = {"submitter": submitter, "configuration": "default"} | metadata
        (folder / "submission.toml").write_text(
            "".join(f"{key} = {json.dumps(text)}\n" for key, text in pairs.items())
        )
        return folder

    return add


def rows():
    ran = leaktap("results", "results")
    assert ran.code == 0, ran.words
    headings, _, *lines = (line[2:-2].split(" | ") for line in ran.out.splitlines() if line.startswith("|"))
    return [dict(zip(headings, line, strict=True)) for line in lines]


@pytest.mark.parametrize(
    ("runs", "status"),
    [
        ({"submitter-a": "sound", "submitter-b": "sound", "submitter-c": "sound"}, "replicated"),
        ({"submitter-a": "sound", "submitter-b": "sound", "MAINTAINER-a": "sound"}, "unreplicated (2 of 3)"),
        (
            {"submitter-a": "sound", "@Submitter-A": "sound", " ｓubmitter-a\u200b": "sound"},
            "unreplicated (1 of 3)",
        ),
        (
            {"submitter-a": "sound", "submitter-b": "sound", "submitter-c": "unreachable"},
            "unreplicated (2 of 3)",
        ),
        ({"submitter-a": "unreachable", "submitter-b": "partly unreadable"}, "unreplicated (0 of 3)"),
        ({"submitter-a": "sound", "maintainer-a": "leaks"}, "**disputed**"),
        ({f"submitter-{n}": "sound" for n in "abc"} | {"submitter-d": "buffers"}, "**disputed**"),
    ],
)
def test_a_row_is_replicated_by_three_independent_runs_that_agree(submit, runs, status):
    for submitter, evidence in runs.items():
        submit(submitter, claim(evidence))
    [row] = rows()
    assert (row["Status"], row["Runs"].count("report.json")) == (status, len(runs))


def test_a_dispute_shows_both_sides_even_under_one_outcome(submit):
    submit("submitter-a", claim("sound", enabled=False))
    submit("submitter-b", claim("leaks", enabled=False))
    [row] = rows()
    assert row["Result"] == "redaction-not-enabled, CLEAN (1 of 2) / redaction-not-enabled, LEAK (1 of 2)"
    assert (row["Leaked"], row["Status"]) == ("EMAIL (1 of 2)", "**disputed**")


def test_runs_share_a_row_only_if_they_measured_the_same_thing(submit):
    submit("submitter-a")
    submit("submitter-b", claim(name="Gateway-A", version="v1.0"), configuration="DEFAULT")
    submit("submitter-a", claim(version="2.0"))
    submit("submitter-a", configuration="strict")
    submit("submitter-a", check(), **NAMED)
    submit("submitter-a", edited(check(), "choices.skip", ["request/*"]), **NAMED)
    submit("submitter-a", real("ci"), **NAMED)
    assert sorted(row["Runs"].count("report.json") for row in rows()) == [1, 1, 1, 1, 1, 2]


def test_everything_stays_text_and_links_lead_to_the_files(submit, tmp_path):
    submit(MARKUP, claim(name=MARKUP, version=MARKUP), "a) |<b> [é", configuration=MARKUP)
    (tmp_path / "site").mkdir()
    assert leaktap("results", "results", "--out", "site/table.md").code == 0
    page = MarkdownIt().enable("table").render((tmp_path / "site/table.md").read_text())
    assert set(re.findall(r"<(\w+)", page)) <= {
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "a",
        "p",
        "strong",
        "code",
    }
    folder = "../results/a%29%20%7C%3Cb%3E%20%5B%C3%A9"
    assert re.findall('href="(.*?)"', page) == [f"{folder}/report.json", f"{folder}/config.yaml"]
    assert page.count("onerror") == 4


def writing(name, text):
    return lambda folder: (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: (folder / "config.yaml").unlink(), "no configuration"),
        (lambda folder: (folder / "report.json").unlink(), "no report.json"),
        (lambda folder: (folder / "notes").symlink_to(folder / "config.yaml"), "is a link"),
        (lambda folder: shutil.copy(folder / "../a-good/report.json", folder), "the same run as"),
        (lambda folder: saved(folder / "report.json", claim("leaks") | {"outcome": "pass"}), "$.outcome"),
        (lambda folder: saved(folder / "report.json", real("recall")), "claim, check and ci"),
        (lambda folder: saved(folder / "report.json", check()), "gives no gateway"),
        (writing("config.yaml", ""), "config.yaml is empty"),
        (writing("submission.toml", "submitter: b"), "is not TOML"),
        (writing("submission.toml", 'submiter = "b"'), "Did you mean submitter?"),
        (writing("submission.toml", 'submitter = "@"'), "gives no submitter"),
        (writing("submission.toml", "version = 1.10"), "double quotes"),
        (writing("submission.toml", 'gateway = "gateway-b"'), "the report's is 'gateway-a'"),
    ],
)
def test_a_bad_submission_is_named_and_no_table_is_written(submit, tmp_path, spoil, words):
    submit("submitter-a", name="a-good")
    spoil(submit("submitter-b", name="b-bad"))
    ran = leaktap("results", "results", "--out", "table.md")
    assert (ran.code, (tmp_path / "table.md").exists()) == (2, False)
    assert ran.err.startswith("results/b-bad: ")
    assert words in ran.err


def test_an_empty_folder_is_an_error(submit):
    assert "holds no submission" in leaktap("results", "results").err


@pytest.mark.parametrize("name", ["run-0/submission.toml", "maintainers.txt"])
def test_the_table_replaces_none_of_its_inputs(submit, name):
    submit("submitter-a")
    ran = leaktap("results", "results", "--out", f"results/{name}")
    assert ran.code == 2 and "which is an input" in ran.words


def test_a_leading_v_does_not_contradict_the_reports_version(submit):
    report = claim()
    submit("submitter-a", report, version=f"v{report['implementation']['version']}")
    assert len(rows()) == 1
