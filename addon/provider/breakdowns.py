"""Turns an error reply into a failure that has no error status."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from leaktap.addon.provider.response import JSON_HEADERS, Response, Write, stream_headers
from leaktap.spec.case import Breakdown, Field
from leaktap.spec.dialects import Delta, Dialect
from leaktap.spec.sse import Event

_PAGE = b"<html><body>the service is being moved</body></html>"
_FIRST_WORDS = Delta(Field.CONTENT, "let me see, ")


def break_down(error: Response, how: Breakdown, dialect: Dialect, request: Mapping[str, Any]) -> Response:
    """Only a stream can break off or hold an event. Any other reply is dropped, or stays the error."""

    def success(writes: list[Write], streamed: bool) -> Response:
        return Response(
            headers=stream_headers(dialect.stream_type(request)) if streamed else JSON_HEADERS,
            writes=tuple(writes),
            answer=replace(error.answer, status=200, streamed=streamed),
            hangs_up=how is Breakdown.BREAK_OFF,
        )

    if how is Breakdown.GARBLED:
        return success([Write(_PAGE)], streamed=False)
    if how is Breakdown.HANG_UP or not (request.get("stream") and dialect.fields):
        return error if how is Breakdown.ERROR_EVENT else replace(error, writes=(), hangs_up=True)
    events = dialect.stream(request, [_FIRST_WORDS], "stop")
    spoken = next(n for n, (_, delta) in enumerate(events, 1) if delta)
    start = [event for event, _ in events[:spoken]]
    if how is Breakdown.ERROR_EVENT:
        start.append(Event(error.writes[0].data.decode(), "error" if start[0].name else ""))
    return success([Write(data) for data in dialect.encode(request, start)], streamed=True)
