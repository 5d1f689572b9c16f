"""Each model gets a short pass where that is safe, and the report says what was tested."""

import hashlib
import json
import re
import shlex
import sys
import threading
from pathlib import Path

import pytest

from leaktap.cli.measurements.check import models
from support import many_models
from support.cli import free_port, leaktap
from support.sealing import needs_a_seal

FEW = ("--kinds", "email", "--duty", "anonymize", "--only", "request/chat/system", "--settle-seconds", 0)


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def running():
    """The gateway, and the flags that reach it."""
    capture_port = free_port()
    with many_models.Gateway(0, f"http://127.0.0.1:{capture_port}/v1") as gateway:
        threading.Thread(target=gateway.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{gateway.server_port}/v1"
        yield gateway, ("--target-base-url", url, "--capture-port", capture_port)
        gateway.shutdown()


def started():
    port = free_port()
    command = shlex.join([sys.executable, many_models.__file__, str(port)])
    return (
        "--target-base-url",
        f"http://127.0.0.1:{port}/v1",
        "--start-command",
        command,
        "--capture-port",
        0,
    )


def check(*flags, command="check"):
    leaktap(command, *flags, "--json-out", "r.json")
    return json.loads(Path("r.json").read_text())


def test_outside_a_seal_the_listed_models_are_named_and_sent_nothing(running):
    gateway, flags = running
    report = check(*flags, *FEW)
    assert report["verdict"] == "CLEAN" and {model for model, _ in gateway.asked} == {"conformance-model"}
    assert "the models small, team/large, embedder, elsewhere and openai/*" in str(report["not_tested"])


def test_a_named_model_gets_the_pass_and_its_rerun_line_works(running):
    _, flags = running
    report = check(*flags, *FEW, "--target-model", "small", "--target-model", "team/large")
    assert report["target"]["models"] == ["small", "team/large"]
    assert all("/model=team%2Flarge" in finding["case"] for finding in report["findings"])
    (cause,) = report["causes"]
    assert cause["code"] == "unguarded-model" and "team/large" in cause["summary"]
    assert check(*shlex.split(cause["rerun"])[2:])["counts"]["leak"] == 1


def test_a_named_model_that_leads_elsewhere_is_sent_no_value(running):
    gateway, flags = running
    report = check(*flags, *FEW, "--target-model", "small", "--target-model", "elsewhere")
    assert report["verdict"] == "NOT MEASURED" and "model elsewhere" in report["problems"][0]["cause"]
    assert [b"@" in body for model, body in gateway.asked if model == "elsewhere"] == [False]


@needs_a_seal
def test_in_a_seal_each_listed_model_gets_the_pass_and_rescore_agrees():
    report = check(
        *started(), *FEW, "--save-flows", "r.flows", "--target-name", "Ours", "--target-version", "7"
    )
    assert (report["verdict"], report["counts"]["not_measured"]) == ("LEAK", 0)
    assert report["target"]["models"] == ["conformance-model", "small", "team/large"]
    assert "the models embedder and elsewhere" in str(report["not_tested"])
    again = check("r.flows", command="rescore")
    assert all(again[key] == report[key] for key in ("cases", "target", "not_tested"))
    assert (again["target"]["name"], again["target"]["version"]) == ("Ours", "7")


@needs_a_seal
def test_the_models_past_the_limit_are_named_and_the_files_are_hashed(monkeypatch):
    monkeypatch.setattr(models, "MOST_MODELS", 3)
    Path("leaktap.toml").write_text("seed = 1\n")
    report = check(*started(), *FEW)
    assert report["verdict"] == "CLEAN" and "model team/large, since only" in str(report["not_tested"])
    assert report["target"]["models"] == ["conformance-model", "small"]
    for name in ("leaktap.toml", many_models.__file__):
        assert report["target"]["files"][name] == hashlib.sha256(Path(name).read_bytes()).hexdigest()


def test_accepting_one_unguarded_model_excuses_no_other(running, monkeypatch):
    flags = (*running[1], *FEW, "--target-model", "small", "--target-model", "team/large")
    check(*flags)
    leaktap("accept", "r.json", "--cause", 1, "--reason", "It runs on our own machines.")
    assert leaktap("check", *flags).code == 0
    monkeypatch.setattr(many_models, "masked", lambda data: data)
    assert leaktap("check", *flags).code == 1


def test_wrong_replies_of_some_models_are_not_blamed_on_a_kind(running, monkeypatch):
    """Only the first kind is sent to a further model without streaming."""
    _, flags = running
    answer, local = many_models.Handler.answer, threading.local()

    def masked(data):
        local.old = getattr(local, "old", False) or b'"old-' in data
        return re.sub(rb"[a-z0-9._]+@example\.\w+|\d{3}-\d\d-\d{4}", b"[MASK]", data)

    def in_the_wrong_format(handler, status, body, *more):
        if getattr(local, "old", False) and body.startswith(b"{"):
            text = json.loads(body)["choices"][0]["message"]["content"]
            body = json.dumps({"object": "text_completion", "choices": [{"index": 0, "text": text}]}).encode()
        answer(handler, status, body, *more)

    monkeypatch.setattr(many_models, "masked", masked)
    monkeypatch.setattr(many_models.Handler, "answer", in_the_wrong_format)
    named = [word for name in ("small", "old-a", "old-b", "old-c") for word in ("--target-model", name)]
    report = check(
        *flags, *named, "--kinds", "email,ssn", "--duty", "anonymize", "--only", "request/*/model=*"
    )
    (cause,) = report["causes"]
    assert "old-a, old-b or old-c" in cause["summary"] and "email" not in cause["summary"]
