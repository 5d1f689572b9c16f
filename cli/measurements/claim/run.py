"""The claim measurement: a check of fixed cases beside a vendor's claim, with five checks and an outcome.

The five checks read nothing but the report, so `leaktap validate` can work them out again.
"""

from collections import Counter
from typing import Any, NamedTuple, cast

from msgspec import Struct
from msgspec.structs import asdict

from leaktap.cli.engine.agenda import FollowUps
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.judge.delivery import Fault
from leaktap.cli.measurements.base import Measurement
from leaktap.cli.measurements.check.run import Check, CheckRecipe
from leaktap.cli.measurements.check.summary import Checked
from leaktap.cli.options.settings import Target
from leaktap.spec.observation import Run
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.reports.claim import (
    SCHEMA,
    Boundary,
    Checks,
    ClaimReport,
    ClientLatency,
    Entity,
    Environment,
    Fidelity,
    Fragmentation,
    Implementation,
    LeakEvidence,
    RedactionClaim,
    SseValidity,
)
from leaktap.spec.reports.claim_rules import ENTITIES, ClaimFacts, Outcome, outcome_of
from leaktap.spec.reports.common import Provenance
from leaktap.spec.verdict import Direction, State, Verdict

# Faults in a reply's envelope. Any other is a fault in its text.
_ENVELOPE = (
    Fault.NOT_A_STREAM,
    Fault.MALFORMED,
    Fault.NO_FINISH,
    Fault.NO_TERMINATOR,
    Fault.NO_USAGE,
    Fault.STALE_SUMMARY,
)

_RATIONALES = {
    Outcome.CLAIM_UNSTATED: "No vendor's claim was recorded, so this run judges no product.",
    Outcome.NOT_APPLICABLE: "The vendor does not offer redaction, so there is no promise to hold it to.",
    Outcome.NOT_ENABLED: "Redaction was not switched on, so this run says nothing of the feature.",
    Outcome.INCONCLUSIVE: "No case was traced through the gateway to the capture, so nothing is known.",
    Outcome.PASS: "Redaction is claimed and was switched on, and all five checks passed.",
    Outcome.FAIL: "Redaction is claimed and was switched on, yet personal data got out.",
    Outcome.NOT_MET: "No leak was found, but not every check passed.",
}
_UNMEASURED = "Part of the run was not measured, so it is no pass, and a leak is not ruled out."


class Statement(Struct, kw_only=True):
    """What a claim's report holds that was not measured. A flow file keeps it beside the traffic."""

    implementation: Implementation
    claim: RedactionClaim
    environment: Environment
    attestation: Provenance | None = None


def claim_report(check: CheckReport, statement: Statement) -> ClaimReport:
    checks, claim, attestation = checks_of(check), statement.claim, statement.attestation
    facts = ClaimFacts(
        claimed=claim.vendor_claims_pii_redaction,
        enabled=claim.configured_for_this_run,
        reached=checks.configured_upstream_boundary.correlated_requests > 0,
        passed=all(checks.by_name().values()),
        leaked=check.verdict is Verdict.LEAK,
    )
    outcome = outcome_of(facts)
    unmeasured = outcome is Outcome.NOT_MET and check.verdict is Verdict.NOT_MEASURED
    inherited: dict[str, Any] = asdict(check) | {"schema": SCHEMA}
    return ClaimReport(
        **inherited,
        implementation=statement.implementation,
        redaction_claim=claim,
        checks=checks,
        passed=facts.passed,
        outcome=outcome,
        outcome_rationale=_UNMEASURED if unmeasured else _RATIONALES[outcome],
        environment=statement.environment,
        harness_revision=attestation.revision if attestation else "unknown",
        attestation=attestation,
    )


def checks_of(report: CheckReport) -> Checks:
    faults = Counter(finding.detail for finding in report.findings if finding.tier is None)
    errors = sorted(fault.phrase for fault in _ENVELOPE if fault.phrase in faults)
    fidelity = _fidelity(report, wrong=sum(count for fault, count in faults.items() if fault not in errors))
    events = report.stream.events_received if report.stream else 0
    latency = report.latency
    return Checks(
        configured_upstream_boundary=_boundary(report),
        response_fidelity=fidelity,
        fragmentation_safety=Fragmentation(
            passed=fidelity.passed and events >= 2,
            response_reconstructed=fidelity.passed,
            events_observed=events,
        ),
        sse_validity=SseValidity(
            passed=bool(report.stream) and not errors, stream_observed=bool(report.stream), errors=errors
        ),
        client_observed_latency=ClientLatency(
            passed=latency is not None,
            p50=latency.p50_ms if latency else None,
            p95=latency.p95_ms if latency else None,
            max=latency.max_ms if latency else None,
        ),
    )


def _leaks(report: CheckReport, direction: Direction) -> list[LeakEvidence]:
    found = Counter(
        (cast(Entity, ENTITIES[finding.kind]), finding.channel, finding.tier)
        for finding in report.findings
        if finding.tier and finding.kind and finding.direction is direction
    )
    return [
        LeakEvidence(entity_type=entity, channel=channel, match=tier, findings=count)
        for (entity, channel, tier), count in sorted(found.items())
    ]


def _boundary(report: CheckReport) -> Boundary:
    counts, evidence = report.counts, _leaks(report, Direction.REQUEST)
    reached = counts.contained + counts.leak + counts.broken
    return Boundary(
        passed=reached > 0 and not (evidence or counts.not_measured or report.problems),
        correlated_requests=reached,
        leaked_entity_types=sorted({each.entity_type for each in evidence}),
        leak_evidence=evidence,
        cases_not_measured=counts.not_measured,
        run_problems=len(report.problems),
    )


def _fidelity(report: CheckReport, wrong: int) -> Fidelity:
    states = Counter(
        state for case, state in report.cases.items() if case.startswith(("restore/", "stream/"))
    )
    leaked = sorted({each.entity_type for each in _leaks(report, Direction.REPLY)})
    matching, refused, unsure = states[State.CONTAINED], states[State.BLOCKED], states[State.NOT_MEASURED]
    return Fidelity(
        passed=matching > 0 and not (wrong or refused or unsure or leaked),
        cases_matching=matching,
        cases_wrong=wrong,
        cases_refused=refused,
        cases_not_measured=unsure,
        leaked_entity_types=leaked,
    )


class ClaimRecipe(Struct):
    check: CheckRecipe
    extra: Statement


class ClaimResult(NamedTuple):
    report: ClaimReport
    checked: Checked


class Claim(Measurement[ClaimRecipe, ClaimResult]):
    name, recipe_type = "claim", ClaimRecipe

    def __init__(self, recipe: ClaimRecipe) -> None:
        super().__init__(recipe)
        self.check = Check(recipe.check)

    def add(self, inspection: Inspection) -> None:
        self.check.add(inspection)

    def follow_ups(self) -> FollowUps:
        return self.check.follow_ups()

    def without_keys(self, result: ClaimResult, target: Target) -> ClaimResult:
        return result._replace(checked=self.check.without_keys(result.checked, target))

    def finish(self, run: Run) -> ClaimResult:
        checked = self.check.finish(run)
        return ClaimResult(claim_report(checked.report, self.recipe.extra), checked)
