"""What the diagnosis works with: one aspect of a case, and a rule that explains many such failures."""

from dataclasses import dataclass, field
from typing import NamedTuple

from leaktap.cli.causes.conditions import Conditions, Special, with_special
from leaktap.cli.causes.failures import Failed
from leaktap.cli.causes.manners import explains
from leaktap.cli.causes.records import CaseRecord
from leaktap.spec.verdict import Aspect


class Instance(NamedTuple):
    """One aspect of one case, with the failure that was seen there, if any."""

    record: CaseRecord
    failed: Failed | None
    conditions: Conditions
    special: Special

    @classmethod
    def of(cls, record: CaseRecord, aspect: Aspect, failed: Failed | None = None) -> "Instance":
        return cls(record, failed, *with_special(record, aspect, failed))

    @property
    def manner(self) -> str:
        return self.failed.manner if self.failed else ""


@dataclass(eq=False)
class FaultRule:
    """Cases with the conditions of `smallest` fail as it does, unless they have a `spared` one.

    `limits` names the axes on which the fault spares enough to be worth saying. A rule is `steady` unless
    its smallest case passed when it was repeated.
    """

    aspect: Aspect
    smallest: Instance
    needs: Special
    spared: set[tuple[str, str]] = field(default_factory=set)
    limits: set[str] = field(default_factory=set)
    steady: bool = True
    confirmed: bool = False
    members: list[Instance] = field(default_factory=list)

    @property
    def manner(self) -> str:
        return self.smallest.manner

    def covers(self, failure: Instance) -> bool:
        return (
            self.needs <= failure.special
            and explains(self.manner, failure.manner)
            and self.spared.isdisjoint(failure.conditions.items())
        )


def fails_like(record: CaseRecord, aspect: Aspect, manner: str) -> Failed | None:
    """The record's failure that one fault may have in common with a failure in this manner."""
    for failed in record.failed:
        if failed.aspect is aspect and (explains(manner, failed.manner) or explains(failed.manner, manner)):
            return failed
    return None
