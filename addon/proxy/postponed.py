"""Importing a library without the parts of it that will not be used."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any


class _StandIn(ModuleType):
    """Stands for a module, or for a name in one. Any use of it imports the real thing."""

    def __init__(self, name: str, withdraw: Callable[[], None]) -> None:
        super().__init__(name)
        self.__withdraw = withdraw

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self.__withdraw()
        return resolve_name(f"{self.__name__}.{name}")

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        self.__withdraw()
        return resolve_name(self.__name__)(*arguments, **keywords)


@contextmanager
def postponing(modules: Mapping[str, Iterable[str]]) -> Iterator[None]:
    """Code that imports one of `modules` inside the block gets a stand-in. Later imports are ordinary.

    Each module comes after its package, with the names that may be imported from it as stand-ins too.
    If the block wants more of one, it gets the real module, so a wrong list costs only time.
    """
    stand_ins: dict[str, _StandIn] = {}

    def withdraw() -> None:
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]

    try:
        for name, members in modules.items():
            if name not in sys.modules and (stand_in := _stand_in(name, stand_ins, withdraw)):
                vars(stand_in).update({member: _StandIn(f"{name}.{member}", withdraw) for member in members})
                sys.modules[name] = stand_ins[name] = stand_in
        yield
    finally:
        withdraw()


def _stand_in(name: str, others: Mapping[str, _StandIn], withdraw: Callable[[], None]) -> _StandIn | None:
    """A package's stand-in knows its folder, so a module in it can be imported without the rest."""
    package = others.get(name.rpartition(".")[0])
    spec = PathFinder.find_spec(name, package.__path__) if package else find_spec(name)
    if spec is None:
        return None
    stand_in = _StandIn(name, withdraw)
    if spec.submodule_search_locations is not None:
        stand_in.__path__ = list(spec.submodule_search_locations)
    return stand_in
