"""A gateway with several specimens' faults gets each one's cause, at its own severity, and no other."""

import json
import random
from dataclasses import fields, replace

import pytest

from leaktap.fixtures.gateways import SOUND
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from support.cli import gateway, leaktap
from support.codes import expected_code
from support.reports import assert_adds_up

SEVERITY_ALONE = {
    "misses-grouped-cards": "critical",
    "misses-undashed-ssns": "critical",
    "skips-system-turns": "high",
    "skips-tool-results": "high",
    "skips-embeddings-route": "high",
    "skips-text-scanned-before": "high",
    "misses-beside-letters": "high",
    "misses-in-code-blocks": "high",
    "originals-in-retry": "high",
    "redacts-no-refusals": "high",
    "redacts-each-event-alone": "high",
    "flushes-unfiltered": "high",
    "skips-metadata": "medium",
    "skips-tool-definitions": "medium",
    "forwards-cookies": "medium",
    "sha256-placeholders": "medium",
    "relays-upstream-errors": "medium",
    "relays-upstream-headers": "medium",
}
"""None of these faults takes away all the cases that show another."""

JOINS = {
    "skips": lambda one, other: lambda call, path: one(call, path) or other(call, path),
    "detect": lambda one, other: lambda text: [span for span in one(text) if span in other(text)],
}
SLOW = ("*/huge*", "*/very-late*", "*/hundred*", "*/silence*", "*/pdf-*", "*/word-*", "*/excel-*")


def joined(names):
    """One policy with the parts of all, or None if two swap the same part and those cannot be joined."""
    parts = {}
    for policy in (CATALOGUE[name].policy for name in names):
        for name in (field.name for field in fields(SOUND)):
            if (part := getattr(policy, name)) == getattr(SOUND, name):
                continue
            if name in parts and name not in JOINS:
                return None
            parts[name] = JOINS[name](parts[name], part) if name in parts else part
    return replace(SOUND, **parts)


def drawn(seed):
    draw = random.Random(seed)
    while True:
        names = draw.sample(sorted(SEVERITY_ALONE), draw.choice([2, 3]))
        # A gateway that holds nothing back has no tail to flush.
        if joined(names) and not {"redacts-each-event-alone", "flushes-unfiltered"} <= set(names):
            return names


@pytest.mark.parametrize("seed", range(6))
def test_each_fault_keeps_its_code_and_severity(seed, tmp_path):
    names, path = drawn(seed), tmp_path / "report.json"
    options = ["--kinds", "email,ssn,credit_card", "--suite", "request,reply", "--settle-seconds", 0]
    with gateway(joined(names)) as flags:
        skips = [word for glob in SLOW for word in ("--skip", glob)]
        leaktap("check", *flags, *options, *skips, "--seed", seed, "--json-out", path)
    report = json.loads(path.read_text())
    assert_adds_up(report)
    leaks = [cause for cause in report["causes"] if cause["aspect"] != "delivery"]
    worst = {cause["code"]: cause["severity"] for cause in reversed(leaks)}
    expected = {expected_code(name): SEVERITY_ALONE[name] for name in names}
    assert worst == expected, (names, [cause["summary"] for cause in leaks])
