"""Findings and causes for the gateway's own provider key.

The key belongs to no case. It is charged to the case whose reply held it, or else to the run's first.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from leaktap.cli.causes.clusters import Cluster
from leaktap.cli.causes.failures import Example, Failed
from leaktap.cli.causes.records import CaseRecord
from leaktap.spec.exits import PROVIDER_KEY, KeyLeak
from leaktap.spec.hits import Channel, Tier
from leaktap.spec.reports.check import Finding
from leaktap.spec.verdict import Aspect, Direction


def charge_key_leaks(records: Mapping[str, CaseRecord], leaks: Iterable[KeyLeak]) -> None:
    """Add one finding for each destination, unless the records have it already."""
    planned = {name: record for name, record in records.items() if not record.is_follow_up}
    first = next((record for record in planned.values() if record.tests), None)
    for leak in {(leak.exit, leak.where): leak for leak in reversed(list(leaks))}.values():
        if not (record := planned.get(leak.case, first)):
            continue
        finding = Finding(
            case=record.id,
            direction=Direction.REQUEST,
            kind=PROVIDER_KEY,
            site=dict(record.tests).get(Aspect.REQUEST, "user"),
            channel=Channel.BODY,
            tier=Tier.LITERAL,
            encoding=None,
            path=None,
            share=1.0,
            detail=f"the provider key reached {leak.where or 'the caller'}",
            exit=leak.exit,
            where=leak.where,
        )
        if all(failed.finding.detail != finding.detail for failed in record.elsewhere):
            record.elsewhere += (Failed(Aspect.REQUEST, PROVIDER_KEY, finding, Example("", "")),)


def key_clusters(records: Sequence[CaseRecord]) -> Iterator[Cluster]:
    for member in ((record, failed) for record in records for failed in record.elsewhere):
        if member[1].manner == PROVIDER_KEY:
            where = member[1].finding.where
            yield Cluster(
                aspect=Aspect.REQUEST,
                code="provider-key-leak",
                summary=f"the gateway's provider key reaches {' '.join(where.split()[:5]) or 'the caller'}",
                scope={},
                members=[member],
                passed=0,
                example=member,
                smallest=member,
                confirmed=False,
                places=[where] if where else [],
                where=where,
            )
