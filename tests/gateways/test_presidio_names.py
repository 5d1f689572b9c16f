"""The planted names read naturally enough for a real name model."""

import json
import shlex
from dataclasses import replace

import pytest
from gateways.install import PRESIDIO

from leaktap.cli.adapters import presidio
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan
from support.cli import leaktap


@pytest.mark.heavy
@pytest.mark.timeout(600)
def test_the_small_english_model_detects_most_names_in_a_user_message(tmp_path):
    plan = Plan(seed="a", kinds=resolve("person_name"), only=("request/chat/user/person_name",))
    cases = [case for seed in range(200) for case in replace(plan, seed=str(seed)).cases()]
    rows = [
        {"text": case.body["messages"][0]["content"], "value": case.own_values[0].text, "kind": "PERSON"}
        for case in cases
    ]
    (tmp_path / "names.json").write_text(json.dumps(rows))
    command = shlex.join([str(PRESIDIO.install()), presidio.__file__])
    files = ("--corpus", tmp_path / "names.json", "--json-out", tmp_path / "out")
    ran = leaktap("evaluate", "--scanner-command", command, *files, "--timeout-seconds", 120)
    ledger = json.loads((tmp_path / "out").read_text("utf-8"))["ledger"]
    assert ran.code == 0 and len(ledger) == 200
    assert sum(row["range"] == "exact" for row in ledger) >= 160
