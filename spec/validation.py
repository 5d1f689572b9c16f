"""Checking a report against the JSON Schema that its `schema` id names."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

_ID = re.compile(r"leaktap/([a-z0-9-]{1,40})/(v\d{1,4})")
_MOST_ERRORS = 100
_LONGEST_MESSAGE = 200

_RECORD_KEYWORDS = {"title", "description", "type", "properties", "required", "additionalProperties"}
_ANY_TEXT = ({"type": "string"}, {"anyOf": [{"type": "string"}, {"type": "null"}]})
_ANY_TEXTS = {"type": "object", "additionalProperties": {"type": "string"}}


def schema_for(schema_id: object) -> dict[str, Any] | None:
    """`leaktap/check/v1` is `schemas/check.v1.json`."""
    match = _ID.fullmatch(schema_id) if isinstance(schema_id, str) else None
    return _load(f"{match[1]}.{match[2]}.json") if match else None


@cache
def _load(name: str) -> dict[str, Any] | None:
    path = files("leaktap.spec") / "schemas" / name
    return json.loads(path.read_text("utf-8")) if path.is_file() else None


def schema_errors(report: Any) -> list[str]:
    """What is wrong with a report, each with its place, up to 100. Empty if it is valid."""
    schema = schema_for(report.get("schema")) if isinstance(report, dict) else None
    if schema is None:
        return ["$.schema: not the id of a leaktap report"]
    errors = islice(_validator(schema).iter_errors(report), _MOST_ERRORS)
    return [f"{error.json_path}: {_brief(error.message)}" for error in errors]


def _brief(message: str) -> str:
    """jsonschema quotes the whole value first, and says what is wrong with it last."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} … {message[-half:]}"


def _validator(root: dict[str, Any]) -> Any:
    """The standard validator, except that members of a collection which are alike are checked once."""
    standard = Draft202012Validator.VALIDATORS

    def each(validator: Any, rule: Any, members: Iterable[tuple[Any, Any]]) -> Iterator[ValidationError]:
        free, valid = _free_text(root, rule), set()
        for place, member in members:
            if (likeness := _likeness(member, free)) not in valid:
                errors = list(validator.descend(member, rule, path=place))
                yield from errors
                valid |= set() if errors else {likeness}

    def items(validator: Any, rule: Any, instance: Any, schema: Any) -> Any:
        if isinstance(instance, list) and isinstance(rule, dict) and "prefixItems" not in schema:
            return each(validator, rule, enumerate(instance))
        return standard["items"](validator, rule, instance, schema)

    def values(validator: Any, rule: Any, instance: Any, schema: Any) -> Any:
        named = schema.keys() & {"properties", "patternProperties"}
        if isinstance(instance, dict) and isinstance(rule, dict) and not named:
            return each(validator, rule, instance.items())
        return standard["additionalProperties"](validator, rule, instance, schema)

    extend: Any = validators.extend
    return extend(Draft202012Validator, {"items": items, "additionalProperties": values})(root)


def _free_text(root: dict[str, Any], rule: dict[str, Any]) -> dict[str, type]:
    """The keys of a record under which one string, or one object of strings, is as valid as any other."""
    if rule.keys() == {"$ref"}:
        rule = root.get("$defs", {}).get(rule["$ref"].removeprefix("#/$defs/"), rule)
    if rule.keys() - _RECORD_KEYWORDS:
        return {}
    kinds = {
        key: {word: said for word, said in kind.items() if word not in ("default", "description")}
        for key, kind in rule.get("properties", {}).items()
        if isinstance(kind, dict)
    }
    return {
        key: str if kind in _ANY_TEXT else dict
        for key, kind in kinds.items()
        if kind in (*_ANY_TEXT, _ANY_TEXTS)
    }


def _likeness(member: Any, free: dict[str, type]) -> str:
    """Equal only for members that a schema cannot tell apart. Unlike `==`, `repr` tells 1 from true."""
    if free and isinstance(member, dict):
        member = member | {key: kind() for key, kind in free.items() if _is_text(member.get(key), kind)}
    return repr(member)


def _is_text(value: Any, kind: type) -> bool:
    texts = value.values() if isinstance(value, dict) else [value]
    return isinstance(value, kind) and all(isinstance(text, str) for text in texts)
