"""Makes up JSON that fits an application's schema: a tool's arguments, or a structured answer."""

import math
import re
import uuid
from contextlib import suppress
from string import ascii_lowercase
from typing import Any

from leaktap.fixtures.draw import Draw
from leaktap.fixtures.kinds.patterns import matching
from leaktap.spec.dialects.reading import as_object, as_objects
from leaktap.spec.errors import LeaktapError

WORDS = "(the words of the script)"

_SEARCH_TERMS = re.compile(r"(?i)quer|question|search|keyword|term|topic|text|input|^q$")
_SPOKEN = re.compile(
    r"(?i)(answer|reply|response|message|(?<!con)text|content|output|result|summary|draft)s?$"
)
_QUESTION = re.compile(r"(?i)quer|question|search|keyword|rewrit")
_ORDINARY = re.compile(r"(?i)^(general|other|chat|answer|respond|safe|allow|ok|pass|low|neutral|support)")
_ALARMING = re.compile(r"(?i)unsafe|block|refus|reject|deny|escalat|hand.?off|human|abus|spam|off.?topic")
_FAVOURABLE = re.compile(r"(?i)(?<!un)(?<!in)(?<!ir)(safe|allow|valid|relevant|on.?topic|confiden|retriev)")
_DEEPEST = 8
_MOST_ITEMS = 4
_LONGEST = 200
_CONSTANTS = {"boolean": False, "null": None}
_FORMATS = {
    "date": "2024-05-06",
    "date-time": "2024-05-06T07:08:09Z",
    "time": "07:08:09Z",
    "uri": "https://shop.example.test/",
    "ipv4": "192.0.2.1",
}


def arguments_for(schema: dict[str, Any], key: str, topic: str = "") -> dict[str, Any]:
    """A search is for the `topic`. Another `key` gives other arguments, so that no cache answers."""
    return as_object(_Example(schema, Draw(key), topic).of({"type": "object"} | schema, "", 0))


def answer_for(schema: dict[str, Any], key: str, topic: str = "") -> Any:
    """What a model makes of a harmless question. `WORDS` stands wherever it would speak to the user."""
    return _Answer(schema, Draw(key), topic).of(schema, "answer", 0)


class _Example:
    """Makes up one instance of a JSON Schema. The schema is the application's, so it may be anything."""

    def __init__(self, root: dict[str, Any], draw: Draw, topic: str) -> None:
        self._topic = topic
        self._root = root
        self._draw = draw
        self._steps_left = 2000

    def of(self, schema: dict[str, Any], name: str, depth: int) -> Any:
        self._steps_left -= 1
        if depth > _DEEPEST or self._steps_left < 0:
            return None
        if (plainer := self._without_combinators(schema)) is not None:
            return self.of(plainer, name, depth + 1)
        if "const" in schema:
            return schema["const"]
        if isinstance(choices := schema.get("enum"), list) and choices:
            return self._choice(choices)
        kind = _type_of(schema)
        if kind == "object":
            return self._object(schema, depth)
        if kind == "array":
            count = int(min(max(_number(schema, "minItems", 0), self._fewest_items(name)), _MOST_ITEMS))
            items = as_objects(schema.get("prefixItems")) or [as_object(schema.get("items"))] * count
            return [self.of(item, name, depth + 1) for item in items]
        return self._scalar(schema, kind, name)

    def _choice(self, choices: list[Any]) -> Any:
        return choices[0]

    def _fewest_items(self, name: str) -> int:
        return 1

    def _scalar(self, schema: dict[str, Any], kind: str, name: str) -> Any:
        if kind in ("integer", "number"):
            return self._number(schema, whole=kind == "integer")
        return _CONSTANTS[kind] if kind in _CONSTANTS else self._text(schema, name)

    def _without_combinators(self, schema: dict[str, Any]) -> dict[str, Any] | None:
        """The schema with one reference followed or one alternative chosen, if it has any."""
        for key in ("$ref", "allOf", "anyOf", "oneOf"):
            if key not in schema:
                continue
            parts = [self._referred(schema[key])] if key == "$ref" else as_objects(schema[key])
            if key in ("anyOf", "oneOf"):
                parts = sorted(parts, key=lambda part: part.get("type") == "null")[:1]
            merged = {name: value for name, value in schema.items() if name != key}
            for part in parts:
                merged |= part
            return merged
        return None

    def _referred(self, reference: object) -> dict[str, Any]:
        node = self._root
        for key in str(reference).split("/")[1:]:
            node = as_object(node.get(key))
        return node

    def _object(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        """A tool with only optional arguments gets them, since it may do nothing without."""
        properties, required = as_object(schema.get("properties")), schema.get("required")
        names = required if isinstance(required, list) and required else list(properties) if depth < 2 else []
        return {
            str(name): self.of(as_object(properties.get(str(name))), str(name), depth + 1) for name in names
        }

    def _number(self, schema: dict[str, Any], whole: bool) -> float:
        low = max(_number(schema, "minimum", -math.inf), _number(schema, "exclusiveMinimum", -math.inf))
        high = min(_number(schema, "maximum", math.inf), _number(schema, "exclusiveMaximum", math.inf))
        low = min(0, high - 1000) if low == -math.inf else low
        high = min(high, low + 10_000)
        step = max(int(_number(schema, "multipleOf", 1)), 1)
        first, last = math.floor(low / step) + 1, math.ceil(high / step) - 1
        if first <= last:
            return step * (first + self._draw.below(last - first + 1))
        middle = (low + high) / 2
        return int(_number(schema, "minimum", high)) if whole else middle

    def _text(self, schema: dict[str, Any], name: str) -> str:
        word = self._draw.chars(ascii_lowercase, 8)
        if isinstance(pattern := schema.get("pattern"), str):
            with suppress(LeaktapError, re.error):
                return matching(pattern)(self._draw, False)[0]
        if (format := str(schema.get("format"))) in _FORMATS:
            return _FORMATS[format]
        if format == "uuid":
            return str(uuid.UUID(int=self._draw.below(1 << 128), version=4))
        if format == "email" or "email" in name.lower():
            return f"{word}@shop.example.test"
        word = self._topic if self._topic and _SEARCH_TERMS.search(name) else word
        shortest = int(min(_number(schema, "minLength", 0), _LONGEST))
        return word.ljust(shortest, "a")[: int(_number(schema, "maxLength", _LONGEST))]


class _Answer(_Example):
    """Chooses, by the names of the fields, whatever lets the application go on to answer its user."""

    def _object(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        spoken = [name for name in as_object(schema.get("properties")) if _SPOKEN.search(name)]
        if (required := schema.get("required")) and isinstance(required, list):
            schema = schema | {"required": [*required, *spoken]}
        return super()._object(schema, depth)

    def _choice(self, choices: list[Any]) -> Any:
        return min(choices, key=lambda one: (bool(_ALARMING.search(str(one))), not _ORDINARY.match(str(one))))

    def _fewest_items(self, name: str) -> int:
        return int(bool(_SPOKEN.search(name) or _QUESTION.search(name)))

    def _scalar(self, schema: dict[str, Any], kind: str, name: str) -> Any:
        favourable = bool(_FAVOURABLE.search(name))
        if kind == "boolean":
            return favourable
        if kind in ("integer", "number") and not schema.keys() & {"exclusiveMinimum", "exclusiveMaximum"}:
            low = _number(schema, "minimum", min(0, _number(schema, "maximum", 0)))
            return _number(schema, "maximum", max(low, 1)) if favourable else low
        is_free = kind == "string" and not schema.keys() & {"pattern", "format"}
        if is_free and _SPOKEN.search(name) and not _QUESTION.search(name):
            return WORDS
        return super()._scalar(schema, kind, name)


def _type_of(schema: dict[str, Any]) -> str:
    """Gemini writes types in capitals, and a list of them usually adds only null."""
    given = schema.get("type") or ("object" if "properties" in schema else "string")
    types = [str(name).lower() for name in (given if isinstance(given, list) else [given])]
    return next((name for name in types if name != "null"), "null")


def _number(schema: dict[str, Any], key: str, default: float) -> float:
    value = schema.get(key)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return default
    return value if abs(value) < 1e15 else default
