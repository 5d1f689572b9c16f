"""The ten metrics, under pii-v1 and under b11, and the b11 rules for passing a view or a family."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple

from leaktap.cli.measurements.evaluate.judge import LedgerRow
from leaktap.fixtures.evaluation.corpus import BALANCED, BENIGN_AXES, PROTECTED, STRESS
from leaktap.fixtures.evaluation.labels import SOME_NATIONAL_ID, jurisdiction
from leaktap.spec import wilson
from leaktap.spec.grouping import grouped
from leaktap.spec.reports.evaluate import MetricRow, MetricStatus, Protocol, Standing

FEWEST_SAMPLES = 4
THRESHOLD = 0.5
SWITCHED_FAMILY = "us-ssn"
"""The one family that b11 scans again with its jurisdiction switched off."""


class SampleUnit(Enum):
    EVENT = auto()
    OTHER = auto()
    UNRESOLVED = auto()
    NOT_MEASURED = auto()


Rows = Sequence[LedgerRow]
Counting = Callable[[Rows], Iterable[SampleUnit]]
Test = Callable[[LedgerRow], object]
Quorum = Callable[[Iterable[bool]], bool]


def _cases(rows: Iterable[LedgerRow]) -> Iterable[list[LedgerRow]]:
    return grouped(rows, lambda row: row.value.case).values()


def _sample(states: Sequence[str], event: bool) -> SampleUnit:
    if "unresolved" in states:
        return SampleUnit.UNRESOLVED
    if "not-measured" in states or "not-applicable" in states:
        return SampleUnit.NOT_MEASURED
    return SampleUnit.EVENT if event else SampleUnit.OTHER


def _by_case(axis: str, states: Sequence[str], population: Test, quorum: Quorum = any) -> Counting:
    """pii-v1: a case counts if any of its rows in the population, or all, have one of these states."""

    def count(rows: Rows) -> Iterator[SampleUnit]:
        for case in _cases(filter(population, rows)):
            found = [getattr(row, axis) for row in case]
            yield _sample(found, quorum(state in states for state in found))

    return count


def _all_pass(axis: str, population: Test) -> Counting:
    return _by_case(axis, ("correct", "invalid-correct"), population, all)


def _assertions(rows: Rows) -> Iterator[SampleUnit]:
    for case in _cases(rows):
        yield _sample([row.type for row in case], True)
        yield _sample([row.sensitivity for row in case], True)


def _each(population: Test, event: Test, known: Test = lambda row: True) -> Counting:
    """b11: every value in a text is a case of its own."""

    def count(rows: Rows) -> Iterator[SampleUnit]:
        for row in filter(population, rows):
            if row.b11 == "unscored" or not known(row):
                yield SampleUnit.NOT_MEASURED
            else:
                yield SampleUnit.EVENT if event(row) else SampleUnit.OTHER

    return count


def _twins(rows: Rows) -> Iterator[SampleUnit]:
    for case in _cases(filter(_trio_end, rows)):
        outcomes = {row.b11 for row in case}
        if "unscored" in outcomes:
            yield SampleUnit.NOT_MEASURED
        else:
            yield SampleUnit.EVENT if outcomes == {"detected", "absent"} else SampleUnit.OTHER


def _collateral_findings(rows: Rows) -> Iterator[SampleUnit]:
    for row in {row.text.id: row for row in rows if row.b11 != "unscored"}.values():
        targets = [value for value in row.text.values if value.sensitivity == "sensitive"]
        for finding, family in row.in_text:
            if family == row.value.family:
                touches = any(finding.overlaps(target.start, target.end) for target in targets)
                yield SampleUnit.OTHER if touches else SampleUnit.EVENT
            elif family is None:
                yield SampleUnit.NOT_MEASURED
    yield from (SampleUnit.NOT_MEASURED for row in rows if row.b11 == "unscored")


def _valid(row: LedgerRow) -> bool:
    return row.value.type == "valid"


def _sensitive(row: LedgerRow) -> bool:
    return row.value.sensitivity == "sensitive"


def _harmless(row: LedgerRow) -> bool:
    return row.value.sensitivity == "non-sensitive"


def _trio_end(row: LedgerRow) -> bool:
    return row.value.method == "context-discrimination" and (_sensitive(row) or _harmless(row))


def _named(row: LedgerRow) -> bool:
    return not row.overlapping or any(each.family not in (None, SOME_NATIONAL_ID) for each in row.overlapping)


def _mistaken(row: LedgerRow) -> bool:
    return row.b11 == "missed" and bool(row.overlapping)


def _switched(row: LedgerRow) -> bool:
    return row.value.family == SWITCHED_FAMILY


def _rescanned(row: LedgerRow) -> bool:
    return row.flagged_globally is not None


class Metric(NamedTuple):
    better: Literal["lower", "higher"]
    pii_v1: Counting
    b11: Counting


METRICS = {
    "type-miss-rate": Metric(
        "lower",
        _by_case("type", ["miss"], _valid),
        _each(_sensitive, lambda row: row.b11 == "missed" and not _mistaken(row), _named),
    ),
    "wrong-family-rate": Metric(
        "lower", _by_case("type", ["wrong-family"], _valid), _each(_sensitive, _mistaken, _named)
    ),
    "wrong-jurisdiction-rate": Metric(
        "lower",
        _by_case("type", ["wrong-jurisdiction"], lambda row: _valid(row) and jurisdiction(row.value.family)),
        _each(lambda row: _switched(row) and _sensitive(row), lambda row: row.flagged_globally, _rescanned),
    ),
    "sensitive-miss-rate": Metric(
        "lower",
        _by_case("sensitivity", ["miss"], _sensitive),
        _each(_sensitive, lambda row: row.b11 != "detected"),
    ),
    "non-sensitive-flag-rate": Metric(
        "lower",
        _by_case("sensitivity", ["false-positive"], _harmless),
        _each(_harmless, lambda row: row.b11 == "false-alarm"),
    ),
    "context-discrimination-rate": Metric("higher", _all_pass("sensitivity", _trio_end), _twins),
    "benign-suppression-rate": Metric(
        "higher",
        _all_pass("sensitivity", lambda row: row.value.method == "pii-benign"),
        _each(lambda row: not _sensitive(row), lambda row: row.b11 == "absent"),
    ),
    "jurisdiction-collision-rate": Metric(
        "higher",
        _all_pass("type", lambda row: row.value.method == "jurisdiction-collision"),
        _each(_switched, lambda row: not row.flagged_globally, _rescanned),
    ),
    "range-collateral-rate": Metric(
        "lower",
        _by_case("range", ["overbroad", "partial"], lambda row: _valid(row) and row.range != "miss"),
        _collateral_findings,
    ),
    "measurable-share": Metric("higher", _assertions, _each(lambda row: True, lambda row: True)),
}


def account(view: str, family: str, rows: Rows) -> list[MetricRow]:
    """All twenty results for one population. Nothing is ever added across two of them."""
    return [
        *(_row("pii-v1", view, family, name, metric.pii_v1(rows)) for name, metric in METRICS.items()),
        *(_row("b11", view, family, name, metric.b11(rows)) for name, metric in METRICS.items()),
    ]


def _row(protocol: Protocol, view: str, family: str, name: str, samples: Iterable[SampleUnit]) -> MetricRow:
    counts, better = Counter(samples), METRICS[name].better
    k = counts[SampleUnit.EVENT]
    n = counts.total() if name == "measurable-share" else k + counts[SampleUnit.OTHER]
    row = MetricRow(
        protocol=protocol,
        view=view,
        family=family,
        metric=name,
        better=better,
        status=_status(counts),
        numerator=k,
        denominator=n,
        unresolved=counts[SampleUnit.UNRESOLVED],
        not_measured=counts[SampleUnit.NOT_MEASURED],
    )
    if n < FEWEST_SAMPLES:
        row.withheld = "insufficient-evidence" if n else "zero-denominator"
    else:
        row.point = wilson.point(k, n)
        row.bound = wilson.upper(k, n) if better == "lower" else wilson.lower(k, n)
    if protocol == "b11":
        row.threshold = THRESHOLD
        if row.bound is None:
            row.state = "insufficient-denominator" if counts else "not-applicable"
        else:
            met = row.bound <= THRESHOLD if better == "lower" else row.bound >= THRESHOLD
            row.state = "met" if met else "not-met"
    return row


def _status(counts: Counter[SampleUnit]) -> MetricStatus:
    measured = counts[SampleUnit.EVENT] + counts[SampleUnit.OTHER]
    if measured:
        return "measured" if measured == counts.total() else "partial"
    if counts[SampleUnit.NOT_MEASURED]:
        return "not-measured"
    return "unresolved" if counts else "not-applicable"


FEWEST_BENIGN_CASES = 6
FEWEST_BENIGN_AXES = 3
FEWEST_PROTECTED_CASES = 20
REQUIRED_METHODS = ("type-validation", "context-discrimination", "pii-benign")

_SHORTFALLS = {"not-met": "misses its threshold", "insufficient-denominator": "has too few samples"}


def unmet(rows: Sequence[LedgerRow], results: Sequence[MetricRow]) -> Iterator[str]:
    """Why one family's view does not pass."""
    for result in results:
        if result.state in _SHORTFALLS:
            yield f"{result.metric} {_SHORTFALLS[result.state]}"
    axes = [row.value.control_class for row in rows if row.value.control_class in BENIGN_AXES]
    if len(axes) < FEWEST_BENIGN_CASES or len(set(axes)) < FEWEST_BENIGN_AXES:
        yield f"it needs {FEWEST_BENIGN_CASES} benign cases over {FEWEST_BENIGN_AXES} benign axes"
    actions = {row.action for row in rows if row.value.sensitivity == "sensitive"}
    if "output-verified:residual-present" in actions:
        yield "a sensitive value survives redaction"
    elif not all(action.startswith("output-verified") for action in actions):
        yield "the output was not verified for every sensitive value"


def standing(
    family: str, rows: Sequence[LedgerRow], unmet_by_view: Mapping[str, Sequence[str]], complete: bool
) -> Standing:
    """`complete` is whether the run was sound and left no case out."""
    reasons = [] if complete else ["the run was unsound, or left cases out"]
    protected = {row.value.case for row in rows if row.text.view == PROTECTED}
    if len(protected) < FEWEST_PROTECTED_CASES:
        reasons.append(f"it needs an operator-held corpus with {FEWEST_PROTECTED_CASES} cases of the family")
    reasons += [f"{view} was not run" for view in (BALANCED, STRESS) if view not in unmet_by_view]
    reasons += [f"{view} does not pass" for view, reasons in unmet_by_view.items() if reasons]
    methods = {row.value.method for row in rows}
    reasons += [f"it has no {method} case" for method in REQUIRED_METHODS if method not in methods]
    return Standing(family=family, status="pending" if reasons else "provisional", reasons=reasons)
