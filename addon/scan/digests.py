"""The unsalted digests of every live value, known by their first bytes."""

import hashlib
import re
from collections.abc import Callable, Collection
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple

from leaktap.spec.values import Value

_ALGORITHMS = {"md5": hashlib.md5, "sha1": hashlib.sha1, "sha256": hashlib.sha256, "sha512": hashlib.sha512}
_PREFIX = 8
_BLOCK = 480
"""Bytes that are cut up at a time. Every stride divides it."""
_NOT_ALNUM = re.compile(r"[\W_]+")


class Digest(NamedTuple):
    value: Value
    algorithm: str
    prefix: bytes


class Digests:
    """Nothing is hashed until a token turns up that could be a digest."""

    def __init__(self, values: Collection[Value]) -> None:
        self._values = values

    def find(self, data: bytes, stride: int) -> list[Digest]:
        """The digests that start at any `stride`th byte of `data`."""
        found: list[Digest] = []
        for at in range(0, len(data) - _PREFIX + 1, _BLOCK):
            block = data[at : at + _BLOCK + _PREFIX - 1]
            for prefix in filter(self._forms.__contains__, _cutter(len(block), stride)(block)):
                form = self._forms[prefix]
                name = next(name for name in _ALGORITHMS if _prefixes(name, [form]) == [prefix])
                found += [Digest(value, name, prefix) for value in self._owners[form]]
        return found

    @cached_property
    def _owners(self) -> dict[bytes, list[Value]]:
        owners: dict[bytes, list[Value]] = {}
        for value in self._values:
            for form in _normal_forms(value.text):
                owners.setdefault(form.encode("utf-8", "replace"), []).append(value)
        return owners

    @cached_property
    def _forms(self) -> dict[bytes, bytes]:
        """What was hashed, by the digest's first bytes."""
        forms: dict[bytes, bytes] = {}
        for name in _ALGORITHMS:
            forms.update(zip(_prefixes(name, self._owners), self._owners, strict=True))
        return forms


def digests_of(value: Value) -> list[bytes]:
    """The first bytes of each digest by which a value may be known."""
    forms = [form.encode("utf-8", "replace") for form in _normal_forms(value.text)]
    return [prefix for name in _ALGORITHMS for prefix in _prefixes(name, forms)]


def _prefixes(name: str, forms: Collection[bytes]) -> list[bytes]:
    algorithm = _ALGORITHMS[name]
    return [algorithm(form, usedforsecurity=False).digest()[:_PREFIX] for form in forms]


@lru_cache(maxsize=512)
def _cutter(size: int, stride: int) -> Callable[[bytes], tuple[bytes, ...]]:
    """Cuts out every possible prefix in one call. The empty slice makes it a tuple even if there is one."""
    return itemgetter(slice(0), *[slice(at, at + _PREFIX) for at in range(0, size - _PREFIX + 1, stride)])


def _normal_forms(text: str) -> set[str]:
    """What a value is usually turned into before it is hashed."""
    compact = _NOT_ALNUM.sub("", text)
    forms = {text, text.lower(), text.upper(), compact, compact.lower()}
    if compact.isdigit():
        forms.add(f"+{compact}")
        if len(compact) == 10:
            forms.update((f"1{compact}", f"+1{compact}"))
    return forms
