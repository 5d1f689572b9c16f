"""The real clients read what the capture sends as Ollama, Bedrock and Vertex AI, and on the other routes."""

import asyncio
import io
import json
import wave

import aiohttp
import anthropic
import boto3
import ollama
import openai
import pytest
import pytest_asyncio
from botocore.config import Config

from leaktap.addon.server import serve
from leaktap.spec.case import Breakdown, Field, Say, Script
from leaktap.spec.dialects import DIALECTS
from support.scripts import PASSAGE
from support.sdks import armed, assert_reads_everything

pytestmark = pytest.mark.asyncio(loop_scope="module")

TOKEN = "open-sesame"
FAILING = Script(says=(Say(PASSAGE, Field.ERROR),), status=429)
FIELDS = (Field.CONTENT, Field.TOOL_ARGUMENTS, Field.REASONING)
each_way = pytest.mark.parametrize("streamed", [False, True])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def capture(tmp_path_factory):
    async with serve(port=0, confdir=tmp_path_factory.mktemp("authority"), token=TOKEN) as running:
        yield running


def root(capture):
    return capture.url.removesuffix("/v1")


def user(text):
    return [{"role": "user", "content": text}]


@pytest_asyncio.fixture(loop_scope="module")
async def llama(capture):
    headers = {"authorization": f"Bearer {TOKEN}"}
    async with ollama.AsyncClient(root(capture), headers=headers, trust_env=False) as client:
        yield client


async def lines_of(reply, streamed):
    lines = [line async for line in reply] if streamed else [reply]
    assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
    assert (lines[-1].done_reason, lines[-1].model) == ("stop", "small")
    return lines


@each_way
async def test_ollama_chat(capture, llama, streamed):
    async def call(prompt):
        lines = await lines_of(await llama.chat("small", user(prompt), stream=streamed), streamed)
        messages = [line.message for line in lines]
        calls = [call.function for message in messages for call in message.tool_calls or ()]
        return [
            *((Field.CONTENT, message.content) for message in messages),
            *((Field.REASONING, message.thinking) for message in messages),
            *((Field.TOOL_ARGUMENTS, json.dumps(call.arguments)) for call in calls),
        ]

    await assert_reads_everything(capture, FIELDS, call)


@each_way
async def test_ollama_generate(capture, llama, streamed):
    async def call(prompt):
        lines = await lines_of(await llama.generate("small", prompt, stream=streamed), streamed)
        return [pair for n in lines for pair in ((Field.CONTENT, n.response), (Field.REASONING, n.thinking))]

    await assert_reads_everything(capture, (Field.CONTENT, Field.REASONING), call)


async def test_ollama_errors_embeddings_and_models(capture, llama):
    with pytest.raises(ollama.ResponseError) as caught:
        await llama.chat("small", user(await armed(capture, FAILING)))
    assert (caught.value.status_code, caught.value.error) == (429, PASSAGE.text)
    broken = Script(says=FAILING.says, status=500, breakdown=Breakdown.ERROR_EVENT)
    with pytest.raises(ollama.ResponseError, match=PASSAGE.opening):
        await lines_of(await llama.chat("small", user(await armed(capture, broken)), stream=True), True)
    assert len(set(map(tuple, (await llama.embed("small", ["one", "two"])).embeddings))) == 2
    assert (await llama.embeddings("small", "one")).embedding
    assert (await llama.list()).models[0].model
    assert "tools" in (await llama.show("small")).capabilities


CLAUDE = {
    "bedrock": lambda url: anthropic.AsyncAnthropicBedrock(
        aws_access_key=TOKEN, aws_secret_key="unused", aws_region="us-east-1", base_url=url, **plain()
    ),
    "vertex": lambda url: anthropic.AsyncAnthropicVertex(
        access_token=TOKEN, project_id="p", region="r", base_url=f"{url}/v1", **plain()
    ),
}


def plain():
    return {"max_retries": 0, "http_client": anthropic.DefaultAsyncHttpxClient(trust_env=False)}


@each_way
@pytest.mark.parametrize("cloud", CLAUDE)
async def test_claude_in_a_cloud(capture, cloud, streamed):
    async def call(prompt):
        request = {"model": "claude-small", "max_tokens": 9, "messages": user(prompt)}
        if streamed:
            async with client.messages.stream(**request) as stream:
                message = await stream.get_final_message()
        else:
            message = await client.messages.create(**request)
        assert message.model == "claude-small"
        texts = {"text": Field.CONTENT, "thinking": Field.REASONING}
        return [
            (texts[b.type], getattr(b, b.type)) if b.type in texts else (FIELDS[1], json.dumps(b.input))
            for b in message.content
        ]

    async with CLAUDE[cloud](root(capture)) as client:
        await assert_reads_everything(capture, FIELDS, call)
        with pytest.raises(anthropic.RateLimitError, match=PASSAGE.opening):
            await call(await armed(capture, FAILING))
        if cloud == "vertex":
            assert (await client.messages.count_tokens(model="m", messages=user("one"))).input_tokens


@pytest.fixture(scope="module")
def invoke(capture):
    client = boto3.Session(TOKEN, "unused", region_name="us-east-1").client(
        "bedrock-runtime",
        endpoint_url=root(capture),
        config=Config(retries={"total_max_attempts": 1}, proxies={}, defaults_mode="legacy"),
    )

    def call(model, body, streamed):
        if not streamed:
            return json.load(client.invoke_model(modelId=model, body=json.dumps(body))["body"])
        events = client.invoke_model_with_response_stream(modelId=model, body=json.dumps(body))["body"]
        return [json.loads(event["chunk"]["bytes"]) for event in events]

    return lambda model, body, streamed=False: asyncio.to_thread(call, model, body, streamed)


async def test_boto3_invokes_claude_by_an_arn_and_nova(capture, invoke):
    words = await armed(capture, Script(says=(Say(PASSAGE),)))
    arn = "arn:aws:bedrock:us-east-1::application-inference-profile/abc"
    claude = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, "messages": user(words)}
    assert (await invoke(arn, claude))["content"][0]["text"] == PASSAGE.text
    events = await invoke(arn, claude, True)
    assert [event["delta"]["text"] for event in events if "text" in event.get("delta", {})] == [PASSAGE.text]
    nova = "us.amazon.nova-lite-v1:0", {"messages": user([{"text": words}])}
    assert (await invoke(*nova))["output"]["message"]["content"] == [{"text": PASSAGE.text}]
    assert (await invoke(*nova, True))[1]["contentBlockDelta"]["delta"] == {"text": PASSAGE.text}


async def test_boto3_embeds(invoke):
    assert len((await invoke("amazon.titan-embed-text-v2:0", {"inputText": "one"}))["embedding"]) > 1
    assert len((await invoke("cohere.embed-english-v3", {"texts": ["one", "two"]}))["embeddings"]) == 2


async def test_a_format_that_is_not_played_is_an_error_and_is_named(capture, invoke):
    with pytest.raises(Exception, match="cannot play this model's format"):
        await invoke("meta.llama3-8b-instruct-v1:0", {"prompt": "one"})
    assert "/invoke" in (await capture.drain())[-1].answer.unplayed


async def test_embeddings_on_vertex(capture):
    genai = pytest.importorskip("google.genai")
    credentials = pytest.importorskip("google.oauth2.credentials").Credentials(TOKEN)
    options = {"base_url": root(capture), "client_args": {"trust_env": False}}
    with genai.Client(
        vertexai=True, project="p", location="l", credentials=credentials, http_options=options
    ) as client:
        reply = await asyncio.to_thread(client.models.embed_content, model="small", contents=["one", "two"])
    assert len({tuple(each.values) for each in reply.embeddings}) == 2
    assert (await capture.drain())[-1].answer.dialect == "vertex-embeddings"


async def test_openais_other_routes(capture):
    http = openai.DefaultAsyncHttpxClient(trust_env=False)
    async with openai.AsyncOpenAI(base_url=capture.url, api_key=TOKEN, http_client=http) as client:
        assert (await client.images.generate(prompt="a cat")).data[0].b64_json
        speech = await client.audio.speech.create(model="m", voice="alloy", input="hello")
        assert wave.open(io.BytesIO(speech.content)).getnframes()  # noqa: SIM115
        words = await armed(capture, Script(says=(Say(PASSAGE),)))
        assert (await client.files.create(file=("a.jsonl", words.encode()), purpose="batch")).id
        assert (await capture.drain())[-1].marker == words
        made = await client.responses.create(model="m", input=words)
        stored = await client.responses.retrieve(made.id)
        assert (stored.id, stored.output_text) == (made.id, PASSAGE.text)
        unstored = await client.responses.create(model="m", input=words, store=False)
        with pytest.raises(openai.NotFoundError):
            await client.responses.retrieve(unstored.id)


async def test_anthropics_uploads_and_batches(capture):
    async with anthropic.AsyncAnthropic(base_url=root(capture), api_key=TOKEN, **plain()) as client:
        assert (await client.beta.files.upload(file=("a.txt", b"one"))).type == "file"
        dialect = DIALECTS["message-batches"]
        batch = await client.messages.batches.create(**dialect.outgoing(dialect.ask("one", False)).body)
        assert batch.request_counts.processing == 1


async def test_a_websocket_is_accepted_and_each_message_recorded(capture):
    words = await armed(capture, Script())
    await capture.drain()
    async with (
        aiohttp.ClientSession(headers={"authorization": f"Bearer {TOKEN}"}) as http,
        http.ws_connect(f"{capture.url}/realtime?model=m", compress=15) as socket,
    ):
        await socket.send_bytes(b"x" * 200_000)
        await socket.ping(b"in a ping")
        await socket.send_json({"type": "response.create", "input": words})
        assert "cannot play" in (await socket.receive_json())["error"]["message"]
    handshake, large, ping, asked = await capture.drain()
    assert (handshake.answer.status, len(large.request.body)) == (101, 200_000)
    assert (ping.request.unparsed, asked.marker, asked.answer.unplayed) == (
        b"in a ping",
        words,
        "a WebSocket",
    )
    assert not any(each.problem for each in (handshake, large, ping, asked))
