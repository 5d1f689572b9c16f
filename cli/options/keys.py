"""The keys of `leaktap.toml`, and checking a parsed file against them."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from leaktap.cli.options.groups import CiOptions
from leaktap.cli.options.option import TOP, Option, declared
from leaktap.cli.options.values import Day, Several, Text, ValueType
from leaktap.spec.errors import LeaktapError

_TEXT = Text(required=True)
_TEXTS = Several(_TEXT)


class _Conditions(ValueType):
    def read(self, value: object, where: str) -> dict[str, tuple[str, ...]]:
        if not isinstance(value, dict):
            raise LeaktapError(f'{where} must be a table, such as {{stream = "streamed"}}.')
        return {name.lower(): _TEXTS.read(globs, where) for name, globs in value.items()}


OPTIONS: dict[str, dict[str, Option]] = {
    table: {
        option.key: option for option in declared(CiOptions) if option.key and option.section.table == table
    }
    for table in (TOP, "target", "exits", "capture", "ci")
}
"""The options, by table and key."""
# Under [target] these serve every command, and under [ci] only that one.
OPTIONS["ci"] |= {
    key: OPTIONS["target"][key] for key in ("start_command", "upstream_env", "readiness_timeout")
}

TABLES = {table: {key: option.type for key, option in keys.items()} for table, keys in OPTIONS.items()}
LISTS: dict[str, dict[str, ValueType]] = {
    "custom_kinds": {"name": _TEXT, "pattern": _TEXT, "checksum": _TEXT, "values": _TEXTS, "label": _TEXT},
    "accept": {
        **dict.fromkeys(("case", "kind", "site", "direction", "channel", "exit", "where", "state"), _TEXTS),
        "tier": _TEXT,
        "when": _Conditions(),
        "reason": _TEXT,
        "expires": Day(),
    },
}

SECRET = re.compile(r"(?i)auth|key$|token$|secret|password|cookie|credential|^sig(nature)?$")
"""The names of keys, headers and URL parameters that carry credentials."""
KEEP_KEYS_OUT = (
    "This file is meant to be committed. Use CONFORMANCE_TARGET_API_KEY, CONFORMANCE_TARGET_HEADERS, "
    "LEAKTAP_OTHER_API_KEY or CONFORMANCE_CAPTURE_TOKEN."
)

Table = dict[str, Any]


def checked(document: Table) -> Table:
    """The document's keys in their usual spelling. Every table and list but `app` is there, if only empty."""
    top = _folded(document, TOP)
    result: Table = {}
    for name in [name for name in TABLES if name]:
        table = top.pop(name, {})
        if not isinstance(table, dict):
            raise LeaktapError(f"{name} must be a table.", f"Start it with the line [{name}].")
        result[name] = _table(table, name)
    for name in LISTS:
        entries = top.pop(name, [])
        entries = entries if isinstance(entries, list) else [entries]
        if not all(isinstance(entry, dict) for entry in entries):
            raise LeaktapError(f"{name} must be a list of tables.", f"Start each with the line [[{name}]].")
        result[name] = [_table(entry, name) for entry in entries]
    app = top.pop("app", None)
    if not isinstance(app, dict | None):
        raise LeaktapError("app must be a table.", "Start it with the line [app].")
    return result | {TOP: _table(top, TOP), "app": None if app is None else _folded(app, "app")}


def _place(table: str) -> str:
    if table == TOP:
        return "at the top of the file"
    return f"under [[{table}]]" if table in LISTS else f"under [{table}]"


def _table(values: Table, table: str) -> Table:
    keys, result = (TABLES | LISTS)[table], {}
    for name, value in _folded(values, table).items():
        if name not in keys:
            raise LeaktapError(f"There is no key {name!r} {_place(table)}.", _suggestion(name, table))
        result[name] = keys[name].read(value, f"{name} {_place(table)}")
    return result


def _folded(values: Table, table: str) -> Table:
    """Keys may be spelt as flags are, with hyphens, and in any case."""
    result: Table = {}
    for spelling, value in values.items():
        name = re.sub(r"[-\s]", "_", spelling.strip().lower())
        if name in result:
            raise LeaktapError(f"{name} is set twice {_place(table)}.", "Keep one of the two.")
        result[name] = value
    return result


def _suggestion(name: str, table: str) -> str:
    if SECRET.search(name):
        return KEEP_KEYS_OUT
    here, anywhere = dict(_spellings({table})), dict(_spellings({*TABLES, *LISTS}))
    for spellings, closeness in ((here, 0.8), (anywhere, 0.8), (here, 0.5)):
        if close := get_close_matches(name, spellings, 1, closeness):
            home, key = spellings[close[0]]
            return f"Did you mean {key}{f' {_place(home)}' if home != table else ''}?"
    return f"The keys there are {', '.join(dict.fromkeys(key for _, key in here.values()))}."


def _spellings(tables: set[str]) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each name that someone may try, with the table and the key that it stands for."""
    for table, keys in (TABLES | LISTS).items():
        if table and TOP in tables:
            yield table, (TOP, f"[[{table}]]" if table in LISTS else f"[{table}]")
        if table in tables:
            yield from ((key, (table, key)) for key in keys)
            yield from ((option.name, (table, key)) for key, option in OPTIONS.get(table, {}).items())
