"""Ollama's own API. It streams unless told not to, and a stream is one JSON object a line."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from leaktap.spec import jsontext
from leaktap.spec.case import TOOL_NAME, Field
from leaktap.spec.dialects.base import JSON_LINES, Delta, Dialect, Outgoing, Reading, with_one_call
from leaktap.spec.dialects.reading import Reader, as_arguments, as_finish, as_object, as_objects, as_word
from leaktap.spec.dialects.writing import (
    EPOCH,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    TOOL,
    TOOL_SCHEMA,
    Json,
    model_of,
)
from leaktap.spec.sse import Event


class OllamaChat(Dialect):
    name = vendor = "ollama"
    path = "/api/chat"
    home = ""
    keep_alive = b""
    fields: ClassVar[tuple[Field, ...]] = (Field.CONTENT, Field.TOOL_ARGUMENTS, Field.REASONING)
    uncut = (Field.TOOL_ARGUMENTS,)

    def ask(self, text: str, stream: bool, fields: Sequence[Field] = ()) -> Json:
        request: Json = {"messages": [{"role": "user", "content": text}]}
        if Field.TOOL_ARGUMENTS in fields:
            request["tools"] = [{"type": "function", "function": {**TOOL, "parameters": TOOL_SCHEMA}}]
        if Field.REASONING in fields:
            request["think"] = True
        return request | {"stream": True} if stream else request

    def outgoing(self, request: Mapping[str, Any]) -> Outgoing:
        """A request with a `prompt` goes to the route for completions, which a gateway may have forgotten."""
        body = {"stream": False, **request}
        if "prompt" in body:
            body.pop("messages", None)
        return Outgoing(OllamaGenerate.path if "prompt" in body else self.path, body)

    def read_whole(self, payload: Any) -> Reading:
        reader = Reader()
        return _read(reader, [reader.payload(payload)])

    def read_stream(self, events: Sequence[Event]) -> Reading:
        reader = Reader()
        return _read(reader, (line for _, line in reader.payloads(events)))

    def incoming(self, path: str, query: str, body: Json) -> Json:
        return body | {"stream": body.get("stream") is not False}

    def whole(self, request: Mapping[str, Any], texts: Mapping[Field, str], finish: str) -> Json:
        reason = "stop" if Field.TOOL_ARGUMENTS in texts else finish
        counts = {"prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
        return self._line(request, texts) | {"done": True, "done_reason": reason, **counts}

    def stream(
        self, request: Mapping[str, Any], deltas: Sequence[Delta], finish: str, finish_with_text: bool = False
    ) -> list[tuple[Event, Delta | None]]:
        said = [({text.field: text.text}, delta) for text, delta in with_one_call(deltas)]
        called = any(delta.field is Field.TOOL_ARGUMENTS for delta in deltas)
        last, carried = said.pop() if finish_with_text and said else ({}, None)
        lines = [(self._line(request, texts), delta) for texts, delta in said]
        closing = self.whole(request, last, "stop" if called else finish)
        return [(Event(jsontext.dump(line)), delta) for line, delta in (*lines, (closing, carried))]

    def stream_type(self, request: Mapping[str, Any]) -> str:
        return JSON_LINES

    def encode(self, request: Mapping[str, Any], events: Sequence[Event], newline: str = "\n") -> list[bytes]:
        return [(event.data + newline).encode() for event in events]

    def error(self, status: int, message: str) -> Json:
        return {"error": message}

    def _line(self, request: Mapping[str, Any], texts: Mapping[Field, str]) -> Json:
        return {"model": model_of(request), "created_at": EPOCH, **self._said(texts), "done": False}

    def _said(self, texts: Mapping[Field, str]) -> Json:
        message: Json = {"role": "assistant", "content": texts.get(Field.CONTENT, ""), **_thinking(texts)}
        if Field.TOOL_ARGUMENTS in texts:
            arguments = as_object(jsontext.parse(texts[Field.TOOL_ARGUMENTS]))
            message["tool_calls"] = [{"function": {"name": TOOL_NAME, "arguments": arguments}}]
        return {"message": message}


class OllamaGenerate(OllamaChat):
    name = "ollama-generate"
    path = "/api/generate"
    fields = (Field.CONTENT, Field.REASONING)

    def ask(self, text: str, stream: bool, fields: Sequence[Field] = ()) -> Json:
        return {"prompt": text, "stream": stream}

    def _said(self, texts: Mapping[Field, str]) -> Json:
        return {"response": texts.get(Field.CONTENT, ""), **_thinking(texts)}


def _thinking(texts: Mapping[Field, str]) -> Json:
    return {"thinking": texts[Field.REASONING]} if Field.REASONING in texts else {}


def _read(reader: Reader, lines: Iterable[Json]) -> Reading:
    reading = reader.reading
    for line in lines:
        said = as_object(line.get("message", line))
        reader.add(Field.CONTENT, as_word(said.get("content" if "message" in line else "response")))
        reader.add(Field.REASONING, as_word(said.get("thinking")))
        for call in as_objects(said.get("tool_calls")):
            reader.add(Field.TOOL_ARGUMENTS, as_arguments(as_object(call.get("function")).get("arguments")))
        if line.get("done") is True:
            reading.finish, reading.terminated = as_finish(line.get("done_reason")) or "stop", True
            reading.usage = "eval_count" in line
            break
    # Ollama has no finish reason of its own for a call.
    if Field.TOOL_ARGUMENTS in reader.result().texts and reading.finish == "stop":
        reading.finish = "tool"
    return reading
