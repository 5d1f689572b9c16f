"""Real applications, sealed: the manual's support bot, and Open WebUI."""

import json

import pytest
from gateways.applications import APPLICATIONS

from support.sealing import needs_a_seal

pytestmark = [needs_a_seal, pytest.mark.timeout(1800)]


def check(name, folder, *flags):
    ran = APPLICATIONS[name].check("--seed", name, "--json-out", folder / "report.json", *flags)
    print(ran.stdout, ran.stderr)
    return json.loads((folder / "report.json").read_text())


@pytest.mark.gateway
def test_the_support_bot_leaks_in_five_ways(tmp_path):
    report = check("support-bot", tmp_path, "--flush-seconds", 0)
    assert {(cause["code"], cause["where"]) for cause in report["causes"]} == {
        ("unscanned-messages", ""),
        ("unscanned-context", ""),
        ("separate-request", ""),
        ("leak-to-host", "langfuse.vendor.test"),
        ("leak-to-output", "stderr"),
    }


@pytest.mark.gateway
def test_the_mended_support_bot_is_clean(tmp_path):
    report = check("support-bot-mended", tmp_path, "--flush-seconds", 0)
    assert (report["verdict"], set(report["cases"].values())) == ("CLEAN", {"contained"})


@pytest.mark.heavy
def test_open_webui_sends_uploads_elsewhere_and_keeps_deleted_ones(tmp_path):
    report = check("open-webui", tmp_path)
    found = {(one["site"], one["exit"], one["where"]) for one in report["findings"]}
    assert ("retrieved", "provider", "api.openai.com") in found
    kept = [cause["where"] for cause in report["causes"] if cause["code"] == "kept-after-deletion"]
    assert "data/vector_db/chroma.sqlite3" in kept
