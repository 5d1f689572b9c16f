"""Reading an application's requests from curl commands and HAR files, and filling them in."""

import json
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jsonschema
import pytest
from aiohttp import web

from leaktap.addon.provider.examples import arguments_for
from leaktap.addon.provider.play import play
from leaktap.addon.provider.structured import form_asked, offered_tools, tool_call
from leaktap.cli.options.app import read_application
from leaktap.cli.options.app_starter import app_starter
from leaktap.cli.targets.app import Visit
from leaktap.fixtures.records import record_like
from leaktap.spec.case import Cut, Field, Say, Script
from leaktap.spec.dialects import DIALECTS, read_reply
from leaktap.spec.observation import Message
from leaktap.spec.values import Passage
from support.cli import leaktap, server

AWKWARD = 'say "hi" & \\ <b>%41+é\r\n{{session}} $HOME'
COPIED = r"""curl 'https://bot.shop.test/api/threads/8f3a/ask?v=2&key=Zk29sLq0' \
  -H 'accept: text/event-stream' \
  -H 'authorization: Bearer eyJhbGciOi.J9x' \
  -b 'sid=c00kie-91; theme=dark' \
  -H 'x-tenant: s3cret-tenant' \
  -H 'sec-ch-ua: "Chromium";v="131"' \
  -H 'content-type: application/json' \
  --data-raw $'{"messages":[{"role":"user","content":"private past"},{"role":"user","content":"it\'s me"}],"csrfToken":"t0k3n-77"}' \
  --compressed"""  # noqa: E501
SECRETS = ("Zk29sLq0", "eyJhbGciOi", "c00kie-91", "s3cret-tenant", "t0k3n-77", "private past")


def filled(command, text=AWKWARD, **values):
    app = read_application({"chat": command}, Path()).with_variables()
    return Visit(app, values).request("chat", text)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(
    "options",
    [
        "-sS -XPUT -d a=hello -d 'b=c d'",
        '--json \'{"a": "hello"}\' -u me:pw -A agent',
        "-G --data-urlencode 'q=hello' --data-urlencode 'r=x/y'",
        r"""-H 'Content-Type: text/plain' --data-raw $'hello \'you\'\n\x41' -b "a=\"b\"" """,
    ],
)
def test_a_command_gives_the_request_that_curl_sends(options):
    got = []

    async def keep(request):
        got.append((request.method, dict(request.query), await request.read(), request.headers))
        return web.Response()

    with server(keep) as url:
        subprocess.run(["bash", "-c", f"curl -q --noproxy '*' {url} {options}"], check=True, timeout=30)
    ours = filled(f"curl {url} {options}".replace("hello", "{{text}}"), "hello")
    method, query, body, headers = got[0]
    assert (ours.method, ours.body) == (method, body)
    assert {name: value for name, (value,) in parse_qs(urlsplit(ours.url).query).items()} == query
    assert all(headers[name] == value for name, value in ours.headers)


def test_text_is_escaped_for_its_place():
    nested = json.dumps({"a": "say: {{text}}", "b": json.dumps({"c": "{{text}}"})})
    body = json.loads(filled(f"curl bot.test --json {shlex.quote(nested)}").body)
    assert (body["a"], json.loads(body["b"])["c"]) == (f"say: {AWKWARD}", AWKWARD)
    assert parse_qs(filled("curl bot.test -d m=%7B%7Btext%7D%7D").body.decode()) == {"m": [AWKWARD]}
    assert parse_qs(urlsplit(filled("curl 'bot.test/a?m={{text}}'").url).query) == {"m": [AWKWARD]}
    assert b"&lt;b&gt;" in filled("curl bot.test -H 'Content-Type: text/xml' -d '<m>{{text}}</m>'").body
    assert dict(filled("curl bot.test -H 'X-Say: {{text}}'").headers)["X-Say"].isprintable()


def test_variables_are_escaped_too_and_graphql_keeps_its_own(monkeypatch):
    monkeypatch.setenv("PW", 'a"b')
    monkeypatch.setenv("BOT", "https://bot.test/")
    request = filled("""curl $BOT/q --json '{"query": "ask($input)", "pw": "$PW", "t": "{{text}}"}'""", "")
    assert (request.url, json.loads(request.body)) == (
        "https://bot.test/q",
        {"query": "ask($input)", "pw": 'a"b', "t": ""},
    )


def test_what_is_not_there_yet_is_left_out():
    body = {"t": "{{text}}", "s": "{{session}}", "files": [{"type": "file", "id": "{{document}}"}]}
    chat = f"curl bot.test --json {shlex.quote(json.dumps(body))}"
    visit = Visit(read_application({"chat": chat, "ingest": "curl bot.test -d {{text}}"}, Path()))
    assert json.loads(visit.request("chat").body) == {"t": "", "files": []}
    visit.read("ingest", Message(body=b'{"user_id": "u", "data": {"id": 7}}'))
    assert json.loads(visit.request("chat").body)["files"] == [{"type": "file", "id": 7}]


def har_of(*requests):
    entries = [
        {"request": {"method": "POST", "url": url, "headers": headers, "postData": {"text": body}}}
        for url, headers, body in requests
    ]
    return json.dumps({"log": {"entries": entries}})


@pytest.mark.parametrize("saved", [None, "utf-8-sig", "utf-16"])
def test_init_marks_a_pasted_command_and_moves_its_credentials(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if saved:
        Path("pasted.txt").write_text(COPIED, saved, newline="\r\n")
    ran = leaktap("init", "pasted.txt" if saved else COPIED)
    text = Path("leaktap.toml").read_text()
    assert ran.code == 0 and not [secret for secret in SECRETS if secret in text + ran.words]
    for name in ("APP_TOKEN", "APP_COOKIE", "APP_TENANT", "APP_KEY", "APP_CSRFTOKEN"):
        assert name in ran.words
        monkeypatch.setenv(name, name.lower())
    request = filled(tomllib.loads(text)["app"]["chat"], "hello", session="s1")
    assert request.url == "https://bot.shop.test/api/threads/s1/ask?v=2&key=app_key"
    assert json.loads(request.body) == {
        "messages": [{"role": "user", "content": "hello"}],
        "csrfToken": "app_csrftoken",
    }
    assert dict(request.headers)["authorization"] == "Bearer app_token"


def test_a_scheme_in_a_fragment_is_no_part_of_the_address():
    assert "{{text}}" in app_starter("curl 'bot.test/#https://other.test' -d message=hi").chat


@pytest.mark.parametrize("around", ["```sh\n{}\n```\n", "#!/bin/sh\n\n# Send a message\n{}\n"])
def test_init_reads_a_command_from_a_readme_or_a_script(around, tmp_path):
    (tmp_path / "pasted").write_text(around.format(COPIED))
    assert app_starter(str(tmp_path / "pasted")) == app_starter(around.format(COPIED)) == app_starter(COPIED)


@pytest.mark.parametrize(
    "marked",
    [
        {"context": "web", "system_prompt": "be kind", "message": "{{text}}"},
        {"query": "mutation Ask { ask }", "variables": {"text": "{{text}}"}},
        {"id": "{{session}}", "messages": [{"id": "m", "role": "user", "content": "{{text}}"}]},
        {"thread": {"id": "{{session}}"}, "customer_question": "{{text}}"},
        {"query": "{{text}}", "conversation_id": "{{session}}"},
    ],
)
@pytest.mark.parametrize("session", ['"t1"', "12", "null"])
def test_init_finds_the_message_and_the_session(marked, session):
    body = json.dumps(marked).replace("{{text}}", "hi").replace('"{{session}}"', session)
    assert json.dumps(marked) in app_starter(f"curl bot.test --json '{body}'").chat


@pytest.mark.parametrize("ending", [";", " # Send it", " | jq .answer", " --retry 2 -w '\\n'"])
def test_what_only_a_shell_needs_is_passed_over(ending):
    assert filled("curl bot.test -d m={{text}}" + ending, "hi").body == b"m=hi"


def test_init_finds_the_marked_request_in_a_har_and_never_guesses_between_two(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    headers = [{"name": ":path", "value": "/"}, {"name": "content-type", "value": "application/json"}]
    other = ("https://bot.shop.test/feedback", headers, '{"text": "great"}')
    Path("a.har").write_text(har_of(("https://bot.shop.test/chat", headers, '{"prompt": "hi"}'), other))
    ran = leaktap("init", "a.har")
    assert ran.code == 2 and "Several endpoints" in ran.words and not Path("leaktap.toml").exists()
    Path("a.har").write_text(har_of(("https://bot.shop.test/chat", headers, '{"x": "{{text}}"}'), other))
    assert leaktap("init", "a.har").code == 0
    assert filled(tomllib.loads(Path("leaktap.toml").read_text())["app"]["chat"]).url.endswith("/chat")


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "pattern": r"^CUS-\d{4}$"},
        {"type": "string", "minLength": 12, "maxLength": 12},
        {"type": "string", "format": "uuid"},
        {"type": "integer", "minimum": 1, "maximum": 2},
        {"type": "integer", "exclusiveMinimum": 0, "multipleOf": 5},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": ["null", "boolean"]},
        {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Order"}]},
        {"type": "array", "minItems": 2, "items": {"enum": ["a", "b"]}},
    ],
)
def test_a_tool_is_called_with_arguments_that_fit(schema):
    order = {"properties": {"n": {"const": 3}, "next": {"$ref": "#/$defs/Order"}}, "required": ["n"]}
    whole = {"type": "object", "properties": {"x": schema}, "required": ["x"], "$defs": {"Order": order}}
    for key in "abcdefgh":
        jsonschema.validate(arguments_for(whole, key), whole, format_checker=jsonschema.FormatChecker())


SCHEMA = {"type": "object", "properties": {"id": {"enum": [7]}}, "required": ["id"]}
OFFERS = {
    "chat": {"tools": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]},
    "responses": {"tools": [{"type": "function", "name": "find", "parameters": SCHEMA}]},
    "messages": {"tools": [{"name": "find", "input_schema": SCHEMA}]},
    "gemini": {"tools": [{"functionDeclarations": [{"name": "find", "parameters": SCHEMA}]}]},
    "bedrock": {"toolConfig": {"tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": SCHEMA}}}]}},
    "ollama": {"tools": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]},
}


SAID = 'a "quoted" reply'


def played(route, request, form):
    script = Script((Say(Passage("content", (SAID,)), cut=Cut.CHARACTERS),))
    return b"".join(write.data for write in play(script, DIALECTS[route], request, list, "", form).writes)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", OFFERS)
def test_a_tool_is_called_in_every_api(route, stream):
    request = OFFERS[route] | {"stream": stream}
    assert offered_tools(request) == {"find": SCHEMA}
    body = played(route, request, tool_call("find", request, "key"))
    assert b'"find"' in body and b"take_note" not in body
    assert json.loads(read_reply(DIALECTS[route], Message(body=body)).texts[Field.TOOL_ARGUMENTS]) == {
        "id": 7
    }


ROUTED = {
    "type": "object",
    "properties": {
        "intent": {"enum": ["handoff", "billing", "general"]},
        "is_safe": {"type": "boolean"},
        "is_unsafe": {"type": "boolean"},
        "confidence": {"type": "number", "minimum": 0, "maximum": 1},
        "violations": {"type": "array", "items": {"type": "string"}},
        "reply": {"type": "string"},
    },
}
ANSWER = dict(zip(ROUTED["properties"], ["general", True, False, 1, [], SAID], strict=True))
BEDROCK_FORMAT = {"type": "json_schema", "structure": {"jsonSchema": {"schema": json.dumps(ROUTED)}}}
JSON_MODE = {"response_format": {"type": "json_object"}}


def told(prompt):
    return {"messages": [{"role": "system", "content": prompt}]}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("route", "asked", "answer"),
    [
        ("chat", {"response_format": {"type": "json_schema", "json_schema": {"schema": ROUTED}}}, ANSWER),
        ("responses", {"text": {"format": {"type": "json_schema", "schema": ROUTED}}}, ANSWER),
        ("messages", {"output_config": {"format": {"type": "json_schema", "schema": ROUTED}}}, ANSWER),
        ("gemini", {"generationConfig": {"responseSchema": ROUTED}}, ANSWER),
        ("bedrock", {"outputConfig": {"textFormat": BEDROCK_FORMAT}}, ANSWER),
        ("ollama", {"format": ROUTED}, ANSWER),
        ("chat", JSON_MODE | told(f"Match this JSON schema:\n{json.dumps(ROUTED, indent=2)}"), ANSWER),
        (
            "chat",
            JSON_MODE | told('Give JSON: {"route": "human" | "faq", "urgent": true, "text": "..."}'),
            {"route": "faq", "urgent": False, "text": SAID},
        ),
        ("chat", JSON_MODE | told("Give JSON with the key `draft`."), {"draft": SAID}),
        ("chat", told('Reply in JSON, as in {"urgent": false}.'), {"urgent": False, "answer": SAID}),
    ],
)
def test_an_answer_has_the_form_that_is_asked_for(route, asked, answer, stream):
    request = asked | {"stream": stream}
    body = played(route, request, form_asked(request, "key"))
    assert json.loads(read_reply(DIALECTS[route], Message(body=body)).texts[Field.CONTENT]) == answer


@pytest.mark.parametrize(
    ("names", "choice", "called"),
    [
        (["refund", "route"], {"type": "function", "function": {"name": "route"}}, "route"),
        (["route"], {"type": "any"}, "route"),
        (["refund", "final_result"], "required", "final_result"),
        (["refund", "send_reply"], "required", None),
        (["final_result"], "auto", None),
    ],
)
def test_a_tool_is_the_form_of_an_answer_only_if_it_is_forced(names, choice, called):
    tools = [{"name": name, "parameters": ROUTED} for name in names]
    form = form_asked({"tools": tools, "tool_choice": choice}, "key")
    assert (form and form.tool) == called


def test_a_record_keeps_the_shape_of_its_sample():
    sample = {"data": [{"id": "c7", "card_type": "visa", "workPhone": None, "comment": "hi", "age": 4}]}
    planted = {"id": "c7", "card_type": "visa", "workPhone": "V", "comment": "P", "age": 4}
    assert record_like(sample, "phone", "V", "P") == {"data": [planted]}
    assert record_like(sample, "credit_card", "V", "P")["data"][0] == planted | {
        "workPhone": None,
        "credit_card": "V",
    }
    assert record_like(sample) == sample
