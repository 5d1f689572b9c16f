"""What some providers put in a reply besides its text. Only chat completions have most of these habits."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from leaktap.addon.provider.framing import Piece
from leaktap.spec.case import NO_ARGUMENTS, Field, Habit
from leaktap.spec.dialects import Delta, Dialect
from leaktap.spec.dialects.chat import Chat
from leaktap.spec.dialects.writing import Json, new_id
from leaktap.spec.jsontext import dump
from leaktap.spec.sse import Event

STALL = 0.25
"""Longer than the idle time after which a gateway is likely to send what it holds."""

PAUSES = {Habit.STALL: STALL, Habit.SILENCE: 2.1}

_ASIDE = "and so on "
_FINISH = '"finish_reason":"'
_INCLUDE_LOGPROBS = "message.output_text.logprobs"
_TOKEN_LENGTH = 4

Events = list[tuple[Event, Delta | None]]


def resuming(pieces: Sequence[Piece]) -> int | None:
    """The index of the first piece that starts inside a value."""
    for at, (before, after) in enumerate(pairwise(pieces), 1):
        unfinished = before.spans and before.spans[-1][1] == len(before.delta.text)
        if unfinished and after.spans and after.spans[0][0] == 0:
            return at
    return None


def with_interruption(
    pieces: list[Piece], habit: Habit, dialect: Dialect, request: Mapping[str, Any]
) -> list[Piece]:
    """Put an empty event, or another choice's, inside a value. That choice must have been asked for."""
    has_second_choice = request.get("n") == 2 and Field.SECOND_CHOICE in dialect.fields
    interleaves = habit is Habit.INTERLEAVED and has_second_choice
    if not (interleaves or habit is Habit.EMPTY_EVENT) or (at := resuming(pieces)) is None:
        return pieces
    aside = Delta(Field.SECOND_CHOICE, _ASIDE) if interleaves else Delta(pieces[at].delta.field, "")
    return [*pieces[:at], Piece(aside), *pieces[at:]]


def in_stream(events: Events, habit: Habit, dialect: Dialect, request: Mapping[str, Any]) -> Events:
    if habit is Habit.LOGPROBS and _asks_for_logprobs(request):
        return [(_with_logprobs(event), delta) for event, delta in events]
    if not isinstance(dialect, Chat):
        return events
    if habit is Habit.ROLE:
        return list(_with_role(events))
    if habit is Habit.SECOND_CALL:
        return list(_with_call_before(events))
    if habit in (Habit.NO_FINISH, Habit.NO_ENDING):
        unfinished = [(event, delta) for event, delta in events if delta or _FINISH not in event.data]
        return unfinished[:-1] if habit is Habit.NO_ENDING else unfinished
    return events


def in_reply(body: Json, habit: Habit, dialect: Dialect, request: Mapping[str, Any]) -> Json:
    if habit is Habit.LOGPROBS and _asks_for_logprobs(request):
        _fill_logprobs(body)
    elif habit is Habit.SECOND_CALL and isinstance(dialect, Chat):
        calls = body["choices"][0]["message"].get("tool_calls")
        if calls:
            calls.insert(0, _call_before(calls[0]))
    return body


def _call_before(call: Json) -> Json:
    return call | {"id": new_id("call_"), "function": call["function"] | {"arguments": NO_ARGUMENTS}}


def _with_call_before(events: Events) -> Iterator[tuple[Event, Delta | None]]:
    for event, delta in events:
        if '"tool_calls":[' not in event.data:
            yield event, delta
            continue
        payload = json.loads(event.data)
        calls = payload["choices"][0]["delta"]["tool_calls"]
        [call] = calls
        if "id" in call:
            calls[0] = _call_before(call)
            yield Event(dump(payload)), None
        calls[0] = call | {"index": 1}
        yield Event(dump(payload)), delta


def _with_role(events: Events) -> Iterator[tuple[Event, Delta | None]]:
    """Each event with text names the role, and no event opens the stream by naming it alone."""
    for event, delta in events[1:]:
        if delta:
            payload = json.loads(event.data)
            payload["choices"][0]["delta"]["role"] = "assistant"
            event = Event(dump(payload))
        yield event, delta


def _with_logprobs(event: Event) -> Event:
    if '"logprobs"' not in event.data:
        return event
    payload = json.loads(event.data)
    _fill_logprobs(payload)
    return Event(dump(payload), event.name)


def _asks_for_logprobs(request: Mapping[str, Any]) -> bool:
    included = request.get("include")
    return bool(request.get("logprobs")) or (isinstance(included, list) and _INCLUDE_LOGPROBS in included)


def _fill_logprobs(node: Any) -> None:
    """Fill in every empty `logprobs` of a reply or an event, from the text beside it."""
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _fill_logprobs(child)
    match node:
        case {"logprobs": None, "message": said} | {"logprobs": None, "delta": said} if said.get("content"):
            node["logprobs"] = {"content": _entries(said["content"]), "refusal": None}
        case {"logprobs": None, "text": str(text)} if text:
            tokens = _tokens(text)
            alternatives = [{token: 0.0} for token in tokens]
            node["logprobs"] = {
                "tokens": tokens,
                "token_logprobs": [0.0] * len(tokens),
                "top_logprobs": alternatives,
            }
        case {"logprobs": [], "text": str(text)} | {"logprobs": [], "delta": str(text)}:
            node["logprobs"] = _entries(text)


def _tokens(text: str) -> list[str]:
    return [text[at : at + _TOKEN_LENGTH] for at in range(0, len(text), _TOKEN_LENGTH)]


def _entries(text: str) -> list[Json]:
    chosen = [
        {"token": token, "logprob": 0.0, "bytes": list(token.encode(errors="replace"))}
        for token in _tokens(text)
    ]
    return [entry | {"top_logprobs": [entry]} for entry in chosen]
