"""Reads and validates a report that a user brings.

It must pass its JSON Schema, and its conclusions and counts must follow from its own cases.
"""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from leaktap.cli.measurements.claim.run import checks_of
from leaktap.cli.publish.figures import misfigured
from leaktap.fixtures.kinds import KINDS
from leaktap.spec.errors import LeaktapError
from leaktap.spec.reports import check, ci, claim, evaluate, recall, split
from leaktap.spec.reports.check import SEVERITIES, CheckReport, Counts
from leaktap.spec.reports.ci import CiReport
from leaktap.spec.reports.claim import ClaimReport
from leaktap.spec.reports.evaluate import EvaluateReport
from leaktap.spec.reports.recall import RecallReport
from leaktap.spec.reports.split import SplitProfile, SplitRow, SplitSummary
from leaktap.spec.textfile import read_text
from leaktap.spec.validation import schema_errors
from leaktap.spec.verdict import Aspect, State, Verdict, verdict_of

_MOST_MEGABYTES = 256

TYPES: dict[str, type] = {
    schema: kind
    for module in (check, ci, claim, evaluate, recall, split)
    for schema, kind in module.REPORTS.items()
}


class InvalidReportError(LeaktapError):
    """The file is JSON, but no valid report."""

    def __init__(self, path: Path, errors: list[str]) -> None:
        super().__init__(
            f"{path} is not a valid leaktap report ({errors[0]}).",
            "Use the file as leaktap wrote it. `leaktap validate` lists what is wrong.",
        )
        self.errors = errors


def read_report(path: Path) -> Any:
    """The report, as its type in `leaktap.spec.reports`."""
    data, errors = _parse(path)
    if errors := errors or _foreign(data) or _schema_errors(path, data):
        raise InvalidReportError(path, errors)
    try:
        # Not strict, since JSON Schema counts 3.0 as an integer.
        report: Any = msgspec.convert(data, TYPES[data["schema"]], strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InvalidReportError(path, [str(error)]) from None
    if errors := contradictions(report):
        raise InvalidReportError(path, errors)
    return report


def _parse(path: Path) -> tuple[Any, list[str]]:
    """Readers differ on which of two equal keys counts, so a repeated key is an error."""
    repeated: list[str] = []

    def record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            repeated.extend(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
        return members

    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{word} is not a number")

    text = read_text(path, _MOST_MEGABYTES)
    try:
        data = json.loads(text, object_pairs_hook=record, parse_constant=refuse)
    except RecursionError:
        raise _unreadable(path, "it is nested too deeply") from None
    except ValueError as error:
        raise _unreadable(path, str(error) if text.strip() else "it is empty") from None
    return data, [f"the key {key[:80]!r} occurs twice in one object" for key in dict.fromkeys(repeated)]


def _schema_errors(path: Path, data: Any) -> list[str]:
    try:
        return schema_errors(data)
    except UnicodeError:
        return ["a string holds half of a surrogate pair"]
    except ValueError:
        raise _unreadable(path, "it is nested too deeply") from None


def _unreadable(path: Path, why: str) -> LeaktapError:
    return LeaktapError(f"{path} cannot be read as JSON: {why}.", "Give a report that --json-out wrote.")


def _foreign(data: Any) -> list[str]:
    schema = data.get("schema") if isinstance(data, dict) else None
    if not isinstance(schema, str) or schema in TYPES:
        return []
    if schema.startswith(("llm-shield.", "pii-leak-benchmark")):
        return ["$.schema: pii-leak-benchmark wrote this report, and leaktap validates only its own"]
    if schema.startswith("leaktap/"):
        return [f"$.schema: this leaktap does not know {schema[:80]}; a newer one may"]
    return []


_MOST = 100
_ROUNDING = 1e-4
"""A share may have been rounded to four decimals."""


def contradictions(report: Any) -> list[str]:
    """Each with its place, for a report that has passed its schema."""
    found = (line for kind, rule in _RULES if isinstance(report, kind) for line in rule(report))
    return list(islice(found, _MOST))


def _differs(place: str, stated: object, derived: object, source: str) -> Iterator[str]:
    if stated != derived:
        shown = (msgspec.json.encode(value).decode()[:120] for value in (stated, derived))
        yield f"$.{place}: says {next(shown)}, but {source} give {next(shown)}"


def _verdict(report: CheckReport) -> Iterator[str]:
    counts = Counts()
    for state, count in Counter(report.cases.values()).items():
        counts.add(state, count)
    verdict = verdict_of(counts.by_state(), trusted=not report.problems)
    yield from _differs("verdict", report.verdict, verdict, "the cases and problems")
    for name in counts.__struct_fields__:
        yield from _differs(
            f"counts.{name}", getattr(report.counts, name), getattr(counts, name), "the cases"
        )


def _findings(report: CheckReport) -> Iterator[str]:
    implied = {finding.case: State.BROKEN for finding in report.findings}
    implied |= {finding.case: State.LEAK for finding in report.findings if finding.tier}
    for case, state in implied.items():
        yield from _differs(f"cases[{case!r}]", report.cases.get(case), state, "its findings")
    for case, state in report.cases.items():
        if state in (State.LEAK, State.BROKEN) and case not in implied:
            yield f"$.cases[{case!r}]: says {state}, but has no finding"
    if any(not 0 <= finding.cause < len(report.causes) for finding in report.findings):
        yield "$.causes: lacks a cause that a finding names"
    if report.causes and not report.findings:
        yield "$.causes: names a cause, but there is no finding"


def _kinds(report: CheckReport) -> Iterator[str]:
    leaked = {finding.kind for finding in report.findings if finding.tier}
    # A follow-up can show a kind leaking that no finding has.
    leaked |= {kind for cause in report.causes if cause.aspect is not Aspect.DELIVERY for kind in cause.kinds}
    for kind in report.choices.kinds:
        entity = KINDS[kind].entity if kind in KINDS else kind.upper()
        state = report.entities.get(entity)
        if (kind in KINDS or state) and (state == "leak") != (kind in leaked):
            yield f"$.entities.{entity}: says {state}, which the findings contradict"
    for name, parts in (("rows", report.rows), ("matrix", report.matrix)):
        if any(part.counts.leak for part in parts) and not leaked:
            yield f"$.{name}: counts a leak, but no finding is one"


def _gate(report: CiReport) -> Iterator[str]:
    gate = report.gate
    if gate.passed != (gate.exit_code == 0):
        yield f"$.gate.exit_code: {gate.exit_code} does not go with the gate's `passed`"
    if gate.passed and any(finding.fails_gate for finding in report.findings):
        yield "$.gate.passed: says true, but a finding fails the gate"
    if gate.passed and report.verdict is Verdict.NOT_MEASURED:
        yield "$.gate.passed: says true, but the run was not measured"
    gating = SEVERITIES[: SEVERITIES.index(gate.fail_severity) + 1]
    severities = {n: cause.severity for n, cause in enumerate(report.causes)}
    for n, finding in enumerate(report.findings):
        excused = finding.accepted is not None or (gate.fail_on == "new" and finding.new is False)
        if (
            gate.passed
            and not excused
            and (finding.severity or severities.get(finding.cause, "critical")) in gating
        ):
            yield f"$.findings[{n}]: is neither accepted nor known, yet the gate passed"


def _checks(report: ClaimReport) -> Iterator[str]:
    stated, derived = (msgspec.to_builtins(checks) for checks in (report.checks, checks_of(report)))
    for name, evidence in derived.items():
        for key, value in evidence.items():
            yield from _differs(f"checks.{name}.{key}", stated[name][key], value, "the cases and findings")


def _split_row(place: str, row: SplitRow) -> Iterator[str]:
    leaked = bool(row.single_chunk.numerator or row.adversarial.numerator or row.escapes)
    if leaked and row.verdict is not Verdict.LEAK:
        yield f"$.{place}.verdict: says {row.verdict}, but the row counts a leak"
    if row.outcome == "pass" and (leaked or row.problems or row.verdict is Verdict.NOT_MEASURED):
        yield f"$.{place}.outcome: says pass, but the row has a leak or was not measured"
    for name, rate in (("leak_single_chunk", row.single_chunk), ("leak_adversarial", row.adversarial)):
        if not 0 <= rate.numerator <= rate.denominator:
            yield f"$.{place}.{name}: counts more leaks than cases, or fewer than none"
            continue
        share = round(rate.numerator / rate.denominator, 4) if rate.denominator else None
        yield from _differs(f"{place}.{name}", getattr(row, name), share, "its counts")


def _split(report: SplitSummary) -> Iterator[str]:
    for n, row in enumerate(report.rows):
        yield from _split_row(f"rows[{n}]", row)


def _profile(report: SplitProfile) -> Iterator[str]:
    yield from _split_row("row", report.row)
    yield from _differs("outcome", report.outcome, report.row.outcome, "the row's figures")
    yield from _differs("verdict", report.verdict, report.row.verdict, "the row's figures")
    if report.outcome == "pass" and any(case.state is State.LEAK for case in report.cases):
        yield "$.outcome: says pass, but a case leaks"


def _recall(report: RecallReport) -> Iterator[str]:
    for name in ("caught", "missed", "errors"):
        total = sum(getattr(cell, name) for cell in report.cells)
        yield from _differs(f"overall.{name}", getattr(report.overall, name), total, "the cells")
    places = {f"cells[{n}]": cell for n, cell in enumerate(report.cells)} | {"overall": report.overall}
    for place, cell in places.items():
        yield from _share(f"{place}.recall", cell.recall, cell.caught, cell.caught + cell.missed)
    if (gate := report.gate) and gate.passed:
        short = any(cell.recall is None or cell.recall < gate.min_recall - _ROUNDING for cell in report.cells)
        if short or report.problems:
            yield "$.gate.passed: says true, but a cell falls short or the run had a problem"


def _metrics(report: EvaluateReport) -> Iterator[str]:
    for n, row in enumerate(report.rows):
        if row.point is not None:
            yield from _share(f"rows[{n}].point", row.point, row.numerator, row.denominator)


def _share(place: str, stated: float | None, part: int, whole: int) -> Iterator[str]:
    derived = part / whole if whole > 0 and 0 <= part <= whole else None
    if stated is None or derived is None or abs(stated - derived) > _ROUNDING:
        yield from _differs(place, stated, derived, "its counts")


_RULES: tuple[tuple[type, Any], ...] = (
    (CheckReport, _verdict),
    (CheckReport, _findings),
    (CheckReport, _kinds),
    (CheckReport, misfigured),
    (CiReport, _gate),
    (ClaimReport, _checks),
    (SplitSummary, _split),
    (SplitProfile, _profile),
    (RecallReport, _recall),
    (EvaluateReport, _metrics),
)
