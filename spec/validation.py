"""Checking a report against the JSON Schema that its `schema` id names."""

import json
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any

from jsonschema_rs import Draft202012Validator

_ID = re.compile(r"leaktap/([a-z0-9-]{1,40})/(v\d{1,4})")
_MOST_ERRORS = 100
_LONGEST_MESSAGE = 200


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
    errors = islice(Draft202012Validator(schema).iter_errors(report), _MOST_ERRORS)
    return [f"{_json_path(error.instance_path)}: {_brief(error.message)}" for error in errors]


def _json_path(steps: Iterable[str | int]) -> str:
    return "$" + "".join(f".{step}" if str(step).isidentifier() else f"[{step!r}]" for step in steps)


def _brief(message: str) -> str:
    """The validator quotes the whole value first, and says what is wrong with it last."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} … {message[-half:]}"
