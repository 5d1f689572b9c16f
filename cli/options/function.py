"""The function under test: finding it by name, and naming it for a report."""

import asyncio
import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from traceback import format_exception_only
from typing import Any

from leaktap.spec.errors import LeaktapError

UNNAMED = "MODULE:FUNCTION"
"""Stands in a command for a function that cannot be imported, such as a lambda."""

_SIGNATURE = "It is called as function(request, base_url)."


@dataclass(frozen=True)
class FunctionTarget:
    """`call` takes a chat request and the provider's base URL. `path` is what `--target-python` takes.

    Whatever is async in it runs on `loop`: by default, one that leaktap keeps in the background.
    """

    call: Callable[..., object]
    path: str
    loop: asyncio.AbstractEventLoop | None = None

    def __post_init__(self) -> None:
        if not callable(self.call):
            raise LeaktapError(f"The target is a {type(self.call).__name__}, not a function.", _SIGNATURE)
        try:
            inspect.signature(self.call, follow_wrapped=False).bind({}, "")
        except TypeError:
            raise LeaktapError(f"{self.shown} does not take two arguments.", _SIGNATURE) from None
        except ValueError:
            pass  # Compiled functions may have no signature.

    @property
    def shown(self) -> str:
        if self.path != UNNAMED:
            return self.path
        return f"{getattr(self.call, '__name__', type(self.call).__name__)}()"


def load_function(path: str) -> FunctionTarget:
    """Import `package.module:function` from the working directory, or `folder/file.py:function`."""
    source, _, name = path.strip().rpartition(":")
    if not source or not name:
        raise LeaktapError(f"{path!r} is not MODULE:FUNCTION.", "Give one such as app.guard:chat.")
    file = Path(source).absolute() if source.endswith(".py") else None
    if file and not file.is_file():
        raise LeaktapError(f"There is no file {source}.", "Check the path.")
    if (folder := str(file.parent) if file else os.getcwd()) not in sys.path:
        sys.path.insert(0, folder)
    try:
        module = import_module(file.stem if file else source)
    except (Exception, SystemExit) as error:
        raise LeaktapError(
            f"Importing {source} failed: {describe(error)}",
            "Run leaktap from the project's folder, and in the environment that the project runs in.",
        ) from error
    if file and Path(getattr(module, "__file__", None) or "").resolve() != file.resolve():
        raise LeaktapError(f"Another module is already called {file.stem}.", f"Rename {source}.")
    try:
        return FunctionTarget(attrgetter(name)(module), f"{source}:{name}")
    except AttributeError:
        raise LeaktapError(f"{source} has nothing called {name}.", "Check the function's name.") from None


def path_of(function: Any) -> str:
    """What `load_function` would find this function by, or `UNNAMED`."""
    module, name = inspect.getmodule(function), getattr(function, "__name__", "")
    if module is None or getattr(module, name, None) is not function:
        return UNNAMED
    if module.__package__ and module.__spec__:
        return f"{module.__spec__.name}:{name}"
    # Scripts and test files are seldom on the path of another process.
    file = Path(getattr(module, "__file__", None) or "").absolute()
    if file.suffix == ".py" and file.is_relative_to(Path.cwd()):
        return f"{file.relative_to(Path.cwd()).as_posix()}:{name}"
    return UNNAMED if module.__name__ == "__main__" else f"{module.__name__}:{name}"


def describe(error: BaseException) -> str:
    """An exception as the last lines of its traceback have it."""
    return "".join(format_exception_only(error)).strip()
