"""Making sure, before a run, that its files can be written, and that none replaces a file that it reads."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from leaktap.cli.options.groups import FILE_NAME
from leaktap.cli.options.option import Option, Options, declared
from leaktap.cli.options.values import COMMAND, FUNCTION, OUTPUT_FILE, File
from leaktap.spec.errors import LeaktapError
from leaktap.spec.files import ensure_writable, is_device, same_file
from leaktap.spec.limits import MIB
from leaktap.spec.reports.common import timestamp
from leaktap.spec.text import encodable

STANDARD_OUTPUT = Path("-")

_LARGEST_HASHED = 64 * MIB
_READ_IN_A_FOLDER = {"baseline_report": "current.json", "capture_ca_dir": "*.pem"}
_REPORT_SUFFIXES = (".json", ".html", ".flows", ".sarif")
"""In a watched folder, these are taken for an earlier run's reports, and the rest for the gateway's."""
_RENEWAL = ("json_out", "baseline_report")
"""The one exception: `ci` may renew its baseline, which it does only when the gate passes."""


def prepare(options: Options) -> None:
    """Refuse, before anything is sent, what would lose a report after the run."""
    timestamp(0)
    for option, path in named_files(options):
        if option.type is OUTPUT_FILE and path != STANDARD_OUTPUT:
            ensure_writable(path)
        elif option.type is OUTPUT_FILE and option.default != STANDARD_OUTPUT:
            raise LeaktapError(f"{option.flag} takes the name of a file, not -.", "Give one, or /dev/stdout.")


def refuse_overwriting(options: Options, arguments: Iterable[Path] = ()) -> None:
    """No command writes over a file that it reads, or writes one file twice. It reads its `arguments`."""
    files = list(named_files(options))
    for option, path in files:
        if option.type is not OUTPUT_FILE or path == STANDARD_OUTPUT or is_device(path):
            continue
        for other, other_path in files:
            if other is not option and same_file(path, other_path) and (option.name, other.name) != _RENEWAL:
                use = "also writes" if other.type is OUTPUT_FILE else "uses"
                raise _refusal(option, path, f"which {other.flag} {use}")
            if other.name == "watch" and _is_watched(path, other_path):
                raise _refusal(option, path, "which --watch reads")
        if any(same_file(path, argument) for argument in arguments):
            raise _refusal(option, path, "which is an input")
        if os.path.isfile(FILE_NAME) and same_file(path, Path(FILE_NAME)):
            raise _refusal(option, path, "which holds the settings")


def named_files(options: Options) -> Iterator[tuple[Option, Path]]:
    """Every path that an option names, and every file that its command line or Python target names."""
    for option in declared(options):
        given = getattr(options, option.attribute)
        for value in filter(None, given if isinstance(given, tuple) else [given]):
            if isinstance(option.type.item, File):
                pattern = _READ_IN_A_FOLDER.get(option.name)
                yield from ((option, path) for path in (value, *(value.glob(pattern) if pattern else ())))
            elif option.type is FUNCTION or option.type.metavar == COMMAND.metavar:
                yield from ((option, path) for path in _files_in(value))


def _files_in(command: str) -> list[Path]:
    """The files that a command names, by their paths or as Python modules such as `app.main:api`."""
    quoted = re.findall(r"(?<=')[^']+(?=')|(?<=\")[^\"]+(?=\")", command)
    words = [*quoted, *re.findall(r"[^\s'\"=;:&|<>]+", command)]
    modules = re.findall(r"(?<=-m )[\w.]+|(?<![\w./])[\w.]+(?=:[A-Za-z_])", command)
    names = [*map(os.path.expanduser, words), *(f"{module.replace('.', '/')}.py" for module in modules)]
    return [Path(name) for name in dict.fromkeys(names) if os.path.isfile(name)]


def digests(options: Options) -> dict[str, str]:
    """The SHA-256 of `leaktap.toml`, and of each file that the start command or the Python target names.

    A very large file is left out. So is a file of one word, which may be a password that its hash gives away.
    """
    paths = [options.file.path] if options.file.path else []
    for option, path in named_files(options):
        if option.name in ("start_command", "target_python"):
            paths.append(path)
    found = {}
    for path in paths:
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= _LARGEST_HASHED:
                content = path.read_bytes()
                if not re.fullmatch(rb"[^\s{}:]{1,200}", content.strip()):
                    found[encodable(str(path))] = hashlib.sha256(content).hexdigest()
    return found


def _is_watched(path: Path, folder: Path) -> bool:
    inside = path.resolve().is_relative_to(folder.resolve())
    return inside and path.is_file() and path.suffix not in _REPORT_SUFFIXES


def _refusal(option: Option, path: Path, why: str) -> LeaktapError:
    return LeaktapError(f"{option.flag} would replace {path}, {why}.", "Give each its own file.")
