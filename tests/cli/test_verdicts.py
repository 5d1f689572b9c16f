"""The right verdict on each bundled gateway of known behaviour. `make verdicts` runs these in full."""

import json

import pytest

from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.suites import Plan
from leaktap.spec.dialects import DEFAULT_ROUTES, OPT_IN_ROUTES
from support.verdicts import SEED, WITNESSES, check, mistake

WITNESS = json.loads(WITNESSES.read_text())

# A slice through every suite, for gateways that have no fault to show.
SLICE = [
    *("request/chat/user/email", "request/chat/user-field/credit_card", "request/messages/user/iban"),
    *("request/chat/user/aws/error-500", "stream/chat/events", "stream/chat/usage"),
    *("restore/chat/content/credit_card/characters", "restore/chat/tool-arguments/github/unstreamed"),
    *("reply/chat/content/aws/midpoint", "reply/chat/content/credit_card/unstreamed/personal"),
]

# Enough requests for a gateway that fails only after a while, or only now and then.
LONG_SLICE = ["stream/*", "request/chat/*/email*"]


def cases_for(name):
    specimen = CATALOGUE[name]
    if name == "skips-some-requests" or specimen.verdicts == ("NOT MEASURED",):
        return LONG_SLICE
    if "--kinds" in specimen.options:
        return ["request/chat/user/*", "restore/chat/content/*/characters"]
    if name in WITNESS:
        return [WITNESS[name]]
    if "--route" in specimen.options:
        return [f"*/{specimen.options[1]}/*{part}*" for part in ("email", "characters", "events")]
    return [case for case in SLICE if "anonymize" not in specimen.options or not case.startswith("restore")]


def test_every_fault_has_a_witness_that_the_default_check_runs():
    faulty = {name for name, each in CATALOGUE.items() if not {"CLEAN", "NOT MEASURED"} & set(each.verdicts)}
    usual = {name for name, each in CATALOGUE.items() if "--kinds" not in each.options}
    assert faulty & usual <= set(WITNESS), "run tests/tools/verdicts.py --record"
    plan = Plan(seed=SEED, kinds=CHECK_KINDS, routes=(*DEFAULT_ROUTES, *OPT_IN_ROUTES))
    assert {WITNESS[name] for name in usual & set(WITNESS)} <= {point.id for point in plan.points}


@pytest.mark.parametrize("name", CATALOGUE)
def test_verdict(name, tmp_path):
    only = [word for case in cases_for(name) for word in ("--only", case)]
    settle = "0.3" if "late" in name else "0"
    ran, report = check(name, tmp_path, *only, "--settle-seconds", settle)
    assert mistake(name, ran, report) is None
