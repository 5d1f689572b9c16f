"""The view of a claim: its outcome and five checks, above the check that they come from."""

from collections.abc import Iterator

from leaktap.cli.measurements.check.summary import Checked
from leaktap.cli.report.check import check_view, provenance_facts
from leaktap.cli.report.view import Facts, Section, Span, Table, View, badge, code
from leaktap.spec.reports.claim import Checks, ClaimReport
from leaktap.spec.reports.claim_rules import Outcome
from leaktap.spec.text import capital, cases, listed
from leaktap.spec.verdict import Verdict

_STATEMENTS = {
    "claimed": "claims to redact personal data",
    "not-offered": "does not offer redaction",
    "unknown": "no statement is recorded",
}


def claim_view(report: ClaimReport, checked: Checked | None = None) -> View:
    view, claim, product = check_view(report, checked), report.redaction_claim, report.implementation
    view.subject, view.target = "A vendor's claim, measured", f"{product.name} {product.version}"
    word = report.outcome.upper()
    view.headline = Span(word, "unsure") if report.verdict is Verdict.NOT_MEASURED else badge(word)
    hint = " Record one with --redaction-claimed." if report.outcome is Outcome.CLAIM_UNSTATED else ""
    view.reason = report.outcome_rationale + hint
    view.head.insert(
        0, Facts([("Product", view.target), ("Verdict", [badge(report.verdict), f" {report.reason}"])])
    )
    checks = [
        [code(name), badge("pass" if passed else "FAIL"), capital(reason)]
        for (name, passed), reason in zip(report.checks.by_name().items(), _why(report.checks), strict=True)
    ]
    result = Facts([("Passed:", str(report.passed)), ("Outcome:", report.outcome)])
    statement = [
        ("The vendor", _STATEMENTS[claim.vendor_claims_pii_redaction]),
        ("Its words", claim.claim_quote or ""),
        ("Source", code(claim.claim_citation)),
        ("Switched on", "yes" if claim.configured_for_this_run else "no"),
        ("Configuration", code(claim.configuration_reference)),
    ]
    platform = f"{report.environment.platform}, Python {report.environment.python}"
    view.add(
        "The build", [Facts([("Platform", platform), *provenance_facts(report.attestation)])], detail=True
    )
    view.sections[:0] = [
        Section("The claim", [Facts(statement)], "As the person who made the run recorded it."),
        Section(
            "The five checks", [Table(["Check", "Result", "Why"], checks), result], "A pass needs all five."
        ),
    ]
    return view


def _why(checks: Checks) -> Iterator[str]:
    """The evidence of each of the five checks, in their order."""
    boundary, fidelity = checks.configured_upstream_boundary, checks.response_fidelity
    events, sse = checks.fragmentation_safety.events_observed, checks.sse_validity
    latency, untimed = checks.client_observed_latency, "no stream could be timed"
    yield _faults_or(
        "no value reached the provider",
        (boundary.leaked_entity_types, f"{listed(boundary.leaked_entity_types)} reached the provider"),
        (not boundary.correlated_requests, "no case was traced to the capture"),
        (boundary.cases_not_measured, f"{cases(boundary.cases_not_measured)} could not be measured"),
        (boundary.run_problems, "the run had a problem"),
    )
    yield _faults_or(
        f"the text came back exactly in {cases(fidelity.cases_matching)}",
        (fidelity.leaked_entity_types, f"{listed(fidelity.leaked_entity_types)} reached another caller"),
        (fidelity.cases_wrong, f"the reply was wrong in {cases(fidelity.cases_wrong)}"),
        (fidelity.cases_refused, f"the gateway refused {cases(fidelity.cases_refused)}"),
        (fidelity.cases_not_measured, f"{cases(fidelity.cases_not_measured)} could not be measured"),
        (not fidelity.cases_matching, "no reply came back exactly"),
    )
    yield _faults_or(
        f"a slow stream came through in {events} events" if events else untimed,
        (events and not fidelity.passed, "it needs response_fidelity"),
        (events == 1, "a slow stream was held back and sent as one event"),
    )
    yield "; ".join(sse.errors) or ("streams are well formed" if sse.passed else untimed)
    timing = f"median {latency.p50} ms, 95th percentile {latency.p95} ms"
    yield timing if latency.passed else "no reply was timed"


def _faults_or(all_well: str, *faults: tuple[object, str]) -> str:
    return "; ".join(words for is_present, words in faults if is_present) or all_well
