"""The records of a check, kept small enough for a run of 100,000 cases."""

from collections.abc import Hashable, Iterator, Mapping
from sys import intern
from typing import NamedTuple

from leaktap.cli.causes.records import CaseRecord, Tests
from leaktap.spec.compressed import Compressed

_Parcel = Compressed[list[CaseRecord]]


class _Repeat(NamedTuple):
    """Stands for a record in a `parcel`, whose `outcome` an earlier iteration had too."""

    outcome: Hashable
    parcel: _Parcel


class Results(Mapping[str, CaseRecord]):
    """Records by case id, in the order in which the cases first ran.

    Most of a long run only repeats an earlier iteration. Such records stay compressed until needed.
    """

    def __init__(self) -> None:
        self._records: dict[str, CaseRecord | _Repeat] = {}
        self._latest: dict[str, CaseRecord] = {}
        # Equal parts are kept once.
        self._outcomes: dict[Hashable, Hashable] = {}
        self._tests: dict[Tests, Tests] = {}
        self._axes: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __contains__(self, case_id: object) -> bool:
        return case_id in self._records

    def __getitem__(self, case_id: str) -> CaseRecord:
        while isinstance(record := self._records[case_id], _Repeat):
            self._restore(record.parcel)
        return record

    def add(self, record: CaseRecord) -> None:
        self._records[record.id] = self._latest[record.id] = self._with_shared_parts(record)

    def distinct(self) -> list[CaseRecord]:
        """The first record with each outcome."""
        first: dict[Hashable, str] = {}
        for case_id, one in self._records.items():
            first.setdefault(one.outcome if isinstance(one, _Repeat) else _outcome(one), case_id)
        return [self[case_id] for case_id in first.values()]

    def compress_repeats(self) -> None:
        """Compress the repeats among the records that were added since the last call."""
        repeats = []
        for record in self._latest.values():
            if (outcome := _outcome(record)) in self._outcomes:
                repeats.append((record, self._outcomes[outcome]))
            else:
                self._outcomes[outcome] = outcome
        parcel = Compressed([record for record, _ in repeats])
        self._records |= {record.id: _Repeat(outcome, parcel) for record, outcome in repeats}
        self._latest = {}

    def _restore(self, parcel: _Parcel) -> None:
        for record in parcel.open():
            # A member of a pack has a newer record if it was since sent alone.
            if isinstance(now := self._records[record.id], _Repeat) and now.parcel is parcel:
                self._records[record.id] = self._with_shared_parts(record)
                record.id = intern(record.id)
                for failed in record.findings:
                    failed.finding.case = record.id

    def _with_shared_parts(self, record: CaseRecord) -> CaseRecord:
        record.axes = self._axes.setdefault(tuple(record.axes.items()), record.axes)
        record.tests = self._tests.setdefault(record.tests, record.tests)
        return record


def _outcome(record: CaseRecord) -> Hashable:
    """What the diagnosis can learn from a record."""
    failures = [(each.aspect, each.manner, each.value and each.value.format) for each in record.failed]
    point = record.id.partition("/iteration-")[0]
    return point, record.request_format, record.reply_format, record.base, *failures
