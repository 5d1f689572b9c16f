"""Any report as the files that `--json-out` and `--html` name."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from leaktap.cli.measurements.check import page as check
from leaktap.cli.measurements.claim.run import explained
from leaktap.cli.measurements.evaluate import page as evaluate
from leaktap.cli.measurements.recall import page as recall
from leaktap.cli.measurements.split import page as split
from leaktap.cli.options.groups import ReportOptions
from leaktap.cli.report.html.page import fill
from leaktap.spec import files
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.reports.ci import CiReport
from leaktap.spec.reports.claim import ClaimReport
from leaktap.spec.reports.evaluate import EvaluateReport
from leaktap.spec.reports.recall import RecallReport
from leaktap.spec.reports.split import SplitSummary

# By schema id: the report's type, and what its template needs besides the report.
_PAGES: dict[str, tuple[type, Callable[[Any], dict[str, Any]]]] = {
    "leaktap/check/v1": (CheckReport, check.view),
    "leaktap/ci/v1": (CiReport, check.view),
    "leaktap/claim/v1": (ClaimReport, lambda report: check.view(report) | {"five": explained(report.checks)}),
    "leaktap/split/v1": (SplitSummary, split.view),
    "leaktap/recall/v1": (RecallReport, recall.view),
    "leaktap/evaluate/v1": (EvaluateReport, evaluate.view),
}


def render(report: Mapping[str, Any]) -> str:
    """`report` is the plain data of what a measuring command writes with `--json-out`."""
    report_type, view = _PAGES[report["schema"]]
    typed: Any = msgspec.convert(report, report_type)
    return fill(f"{report['schema'].split('/')[1]}.html", report=typed, **view(typed))


def write(options: ReportOptions, report: Any) -> None:
    if options.json_out:
        files.write_report(options.json_out, report)
    if options.html:
        files.write_text(options.html, render(msgspec.to_builtins(report)))
