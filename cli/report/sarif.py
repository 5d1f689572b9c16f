"""A check's causes as SARIF 2.1.0, in the shape that GitHub's code scanning reads."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from leaktap.cli.causes.codes import TYPES
from leaktap.cli.options.groups import FILE_NAME
from leaktap.cli.report.findings import extent, notes_of
from leaktap.spec import files
from leaktap.spec.reports.check import Cause, CheckReport, Severity
from leaktap.spec.text import capital
from leaktap.spec.verdict import Aspect, Verdict

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEAK_TAGS = ("security", "privacy", "external/cwe/cwe-359", "external/owasp/llm02-2026")

# SARIF's level, and the score from which GitHub reads the same severity.
_LEVELS: dict[Severity, tuple[str, str]] = {
    "critical": ("error", "9.5"),
    "high": ("error", "8.0"),
    "medium": ("warning", "5.5"),
    "low": ("note", "2.0"),
}


def write_sarif(path: Path, report: CheckReport, accepted: Sequence[bool], config: Path | None) -> None:
    """`accepted` says of each finding whether an acceptance covers it."""
    standing = {
        finding.cause for finding, excused in zip(report.findings, accepted, strict=True) if not excused
    }
    files.write_text(path, json.dumps(_log(report, standing, _anchor(config)), indent=2) + "\n")


def _anchor(config: Path | None) -> str:
    """The settings file, because GitHub shows no result that lacks a place in the repository."""
    root = Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve()
    file = (config or Path(FILE_NAME)).resolve()
    if not file.is_relative_to(root):
        return FILE_NAME
    return quote(os.fsencode(file.relative_to(root).as_posix()))


def _log(report: CheckReport, standing: set[int], anchor: str) -> dict[str, Any]:
    """A result for each cause that is not wholly accepted, since GitHub ignores suppressions.

    A run that was not measured is an invocation that failed.
    """
    problems = [f"{problem.cause} {problem.fix}".strip() for problem in report.problems]
    problems = problems or [report.reason] * (report.verdict is Verdict.NOT_MEASURED)
    notices = [("error", text) for text in problems] + [("note", text) for text in notes_of(report)]
    rules: dict[str, dict[str, Any]] = {}
    results = []
    alike: Counter[str] = Counter()
    for n, cause in enumerate(report.causes):
        # Every result stands on one line, so only its code and destination can tell an alert from the others.
        name = f"{cause.code} {cause.where}".strip()
        fingerprint = f"{name} {alike[name]}" if alike[name] else name
        alike[name] += 1
        if n in standing:
            rules.setdefault(cause.code, _rule(cause))
            results.append(_result(cause, list(rules).index(cause.code), fingerprint, anchor))
    driver = {"name": "leaktap", "version": report.leaktap_version, "rules": list(rules.values())}
    notifications = [{"level": level, "message": _message(text)} for level, text in notices]
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": not problems, "toolExecutionNotifications": notifications}],
        "results": results,
        "properties": {"verdict": report.verdict.value, "target": report.target.url, "seed": report.seed},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _message(text: str) -> dict[str, str]:
    """In SARIF's plain text, braces mark arguments and square brackets mark links."""
    return {"text": text.translate({ord("{"): "{{", ord("}"): "}}", ord("["): "\\[", ord("]"): "\\]"})}


def _rule(cause: Cause) -> dict[str, Any]:
    level, score = _LEVELS[cause.severity]
    title, leak = TYPES[cause.code].title, cause.aspect is not Aspect.DELIVERY
    tags = _LEAK_TAGS if leak else ("correctness",)
    return {
        "id": cause.code,
        "name": cause.code.title().replace("-", ""),
        "shortDescription": _message(title),
        "fullDescription": _message(f"{title}. {cause.fix}"),
        "help": _message(cause.fix or title),
        "defaultConfiguration": {"level": level},
        "properties": {"tags": [*tags, f"external/cwe/{cause.cwe.lower()}"]}
        | ({"security-severity": score} if leak else {}),
    }


def _result(cause: Cause, rule: int, fingerprint: str, anchor: str) -> dict[str, Any]:
    place = {
        "artifactLocation": {"uri": anchor},
        "region": {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 2},
    }
    return {
        "ruleId": cause.code,
        "ruleIndex": rule,
        "level": _LEVELS[cause.severity][0],
        "message": _message(f"{capital(cause.summary)} ({extent(cause)}). {cause.fix}".strip()),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {
            "primaryLocationLineHash": hashlib.sha256(fingerprint.encode()).hexdigest()[:16]
        },
        "properties": {
            name: getattr(cause, name) for name in ("severity", "confirmed", "kinds", "places", "rerun")
        },
    }
