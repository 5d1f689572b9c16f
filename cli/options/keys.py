"""The keys of `leaktap.toml`, and checking a parsed file against them."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from difflib import get_close_matches
from typing import Any, NamedTuple

from leaktap.spec.errors import LeaktapError


class Type(NamedTuple):
    """`read` gives the value in its usual form, or None if it is not of this type."""

    words: str
    read: Callable[[Any], Any]


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, bool) else float(value)
    except (ValueError, TypeError, OverflowError):
        return None


def _whole(value: Any) -> int | None:
    number = _number(value)
    return int(number) if number is not None and number.is_integer() else None


def _text(value: Any) -> str | None:
    return (value.strip() or None) if isinstance(value, str) and "\0" not in value else None


def _texts(value: Any) -> tuple[str, ...] | None:
    items = [_text(item) for item in (value if isinstance(value, list) else [value])]
    return None if None in items else tuple(filter(None, items))


def _day(value: Any) -> date | None:
    try:
        moment = datetime.fromisoformat(value.strip() if isinstance(value, str) else value.isoformat())
    except (ValueError, AttributeError):
        return None
    return moment.date()


def _pairs(value: Any) -> dict[str, str] | None:
    return value if isinstance(value, dict) and all(map(_text, value.values())) else None


def _conditions(value: Any) -> dict[str, tuple[str, ...] | None] | None:
    if not isinstance(value, dict):
        return None
    globs = {name.lower(): _texts(each) for name, each in value.items()}
    return globs if all(globs.values()) else None


TEXT = Type("some text in quotes", _text)
PATH = Type("a path in quotes", _text)
NAME = Type("some text in quotes", lambda value: str(value) if type(value) is int else _text(value))
TEXTS = Type('a list, such as ["one", "two"]', _texts)
NAMES = Type(
    "a list, such as [500, 503]",
    lambda value: _texts([NAME.read(item) for item in (value if isinstance(value, list) else [value])]),
)
PATHS = Type('a list of paths, such as ["logs"]', _texts)
WHOLE = Type("a whole number", _whole)
NUMBER = Type("a number", _number)
SWITCH = Type("true or false", lambda value: value if isinstance(value, bool) else None)
DAY = Type("a date, such as 2030-01-31", _day)
CONDITIONS = Type('a table, such as {stream = "streamed"}', _conditions)
PAIRS = Type('a table of name = "value"', _pairs)


class Key(NamedTuple):
    """`option` is the command-line option whose default the key sets."""

    type: Type
    option: str = ""


_STARTING = {
    "start_command": Key(TEXT, "start_command"),
    "upstream_env": Key(TEXT, "upstream_env"),
    "readiness_timeout": Key(NUMBER, "readiness_timeout"),
}
"""Under [target] these serve every command, and under [ci] only that one."""

TOP = ""
TABLES: dict[str, dict[str, Key]] = {
    TOP: {
        "kinds": Key(TEXTS),
        "suites": Key(TEXTS),
        "only": Key(TEXTS, "only"),
        "skip": Key(TEXTS, "skip"),
        "duty": Key(TEXT, "duty"),
        "no_blocks": Key(SWITCH, "no_blocks"),
        "values": Key(TEXT, "values"),
        "locale": Key(TEXTS, "locale"),
        "requests": Key(PATH, "requests"),
        "thorough": Key(SWITCH, "thorough"),
        "quick": Key(SWITCH, "quick"),
        "iterations": Key(WHOLE, "iterations"),
        "seed": Key(NAME, "seed"),
        "fail_severity": Key(TEXT, "fail_severity"),
        "sarif": Key(PATH, "sarif"),
        "repro_dir": Key(PATH, "repro_dir"),
    },
    "target": {
        "base_url": Key(TEXT, "target_base_url"),
        "python": Key(TEXT, "target_python"),
        "model": Key(TEXT, "target_model"),
        "headers": Key(PAIRS),
        "routes": Key(TEXTS, "route"),
        "block_status": Key(NAMES, "block_status"),
        "concurrency": Key(WHOLE, "concurrency"),
        "rate": Key(NUMBER, "rate"),
        "timeout_seconds": Key(NUMBER, "timeout_seconds"),
        "settle_seconds": Key(NUMBER, "settle_seconds"),
        "ca_file": Key(PATH, "ca_file"),
        **_STARTING,
    },
    "exits": {
        "intercept": Key(SWITCH, "intercept"),
        "trust_hosts": Key(TEXTS, "trust_host"),
        "watch_output": Key(SWITCH, "watch_output"),
        "watch": Key(PATHS, "watch"),
        "watch_commands": Key(TEXTS, "watch_command"),
        "flush_seconds": Key(NUMBER, "flush_seconds"),
        "detector_url": Key(TEXT, "detector_url"),
        "detector_port": Key(WHOLE, "detector_port"),
    },
    "capture": {
        "host": Key(TEXT, "capture_host"),
        "port": Key(WHOLE, "capture_port"),
        "public_url": Key(TEXT, "capture_public_url"),
        "cert": Key(PATH, "capture_cert"),
        "key_file": Key(PATH, "capture_key"),
        "ca_dir": Key(PATH, "capture_ca_dir"),
    },
    "ci": {
        **_STARTING,
        "startup_log": Key(SWITCH, "startup_log"),
        "out": Key(PATH, "out"),
        "fail_on": Key(TEXT, "fail_on"),
        "baseline_report": Key(PATH, "baseline_report"),
        "baseline_base_url": Key(TEXT, "baseline_base_url"),
        "baseline_start_command": Key(TEXT, "baseline_start_command"),
    },
}
LISTS: dict[str, dict[str, Key]] = {
    "custom_kinds": {
        "name": Key(TEXT),
        "pattern": Key(TEXT),
        "checksum": Key(TEXT),
        "values": Key(TEXTS),
        "label": Key(TEXT),
    },
    "accept": {
        "case": Key(TEXTS),
        "kind": Key(TEXTS),
        "site": Key(TEXTS),
        "direction": Key(TEXTS),
        "channel": Key(TEXTS),
        "exit": Key(TEXTS),
        "where": Key(TEXTS),
        "tier": Key(TEXT),
        "when": Key(CONDITIONS),
        "state": Key(TEXTS),
        "reason": Key(TEXT),
        "expires": Key(DAY),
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
    """The document's keys in their usual spelling. Every table and list is there, if only empty."""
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
    return result | {TOP: _table(top, TOP)}


def place(table: str) -> str:
    if table == TOP:
        return "at the top of the file"
    return f"under [[{table}]]" if table in LISTS else f"under [{table}]"


def _table(values: Table, table: str) -> Table:
    keys, result = (TABLES | LISTS)[table], {}
    for name, value in _folded(values, table).items():
        if name not in keys:
            raise LeaktapError(f"There is no key {name!r} {place(table)}.", _suggestion(name, table))
        result[name] = keys[name].type.read(value)
        if result[name] is None:
            raise LeaktapError(f"{name} {place(table)} must be {keys[name].type.words}.")
    return result


def _folded(values: Table, table: str) -> Table:
    """Keys may be spelt as flags are, with hyphens, and in any case."""
    result: Table = {}
    for spelling, value in values.items():
        name = re.sub(r"[-\s]", "_", spelling.strip().lower())
        if name in result:
            raise LeaktapError(f"{name} is set twice {place(table)}.", "Keep one of the two.")
        result[name] = value
    return result


def _suggestion(name: str, table: str) -> str:
    if SECRET.search(name):
        return KEEP_KEYS_OUT
    here, anywhere = dict(_spellings({table})), dict(_spellings({*TABLES, *LISTS}))
    for spellings, closeness in ((here, 0.8), (anywhere, 0.8), (here, 0.5)):
        if close := get_close_matches(name, spellings, 1, closeness):
            home, key = spellings[close[0]]
            return f"Did you mean {key}{f' {place(home)}' if home != table else ''}?"
    return f"The keys there are {', '.join(dict.fromkeys(key for _, key in here.values()))}."


def _spellings(tables: set[str]) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each name that someone may try, with the table and the key that it stands for."""
    every: Mapping[str, dict[str, Key]] = TABLES | LISTS
    for table, keys in every.items():
        if table and TOP in tables:
            yield table, (TOP, f"[[{table}]]" if table in LISTS else f"[{table}]")
        for name, key in keys.items() if table in tables else ():
            yield from ((spelling, (table, name)) for spelling in (name, key.option) if spelling)
