"""What a gate adds to the view of a check: its decision, the baseline, and the accepted findings."""

from collections.abc import Iterator

from leaktap.cli.measurements.check.summary import Checked
from leaktap.cli.report.check import check_view, provenance_facts
from leaktap.cli.report.findings import describe
from leaktap.cli.report.view import (
    Block,
    Bullets,
    Card,
    Facts,
    Paragraph,
    Span,
    Table,
    Text,
    View,
    code,
)
from leaktap.spec.reports.ci import CiReport, Comparison, Gate
from leaktap.spec.text import counted, listed

_EXAMPLES = 4


def ci_view(report: CiReport, checked: Checked | None = None) -> View:
    view = check_view(report, checked)
    view.subject, view.target = "CI gate", f"{view.target} at {report.target_version}"
    if report.comparison:
        view.head += _comparison(report, report.comparison)
    add_gate(view, report.gate)
    facts = [("Version", code(report.target_version)), *provenance_facts(report.attestation)]
    view.add("The build", [Facts(facts)], detail=True)
    return view


def add_gate(view: View, gate: Gate) -> None:
    severity = (
        "of any severity" if gate.fail_severity == "low" else f"of {gate.fail_severity} severity or worse"
    )
    rule = f"The gate stops {'new ' * (gate.fail_on == 'new')}findings {severity} that are not accepted."
    word = Span("GATE PASSED", "good", "badge") if gate.passed else Span("GATE FAILED", "bad", "badge")
    view.gate = [word, f" {gate.reason} ", Span(rule, "dim")]
    view.add("Warnings", [Bullets(list(gate.warnings))])
    lead = "An accepted finding is still a finding. It only stops failing the gate, until it expires."
    view.add("Accepted findings", [Bullets(list(accepted_lines(gate)))], lead)


def accepted_lines(gate: Gate) -> Iterator[str]:
    for one in gate.acceptances:
        if one.status == "active":
            until = f", until {one.expires}" if one.expires else ""
            yield f"{one.reason} ({counted(one.findings, 'finding')}{until}: {one.scope})"


def _comparison(report: CiReport, comparison: Comparison) -> Iterator[Block]:
    if not comparison.by:
        yield Paragraph(" ".join(["The baseline cannot be used.", *comparison.notes]))
        return
    new = set(comparison.new)
    broken = [flaw for flaw in report.also_broken or () if flaw.case in comparison.newly_broken]
    rows = [[code(one.case), describe(one)] for one in (*[f for f in report.findings if f.new], *broken)]
    fixed = f"{len(comparison.fixed)} {'kinds ' * (comparison.by == 'kind')}fixed"
    counts = f"{len(new)} new, {len(comparison.known)} known, {fixed}"
    lists = {
        "New": comparison.new,
        "Newly broken": comparison.newly_broken,
        "Worse": comparison.regressions,
        "Better": comparison.improvements,
        "Fixed": comparison.fixed,
        "Not rechecked": comparison.unverified,
    }
    facts: list[tuple[str, Text]] = [(label, listed(names, _EXAMPLES)) for label, names in lists.items()]
    facts += [("Note", note) for note in comparison.notes]
    inside = [Table(["New failure", "What happened"], rows)] if rows else []
    for label in ("Fixed", "Not rechecked"):
        if len(lists[label]) > _EXAMPLES:
            inside.append(Table([label], [[code(name)] for name in lists[label]]))
    title = f"Compared with {comparison.baseline_version}: {counts}."
    yield Card(title, [Facts(facts)], inside, "bad" if comparison.status == "regression" else "good")
