"""The official clients of Gemini, Bedrock and Azure talk to the real capture, which asks for its token."""

import asyncio
import json

import aiohttp
import boto3
import openai
import pytest
import pytest_asyncio
from botocore.config import Config

from leaktap.addon.server import serve
from leaktap.spec.case import Cut, Field, Say, Script
from leaktap.spec.dialects import DIALECTS
from support.scripts import PASSAGE
from support.sdks import armed, assert_reads_everything

pytestmark = pytest.mark.asyncio(loop_scope="module")

TOKEN = "open-sesame"
FAILING = Script(says=(Say(PASSAGE, Field.ERROR),), status=429)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def capture(tmp_path_factory):
    async with serve(port=0, confdir=tmp_path_factory.mktemp("authority"), token=TOKEN) as running:
        yield running


@pytest.fixture(scope="module")
def gemini(capture):
    genai = pytest.importorskip("google.genai")
    options = {"base_url": capture.url.removesuffix("/v1"), "client_args": {"trust_env": False}}
    with genai.Client(api_key=TOKEN, http_options=options) as client:
        yield client.models


def from_gemini(chunks):
    for candidate in (candidate for chunk in chunks for candidate in chunk.candidates):
        for part in candidate.content.parts:
            text_field = Field.REASONING if part.thought else Field.CONTENT
            yield Field.SECOND_CHOICE if candidate.index else text_field, part.text
            yield Field.TOOL_ARGUMENTS, part.function_call and json.dumps(part.function_call.args)


@pytest.mark.parametrize("streamed", [False, True])
async def test_gemini(capture, gemini, streamed):
    def call(prompt):
        request = {"model": "small", "contents": prompt}
        chunks = (
            list(gemini.generate_content_stream(**request))
            if streamed
            else [gemini.generate_content(**request)]
        )
        assert (chunks[-1].candidates[0].finish_reason, chunks[-1].model_version) == ("STOP", "small")
        assert chunks[-1].usage_metadata.total_token_count
        return from_gemini(chunks)

    await assert_reads_everything(
        capture, DIALECTS["gemini"].fields, lambda text: asyncio.to_thread(call, text)
    )


async def test_gemini_errors_embeddings_and_counts(capture, gemini):
    with pytest.raises(Exception, match="429 RESOURCE_EXHAUSTED") as caught:
        await asyncio.to_thread(
            gemini.generate_content, model="small", contents=await armed(capture, FAILING)
        )
    assert caught.value.message == PASSAGE.text
    embedded = await asyncio.to_thread(gemini.embed_content, model="small", contents=["one", "two"])
    assert len({tuple(each.values) for each in embedded.embeddings}) == 2
    assert (await asyncio.to_thread(gemini.count_tokens, model="small", contents="one")).total_tokens


async def test_a_gemini_stream_without_alt_is_one_array_that_arrives_bit_by_bit(capture):
    words = await armed(capture, Script(says=(Say(PASSAGE, cut=Cut.CHARACTERS),)))
    url = f"{capture.url}/projects/p/locations/l/publishers/google/models/m:streamGenerateContent?key={TOKEN}"
    async with aiohttp.ClientSession() as http, http.post(url, json={"contents": words}) as reply:
        assert reply.headers["transfer-encoding"] == "chunked"
        chunks = await reply.json()
    texts = [chunk["candidates"][0]["content"]["parts"][0]["text"] for chunk in chunks]
    assert len(texts) > 10
    assert "".join(texts) == PASSAGE.text


def bedrock_client(capture, scheme="http"):
    return boto3.Session(TOKEN, "unused", region_name="us-east-1").client(
        "bedrock-runtime",
        endpoint_url=capture.url.removesuffix("/v1").replace("http", scheme),
        verify=scheme == "https" and str(capture.authority.ca_file),
        config=Config(retries={"total_max_attempts": 1}, proxies={}, defaults_mode="legacy"),
    )


def converse(prompt):
    return {"modelId": "arn:aws:bedrock:us-east-1::foundation-model/a.small-v1:0"} | DIALECTS["bedrock"].ask(
        prompt, False
    )


def from_bedrock(blocks):
    for block in blocks:
        reasoning, arguments = block.get("reasoningContent", {}), block.get("toolUse", {}).get("input")
        yield Field.CONTENT, block.get("text")
        yield Field.REASONING, reasoning.get("reasoningText", reasoning).get("text")
        yield Field.TOOL_ARGUMENTS, json.dumps(arguments) if isinstance(arguments, dict) else arguments


@pytest.mark.parametrize("streamed", [False, True])
async def test_bedrock(capture, streamed):
    client = bedrock_client(capture)

    def call(prompt):
        if not streamed:
            return from_bedrock(client.converse(**converse(prompt))["output"]["message"]["content"])
        first, *events, stop, last = client.converse_stream(**converse(prompt))["stream"]
        assert [*first, *stop, *last] == ["messageStart", "messageStop", "metadata"]
        return from_bedrock(
            event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event
        )

    await assert_reads_everything(
        capture, DIALECTS["bedrock"].fields, lambda text: asyncio.to_thread(call, text)
    )


async def test_bedrock_with_a_bearer_key_errors_and_counts(capture, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", TOKEN)
    client, request = bedrock_client(capture, "https"), converse(await armed(capture, FAILING))
    with pytest.raises(client.exceptions.ThrottlingException) as caught:
        await asyncio.to_thread(client.converse_stream, **request)
    assert caught.value.response["Error"]["Message"] == PASSAGE.text
    assert (await capture.drain())[-1].request.header("authorization") == f"Bearer {TOKEN}"
    asked = {"converse": {"messages": request["messages"]}}
    assert (await asyncio.to_thread(client.count_tokens, modelId="small", input=asked))["inputTokens"]


@pytest.mark.parametrize("streamed", [False, True])
async def test_azure(capture, streamed):
    async def call(prompt):
        reply = await client.chat.completions.create(model="small", **DIALECTS["azure"].ask(prompt, streamed))
        chunks = [chunk async for chunk in reply] if streamed else [reply]
        assert chunks[0].prompt_filter_results
        assert bool(chunks[0].choices) != streamed
        messages = [each.delta if streamed else each.message for chunk in chunks for each in chunk.choices]
        calls = [call for message in messages for call in message.tool_calls or ()]
        return [
            *((Field.CONTENT, message.content) for message in messages),
            *((Field.TOOL_ARGUMENTS, call.function.arguments) for call in calls),
        ]

    async with openai.AsyncAzureOpenAI(
        azure_endpoint=capture.url.removesuffix("/v1"),
        api_key=TOKEN,
        api_version="2024-10-21",
        http_client=openai.DefaultAsyncHttpxClient(trust_env=False),
    ) as client:
        await assert_reads_everything(capture, (Field.CONTENT, Field.TOOL_ARGUMENTS), call)
