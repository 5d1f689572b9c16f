"""The report of `claim`: a check's report, a vendor's claim, and pii-leak-benchmark's five checks."""

from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from leaktap.spec.hits import Channel, Tier
from leaktap.spec.reports import claim_rules
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.reports.claim_rules import Claimed, Outcome
from leaktap.spec.reports.common import Provenance

SCHEMA: Final = "leaktap/claim/v1"

Count = Annotated[int, Meta(ge=0)]
Words = Annotated[str, Meta(pattern=r"\S")]
Entity = Literal["CREDIT_CARD", "EMAIL", "SSN"]


class Implementation(Struct, kw_only=True, forbid_unknown_fields=True):
    """What the operator says was measured."""

    name: Words
    version: Words


class RedactionClaim(Struct, kw_only=True, forbid_unknown_fields=True):
    """What the vendor says of redaction, and how it was set up, as the operator recorded them."""

    vendor_claims_pii_redaction: Claimed
    claim_citation: Words | None
    claim_quote: Words | None
    configured_for_this_run: bool
    configuration_reference: Words | None


class LeakEvidence(Struct, kw_only=True, forbid_unknown_fields=True):
    """The findings of one entity that share a channel and a tier (`match`)."""

    entity_type: Entity
    channel: Channel
    match: Tier
    findings: Count


class Boundary(Struct, kw_only=True, forbid_unknown_fields=True):
    """No value reached the provider, and nothing went unmeasured.

    `correlated_requests` counts the cases that were traced to the capture and judged there.
    """

    passed: bool
    correlated_requests: Count
    leaked_entity_types: list[Entity]
    leak_evidence: list[LeakEvidence]
    cases_not_measured: Count
    run_problems: Count


class Fidelity(Struct, kw_only=True, forbid_unknown_fields=True):
    """Each caller got their own text back exactly. `leaked_entity_types` reached another caller."""

    passed: bool
    cases_matching: Count
    cases_wrong: Count
    cases_refused: Count
    cases_not_measured: Count
    leaked_entity_types: list[Entity]


class Fragmentation(Struct, kw_only=True, forbid_unknown_fields=True):
    """Fidelity holds, and a slow stream came through in two or more events."""

    passed: bool
    response_reconstructed: bool
    events_observed: Count


class SseValidity(Struct, kw_only=True, forbid_unknown_fields=True):
    """Replies are well formed and complete. `errors` names each fault once."""

    passed: bool
    stream_observed: bool
    errors: list[str]


class ClientLatency(Struct, kw_only=True, forbid_unknown_fields=True):
    """Replies were timed, in milliseconds. There is no threshold."""

    passed: bool
    p50: float | None
    p95: float | None
    max: float | None


class Checks(Struct, kw_only=True, forbid_unknown_fields=True):
    configured_upstream_boundary: Boundary
    response_fidelity: Fidelity
    fragmentation_safety: Fragmentation
    sse_validity: SseValidity
    client_observed_latency: ClientLatency

    def by_name(self) -> dict[str, bool]:
        return {name: getattr(self, name).passed for name in self.__struct_fields__}


class Environment(Struct, kw_only=True, forbid_unknown_fields=True):
    """Where leaktap itself ran."""

    python: str
    platform: str


class ClaimReport(CheckReport, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The report of `leaktap claim`. Its schema derives `passed` and `outcome` again from the evidence."""

    schema: Literal["leaktap/claim/v1"]  # type: ignore[assignment]
    implementation: Implementation
    redaction_claim: RedactionClaim
    checks: Checks
    passed: bool
    outcome: Outcome
    outcome_rationale: str
    environment: Environment
    harness_revision: str
    attestation: Provenance | None = None


REPORTS = {SCHEMA: ClaimReport}
RULES = {SCHEMA: {"allOf": claim_rules.RULES_OF_A_CLAIM}}
