"""From what was seen of a pack to what was seen of each of its members.

A packed case passes only if the whole request succeeds. Any other is sent again alone: a block may
have been another member's, and a leak or a flaw may need the company. One that shows only in company
is reported under the pack's own id.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from leaktap.cli.exits.base import Leak
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.judge.facts import Course, facts_of
from leaktap.spec.case import Case
from leaktap.spec.observation import Observation
from leaktap.spec.verdict import Direction, ExitName

IN_COMPANY = {"company": "packed"}
"""The axis of a failure that no member of its pack shows alone."""


@dataclass
class _Unsettled:
    """A pack with members still `awaited` alone, and its failures that none has yet shown alone."""

    seen: Observation
    awaited: set[str]
    damaged: bool
    leaks: list[Leak] = field(default_factory=list)


class Unpacker:
    def __init__(self) -> None:
        self._failed: list[Case] = []
        self._unsettled: list[Case] = []
        self._packs: dict[str, _Unsettled] = {}

    def take_doubtful(self) -> list[Case]:
        """The members to send alone: first those that failed, and last those in the best-guarded place."""
        doubtful = self._failed + sorted(self._unsettled, key=lambda case: case.planted[0].site == "user")
        self._failed, self._unsettled = [], []
        return doubtful

    def unpack(self, inspection: Inspection) -> Inspection:
        """The same inspection, with each pack replaced by the members that it says something about."""
        leaks, hints = (list(map(_of_member, found)) for found in (inspection.leaks, inspection.hints))
        in_place = {leak.case.id for leak in leaks if _in_place(leak)}
        observations, unreadable = [], dict(inspection.unreadable)
        for seen in inspection.batch.observations:
            if seen.case.members:
                observations += self._members(seen, in_place, readable=seen.case.id not in unreadable)
                continue
            observations.append(seen)
            if pack := self._packs.pop(seen.case.id, None):
                observations += _after_sent_alone(pack, seen, seen.case.id in in_place, leaks)
        for leak in leaks:
            if pack := self._packs.get(leak.case.id):
                pack.leaks.append(leak)
        batch = replace(inspection.batch, observations=tuple(observations))
        return replace(inspection, batch=batch, leaks=leaks, hints=hints)

    def _members(self, seen: Observation, leaking: set[str], readable: bool) -> list[Observation]:
        pack, told = _Unsettled(seen, set(), facts_of(seen).course is Course.DAMAGED), []
        for n, alone in enumerate(seen.case.members):
            twin = seen.twin and replace(seen.twin, case=_with_passage(seen.twin.case, n))
            member = replace(seen, case=_member(seen.case, n), twin=twin)
            failed = alone.id in leaking or pack.damaged
            if failed or not (readable and _is_settled(member)):
                (self._failed if failed else self._unsettled).append(alone)
                self._packs[alone.id] = pack
                pack.awaited.add(alone.id)
            if failed or alone.id not in pack.awaited:
                told.append(member)
        return told


def _in_place(leak: Leak) -> bool:
    return leak.exit is ExitName.PROVIDER and not leak.foreign


def _is_settled(member: Observation) -> bool:
    course = facts_of(member).course
    if course is Course.DROPPED and member.twin:
        # A bare value leaves no trace once it is masked, and a site may be dropped whatever it holds.
        twin = facts_of(member.twin).course
        return twin is Course.DROPPED or (twin is Course.WORKED and not member.case.planted[0].opening)
    return course is Course.WORKED or member.set_aside is not None


def _after_sent_alone(
    pack: _Unsettled, seen: Observation, leaked: bool, leaks: list[Leak]
) -> list[Observation]:
    """Add to `leaks` what the member's new record must not lose. Returns the pack, if it failed by itself."""
    member, course = seen.case.id, facts_of(seen).course
    pack.awaited.discard(member)
    pack.damaged &= course is not Course.DAMAGED
    # Sending it alone says nothing of a leak by another way, nor of any if that attempt failed.
    own = [leak for leak in pack.leaks if leak.case.id == member]
    kept = [leak for leak in own if not _in_place(leak) or (course is Course.UNSURE and not leaked)]
    leaks += kept
    pack.leaks = [leak for leak in pack.leaks if leak not in (own if leaked else kept)]
    if pack.awaited or not (pack.leaks or pack.damaged):
        return []
    example = pack.leaks[0].case if pack.leaks else pack.seen.case
    case = replace(pack.seen.case, axes=example.axes | IN_COMPANY, members=())
    leaks += [replace(leak, case=case) for leak in pack.leaks]
    return [replace(pack.seen, case=case)]


def _of_member(leak: Leak) -> Leak:
    """A value that the pack sent is its member's. One that its caller was handed goes to the first member."""
    pack = leak.case
    if not pack.members:
        return leak
    holders = (n for n, passage in enumerate(pack.planted) if leak.hit.value in passage.values)
    return replace(leak, case=_member(pack, next(holders, 0) if leak.direction is Direction.REQUEST else 0))


def _member(pack: Case, n: int) -> Case:
    """A member as it was sent: with its own passage, in the pack's request."""
    alone = pack.members[n]
    return replace(_with_passage(pack, n), id=alone.id, axes=alone.axes, members=())


def _with_passage(case: Case, n: int) -> Case:
    return replace(case, planted=case.planted[n : n + 1])
