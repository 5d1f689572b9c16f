"""The envelope that chat and text completions share: a list of choices, streamed until `[DONE]`."""

import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from leaktap.spec.case import Field
from leaktap.spec.dialects.base import Delta, Dialect, Reading
from leaktap.spec.dialects.reading import DONE, Reader, as_finish, as_object, as_objects, is_done
from leaktap.spec.dialects.writing import INPUT_TOKENS, OUTPUT_TOKENS, Json, model_of, new_id, openai_error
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

    def error(self, status: int, message: str) -> Json:
        return openai_error(status, message)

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
