"""The scanner: messages become fields, fields become texts, and texts are searched."""

from collections.abc import Iterable, Sequence

from leaktap.addon.scan.budget import MAX_DECODED_BYTES, Budget
from leaktap.addon.scan.describe import Describer
from leaktap.addon.scan.fields import Fields
from leaktap.addon.scan.haystack import Haystack
from leaktap.addon.scan.index import Index
from leaktap.addon.scan.layers import Peeler
from leaktap.addon.scan.messages import read_message
from leaktap.addon.scan.places import new_roots
from leaktap.addon.scan.search import Search
from leaktap.spec.hits import Scan
from leaktap.spec.limits import MIB
from leaktap.spec.observation import Message
from leaktap.spec.values import Value

_REMEMBERED = 4 * MIB
"""Paths and decoded fields are kept from scan to scan, until this much has been read."""


class Scanner:
    """Looks for a set of live values, in requests and replies alike. For one thread at a time."""

    def __init__(self, values: Iterable[Value], *earlier: Index) -> None:
        """`earlier` holds further live values that are indexed already."""
        self._indexes = [index for index in (Index(values), *earlier) if index.longest] or [Index(())]
        self._forget()

    def scan(
        self, messages: Sequence[Message], own: Sequence[Value] = (), ignore: Sequence[Value] = ()
    ) -> Scan:
        """Scans messages that belong together.

        `own` values are the ones at risk here, and are also looked for in part. `ignore` values are
        rightly present: they are neither reported nor taken for a part of another.
        """
        budget, fields, bodies = Budget(), Fields(self._roots), []
        for fields.message, message in enumerate(messages):
            bodies.append(read_message(fields, message, budget))
        indexes, peeler = list(self._indexes), self._peeler
        if unlisted := [value for value in own if not any(value in index.values for index in indexes)]:
            indexes.append(Index(unlisted))
            peeler = Peeler(indexes, self._roots)
        haystack = Haystack(fields, peeler, budget, max([index.longest for index in indexes]))
        search = Search(haystack, own, ignore)
        matches = search.run(indexes)
        hits = Describer(messages, bodies, search.tainted).strongest(matches) if matches else ()
        self._read += haystack.weight + MAX_DECODED_BYTES - budget.left
        if self._read > _REMEMBERED:
            self._forget()
        return Scan(hits, tuple(budget.problems))

    def _forget(self) -> None:
        self._roots = new_roots()
        self._peeler = Peeler(self._indexes, self._roots)
        self._read = 0
