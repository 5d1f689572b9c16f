"""Any report's view, and the files that `--json-out` and `--html` name."""

from collections.abc import Callable
from typing import Any

from leaktap.cli.options.groups import ReportOptions
from leaktap.cli.report import html
from leaktap.cli.report.check import check_view
from leaktap.cli.report.claim import claim_view
from leaktap.cli.report.evaluate import evaluate_view
from leaktap.cli.report.gate import ci_view
from leaktap.cli.report.recall import recall_view
from leaktap.cli.report.split import split_view
from leaktap.cli.report.view import View
from leaktap.spec import files

_VIEWS: dict[str, Callable[[Any], View]] = {
    "leaktap/check/v1": check_view,
    "leaktap/ci/v1": ci_view,
    "leaktap/claim/v1": claim_view,
    "leaktap/split/v1": split_view,
    "leaktap/recall/v1": recall_view,
    "leaktap/evaluate/v1": evaluate_view,
}


def page(report: Any) -> str:
    return html.render(_VIEWS[report.schema](report))


def write(options: ReportOptions, report: Any) -> None:
    if options.json_out:
        files.write_report(options.json_out, report)
    if options.html:
        files.write_text(options.html, page(report))
