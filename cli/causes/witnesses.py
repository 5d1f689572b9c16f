"""The traffic that is kept of failing cases, for their repro scripts."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from leaktap.cli.causes.conditions import observed
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.exits.inspection import Inspection
from leaktap.spec.capture import DEFAULT_PORT
from leaktap.spec.compressed import Compressed
from leaktap.spec.observation import Message, Observation

_MOST_WITNESSES = 3000
_WITNESSES_A_CONDITION = 3


class Witness(NamedTuple):
    """A case, the `group` of callers that it ran in, and the `upstream` requests that bear on it."""

    seen: Observation
    group: list[Observation]
    upstream: list[Message]


class Witnesses:
    """The kept traffic, by case id.

    A repro script listens on `capture_port`, and waits `settle` seconds for a late request.
    """

    def __init__(self, capture_port: int = 0, settle: float = 0.0) -> None:
        self.capture_port, self.settle = capture_port or DEFAULT_PORT, settle
        self._witnesses: dict[str, Compressed[Witness]] = {}
        self._carriers: dict[str, list[Compressed[Message]]] = defaultdict(list)
        """By case, further upstream requests that carried its values, whoever's they were."""
        self._kept: Counter[object] = Counter()

    def __contains__(self, case_id: str) -> bool:
        return case_id in self._witnesses

    def __getitem__(self, case_id: str) -> Witness:
        witness = self._witnesses[case_id].open()
        witness.upstream.extend(request.open() for request in self._carriers[case_id])
        return witness

    def add(self, inspection: Inspection, results: Mapping[str, CaseRecord]) -> None:
        # A log may show a value long after its case has run. The case alone is then enough for a script.
        late = {leak.case.id: Observation(case=leak.case) for leak in inspection.leaks}
        batch, included = inspection.batch.observations, set[tuple[str, str]]()
        for case_id, seen in (late | {seen.case.id: seen for seen in batch}).items():
            if case_id not in self and case_id in results and self._is_wanted(results[case_id]):
                group = [one for one in batch if one.case.group == seen.case.group] if seen.case.group else []
                upstream = [exchange.request for exchange in seen.exchanges]
                self._witnesses[case_id] = Compressed(Witness(seen, group or [seen], upstream))
                included.update((case_id, exchange.id) for exchange in seen.exchanges)
        for leak in inspection.leaks:
            if leak.exchange and leak.case.id in self and (leak.case.id, leak.exchange.id) not in included:
                self._carriers[leak.case.id].append(Compressed(leak.exchange.request))
                included.add((leak.case.id, leak.exchange.id))

    def _is_wanted(self, record: CaseRecord) -> bool:
        """A long run keeps a few cases of each way to fail under each condition, and so of each cause."""
        ways = {
            (failed.aspect, failed.manner, failed.finding.where, condition)
            for failed in record.findings
            for condition in observed(record, failed.aspect, failed).axes.items()
        }
        rare = any(self._kept[way] < _WITNESSES_A_CONDITION for way in ways)
        first = "/iteration-" not in record.id and len(self._witnesses) < _MOST_WITNESSES
        self._kept.update(ways)
        return rare or (first and bool(ways))
