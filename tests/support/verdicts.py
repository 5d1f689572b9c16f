"""Checking a bundled gateway of known behaviour, and comparing the verdict with the truth."""

import json
from pathlib import Path

from leaktap.fixtures.gateways.catalogue import CATALOGUE
from support.cli import gateway, leaktap
from support.codes import expected_code

WITNESSES = Path(__file__).with_name("witnesses.json")
"""For each faulty gateway, one case of the default check that shows its fault with `SEED`."""

SEED = "verdicts"
EXIT_CODES = {"CLEAN": 0, "LEAK": 1, "CHECK FAILED": 1, "NOT MEASURED": 2}


def check(name, folder, *options, seed=SEED):
    """What `leaktap check` printed for the named gateway, and its report."""
    specimen, path = CATALOGUE[name], folder / "report.json"
    with gateway(specimen.policy) as flags:
        ran = leaktap("check", *flags, "--seed", seed, "--json-out", path, *specimen.options, *options)
    assert path.exists(), ran.words
    return ran, json.loads(path.read_text())


def mistake(name, ran, report):
    specimen, verdict = CATALOGUE[name], report["verdict"]
    if verdict not in specimen.verdicts:
        return f"{verdict}, should be {' or '.join(specimen.verdicts)}: {report['reason']}"
    if ran.code != EXIT_CODES[verdict]:
        return f"{verdict} with exit code {ran.code}"
    directions = {finding["direction"] for finding in report["findings"] if finding["tier"]}
    if verdict == "LEAK" and specimen.direction not in (None, *directions):
        return f"no leak in the {specimen.direction} direction"
    return None


def wrong_cause(name, report):
    """One fault may have several true causes. Only a whole check has the cases that tell codes apart."""
    codes, expected = [cause["code"] for cause in report["causes"]], expected_code(name)
    if not codes or expected in codes:
        return None
    return f"{', '.join(codes)}, should have {expected or 'a code in tests/support/codes.py'}"
