"""`summary.md` and `junit.xml`, as their readers parse them."""

import json
from html import unescape
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from leaktap.cli.gate.baseline import Baseline
from leaktap.cli.options.acceptance import Acceptance
from leaktap.cli.report import html, junit, markdown
from leaktap.cli.report.gate import ci_view
from leaktap.cli.report.sarif import write_sarif
from leaktap.cli.report.terminal import as_text
from leaktap.spec.observation import Problem
from leaktap.spec.reports.check import Block
from leaktap.spec.verdict import ExitName, State
from support.ci import BROKEN, EMAIL, PHONE, checked, leak, reported

MARKUP = "<img src=x> | `a` ``` **b** _c_ [d](http://e.example/f) @team &amp; \\\n# g \x00\x1b\uffff ]]>"
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def with_words(words):
    accepted = Acceptance(selectors={"kind": ("email",)}, reason=words)
    cases = {EMAIL: [leak()], PHONE: [leak(channel="header")]}
    return reported(cases, [Problem(words, words)], words, acceptances=[accepted], version=words)


def summary(words):
    return markdown.render(ci_view(with_words(words)))


def tags(text):
    tokens = [part for token in GITHUB.parse(text) for part in (token, *(token.children or ()))]
    return [token.type for token in tokens if token.type not in ("text", "code_inline")]


def test_other_peoples_words_add_no_markup_to_the_summary():
    assert tags(summary(MARKUP)) == tags(summary("plain"))


@pytest.mark.parametrize("words", ["a_b *c* <d> [e] \\ &lt; #1 $x$ ~~y~~", "__init__", "a|b"])
def test_escaped_text_reads_as_it_was_written(words):
    assert unescape(GITHUB.renderInline(markdown.text(words))) == words


def test_links_and_mentions_are_inert():
    assert markdown.text("see http://a.example/b, @team") == "see `http://a.example/b`, `@team`"


def test_junit_stays_well_formed():
    root = ElementTree.fromstring(junit.render(with_words(MARKUP)).encode())
    assert root.find(f".//*[@name='{PHONE}']/failure").get("message").startswith("<img src=x> |")


def test_junit_is_red_only_where_the_gate_is():
    cases = {
        EMAIL: [leak()],
        PHONE: [],
        "restore/chat/phone": [BROKEN],
        "reply/chat/phone": [State.NOT_APPLICABLE],
        "stream/chat/phone": [State.NOT_MEASURED],
    }
    accepted = Acceptance(selectors={"kind": ("email",)}, reason="Known.")
    root = ElementTree.fromstring(junit.render(reported(cases, acceptances=[accepted])).encode())
    outcomes = {test.get("name"): "".join(child.tag for child in test) for test in root.iter("testcase")}
    assert outcomes == dict(
        zip(["gate", *cases], ["error", "skipped", "", "failure", "skipped", "error"], strict=True)
    )
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["6", "1", "2"]
    assert sum(int(suite.get("skipped")) for suite in root) == 2
    assert root.attrib.keys() <= {"name", "time", "tests", "failures", "errors"}, "Jenkins allows no others"
    assert all(each.get("message") in each.text for each in root.findall(".//testcase/*")), "GitLab needs it"


def test_sarif_leaves_accepted_causes_out_and_tells_destinations_apart(tmp_path):
    logs = [leak() | {"exit": ExitName.FILE, "where": name} for name in ("a.log", "b.log", "c.log")]
    report = checked({EMAIL: logs}).report
    write_sarif(tmp_path / "out.sarif", report, [one.where == "a.log" for one in report.findings], None)
    (run,) = json.loads((tmp_path / "out.sarif").read_text())["runs"]
    assert len(run["tool"]["driver"]["rules"]) == 1 and "a.log" not in str(run["results"])
    assert len({str(result["partialFingerprints"]) for result in run["results"]}) == 2


def test_every_format_shows_a_newly_broken_reply_and_where_a_gateway_blocks():
    report = reported({EMAIL: [leak()]}, baseline=Baseline(cases={EMAIL: "leak"}), fail_severity="high")
    report.also_broken = [replace(report.findings[0], tier=None, detail="the stream never ends")]
    report.comparison.newly_broken = [EMAIL]
    place = {"direction": "request", "route": "chat", "site": "tool-result", "phrase": "tool results"}
    report.blocks = [Block(**place, blocked=3, tried=4)]
    for text in (markdown.render(ci_view(report)), html.render(ci_view(report))):
        assert all(words in text for words in ("the stream never ends", "high severity or worse"))
    for text in (as_text(ci_view(report)), html.render(ci_view(report)), junit.render(report)):
        assert "values in tool results" in text
