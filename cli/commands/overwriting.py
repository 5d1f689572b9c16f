"""The rule that no command writes over a file that it reads, or writes one file twice.

It goes by the parameters' types: one of type `OUTPUT_FILE` is written, and any other path is read.
So is a file that a command line or a Python target names.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import click

from leaktap.cli.options.flags import OUTPUT_FILE
from leaktap.cli.options.option import FILE_NAME
from leaktap.spec.errors import LeaktapError
from leaktap.spec.files import is_device, same_file

_READ_IN_A_FOLDER = {"baseline_report": "current.json", "capture_ca_dir": "*.pem"}
_REPORT_SUFFIXES = (".json", ".html", ".flows", ".sarif")
"""In a watched folder, these are taken for an earlier run's reports, and the rest for the gateway's."""
_RENEWAL = ("json_out", "baseline_report")
"""The one exception: `ci` may renew its baseline, which it does only when the gate passes."""


def refuse_overwriting(ctx: click.Context) -> None:
    paths = list(_paths(ctx))
    for param, path in paths:
        if param.type is not OUTPUT_FILE or str(path) == "-" or is_device(path):
            continue
        for other, other_path in paths:
            if other is not param and same_file(path, other_path) and (param.name, other.name) != _RENEWAL:
                use = "also writes" if other.type is OUTPUT_FILE else "uses"
                raise _refusal(param, path, f"which {_name(other)} {use}")
            if other.name == "watch" and _is_watched(path, other_path):
                raise _refusal(param, path, "which --watch reads")
        if os.path.isfile(FILE_NAME) and same_file(path, Path(FILE_NAME)):
            raise _refusal(param, path, "which holds the settings")


def _paths(ctx: click.Context) -> Iterator[tuple[click.Parameter, Path]]:
    """Every file that a parameter names, whether it came from a flag, a variable or the settings."""
    for param in ctx.command.params:
        given = ctx.params.get(param.name or "")
        for each in filter(None, given if isinstance(given, tuple | list) else [given]):
            yield from ((param, Path(name)) for name in _files_in(param, each))


def _files_in(param: click.Parameter, value: object) -> Iterator[str | Path]:
    # A callback may have loaded the file, as that of --config does.
    if isinstance(param.type, click.Path) and isinstance(path := getattr(value, "path", value), str | Path):
        yield path
        if pattern := _READ_IN_A_FOLDER.get(param.name or ""):
            yield from Path(path).glob(pattern)
    elif param.metavar == "COMMAND":
        yield from filter(os.path.isfile, re.findall(r"[^\s'\"=;]+", str(value)))
    elif param.metavar == "MODULE:FUNCTION":
        module = str(value).rpartition(":")[0]
        yield from filter(os.path.isfile, (module, f"{module.replace('.', '/')}.py"))


def _is_watched(path: Path, folder: Path) -> bool:
    inside = path.resolve().is_relative_to(folder.expanduser().resolve())
    return inside and path.is_file() and path.suffix not in _REPORT_SUFFIXES


def _name(param: click.Parameter) -> str:
    return param.opts[0] if isinstance(param, click.Option) else "the command"


def _refusal(param: click.Parameter, path: Path, why: str) -> LeaktapError:
    return LeaktapError(f"{_name(param)} would replace {path}, {why}.", "Give each its own file.")
