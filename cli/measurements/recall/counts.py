"""The counts of a recall run, gathered batch by batch."""

from collections import Counter, defaultdict
from typing import Annotated, Literal

from msgspec import Meta, Struct

from leaktap.cli.exits.base import Leak
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.measurements.recall import at_capture, at_client
from leaktap.cli.measurements.recall.results import End, PayloadRecord, Refusal
from leaktap.fixtures.recall.plan import Traits
from leaktap.fixtures.recall.variants import NEGATIVE
from leaktap.spec.observation import Observation, Reply
from leaktap.spec.verdict import Direction


class RecallRecipe(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All that scoring needs apart from the traffic. `cells` has each kind, variant and planned size."""

    seed: str
    values: Literal["realistic", "reserved"]
    verify: bool
    model: str
    cells: tuple[tuple[str, str, int], ...]
    refusal: Refusal = Refusal()
    min_recall: Annotated[float, Meta(ge=0, le=1)] = 0.0


class RecallTally:
    """Call `close` after the last batch. `first_error` is the first error that came with a status."""

    def __init__(self, recipe: RecallRecipe) -> None:
        self.recipe = recipe
        self.ends: Counter[tuple[Traits, End]] = Counter()
        self.reasons: Counter[PayloadRecord] = Counter()
        self.first_miss: dict[Traits, str] = {}
        self.error_statuses: Counter[int] = Counter()
        self.first_error: Reply | None = None
        self._latencies: Counter[float] = Counter()
        # A late upstream request can still turn a payload of any earlier batch into a miss.
        self._open: dict[str, tuple[Traits, PayloadRecord]] = {}
        self._shared: dict[tuple[Traits, PayloadRecord], tuple[Traits, PayloadRecord]] = {}

    def add(self, inspection: Inspection) -> None:
        leaks = defaultdict(list)
        for leak in sorted(inspection.leaks, key=lambda leak: leak.hit.tier.rank):
            if leak.direction is Direction.REQUEST and not leak.hit.last_four:
                leaks[leak.case.id].append(leak)
        for case_id in leaks.keys() & self._open.keys():
            traits, result = self._open[case_id]
            if traits.variant != NEGATIVE and result.end is not End.MISSED:
                self._open[case_id] = traits, at_capture.missed_by(leaks[case_id][0])
        if not self.recipe.verify:
            self.close()
        for seen in inspection.batch.observations:
            if seen.replies:
                result = self._judge(seen, leaks[seen.case.id], inspection.unreadable.get(seen.case.id))
                record = Traits.of(seen.case), result
                self._open[seen.case.id] = self._shared.setdefault(record, record)
                self._note(seen.replies[-1], result)

    def close(self) -> None:
        for case_id, (traits, result) in self._open.items():
            self.ends[traits, result.end] += 1
            if result.end is End.ERROR or (result.end is End.MISSED and traits.variant != NEGATIVE):
                self.reasons[result] += 1
            if result.end is End.MISSED:
                self.first_miss.setdefault(traits, case_id)
        self._open = {}

    def latency(self, share: float) -> float | None:
        """The time, to three figures, within which this share of the replies came."""
        waiting = share * self._latencies.total()
        for seconds, count in sorted(self._latencies.items()):
            waiting -= count
            if waiting <= 0:
                return seconds
        return None

    def _judge(self, seen: Observation, leaks: list[Leak], unreadable: str | None) -> PayloadRecord:
        if self.recipe.verify:
            return at_capture.judge(seen, leaks, unreadable, self.recipe.refusal)
        return at_client.judge(seen, self.recipe.refusal, self.recipe.model)

    def _note(self, reply: Reply, result: PayloadRecord) -> None:
        if reply.status is None:
            return
        self._latencies[float(f"{reply.ended_at - reply.sent_at:.3g}")] += 1
        if result.end is End.ERROR and not reply.ok:
            self.error_statuses[reply.status] += 1
            self.first_error = self.first_error or reply
