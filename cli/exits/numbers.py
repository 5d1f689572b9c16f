"""Weighs bare numbers that equal planted values, where nothing ties them to a case.

Logs and telemetry are full of ids and durations, and now and then one equals some value by chance. The
scanner sees only one message or stretch of them, so the odds are reckoned here, over the whole.
"""

import math
from collections.abc import Sequence
from typing import Generic, TypeVar

from leaktap.spec.hits import Hit, Tier
from leaktap.spec.values import Value

T = TypeVar("T")

_BEYOND_LUCK = 1e-6


class BareNumbers(Generic[T]):
    """`size` counts the bytes of all the text, with a match or without."""

    def __init__(self) -> None:
        self.size = 0
        self._matches: dict[Value, tuple[T, float]] = {}

    def takes(self, hit: Hit, own: Sequence[Value], scanned: int, item: T) -> bool:
        """Keep `item` for later if its hit is such a number, found in so many bytes."""
        bare = hit.value not in own and hit.chance > 0 and hit.tier is not Tier.PARTIAL
        if bare:
            self._matches[hit.value] = item, hit.chance / max(scanned, 1)
        return bare

    def beyond_luck(self) -> list[T]:
        """All that was kept, or nothing if chance explains that many matches."""
        if not (count := len(self._matches)):
            return []
        expected = max(self.size, 1) * sum(rate for _, rate in self._matches.values()) / count
        unlikely = count * math.log(expected) - math.lgamma(count + 1) < math.log(_BEYOND_LUCK)
        return [item for item, _ in self._matches.values() if unlikely]
