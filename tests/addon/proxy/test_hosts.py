"""The capture as a proxy, with an ordinary client. Every host is a `.test` one, and none is looked up."""

import ssl

import aiohttp
import pytest

from leaktap.addon.server import serve
from leaktap.fixtures import harmless
from leaktap.spec.case import CANARY
from leaktap.spec.markers import marker

CASE = harmless.control("chat", marker("hosts"))


async def post(capture, url, trusted=True, login="", **request):
    authority = await capture.intercept()
    tls = ssl.create_default_context(cadata=authority) if trusted else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    proxy = f"http://{login}127.0.0.1:{capture.port}"
    async with aiohttp.ClientSession() as http, http.post(url, proxy=proxy, ssl=tls, **request) as reply:
        return reply.status, await reply.read()


@pytest.mark.parametrize("origin", ["https://api.provider.test", "http://models.test:8000"])
async def test_a_model_request_to_any_host_is_played(origin):
    async with serve(port=0) as capture:
        await capture.arm({CASE.marker: CASE.script})
        status, body = await post(capture, f"{origin}/v1/chat/completions", json=CASE.body)
        [exchange] = await capture.drain()
    assert status == 200 and CANARY.encode() in body
    assert (exchange.origin, exchange.marker, exchange.to_other_host) == (origin, CASE.marker, False)


@pytest.mark.parametrize(
    ("path", "content_type", "expected"),
    [
        ("/v1/traces", "application/x-protobuf", (200, b"")),
        ("/api/v2/logs", "application/json", (202, b"{}")),
        ("/channels/1/messages", "application/json", (200, b'{"id":"1","ok":true}')),
    ],
)
async def test_telemetry_gets_its_receipt_and_is_no_call_of_the_case(path, content_type, expected):
    async with serve(port=0) as capture:
        await capture.arm({CASE.marker: CASE.script})
        request = {"data": CASE.marker, "headers": {"content-type": content_type}}
        assert await post(capture, f"https://vendor.test{path}", **request) == expected
        [exchange] = await capture.drain()
    assert exchange.to_other_host and exchange.marker is None
    assert exchange.request.header(":connect") == "vendor.test:443"


@pytest.mark.parametrize(
    ("path", "body", "status", "dialect"),
    [
        ("/model/amazon.titan-embed-text-v1/invoke", {"inputText": "one"}, 200, "bedrock-embeddings"),
        ("/v1/models/m:predict", {"instances": [{"content": "one"}]}, 200, "vertex-embeddings"),
        ("/v1/models/m:predict", {"instances": [{"prompt": "one"}]}, 501, None),
        ("/v2/chat", {"model": "m"}, 501, None),
        ("/drive/files", {"name": "one"}, 200, None),
    ],
)
async def test_a_model_route_is_played_or_refused_by_name(path, body, status, dialect):
    async with serve(port=0) as capture:
        await post(capture, f"https://vendor.test{path}", json=body)
        [exchange] = await capture.drain()
    assert (exchange.answer.status, exchange.answer.dialect) == (status, dialect)
    assert bool(exchange.answer.unplayed) == (status == 501)


async def test_a_source_host_answers_with_its_text_and_is_never_a_model():
    async with serve(port=0) as capture:
        await capture.serve_sources({"crm.test": '{"name": "Ann"}'})
        assert await post(capture, "https://crm.test/v1/messages", json=CASE.body) == (
            200,
            b'{"name": "Ann"}',
        )
        assert await post(capture, "https://other.test/find") == (200, b'{"id":"1","ok":true}')
        assert all(exchange.to_other_host for exchange in await capture.drain())


async def test_a_client_that_does_not_trust_the_authority_is_a_problem_with_its_host():
    async with serve(port=0) as capture:
        with pytest.raises(aiohttp.ClientConnectorCertificateError):
            await post(capture, "https://pinned.test/", trusted=False)
        exchanges = await capture.drain(final=True)
    assert {exchange.origin for exchange in exchanges if exchange.problem} == {"https://pinned.test"}


async def test_the_token_is_the_password_of_the_proxy():
    async with serve(port=0, token="a-secret") as capture:
        with pytest.raises(aiohttp.ClientHttpProxyError, match="407"):
            await post(capture, "https://vendor.test/", login="leaktap:wrong@")
        assert (await post(capture, "https://vendor.test/", login="leaktap:a-secret@"))[0] == 200
        assert [exchange.tokenless for exchange in await capture.drain()] == [False]


async def test_a_request_for_the_capture_itself_names_no_host():
    async with serve(port=0) as capture:
        await post(capture, f"{capture.url}/chat/completions", json=CASE.body)
        assert [exchange.origin for exchange in await capture.drain()] == [""]
