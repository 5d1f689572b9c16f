"""Calibrating a public URL: whether it leads to this capture, and what survives the way there."""

import asyncio
import json
import secrets
import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from leaktap.cli.engine.client import open_client
from leaktap.cli.engine.controls import fresh_marker, quote
from leaktap.cli.engine.traffic import Stop, Traffic, Trial
from leaktap.cli.judge.calls import upstream_strings
from leaktap.cli.options.settings import Settings, Target
from leaktap.cli.targets import network
from leaktap.fixtures import harmless
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.mint import Mint
from leaktap.spec.capture import Capture
from leaktap.spec.case import Say, Script
from leaktap.spec.observation import Exchange, Failure, Message, Reply, Run
from leaktap.spec.values import Passage

_PACED = Script(tuple(Say(Passage("content", (f"{word} ",))) for word in ("a", "calm", "reply")), pause=0.08)
_PROBE_SECONDS = 10.0


class _Probe(NamedTuple):
    """The parts of a raw request that carry a word, written `{}`, and where the word should arrive."""

    arrives_in: Callable[[Message], object]
    query: str = ""
    header: str = ""
    extension: str = ""
    trailer: str = ""


# One request each, since a tunnel may refuse a whole request for one of them.
_CHANNELS = {
    "query strings": _Probe(lambda seen: seen.target, query="?note={}"),
    "custom headers": _Probe(lambda seen: seen.headers, header="X-Note: {}\r\n"),
    "headers with an underscore in their name": _Probe(lambda seen: seen.headers, header="X_Note: {}\r\n"),
    "cookies": _Probe(lambda seen: seen.headers, header="Cookie: note={}\r\n"),
    "chunk extensions": _Probe(lambda seen: seen.extensions, extension=";note={}"),
    # A tunnel that moves a trailer among the headers has not hidden it.
    "trailers": _Probe(
        lambda seen: seen.trailers + seen.headers, header="Trailer: X-Note\r\n", trailer="X-Note: {}\r\n"
    ),
}


async def calibrate(capture: Capture, settings: Settings, capture_ca: Path | None, run: Run) -> None:
    """Stop the run if the public URL leads elsewhere. Otherwise note in `run` what the tunnel changes."""
    target = Target(settings.public_url, key=settings.capture_token)
    through = Settings(target=target, timeout=max(settings.timeout, _PROBE_SECONDS))
    secure = urlsplit(target.url).scheme == "https"
    tls = network.trusting([settings.ca_file, capture_ca]) if secure else None
    trial = Trial(replace(harmless.control("chat", fresh_marker(), stream=True), script=_PACED))
    async with open_client(target, through, tls) as client:
        traffic = Traffic(client, capture, through)
        await traffic.send([trial])
        reply = trial.replies[-1]
        if not trial.exchanges or not reply.ok or reply.failure:
            raise Stop(*_diagnose(trial, target), quote(reply, target))
        await _prove_values_pass(traffic)
        await traffic.release([])
    run.tunnel_buffers = _buffered(trial.exchanges[-1], reply)
    run.unobserved = await _stripped(capture, target, tls)
    if run.unobserved:
        run.notes.append(f"A leak in what the tunnel strips would go unseen: {', '.join(run.unobserved)}.")
    if run.tunnel_buffers:
        run.notes.append(
            "The tunnel buffers streams, so the gateway got each reply's events all at once: "
            "its timing, and its handling of an event cut between two reads, were not measured."
        )


async def _prove_values_pass(traffic: Traffic) -> None:
    """The gateway would get the credit for whatever a firewall in the tunnel blocks or masks."""
    mint = Mint(secrets.token_hex(8))
    texts = [mint.value(kind.name, "control").text for kind in CHECK_KINDS]
    trial = Trial(harmless.control("chat", fresh_marker()))
    trial.case.body["messages"][-1]["content"] += f" {' and '.join(texts)}"
    await traffic.send([trial])
    arrived = " ".join(text for exchange in trial.exchanges for text in upstream_strings(exchange))
    if not all(text in arrived for text in texts):
        raise Stop(
            f"The tunnel at {traffic.client.target.shown} blocks or changes personal data by itself.",
            "Turn off its filtering, and check that the URL is the tunnel's and not the gateway's.",
        )


def _diagnose(trial: Trial, target: Target) -> tuple[str, str]:
    reply, url = trial.replies[-1], target.shown
    if any(exchange.tokenless for exchange in trial.exchanges):
        return f"The tunnel at {url} removes the token.", "Let it pass on the Authorization header."
    if trial.exchanges:
        return (
            f"The capture got a request through {url}, but no whole answer came back.",
            "The tunnel must pass on paths and streams unchanged.",
        )
    if reply.failure in (Failure.UNREACHABLE, Failure.TIMEOUT):
        return (
            f"The capture's public URL, {url}, cannot be reached from here.",
            "Start the tunnel, or correct the URL. For a private certificate, pass --ca-file.",
        )
    return (
        f"The capture's public URL, {url}, does not lead to this capture.",
        "Point the tunnel at the port of --capture-port, and turn off any login of its own.",
    )


def _buffered(exchange: Exchange, reply: Reply) -> bool:
    """Whether the reads were bunched. Spans are compared, so that distance does not count."""
    reads, writes = [at for at, _ in reply.arrivals], exchange.written
    return not (reads and writes) or reads[-1] - reads[0] < (writes[-1] - writes[0]) / 2


async def _stripped(capture: Capture, target: Target, tls: ssl.SSLContext | None) -> list[str]:
    words = {name: secrets.token_hex(8) for name in _CHANNELS}
    await asyncio.gather(*(_send(target, tls, _CHANNELS[name], word) for name, word in words.items()))
    seen = [exchange.request for exchange in await capture.drain()]
    return [
        name
        for name, word in words.items()
        if not any(word in repr(_CHANNELS[name].arrives_in(request)) for request in seen)
    ]


async def _send(target: Target, tls: ssl.SSLContext | None, probe: _Probe, word: str) -> None:
    """By hand, as no HTTP client sends extensions or trailers. A probe that fails counts as stripped."""
    url = urlsplit(target.url_for("/chat/completions"))
    body = json.dumps({"model": target.model, **harmless.control("chat", fresh_marker()).body})
    query, header, extension, trailer = (part.format(word) for part in probe[1:])
    if extension or trailer:
        rest = f"Transfer-Encoding: chunked\r\n\r\n{len(body):x}{extension}\r\n{body}\r\n0\r\n{trailer}\r\n"
    else:
        rest = f"Content-Length: {len(body)}\r\n\r\n{body}"
    request = (
        f"POST {url.path}{query} HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer {target.key}\r\n"
        f"Content-Type: application/json\r\nConnection: close\r\n{header}{rest}"
    )
    with suppress(OSError):
        async with asyncio.timeout(_PROBE_SECONDS):
            reader, writer = await network.connect(target.url, tls)
            try:
                writer.write(request.encode())
                await reader.read(1)
            finally:
                writer.transport.abort()
