"""Two ways to a green build with the real LiteLLM: the manual's guardrail, and accepting what is left."""

import json
import tomllib
from pathlib import Path

import pytest
from gateways import mock
from gateways.launch import running

from support.cli import free_port, leaktap

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]


def test_the_example_is_clean_and_streams(tmp_path):
    port, path = free_port(), tmp_path / "report.json"
    with running("litellm-example", f"http://127.0.0.1:{port}/v1") as gateway:
        ran = leaktap(
            "check", *gateway.flags, "--capture-port", port, "--duty", "anonymize", "--json-out", path
        )
    report = json.loads(path.read_text())
    assert (ran.code, report["verdict"], report["counts"]["blocked"]) == (0, "CLEAN", 0), ran.out
    assert report["stream"]["held_back_characters"] < report["stream"]["characters"] / 4


def test_its_first_token_arrives_before_the_providers_last():
    pieces = ("You can ", "write to jane.d", "oe@exam", "ple.com today.")
    with mock.provider() as provider, running("litellm-example", provider.url) as gateway:
        provider.script(deltas=[{"content": piece} for piece in pieces], held=True)
        texts = mock.texts(mock.post(gateway, stream=True))
        first = next(texts)
        assert not provider.finished.is_set()
        provider.may_finish.set()
        assert first + "".join(texts) == "You can write to [REDACTED] today."


def test_init_check_and_accept_lead_to_a_passing_ci(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    port = free_port()
    with running("litellm-stock", f"http://127.0.0.1:{port}/v1") as gateway:
        monkeypatch.setenv("CONFORMANCE_TARGET_API_KEY", gateway.key)
        target = ("--target-base-url", gateway.base_url, "--target-model", gateway.model)
        assert leaktap("init", *target, "--capture-port", port).code == 0
        settings = tomllib.loads(read("leaktap.toml"))
        assert ("slack" in settings["kinds"], settings["duty"]) == (True, "anonymize")
        assert leaktap("check", "--json-out", "report.json").code == 1
        for number, _ in enumerate(json.loads(read("report.json"))["causes"], 1):
            assert leaktap("accept", "report.json", "--cause", number, "--reason", "Known.").code == 0
        ran = leaktap("ci")
    assert (ran.code, json.loads(read("pii-check/current.json"))["verdict"]) == (0, "LEAK"), ran.out
    assert "unused" not in ran.words


def read(name):
    return Path(name).read_text()
