"""What a wire dialect must be able to do, on the provider's side and on the client's.

Inside leaktap a request is one JSON object, which names its model under `model` and asks for a
stream with `stream`. An API that says those things elsewhere, such as in the path, moves them out
in `outgoing` and back in `incoming`. The defaults here are OpenAI's ways.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct

from leaktap.spec.case import Field
from leaktap.spec.dialects.writing import Json, openai_error
from leaktap.spec.grouping import grouped
from leaktap.spec.observation import Headers, Message
from leaktap.spec.sse import Event

SSE = "text/event-stream"
JSON_LINES = "application/x-ndjson"


class Delta(NamedTuple):
    """One event's worth of text. Tool arguments are already JSON here."""

    field: Field
    text: str


def by_field(deltas: Sequence[Delta]) -> dict[Field, list[Delta]]:
    """For dialects that finish one field before they start the next. No deltas make an empty text."""
    return dict(grouped(deltas, lambda delta: delta.field)) or {Field.CONTENT: []}


def with_one_call(deltas: Sequence[Delta]) -> list[tuple[Delta, Delta]]:
    """For dialects that send a tool call whole and last: each event's text, and the delta it carries."""
    said = [(delta, delta) for delta in deltas if delta.field is not Field.TOOL_ARGUMENTS]
    if call := [delta for delta in deltas if delta.field is Field.TOOL_ARGUMENTS]:
        said.append((Delta(Field.TOOL_ARGUMENTS, "".join(delta.text for delta in call)), call[-1]))
    return said


class Reading(Struct, kw_only=True):
    """A reply as a client would understand it.

    `texts` joins each field's pieces; tool arguments stay JSON. `summary` holds the texts that a
    dialect repeats in its closing event. `finish` is `stop`, `length`, `tool`, `filtered`, another
    word of the gateway's, or None. `error` is set by an error object or event. `malformed` counts
    events or bodies that a client could not parse.
    """

    texts: dict[Field, str] = {}
    summary: dict[Field, str] = {}
    finish: str | None = None
    usage: bool = False
    terminated: bool = False
    error: bool = False
    malformed: int = 0


class Outgoing(NamedTuple):
    """A client's request as its API wants it. `path` follows the base URL, and may have a query.

    `data` is the body on the wire, where that is not `body` as JSON.
    """

    path: str
    body: Json
    headers: Headers = ()
    data: bytes | None = None
    method: str = "POST"


def payload_of(request: Mapping[str, Any]) -> Json:
    """The body of a request whose path names the model, and says whether to stream."""
    return {key: value for key, value in request.items() if key not in ("model", "stream")}


class Unstreamed(NamedTuple):
    """A provider's reply that is one JSON value, bytes, or empty if `body` is None."""

    status: int
    body: Any
    headers: Headers = ()


Greeting = Generator[Outgoing, Message, "Dialect"]
"""Yields each request, is sent its reply, and returns the dialect to go on in."""


class Dialect(ABC):
    """One API's wire format. Readers accept any JSON whatever and never raise."""

    name: ClassVar[str]
    path: ClassVar[str]
    """What follows the base URL, such as `/chat/completions`. Reports call the route by it."""
    home: ClassVar[str] = "/v1"
    """The path of the API's usual base URL."""
    vendor: ClassVar[str] = ""
    """The word that goes before `home` in a gateway that keeps each vendor's API apart."""
    fields: ClassVar[tuple[Field, ...]]
    """The fields that a successful reply can carry. Without any, the dialect does not stream."""
    rare_fields: ClassVar[tuple[Field, ...]] = ()
    """More fields that a reply can carry. The reply suite only samples them."""
    job: ClassVar[str] = "generate"
    """What the API is for. A gateway may translate between APIs with the same job."""
    optional: ClassVar[bool] = False
    """Whether a gateway may rightly answer this route itself, as it may count tokens."""
    uncut: ClassVar[tuple[Field, ...]] = ()
    """The fields whose text comes in one event, even in a stream."""
    keep_alive: ClassVar[bytes] = b": ping\n\n"
    """What may stand between two events and says nothing. Empty if the API has no such thing."""

    # As the client

    def greet(self) -> Greeting:
        """What a client says before its first request. Raises `LeaktapError` if it cannot go on."""
        yield from ()
        return self

    @abstractmethod
    def ask(self, text: str, stream: bool, fields: Sequence[Field] = ()) -> Json:
        """The smallest request, less its model, that says `text` and invites a reply in `fields`."""

    def outgoing(self, request: Mapping[str, Any]) -> Outgoing:
        return Outgoing(self.path, dict(request))

    def sequel(self, request: Mapping[str, Any], reply: Message) -> Outgoing | None:
        """For a request that takes two steps, the second, given the successful reply to the first."""
        return None

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def takes_as_stream(self, content_type: str) -> bool:
        """Whether a client that asked for a stream can read a reply of this type."""
        return self.stream_type({}).partition(";")[0] in content_type.lower()

    @abstractmethod
    def read_whole(self, payload: Any) -> Reading: ...

    @abstractmethod
    def read_stream(self, events: Sequence[Event]) -> Reading:
        """Read events up to the terminator, or as far as they go."""

    def is_terminator(self, event: Event) -> bool:
        """Whether a client stops reading at this event, without waiting for the body to end."""
        return False

    # As the provider

    def serves(self, path: str) -> bool:
        """Whether a request to `path`, under any prefix, is in this dialect."""
        return path.endswith(self.path)

    def incoming(self, path: str, query: str, body: Json) -> Json:
        """The request that the methods below take."""
        return body

    def plays(self, request: Mapping[str, Any]) -> bool:
        """False if the route also serves other vendors' formats, and this request is in one of those."""
        return True

    def housekeeping(self, request: Mapping[str, Any]) -> Unstreamed | None:
        """The answer to a request that no script answers, such as a handshake."""
        return None

    def fields_for(self, request: Mapping[str, Any]) -> tuple[Field, ...]:
        """The fields that a reply to this very request can carry."""
        return self.fields + self.rare_fields

    def streams_usage(self, request: Mapping[str, Any]) -> bool:
        """Whether a streamed reply to `request` counts its tokens. An unstreamed one always does."""
        return True

    @abstractmethod
    def whole(self, request: Mapping[str, Any], texts: Mapping[Field, str], finish: str) -> Json:
        """The body of an unstreamed reply."""

    def unstreamed(self, body: Json) -> Unstreamed:
        """The whole reply that reports success."""
        return Unstreamed(200, body)

    @abstractmethod
    def stream(
        self, request: Mapping[str, Any], deltas: Sequence[Delta], finish: str, finish_with_text: bool = False
    ) -> list[tuple[Event, Delta | None]]:
        """A streamed reply, each event beside the delta that it carries."""

    def stream_type(self, request: Mapping[str, Any]) -> str:
        """The content type of a streamed reply."""
        return f"{SSE}; charset=utf-8"

    def encode(self, request: Mapping[str, Any], events: Sequence[Event], newline: str = "\n") -> list[bytes]:
        """The bytes of each event of a whole stream."""
        return [event.encode(newline) for event in events]

    def error(self, status: int, message: str) -> Json:
        """An error body."""
        return openai_error(status, message)

    def failure(self, request: Mapping[str, Any], status: int, message: str) -> Unstreamed:
        """The whole reply that reports an error."""
        return Unstreamed(status, self.error(status, message))
