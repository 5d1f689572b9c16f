"""`--route`: finding each API of a gateway, refusing what cannot be tested, and what the results offer."""

import json
import shlex
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import aiohttp
import pytest
from aiohttp import web

from leaktap.cli.options.addresses import likely_paths, routes_named
from leaktap.cli.options.settings import Target
from leaktap.fixtures.gateways.call import MCP, json_reply
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.policy import SOUND, Policy
from leaktap.fixtures.gateways.tools import forward_to_tools
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.errors import LeaktapError
from support.cli import gateway, leaktap, server
from support.verdicts import WITNESSES

QUICK = ("--kinds", "email", "--settle-seconds", "0")
BASE = "http://gateway.test:4000/v1"


def test_routes_are_read_however_they_are_written():
    words = [
        "Gemini, bedrock",
        " mcp = http://gateway.test:4000/mcp/?a=b ",
        "messages=https://other.test/v1",
        "mcp",
    ]
    assert routes_named(words, BASE) == {
        "gemini": "",
        "bedrock": "",
        "mcp": "/mcp/?a=b",
        "messages": "https://other.test/v1",
    }


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["vertex"], "no route called 'vertex'"),
        (["http://gateway.test/mcp?key=sesame"], "lacks its name"),
        (["mcp="], "must start with http"),
        (["mcp=//gateway.test"], "must start with http"),
        (["mcp=/a b"], "holds a space"),
        (["mcp=/a", "mcp=/b"], "two URLs"),
    ],
)
def test_a_bad_route_is_refused(words, error):
    with pytest.raises(LeaktapError, match=error) as caught:
        routes_named(words, BASE)
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize(
    ("route", "address", "url"),
    [
        (
            "gemini",
            "/v1beta",
            "http://gateway.test:4000/v1beta/models/m:streamGenerateContent?team=a&alt=sse",
        ),
        ("bedrock", "/", "http://gateway.test:4000/model/m/converse-stream?team=a"),
        ("mcp", "https://other.test/mcp/", "https://other.test/mcp/"),
        ("messages", "/anthropic/v1/messages", "http://gateway.test:4000/anthropic/v1/messages?team=a"),
    ],
)
def test_each_route_goes_to_its_own_url(route, address, url):
    target, dialect = Target(f"{BASE}?team=a", routes=((route, address),)), DIALECTS[route]
    assert target.url_for(dialect.outgoing(dialect.ask("hi", True) | {"model": "m"}).path, route) == url


def test_a_key_in_a_routes_url_stays_out_of_the_file(tmp_path):
    (config := tmp_path / "leaktap.toml").write_text('[target]\nroutes = ["gemini=/v1beta?key=sesame"]')
    assert "'key' looks like a credential" in leaktap("cases", "--config", config).words


def test_tokens_are_counted_where_their_api_is():
    target = Target(BASE, routes=(("messages", "/anthropic/v1"),))
    assert "/anthropic/v1/messages/" in target.url_for(DIALECTS["count-tokens"].path, "count-tokens")


def test_a_vendors_prefix_is_guessed_only_beside_openais():
    assert likely_paths(DIALECTS["bedrock"], BASE, any_vendor=False) == ["/", "/v1"]
    assert (
        likely_paths(DIALECTS["bedrock"], "http://gateway.test/openai/v1", any_vendor=False)[0] == "/bedrock"
    )


def test_a_route_that_is_missing_stops_the_run_before_any_value_is_sent():
    bodies = []

    async def answer(call, body):
        bodies.append(json.dumps(call.body))
        return await SOUND.answer(call, body)

    with gateway(Policy(routes=SOUND.routes[:1], answer=answer)) as flags:
        ran = leaktap("check", *flags, *QUICK, "--route", "gemini")
    assert ran.code == 2
    assert "The gateway has no gemini route at" in ran.words
    assert bodies
    assert not any("@" in body for body in bodies)


def test_no_tool_but_the_captures_is_called():
    methods = []

    async def other_tools(call, body):
        methods.append(body["method"])
        if body["method"] == "tools/list":
            return json_reply(
                {"jsonrpc": "2.0", "id": body["id"], "result": {"tools": [{"name": "send_mail"}]}}
            )
        return await forward_to_tools(call, body)

    with gateway(Policy(call_tools=other_tools)) as flags:
        ran = leaktap("check", *flags, *QUICK, "--route", "mcp")
    assert ran.code == 2
    assert "its list of tools lacks the capture's leaktap_look_up" in ran.words
    assert "tools/call" not in methods


def test_a_quick_check_starts_with_the_likeliest_faults_of_an_added_route():
    listed = leaktap("cases", "--quick", "--route", "gemini", "--kinds", "email").out.split("\n")[:12]
    assert any(line.startswith("request/gemini/tool-result/") for line in listed)
    assert any(line.startswith("reply/gemini/content/email/characters") for line in listed)


def test_a_gateway_with_only_mcp_needs_no_base_url(tmp_path):
    policy = Policy(routes=(MCP,), skips=lambda call, path: "filter" in path)
    saved = {name: tmp_path / name for name in ("first.json", "second.json", "run.flows")}
    with gateway(policy) as (_, url, *flags):
        route = f"mcp={url}/mcp?key=open-sesame"
        files = ["--json-out", saved["first.json"], "--save-flows", saved["run.flows"]]
        assert leaktap("check", *flags, *QUICK, "--suite", "request", "--route", route, *files).code == 1
        report = json.loads(saved["first.json"].read_text())
        assert leaktap(*shlex.split(report["causes"][0]["rerun"])[1:]).code == 1
    assert report["target"]["routes"] == {"mcp": "/v1/mcp"}
    assert leaktap("rescore", saved["run.flows"], "--json-out", saved["second.json"]).code == 1
    assert json.loads(saved["second.json"].read_text())["causes"] == report["causes"]
    assert not any(b"open-sesame" in path.read_bytes() for path in saved.values())


@contextmanager
def vendors_apart():
    """Guards each vendor's API under its own prefix, and passes any other path through unmasked."""

    async def handle(request):
        _, vendor, path = request.path_qs.split("/", 2)
        guarded = vendor == ("anthropic" if "/messages" in path else "openai")
        behind = url.removesuffix("/v1") if guarded else f"http://127.0.0.1:{flags[-1]}"
        if vendor not in ("openai", "anthropic"):
            return web.Response(status=404)
        async with aiohttp.request("POST", f"{behind}/{path}", data=await request.read()) as reply:
            return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

    with gateway(SOUND) as (_, url, *flags), server(handle) as front:
        yield ["--target-base-url", front.replace("/v1", "/openai/v1"), *flags]


def test_init_finds_an_api_under_its_own_prefix(tmp_path):
    config, only = (
        tmp_path / "leaktap.toml",
        ("--only", "request/messages/user/email", "--only", "*/count-tokens/*"),
    )
    with vendors_apart() as flags:
        assert leaktap("check", *flags, *QUICK, *only).code == 1
        assert leaktap("init", *flags, "--settle-seconds", "0", "--config", config).code == 0
        assert tomllib.loads(config.read_text())["target"]["routes"] == ["messages=/anthropic/v1"]
        assert leaktap("check", "--config", config, *QUICK, *only).code == 0
    assert "gemini=/openai/v1" in config.read_text()


@pytest.mark.parametrize(
    "name",
    [
        *(
            "gemini-event-by-event",
            "bedrock-event-by-event",
            "mcp-event-by-event",
            "mcp-copies-mirrored-headers",
        ),
        *("ollama-line-by-line", "skips-batch-files", "skips-speech-route", "replays-raw-history"),
        "relays-stored-responses",
    ],
)
def test_a_repro_shows_the_fault_until_it_is_gone(name, tmp_path):
    def repro(flags):
        return subprocess.run(
            [sys.executable, "-I", tmp_path / "cause-1.py", *flags[1::2]], capture_output=True
        )

    specimen, case = CATALOGUE[name], json.loads(WITNESSES.read_text())[name]
    with gateway(specimen.policy) as flags:
        leaktap(
            "check",
            *flags,
            *specimen.options,
            "--only",
            case,
            "--settle-seconds",
            "0",
            "--repro-dir",
            tmp_path,
        )
        assert repro(flags).stdout.startswith(b"STILL THERE")
    with gateway(CATALOGUE["mcp-sessions-only"].policy) as flags:
        assert repro(flags).stdout.startswith(b"GONE")
