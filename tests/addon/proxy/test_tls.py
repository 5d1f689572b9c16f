"""TLS on the capture's one port."""

import os
import ssl

import pytest
from mitmproxy.certs import CertStore

from leaktap.addon.proxy.request import ReadFailure
from leaktap.spec.errors import LeaktapError
from support.wire import VALUE, canned_capture, connect, drain_until, send_all, trusting

GET = b"GET / HTTP/1.1\r\n\r\n"
NAME = "555-01-2345.example.com"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
async def test_the_names_in_the_handshake_are_scanned_with_the_request(capture, version):
    context = trusting(capture, VALUE.decode(), "http/1.1")
    context.maximum_version = version
    async with connect(capture, tls=context, name=NAME) as client:
        client.send(GET)
        await client.until(b"one two")
        client.writer.close()
        await client.writer.wait_closed()
    (exchange,) = await capture.drain(final=True)
    assert exchange.request.headers == ((":sni", NAME), (":alpn", VALUE.decode()))


async def test_the_server_name_is_scanned_though_no_request_follows(capture):
    async with connect(capture, tls=trusting(capture), name=NAME):
        (exchange,) = await capture.drain(final=True)
    assert (exchange.request.unparsed, exchange.problem) == (NAME.encode(), None)


async def test_a_failed_handshake_says_that_the_certificate_was_not_trusted(capture):
    with pytest.raises(ssl.SSLCertVerificationError):
        async with connect(capture, tls=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), name=NAME):
            pass
    (exchange,) = await drain_until(capture, len)
    assert "did not trust" in exchange.problem
    assert NAME.encode() in exchange.request.unparsed


@pytest.mark.parametrize(
    ("sent", "problem"),
    [
        (VALUE, ReadFailure.BAD_TLS),
        (b"\x17\x03\x03\x00\x18" + VALUE, ReadFailure.BAD_TLS),
        (b"\x17\x03\x03\x01\x00" + VALUE, ReadFailure.UNFINISHED),
    ],
    ids=["no record", "bad record", "half a record"],
)
async def test_bytes_that_cannot_be_decrypted_are_kept(capture, sent, problem):
    async with connect(capture, tls=trusting(capture)) as client:
        client.send(GET)
        await client.until(b"one two")
        os.write(client.writer.get_extra_info("socket").fileno(), sent)
        _, exchange = await capture.drain(final=True)
    assert exchange.problem == problem
    assert exchange.request.unparsed.startswith(sent)


async def test_junk_that_starts_like_a_handshake_is_kept(capture):
    await send_all(capture, b"\x16" + VALUE)
    (exchange,) = await capture.drain(final=True)
    assert exchange.problem and VALUE in exchange.request.unparsed


async def test_the_authority_is_made_only_when_wanted(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(CertStore, "from_store", lambda *arguments: made.append(arguments))
    async with canned_capture(confdir=tmp_path / "ca") as capture:
        await send_all(capture, GET)
    assert not made and not (tmp_path / "ca").exists()


async def test_a_temporary_authority_is_never_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    async with canned_capture() as capture, connect(capture, tls=trusting(capture)) as client:
        client.send(GET)
        assert await client.until(b"one two")
        assert not list(tmp_path.iterdir())


async def test_a_gateway_can_trust_the_authority_across_runs(capture, confdir):
    context = trusting(capture)
    async with canned_capture(confdir=confdir) as later, connect(later, tls=context) as client:
        client.send(GET)
        assert await client.until(b"one two")


async def test_an_unusable_confdir_is_named_as_the_cause(tmp_path):
    (tmp_path / "file").touch()
    async with canned_capture(confdir=tmp_path / "file") as capture:
        with pytest.raises(LeaktapError, match="cannot be kept in"):
            await capture.intercept()
        with pytest.raises(OSError):
            async with connect(capture, tls=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)):
                pass
        assert [exchange.problem for exchange in await capture.drain()] == [ReadFailure.NO_CERTIFICATE]
