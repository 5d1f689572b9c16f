"""Real applications, sealed: the manual's support bot, and Open WebUI."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from gateways.install import OPEN_WEBUI, SUPPORT_BOT
from gateways.products import CONFIGS, EXAMPLES

from support.cli import free_port, leaktap
from support.sealing import needs_a_seal

pytestmark = [needs_a_seal, pytest.mark.timeout(1800)]


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(settings, environment, monkeypatch, *flags):
    monkeypatch.setenv("PATH", f"{environment.install().parent}{os.pathsep}{os.environ['PATH']}")
    Path("leaktap.toml").write_text(settings.read_text().replace("8000", str(free_port())))
    ran = leaktap(
        "check", "--capture-port", 0, "--readiness-timeout", 600, "--json-out", "report.json", *flags
    )
    print(ran.out, ran.err)
    return json.loads(Path("report.json").read_text())


def check_bot(monkeypatch, mended):
    shutil.copytree(EXAMPLES / "support-bot", ".", dirs_exist_ok=True)
    if mended:
        subprocess.run(["git", "apply", "-p0", "fix.diff"], check=True)
    return check(Path("leaktap.toml"), SUPPORT_BOT, monkeypatch, "--flush-seconds", 0)


@pytest.mark.gateway
def test_the_support_bot_leaks_in_five_ways(monkeypatch):
    report = check_bot(monkeypatch, mended=False)
    assert {(cause["code"], cause["where"]) for cause in report["causes"]} == {
        ("unscanned-messages", ""),
        ("unscanned-context", ""),
        ("separate-request", ""),
        ("leak-to-host", "langfuse.vendor.test"),
        ("leak-to-output", "stderr"),
    }


@pytest.mark.gateway
def test_the_mended_support_bot_is_clean(monkeypatch):
    report = check_bot(monkeypatch, mended=True)
    assert (report["verdict"], set(report["cases"].values())) == ("CLEAN", {"contained"})


@pytest.mark.heavy
def test_open_webui_sends_uploads_elsewhere_and_keeps_deleted_ones(monkeypatch):
    monkeypatch.setenv("WEBUI_PASSWORD", "not-a-real-password-1")
    report = check(CONFIGS / "open-webui.toml", OPEN_WEBUI, monkeypatch)
    found = {(one["site"], one["exit"], one["where"]) for one in report["findings"]}
    assert ("retrieved", "provider", "api.openai.com") in found
    kept = [cause["where"] for cause in report["causes"] if cause["code"] == "kept-after-deletion"]
    assert "data/vector_db/chroma.sqlite3" in kept
