"""Whether a kind leaks everywhere because of the values that were planted."""

import pytest
from stdnum.us import ssn

from leaktap.fixtures.gateways import Policy
from leaktap.fixtures.gateways.detect import missing
from support.cli import gateway, leaktap

VALIDATES = Policy(
    detect=missing(lambda text, span: span.kind == "ssn" and not ssn.is_valid(text[span.start : span.end]))
)
NO_SSN = Policy(detect=missing(lambda _, span: span.kind == "ssn"))
NOTHING = Policy(detect=lambda text: [])


@pytest.mark.parametrize(
    ("policy", "kinds", "values", "code", "note"),
    [
        (VALIDATES, "ssn email aws", "reserved", 1, "are a likely reason: the SSNs start with 9"),
        (VALIDATES, "ssn", "reserved", 1, "may be the reason: the SSNs start with 9"),
        (VALIDATES, "ssn", "realistic", 0, ""),
        (NO_SSN, "ssn", "realistic", 1, "the choice of values is not the reason"),
        (NOTHING, "ssn email aws", "reserved", 1, "are not the likely reason"),
    ],
)
def test_the_note_says_whether_the_values_are_the_reason(policy, kinds, values, code, note):
    with gateway(policy) as target:
        only = [f"--only=request/chat/user/{kind}" for kind in kinds.split()]
        ran = leaktap("check", *target, *only, "--values", values, "--settle-seconds", "0")
    assert (ran.code, "All the" in ran.words) == (code, bool(note))
    assert note in ran.words
