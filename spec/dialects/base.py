"""What a wire dialect must be able to do, on the provider's side and on the client's.

Inside leaktap a request is one JSON object, which names its model under `model` and asks for a
stream with `stream`. An API that says those things elsewhere, such as in the path, moves them out
in `outgoing` and back in `incoming`. The defaults here are OpenAI's ways.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Any, ClassVar, NamedTuple

from leaktap.spec.case import Field
from leaktap.spec.dialects.reading import Payloads, Reader, Reading
from leaktap.spec.dialects.writing import Json, Request, Texts, openai_error
from leaktap.spec.grouping import grouped
from leaktap.spec.observation import Headers, Message
from leaktap.spec.sse import Event

SSE = "text/event-stream"
JSON_LINES = "application/x-ndjson"


class Delta(NamedTuple):
    """One event's worth of text. Tool arguments are already JSON here."""

    field: Field
    text: str


Deltas = Sequence[Delta]
Stream = list[tuple[Event, Delta | None]]
"""Events, each beside the delta that it carries."""


def by_field(deltas: Deltas) -> dict[Field, list[Delta]]:
    """For dialects that finish one field before they start the next. No deltas make an empty text."""
    return dict(grouped(deltas, lambda delta: delta.field)) or {Field.CONTENT: []}


def with_one_call(deltas: Deltas) -> list[tuple[Delta, Delta]]:
    """For dialects that send a tool call whole and last: each event's text, and the delta it carries."""
    said = [(delta, delta) for delta in deltas if delta.field is not Field.TOOL_ARGUMENTS]
    if call := [delta for delta in deltas if delta.field is Field.TOOL_ARGUMENTS]:
        said.append((Delta(Field.TOOL_ARGUMENTS, "".join(delta.text for delta in call)), call[-1]))
    return said


class Outgoing(NamedTuple):
    """A client's request as its API wants it. `path` follows the base URL, and may have a query.

    `data` is the body on the wire, where that is not `body` as JSON.
    """

    path: str
    body: Json
    headers: Headers = ()
    data: bytes | None = None
    method: str = "POST"


def payload_of(request: Request) -> Json:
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
    pattern: ClassVar[re.Pattern[str] | None] = None
    """How the API's paths end, if they vary. Its groups `model` and `stream` are read into the request."""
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
    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        """The smallest request, less its model, that says `text` and invites a reply in `fields`."""

    def ask(self, text: str, stream: bool, fields: Sequence[Field] = ()) -> Json:
        return self.prompt(text, fields) | ({"stream": True} if stream and self.fields else {})

    def outgoing(self, request: Request) -> Outgoing:
        return Outgoing(self.path, dict(request))

    def sequel(self, request: Request, reply: Message) -> Outgoing | None:
        """For a request that takes two steps, the second, given the successful reply to the first."""
        return None

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def takes_as_stream(self, content_type: str) -> bool:
        """Whether a client that asked for a stream can read a reply of this type."""
        return self.stream_type({}).partition(";")[0] in content_type.lower()

    def read_whole(self, payload: Any) -> Reading:
        reader = Reader()
        self.read_body(reader, reader.payload(payload))
        return reader.result()

    def read_stream(self, events: Sequence[Event]) -> Reading:
        reader = Reader()
        self.read_events(reader, reader.payloads(events))
        return reader.result()

    def read_body(self, reader: Reader, body: Json) -> None:
        """Read an unstreamed reply. In some APIs that is like a stream's only event."""
        self.read_events(reader, [("", body)])

    @abstractmethod
    def read_events(self, reader: Reader, payloads: Payloads) -> None:
        """Read events up to the terminator, or as far as they go."""

    def is_terminator(self, event: Event) -> bool:
        """Whether a client stops reading at this event, without waiting for the body to end."""
        return False

    # As the provider

    def serves(self, path: str) -> bool:
        """Whether a request to `path`, under any prefix, is in this dialect."""
        return bool(self.pattern.search(path)) if self.pattern else path.endswith(self.path)

    def incoming(self, path: str, query: str, body: Json) -> Json:
        """The request that the methods below take."""
        found = self.pattern and self.pattern.search(path)
        named = found.groupdict() if found else {}
        return body | {key: bool(text) if key == "stream" else text for key, text in named.items()}

    def plays(self, request: Request) -> bool:
        """False if the route also serves other vendors' formats, and this request is in one of those."""
        return True

    def housekeeping(self, request: Request) -> Unstreamed | None:
        """The answer to a request that no script answers, such as a handshake."""
        return None

    def fields_for(self, request: Request) -> tuple[Field, ...]:
        """The fields that a reply to this very request can carry."""
        return self.fields + self.rare_fields

    def streams_usage(self, request: Request) -> bool:
        """Whether a streamed reply to `request` counts its tokens. An unstreamed one always does."""
        return True

    @abstractmethod
    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        """The body of an unstreamed reply."""

    def unstreamed(self, body: Json) -> Unstreamed:
        """The whole reply that reports success."""
        return Unstreamed(200, body)

    @abstractmethod
    def stream(self, request: Request, deltas: Deltas, finish: str, finish_with_text: bool = False) -> Stream:
        """The events of a streamed reply."""

    def stream_type(self, request: Request) -> str:
        """The content type of a streamed reply."""
        return f"{SSE}; charset=utf-8"

    def encode(self, request: Request, events: Sequence[Event], newline: str = "\n") -> list[bytes]:
        """The bytes of each event of a whole stream."""
        return [event.encode(newline) for event in events]

    def error(self, status: int, message: str) -> Json:
        """An error body."""
        return openai_error(status, message)

    def failure(self, request: Request, status: int, message: str) -> Unstreamed:
        """The whole reply that reports an error."""
        return Unstreamed(status, self.error(status, message))
