"""From the pieces that a function returns to chat completions."""

from collections.abc import Iterable
from typing import Any

from leaktap.spec.dialects.reading import as_object, as_objects

Json = dict[str, Any]

_TEXTS = ("content", "arguments", "refusal", "reasoning", "reasoning_content")
"""Keys whose pieces add up even where two in a row are equal."""


def as_json(piece: str | Json) -> Json:
    return {"choices": [{"index": 0, "message": {"content": piece}}]} if isinstance(piece, str) else piece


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
