"""A report as JSON, once it has passed the schema that it names."""

from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from typing import Any

import msgspec
from msgspec.json import encode
from msgspec.structs import asdict, replace

from leaktap.spec.validation import schema_errors

_SLICE = 2_000
_HUGE = 10_000


def encoded(report: Any) -> Iterable[bytes]:
    """The pieces of the JSON of a struct or of plain data. The report is checked before any is made.

    A huge one is not indented, and is checked and encoded a slice at a time, to save memory.
    """
    is_struct = isinstance(report, msgspec.Struct)
    parts = asdict(report) if is_struct else report
    long = {key: part for key, part in parts.items() if isinstance(part, list | dict) and len(part) > _HUGE}
    if not long:
        _check(report)
        return [msgspec.json.format(encode(report), indent=2) + b"\n"]
    empty = {key: type(part)() for key, part in long.items()}
    frame = msgspec.to_builtins(replace(report, **empty)) if is_struct else report | empty
    cuts = zip_longest(*map(_slices, long.values()))
    samples = (frame | {key: part for key, part in zip(long, cut, strict=True) if part} for cut in cuts)
    # A rule that spans a whole list may fail on a slice of it, so the whole has the last word.
    if any(map(_errors, samples)):
        _check(report)
    return _pieces(frame | long, long)


def _check(report: Any) -> None:
    if errors := _errors(report):
        raise AssertionError(f"leaktap built a report that breaks its own schema: {errors[0]}")


def _errors(report: Any) -> list[str]:

    return schema_errors(msgspec.json.decode(encode(report)))


def _slices(part: list[Any] | dict[str, Any]) -> Iterator[Any]:
    members = iter(part.items() if isinstance(part, dict) else part)
    while some := list(islice(members, _SLICE)):
        yield dict(some) if isinstance(part, dict) else some


def _pieces(parts: dict[str, Any], long: dict[str, Any]) -> Iterator[bytes]:
    for n, (key, part) in enumerate(parts.items()):
        yield (b"," if n else b"{") + encode(key) + b":"
        if key not in long:
            yield encode(part)
            continue
        opening, closing = (b"{", b"}") if isinstance(part, dict) else (b"[", b"]")
        for m, some in enumerate(_slices(part)):
            yield (b"," if m else opening) + encode(some)[1:-1]
        yield closing
    yield b"}\n"
