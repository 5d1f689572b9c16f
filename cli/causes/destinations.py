"""The causes of leaks to other hosts, output and files.

Such a leak needs no experiment: its cause is the destination. The planned cases show whether values get
there always, or only when something triggers it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from leaktap.cli.causes.clusters import Cluster, Member
from leaktap.cli.causes.conditions import REMNANTS, observed, trigger_of
from leaktap.cli.causes.failures import Example, Failed
from leaktap.cli.causes.manners import BAD_MASKS, UNTOUCHED, Manner
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.causes.rules import tests
from leaktap.spec.exits import KEPT, PROVIDER_KEY, REMNANT, KeyLeak
from leaktap.spec.hits import Channel, Tier
from leaktap.spec.reports.check import Finding
from leaktap.spec.text import listed
from leaktap.spec.verdict import Aspect, Direction, ExitName

_REACHES = {ExitName.HOST: "are sent to", ExitName.OUTPUT: "are printed to", ExitName.FILE: "are written to"}
_WHOSE = {Aspect.REQUEST: "the caller's", Aspect.REPLY: "the model's"}
_REMNANT_WORDS = {Tier.PARTIAL: "parts", Tier.HASHED: "unsalted hashes"}
_TRIGGERS = {
    "detector-down": "when the detector fails",
    "second-key": "for the second key",
    "provider-error": "when the provider answers with an error",
    "blocked": "when they are blocked",
}
_ALWAYS = ""
_AFTER_DELETION = {KEPT: "are still in", REMNANT: "linger in the log or free pages of"}
_LEFT_BY_MASKING = (*UNTOUCHED, *BAD_MASKS, Manner.HASHED)

_MOST_FILES = 5
"""Among more files than this, those whose paths differ only in numbered parts are one destination."""
_NUMBERED = re.compile(r"[^/]*\d[^/]*")
_LONGEST_NAME = 5
"""In words, since a watched command is a destination too."""


def destination_clusters(records: Sequence[CaseRecord], direct: Sequence[Cluster]) -> Iterator[Cluster]:
    """One cause for each destination and trigger.

    A value that got there only because it was never masked joins the `direct` cause that left it so.
    """
    planned = [record for record in records if not record.is_follow_up]
    # Only a gateway that sometimes masks can show that masked values stay away from a destination.
    masking = [each for each in _WHOSE if any(tests(one, each) and not one.fails(each) for one in planned)]
    cause_of = {id(failed): one for one in direct if one.aspect in masking for _, failed in one.members}
    for (name, where), members in _by_destination(records).items():
        for manner, words in _AFTER_DELETION.items():
            if kept := [member for member in members if member[1].manner == manner]:
                yield _deletion_cluster(manner, f"{words} {where}", _cluster(name, where, _ALWAYS, kept, ()))
        members = [member for member in members if member[1].manner not in _AFTER_DELETION]
        misses = [(member, cause_of.get(id(_miss_behind(member)))) for member in members]
        own = {_way(member) for member, miss in misses if miss is None}
        causes: dict[tuple[str, bool], list[Member]] = defaultdict(list)
        for member, miss in misses:
            aspect, trigger, whole = _way(member)
            # The widest way that was seen explains the narrower ones.
            ways = [(when, strong) for strong in (True, whole) for when in (_ALWAYS, trigger)]
            if way := next((way for way in ways if (aspect, *way) in own), None):
                causes[way].append(member)
            elif miss:
                miss.members.append(member)
        for (trigger, _), some in causes.items():
            yield _cluster(name, where, trigger, some, planned)


def _deletion_cluster(code: str, words: str, cluster: Cluster) -> Cluster:
    """The deletion was the experiment, so one case confirms it."""
    return replace(cluster, code=code, summary=f"deleted values {words}", confirmed=True)


def _way(member: Member) -> tuple[Aspect, str, bool]:
    """Whose value got there, what triggered that, and whether the value was whole."""
    record, failed = member
    trigger = trigger_of(record, failed.aspect)
    return failed.aspect, trigger if trigger in _TRIGGERS else _ALWAYS, failed.finding.tier not in REMNANTS


def _miss_behind(member: Member) -> Failed | None:
    """The same case's leak to the provider or the caller, if masking left at least as much of the value."""
    record, failed = member
    for other in record.failed:
        as_much = other.finding.tier not in REMNANTS or other.finding.tier is failed.finding.tier
        if other.aspect is failed.aspect and as_much and other.manner in _LEFT_BY_MASKING:
            return other
    return None


def _by_destination(records: Sequence[CaseRecord]) -> dict[tuple[ExitName, str], list[Member]]:
    """Follow-ups count only where no planned case leaks."""
    every = [(record, failed) for record in records for failed in record.elsewhere]
    every = [(record, failed) for record, failed in every if failed.manner != PROVIDER_KEY]
    files = {failed.finding.where for _, failed in every if failed.finding.exit is ExitName.FILE}
    found: dict[tuple[ExitName, str], list[Member]] = defaultdict(list)
    for record, failed in every:
        name, where = failed.finding.exit or ExitName.HOST, failed.finding.where
        numerous = name is ExitName.FILE and len(files) > _MOST_FILES
        found[name, _NUMBERED.sub("*", where) if numerous else where].append((record, failed))
    return {key: [one for one in some if not one[0].is_follow_up] or some for key, some in found.items()}


def _cluster(
    name: ExitName, where: str, trigger: str, members: list[Member], planned: Sequence[CaseRecord]
) -> Cluster:
    leaking = {record.id for record, _ in members}
    aspects = [aspect for aspect in _WHOSE if any(failed.aspect is aspect for _, failed in members)]
    passed = sum(
        record.id not in leaking
        and record.base.measured
        and any(
            each in aspects and trigger in (_ALWAYS, trigger_of(record, each)) for each, _ in record.tests
        )
        for record in planned
    )
    places = list(dict.fromkeys(failed.finding.where for _, failed in members))
    where = places[0] if len(places) == 1 else where
    tiers = dict.fromkeys(failed.finding.tier for _, failed in members)
    what = listed([_REMNANT_WORDS[tier] for tier in REMNANTS if tier in tiers]) + " of"
    words = [
        what if set(tiers) <= set(REMNANTS) else "",
        f"{listed([_WHOSE[aspect] for aspect in aspects])} values {_REACHES[name]}",
        " ".join(where.split()[:_LONGEST_NAME]),
        _TRIGGERS.get(trigger, ""),
    ]
    example = min(members, key=lambda member: _plainness(member, aspects[0]))
    return Cluster(
        aspect=aspects[0],
        code=f"leak-to-{name}",
        summary=" ".join(filter(None, words)),
        scope={"trigger": [trigger]} if trigger else {},
        members=members,
        passed=passed,
        example=example,
        smallest=example,
        # The plan's own cases are the experiment here: it recurs, and not without the trigger.
        confirmed=len(leaking) > 1,
        places=places,
        where=where,
    )


def _plainness(member: Member, aspect: Aspect) -> tuple[int, ...]:
    """An example should be masked and whole, so that only this cause's fix makes it pass."""
    record, failed = member
    conditions = observed(record, failed.aspect, failed).conditions
    return (
        record.leaks_directly,
        failed.finding.tier in REMNANTS,
        failed.aspect is not aspect,
        len(conditions),
    )


# The gateway's own provider key belongs to no case.
# It is charged to the case whose reply held it, or else to the run's first.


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
