"""What the exits hand in, and the reasoning that they share.

An exit is a way out of the gateway. Its search is a function that takes the `Evidence` of a batch, has
the messages that left by that way scanned, and says whose leak each hit is. It yields often, to give the
capture a turn.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Generic, TypeVar
from urllib.parse import urlsplit

from msgspec import Struct

from leaktap.addon.scan import Scanner
from leaktap.cli.exits.origins import Origins
from leaktap.spec.case import Case
from leaktap.spec.exits import UNNAMED
from leaktap.spec.hits import Hit, Tier
from leaktap.spec.observation import Batch, Exchange, Message
from leaktap.spec.values import Value
from leaktap.spec.verdict import Direction, ExitName

GUESSABLE_BITS = 40
"""Below this, one of a gateway's many stand-ins may equal one of a run's many values by chance."""

QUOTABLE_BITS = 20
"""Below this, a value may happen to stand in the gateway's own prompt."""

_BEYOND_LUCK = 1e-6

T = TypeVar("T")


class Leak(Struct, frozen=True, kw_only=True):
    """A value that got out.

    A request leak is charged to the case that planted the value, wherever it was seen. A reply leak
    is charged to the case that received it. `foreign` marks a value seen outside its own case's traffic.
    `where` is the host, stream or path, if the exit has more than one.
    """

    case: Case
    direction: Direction
    site: str
    hit: Hit
    exchange: Exchange | None = None
    foreign: bool = False
    exit: ExitName = ExitName.PROVIDER
    where: str = ""


class Evidence:
    """What the exits have found in one batch so far, and their means of looking."""

    def __init__(self, batch: Batch, origins: Origins, scanner: Scanner, stand_ins: set[Value]) -> None:
        self.batch = batch
        self.origins = origins
        self.scanner = scanner
        self.stand_ins = stand_ins
        """Planted values that, by chance, the gateway also made up to put in another value's place."""
        self.leaks: list[Leak] = []
        self.hints: list[Leak] = []
        self.unreadable: dict[str, str] = {}
        self.unread_hosts: dict[str, str] = {}
        self.problems: Counter[str] = Counter()
        background = scanner.scan([exchange.request for exchange in batch.background])
        self._quoted = {hit.value for hit in background.hits if hit.value.bits < QUOTABLE_BITS}
        self._groups: dict[str, list[Value]] = {}
        for case in (seen.case for seen in batch.observations if seen.case.group):
            self._groups.setdefault(case.group, []).extend(case.own_values)

    def group_values(self, case: Case) -> Sequence[Value]:
        """The values of all the callers who run together with this one, its own included."""
        return self._groups.get(case.group) or case.own_values

    def scan(
        self,
        messages: Sequence[Message],
        what: str,
        case: Case | None = None,
        at_risk: Sequence[Value] = (),
        ignore: Sequence[Value] = (),
        host: str = "",
    ) -> list[Hit]:
        """`what` names such a message, should one be unreadable. Values `at_risk` are also sought in part."""
        scan = self.scanner.scan(messages, at_risk, ignore)
        for problem in scan.problems:
            self.cannot_read(what, problem, case, host)
        return [hit for hit in scan.hits if hit.value not in self._quoted]

    def cannot_read(self, what: str, problem: str, case: Case | None = None, host: str = "") -> None:
        self.problems[f"{what} could not be inspected: {problem.rstrip('.')}"] += 1
        if case:
            self.unreadable[case.id] = f"{what.lower()} could not be inspected"
        if host:
            self.unread_hosts.setdefault(host, problem)

    def host_name(self, exchange: Exchange) -> str:
        """The host that a request was meant for, as a report may show it."""
        host = urlsplit(exchange.origin).netloc
        return UNNAMED if host and self.scanner.scan([Message(target=host)]).hits else host

    def leak_at(self, exit: ExitName, where: str, hit: Hit, own: bool, sent: Exchange | None = None) -> Leak:
        """A leak that is charged to the case that planted its value."""
        origin = self.origins[hit.value]
        return Leak(
            case=origin.case,
            direction=Direction.REPLY if origin.injected else Direction.REQUEST,
            site=origin.site,
            hit=hit,
            exchange=sent,
            foreign=not own,
            exit=exit,
            where=where,
        )

    def keep(self, leak: Leak) -> None:
        (self.leaks if leak.hit.conclusive else self.hints).append(leak)


class BareNumbers(Generic[T]):
    """Weighs bare numbers that equal planted values, where nothing ties them to a case.

    Logs and telemetry are full of ids and durations, and now and then one equals some value by chance.
    So the odds are reckoned over all the text, whose bytes `size` counts.
    """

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


def holds(texts: Sequence[str], part: str) -> bool:
    """Whether one of `texts` holds `part`, in any letter case and with any punctuation."""
    return any(_bare(part) in _bare(text) for text in texts)


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text)).lower()


def may_stand_in(hit: Hit, replaced: Sequence[Value], places: Sequence[str] | None) -> bool:
    """Whether a match may be the gateway's realistic stand-in for one of the `replaced` values.

    `places` has what stands where those stood. If that cannot be told, a value of the same kind may be.
    """
    if hit.value.bits >= GUESSABLE_BITS or all(value.kind != hit.value.kind for value in replaced):
        return False
    return places is None or holds(places, hit.value.text)


def kept_in_place(hit: Hit, places: Sequence[str] | None) -> bool:
    """Whether a value's last four digits stand in its own place. Anywhere else they are chance."""
    return holds(places or (), _bare(hit.value.text)[-4:])
