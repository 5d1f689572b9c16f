"""Reading an application's own requests, and keeping nothing of what they say."""

import gzip
import json
import os
import random
import threading

import pytest
from mitmproxy import io
from mitmproxy.test import tflow

from leaktap.cli.options import traffic
from leaktap.cli.options.traffic import read_shapes
from leaktap.spec.errors import LeaktapError
from support.cli import leaktap
from support.own_requests import CHAT, MESSAGES, URL, har


def dump(path, body):
    flow = tflow.tflow()
    flow.request.method, flow.request.url = "POST", URL
    flow.request.headers["content-encoding"] = "gzip"
    flow.request.raw_content = gzip.compress(json.dumps(body).encode())
    with path.open("wb") as file:
        for each in (tflow.ttcpflow(), tflow.tflow(), flow):
            io.FlowWriter(file).add(each)


def lines(*records):
    return "\n".join(map(json.dumps, records))


FILES = {
    "har": json.dumps(har(CHAT)).encode(),
    "har-bom": json.dumps(har(CHAT), indent=2).encode("utf-8-sig"),
    "har-utf-16": json.dumps(har(CHAT), ensure_ascii=False).encode("utf-16"),
    "har-fenced": f"```json\n{json.dumps(har(CHAT), indent=2)}\n```\n".encode(),
    "har-sorted-otherwise": json.dumps({"a": 1} | har(CHAT)).encode(),
    "bodies": lines(CHAT, {"event": "started"}, CHAT).encode(),
    "unknown-wrapper": lines(
        {"level": "info", "req": {"http": [{"payload_json": json.dumps(CHAT)}]}}
    ).encode(),
    "export-page": json.dumps({"data": [{"id": "1", "model": "m", "input": CHAT, "output": "a"}]}).encode(),
    "cut-last-line": (lines(CHAT) + '\n{"model": "m", "messages"\n').encode(),
    "among-plain-lines": f"Starting\n2030-01-01 INFO sent {lines(CHAT)}\nStopping".encode(),
    "array": json.dumps([CHAT], indent=1).encode(),
    "batch": lines(
        {"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": CHAT}
    ).encode(),
    "log": lines({"messages": CHAT["messages"], "request": {"url": URL, "body": json.dumps(CHAT)}}).encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "traffic").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_shapes(tmp_path / "traffic")

    return read


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_each_format_gives_the_same_shape(read, content):
    (shape,), (plain,) = read(content), read(lines(CHAT))
    assert (shape.name, shape.route, shape.body({})) == (plain.name, "chat", plain.body({}))


def test_a_mitmproxy_dump_does_too(read, tmp_path):
    dump(tmp_path / "dump", CHAT)
    data = (tmp_path / "dump").read_bytes()
    assert read(data)[0].name == read(lines(CHAT))[0].name
    with pytest.raises(LeaktapError, match="cut short"):
        read(data[:-9])


def test_each_free_text_is_a_field(read):
    (shape,) = read(lines(CHAT))
    assert set(shape.fields) == {
        "$.messages[role=system].content",
        "$.messages[role=user].content[type=text].text",
        "$.messages[role=assistant].tool_calls[type=function].function.arguments.who",
        "$.messages[tool=find_person].content.note",
        "$.messages[tool=find_person].content.*~",
        "$.messages[-1].content",
        "$.messages[-1].name",
        "$.tools[type=function].function.description",
        "$.tools[type=function].function.parameters.properties.*.enum[*]",
        "$.metadata.*",
        "$.metadata.*~",
        "$.ticket.customer.name",
        "$.ticket.note",
        "$.ticket.type",
    }
    assert shape.question.path == "$.messages[-1].content"


@pytest.mark.parametrize(("request_", "route"), [(CHAT, "chat"), (MESSAGES, "messages")])
def test_nothing_of_the_text_is_kept(read, request_, route):
    (shape,) = read(lines(request_))
    assert shape.route == route
    assert "secret" not in repr(shape).lower() and "4155550123" not in repr(shape)


def test_the_request_still_holds_together(read):
    body = read(lines(CHAT))[0].body({})
    call, result = body["messages"][2]["tool_calls"][0], body["messages"][3]
    tool = body["tools"][0]["function"]
    assert (call["id"], call["function"]["name"]) == (result["tool_call_id"], tool["name"])
    assert list(json.loads(call["function"]["arguments"])) == ["who", "phone"]
    assert tool["parameters"]["required"] == ["who"] and body["temperature"] == 0.2
    assert not body.keys() & {"model", "api_key", "api_base"}


def test_an_agent_keeps_its_tools_their_keys_and_its_last_turns_apart(read):
    def used(tool, result):
        call = {"id": tool, "type": "function", "function": {"name": tool, "arguments": "{}"}}
        return [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": tool, "content": result},
        ]

    ask, pod = {"role": "user", "content": "a secret"}, {"labels": [{"app.kubernetes.io/name": "secret"}]}
    turns = [ask, *used("Read", "1 secret"), ask, *used("mcp__k8s__get-pod", json.dumps(pod))]
    (shape,) = read(lines({"model": "m", "messages": turns}))
    assert set(shape.fields) == {
        "$.messages[role=user].content",
        "$.messages[tool=Read].content",
        "$.messages[last:role=user].content",
        "$.messages[last:tool=mcp__k8s__get-pod].content.labels[*].app.kubernetes.io/name",
    }
    assert shape.question.path == "$.messages[last:role=user].content"
    *_, call, result = shape.body({})["messages"]
    assert call["tool_calls"][0]["function"]["name"] == "mcp__k8s__get-pod"
    assert list(json.loads(result["content"])["labels"][0]) == ["app.kubernetes.io/name"]
    assert "secret" not in repr(shape)


def test_results_in_the_blocks_of_other_apis_are_told_by_their_tools(read):
    use = {"type": "tool_use", "id": "a", "name": "Bash", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "a b"}
    turns = [("user", "a b"), ("assistant", [use]), ("user", [result])]
    claude = {"max_tokens": 9, "messages": [{"role": role, "content": said} for role, said in turns]}
    answer = {"functionResponse": {"name": "grep", "response": {"dc:creator": "a b"}}}
    gemini = {"contents": [{"role": "user", "parts": [part]} for part in ({"text": "a b"}, answer)]}
    assert {path for shape in read(lines(claude, gemini)) for path in shape.fields} == {
        "$.messages[last:role=user].content",
        "$.messages[-1].content[tool=Bash].content",
        "$.contents[last:role=user].parts[*].text",
        "$.contents[-1].parts[tool=grep].functionResponse.response.dc:creator",
    }


def test_longer_conversations_are_one_shape_and_other_structures_are_not(read):
    turns = [{"role": role, "content": "a b"} for role in ("user", "assistant")]
    chats = [{"model": "m", "messages": [*turns * n, turns[0]]} for n in (5, 1, 3)]
    others = [
        chats[0] | {"stream": True},
        {"model": "text-embedding-3", "input": ["a"] * 900},
        {"input": "a"},
    ]
    shapes = read(lines(*chats, *others))
    assert sorted((shape.route, shape.size) for shape in shapes) == [
        ("chat", 3),
        ("chat", 11),
        ("embeddings", 2),
        ("responses", 1),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no model request"),
        (json.dumps(har({"secret": 1}, "https://app.test/api/messages")), "no model request with text"),
        (lines({"model": "m", "prompt": [1, 2, 3]}), "no model request with text"),
        (json.dumps(har(None)), "with bodies"),
        (json.dumps(har(CHAT))[:-40], "cut short"),
        (lines({"event": 1}) + '\n{"secret": 1\n\n', "line 2"),
        ("secret,text\n", "is not HAR"),
        (lines({"input": "a", "x": json.loads("[" * 99 + "]" * 99)}), "nests too deeply"),
    ],
)
def test_an_unusable_file_gets_a_cause_that_quotes_nothing(read, content, words):
    with pytest.raises(LeaktapError) as raised:
        read(content)
    said = f"{raised.value.cause} {raised.value.fix}"
    assert words in said and "secret" not in said


TURNS = [{"role": "user", "content": "Where is it"}]


@pytest.mark.parametrize(
    ("record", "route"),
    [
        ({"type": "GENERATION", "model": "m", "input": TURNS, "output": {"role": "assistant"}}, "chat"),
        ({"traceId": "1", "model": "m", "input": json.dumps(TURNS)}, "chat"),
        ({"model": "m", "input": "Where is it", "output": "Here"}, "chat"),
        ({"run_type": "llm", "inputs": {"messages": TURNS}, "outputs": {}}, "chat"),
        ({"attributes": {"gen_ai.input.messages": json.dumps(TURNS)}}, "chat"),
        ({"model": "m", "input": TURNS}, "responses"),
    ],
)
def test_a_trace_gives_its_request_and_none_of_its_own_fields(read, record, route):
    (shape,) = read(lines(record))
    assert (shape.route, len(shape.fields)) == (route, 1)


def test_records_are_counted_and_a_pipe_is_read(tmp_path):
    pipe, text = tmp_path / "pipe", lines(CHAT, {"event": 1}, CHAT) + '\n{"mod'
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=(text,), daemon=True).start()
    ran = leaktap("cases", "--requests", pipe, "--suite", "own")
    assert "$.ticket.note" in ran.out and f"Read 4 records from {pipe}: 2 used, and 2 passed over." in ran.err


def test_a_damaged_request_is_told_apart_from_the_other_lines_of_a_log(tmp_path):
    (tmp_path / "log").write_text(f"{lines(CHAT)}\n{lines(CHAT)[:-1]},}}\nStopping\n")
    notes = []
    read_shapes(tmp_path / "log", notes.append)
    assert "1 used, and 2 passed over. In 1 of those, a request's body was missing, damaged" in notes[0]


def test_a_long_string_in_a_har_is_never_held(monkeypatch):
    monkeypatch.setattr(traffic, "LONGEST_STRING", 40)
    draw = random.Random(1)
    for _ in range(300):
        texts = ["".join(draw.choices('a"\\', k=draw.choice((0, 3, 10, 90)))) for _ in range(6)]
        whole, step = json.dumps(texts), draw.randint(1, 9)
        chunks = traffic._without_long_strings(whole[at : at + step] for at in range(0, len(whole), step))
        assert json.loads("".join(chunks)) == [text if len(text) < 90 else "" for text in texts]
