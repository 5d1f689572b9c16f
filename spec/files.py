"""Writing reports: validated first, and whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import msgspec
from msgspec.json import encode
from msgspec.structs import asdict, replace

from leaktap.spec.errors import LeaktapError, why_failed
from leaktap.spec.validation import schema_errors

_SLICE = 2_000
_HUGE = 10_000


def ensure_writable(path: Path) -> None:
    """Fail before the run, not after it, if `path` cannot be written."""
    if os.path.isdir(path):
        raise LeaktapError(f"Cannot write {path}: it is a folder.", "Give the name of a file.")
    if not is_device(path):
        _write_beside(path, []).unlink()


def make_folder(path: Path, flag: str = "--out") -> None:
    """Make the folder that `flag` names."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        why = "it is a file" if os.path.isfile(path) else why_failed(error)
        raise LeaktapError(f"Cannot make the folder {path}: {why}.", f"Choose another {flag}.") from None


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_bytes(path: Path, data: bytes) -> None:
    """Replace `path` in one step, so that no reader ever sees half a file."""
    _write(path, [data])


def to_json(report: Any) -> bytes:
    """A report (a struct or plain data) as JSON, once it has passed the schema that it names."""
    return b"".join(_encoded(report))


def write_report(path: Path, report: Any) -> None:
    _write(path, _encoded(report))


def _write(path: Path, pieces: Iterable[bytes]) -> None:
    try:
        if is_device(path):
            with path.open("ab") as device:
                device.writelines(pieces)
        else:
            os.replace(_write_beside(path, pieces), path.resolve())
    except OSError as error:
        raise _unwritable(path, error) from None


def is_device(path: Path) -> bool:
    """Such as a pipe or /dev/stdout, which must be written to and never replaced."""
    return str(path) in ("/dev/stdout", "/dev/stderr") or (path.exists() and not path.is_file())


def same_file(one: Path, other: Path) -> bool:
    """Whether two paths lead to one file, which need not exist yet."""
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def _write_beside(path: Path, pieces: Iterable[bytes]) -> Path:
    draft = path.resolve().with_name(f".leaktap-{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines(pieces)
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError):
            raise _unwritable(path, error) from None
        raise
    return draft


def _unwritable(path: Path, error: OSError) -> LeaktapError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return LeaktapError(
            f"Cannot write {path}: its folder does not exist.", "Create it, or choose another path."
        )
    return LeaktapError(f"Cannot write {path}: {why_failed(error)}.", "Choose another path.")


def _encoded(report: Any) -> Iterable[bytes]:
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
