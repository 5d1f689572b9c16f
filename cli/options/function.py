"""The function under test, and its name in a report."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

UNNAMED = "MODULE:FUNCTION"
"""Stands in a command for a function that cannot be imported, such as a lambda."""


@dataclass(frozen=True)
class FunctionTarget:
    """`path` is what `--target-python` takes. Without `call`, a process of its own imports the function.

    Whatever is async in `call` runs on `loop`: by default, one that leaktap keeps in the background.
    """

    path: str
    call: Callable[..., object] | None = None
    loop: asyncio.AbstractEventLoop | None = None

    @property
    def shown(self) -> str:
        if self.path != UNNAMED:
            return self.path
        return f"{getattr(self.call, '__name__', type(self.call).__name__)}()"


def path_of(function: Any) -> str:
    """What `--target-python` would find this function by, or `UNNAMED`."""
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
