"""The page as text. `test_browser.py` has what needs a browser."""

import re

import pytest

from leaktap.cli.publish.reading import TYPES
from leaktap.cli.report.view import percent
from support.reports import COMMANDS, EVIDENCE, check, claim, leak, real, render, with_markup


@pytest.mark.parametrize("command", COMMANDS)
def test_markup_in_any_string_adds_no_element_or_attribute(command):
    report = real(command)
    page = render(with_markup(report, TYPES[report["schema"]]))
    assert "&lt;script&gt;" in page
    assert not re.search(r"<(script|img|link|iframe)|<[^>]* (src|style|on\w+)=\"|href=\"[^#]|url\(", page)
    assert (page.count("<h1"), page.count("</title>")) == (1, 1)


@pytest.mark.parametrize("evidence", EVIDENCE)
def test_the_heading_is_green_only_for_a_pass(evidence):
    report = claim(evidence)
    tone, heading = re.search(r'<h1 class="(\w+)">(.*)</h1>', render(report)).groups()
    assert (tone == "good", heading) == (report["passed"], report["outcome"].upper())


def test_invisible_characters_are_spelt_out():
    assert "a\\u202eb\\x00" in render(check(findings=[leak() | {"path": "a\u202eb\0"}]))


def test_a_huge_run_makes_a_small_page_that_says_what_it_left_out():
    report = check(findings=[leak()])
    report["causes"] *= 500
    report["notes"] = ["long " * 1000] * 500
    report["findings"] = [leak(f"case/{n}") | {"path": "p" * 999, "cause": n % 500} for n in range(4000)]
    page = render(report)
    assert len(page) < 250_000
    assert all(f"holds {what}" in page for what in ("460 more causes", "2 more findings", "460 more lines"))


def test_a_share_is_never_rounded_to_all_or_nothing():
    shares = (0, 0.0001, 0.125, 0.9999, 1, None)
    assert [percent(share) for share in shares] == ["0.0%", "0.1%", "12.5%", "99.9%", "100.0%", "n/a"]
