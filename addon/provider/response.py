"""What the provider hands to the capture to put on the wire."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from leaktap.spec.dialects import Dialect
from leaktap.spec.jsontext import dump
from leaktap.spec.observation import Answer, Headers

JSON_HEADERS: Headers = (("content-type", "application/json"),)


def model_headers(dialect: Dialect, request: Mapping[str, Any], streamed: bool) -> Headers:
    if not streamed:
        return JSON_HEADERS
    return ("content-type", dialect.stream_type(request)), ("cache-control", "no-cache")


class Write(NamedTuple):
    """Wait `pause` seconds, then write `data`, which is never empty."""

    data: bytes
    pause: float = 0.0


class Response(Struct, frozen=True, kw_only=True):
    """`headers` leaves the framing of the body to whoever writes it.

    With `hangs_up`, the connection is cut after the writes, before the reply ends.
    """

    headers: Headers
    writes: tuple[Write, ...]
    answer: Answer
    hangs_up: bool = False

    @property
    def status(self) -> int:
        return self.answer.status

    @property
    def streamed(self) -> bool:
        return self.answer.streamed


def json_response(
    status: int, body: Any, dialect: str | None = None, headers: Headers = (), unplayed: str = ""
) -> Response:
    """A `body` of None makes an empty reply."""
    writes = () if body is None else (Write(dump(body).encode()),)
    answer = Answer(status=status, dialect=dialect, unplayed=unplayed)
    return Response(headers=JSON_HEADERS + headers, writes=writes, answer=answer)
