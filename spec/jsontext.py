"""Reading JSON that someone else wrote, and writing it back."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from leaktap.spec.text import encodable


def parse(text: str | bytes) -> Any:
    """The JSON value, or None if `text` is not JSON or nests too deeply."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def dump(node: Any) -> str:
    """Compact JSON that keeps non-ASCII text as it is, but escapes lone surrogates: UTF-8 has none."""
    try:
        return msgspec.json.encode(node).decode()
    except UnicodeEncodeError:
        return encodable(json.dumps(node, ensure_ascii=False, separators=(",", ":")))


def strings(node: Any) -> Iterator[str]:
    """Every key and string in document order. A string that is itself JSON gives its strings instead."""
    stack = [node]
    while stack:
        node = stack.pop()
        if isinstance(node, str):
            inner = parse(node) if node[:1] in "{[" else None
            if inner is None:
                yield node
            else:
                stack.append(inner)
        elif isinstance(node, dict):
            for key, value in reversed(node.items()):
                stack += (value, key)
        elif isinstance(node, list):
            stack.extend(reversed(node))


def objects(node: Any) -> Iterator[dict[str, Any]]:
    """Every object in a JSON value, at any depth, each before those inside it."""
    stack = [node]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            yield node
            stack += node.values()
        elif isinstance(node, list):
            stack += node
