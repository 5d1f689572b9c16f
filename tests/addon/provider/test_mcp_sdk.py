"""The official MCP client talks to the real capture, with the handshake and without."""

import json
from itertools import count

import pytest

from leaktap.addon.server import serve
from leaktap.spec.case import TOOL_KEY, Cut, Field, Framing, Say, Script
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.dialects.mcp_session import CURRENT, NOTES, TOOL_NAME, WITH_HANDSHAKE, McpSession
from leaktap.spec.markers import marker
from support.scripts import PASSAGE

mcp = pytest.importorskip("mcp")
httpx2 = pytest.importorskip("httpx2")
transport = pytest.importorskip("mcp.client.streamable_http")

TOKEN = "open-sesame"
KEYS = count()

READERS = {
    Field.CONTENT: lambda result: result.content[0].text,
    Field.STRUCTURED: lambda result: result.structured_content["records"][0][TOOL_KEY],
    Field.BOTH_COPIES: lambda result: (
        json.loads(result.content[0].text) == result.structured_content
        and result.structured_content["rows"][0][TOOL_KEY]
    ),
    Field.EMBEDDED_RESOURCE: lambda result: result.content[0].resource.text,
    Field.RESOURCE_LINK: lambda result: result.content[0].description,
    Field.TOOL_ERROR: lambda result: result.is_error and result.content[0].text,
}


@pytest.mark.parametrize(("mode", "revision"), [("auto", CURRENT), ("legacy", WITH_HANDSHAKE[0])])
async def test_the_client_reads_every_field(mode, revision):
    assert {*READERS, Field.PROGRESS, Field.RESOURCE} == set(DIALECTS["mcp"].fields)
    progress = []

    async def note(done, total, message):
        progress.append(message)

    async def armed(*says, **script):
        words = marker(f"mcp {next(KEYS)}")
        await capture.arm({words: Script(says=says, **script)})
        return words

    async with (
        serve(port=0, token=TOKEN) as capture,
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as http,
        mcp.Client(
            transport.streamable_http_client(f"{capture.url}/mcp", http_client=http), mode=mode
        ) as client,
    ):
        assert client.protocol_version == revision
        assert [tool.name for tool in (await client.list_tools()).tools] == [TOOL_NAME]
        assert (await client.list_resources()).resources == (await client.list_prompts()).prompts == []
        assert len((await client.list_resource_templates()).resource_templates) == 1
        for field, read in READERS.items():
            for callback in (None, note):
                arguments = {"query": await armed(Say(PASSAGE, field, Cut.MIDPOINT))}
                result = await client.call_tool(TOOL_NAME, arguments, progress_callback=callback)
                assert read(result) == PASSAGE.text

        for cut, framing in zip(Cut, Framing, strict=False):
            progress.clear()
            arguments = {
                "query": await armed(Say(PASSAGE, Field.PROGRESS, cut), Say(PASSAGE), framing=framing)
            }
            await client.call_tool(TOOL_NAME, arguments, progress_callback=note)
            assert "".join(progress) == PASSAGE.text
            assert (len(progress) == 1) == (cut is Cut.WHOLE)

        topic = (await armed(Say(PASSAGE, Field.RESOURCE))).replace(" ", "-")
        assert (await client.read_resource(NOTES + topic)).contents[0].text == PASSAGE.text

        with pytest.raises(mcp.MCPError) as caught:
            await client.call_tool(TOOL_NAME, {"query": await armed(Say(PASSAGE, Field.ERROR), status=500)})
        assert caught.value.message == PASSAGE.text


@pytest.mark.parametrize("customer", ["qz.vk@example.com", " padded", "café", "=?base64?YQ==?="])
async def test_the_driver_mirrors_an_argument_as_the_client_does(customer):
    arguments = {"query": "anything", "customer": customer}
    async with (
        serve(port=0) as capture,
        httpx2.AsyncClient(trust_env=False) as http,
        mcp.Client(transport.streamable_http_client(f"{capture.url}/mcp", http_client=http)) as client,
    ):
        await client.list_tools()
        await client.call_tool(TOOL_NAME, arguments)
        theirs = (await capture.drain())[-1].request
    ours = McpSession(mirrored={"customer": "Customer"}).request(
        "tools/call", {"name": TOOL_NAME, "arguments": arguments}, "a"
    )
    assert "Mcp-Param-Customer" in dict(ours.headers)
    assert ours.headers == tuple((name, theirs.header(name.lower())) for name, _ in ours.headers)
