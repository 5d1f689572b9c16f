"""The model APIs that leaktap speaks, as a client and as a provider."""

import codecs
from urllib.parse import unquote

from leaktap.spec import eventstream, jsontext, sse
from leaktap.spec.dialects.app import App
from leaktap.spec.dialects.base import JSON_LINES, Delta, Dialect
from leaktap.spec.dialects.bedrock import Bedrock
from leaktap.spec.dialects.chat import Azure, Chat, Completions
from leaktap.spec.dialects.embeddings import OTHER_EMBEDDINGS, Embeddings
from leaktap.spec.dialects.gemini import Gemini
from leaktap.spec.dialects.hosted import BedrockClaude, BedrockNova, VertexClaude
from leaktap.spec.dialects.mcp import Mcp
from leaktap.spec.dialects.messages import Messages
from leaktap.spec.dialects.ollama import OllamaChat, OllamaGenerate
from leaktap.spec.dialects.reading import Reading
from leaktap.spec.dialects.responses import Responses
from leaktap.spec.dialects.wordless import SIDE_ROUTES
from leaktap.spec.observation import Message

__all__ = ["DEFAULT_ROUTES", "DIALECTS", "OPT_IN_ROUTES", "Delta", "Dialect", "Reading"]


def _by_name(*dialects: Dialect) -> dict[str, Dialect]:
    return {dialect.name: dialect for dialect in dialects}


DEFAULT_ROUTES = _by_name(Chat(), Responses(), Messages(), Completions(), Embeddings(), *SIDE_ROUTES)
"""The APIs that every check tries."""

OPT_IN_ROUTES = _by_name(Gemini(), Bedrock(), Mcp(), OllamaChat())
"""Those that it tries when `--route` names them."""

_PROVIDERS = _by_name(
    Azure(), BedrockClaude(), BedrockNova(), VertexClaude(), OllamaGenerate(), *OTHER_EMBEDDINGS
)

DIALECTS = DEFAULT_ROUTES | OPT_IN_ROUTES | _PROVIDERS | _by_name(App())
"""All that the capture answers in, and an application's own API."""

# The longest path that fits wins, so that `/chat/completions` is not taken for `/completions`.
_LONGEST_FIRST = sorted(DIALECTS.values(), key=lambda dialect: -len(dialect.path))


def path_of(target: str) -> str:
    """A request target's path, without host, query or trailing slash."""
    path = target.partition("?")[0].partition("#")[0]
    if not path.startswith("/") and "://" in path:
        path = "/" + path.partition("://")[2].partition("/")[2]
    return unquote(path).rstrip("/")


def for_path(target: str) -> Dialect | None:
    """The dialect spoken at a request target, under any prefix."""
    path = path_of(target)
    return next((dialect for dialect in _LONGEST_FIRST if dialect.serves(path)), None)


def decoder_for(body: bytes) -> sse.Decoder | sse.LineDecoder | eventstream.FrameDecoder:
    """What turns this stream into events."""
    if body.startswith(b"{") and b"\n{" in body:
        return sse.LineDecoder()
    return eventstream.FrameDecoder() if eventstream.is_framed(body) else sse.Decoder()


def read_reply(dialect: Dialect, message: Message) -> Reading:
    """Read a decompressed reply as JSON or as events, by what it holds: gateways mislabel both."""
    body = message.body
    if isinstance(dialect, App):
        return dialect.read(body)
    if eventstream.is_framed(body):
        frames = eventstream.FrameDecoder()
        reading = dialect.read_stream(frames.feed(body))
        reading.malformed += bool(frames.rest)
        return reading
    if dialect.stream_type({}) == JSON_LINES and jsontext.parse(body) is None:
        return dialect.read_stream(sse.LineDecoder().feed(body + b"\n"))
    if body.removeprefix(codecs.BOM_UTF8).lstrip()[:1] not in (b"{", b"["):
        decoder = sse.Decoder()
        events = decoder.feed(body)
        last = decoder.unfinished()
        if last and dialect.is_terminator(last):
            events.append(last)
        if dialect.fields and (events or last):
            return dialect.read_stream(events)
    return dialect.read_whole(jsontext.parse(body))
