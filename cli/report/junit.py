"""`junit.xml`: a test for each case, which is red exactly when it fails the gate."""

from collections import Counter, defaultdict
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from leaktap.cli.report.findings import describe, notes_of, standing
from leaktap.spec.grouping import grouped
from leaktap.spec.reports.ci import CiReport, GatedFinding
from leaktap.spec.text import printable
from leaktap.spec.verdict import State

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_NOT_XML = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}


def render(report: CiReport) -> str:
    findings = grouped(report.findings, lambda finding: finding.case)
    suites = defaultdict(list, {"gate": [_test("gate", "gate", _gate(report))]})
    # A run that never began is one error, and not one for each case.
    for case, state in report.cases.items() if report.counts.measured else ():
        suite = case.partition("/")[0]
        suites[suite].append(_test(suite, case, _outcome(report, state, findings[case])))
    root = _element("testsuites", name="leaktap", time=f"{report.seconds:.3f}")
    for name, tests in suites.items():
        suite_element = _element("testsuite", name=name, timestamp=report.generated_at.removesuffix("Z"))
        suite_element.extend(tests)
        if name == "gate":
            suite_element.append(_element("system-out", report.reason, *notes_of(report)))
        root.append(_counted(suite_element))
    del _counted(root).attrib["skipped"]  # Jenkins's xUnit schema allows it only on a suite.
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _element(tag: str, *lines: str, **attributes: str) -> Element:
    element = Element(tag, {name: _text(value) for name, value in attributes.items()})
    # GitLab shows only an element's text, and other readers only its message.
    if (message := attributes.get("message")) and not any(message in line for line in lines):
        lines = (message, *lines)
    element.text = "\n".join(map(_text, lines)) or None
    return element


def _text(words: str) -> str:
    return printable(words).translate(_NOT_XML)


def _counted(element: Element) -> Element:
    tags = Counter(child.tag for child in element.iter())
    element.attrib |= {name: str(tags[tag]) for name, tag in ({"tests": "testcase"} | _COUNTED).items()}
    return element


def _test(suite: str, name: str, outcome: Element | None) -> Element:
    test = _element("testcase", classname=f"leaktap.{suite}", name=name, time="0")
    test.extend([] if outcome is None else [outcome])
    return test


def _gate(report: CiReport) -> Element | None:
    if report.gate.passed:
        return None
    tag = "failure" if report.gate.exit_code == 1 else "error"
    fixes = [problem.fix for problem in report.problems]
    return _element(tag, report.reason, *fixes, message=report.gate.reason, type=report.verdict)


def _outcome(report: CiReport, state: State, findings: list[GatedFinding]) -> Element | None:
    if failing := [finding for finding in findings if finding.fails_gate]:
        cause = report.causes[failing[0].cause]
        lines = [*map(_describe, failing), f"Cause ({cause.severity}): {cause.summary}"]
        lines += [f"Fix: {cause.fix}", f"Example: {cause.rerun}"]
        return _element("failure", *lines, message=failing[0].detail, type=state)
    if findings:
        accepted = findings[0].accepted
        why = standing(findings[0])
        why += "" if accepted is None else f": {report.gate.acceptances[accepted].reason}"
        return _element("skipped", *map(_describe, findings), message=f"{state}, {why}")
    if state.passed:
        return None
    return _element("error" if state is State.NOT_MEASURED else "skipped", message=state)


def _describe(finding: GatedFinding) -> str:
    planted = f"{finding.kind} from {finding.site} reached " if finding.tier else ""
    return f"{'New: ' * bool(finding.new)}{planted}{describe(finding)}"
