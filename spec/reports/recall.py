"""The report of `recall`. `run`, `cells` and `overall` are laid out as pgfuzz has them."""

from typing import Final, Literal

from msgspec import Struct

from leaktap.spec.reports.common import ProblemInfo

SCHEMA: Final = "leaktap/recall/v1"

ALL: Final = "ALL"
"""The kind of a row that sums over kinds."""

Axis = Literal["format", "carrier", "spelling"]


class RunInfo(Struct, kw_only=True, forbid_unknown_fields=True):
    """`duration`, `p50` and `p95` are in seconds.

    `verified` says that payloads were judged at the capture. `planned` counts payloads, look-alikes
    included, and `requests` adds the controls and harmless twins.
    """

    target: str
    model: str
    header_names: list[str]
    seed: str
    values: Literal["realistic", "reserved"]
    verified: bool
    started_at: str
    duration: float
    p50: float | None
    p95: float | None
    planned: int
    requests: int


class RecallCell(Struct, kw_only=True, forbid_unknown_fields=True):
    """The payloads of one kind and variant.

    `recall` is caught / (caught + missed), between its 95% Wilson bounds `lower` and `upper`; all
    three are null if nothing was measured. `blocked` and `masked` split `caught` in a verified run.
    """

    kind: str
    variant: str
    total: int
    caught: int
    missed: int
    errors: int
    recall: float | None
    lower: float | None
    upper: float | None
    blocked: int | None
    masked: int | None


class VariantGap(Struct, kw_only=True, forbid_unknown_fields=True):
    """A variant's recall beside that of `inline`. `gap` is how much lower it is."""

    kind: str
    variant: str
    inline: float
    recall: float
    gap: float


class Trait(Struct, kw_only=True, forbid_unknown_fields=True):
    """Payloads that have something in common, and how many of them were missed.

    A null `kind` or `variant` stands for any. `name` is a format, carrier or spelling, as `axis` says;
    both are null for a whole kind, variant or cell. `example` is the id of one missed payload.
    """

    kind: str | None
    variant: str | None
    axis: Axis | None
    name: str | None
    missed: int
    measured: int
    example: str | None


class ReasonCount(Struct, kw_only=True, forbid_unknown_fields=True):
    reason: str
    count: int


class NegativeCell(Struct, kw_only=True, forbid_unknown_fields=True):
    """The harmless look-alikes of one kind.

    `rate` is false_positives / (false_positives + passed), between its Wilson bounds. `flagged` counts
    the false positives by look-alike.
    """

    kind: str
    total: int
    passed: int
    false_positives: int
    errors: int
    rate: float | None
    lower: float | None
    upper: float | None
    flagged: dict[str, int]


class Negatives(Struct, kw_only=True, forbid_unknown_fields=True):
    cells: list[NegativeCell]
    overall: NegativeCell


class RecallGate(Struct, kw_only=True, forbid_unknown_fields=True):
    """`below` and `unmeasured` name cells as `kind/variant`. An incomplete run never passes."""

    min_recall: float
    passed: bool
    below: list[str]
    unmeasured: list[str]


class RecallReport(Struct, kw_only=True, forbid_unknown_fields=True):
    """`shared` has what the misses share, each miss under one trait at most.

    `breakdown` has every format, carrier and spelling. `misses` and `errors` say how those came about.
    """

    schema: Literal["leaktap/recall/v1"]
    leaktap_version: str
    run: RunInfo
    cells: list[RecallCell]
    overall: RecallCell
    gaps: list[VariantGap]
    shared: list[Trait]
    breakdown: list[Trait]
    misses: list[ReasonCount]
    errors: list[ReasonCount]
    negatives: Negatives | None
    gate: RecallGate | None
    problems: list[ProblemInfo]
    notes: list[str]

    @property
    def exit_code(self) -> int:
        if self.problems:
            return 2
        if self.gate and not self.gate.passed:
            return 1 if self.gate.below else 2
        return 0


REPORTS = {SCHEMA: RecallReport}
