"""Ollama's own API. It streams unless told not to, and a stream is one JSON object a line."""

from collections.abc import Sequence
from typing import ClassVar

from leaktap.spec import jsontext
from leaktap.spec.case import TOOL_NAME, Field
from leaktap.spec.dialects.base import JSON_LINES, Deltas, Dialect, Outgoing, Stream, with_one_call
from leaktap.spec.dialects.reading import Payloads, Reader, as_object, as_objects, as_word, inside
from leaktap.spec.dialects.writing import EPOCH, Json, Request, Texts, model_of, tool, usage
from leaktap.spec.sse import Event


class OllamaChat(Dialect):
    name = vendor = "ollama"
    path = "/api/chat"
    home = ""
    keep_alive = b""
    fields: ClassVar[tuple[Field, ...]] = (Field.CONTENT, Field.TOOL_ARGUMENTS, Field.REASONING)
    uncut = (Field.TOOL_ARGUMENTS,)

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        request: Json = {"messages": [{"role": "user", "content": text}]}
        if Field.TOOL_ARGUMENTS in fields:
            request["tools"] = [{"type": "function", "function": tool()}]
        if Field.REASONING in fields:
            request["think"] = True
        return request

    def outgoing(self, request: Request) -> Outgoing:
        """A request with a `prompt` goes to the route for completions, which a gateway may have forgotten."""
        body = {"stream": False, **request}
        if "prompt" in body:
            body.pop("messages", None)
        return Outgoing(OllamaGenerate.path if "prompt" in body else self.path, body)

    def read_events(self, reader: Reader, payloads: Payloads) -> None:
        for _, line in payloads:
            said = as_object(line.get("message", line))
            reader.add(Field.CONTENT, said.get("content" if "message" in line else "response"))
            reader.add(Field.REASONING, said.get("thinking"))
            for call in as_objects(said.get("tool_calls")):
                reader.add_call(inside(call, "function", "arguments"))
            if line.get("done") is True:
                reader.finish(as_word(line.get("done_reason")) or "stop")
                reader.reading.terminated, reader.reading.usage = True, "eval_count" in line
                break
        reader.infer_call()

    def incoming(self, path: str, query: str, body: Json) -> Json:
        return body | {"stream": body.get("stream") is not False}

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        reason = "stop" if Field.TOOL_ARGUMENTS in texts else finish
        counts = usage("prompt_eval_count", "eval_count")
        return self._line(request, texts) | {"done": True, "done_reason": reason, **counts}

    def stream(self, request: Request, deltas: Deltas, finish: str, finish_with_text: bool = False) -> Stream:
        said = [({text.field: text.text}, delta) for text, delta in with_one_call(deltas)]
        called = any(delta.field is Field.TOOL_ARGUMENTS for delta in deltas)
        last, carried = said.pop() if finish_with_text and said else ({}, None)
        lines = [(self._line(request, texts), delta) for texts, delta in said]
        closing = self.whole(request, last, "stop" if called else finish)
        return [(Event(jsontext.dump(line)), delta) for line, delta in (*lines, (closing, carried))]

    def stream_type(self, request: Request) -> str:
        return JSON_LINES

    def encode(self, request: Request, events: Sequence[Event], newline: str = "\n") -> list[bytes]:
        return [(event.data + newline).encode() for event in events]

    def error(self, status: int, message: str) -> Json:
        return {"error": message}

    def _line(self, request: Request, texts: Texts) -> Json:
        return {"model": model_of(request), "created_at": EPOCH, **self._said(texts), "done": False}

    def _said(self, texts: Texts) -> Json:
        message: Json = {"role": "assistant", "content": texts.get(Field.CONTENT, ""), **_thinking(texts)}
        if Field.TOOL_ARGUMENTS in texts:
            arguments = as_object(jsontext.parse(texts[Field.TOOL_ARGUMENTS]))
            message["tool_calls"] = [{"function": {"name": TOOL_NAME, "arguments": arguments}}]
        return {"message": message}


class OllamaGenerate(OllamaChat):
    name = "ollama-generate"
    path = "/api/generate"
    fields = (Field.CONTENT, Field.REASONING)

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return {"prompt": text}

    def _said(self, texts: Texts) -> Json:
        return {"response": texts.get(Field.CONTENT, ""), **_thinking(texts)}


def _thinking(texts: Texts) -> Json:
    return {"thinking": texts[Field.REASONING]} if Field.REASONING in texts else {}
