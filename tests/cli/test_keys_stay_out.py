"""No key reaches the terminal or a file, whatever a gateway repeats."""

import json

import pytest
from aiohttp import web

from leaktap.fixtures.gateways import Policy
from support.cli import free_port, gateway, leaktap, server

KEY, TOKEN, IN_URL = "open/sesame/please", "header-token-words", "query-words"
THEIRS = "?key=AIzaTheirOwn api_key=hf_theirown aws_secret_access_key=their/own"
FLAGS = ("--target-api-key", KEY, "--target-header", f"X-Tenant=Bearer {TOKEN}", "--settle-seconds", "0")


def assert_keyless(ran, folder):
    written = "".join(path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file())
    assert written and "***" in ran.words
    for part in ("sesame", TOKEN, IN_URL, "theirown", "their/own"):
        assert part not in (ran.words + written).lower()


@pytest.mark.parametrize("command", ["check", "ci", "recall", "evaluate"])
def test_an_error_that_quotes_keys(command, tmp_path):
    async def refuse(request):
        said = json.dumps({"error": f"{KEY} {TOKEN} {IN_URL} {THEIRS}"}).replace("/", "\\/")
        return web.Response(status=401, text=said)

    more = {"ci": ("--out", tmp_path / "out"), "recall": ("--count", "1", "--kinds", "email")}.get(
        command, ()
    )
    with server(refuse) as url:
        target = ("--target-base-url", f"{url}?t={IN_URL}", "--capture-port", free_port())
        ran = leaktap(command, *target, *FLAGS, *more, "--json-out", tmp_path / "r.json")
    assert_keyless(ran, tmp_path)


@pytest.mark.parametrize("said", [KEY, TOKEN, THEIRS])
def test_a_reply_that_quotes_keys(said, tmp_path):
    with gateway(Policy(rewrite=lambda call, field, text: said)) as target:
        only = ("--only", "restore/chat/content/email*", "-v")
        ran = leaktap("check", *target, *FLAGS, *only, "--html", tmp_path / "r.html")
    assert "the client saw" in ran.words
    assert_keyless(ran, tmp_path)
