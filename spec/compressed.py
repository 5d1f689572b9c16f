"""Keeping what a long run seldom needs again in a fraction of the memory."""

import pickle
import zlib
from typing import Generic, TypeVar, cast

T = TypeVar("T")


class Compressed(Generic[T]):
    """A copy of an object. It never leaves the process that made it, which is why pickle is safe here."""

    __slots__ = ("_data",)

    def __init__(self, content: T) -> None:
        self._data = zlib.compress(pickle.dumps(content), level=1)

    def open(self) -> T:
        return cast(T, pickle.loads(zlib.decompress(self._data)))
