"""A claim's outcome is derived, and its schema lets no other through."""

from itertools import product

import pytest
from jsonschema import Draft202012Validator

from leaktap.spec.reports.claim_rules import Outcome
from leaktap.spec.validation import schema_errors, schema_for
from leaktap.spec.verdict import Verdict
from support.reports import EVIDENCE, REQUEST, claim, edited

# The stock validator, on the rules of the shipped schema: what any other tool would conclude.
RULES = Draft202012Validator({"allOf": schema_for("leaktap/claim/v1")["allOf"]})

# What is claimed and whether it is on, and the outcome that this settles whatever was measured.
CLAIMS = {
    ("unknown", False): "claim-unstated",
    ("not-offered", False): "not-applicable",
    ("claimed", False): "redaction-not-enabled",
    ("claimed", True): None,
}


@pytest.mark.parametrize("evidence", EVIDENCE)
def test_only_the_right_pairing_of_outcome_and_evidence_is_valid(evidence):
    _, measured, failing = EVIDENCE[evidence]
    for (claimed, enabled), settled in CLAIMS.items():
        report = claim(evidence, claimed, enabled)
        right = (settled or measured, not failing)
        assert (report["outcome"], report["passed"]) == right
        assert [name[:3] for name, each in report["checks"].items() if not each["passed"]] == failing.split()
        for pair in product(Outcome, (True, False)):
            assert RULES.is_valid(report | {"outcome": pair[0], "passed": pair[1]}) == (pair == right), pair
    assert schema_errors(report) == []


@pytest.mark.parametrize("evidence", EVIDENCE)
def test_no_check_can_be_flipped_even_with_the_conclusions_to_match(evidence):
    report = claim(evidence, "unknown", False)
    for name, each in report["checks"].items():
        forged = edited(report, f"checks.{name}.passed", not each["passed"])
        forged["passed"] = all(other["passed"] for other in forged["checks"].values())
        assert not RULES.is_valid(forged), name


@pytest.mark.parametrize(
    "evidence", [name for name, (_, outcome, _) in EVIDENCE.items() if outcome != "pass"]
)
def test_a_pass_cannot_be_pasted_over_other_evidence(evidence):
    sound, report = claim(), claim(evidence)
    for keys in (("checks",), ("checks", "verdict", "counts", "entities")):
        assert not RULES.is_valid(report | {key: sound[key] for key in ("outcome", "passed", *keys)})


@pytest.mark.parametrize("evidence", ["leaks", "masks one way", "unreachable"])
def test_a_failure_cannot_be_pasted_over_a_pass(evidence):
    other = claim(evidence)
    assert not RULES.is_valid(claim() | {key: other[key] for key in ("outcome", "passed", "checks")})


@pytest.mark.parametrize(
    ("path", "value"),
    [
        *(("verdict", verdict) for verdict in Verdict if verdict is not Verdict.LEAK),
        ("findings", []),
        (f"cases.{REQUEST}", "contained"),
        ("entities.EMAIL", "contained"),
        ("entities.SSN", "leak"),
        ("checks.configured_upstream_boundary.leaked_entity_types", ["SSN"]),
        ("checks.configured_upstream_boundary.leak_evidence", []),
        ("choices.skip", ["request/*"]),
        ("choices.kinds", ["email"]),
        ("choices.duty", "anonymize"),
        ("redaction_claim.claim_citation", None),
        ("redaction_claim.claim_citation", " "),
        ("redaction_claim.configuration_reference", None),
    ],
)
def test_an_edit_to_the_evidence_or_the_claim_is_invalid(path, value):
    assert schema_errors(edited(claim("leaks"), path, value))


def test_only_a_claimed_feature_can_be_enabled():
    assert schema_errors(claim("sound", "not-offered", enabled=True))
