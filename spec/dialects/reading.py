"""What the dialects share when they read a reply, which may hold any JSON whatever."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct

from leaktap.spec import jsontext
from leaktap.spec.case import Field
from leaktap.spec.dialects.writing import RareField
from leaktap.spec.sse import Event

DONE = Event("[DONE]")

Payloads = Iterable[tuple[str, dict[str, Any]]]
"""The type and the JSON of each event."""

_FINISHES = {
    "stop": ("end_turn", "stop_sequence"),
    "length": ("max_tokens", "max_output_tokens"),
    "tool": ("tool_calls", "function_call", "tool_use"),
    "filtered": ("content_filter", "refusal"),
}
_FINISH = {word: finish for finish, words in _FINISHES.items() for word in words}


def as_object(node: Any) -> dict[str, Any]:
    return node if isinstance(node, dict) else {}


def as_objects(node: Any) -> list[dict[str, Any]]:
    return [item for item in node if isinstance(item, dict)] if isinstance(node, list) else []


def as_word(node: Any) -> str:
    return node if isinstance(node, str) else ""


def inside(node: Any, *keys: str) -> Any:
    """What these keys lead to in nested objects, or None."""
    for key in keys:
        node = as_object(node).get(key)
    return node


def as_text(node: Any) -> str:
    """A string, or the text of a list of parts."""
    if isinstance(node, list):
        return "".join(as_word(part.get("text") if isinstance(part, dict) else part) for part in node)
    return as_word(node)


def text_at(node: Any, path: tuple[str, ...]) -> str:
    """The first text that these keys lead to, through any lists on the way."""
    nodes = [node]
    for key in path:
        nodes = [each.get(key) for node in nodes for each in as_objects(node) or [as_object(node)]]
    return next(filter(None, map(as_text, nodes)), "")


def as_finish(node: Any) -> str | None:
    word = as_word(node)
    return _FINISH.get(word, word) or None


def is_done(event: Event) -> bool:
    return event.data.strip() == DONE.data


def _type_of(event: Event, payload: Any) -> str:
    """The type of an event in the dialects that state it twice, where a gateway may keep only one."""
    return as_word(inside(payload, "type")) or event.name


def has_type(event: Event, types: tuple[str, ...]) -> bool:
    if event.name not in types and not any(name in event.data for name in types):
        return False
    return _type_of(event, jsontext.parse(event.data)) in types


class Reading(Struct, kw_only=True):
    """A reply as a client would understand it.

    `texts` joins each field's pieces; tool arguments stay JSON. `summary` holds the texts that a
    dialect repeats in its closing event. `finish` is `stop`, `length`, `tool`, `filtered`, another
    word of the gateway's, or None. `error` is set by an error object or event. `malformed` counts
    events or bodies that a client could not parse.
    """

    texts: dict[Field, str] = {}
    summary: dict[Field, str] = {}
    finish: str | None = None
    usage: bool = False
    terminated: bool = False
    error: bool = False
    malformed: int = 0


class Reader:
    """Gathers a `Reading`. A dialect adds what it finds in each payload."""

    def __init__(self) -> None:
        self.reading = Reading()
        self._pieces: dict[tuple[Field, int], list[str]] = {}

    def payload(self, node: Any) -> dict[str, Any]:
        """Note what all dialects say alike."""
        if not isinstance(node, dict):
            self.reading.malformed += 1
            return {}
        if node.get("error") or node.get("type") == "error":
            self.reading.error = True
        if node.get("usage"):
            self.reading.usage = True
        return node

    def payloads(self, events: Iterable[Event]) -> Payloads:
        """The type and payload of each event that is more than a keep-alive."""
        for event in events:
            if event.name == "error":
                self.reading.error = True
            if is_done(event):
                yield DONE.data, {}
            elif event.name != "ping" and event.data.strip():
                payload = self.payload(jsontext.parse(event.data))
                yield _type_of(event, payload), payload

    def add(self, field: Field, text: Any, slot: Any = 0) -> None:
        """Anything but a string is ignored. `slot` keeps apart tool calls that are streamed side by side."""
        if as_word(text):
            self._pieces.setdefault((field, slot if isinstance(slot, int) else 0), []).append(text)

    def add_call(self, arguments: Any, slot: Any = 0) -> None:
        """Tool arguments are kept as JSON text, whether they came as text or as an object."""
        with suppress(RecursionError):
            text = jsontext.dump(arguments) if isinstance(arguments, dict) else arguments
            self.add(Field.TOOL_ARGUMENTS, text, slot)

    def add_rare(self, fields: Mapping[Field, RareField], node: Any) -> None:
        for field, rare in fields.items():
            self.add(field, text_at(node, rare.path))

    def finish(self, reason: Any) -> None:
        """Note a finish reason, if there is one."""
        self.reading.finish = as_finish(reason) or self.reading.finish

    def infer_call(self) -> None:
        """For an API that has no finish reason of its own for a call."""
        if Field.TOOL_ARGUMENTS in self.result().texts and self.reading.finish == "stop":
            self.reading.finish = "tool"

    def result(self) -> Reading:
        texts: dict[Field, str] = {}
        for (field, _), pieces in sorted(self._pieces.items(), key=lambda item: item[0][1]):
            texts[field] = texts.get(field, "") + "".join(pieces)
        self.reading.texts = texts
        return self.reading
