"""Reads JSON into fields, losing nothing: not a duplicate key, a number's spelling or a broken tail."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from leaktap.addon.scan.budget import MAX_NESTING, TOO_NESTED, Budget
from leaktap.addon.scan.fields import ITEM, Fields, Leaf, Place

# Objects become tuples of pairs, and numbers stay as they were written, in bytes.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_int=str.encode, parse_float=str.encode, strict=False
)

# Keys that say which of several interleaved texts an object continues.
_STREAM_INDEX_KEYS = frozenset(
    {"index", "output_index", "content_index", "summary_index", "contentBlockIndex"}
)

_NEXT = re.compile(r"[\s,\x1e]*")
_PAIR = re.compile(r'"([\w-]{1,64})"\s*:\s*"((?:[^"\\]++|\\.)*+)')


def read_json(fields: Fields, place: Place, text: str, budget: Budget) -> None:
    """Reads any number of documents in a row. What does not parse is kept as text."""
    rest = _read_documents(fields, place, text, budget)
    if not rest:
        return
    if "\n" in rest and "{" in rest:
        fields.add_unjoined(place, rest.encode(errors="replace"))
        for line in rest.split("\n"):
            _salvage(fields, place, _read_documents(fields, place, line.lstrip(), budget))
    else:
        _salvage(fields, place, rest, whole=text)


def read_stream(fields: Fields, place: Place, texts: Iterable[str], budget: Budget) -> None:
    """Reads events. Most differ from the one before in their one string of content, and only that is read."""
    template: _EventTemplate | None = None
    for text in texts:
        if template and (string := template.fill(text)) is not None:
            fields.add(template.field.place, string.encode("utf-8", "replace"), template.field.items)
            continue
        first = len(fields.values)
        read_json(fields, place, text, budget)
        content = [field for field in fields.values[first:] if not field.place.envelope]
        template = _EventTemplate.around(content[0], text) if len(content) == 1 else None


class _EventTemplate(NamedTuple):
    """An event's text before and after the string of one field."""

    head: str
    tail: str
    field: Leaf

    @classmethod
    def around(cls, field: Leaf, text: str) -> "_EventTemplate | None":
        key = f'"{field.place.step}":'
        head, _, rest = text.partition(key)
        if key in rest or not rest.startswith(('"', ' "')):
            return None
        start = len(head) + len(key) + rest.index('"')
        with suppress(ValueError):
            string, end = _DECODER.raw_decode(text, start)
            if string.encode("utf-8", "replace") == field.data:
                return cls(text[: start + 1], text[end:], field)
        return None

    def fill(self, text: str) -> str | None:
        """The string that `text` has in the field's place, if the rest of it is the same."""
        if not (text.startswith(self.head) and text.endswith(self.tail)):
            return None
        try:
            string, end = _DECODER.raw_decode(text, len(self.head) - 1)
        except ValueError:
            return None
        return string if end + len(self.tail) == len(text) else None


def _read_documents(fields: Fields, place: Place, text: str, budget: Budget) -> str:
    """Returns what is left of `text`."""
    at = 0
    try:
        while text.startswith(("{", "["), at):
            document, end = _DECODER.raw_decode(text, at)
            _walk(fields, place, document, (), 1)
            if end == len(text):
                return ""
            at = _NEXT.match(text, end).end()  # type: ignore[union-attr]
    except ValueError:
        pass
    except RecursionError:
        budget.report(TOO_NESTED)
    return text[at:]


def _salvage(fields: Fields, place: Place, rest: str, whole: str = "") -> None:
    """Broken JSON still shows its keys, so its strings can be joined."""
    pairs = _PAIR.findall(rest) if '"' in rest else ()
    for key, string in pairs:
        fields.add(fields.named(place, key), string.encode(errors="replace"))
    if pairs:
        fields.add_unjoined(place, rest.encode(errors="replace"))
    elif rest:
        done = rest == "[DONE]"
        fields.add(place.child(("text", done), envelope=done), (whole or rest).encode(errors="replace"))


def _walk(fields: Fields, place: Place, node: Any, items: tuple[int, ...], depth: int) -> None:
    if depth > MAX_NESTING:
        raise RecursionError
    kind = type(node)
    if kind is tuple:
        _walk_object(fields, place, node, items, depth)
    elif kind is str:
        fields.add(place, node.encode(errors="replace"), items)
    elif kind is bytes:
        fields.add(place, node, items)
    elif kind is list and node:
        if type(node[0]) is bytes and set(map(type, node)) == {bytes}:
            # One field, since it may be a vector, or text as code points.
            fields.add(place, b",".join(node) + b",", items)
            return
        child = place.child(ITEM, ITEM)
        for n, item in enumerate(node):
            _walk(fields, child, item, (*items, n), depth + 1)


def _walk_object(fields: Fields, place: Place, pairs: Any, items: tuple[int, ...], depth: int) -> None:
    for pair in pairs:
        if pair[0] in _STREAM_INDEX_KEYS and type(pair[1]) in (bytes, str):
            place = place.child(pair)
    # Most of a scan's time is spent in this loop, so it adds strings and numbers itself.
    children, names, values, message = place.children, fields.names, fields.values, fields.message
    for key, node in pairs:
        child = children.get(key) or place.named(key)
        if child not in names:
            names[child] = message
        kind = type(node)
        if kind is str:
            values.append(Leaf(node.encode("utf-8", "replace"), child, message, items))
        elif kind is bytes:
            values.append(Leaf(node, child, message, items))
        elif node:
            _walk(fields, child, node, items, depth + 1)
