"""The process that runs a function for the command line, so that it can be sealed like any started target."""

import asyncio
import json
import os
import shlex
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from leaktap.cli.options.settings import Settings
from leaktap.cli.targets.function import runner
from leaktap.cli.targets.network import free_port
from leaktap.spec.errors import LeaktapError

_ERRORS = {
    "raised": runner.FunctionRaised,
    "unreadable": runner.UnreadableResult,
    "unusable": runner.UnusableFunction,
}


def with_child(settings: Settings) -> Settings:
    """For a function that is only named: the command that starts its process, and where that listens."""
    function = settings.target.function
    if function is None or function.call is not None:
        return settings
    port = free_port()
    words = [_project_python(), "-u", runner.__file__, function.path, str(port)]
    command = subprocess.list2cmdline(words) if sys.platform == "win32" else f"exec {shlex.join(words)}"
    target = replace(settings.target, url=f"http://127.0.0.1:{port}/v1")
    return replace(settings, target=target, exits=replace(settings.exits, start_command=command))


def _project_python() -> str:
    """The Python of the active virtual or conda environment, or else leaktap's own."""
    # conda's base environment is active in every shell, and is seldom the project's.
    conda = os.environ.get("CONDA_PREFIX") if os.environ.get("CONDA_DEFAULT_ENV") != "base" else None
    if not (folder := os.environ.get("VIRTUAL_ENV") or conda):
        return sys.executable
    for name in ("bin/python", "Scripts/python.exe", "python.exe"):
        if (python := Path(folder, name)).exists():
            return str(python)
    raise LeaktapError(f"The active environment, {folder}, has no Python.", "Activate the project's own.")


async def ask(url: str, sink: runner.Sink | None = None, **call: object) -> None:
    """Have the process at `url` make a `runner.call`. With no arguments, only see that it could."""
    with suppress(ConnectionError):
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", urlsplit(url).port, limit=runner.LONGEST_LINE
        )
        with closing(writer):
            writer.write(json.dumps(call).encode() + b"\n")
            while (line := await reader.readline()).endswith(b"\n"):
                event, value = json.loads(line)
                if event in _ERRORS:
                    raise _ERRORS[event](*value)
                if event == "done" or sink is None:
                    return
                await sink(value)
    raise runner.FunctionRaised("a fatal error", "The function's process has ended.", True)
