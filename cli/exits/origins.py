"""Which case planted each value, remembered for the whole run."""

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from leaktap.addon.scan.archive import Archive
from leaktap.addon.scan.index import Index
from leaktap.spec.case import Case
from leaktap.spec.markers import FOLLOW_UP, Markers
from leaktap.spec.values import Value

_RECENT_CASES = 2000
"""At least so many cases before the latest batch are kept whole."""

_CASES_A_PARCEL = 32
"""Reserved phone numbers recur in a long run, so unpacking one value must be quick."""

_MOST_CASES = 4
_LONGEST_TEXT = 1 << 16


class Origin(NamedTuple):
    """Where a value came from. The capture says an `injected` one; the caller sends any other."""

    case: Case
    site: str
    injected: bool


def origins_of(cases: Sequence[Case], earlier: Mapping[Value, Origin] = {}) -> dict[Value, Origin]:
    """A follow-up may send an earlier case's value again. Outside its own traffic, that stays the owner."""
    origins = dict(earlier)
    for case in cases:
        own: dict[Value, Origin] = {}
        for say in case.script.says:
            if say.echo is None:
                own |= dict.fromkeys(say.passage.values, Origin(case, say.passage.site, True))
        for passage in case.planted:
            own |= dict.fromkeys(passage.values, Origin(case, passage.site, False))
        resent = own.keys() & origins.keys() if case.id.startswith(FOLLOW_UP) else ()
        origins |= {value: origin for value, origin in own.items() if value not in resent}
    return origins


class Origins:
    """The scanner is given an index of each batch of `recent` values, and the `archive` of all before them.

    Archived cases are kept compressed, without their requests, and unpacked when a value of theirs is found.
    """

    def __init__(self) -> None:
        self.recent: dict[Value, Origin] = {}
        self.archive = Archive(self._recall)
        self.indexes: list[Index] = []
        self._batches: list[Sequence[Case]] = []
        self._packed: list[bytes] = []
        self._starts = [0]
        self._recalled: dict[Value, Origin] = {}
        self._unpacked = lru_cache(2)(self._unpack)

    def __getitem__(self, value: Value) -> Origin:
        return self.recent.get(value) or self._recalled[value]

    def seen_in(self, case: Case | None, value: Value) -> Origin:
        """The origin of a value in a case's traffic, which may be a follow-up that sent it again."""
        own = origins_of([case]) if case and case.id.startswith(FOLLOW_UP) else {}
        return own.get(value) or self[value]

    def add(self, cases: Sequence[Case]) -> None:
        while sum(map(len, self._batches[1:])) >= _RECENT_CASES:
            self._put_away(self._batches.pop(0))
            del self.indexes[0]
            self.recent = origins_of([case for batch in self._batches for case in batch])
        self._recalled.clear()
        latest = origins_of(cases, self.recent)
        self._batches.append(cases)
        self.indexes.append(Index(value for value in latest if value not in self.recent))
        self.recent = latest

    def _put_away(self, cases: Sequence[Case]) -> None:
        values: list[Value] = []
        for at in range(0, len(cases), _CASES_A_PARCEL):
            parcel = list(map(_without_request, cases[at : at + _CASES_A_PARCEL]))
            values += (own := origins_of(parcel))
            self._starts.append(self._starts[-1] + len(own))
            self._packed.append(zlib.compress(msgspec.msgpack.encode(parcel), 1))
        self.archive.add(values)

    def _unpack(self, parcel: int) -> list[tuple[Value, Origin]]:
        cases = msgspec.msgpack.decode(zlib.decompress(self._packed[parcel]), type=list[Case])
        return list(origins_of(cases).items())

    def _recall(self, number: int) -> Value:
        parcel = bisect_right(self._starts, number) - 1
        value, self._recalled[value] = self._unpacked(parcel)[number - self._starts[parcel]]
        return value


def _without_request(case: Case) -> Case:
    return replace(case, body={}, members=tuple(map(_without_request, case.members)))


class Owners:
    """Ties a log line or a piece of telemetry to its case, by the marker in it."""

    def __init__(self, cases: Iterable[Case] = ()) -> None:
        self.values: dict[Value, None] = {}
        self.with_variants: list[Case] = []
        self._markers = Markers()
        self._by_marker: dict[str, tuple[Value, ...]] = {}
        self.add(cases)

    def add(self, cases: Iterable[Case]) -> None:
        for case in cases:
            self._markers.add(case.marker)
            self._by_marker[case.marker] = (*case.own_values, *case.injected_values)
            self.values |= dict.fromkeys(self._by_marker[case.marker])
            if case.variants:
                self.with_variants.append(case)

    def has_marker(self, text: bytes) -> bool:
        return bool(self._markers.find(text.decode("latin-1")))

    def at_risk_in(self, text: bytes) -> list[Value]:
        """The values to seek in part. In a text about many cases, a part of some value is too likely."""
        markers = self._markers.find(text.decode("latin-1")) if len(text) <= _LONGEST_TEXT else []
        few = markers if len(markers) <= _MOST_CASES else []
        return [value for marker in few for value in self._by_marker[marker]]
