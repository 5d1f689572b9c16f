"""`summary.md` and `junit.xml`, as their readers parse them."""

from html import unescape
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from leaktap.cli.options.acceptance import Acceptance
from leaktap.cli.report import junit, markdown
from leaktap.cli.report.gate import ci_view
from leaktap.spec.observation import Problem
from leaktap.spec.verdict import State
from support.ci import BROKEN, EMAIL, PHONE, leak, reported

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
