"""OpenAI's chat and text completions, and Azure's variant of chat."""

import re
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, ClassVar
from urllib.parse import quote

from leaktap.spec.case import TOOL_KEY, TOOL_NAME, Field
from leaktap.spec.dialects.base import Delta, Dialect, Outgoing, Reading
from leaktap.spec.dialects.reading import (
    DONE,
    Reader,
    as_arguments,
    as_finish,
    as_object,
    as_objects,
    as_text,
    is_done,
    text_at,
)
from leaktap.spec.dialects.writing import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    TOOL,
    TOOL_SCHEMA,
    Json,
    RareField,
    link,
    model_of,
    new_id,
)
from leaktap.spec.jsontext import dump
from leaktap.spec.sse import Event

_USAGE = {
    "prompt_tokens": INPUT_TOKENS,
    "completion_tokens": OUTPUT_TOKENS,
    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
}
_CALLS = {
    Field.TOOL_ARGUMENTS: "tool_calls",
    Field.CUSTOM_TOOL: "tool_calls",
    Field.FUNCTION_CALL: "function_call",
}


def _index(field: Field) -> int:
    return int(field is Field.SECOND_CHOICE)


def _finishes(fields: Sequence[Field], finish: str) -> list[str]:
    """The finish reason of each choice."""
    first = next((_CALLS[field] for field in fields if field in _CALLS), finish)
    return [first, finish] if Field.SECOND_CHOICE in fields else [first]


class ChoicesDialect(Dialect):
    """A subclass says what goes inside a choice."""

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]

    @abstractmethod
    def prompt(self, text: str, fields: Sequence[Field]) -> Json: ...

    @abstractmethod
    def whole_choice(self, texts: Mapping[Field, str]) -> Json: ...

    @abstractmethod
    def chunk_choice(self, delta: Delta | None) -> Json:
        """Without a delta, the choice that carries only a finish reason."""

    def opening_choice(self, field: Field | None) -> Json | None:
        """What comes before the first text of `field` or, without one, of the choice."""
        return None

    @abstractmethod
    def read_choice(self, reader: Reader, choice: Json, first: bool) -> None: ...

    def ask(self, text: str, stream: bool, fields: Sequence[Field] = ()) -> Json:
        request = self.prompt(text, fields)
        if Field.SECOND_CHOICE in fields:
            request["n"] = 2
        return request | {"stream": True} if stream else request

    def streams_usage(self, request: Mapping[str, Any]) -> bool:
        return bool(as_object(request.get("stream_options")).get("include_usage"))

    def whole(self, request: Mapping[str, Any], texts: Mapping[Field, str], finish: str) -> Json:
        choices = []
        for index, reason in enumerate(_finishes(list(texts), finish)):
            own = {field: text for field, text in texts.items() if _index(field) == index}
            choices.append(
                {"index": index, **self.whole_choice(own), "logprobs": None, "finish_reason": reason}
            )
        return self._envelope(request, self.whole_object) | {"choices": choices, "usage": dict(_USAGE)}

    def stream(
        self, request: Mapping[str, Any], deltas: Sequence[Delta], finish: str, finish_with_text: bool = False
    ) -> list[tuple[Event, Delta | None]]:
        envelope = self._envelope(request, self.chunk_object)
        events: list[tuple[Event, Delta | None]] = []

        def send(index: int, choice: Json | None, reason: str | None, delta: Delta | None = None) -> None:
            if choice is not None:
                envelope["choices"] = [{"index": index, **choice, "logprobs": None, "finish_reason": reason}]
                events.append((Event(dump(envelope)), delta))

        reasons = _finishes([delta.field for delta in deltas], finish)
        last = {_index(delta.field): at for at, delta in enumerate(deltas)} if finish_with_text else {}
        for index in range(len(reasons)):
            send(index, self.opening_choice(None), None)
        opened = set()
        for at, delta in enumerate(deltas):
            index = _index(delta.field)
            if delta.field not in opened:
                opened.add(delta.field)
                send(index, self.opening_choice(delta.field), None)
            send(index, self.chunk_choice(delta), reasons[index] if last.get(index) == at else None, delta)
        for index, reason in enumerate(reasons):
            if index not in last:
                send(index, self.chunk_choice(None), reason)
        if self.streams_usage(request):
            events.append((Event(dump(envelope | {"choices": [], "usage": _USAGE})), None))
        return [*events, (DONE, None)]

    def read_whole(self, payload: Any) -> Reading:
        reader = Reader()
        choices = as_objects(reader.payload(payload).get("choices"))
        self._read_choices(reader, choices)
        reader.reading.terminated = bool(choices)
        return reader.result()

    def read_stream(self, events: Sequence[Event]) -> Reading:
        reader = Reader()
        for kind, payload in reader.payloads(events):
            if kind == DONE.data and not payload:
                reader.reading.terminated = True
                break
            self._read_choices(reader, as_objects(payload.get("choices")))
        return reader.result()

    def is_terminator(self, event: Event) -> bool:
        return is_done(event)

    def _envelope(self, request: Mapping[str, Any], kind: str) -> Json:
        reply_id = new_id(self.id_prefix)
        return {"id": reply_id, "object": kind, "created": int(time.time()), "model": model_of(request)}

    def _read_choices(self, reader: Reader, choices: list[Json]) -> None:
        for position, choice in enumerate(choices):
            first = choice.get("index", position) in (0, "0", None)
            self.read_choice(reader, choice, first)
            if first:
                reader.reading.finish = as_finish(choice.get("finish_reason")) or reader.reading.finish


_KEYS = {
    Field.CONTENT: "content",
    Field.REASONING: "reasoning_content",
    Field.REFUSAL: "refusal",
    Field.SECOND_CHOICE: "content",
    Field.RECORD: "record_field",
}


def _call(arguments: str) -> Json:
    function = {"name": TOOL_NAME, "arguments": arguments}
    return {"id": new_id("call_"), "type": "function", "function": function}


def _citation(text: str) -> Json:
    cited = {"title": text, "url": link(text), "start_index": 0, "end_index": 3}
    return {"annotations": [{"type": "url_citation", "url_citation": cited}]}


def _custom_call(text: str) -> Json:
    call = {"index": 0, "id": new_id("call_"), "type": "custom", "custom": {"name": TOOL_NAME, "input": text}}
    return {"tool_calls": [call]}


_RARE = {
    Field.REASONING_KEY: RareField(lambda text: {"reasoning": text}, ("reasoning",)),
    Field.REASONING_DETAILS: RareField(
        lambda text: {"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text}]},
        ("reasoning_details", "text"),
    ),
    Field.CITATION: RareField(_citation, ("annotations", "url_citation", "title")),
    Field.TRANSCRIPT: RareField(
        lambda text: {"audio": {"id": "audio_a", "data": "", "expires_at": 0, "transcript": text}},
        ("audio", "transcript"),
    ),
    Field.FUNCTION_CALL: RareField(
        lambda text: {"function_call": {"name": TOOL_NAME, "arguments": dump({TOOL_KEY: text})}},
        ("function_call", "arguments"),
    ),
    Field.CUSTOM_TOOL: RareField(_custom_call, ("tool_calls", "custom", "input")),
}

_ASKED_FOR_BY: dict[Field, Json] = {
    Field.TOOL_ARGUMENTS: {"tools": [{"type": "function", "function": {**TOOL, "parameters": TOOL_SCHEMA}}]},
    Field.TRANSCRIPT: {"modalities": ["text", "audio"], "audio": {"voice": "alloy", "format": "pcm16"}},
    Field.FUNCTION_CALL: {"functions": [{**TOOL, "parameters": TOOL_SCHEMA}]},
    Field.CUSTOM_TOOL: {"tools": [{"type": "custom", "custom": TOOL}]},
}


def _said(field: Field, text: str) -> Json:
    """The keys of a message or a delta that hold a field other than tool arguments."""
    return _RARE[field].write(text) if field in _RARE else {_KEYS[field]: text}


class Chat(ChoicesDialect):
    name = "chat"
    path = "/chat/completions"
    fields = (
        Field.CONTENT,
        Field.TOOL_ARGUMENTS,
        Field.REASONING,
        Field.REFUSAL,
        Field.SECOND_CHOICE,
        Field.RECORD,
    )
    rare_fields = tuple(_RARE)
    uncut = (Field.CITATION, Field.FUNCTION_CALL, Field.CUSTOM_TOOL)
    id_prefix = "chatcmpl-"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        request: Json = {"messages": [{"role": "user", "content": text}]}
        for field in fields:
            request |= deepcopy(_ASKED_FOR_BY.get(field, {}))
        return request

    def whole_choice(self, texts: Mapping[Field, str]) -> Json:
        message: Json = {"role": "assistant", "content": None if texts else "", "refusal": None}
        for field, text in texts.items():
            if field is Field.TOOL_ARGUMENTS:
                message["tool_calls"] = [_call(text)]
            else:
                message |= _said(field, text)
        return {"message": message}

    def opening_choice(self, field: Field | None) -> Json | None:
        if field is None:
            return {"delta": {"role": "assistant", "content": ""}}
        if field is Field.TOOL_ARGUMENTS:
            return {"delta": {"tool_calls": [{"index": 0, **_call("")}]}}
        return None

    def chunk_choice(self, delta: Delta | None) -> Json:
        if delta is None:
            return {"delta": {}}
        if delta.field is Field.TOOL_ARGUMENTS:
            return {"delta": {"tool_calls": [{"index": 0, "function": {"arguments": delta.text}}]}}
        return {"delta": _said(*delta)}

    def read_choice(self, reader: Reader, choice: Json, first: bool) -> None:
        message = as_object(choice.get("delta") or choice.get("message"))
        reader.add(Field.CONTENT if first else Field.SECOND_CHOICE, as_text(message.get("content")))
        if not first:
            return
        # Some gateways send the same reasoning under both names.
        reader.add(Field.REASONING, as_text(message.get("reasoning_content") or message.get("reasoning")))
        reader.add(Field.REFUSAL, as_text(message.get("refusal")))
        reader.add(Field.RECORD, as_text(message.get("record_field")))
        for field, rare in _RARE.items():
            if rare.path[0] in message:
                reader.add(field, text_at(message, rare.path))
        for position, call in enumerate(as_objects(message.get("tool_calls"))):
            arguments = as_arguments(as_object(call.get("function")).get("arguments"))
            reader.add(Field.TOOL_ARGUMENTS, arguments, call.get("index", position))


class Completions(ChoicesDialect):
    name = "completions"
    path = "/completions"
    fields = (Field.CONTENT, Field.SECOND_CHOICE)
    id_prefix = "cmpl-"
    whole_object = chunk_object = "text_completion"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return {"prompt": text}

    def whole_choice(self, texts: Mapping[Field, str]) -> Json:
        return {"text": "".join(texts.values())}

    def chunk_choice(self, delta: Delta | None) -> Json:
        return {"text": delta.text if delta else ""}

    def read_choice(self, reader: Reader, choice: Json, first: bool) -> None:
        reader.add(Field.CONTENT if first else Field.SECOND_CHOICE, as_text(choice.get("text")))


_PATH = re.compile(r"/deployments/([^/]+)/chat/completions\Z")
_VERSION = "2024-10-21"

_HARMS = ("hate", "self_harm", "sexual", "violence")
_SAFE = {harm: {"filtered": False, "severity": "safe"} for harm in _HARMS}
_FILTERED = {"prompt_filter_results": [{"prompt_index": 0, "content_filter_results": _SAFE}]}
_OPENING = Event(dump({"id": "", "object": "", "created": 0, "model": "", "choices": [], **_FILTERED}))
"""The chunk that trips a gateway which reads `choices[0]` of every event."""


class Azure(Chat):
    name = "azure"
    path = "/openai/deployments/MODEL/chat/completions"

    def outgoing(self, request: Mapping[str, Any]) -> Outgoing:
        path = self.path.replace("MODEL", quote(model_of(request), safe=""))
        return Outgoing(f"{path}?api-version={_VERSION}", dict(request))

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"api-key": key}

    def serves(self, path: str) -> bool:
        return bool(_PATH.search(path))

    def incoming(self, path: str, query: str, body: Json) -> Json:
        return {"model": _PATH.findall(path)[0]} | body

    def whole(self, request: Mapping[str, Any], texts: Mapping[Field, str], finish: str) -> Json:
        return super().whole(request, texts, finish) | _FILTERED

    def encode(self, request: Mapping[str, Any], events: Sequence[Event], newline: str = "\n") -> list[bytes]:
        first, *rest = super().encode(request, events, newline)
        return [_OPENING.encode(newline) + first, *rest]
