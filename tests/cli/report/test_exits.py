"""Every exit shows everywhere: on the terminal, on the page, and in mitmweb."""

import json
import re

import pytest
from mitmproxy.io import read_flows_from_paths

from leaktap.fixtures.gateways import SOUND
from support.cli import gateway, leaktap
from support.reports import assert_adds_up
from support.sealing import needs_a_seal
from support.watched import started

LOGS = "open('leaky.log', 'a').write(raw + '\\n'); open('safe.log', 'a').write(masked + '\\n')"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@needs_a_seal
def test_a_leak_to_a_log(tmp_path):
    files = ("--json-out", "r.json", "--html", "r.html", "--save-flows", "r.flows")
    ran = leaktap("check", *started(LOGS), *files)
    assert "1 case: leaky.log; clean: safe.log" in ran.words and ", leaks in 1 case." in ran.words
    assert_adds_up(json.loads((tmp_path / "r.json").read_text()))
    page = (tmp_path / "r.html").read_text()
    assert 'class="mark bad" href="#cause-1"' in page and "reached the watched files" in page
    assert "safe.log" in page.partition('id="clean-places"')[2]
    (comment,) = (flow.comment for flow in read_flows_from_paths(["r.flows"]) if flow.marked)
    assert re.match(r"file LEAK, cause 1 leak-to-file: email in leaky.log .* client to gateway", comment)


def test_a_pack_is_found_by_the_id_of_any_of_its_cases(tmp_path):
    with gateway(SOUND) as flags:
        few = ("--kinds", "email,ssn", "--suite", "request", "--quick", "--settle-seconds", 0)
        leaktap("check", *flags, *few, "--json-out", "r.json", "--save-flows", "r.flows")
    comments = [flow.comment for flow in read_flows_from_paths(["r.flows"])]
    words = {word for comment in comments for word in comment.split()}
    assert any("| holds " in comment for comment in comments)
    assert json.loads((tmp_path / "r.json").read_text())["cases"].keys() <= words
