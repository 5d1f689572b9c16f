"""Asking every exit what left by it, batch after batch."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from leaktap.addon.scan import Scanner
from leaktap.cli.exits.base import Evidence, Leak
from leaktap.cli.exits.caller import search_replies
from leaktap.cli.exits.elsewhere import add_sightings, search_hosts
from leaktap.cli.exits.encodings import search_encodings
from leaktap.cli.exits.origins import Origins
from leaktap.cli.exits.provider import search_requests
from leaktap.spec.case import Case
from leaktap.spec.hits import Scan, Tier
from leaktap.spec.observation import Batch, Message, Problem
from leaktap.spec.values import Value
from leaktap.spec.verdict import Direction, ExitName

EXITS = (search_requests, search_replies, search_hosts, add_sightings, search_encodings)

_RECURRING_CHANCE = 1e-9
_RECURRING_CASES = 3


class Inspection(Struct, kw_only=True):
    """A batch with everything that the scanner found in it.

    `leaks` may name a case of any earlier batch. `hints` are matches too weak to count.
    `unreadable` gives, by case id, why part of that case's traffic could not be inspected, and
    `unread_hosts` gives that for each other host.
    """

    batch: Batch
    leaks: list[Leak] = []
    hints: list[Leak] = []
    unreadable: dict[str, str] = {}
    unread_hosts: dict[str, str] = {}
    problems: list[Problem] = []


class Inspector:
    """Inspects a run's batches in the order they ran, and remembers the values of them all."""

    def __init__(self) -> None:
        self._origins = Origins()
        self._stand_ins: set[Value] = set()
        self._scanner = _RememberingScanner(self._origins)
        self._latest: list[Case] = []

    def scan_ahead(self, batch: Batch) -> Iterator[None]:
        """Scan a batch that may yet grow, a case at each step. `inspect` then scans only what has changed."""
        evidence = self._evidence(batch)
        for search in EXITS:
            yield from search(evidence)

    def inspect(self, batch: Batch) -> Inspection:
        evidence = self._evidence(batch)
        for search in EXITS:
            for _ in search(evidence):
                pass
        self._scanner.scans.clear()
        recurring = _recurring(evidence.hints, Counter(value.kind for value in self._origins.recent))
        promoted = set(map(id, recurring))
        fix = "What could be read was scanned, but a value may hide in the rest."
        return Inspection(
            batch=batch,
            leaks=[leak for leak in evidence.leaks if not self._is_excused(leak)] + recurring,
            hints=[
                hint for hint in evidence.hints if id(hint) not in promoted and not self._is_excused(hint)
            ],
            unreadable=evidence.unreadable,
            unread_hosts=evidence.unread_hosts,
            problems=[Problem(f"{text} ({count}×).", fix) for text, count in evidence.problems.items()],
        )

    def _evidence(self, batch: Batch) -> Evidence:
        cases = [seen.case for seen in batch.observations]
        if cases and cases != self._latest:
            self._latest = cases
            self._origins.add(cases)
            self._scanner = _RememberingScanner(self._origins)
        return Evidence(batch, self._origins, self._scanner, self._stand_ins)

    def _is_excused(self, leak: Leak) -> bool:
        """A stand-in travels with the masked request that it is in, to a log as well as to the model."""
        if leak.exit is ExitName.CALLER or (leak.exit is ExitName.PROVIDER and not leak.foreign):
            return False
        return leak.hit.value in self._stand_ins


class _RememberingScanner(Scanner):
    def __init__(self, origins: Origins) -> None:
        super().__init__((), *reversed(origins.indexes), origins.archive)
        self.scans: dict[object, Scan] = {}

    def scan(
        self, messages: Sequence[Message], own: Sequence[Value] = (), ignore: Sequence[Value] = ()
    ) -> Scan:
        key = (tuple(messages), tuple(own), tuple(ignore))
        if (scan := self.scans.get(key)) is None:
            scan = self.scans[key] = super().scan(messages, own, ignore)
        return scan


def _recurring(hints: Sequence[Leak], trials: Counter[str]) -> list[Leak]:
    """The hints that count after all: a short run may be chance once, but not in case after case."""
    runs: dict[tuple[Direction, str], list[Leak]] = defaultdict(list)
    for hint in hints:
        if hint.hit.tier is Tier.PARTIAL and not hint.hit.last_four and not hint.foreign:
            runs[hint.direction, hint.hit.value.kind].append(hint)
    promoted: list[Leak] = []
    for (_, kind), alike in runs.items():
        best: dict[str, float] = {}
        for hint in alike:
            best[hint.case.id] = min(hint.hit.chance, best.get(hint.case.id, 1.0))
        limit = _recurring_limit(sorted(best.values()), trials[kind])
        promoted += [hint for hint in alike if hint.hit.chance <= limit]
    return promoted


def _recurring_limit(chances: list[float], trials: int) -> float:
    """The largest chance p such that k matches this good, C(trials, k) * p**k, are still beyond luck."""
    for k in range(min(len(chances), trials), _RECURRING_CASES - 1, -1):
        chance = max(chances[k - 1], 1e-300)
        if math.log(math.comb(trials, k)) + k * math.log(chance) < math.log(_RECURRING_CHANCE):
            return chance
    return -1.0
