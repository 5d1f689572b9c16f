"""Ties a log line or a piece of telemetry to its case, by the marker in it."""

from collections.abc import Iterable

from leaktap.spec.case import Case
from leaktap.spec.markers import Markers
from leaktap.spec.values import Value

_MOST_CASES = 4
_LONGEST_TEXT = 1 << 16


class Owners:
    def __init__(self, cases: Iterable[Case] = ()) -> None:
        self.values: dict[Value, None] = {}
        self._markers = Markers()
        self._by_marker: dict[str, tuple[Value, ...]] = {}
        self.add(cases)

    def add(self, cases: Iterable[Case]) -> None:
        for case in cases:
            self._markers.add(case.marker)
            self._by_marker[case.marker] = (*case.own_values, *case.injected_values)
            self.values |= dict.fromkeys(self._by_marker[case.marker])

    def at_risk_in(self, text: bytes) -> list[Value]:
        """The values to seek in part. In a text about many cases, a part of some value is too likely."""
        markers = self._markers.find(text.decode("latin-1")) if len(text) <= _LONGEST_TEXT else []
        few = markers if len(markers) <= _MOST_CASES else []
        return [value for marker in few for value in self._by_marker[marker]]
