"""The view of a claim: its outcome and five checks, above the check that they come from."""

from leaktap.cli.measurements.check.summary import Checked
from leaktap.cli.measurements.claim.run import explained
from leaktap.cli.report.check import check_view, provenance_facts
from leaktap.cli.report.view import Facts, Row, Section, Span, Table, View, badge, code
from leaktap.spec.reports.claim import ClaimReport
from leaktap.spec.reports.claim_rules import Outcome
from leaktap.spec.text import capital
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
        Row([code(name), badge("pass" if passed else "FAIL"), capital(reason)])
        for name, passed, reason in explained(report.checks)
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
