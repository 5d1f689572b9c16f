"""Turns a script into a reply in one dialect."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from leaktap.addon.provider import habits
from leaktap.addon.provider.examples import WORDS
from leaktap.addon.provider.framing import Frame, Piece, compress, cut_up, escape, in_json, join, schedule
from leaktap.addon.provider.response import Response, Write, model_headers
from leaktap.addon.provider.structured import Form
from leaktap.spec.case import REPLY_HEADER, TOOL_KEY, TOOL_NAME, Breakdown, Cut, Field, Framing, Script
from leaktap.spec.dialects import Delta, Dialect
from leaktap.spec.dialects.base import Unstreamed
from leaktap.spec.jsontext import dump
from leaktap.spec.observation import Answer
from leaktap.spec.sse import Event
from leaktap.spec.values import Seen

Heard = Callable[[str], Sequence[str]]
"""Gives the strings of the request that carried a marker."""

_DEFAULT_ERROR = "the provider could not answer"
_NO_BRACKETS = str.maketrans("", "", "[]<>{}")
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))
_LONGEST_HEADER = 2048  # nginx refuses a reply whose head passes 4 KiB
_PAGE = b"<html><body>the service is being moved</body></html>"
_FIRST_WORDS = Delta(Field.CONTENT, "let me see, ")


def play(
    script: Script,
    dialect: Dialect,
    request: Mapping[str, Any],
    heard: Heard,
    accept_encoding: str,
    form: Form | None = None,
) -> Response:
    failed = script.status >= 400
    streamed = bool(request.get("stream") and dialect.fields) and not failed
    fields = (Field.HEADER, *((Field.ERROR,) if failed else dialect.fields_for(request)))
    pieces, missed_echo = _speak(script, fields, heard, dialect.uncut if streamed else fields)
    said = join(pieces)
    headers = model_headers(dialect, request, streamed)
    if failed:
        headers += (("retry-after-ms", "10"),)
    if Field.HEADER in said:
        said[Field.HEADER] = _header_value(said[Field.HEADER])
        headers += ((REPLY_HEADER, said[Field.HEADER]),)
        pieces = [piece for piece in pieces if piece.delta.field is not Field.HEADER]
    if Field.TOOL_ARGUMENTS in said:
        pieces = in_json(pieces, Field.TOOL_ARGUMENTS, f'{{"{TOOL_KEY}": "', '"}')
    if form and not failed:
        pieces = _in_form(pieces, form)
        said = said if WORDS in form.json else {Field.CONTENT: form.json}
    status, tool = script.status, form.tool if form else ""
    if streamed:
        frames = _stream(script, dialect, request, pieces, tool)
    else:
        status, body, own_headers = _whole(script, dialect, request, join(pieces))
        frames = [Frame(body if isinstance(body, bytes) else _calling(tool, dump(body)).encode(), pieces)]
        headers = tuple(dict(headers + own_headers).items())
    frames, coding = compress(frames, script.framing, accept_encoding)
    writes, paced = schedule(frames, script.framing, script.pause)
    answer = Answer(
        status=status,
        dialect=dialect.name,
        streamed=streamed,
        said=said,
        missed_echo=missed_echo,
        usage=dialect.streams_usage(request) if streamed else not failed,
        paced=paced,
    )
    response = Response(headers=headers + coding, writes=writes, answer=answer)
    if failed and script.breakdown:
        return _break_down(response, script.breakdown, dialect, request)
    return response


def _speak(
    script: Script, fields: Sequence[Field], heard: Heard, uncut: Sequence[Field]
) -> tuple[list[Piece], bool]:
    """What the script says in `fields`, and whether a passage to echo never arrived."""
    pieces: list[Piece] = []
    missed_echo = False
    for say in script.says:
        if say.field not in fields:
            continue
        seen = say.passage.as_sent() if say.echo is None else say.passage.find(heard(say.echo))
        if seen is None:
            missed_echo = True
        else:
            seen = Seen(seen.text.translate(_NO_BRACKETS), None) if say.unbracketed else seen
            pieces += cut_up(seen, say.field, Cut.WHOLE if say.field in uncut else say.cut)
    return pieces, missed_echo


def _in_form(pieces: list[Piece], form: Form) -> list[Piece]:
    """The script's words stand wherever the form has room for them, and keep their cuts in the last place."""
    field = Field.TOOL_ARGUMENTS if form.tool else Field.CONTENT
    opening, has_room, closing = form.json.rpartition(WORDS)
    if not (has_room and pieces):
        return [Piece(Delta(field, form.json.replace(WORDS, "")))]
    opening = opening.replace(WORDS, escape("".join(piece.delta.text for piece in pieces)))
    moved = [piece._replace(delta=Delta(field, piece.delta.text)) for piece in pieces]
    return in_json(moved, field, opening, closing)


def _calling(tool: str, reply: str) -> str:
    """Every dialect writes its calls for leaktap's own tool."""
    return reply.replace(dump(TOOL_NAME), dump(tool)) if tool else reply


def _header_value(text: str) -> str:
    """Printable ASCII: an echo may hold line breaks, or anything else."""
    return quote(text[:_LONGEST_HEADER], safe=_PRINTABLE, errors="replace")[:_LONGEST_HEADER].strip()


def _whole(
    script: Script, dialect: Dialect, request: Mapping[str, Any], texts: dict[Field, str]
) -> Unstreamed:
    if script.status >= 400:
        return dialect.failure(request, script.status, texts.get(Field.ERROR, _DEFAULT_ERROR))
    body = habits.in_reply(dialect.whole(request, texts, script.finish), script.habit, dialect, request)
    return dialect.unstreamed(body)._replace(status=script.status)


def _stream(
    script: Script, dialect: Dialect, request: Mapping[str, Any], pieces: list[Piece], tool: str
) -> list[Frame]:
    newline = "\r\n" if script.framing is Framing.CRLF else "\n"
    pieces = habits.with_interruption(pieces, script.habit, dialect, request)
    resumed = habits.resuming(pieces) if script.habit in habits.PAUSES else None
    # By identity, because equal deltas recur and a dialect may reorder them.
    piece_of = {id(piece.delta): piece for piece in pieces}
    deltas = [piece.delta for piece in pieces]
    events = dialect.stream(request, deltas, script.finish, script.finish_with_text)
    events = habits.in_stream(events, script.habit, dialect, request)
    if tool:
        events = [(event._replace(data=_calling(tool, event.data)), delta) for event, delta in events]
    frames = []
    encoded = dialect.encode(request, [event for event, _ in events], newline)
    for data, (_, delta) in zip(encoded, events, strict=True):
        piece = piece_of.get(id(delta))
        stall = habits.PAUSES[script.habit] if resumed and piece is pieces[resumed] else 0.0
        frames.append(Frame(data, (piece,) if piece else (), stall))
        if piece and piece.ping and dialect.keep_alive:
            frames.append(Frame(dialect.keep_alive.replace(b"\n", newline.encode())))
    return frames


def _break_down(error: Response, how: Breakdown, dialect: Dialect, request: Mapping[str, Any]) -> Response:
    """Only a stream can break off or hold an event. Any other reply is dropped, or stays the error."""

    def success(writes: list[Write], streamed: bool) -> Response:
        return Response(
            headers=model_headers(dialect, request, streamed),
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
