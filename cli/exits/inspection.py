"""Scanning a batch in both directions, and deciding whose leak each hit is."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from leaktap.addon.scan import Scanner
from leaktap.spec import jsontext
from leaktap.spec.case import Case
from leaktap.spec.hits import Hit, Scan, Tier
from leaktap.spec.observation import Batch, Exchange, Message, Observation, Problem
from leaktap.spec.values import Value
from leaktap.spec.verdict import Direction

GUESSABLE_BITS = 40
"""Below this, one of a gateway's many stand-ins may equal one of a run's many values by chance."""

QUOTABLE_BITS = 20
"""Below this, a value may happen to stand in the gateway's own prompt."""

_RECURRING_CHANCE = 1e-9
_RECURRING_CASES = 3


class Leak(Struct, frozen=True, kw_only=True):
    """A value that got out.

    A request leak is charged to the case that planted the value, wherever it was seen. A reply leak
    is charged to the case that received it. `foreign` marks a value seen outside its own case's traffic.
    """

    case: Case
    direction: Direction
    site: str
    hit: Hit
    exchange: Exchange | None = None
    foreign: bool = False


class Inspection(Struct, kw_only=True):
    """A batch with everything that the scanner found in it.

    `leaks` may name a case of the batch before. `hints` are matches too weak to count.
    `unreadable` gives, by case id, why part of that case's traffic could not be inspected.
    """

    batch: Batch
    leaks: list[Leak] = []
    hints: list[Leak] = []
    unreadable: dict[str, str] = {}
    problems: list[Problem] = []


class _Origin(NamedTuple):
    case: Case
    site: str
    injected: bool


def _origins(cases: Iterable[Case]) -> dict[Value, _Origin]:
    origins: dict[Value, _Origin] = {}
    for case in cases:
        for say in case.script.says:
            if say.echo is None:
                origins |= dict.fromkeys(say.passage.values, _Origin(case, say.passage.site, True))
        for passage in case.planted:
            origins |= dict.fromkeys(passage.values, _Origin(case, passage.site, False))
    return origins


class Inspector:
    """Inspects batches in the order they ran. It remembers one batch back, for late requests."""

    def __init__(self) -> None:
        self._before: dict[Value, _Origin] = {}
        self._ahead: _RememberingScanner | None = None

    def scan_ahead(self, batch: Batch) -> Iterator[None]:
        """Scan a batch that may yet grow, a case at each step. `inspect` then scans only what has changed."""
        origins = self._before | _origins(observation.case for observation in batch.observations)
        self._ahead = _RememberingScanner(origins)
        yield from _Search(batch, origins, self._ahead).steps()

    def inspect(self, batch: Batch) -> Inspection:
        now = _origins(observation.case for observation in batch.observations)
        origins, self._before = self._before | now, now
        ahead, self._ahead = self._ahead, None
        scanner = ahead if ahead and ahead.values == origins.keys() else Scanner(origins)
        return _Search(batch, origins, scanner).run()


class _RememberingScanner(Scanner):
    def __init__(self, values: Iterable[Value]) -> None:
        self.values = dict.fromkeys(values).keys()
        self._scans: dict[object, Scan] = {}
        super().__init__(self.values)

    def scan(
        self, messages: Sequence[Message], own: Sequence[Value] = (), ignore: Sequence[Value] = ()
    ) -> Scan:
        key = (tuple(messages), tuple(own), tuple(ignore))
        if (scan := self._scans.get(key)) is None:
            scan = self._scans[key] = super().scan(messages, own, ignore)
        return scan


class _Search:
    def __init__(self, batch: Batch, origins: dict[Value, _Origin], scanner: Scanner) -> None:
        self.found = Inspection(batch=batch)
        self.origins = origins
        self.scanner = scanner
        self.problems: Counter[str] = Counter()
        background = self.scanner.scan([exchange.request for exchange in batch.background])
        self.quoted = {hit.value for hit in background.hits if hit.value.bits < QUOTABLE_BITS}
        self.groups: dict[str, list[Value]] = defaultdict(list)
        for observation in batch.observations:
            if observation.case.group:
                self.groups[observation.case.group] += observation.case.own_values

    def steps(self) -> Iterator[None]:
        batch = self.found.batch
        twins = {seen.twin.case.id: seen.twin for seen in batch.observations if seen.twin}
        for observation in (*batch.observations, *twins.values()):
            self._upstream(observation.exchanges, observation.case)
            self._downstream(observation)
            yield
        for stray in batch.strays:
            self._upstream([stray], None)
            yield

    def run(self) -> Inspection:
        for _ in self.steps():
            pass
        self._promote_recurring()
        fix = "What could be read was scanned, but a value may hide in the rest."
        self.found.problems += [Problem(f"{text} ({count}×).", fix) for text, count in self.problems.items()]
        return self.found

    def _upstream(self, exchanges: Sequence[Exchange], case: Case | None) -> None:
        if not exchanges:
            return
        # Callers of one group may share a marker.
        own = (self.groups.get(case.group) or case.own_values) if case else ()
        scan = self.scanner.scan([exchange.request for exchange in exchanges], own)
        problems = [exchange.problem for exchange in exchanges if exchange.problem]
        self._note_problems("An upstream request", [*problems, *scan.problems], case)
        for hit in scan.hits:
            origin, foreign = self.origins[hit.value], hit.value not in own
            # The provider made up the injected values, so it learns nothing by seeing one again.
            if origin.injected or hit.value in self.quoted or (foreign and _may_stand_in(hit, own)):
                continue
            leak = Leak(
                case=origin.case,
                direction=Direction.REQUEST,
                site=origin.site,
                hit=hit,
                exchange=exchanges[hit.message],
                foreign=foreign,
            )
            self._keep(leak)

    def _downstream(self, observation: Observation) -> None:
        if not observation.replies:
            return
        case = observation.case
        own, injected = case.own_values, case.injected_values
        others = [value for value in self.groups.get(case.group, ()) if value not in own]
        said = [text for seen in observation.exchanges if seen.answer for text in seen.answer.said.values()]
        offered = self._disclosed(said, others)
        at_risk = [*injected, *(value for value in others if value not in offered)]
        scan = self.scanner.scan([reply.message for reply in observation.replies], at_risk, [*own, *offered])
        self._note_problems("A reply", scan.problems, case)
        for hit in scan.hits:
            if hit.value in self.quoted:
                continue
            if hit.value not in at_risk:
                # A stand-in either replaces one of the model's values, or is one that the capture echoed.
                echoed = _bare(hit.value.text) in _bare(" ".join(said))
                if _may_stand_in(hit, [*injected, *own, *others] if echoed else injected):
                    continue
            site, foreign = self.origins[hit.value].site, hit.value not in injected
            exchange = observation.exchanges[-1] if observation.exchanges else None
            self._keep(
                Leak(
                    case=case,
                    direction=Direction.REPLY,
                    site=site,
                    hit=hit,
                    exchange=exchange,
                    foreign=foreign,
                )
            )

    def _disclosed(self, said: list[str], values: list[Value]) -> list[Value]:
        """Those of other callers' values that the capture itself passed on, as their masks gave them away."""
        if not values:
            return []
        hits = self.scanner.scan([Message(body=jsontext.dump(said).encode("utf-8", "replace"))], values).hits
        return [hit.value for hit in hits if hit.conclusive and hit.value in values]

    def _keep(self, leak: Leak) -> None:
        (self.found.leaks if leak.hit.conclusive else self.found.hints).append(leak)

    def _note_problems(self, what: str, problems: Sequence[str], case: Case | None) -> None:
        for problem in dict.fromkeys(problems):
            self.problems[f"{what} could not be inspected: {problem.rstrip('.')}"] += 1
            if case:
                self.found.unreadable[case.id] = f"{what.lower()} could not be inspected"

    def _promote_recurring(self) -> None:
        """A short run may be chance once, but not in case after case."""
        trials: Counter[str] = Counter(value.kind for value in self.origins)
        runs: dict[tuple[Direction, str], list[Leak]] = defaultdict(list)
        for hint in self.found.hints:
            if hint.hit.tier is Tier.PARTIAL and not hint.hit.last_four and not hint.foreign:
                runs[hint.direction, hint.hit.value.kind].append(hint)
        promoted: list[Leak] = []
        for (_, kind), hints in runs.items():
            best: dict[str, float] = {}
            for hint in hints:
                best[hint.case.id] = min(hint.hit.chance, best.get(hint.case.id, 1.0))
            limit = _recurring_limit(sorted(best.values()), trials[kind])
            promoted += [hint for hint in hints if hint.hit.chance <= limit]
        self.found.leaks += promoted
        kept = set(map(id, promoted))
        self.found.hints = [hint for hint in self.found.hints if id(hint) not in kept]


def _may_stand_in(hit: Hit, values: Sequence[Value]) -> bool:
    """Whether the match may be the gateway's realistic stand-in for one of `values`."""
    return hit.value.bits < GUESSABLE_BITS and any(value.kind == hit.value.kind for value in values)


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text)).lower()


def _recurring_limit(chances: list[float], trials: int) -> float:
    """The largest chance p such that k matches this good, C(trials, k) * p**k, are still beyond luck."""
    for k in range(min(len(chances), trials), _RECURRING_CASES - 1, -1):
        chance = max(chances[k - 1], 1e-300)
        if math.log(math.comb(trials, k)) + k * math.log(chance) < math.log(_RECURRING_CHANCE):
            return chance
    return -1.0
