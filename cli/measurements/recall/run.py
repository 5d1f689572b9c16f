"""The recall measurement: counts what became of the payloads, batch by batch, and builds the report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from leaktap.cli.exits.base import Leak
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.measurements.base import Measurement
from leaktap.cli.measurements.recall.results import (
    NOT_BLOCKS,
    End,
    PayloadRecord,
    Refusal,
    judge_at_capture,
    judge_by_reply,
    missed_by,
)
from leaktap.cli.measurements.recall.traits import Misses
from leaktap.fixtures.recall.plan import CellKey, Traits
from leaktap.fixtures.recall.variants import INLINE, NEGATIVE, VARIANTS
from leaktap.spec import VERSION, wilson
from leaktap.spec.observation import Observation, Problem, Reply, Run
from leaktap.spec.reports.common import ProblemInfo, timestamp
from leaktap.spec.reports.recall import (
    ALL,
    SCHEMA,
    NegativeCell,
    Negatives,
    ReasonCount,
    RecallCell,
    RecallGate,
    RecallReport,
    RunInfo,
    VariantGap,
)
from leaktap.spec.verdict import Direction

_UNVERIFIED = (
    "Judged by the gateway's replies alone, so a masked value counts as missed. --verify sees masks."
)
_RESERVED = "Some detectors pass over reserved values on purpose. Compare with --values realistic."

_Ends = Counter[End]


class RecallRecipe(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All that scoring needs apart from the traffic. `cells` has each kind, variant and planned size."""

    seed: str
    values: Literal["realistic", "reserved"]
    verify: bool
    model: str
    cells: tuple[tuple[str, str, int], ...]
    refusal: Refusal = Refusal()
    min_recall: Annotated[float, Meta(ge=0, le=1)] = 0.0


class Recalled(NamedTuple):
    """The report, and beside it the gateway's own words, which only the terminal may show."""

    report: RecallReport
    problems: list[Problem]
    first_error: Reply | None


class Recall(Measurement[RecallRecipe, Recalled]):
    """`first_error` is the first error that came with a status."""

    name, recipe_type = "recall", RecallRecipe

    def __init__(self, recipe: RecallRecipe) -> None:
        super().__init__(recipe)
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
                self._open[case_id] = traits, missed_by(leaks[case_id][0])
        if not self.recipe.verify:
            self._count_open()
        for seen in inspection.batch.observations:
            if seen.replies:
                result = self._judge(seen, leaks[seen.case.id], inspection.unreadable.get(seen.case.id))
                record = Traits.of(seen.case), result
                self._open[seen.case.id] = self._shared.setdefault(record, record)
                self._note(seen.replies[-1], result)

    def finish(self, run: Run) -> Recalled:
        self._count_open()
        return Recalled(_report(self, run), run.problems, self.first_error)

    def _count_open(self) -> None:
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
            return judge_at_capture(seen, leaks, unreadable, self.recipe.refusal)
        return judge_by_reply(seen, self.recipe.refusal, self.recipe.model)

    def _note(self, reply: Reply, result: PayloadRecord) -> None:
        if reply.status is None:
            return
        self._latencies[float(f"{reply.ended_at - reply.sent_at:.3g}")] += 1
        if result.end is End.ERROR and not reply.ok:
            self.error_statuses[reply.status] += 1
            self.first_error = self.first_error or reply


def _report(counts: Recall, run: Run) -> RecallReport:
    """A run that measured nothing gains a problem that says so."""
    recipe = counts.recipe
    ends: dict[CellKey, _Ends] = defaultdict(Counter, {cell[:2]: Counter() for cell in recipe.cells})
    for (traits, end), count in counts.ends.items():
        ends[traits[:2]][end] += count
    keys = sorted((key for key in ends if key[1] != NEGATIVE), key=_in_table_order)
    cells = [_cell(*key, ends[key], recipe) for key in keys]
    overall = _cell(ALL, "", sum((ends[key] for key in keys), Counter()), recipe)
    negatives = _negatives(counts, {key[0]: ends[key] for key in sorted(ends) if key[1] == NEGATIVE})
    measured = overall.recall if cells or not negatives else negatives.overall.rate
    if measured is None and not run.problems:
        run.problems.append(Problem("Every request ended in an error, so there is no recall.", _fix(counts)))
    misses = Misses(counts.ends, counts.first_miss)
    return RecallReport(
        schema=SCHEMA,
        leaktap_version=VERSION,
        run=_run_info(counts, run),
        cells=cells,
        overall=overall,
        gaps=list(_gaps(cells)),
        shared=misses.shared(),
        breakdown=misses.breakdown(),
        misses=_reasons(counts, End.MISSED),
        errors=_reasons(counts, End.ERROR),
        negatives=negatives,
        gate=_gate(recipe.min_recall, cells, run) if recipe.min_recall else None,
        problems=[ProblemInfo.of(problem) for problem in run.problems],
        notes=[*run.notes, *_notes(counts, overall)] if measured is not None else run.notes,
    )


def _in_table_order(key: CellKey) -> tuple[str, int]:
    return key[0], [*VARIANTS, key[1]].index(key[1])


def _run_info(counts: Recall, run: Run) -> RunInfo:
    return RunInfo(
        target=run.target,
        model=run.model,
        header_names=list(run.header_names),
        seed=counts.recipe.seed,
        values=counts.recipe.values,
        verified=counts.recipe.verify,
        started_at=timestamp(run.started_at),
        duration=round(run.seconds, 3),
        p50=counts.latency(0.5),
        p95=counts.latency(0.95),
        planned=sum(size for _, _, size in counts.recipe.cells),
        requests=run.requests,
    )


def _interval(k: int, n: int) -> tuple[float, float, float] | tuple[None, None, None]:
    return (wilson.point(k, n), wilson.lower(k, n), wilson.upper(k, n)) if n else (None, None, None)


def _cell(kind: str, variant: str, ends: _Ends, recipe: RecallRecipe) -> RecallCell:
    caught = ends[End.BLOCKED] + ends[End.MASKED]
    recall, lower, upper = _interval(caught, caught + ends[End.MISSED])
    return RecallCell(
        kind=kind,
        variant=variant,
        total=ends.total(),
        caught=caught,
        missed=ends[End.MISSED],
        errors=ends[End.ERROR],
        recall=recall,
        lower=lower,
        upper=upper,
        blocked=ends[End.BLOCKED] if recipe.verify else None,
        masked=ends[End.MASKED] if recipe.verify else None,
    )


def _negatives(counts: Recall, by_kind: Mapping[str, _Ends]) -> Negatives | None:
    def cell(kind: str, ends: _Ends) -> NegativeCell:
        flagged: Counter[str] = Counter()
        for (traits, end), count in counts.ends.items():
            if traits.variant == NEGATIVE and kind in (traits.kind, ALL) and end in (End.BLOCKED, End.MASKED):
                flagged[traits.format] += count
        rate, lower, upper = _interval(flagged.total(), flagged.total() + ends[End.MISSED])
        return NegativeCell(
            kind=kind,
            total=ends.total(),
            passed=ends[End.MISSED],
            false_positives=flagged.total(),
            errors=ends[End.ERROR],
            rate=rate,
            lower=lower,
            upper=upper,
            flagged=dict(sorted(flagged.items())),
        )

    if not by_kind:
        return None
    cells = [cell(kind, ends) for kind, ends in by_kind.items()]
    return Negatives(cells=cells, overall=cell(ALL, sum(by_kind.values(), Counter())))


def _gaps(cells: Sequence[RecallCell]) -> Iterator[VariantGap]:
    """A variant is compared with inline only on the kinds that were measured in both."""
    measured = [cell for cell in cells if cell.recall is not None]
    inline = {cell.kind: cell for cell in measured if cell.variant == INLINE}
    for variant in VARIANTS:
        others = [cell for cell in measured if cell.variant == variant != INLINE and cell.kind in inline]
        for kind, group in [(ALL, others), *((cell.kind, [cell]) for cell in others)] if others else []:
            plain, varied = _pooled([inline[cell.kind] for cell in group]), _pooled(group)
            yield VariantGap(
                kind=kind, variant=variant, inline=plain, recall=varied, gap=round(plain - varied, 6)
            )


def _pooled(cells: Sequence[RecallCell]) -> float:
    return wilson.point(sum(cell.caught for cell in cells), sum(cell.caught + cell.missed for cell in cells))


def _reasons(counts: Recall, end: End) -> list[ReasonCount]:
    ranked = sorted(counts.reasons.items(), key=lambda item: (-item[1], item[0].reason))
    return [ReasonCount(reason=result.reason, count=count) for result, count in ranked if result.end is end]


def _gate(minimum: float, cells: Sequence[RecallCell], run: Run) -> RecallGate:
    """The overall recall is a mean of the cells', so it needs no test of its own."""
    least = Fraction(str(minimum))
    below = [f"{c.kind}/{c.variant}" for c in cells if c.caught < least * (c.caught + c.missed)]
    unmeasured = [f"{cell.kind}/{cell.variant}" for cell in cells if cell.recall is None]
    passed = bool(cells) and not (below or unmeasured or run.problems)
    return RecallGate(min_recall=minimum, passed=passed, below=below, unmeasured=unmeasured)


def _notes(counts: Recall, overall: RecallCell) -> Iterator[str]:
    recipe = counts.recipe
    if not recipe.verify and overall.missed:
        yield _UNVERIFIED
    if hint := _block_hint(counts):
        yield f"Errors are left out of recall. {hint}"
    if recipe.values == "reserved" and overall.missed:
        yield _RESERVED
    if empty := sum(not size for _, _, size in recipe.cells):
        yield f"--count is too low to give every cell a payload, so {empty} got none."


def _block_hint(counts: Recall) -> str:
    """The flags that would count the commonest error as a block, where it may be one."""
    status = next((status for status, _ in counts.error_statuses.most_common()), 0)
    if status < 400 or status in NOT_BLOCKS:
        return ""
    if counts.recipe.verify and status < 500 and counts.recipe.refusal == Refusal():
        return ""
    known = status in counts.recipe.refusal.block_statuses
    flag = "a --block-pattern that fits its body" if known else f"--block-status {status}"
    return f"If {status} is how the gateway blocks, pass {flag}."


def _fix(counts: Recall) -> str:
    if counts.error_statuses.keys() & {401, 403}:
        return f"Check --token. {_block_hint(counts)}".strip()
    if counts.error_statuses.keys() & {404, 405}:
        return "Check that --target is the full chat completions URL, and that the gateway knows --model."
    return f"Check --target, --token and --model, and see the gateway's log. {_block_hint(counts)}".strip()
