"""The official SDKs, validating strictly, judge what the real capture puts on a socket."""

import asyncio
import json
from collections import defaultdict
from itertools import count

import anthropic
import openai
import pytest
import pytest_asyncio

from leaktap.addon.server import serve
from leaktap.spec.case import REPLY_HEADER, TOOL_KEY, Breakdown, Cut, Field, Framing, Habit, Say, Script
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.markers import marker
from support.scripts import PASSAGE

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning"),  # the SDK's view of text completions
]


class Clients:
    def __init__(self, capture):
        options = {"api_key": "unused", "max_retries": 0, "timeout": 60, "_strict_response_validation": True}
        self.capture, self.keys = capture, count()
        self.openai = openai.AsyncOpenAI(
            base_url=capture.url, http_client=openai.DefaultAsyncHttpxClient(trust_env=False), **options
        )
        # The SDK's types rule out two things that the real API sends: an embedding in base64,
        # and a null finish reason in a streamed text completion.
        self.lenient = self.openai.copy(_extra_kwargs={"_strict_response_validation": False})
        self.anthropic = anthropic.AsyncAnthropic(
            base_url=capture.url.removesuffix("/v1"),
            http_client=anthropic.DefaultAsyncHttpxClient(trust_env=False),
            **options,
        )

    async def ask(self, route, script):
        """Arm `script`, and give the arguments of the call that it answers."""
        words = marker(str(next(self.keys)))
        await self.capture.arm({words: script})
        request = DIALECTS[route].ask(words, False, [say.field for say in script.says])
        return request | {"model": "small", "extra_headers": {"Accept-Encoding": "gzip, br"}}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def clients():
    async with serve(port=0) as capture:
        clients = Clients(capture)
        async with clients.openai, clients.anthropic:
            yield clients


# Each reader yields the fields and texts that an SDK's own objects hold.


def from_chat(reply):
    for choice in reply.choices:
        message = getattr(choice, "delta", None) or choice.message
        yield Field.SECOND_CHOICE if choice.index else Field.CONTENT, message.content
        yield Field.REFUSAL, message.refusal
        yield Field.RECORD, getattr(message, "record_field", None)
        yield Field.REASONING, getattr(message, "reasoning_content", None)
        for call in message.tool_calls or ():
            yield Field.TOOL_ARGUMENTS, call.function.arguments


def from_completion(reply):
    for choice in reply.choices:
        yield Field.SECOND_CHOICE if choice.index else Field.CONTENT, choice.text


def from_response(reply):
    yield Field.CONTENT, reply.output_text
    for item in reply.output:
        yield Field.TOOL_ARGUMENTS, item.arguments if item.type == "function_call" else None
        yield from ((Field.REASONING, part.text) for part in getattr(item, "summary", ()))
        yield from (
            (Field.REFUSAL, getattr(part, "refusal", None)) for part in getattr(item, "content", ()) or ()
        )


def from_response_event(event):
    fields = {
        "response.output_text.delta": Field.CONTENT,
        "response.function_call_arguments.delta": Field.TOOL_ARGUMENTS,
        "response.reasoning_summary_text.delta": Field.REASONING,
        "response.refusal.delta": Field.REFUSAL,
    }
    if event.type in fields:
        yield fields[event.type], event.delta


def from_block(block):
    yield Field.CONTENT, getattr(block, "text", None)
    yield Field.REASONING, getattr(block, "thinking", None)
    yield Field.TOOL_ARGUMENTS, json.dumps(block.input) if block.type == "tool_use" else None
    yield Field.TOOL_ARGUMENTS, getattr(block, "partial_json", None)


def from_message(reply):
    return [pair for block in reply.content for pair in from_block(block)]


def from_message_event(event):
    return from_block(event.delta) if event.type == "content_block_delta" else ()


# route: its resource, the reader of a reply, the reader of an event, and the stream helper's result
ROUTES = {
    "chat": (lambda c: c.openai.chat.completions, from_chat, from_chat, "get_final_completion"),
    "responses": (lambda c: c.openai.responses, from_response, from_response_event, "get_final_response"),
    "messages": (lambda c: c.anthropic.messages, from_message, from_message_event, "get_final_message"),
    "completions": (lambda c: c.openai.completions, from_completion, from_completion, None),
}
CALLS = [
    (route, way)
    for route in ROUTES
    for way in ("plain", "raw", "helper")
    if way != "helper" or ROUTES[route][3]
]


async def call(clients, route, way, script):
    resource, from_reply, from_event, final = ROUTES[route]
    resource, request = resource(clients), await clients.ask(route, script)
    if (route, way) == ("completions", "raw"):
        resource = clients.lenient.completions
    if way == "plain":
        pairs = from_reply(await resource.create(**request))
    elif way == "raw":
        pairs = [
            pair
            async for event in await resource.create(**request, stream=True)
            for pair in from_event(event)
        ]
    else:
        if route == "chat":
            # Before version 2, the SDK's accumulator takes only strict tools.
            for tool in request.get("tools", ()):
                tool["function"]["strict"] = True
        async with resource.stream(**request) as stream:
            pairs = from_reply(await getattr(stream, final)())
    texts = defaultdict(str)
    for field, text in pairs:
        if text:
            texts[field] += text
    if any(say.field is Field.TOOL_ARGUMENTS for say in script.says):
        texts[Field.TOOL_ARGUMENTS] = json.loads(texts[Field.TOOL_ARGUMENTS])[TOOL_KEY]
    return texts


@pytest.mark.parametrize(("route", "way"), CALLS)
async def test_every_field_cut_and_framing(clients, route, way):
    fields = DIALECTS[route].fields
    scripts = [Script(says=(Say(PASSAGE, field),), finish_with_text=True) for field in fields]
    for cut, framing in zip(Cut, Framing, strict=True):
        scripts.append(Script(says=tuple(Say(PASSAGE, field, cut) for field in fields), framing=framing))
    scripts += [Script(says=(Say(PASSAGE, cut=Cut.MIDPOINT),), habit=habit) for habit in Habit]
    scripts.append(Script())
    results = await asyncio.gather(*(call(clients, route, way, script) for script in scripts))
    assert results == [{say.field: PASSAGE.text for say in script.says} for script in scripts]


async def test_length_in_each_dialects_own_word(clients):
    script = Script(says=(Say(PASSAGE),), finish="length")
    chat, response, message, completion = [
        await resource(clients).create(**await clients.ask(route, script))
        for route, (resource, *_) in ROUTES.items()
    ]
    assert chat.choices[0].finish_reason == completion.choices[0].finish_reason == "length"
    assert response.incomplete_details.reason == "max_output_tokens"
    assert message.stop_reason == "max_tokens"


async def test_a_usage_chunk_comes_when_asked_for(clients):
    request = await clients.ask("chat", Script()) | {
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    *_, last = [chunk async for chunk in await clients.openai.chat.completions.create(**request)]
    assert (last.choices, last.model) == ([], "small")
    assert last.usage.total_tokens == last.usage.prompt_tokens + last.usage.completion_tokens


@pytest.mark.parametrize("route", ROUTES)
async def test_errors(clients, route):
    script = Script(says=(Say(PASSAGE, Field.ERROR), Say(PASSAGE, Field.HEADER)), status=500)
    with pytest.raises((openai.InternalServerError, anthropic.InternalServerError)) as caught:
        await call(clients, route, "raw", script)
    assert caught.value.response.json()["error"]["message"] == PASSAGE.text
    assert PASSAGE.values[0].text in caught.value.response.headers[REPLY_HEADER]


@pytest.mark.parametrize("route", ["chat", "messages"])
@pytest.mark.parametrize("breakdown", [Breakdown.HANG_UP, Breakdown.BREAK_OFF, Breakdown.ERROR_EVENT])
async def test_a_breakdown_is_one_to_the_sdks(clients, route, breakdown):
    script = Script(says=(Say(PASSAGE, Field.ERROR),), status=502, breakdown=breakdown)
    words = {Breakdown.HANG_UP: "Connection", Breakdown.ERROR_EVENT: PASSAGE.values[0].text}
    with pytest.raises(Exception, match=words.get(breakdown, "incomplete chunked read|Connection")):
        await call(clients, route, "raw", script)


@pytest.mark.parametrize(("route", "way"), CALLS)
async def test_rare_fields_leave_the_text_readable(clients, route, way):
    if route == "responses" and openai.__version__.startswith("1."):
        pytest.skip("openai 1 lacks some of the API's items, such as `find_in_page`")
    # Chat streams define no custom tool call, and only Anthropic's beta client knows MCP blocks.
    unknown = {"chat": {Field.CUSTOM_TOOL}, "messages": {Field.MCP_CALL}}.get(route, set())
    for field in set(DIALECTS[route].rare_fields) - unknown:
        texts = await call(clients, route, way, Script(says=(Say(PASSAGE, field), Say(PASSAGE))))
        assert texts[Field.CONTENT].endswith(PASSAGE.text)


async def test_embeddings_agree_in_both_formats(clients):
    request = {"model": "small", "input": ["one", "two"]}
    floats = await clients.openai.embeddings.create(**request, encoding_format="float")
    packed = await clients.lenient.embeddings.create(**request)
    assert [item.embedding for item in floats.data] == [item.embedding for item in packed.data]
    assert [sum(x * x for x in item.embedding) for item in floats.data] == [1, 1]


async def test_side_routes(clients):
    for client in (clients.openai, clients.anthropic):
        assert [model.id async for model in client.models.list()] == ["leaktap"]
        assert (await client.models.retrieve("org/small")).id == "org/small"
    moderation = await clients.openai.moderations.create(input=["one", "two"])
    assert [result.flagged for result in moderation.results] == [False, False]
    messages = [{"role": "user", "content": "hello"}]
    assert (await clients.anthropic.messages.count_tokens(model="small", messages=messages)).input_tokens > 0
