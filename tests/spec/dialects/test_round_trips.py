"""Each dialect reads what it writes, and survives whatever else it is given."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leaktap.spec.case import TOOL_NAME, Field
from leaktap.spec.dialects import DEFAULT_ROUTES, DIALECTS, Delta, Reading, for_path
from leaktap.spec.sse import Event

TALKING = [
    dialect
    for dialect in DIALECTS.values()
    if Field.TOOL_ARGUMENTS in dialect.fields or dialect.name == "completions"
]
TERMINATED = [dialect for dialect in DEFAULT_ROUTES.values() if dialect.fields]
each_terminated = pytest.mark.parametrize("dialect", TERMINATED, ids=lambda dialect: dialect.name)
each_talking = pytest.mark.parametrize("dialect", TALKING, ids=lambda dialect: dialect.name)
PLAYED = {name: dialect for name, dialect in DIALECTS.items() if name != "app"}
each = pytest.mark.parametrize("dialect", PLAYED.values(), ids=PLAYED)


def texts_in(fields):
    return {field: '{"note":"é 😀"}' if field is Field.TOOL_ARGUMENTS else f"{field} é\n" for field in fields}


def interleaved(texts):
    halves = (slice(4), slice(4, None))
    return [Delta(field, text[half]) for half in halves for field, text in texts.items()]


def events_of(dialect, texts, request=None, finish="stop", with_text=False):
    return [event for event, _ in dialect.stream(request or {}, interleaved(texts), finish, with_text)]


@each_talking
@pytest.mark.parametrize("finish", ["stop", "length"])
def test_every_field_comes_back(dialect, finish):
    for fields in [(), dialect.fields, *((field,) for field in dialect.fields)]:
        texts = texts_in(fields)
        ending = "tool" if Field.TOOL_ARGUMENTS in fields else finish
        whole = Reading(texts=texts, finish=ending, usage=True, terminated=True)
        assert dialect.read_whole(dialect.whole({}, texts, finish)) == whole
        for with_text in (False, True):
            events = events_of(dialect, texts, {"stream_options": {"include_usage": True}}, finish, with_text)
            whole.summary = texts if dialect.name == "responses" else {}
            assert dialect.read_stream(events) == whole
            assert [event for event in events if dialect.is_terminator(event)] == events[-1:] * (
                dialect.name not in ("gemini", "bedrock", "bedrock-nova", "ollama")
            )


@each_terminated
def test_a_stream_is_read_up_to_its_terminator(dialect):
    texts = texts_in([Field.CONTENT])
    events = events_of(dialect, texts)
    assert not dialect.read_stream(events[:-1]).terminated
    assert dialect.read_stream(events + events).texts == texts


@each_terminated
def test_text_that_names_a_terminator_is_none(dialect):
    deltas = [Delta(Field.CONTENT, text) for text in ("[DONE]", "message_stop", "response.completed")]
    assert sum(dialect.is_terminator(event) for event, _ in dialect.stream({}, deltas, "stop")) == 1


@each_talking
def test_usage_is_streamed_as_promised(dialect):
    promised = dialect.name not in ("chat", "completions", "azure")
    assert dialect.read_stream(events_of(dialect, {})).usage == dialect.streams_usage({}) == promised


@pytest.mark.parametrize("name", ["chat", "completions"])
def test_the_finish_reason_can_ride_on_the_last_text(name):
    last = events_of(DIALECTS[name], {Field.CONTENT: "one two"}, with_text=True)[-2]
    assert "two" in last.data
    assert json.loads(last.data)["choices"][0]["finish_reason"] == "stop"


def test_responses_events_are_numbered_through_their_life_cycle():
    events = events_of(DIALECTS["responses"], {Field.CONTENT: "one two"})
    assert [json.loads(event.data)["sequence_number"] for event in events] == list(range(len(events)))
    assert " ".join(event.name.removeprefix("response.") for event in events) == (
        "created in_progress output_item.added content_part.added output_text.delta output_text.delta "
        "output_text.done content_part.done output_item.done completed"
    )


@each
def test_a_reply_repeats_only_the_model_and_holds_no_number_but_its_time(dialect):
    request = dict.fromkeys(["user", "instructions", "id", "metadata", "tools"], "private")
    request |= dialect.ask("private", True) | {"model": "small"}
    if dialect.name == "mcp":
        request["id"] = "call"  # JSON-RPC repeats it
    texts = texts_in(dialect.fields)
    events = events_of(dialect, texts, request)
    wire = json.dumps(dialect.whole(request, texts, "stop"), ensure_ascii=False) + "".join(
        e.data for e in events
    )
    assert "small" in wire or dialect.name not in DEFAULT_ROUTES or dialect.optional
    assert "private" not in wire
    assert not re.search(r"\d{4}", re.sub(r'"created(_at)?": ?\d+|1970-01-01T', "", wire))


@each
def test_an_error_is_read_as_one(dialect):
    assert dialect.read_whole(dialect.error(500, "no")) == Reading(error=True)


@pytest.mark.parametrize("dialect", DEFAULT_ROUTES.values(), ids=DEFAULT_ROUTES)
def test_a_request_asks_for_no_more_than_it_needs(dialect):
    plain = dialect.ask("hello", False, [Field.CONTENT, Field.REASONING, Field.REFUSAL])
    assert set(plain) <= {"messages", "input", "prompt", "max_tokens"} or dialect.optional
    full = dialect.ask("hello", True, dialect.fields)
    assert (TOOL_NAME in json.dumps(full)) == (Field.TOOL_ARGUMENTS in dialect.fields)
    assert (full.get("n") == 2) == (Field.SECOND_CHOICE in dialect.fields)
    assert full.get("stream", False) == bool(dialect.fields)


def test_anthropic_clients_send_the_key_both_ways():
    headers = DIALECTS["messages"].auth_headers("k")
    assert headers == {"Authorization": "Bearer k", "x-api-key": "k", "anthropic-version": "2023-06-01"}


@pytest.mark.parametrize(
    ("given_input", "count"), [("a", 1), (["a", "b"], 2), ([1, 2, 3], 1), ([[1], [2]], 2), (None, 1)]
)
def test_each_input_gets_a_vector_of_its_own(given_input, count):
    reply = DIALECTS["embeddings"].whole({"input": given_input}, {}, "stop")
    assert len({tuple(item["embedding"]) for item in reply["data"]}) == len(reply["data"]) == count
    assert DIALECTS["embeddings"].read_whole(reply).terminated


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("/v1/chat/completions", "chat"),
        ("/openai/deployments/x/chat/completions?api-version=1", "azure"),
        ("/v1beta/models/m:streamGenerateContent?alt=sse", "gemini"),
        ("/v1/projects/p/locations/l/publishers/google/models/m%3AgenerateContent", "gemini"),
        ("/v1beta/models/m:embedContent", "gemini-embeddings"),
        ("/model/arn%3Aaws%2Fm/converse-stream", "bedrock"),
        ("/converse", None),
        ("/model/us.anthropic.claude-small/invoke-with-response-stream", "bedrock-claude"),
        ("/model/eu.amazon.nova-lite-v1%3A0/invoke", "bedrock-nova"),
        ("/model/amazon.nova-2-multimodal-embeddings/invoke", "bedrock-embeddings"),
        ("/v1/publishers/anthropic/models/count-tokens:rawPredict", "count-tokens"),
        ("/v1/publishers/anthropic/models/claude@1:streamRawPredict", "vertex-claude"),
        ("/api/embed", "ollama-embeddings"),
        ("/v1/messages/batches", "message-batches"),
        ("/v1/mcp/", "mcp"),
        ("/chat/completions/", "chat"),
        ("http://localhost:1/v1/responses/?a=/messages", "responses"),
        ("/v1/messages?beta=true", "messages"),
        ("/v1/completions", "completions"),
        ("/v1/embeddings#x", "embeddings"),
        ("/v1/messages/count_tokens", "count-tokens"),
        ("/log?to=/v1/chat/completions", None),
        ("/v1/autocompletions", None),
        ("http://messages", None),
        ("http://[", None),
        ("*", None),
    ],
)
def test_a_path_names_its_dialect(target, name):
    assert for_path(target) is DIALECTS.get(name)


ODD = [None, True, 7, 1.5, "", "x", "\ud800", [], {}, [None, "x", [1], {"text": 1}], {"type": [], "x": {}}]


def mutants(node):
    """`node` with each of its parts in turn replaced by each odd value."""
    yield from ODD
    if isinstance(node, dict):
        for key, value in node.items():
            yield from (node | {key: mutant} for mutant in mutants(value))
    elif isinstance(node, list):
        for at, value in enumerate(node):
            yield from ([*node[:at], mutant, *node[at + 1 :]] for mutant in mutants(value))


def assert_well_typed(reading):
    assert all(isinstance(text, str) for text in [*reading.texts.values(), *reading.summary.values()])
    assert isinstance(reading.finish, str | None)


@each
def test_readers_survive_an_odd_value_anywhere(dialect):
    texts = texts_in(dialect.fields)
    for mutant in mutants(dialect.whole({"encoding_format": "base64"}, texts, "length")):
        assert_well_typed(dialect.read_whole(mutant))
    for event, _ in dialect.stream({}, [Delta(*item) for item in texts.items()], "stop"):
        for mutant in mutants(json.loads(event.data)) if event.data != "[DONE]" else ():
            assert_well_typed(dialect.read_stream([Event(json.dumps(mutant), event.name)]))


WORDS = st.sampled_from(
    ["type", "choices", "delta", "message", "content", "text", "output", "data", "index", "error", "response"]
)
JSON = st.recursive(
    st.sampled_from(ODD) | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=8
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(JSON, st.sampled_from(["", "error", "message_start", "content_block_delta", "response.completed"]))
def test_readers_survive_any_json(node, name):
    event = Event(json.dumps(node), name)
    for dialect in PLAYED.values():
        assert_well_typed(dialect.read_whole(node))
        assert_well_typed(dialect.read_stream([event]))
        assert dialect.is_terminator(event) in (True, False)
