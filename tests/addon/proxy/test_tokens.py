import pytest

from leaktap.addon.proxy import ledger
from leaktap.addon.proxy.request import ReadFailure
from leaktap.addon.server import serve
from leaktap.fixtures.mint import Mint
from leaktap.spec.errors import LeaktapError
from support.wire import FlowLog, connect, send_all

TOKEN = "open-sesame"


@pytest.fixture
async def guarded():
    async with serve(port=0, token=TOKEN) as capture:
        yield capture


def post(header="", body="{}"):
    head = f"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: {len(body)}\r\n{header}"
    return f"{head}\r\n{body}".encode()


ADMITTED = f"Authorization: Bearer {TOKEN}\r\n"


@pytest.mark.parametrize(
    ("header", "status"),
    [
        (ADMITTED, 200),
        (f"authorization: bearer  {TOKEN}\r\n", 200),
        (f"X-Api-Key: {TOKEN}\r\n", 200),
        (f"Authorization: Bearer other\r\nx-conformance-capture-token: {TOKEN}\r\n", 200),
        (f"api-key: {TOKEN}\r\n", 200),
        (f"X-Goog-Api-Key: {TOKEN}\r\n", 200),
        (f"Authorization: AWS4-HMAC-SHA256 Credential={TOKEN}/20300131/eu/bedrock, Signature=a\r\n", 200),
        (f"Authorization: AWS4-HMAC-SHA256 Credential=other/20300131/{TOKEN}/bedrock\r\n", 401),
        ("", 401),
        (f"Authorization: Bearer {TOKEN}x\r\n", 401),
        (f"Authorization: Bearer {TOKEN[:-1]}é\r\n", 401),
        (f"X-Other: {TOKEN}\r\n", 401),
    ],
)
async def test_only_the_token_gets_an_answer(guarded, header, status):
    reply = await send_all(guarded, post(header))
    assert reply.startswith(b"HTTP/1.1 %d" % status)
    assert (b"choices" in reply) == (status == 200) == bool(await guarded.drain())


async def test_junk_is_counted_but_neither_kept_nor_shown(guarded, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_EXCHANGES", 2)
    value, log = Mint("door").value("email", "here"), FlowLog(guarded)
    await guarded.watch([value])
    for junk in (post() * 50, b"\x00\x01junk", b"\x16\x03\x01\x00\x01x", post()[:-1]):
        await send_all(guarded, junk)
    await send_all(guarded, post(body=value.text.encode().hex()))
    (kept,) = await guarded.drain(final=True)
    assert (kept.tokenless, kept.problem, kept.answer.status) == (True, None, 401)
    assert await guarded.dropped() >= 53 and list(log.flows) == [kept.id]


@pytest.mark.parametrize("data", [post(f"bad line\r\n{ADMITTED}"), post(ADMITTED) + b"\x00junk"])
async def test_the_gateways_unreadable_traffic_is_not_taken_for_a_strangers(guarded, data):
    await send_all(guarded, data)
    last = (await guarded.drain())[-1]
    assert last.problem in (ReadFailure.BAD_FIELD, ReadFailure.NOT_HTTP) and not last.tokenless


async def test_a_strangers_upload_gives_way_to_the_gateways(guarded, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_HELD_BYTES", 2000)
    async with connect(guarded) as stranger, connect(guarded) as gateway:
        stranger.send(post(body=" " * 1900)[:-1])
        gateway.send(post(ADMITTED, " " * 300 + "{}")[:-1])
        assert (await stranger.rest()).startswith(b"HTTP/1.1 401")
        gateway.send(b"}")
        await gateway.until(b"200 OK")
    assert [exchange.problem for exchange in await guarded.drain()] == [None]


async def test_no_capture_starts_beyond_loopback_without_a_token():
    with pytest.raises(LeaktapError, match="needs a token"):
        await serve("192.0.2.1", 0).__aenter__()
