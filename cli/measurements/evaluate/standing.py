"""The b11 profile: when a view passes, and what keeps a family from `provisional`."""

from collections.abc import Iterator, Mapping, Sequence

from leaktap.cli.measurements.evaluate.judge import LedgerRow
from leaktap.fixtures.evaluation.corpus import BALANCED, BENIGN_AXES, PROTECTED, STRESS
from leaktap.spec.reports.evaluate import MetricRow, Standing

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
