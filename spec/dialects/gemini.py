"""Google's Gemini, on its own API and on Vertex AI."""

import re
from collections.abc import Collection, Sequence
from typing import Any
from urllib.parse import parse_qs, quote

from leaktap.spec import jsontext
from leaktap.spec.case import TOOL_NAME, Field
from leaktap.spec.dialects.base import Delta, Deltas, Dialect, Outgoing, Stream, payload_of, with_one_call
from leaktap.spec.dialects.reading import Payloads, Reader, Reading, as_object, as_objects, as_word, inside
from leaktap.spec.dialects.writing import Json, Request, Texts, model_of, new_id, tool, usage
from leaktap.spec.sse import Event

_WHOLE, _STREAMED = ":generateContent", ":streamGenerateContent"
_AS_ARRAY = "(array)"
"""Set in a request that did not ask for `alt=sse`. Its stream is one JSON array, sent bit by bit."""

_USAGE = usage("promptTokenCount", "candidatesTokenCount", "totalTokenCount")
_REASONS = {"stop": "STOP", "length": "MAX_TOKENS"}
_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR")
_FINISHES = {reason: finish for finish, reason in _REASONS.items()} | dict.fromkeys(_FILTERS, "filtered")
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def model_path(request: Request) -> str:
    return f"/models/{quote(model_of(request).removeprefix('models/'))}"


def _part(field: Field, text: str) -> Json:
    if field is Field.TOOL_ARGUMENTS:
        return {"functionCall": {"name": TOOL_NAME, "args": as_object(jsontext.parse(text))}}
    return {"text": text, "thought": True} if field is Field.REASONING else {"text": text}


def _index(field: Field) -> int:
    return int(field is Field.SECOND_CHOICE)


def _candidate(index: int, parts: list[Json], finish: str | None = None) -> Json:
    candidate = {"content": {"role": "model", "parts": parts or [{"text": ""}]}, "index": index}
    return candidate | {"finishReason": _REASONS.get(finish, finish)} if finish else candidate


def _last_chunk(said: Sequence[tuple[Field, str]], fields: Collection[Field], finish: str) -> Json:
    """Says `said`, and finishes each candidate that `fields` belong to."""
    finish = "stop" if Field.TOOL_ARGUMENTS in fields else finish
    candidates = [
        _candidate(index, [_part(field, text) for field, text in said if _index(field) == index], finish)
        for index in range(1 + (Field.SECOND_CHOICE in fields))
    ]
    return {"candidates": candidates, "usageMetadata": dict(_USAGE)}


def _envelope(request: Request) -> Json:
    return {"modelVersion": model_of(request), "responseId": new_id("reply-")}


def _read_candidate(reader: Reader, candidate: Json, first: bool) -> None:
    for part in as_objects(inside(candidate, "content", "parts")):
        if first:
            reader.add(Field.REASONING if part.get("thought") else Field.CONTENT, part.get("text"))
            reader.add_call(inside(part, "functionCall", "args"))
        else:
            reader.add(Field.SECOND_CHOICE, part.get("text"))
    if first and (reason := as_word(candidate.get("finishReason"))):
        reader.reading.finish, reader.reading.terminated = _FINISHES.get(reason, reason), True


class Gemini(Dialect):
    name = "gemini"
    path = f"/models/MODEL{_WHOLE}"
    pattern = re.compile(rf"/(?P<model>[^/]*)(?:{_WHOLE}|(?P<stream>{_STREAMED}))\Z")
    home = "/v1beta"
    vendor = "gemini"
    keep_alive = b""
    fields = (Field.CONTENT, Field.TOOL_ARGUMENTS, Field.REASONING, Field.SECOND_CHOICE)
    uncut = (Field.TOOL_ARGUMENTS,)

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        request: Json = {"contents": [{"role": "user", "parts": [{"text": text}]}]}
        if Field.TOOL_ARGUMENTS in fields:
            request["tools"] = [{"functionDeclarations": [tool()]}]
        if Field.SECOND_CHOICE in fields:
            request["generationConfig"] = {"candidateCount": 2}
        return request

    def outgoing(self, request: Request) -> Outgoing:
        action = f"{_STREAMED}?alt=sse" if request.get("stream") else _WHOLE
        return Outgoing(model_path(request) + action, payload_of(request))

    def auth_headers(self, key: str) -> dict[str, str]:
        # Vertex AI and many gateways read the bearer key instead.
        return super().auth_headers(key) | {"x-goog-api-key": key}

    def read_whole(self, payload: Any) -> Reading:
        reader, chunks = Reader(), payload if isinstance(payload, list) else [payload]
        self.read_events(reader, (("", reader.payload(chunk)) for chunk in chunks))
        return reader.result()

    def read_events(self, reader: Reader, payloads: Payloads) -> None:
        for _, chunk in payloads:
            reader.reading.usage |= bool(chunk.get("usageMetadata"))
            if inside(chunk, "promptFeedback", "blockReason"):
                reader.reading.finish = "filtered"
            for position, candidate in enumerate(as_objects(chunk.get("candidates"))):
                _read_candidate(reader, candidate, not candidate.get("index", position))
        reader.infer_call()

    def incoming(self, path: str, query: str, body: Json) -> Json:
        options = parse_qs(query)
        as_array = "sse" not in options.get("alt", options.get("$alt", []))
        return super().incoming(path, query, body) | {_AS_ARRAY: as_array}

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        return _last_chunk(list(texts.items()), texts, finish) | _envelope(request)

    def stream(self, request: Request, deltas: Deltas, finish: str, finish_with_text: bool = False) -> Stream:
        said = with_one_call(deltas)
        last, carried = said.pop() if finish_with_text and said else (None, None)
        chunks: list[tuple[Json, Delta | None]] = [
            ({"candidates": [_candidate(_index(text.field), [_part(*text)])]}, delta) for text, delta in said
        ]
        fields = {delta.field for delta in deltas}
        chunks.append((_last_chunk([last] if last else [], fields, finish), carried))
        envelope = _envelope(request)
        return [(Event(jsontext.dump(chunk | envelope)), delta) for chunk, delta in chunks]

    def stream_type(self, request: Request) -> str:
        return "application/json" if request.get(_AS_ARRAY) else super().stream_type(request)

    def encode(self, request: Request, events: Sequence[Event], newline: str = "\n") -> list[bytes]:
        if not request.get(_AS_ARRAY):
            return super().encode(request, events, newline)
        items = [(f",{newline}" if at else "[") + event.data for at, event in enumerate(events)]
        items[-1] += "]"
        return [item.encode() for item in items]

    def error(self, status: int, message: str) -> Json:
        word = _STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": word}}
