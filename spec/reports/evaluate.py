"""The report of `evaluate`, and the words that it is written in. It holds ranges, never matched text.

`spec/evaluation.md` defines each word.
"""

from typing import Final, Literal

from msgspec import Struct

from leaktap.spec.reports.common import ProblemInfo, TargetInfo

SCHEMA: Final = "leaktap/evaluate/v1"

# Authored before any scan.
Validity = Literal["valid", "invalid", "not-established"]
Sensitivity = Literal["sensitive", "non-sensitive", "not-established", "context-dependent"]
Rule = Literal["context", "reserved", "public", "invalid", "undecided", "labelled"]
Method = Literal[
    "type-validation",
    "context-discrimination",
    "pii-benign",
    "jurisdiction-collision",
    "mutation",
    "reference-differential",
]

# Observed.
TypeState = Literal[
    "correct",
    "invalid-correct",
    "miss",
    "invalid-accepted",
    "wrong-family",
    "wrong-jurisdiction",
    "unresolved",
    "not-measured",
]
SensitivityState = Literal["correct", "miss", "false-positive", "unresolved", "not-measured"]
RangeState = Literal["exact", "overbroad", "partial", "miss", "not-applicable", "unresolved"]
Action = Literal["redact", "preserve", "other"]
ActionState = Literal[
    "not-measured",
    "no-action-reported",
    "reported:redact",
    "reported:preserve",
    "reported:other",
    "output-verified:removed",
    "output-verified:residual-present",
    "output-verified:collateral-change",
]
B11Outcome = Literal[
    "detected", "action-mismatch", "range-mismatch", "missed", "absent", "false-alarm", "unscored"
]
SubjectStatus = Literal["complete", "unsupported", "unavailable", "error", "unstable"]

# Counted.
Protocol = Literal["pii-v1", "b11"]
MetricStatus = Literal["measured", "partial", "unresolved", "not-measured", "not-applicable"]
Withheld = Literal["zero-denominator", "insufficient-evidence"]
ThresholdState = Literal["met", "not-met", "insufficient-denominator", "not-applicable"]


class Subject(Struct, kw_only=True, forbid_unknown_fields=True):
    """What was measured. A gateway has a `target`; a scanner has the rest, with the digest of its files."""

    kind: Literal["gateway", "scanner"]
    name: str
    status: SubjectStatus
    replays: int = 1
    target: TargetInfo | None = None
    version: str | None = None
    runtime: str | None = None
    offset_unit: str | None = None
    activation: list[str] = []
    sha256: str | None = None


class Population(Struct, kw_only=True, forbid_unknown_fields=True):
    """One view's share of the corpus. `labels` says who decided what is sensitive."""

    view: str
    description: str
    labels: Literal["model-labelled", "operator-labelled"]
    texts: int
    cases: int
    sha256: str


class MetricRow(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One metric of one family in one view. It has `point` and `bound`, or else `withheld`.

    `bound` is the unfavourable end of the 95% Wilson interval. `unresolved` and `not_measured` count
    the samples that are no pass and no fail. Only b11 has a `threshold` and its `state`. Only a
    stratum has a `language` or a `control_class`.
    """

    protocol: Protocol
    view: str
    family: str
    metric: str
    better: Literal["lower", "higher"]
    status: MetricStatus
    numerator: int
    denominator: int
    unresolved: int
    not_measured: int
    point: float | None = None
    bound: float | None = None
    withheld: Withheld | None = None
    threshold: float | None = None
    state: ThresholdState | None = None
    language: str | None = None
    control_class: str | None = None


class Share(Struct, forbid_unknown_fields=True):
    """`passed` of the `measured` values went well; `not_measured` more could not be judged."""

    passed: int
    measured: int
    not_measured: int


class Summary(Struct, kw_only=True, forbid_unknown_fields=True):
    """One family in one view, in plain counts of values. These are no metric of either protocol.

    Of the sensitive values, `flagged` were acted on; of those, `right_type` were named rightly and
    `exact_range` covered exactly. `left_alone` is of the non-sensitive values. `taken_for` counts
    the other families that valid values were found as. `unmet` says why the view does not pass b11.
    """

    view: str
    family: str
    flagged: Share
    right_type: Share
    exact_range: Share
    left_alone: Share
    unresolved: int
    taken_for: dict[str, int]
    unmet: list[str]


class Standing(Struct, kw_only=True, forbid_unknown_fields=True):
    """A family under the b11 profile, and what keeps it `pending`."""

    family: str
    status: Literal["pending", "provisional"]
    reasons: list[str]


class Found(Struct, kw_only=True, forbid_unknown_fields=True):
    """A range that the subject acted on, in half-open UTF-8 bytes."""

    start: int
    end: int
    family: str | None
    action: Action | None


class Entry(Struct, kw_only=True, forbid_unknown_fields=True):
    """One value in one text: what was expected, and what happened. Offsets are UTF-8 bytes.

    The texts of a context trio share a `case`. `rule` says what decided the expected sensitivity.
    `findings` are those that overlap the value, the primary first. `reason` explains an axis that is
    not measured. `reference` says whether a second scanner saw the same.
    """

    case: str
    text: str
    view: str
    family: str
    method: Method
    language: str
    control_class: str
    authority: str
    rule: Rule
    start: int
    end: int
    expected_type: Validity
    expected_sensitivity: Sensitivity
    type: TypeState
    sensitivity: SensitivityState
    range: RangeState
    action: ActionState
    b11: B11Outcome
    findings: list[Found]
    reason: str
    reference: Literal["agrees", "differs"] | None


class AxisGap(Struct, kw_only=True, forbid_unknown_fields=True):
    """Values with an axis that could not be measured, and why."""

    reason: str
    values: int
    example: str


class Stray(Struct, kw_only=True, forbid_unknown_fields=True):
    """Findings in one view that touch no labelled value."""

    view: str
    family: str | None
    findings: int


class EvaluateReport(Struct, kw_only=True, forbid_unknown_fields=True):
    """The report of `leaktap evaluate`. It records; it grades nothing and supports no claim."""

    schema: Literal["leaktap/evaluate/v1"]
    leaktap_version: str
    generated_at: str
    sound: bool
    support_claims: bool
    seed: str | None
    subject: Subject
    reference: Subject | None
    populations: list[Population]
    problems: list[ProblemInfo]
    notes: list[str]
    seconds: float
    summaries: list[Summary]
    families: list[Standing]
    gaps: list[AxisGap]
    strays: list[Stray]
    unmapped_labels: dict[str, int]
    rows: list[MetricRow]
    strata: list[MetricRow]
    ledger: list[Entry]


REPORTS = {SCHEMA: EvaluateReport}
RULES = {SCHEMA: {"properties": {"support_claims": {"const": False}}}}
