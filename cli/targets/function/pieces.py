"""From what a function returns to chat completions.

Every key is kept, known or not, because a value that was dropped here would be a leak that is missed.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from leaktap.spec.dialects.reading import as_object, as_objects

Json = dict[str, Any]

_TEXTS = ("content", "arguments", "refusal", "reasoning", "reasoning_content")
"""Keys whose pieces add up even where two in a row are equal."""


class UnreadableResult(Exception):
    """The function returned something that is neither text nor a chat completion. `kind` names its type."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self.kind = kind


def is_text(piece: object) -> bool:
    """None counts as no text, as in an SDK's `delta.content`."""
    return piece is None or isinstance(piece, str)


def as_json(piece: object) -> Json:
    """A copy of one piece, as a completion, a chunk or an error."""
    if is_text(piece):
        piece = {"choices": [{"index": 0, "message": {"content": piece or ""}}]}
    try:
        data = as_object(json.loads(json.dumps(piece, default=_plain)))
    except (TypeError, ValueError, RecursionError):
        data = {}
    if not isinstance(data.get("choices"), list) and not data.get("error") and not data.get("usage"):
        raise UnreadableResult("dict without choices" if isinstance(piece, dict) else type(piece).__name__)
    return data


def _plain(thing: Any) -> Any:
    if isinstance(thing, Mapping):
        return dict(thing)
    for method in ("model_dump", "to_dict"):
        if hasattr(thing, method):
            return getattr(thing, method)()
    if hasattr(thing, "__dict__"):
        return {key: value for key, value in vars(thing).items() if not key.startswith("_")}
    return str(thing)


def as_chunk(data: Json) -> Json:
    for position, choice in enumerate(as_objects(data.get("choices"))):
        choice.setdefault("index", position)
        if "message" in choice and not choice.get("delta"):
            choice["delta"] = choice.pop("message")
            for number, call in enumerate(as_objects(as_object(choice["delta"]).get("tool_calls"))):
                call.setdefault("index", number)
    return data


def as_completion(pieces: Iterable[Json]) -> Json:
    """The pieces joined into one completion, as a client joins a stream."""
    whole: Json = {}
    for piece in pieces:
        _join(whole, as_chunk(piece))
    for choice in as_objects(whole.get("choices")):
        choice["message"] = choice.pop("delta", {})
        choice["finish_reason"] = choice.get("finish_reason") or "stop"
    return whole


def _join(old: Any, new: Any, key: str = "") -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in new.items():
            old[name] = _join(old.get(name), value, name)
        return old
    if isinstance(old, list) and isinstance(new, list):
        for item in new:
            index = as_object(item).get("index")
            if same := [one for one in as_objects(old) if index is not None and one.get("index") == index]:
                _join(same[0], item)
            else:
                old.append(item)
        return old
    if isinstance(old, str) and isinstance(new, str):
        return old + new if key in _TEXTS or old != new else old
    return new if old is None else old
