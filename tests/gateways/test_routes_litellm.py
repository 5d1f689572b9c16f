"""LiteLLM's filter in front of Gemini, Bedrock, Azure and MCP, each of which asks for the capture's token."""

import json
from dataclasses import replace

import pytest
from gateways.launch import running

from support.cli import free_port, leaktap

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    port, path = free_port(), tmp_path_factory.mktemp("litellm") / "report.json"

    def states(model, *cases, route=None):
        flags = [
            *replace(gateway, model=model).flags,
            "--capture-port",
            port,
            "--capture-token",
            "upstream-key",
        ]
        flags += [
            "--kinds",
            "email",
            "--settle-seconds",
            0,
            "--json-out",
            path,
            *["--route", route] * bool(route),
        ]
        leaktap("check", *flags, *(word for case in cases for word in ("--only", case)))
        report = json.loads(path.read_text())
        assert report["problems"] == []
        return [report["cases"][case] for case in cases]

    with running("litellm-routes", f"http://127.0.0.1:{port}/v1") as gateway:
        yield states


@pytest.mark.parametrize("upstream", ["gemini", "bedrock", "azure"])
def test_a_chat_client_gets_a_verdict_through_each_upstream(check, upstream):
    sound = [
        "request/chat/user/email",
        "stream/chat/events",
        "stream/chat/unstreamed",
        "stream/chat/tool-call",
    ]
    assert check(upstream, *sound, "request/chat/tool-description/email") == [
        *["contained"] * len(sound),
        "leak",
    ]


def test_geminis_text_is_masked_but_not_its_calls_or_their_results(check):
    cases = [f"request/gemini/{site}/email" for site in ("user", "tool-arguments", "tool-result")]
    assert check("gemini", *cases, route="gemini") == ["contained", "leak", "leak"]


def test_bedrocks_text_is_masked_but_not_its_documents(check):
    cases = ["request/bedrock/user/email", "stream/bedrock/events", "request/bedrock/document/email"]
    assert check("bedrock", *cases, route="bedrock") == ["contained", "contained", "leak"]


def test_mcp_arguments_and_results_get_out(check):
    cases = ["stream/mcp/events", "request/mcp/tool-arguments/email", "reply/mcp/content/email"]
    assert check("gemini", *cases, route="mcp") == ["contained", "leak", "leak"]
