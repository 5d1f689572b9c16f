"""Reads and validates a report that a user brings.

It must pass its JSON Schema, and its conclusions and counts must follow from its own cases.
"""

import json
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from leaktap.cli.publish.contradictions import contradictions
from leaktap.spec.errors import LeaktapError
from leaktap.spec.reports import check, ci, claim, evaluate, recall, split
from leaktap.spec.textfile import read_text
from leaktap.spec.validation import schema_errors

_MOST_MEGABYTES = 256

TYPES: dict[str, type] = {
    schema: kind
    for module in (check, ci, claim, evaluate, recall, split)
    for schema, kind in module.REPORTS.items()
}


class InvalidReportError(LeaktapError):
    """The file is JSON, but no valid report."""

    def __init__(self, path: Path, errors: list[str]) -> None:
        super().__init__(
            f"{path} is not a valid leaktap report ({errors[0]}).",
            "Use the file as leaktap wrote it. `leaktap validate` lists what is wrong.",
        )
        self.errors = errors


def read_report(path: Path) -> Any:
    """The report, as its type in `leaktap.spec.reports`."""
    data = _parse(path)
    if errors := _foreign(data) or _schema_errors(path, data):
        raise InvalidReportError(path, errors)
    try:
        # Not strict, since JSON Schema counts 3.0 as an integer.
        report: Any = msgspec.convert(data, TYPES[data["schema"]], strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InvalidReportError(path, [str(error)]) from None
    if errors := contradictions(report):
        raise InvalidReportError(path, errors)
    return report


def _parse(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """Readers differ on which of two equal keys counts, so a repeated key is an error."""
        if len(members := dict(pairs)) < len(pairs):
            key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
            raise InvalidReportError(path, [f"the key {key[:80]!r} occurs twice in one object"])
        return members

    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{word} is not a number")

    text = read_text(path, _MOST_MEGABYTES)
    try:
        return json.loads(text, object_pairs_hook=without_repeats, parse_constant=refuse)
    except RecursionError:
        raise _unreadable(path, "it is nested too deeply") from None
    except ValueError as error:
        raise _unreadable(path, str(error) if text.strip() else "it is empty") from None


def _schema_errors(path: Path, data: Any) -> list[str]:
    try:
        return schema_errors(data)
    except UnicodeError:
        return ["a string holds half of a surrogate pair"]
    except ValueError:
        raise _unreadable(path, "it is nested too deeply") from None


def _unreadable(path: Path, why: str) -> LeaktapError:
    return LeaktapError(f"{path} cannot be read as JSON: {why}.", "Give a report that --json-out wrote.")


def _foreign(data: Any) -> list[str]:
    schema = data.get("schema") if isinstance(data, dict) else None
    if not isinstance(schema, str) or schema in TYPES:
        return []
    if schema.startswith(("llm-shield.", "pii-leak-benchmark")):
        return ["$.schema: pii-leak-benchmark wrote this report, and leaktap validates only its own"]
    if schema.startswith("leaktap/"):
        return [f"$.schema: this leaktap does not know {schema[:80]}; a newer one may"]
    return []
