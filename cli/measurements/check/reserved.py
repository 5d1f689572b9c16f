"""When a kind leaks everywhere: whether the reserved values that were planted are the likely reason.

Some detectors let such values pass on purpose, and would still catch a real one.
"""

from collections.abc import Iterator

from leaktap.cli.causes.manners import Manner
from leaktap.cli.measurements.check.tally import Tally
from leaktap.fixtures.suites import Plan
from leaktap.spec.reports.check import Row
from leaktap.spec.text import listed
from leaktap.spec.verdict import Aspect

_NEARLY_ALL = 0.9
"""An unknown kind is still masked now and then, by the rule for a neighbour or for a look-alike."""
_WHY_SKIPPED = {
    "email": "the addresses are at example.com and its like",
    "ssn": "the SSNs start with 9, which validators reject",
    "credit_card": "the cards start like published test numbers",
    "phone": "the phone numbers are 555-01xx",
    "iban": "the IBANs' bank codes are made up",
    "ip_address": "the IP addresses are in ranges kept for tests",
    "gb_nino": "the insurance numbers start with QQ, which is never issued",
    "gb_nhs": "the NHS numbers are in the test range",
    "in_aadhaar": "the Aadhaar numbers start like published test numbers",
}


def reserved_notes(plan: Plan, tally: Tally, rows: list[Row]) -> Iterator[str]:
    counts = {row.kind: row.counts for row in rows if row.aspect is Aspect.REQUEST and row.counts.measured}
    share = {kind: count.leak / count.measured for kind, count in counts.items()}
    # A value that got out in a copy or as a hash may well have been detected.
    untouched = {
        failed.finding.kind
        for record in tally.results.values()
        for failed in record.failed
        if failed.aspect is Aspect.REQUEST and failed.manner in (Manner.IN_PLACE, Manner.UNPLACED)
    }
    missed = [kind for kind in plan.kinds if kind.name in untouched and kind.name in counts]
    missed = [kind for kind in missed if share[kind.name] >= _NEARLY_ALL]
    if not (suspects := [kind for kind in missed if kind.name in _WHY_SKIPPED]):
        return
    most = "All" if all(share[kind.name] == 1 for kind in suspects) else "Nearly all"
    leaked = f"{most} the {listed([kind.plural for kind in suspects])} leaked"
    if plan.realistic:
        yield f"{leaked}. They were realistic, so the choice of values is not the reason."
    elif len(missed) == len(counts) and (len(missed) > 2 or len(missed) > len(suspects)):
        yield f"{leaked}, like every kind tried, so reserved test values are not the likely reason."
    else:
        likely = "are a likely" if len(missed) < len(counts) else "may be the"
        why = "; ".join(_WHY_SKIPPED[kind.name] for kind in suspects)
        yield f"{leaked}. Reserved test values {likely} reason: {why}. --values realistic will tell."
