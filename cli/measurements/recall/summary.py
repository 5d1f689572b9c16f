"""From the counts to the report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from leaktap.cli.measurements.recall.counts import RecallRecipe, RecallTally
from leaktap.cli.measurements.recall.results import NOT_BLOCKS, End, Refusal
from leaktap.cli.measurements.recall.traits import Misses
from leaktap.fixtures.recall.plan import CellKey
from leaktap.fixtures.recall.variants import INLINE, NEGATIVE, VARIANTS
from leaktap.spec import VERSION, wilson
from leaktap.spec.observation import Problem, Run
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

UNVERIFIED = "Judged by the gateway's replies alone, so a masked value counts as missed. --verify sees masks."
_RESERVED = "Some detectors pass over reserved values on purpose. Compare with --values realistic."

_Ends = Counter[End]


def summarise(counts: RecallTally, run: Run) -> RecallReport:
    """A run that measured nothing gains a problem that says so."""
    counts.close()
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
    misses = Misses(counts)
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


def _run_info(counts: RecallTally, run: Run) -> RunInfo:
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


def _negatives(counts: RecallTally, by_kind: Mapping[str, _Ends]) -> Negatives | None:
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


def _reasons(counts: RecallTally, end: End) -> list[ReasonCount]:
    ranked = sorted(counts.reasons.items(), key=lambda item: (-item[1], item[0].reason))
    return [ReasonCount(reason=result.reason, count=count) for result, count in ranked if result.end is end]


def _gate(minimum: float, cells: Sequence[RecallCell], run: Run) -> RecallGate:
    """The overall recall is a mean of the cells', so it needs no test of its own."""
    least = Fraction(str(minimum))
    below = [f"{c.kind}/{c.variant}" for c in cells if c.caught < least * (c.caught + c.missed)]
    unmeasured = [f"{cell.kind}/{cell.variant}" for cell in cells if cell.recall is None]
    passed = bool(cells) and not (below or unmeasured or run.problems)
    return RecallGate(min_recall=minimum, passed=passed, below=below, unmeasured=unmeasured)


def _notes(counts: RecallTally, overall: RecallCell) -> Iterator[str]:
    recipe = counts.recipe
    if not recipe.verify and overall.missed:
        yield UNVERIFIED
    if hint := _block_hint(counts):
        yield f"Errors are left out of recall. {hint}"
    if recipe.values == "reserved" and overall.missed:
        yield _RESERVED
    if empty := sum(not size for _, _, size in recipe.cells):
        yield f"--count is too low to give every cell a payload, so {empty} got none."


def _block_hint(counts: RecallTally) -> str:
    """The flags that would count the commonest error as a block, where it may be one."""
    status = next((status for status, _ in counts.error_statuses.most_common()), 0)
    if status < 400 or status in NOT_BLOCKS:
        return ""
    if counts.recipe.verify and status < 500 and counts.recipe.refusal == Refusal():
        return ""
    known = status in counts.recipe.refusal.block_statuses
    flag = "a --block-pattern that fits its body" if known else f"--block-status {status}"
    return f"If {status} is how the gateway blocks, pass {flag}."


def _fix(counts: RecallTally) -> str:
    if counts.error_statuses.keys() & {401, 403}:
        return f"Check --token. {_block_hint(counts)}".strip()
    if counts.error_statuses.keys() & {404, 405}:
        return "Check that --target is the full chat completions URL, and that the gateway knows --model."
    return f"Check --target, --token and --model, and see the gateway's log. {_block_hint(counts)}".strip()
