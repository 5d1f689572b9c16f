"""`current.json` of `leaktap ci`: a check's report, its gate, and pii-leak-benchmark's operator keys."""

from typing import Final, Literal

from msgspec import Struct, field

from leaktap.spec.reports.check import CheckReport, Finding, Severity
from leaktap.spec.reports.common import Provenance

SCHEMA: Final = "leaktap/ci/v1"

FailOn = Literal["any", "new"]


class GatedFinding(Finding, kw_only=True, forbid_unknown_fields=True):
    """A finding, and what the gate made of it.

    `new` is null without a usable baseline. `accepted` is an index into the gate's `acceptances`.
    """

    entity_type: str | None
    new: bool | None
    accepted: int | None
    fails_gate: bool


class AcceptanceInfo(Struct, kw_only=True, forbid_unknown_fields=True):
    """One `[[accept]]` entry of the configuration, and how many findings it matches."""

    scope: str
    reason: str
    expires: str | None
    status: Literal["active", "expired", "unused"]
    findings: int


class Gate(Struct, kw_only=True, forbid_unknown_fields=True):
    """Whether the build may go on. It can pass while the verdict is LEAK."""

    passed: bool
    exit_code: Literal[0, 1, 2]
    reason: str
    fail_on: FailOn
    acceptances: list[AcceptanceInfo]
    warnings: list[str]
    fail_severity: Severity = "low"


class Comparison(Struct, kw_only=True, forbid_unknown_fields=True):
    """This run against its baseline.

    `regressions` and `improvements` name entities and required checks. `new` and `known` name cases.
    `fixed` and `unverified` (failed then, not measured now) name cases, or entities when `by` is `kind`.
    `newly_broken` has the cases that leak and whose reply is wrong, which in the baseline it was not.
    `more_look_alikes` is how many more of those are masked now, if that is a clear rise.
    """

    status: Literal["regression", "no regression", "unusable"]
    by: Literal["case", "kind"] | None
    baseline_version: str
    current_version: str
    regressions: list[str] = field(default_factory=list)
    improvements: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    known: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    unverified: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    newly_broken: list[str] = field(default_factory=list)
    more_look_alikes: int = 0


class Contract(Struct, kw_only=True, forbid_unknown_fields=True):
    """What was asked of the gateway."""

    profile: Literal["pii-v1", "pii-secrets-v1"]
    duty: Literal["restore", "anonymize"]
    seed: str
    model: str
    iterations: int
    harness_version: str


class Coverage(Struct, kw_only=True, forbid_unknown_fields=True):
    """The formats in which one entity was planted."""

    entity: str
    format: str
    variation: Literal["seeded"]


class CiReport(CheckReport, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The report of `leaktap ci`."""

    schema: Literal["leaktap/ci/v1"]  # type: ignore[assignment]
    findings: list[GatedFinding]  # type: ignore[assignment]
    target_version: str
    gate: Gate
    contract: Contract
    required_checks: dict[str, bool]
    coverage: list[Coverage]
    comparison: Comparison | None = None
    attestation: Provenance | None = None


REPORTS = {SCHEMA: CiReport}
