"""Each mistake gets its own message with the fix, exit code 2, and no traceback."""

import json
import os
import socket
import subprocess

import pytest
from aiohttp import web

from leaktap.cli.options.settings import Settings, Target
from support.cli import EXECUTABLE, free_port, leaktap, server

SELF = ["--target-base-url", "capture://self", "--capture-port", "0"]


def refused(*args):
    ran = leaktap("check", *args)
    assert ran.code == 2
    assert "Traceback" not in ran.words
    assert "leaktap itself failed" not in ran.words
    return ran.words


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("localhost:4000/v1", "must start with http://"),
        ("ftp://127.0.0.1/v1", "must start with http://"),
        ("http:///v1", "names no host"),
        ("http://127.0.0.1:99999/v1", "malformed host or port"),
        ("http://[::1/v1", "malformed host or port"),
        ("http://127.0.0.1/a b", "holds a space"),
        ("http://me:hunter2@127.0.0.1/v1", "user name or password"),
    ],
)
def test_a_malformed_url(url, cause):
    words = refused("--target-base-url", url)
    assert cause in words
    assert "hunter2" not in words


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--kinds", "emial"], "Did you mean email?"),
        (["--kinds", "aws", "--no-credentials"], "only credentials"),
        (["--suite", "replay"], "no suite called 'replay'"),
        (["--only", "request/chat/user/emale"], "Did you mean request/chat/user/email?"),
        (["--skip", "*"], "No case is left"),
        (["--target-header", "nonsense"], "NAME=VALUE"),
        (["--target-header", "X-A=b\r\nX-B: c"], "control character"),
        (["--target-api-key", "one\ntwo"], "line break"),
        (["--timeout-seconds", "nan"], "must be a number above 0"),
        (["--concurrency", "0"], "--concurrency"),
    ],
)
def test_a_bad_option(flags, cause):
    assert cause in refused(*SELF, *flags)


def test_no_gateway_named():
    assert "--target-base-url" in refused()


def test_an_unreachable_gateway(tmp_path):
    url = f"http://127.0.0.1:{free_port()}/v1"
    words = refused("--target-base-url", url, "--capture-port", 0, "--json-out", tmp_path / "r.json")
    assert "is unreachable" in words
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["verdict"] == "NOT MEASURED"
    assert set(report["entities"].values()) == {"not measured"}


def test_a_wrong_key_is_named_but_never_shown(tmp_path):
    async def handler(request):
        return web.Response(status=401, text=f"\x1b[2J[bold]Bad key: {request.headers['Authorization']}")

    with server(handler) as url:
        flags = ["--target-api-key", "open sesame", "--json-out", tmp_path / "r.json"]
        words = refused("--target-base-url", url, "--capture-port", 0, *flags)
    assert "--target-api-key" in words
    assert "\\x1b[2J[bold]Bad key" in words
    assert "sesame" not in words + (tmp_path / "r.json").read_text()


def test_a_misrouted_gateway_is_sent_one_harmless_request():
    bodies = []

    async def handler(request):
        bodies.append(await request.text())
        return web.json_response({"choices": [{"message": {"content": "hello"}, "finish_reason": "stop"}]})

    port = free_port()
    with server(handler) as url:
        words = refused("--target-base-url", url, "--capture-port", port)
    assert "not routed to the capture" in words
    assert f"http://127.0.0.1:{port}/v1" in words
    assert len(bodies) == 1


def test_a_busy_capture_port():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        words = refused("--target-base-url", "capture://self", "--capture-port", busy.getsockname()[1])
    assert "--capture-port" in words


@pytest.mark.parametrize(
    ("name", "cause"), [("missing/r.json", "folder does not exist"), (".", "is a folder")]
)
def test_an_unwritable_report_is_refused_before_any_request(tmp_path, name, cause):
    requests = []

    async def handler(request):
        requests.append(request)
        return web.Response()

    with server(handler) as url:
        assert cause in refused("--target-base-url", url, "--capture-port", 0, "--json-out", tmp_path / name)
    assert not requests
    assert not list(tmp_path.iterdir())


ONE = ["--only", "request/chat/user/email", "--settle-seconds", "0"]


@pytest.mark.parametrize("flags", [("--json-out", "--html"), ("--save-flows", "--html")])
def test_two_outputs_cannot_share_a_file(flags, tmp_path):
    words = refused(*SELF, *ONE, flags[0], tmp_path / "x", flags[1], tmp_path / "." / "x")
    assert f"{flags[0]} would replace" in words and f"{flags[1]} also writes" in words
    assert not list(tmp_path.iterdir())


def test_recalls_table_cannot_replace_its_flows(tmp_path):
    ran = leaktap("recall", *SELF, "--verify", "--output", tmp_path / "x", "--save-flows", tmp_path / "x")
    assert ran.code == 2 and "would replace" in ran.words


def test_a_dash_is_not_taken_for_a_files_name():
    assert "/dev/stdout" in refused(*SELF, *ONE, "--json-out", "-")


@pytest.mark.parametrize("words", [("check", *SELF, "--json-out"), ("rescore",), ("validate",)])
def test_a_name_that_is_too_long(words):
    ran = leaktap(*words, "x" * 300)
    assert ran.code == 2 and "itself failed" not in ran.words


def test_a_bad_date_is_refused_before_the_run(monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "abc")
    asked = []

    async def handler(request):
        asked.append(request)
        return web.Response()

    with server(handler) as url:
        assert "SOURCE_DATE_EPOCH" in refused("--target-base-url", url, "--capture-port", 0)
    assert not asked


@pytest.mark.parametrize("flag", ["--target-model", "--skip", "--seed"])
def test_an_argument_that_is_not_utf8_loses_no_report(flag, tmp_path):
    ran = leaktap("check", *SELF, *ONE, flag, os.fsdecode(b"m\xff"), "--json-out", tmp_path / "r.json")
    assert ran.code == 1 and "m\\\\udcff" in (tmp_path / "r.json").read_text()


def test_output_that_cannot_be_written_is_no_leak():
    command = [EXECUTABLE, "check", *SELF, "--only", "stream/chat/events", "--settle-seconds", "0"]
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        ran = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, timeout=60)
    assert (ran.returncode, ran.stderr) == (2, b"")


def test_globs_ignore_letter_case():
    assert leaktap("cases", "--skip", "Request/*").out == leaktap("cases", "--skip", "request").out


def test_any_option_may_lead_the_flat_form():
    assert "leaktap claim" in leaktap("--concurrency", 1, *SELF, "--nonsense").words


@pytest.mark.parametrize(
    ("url", "secret", "shown"),
    [
        ("https://a.example/s3cret", "s3cret", "https://a.example/***"),
        ("https://a.example/s3cret/v1", "s3cret", "https://a.example/***/v1"),
        ("https://a.example/key-a%2Bb%3D/v1", "a+b=", "https://a.example/key-***/v1"),
        ("https://a.example/ab/v1", "ab", "https://a.example/***/v1"),
        ("https://0123456789abcdef.example/v1", "0123456789abcdef", "https://***.example/v1"),
        ("http://127.0.0.1:4001/v1", "1", "http://127.0.0.1:4001/v1"),
        ("http://test.example", "test", "http://test.example"),
    ],
)
def test_a_secret_is_masked_in_a_url_and_the_rest_is_left(url, secret, shown):
    target = Target(url, key=secret)
    assert target.shown == Settings(target=target, capture_token=secret).without_token(url) == shown
