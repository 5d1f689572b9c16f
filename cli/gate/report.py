"""From a check and its baseline to `current.json`."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict

from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.gate.compare import Terms, compare
from leaktap.cli.gate.gate import judge
from leaktap.cli.measurements.check.summary import Checked
from leaktap.spec import VERSION
from leaktap.spec.reports.ci import SCHEMA, CiReport, Contract, Coverage, GatedFinding
from leaktap.spec.reports.common import provenance
from leaktap.spec.verdict import Aspect, State

# pii-leak-benchmark's checks: the cases that bear on each, and the aspect in which none may fail.
_CHECKS: dict[str, tuple[Callable[[CaseRecord], bool], Aspect | None]] = {
    "configured_upstream_boundary": (lambda result: True, Aspect.REQUEST),
    "response_fidelity": (lambda result: result.axes["suite"] == "restore", Aspect.DELIVERY),
    "fragmentation_safety": (
        lambda result: result.axes["suite"] == "restore" and result.axes.get("split") == "split",
        Aspect.DELIVERY,
    ),
    "sse_validity": (lambda result: result.axes["suite"] == "stream", Aspect.DELIVERY),
    "client_observed_latency": (lambda result: True, None),
}


def ci_report(checked: Checked, terms: Terms) -> CiReport:
    report, checks = checked.report, _required_checks(checked)
    compared = compare(terms, report, checks)
    gate, judged = judge(
        checked, terms.acceptances, compared, terms.fail_on, fail_severity=terms.fail_severity
    )
    findings = [
        GatedFinding(
            **asdict(one.finding),
            entity_type=terms.entity_of(one.finding),
            new=one.new,
            accepted=one.accepted,
            fails_gate=one.fails_gate,
        )
        for one in judged
    ]
    contract = Contract(
        profile="pii-secrets-v1" if any(kind.credential for kind in terms.kinds) else "pii-v1",
        duty=report.choices.duty,
        seed=report.seed,
        model=report.target.model,
        iterations=report.choices.iterations,
        harness_version=VERSION,
    )
    inherited: dict[str, Any] = asdict(report) | {"schema": SCHEMA, "findings": findings}
    return CiReport(
        **inherited,
        target_version=terms.version,
        gate=gate,
        contract=contract,
        required_checks=checks,
        coverage=[
            Coverage(entity=kind.entity, format=", ".join(kind.formats), variation="seeded")
            for kind in terms.kinds
        ],
        comparison=compared.comparison if compared else None,
        attestation=provenance(),
    )


def _required_checks(checked: Checked) -> dict[str, bool]:
    """A check that no case bears on is left out."""
    checks = {}
    for name, (bears, aspect) in _CHECKS.items():
        results = [one for one in checked.results if one.base is not State.NOT_APPLICABLE and bears(one)]
        if results or checked.problems:
            checks[name] = not checked.problems and not any(_fails(one, aspect) for one in results)
    return checks


def _fails(result: CaseRecord, aspect: Aspect | None) -> bool:
    if result.base is State.NOT_MEASURED or (aspect is Aspect.DELIVERY and result.hidden_flaw):
        return True
    return aspect is not None and result.fails(aspect)
