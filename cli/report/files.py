"""Writing reports: validated first, and whole or not at all."""

import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from leaktap.cli.report.encoding import encoded
from leaktap.spec.errors import LeaktapError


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
        why = "it is a file" if os.path.isfile(path) else (error.strerror or str(error)).lower()
        raise LeaktapError(f"Cannot make the folder {path}: {why}.", f"Choose another {flag}.") from None


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_bytes(path: Path, data: bytes) -> None:
    """Replace `path` in one step, so that no reader ever sees half a file."""
    _write(path, [data])


def to_json(report: Any) -> bytes:
    """A report (a struct or plain data) as JSON, once it has passed the schema that it names."""
    return b"".join(encoded(report))


def write_report(path: Path, report: Any) -> None:
    _write(path, encoded(report))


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
    return LeaktapError(
        f"Cannot write {path}: {(error.strerror or str(error)).lower()}.", "Choose another path."
    )
