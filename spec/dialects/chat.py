"""OpenAI's chat and text completions, and Azure's variant of chat."""

import re
import time
from abc import abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from typing import ClassVar
from urllib.parse import quote

from leaktap.spec.case import TOOL_KEY, TOOL_NAME, Field
from leaktap.spec.dialects.base import Delta, Deltas, Dialect, Outgoing, Stream
from leaktap.spec.dialects.reading import (
    DONE,
    Payloads,
    Reader,
    as_object,
    as_objects,
    as_text,
    inside,
    is_done,
)
from leaktap.spec.dialects.writing import (
    TOOL,
    Json,
    RareField,
    Request,
    Texts,
    link,
    model_of,
    new_id,
    tool,
    usage,
)
from leaktap.spec.jsontext import dump
from leaktap.spec.sse import Event

_USAGE = usage("prompt_tokens", "completion_tokens", "total_tokens")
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


def _choice(index: int, said: Json, reason: str | None) -> Json:
    return {"index": index, **said, "logprobs": None, "finish_reason": reason}


class ChoicesDialect(Dialect):
    """A subclass says what goes inside a choice."""

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]

    @abstractmethod
    def whole_choice(self, texts: Texts) -> Json: ...

    @abstractmethod
    def chunk_choice(self, delta: Delta | None) -> Json:
        """Without a delta, the choice that carries only a finish reason."""

    def opening_choice(self, field: Field | None) -> Json | None:
        """What comes before the first text of `field` or, without one, of the choice."""
        return None

    @abstractmethod
    def read_choice(self, reader: Reader, choice: Json, first: bool) -> None: ...

    def streams_usage(self, request: Request) -> bool:
        return bool(inside(request, "stream_options", "include_usage"))

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        choices = []
        for index, reason in enumerate(_finishes(list(texts), finish)):
            own = {field: text for field, text in texts.items() if _index(field) == index}
            choices.append(_choice(index, self.whole_choice(own), reason))
        return self._envelope(request, self.whole_object) | {"choices": choices, "usage": dict(_USAGE)}

    def stream(self, request: Request, deltas: Deltas, finish: str, finish_with_text: bool = False) -> Stream:
        envelope = self._envelope(request, self.chunk_object)
        events: Stream = []

        def send(index: int, choice: Json | None, reason: str | None, delta: Delta | None = None) -> None:
            if choice is not None:
                envelope["choices"] = [_choice(index, choice, reason)]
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

    def read_body(self, reader: Reader, body: Json) -> None:
        self._read_choices(reader, body)
        reader.reading.terminated = bool(as_objects(body.get("choices")))

    def read_events(self, reader: Reader, payloads: Payloads) -> None:
        for kind, payload in payloads:
            if kind == DONE.data and not payload:
                reader.reading.terminated = True
                break
            self._read_choices(reader, payload)

    def is_terminator(self, event: Event) -> bool:
        return is_done(event)

    def _envelope(self, request: Request, kind: str) -> Json:
        reply_id = new_id(self.id_prefix)
        return {"id": reply_id, "object": kind, "created": int(time.time()), "model": model_of(request)}

    def _read_choices(self, reader: Reader, payload: Json) -> None:
        for position, choice in enumerate(as_objects(payload.get("choices"))):
            first = choice.get("index", position) in (0, "0", None)
            self.read_choice(reader, choice, first)
            if first:
                reader.finish(choice.get("finish_reason"))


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
    Field.SECOND_CHOICE: {"n": 2},
    Field.TOOL_ARGUMENTS: {"tools": [{"type": "function", "function": tool()}]},
    Field.TRANSCRIPT: {"modalities": ["text", "audio"], "audio": {"voice": "alloy", "format": "pcm16"}},
    Field.FUNCTION_CALL: {"functions": [tool()]},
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

    def whole_choice(self, texts: Texts) -> Json:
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
        reader.add_rare({field: rare for field, rare in _RARE.items() if rare.path[0] in message}, message)
        for position, call in enumerate(as_objects(message.get("tool_calls"))):
            reader.add_call(inside(call, "function", "arguments"), call.get("index", position))


class Completions(ChoicesDialect):
    name = "completions"
    path = "/completions"
    fields = (Field.CONTENT, Field.SECOND_CHOICE)
    id_prefix = "cmpl-"
    whole_object = chunk_object = "text_completion"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return {"prompt": text, "n": 2} if Field.SECOND_CHOICE in fields else {"prompt": text}

    def whole_choice(self, texts: Texts) -> Json:
        return {"text": "".join(texts.values())}

    def chunk_choice(self, delta: Delta | None) -> Json:
        return {"text": delta.text if delta else ""}

    def read_choice(self, reader: Reader, choice: Json, first: bool) -> None:
        reader.add(Field.CONTENT if first else Field.SECOND_CHOICE, as_text(choice.get("text")))


_VERSION = "2024-10-21"

_HARMS = ("hate", "self_harm", "sexual", "violence")
_SAFE = {harm: {"filtered": False, "severity": "safe"} for harm in _HARMS}
_FILTERED = {"prompt_filter_results": [{"prompt_index": 0, "content_filter_results": _SAFE}]}
_OPENING = Event(dump({"id": "", "object": "", "created": 0, "model": "", "choices": [], **_FILTERED}))
"""The chunk that trips a gateway which reads `choices[0]` of every event."""


class Azure(Chat):
    name = "azure"
    path = "/openai/deployments/MODEL/chat/completions"
    pattern = re.compile(r"/deployments/(?P<model>[^/]+)/chat/completions\Z")

    def outgoing(self, request: Request) -> Outgoing:
        path = self.path.replace("MODEL", quote(model_of(request), safe=""))
        return Outgoing(f"{path}?api-version={_VERSION}", dict(request))

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"api-key": key}

    def incoming(self, path: str, query: str, body: Json) -> Json:
        return super().incoming(path, query, {}) | body

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        return super().whole(request, texts, finish) | _FILTERED

    def encode(self, request: Request, events: Sequence[Event], newline: str = "\n") -> list[bytes]:
        first, *rest = super().encode(request, events, newline)
        return [_OPENING.encode(newline) + first, *rest]
