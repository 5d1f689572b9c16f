"""What the dialects share when they read a reply, which may hold any JSON whatever."""

from collections.abc import Iterable, Iterator
from typing import Any

from leaktap.spec import jsontext
from leaktap.spec.case import Field
from leaktap.spec.dialects.base import Reading
from leaktap.spec.sse import Event

DONE = Event("[DONE]")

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


def as_arguments(node: Any) -> str:
    """Tool arguments as JSON text, whether they came as text or as an object."""
    try:
        return jsontext.dump(node) if isinstance(node, dict) else as_word(node)
    except RecursionError:
        return ""


def as_finish(node: Any) -> str | None:
    word = as_word(node)
    return _FINISH.get(word, word) or None


def is_done(event: Event) -> bool:
    return event.data.strip() == DONE.data


def type_of(event: Event, payload: Any) -> str:
    """The type of an event in the dialects that state it twice, where a gateway may keep only one."""
    return as_word(as_object(payload).get("type")) or event.name


def has_type(event: Event, types: tuple[str, ...]) -> bool:
    if event.name not in types and not any(name in event.data for name in types):
        return False
    return type_of(event, jsontext.parse(event.data)) in types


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

    def payloads(self, events: Iterable[Event]) -> Iterator[tuple[str, dict[str, Any]]]:
        """The type and payload of each event that is more than a keep-alive."""
        for event in events:
            if event.name == "error":
                self.reading.error = True
            if is_done(event):
                yield DONE.data, {}
            elif event.name != "ping" and event.data.strip():
                payload = self.payload(jsontext.parse(event.data))
                yield type_of(event, payload), payload

    def add(self, field: Field, text: str, slot: Any = 0) -> None:
        """`slot` keeps apart the pieces of tool calls that are streamed side by side."""
        if text:
            self._pieces.setdefault((field, slot if isinstance(slot, int) else 0), []).append(text)

    def result(self) -> Reading:
        texts: dict[Field, str] = {}
        for (field, _), pieces in sorted(self._pieces.items(), key=lambda item: item[0][1]):
            texts[field] = texts.get(field, "") + "".join(pieces)
        self.reading.texts = texts
        return self.reading
