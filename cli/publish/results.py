"""The results table: one row for each gateway, version, configuration and scope."""

import os
from collections import Counter, defaultdict
from pathlib import Path
from urllib.parse import quote

from leaktap.cli.publish.gist import leaked, scope
from leaktap.cli.publish.submissions import Submission, folded, person, version_of
from leaktap.cli.report.markdown import table, text
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.reports.claim import ClaimReport
from leaktap.spec.verdict import Verdict

REPLICATED_BY = 3

_HEADINGS = ("Gateway", "Version", "Configuration", "Scope", "Result", "Leaked", "Status", "Runs")
_LEGEND = (
    f"A row is **unreplicated** until {REPLICATED_BY} different submitters, the maintainers aside, "
    "have measured the same result, and **disputed** while its runs conflict. A run that was not measured "
    "counts for neither. Every run is self-reported."
)


def results_page(submissions: list[Submission], maintainers: set[str], base: Path) -> str:
    """Links are relative to the folder `base`."""
    groups: dict[tuple[str, ...], list[Submission]] = defaultdict(list)
    for run in submissions:
        version = version_of(run.version)
        groups[folded(run.gateway), version, folded(run.configuration), scope(run.report)].append(run)
    rows = [_row(groups[key], maintainers, base) for key in sorted(groups)]
    legend = _LEGEND if maintainers else f"{_LEGEND} No maintainers are listed."
    return "\n".join([*table(_HEADINGS, rows), "", legend, ""])


def _row(runs: list[Submission], maintainers: set[str], base: Path) -> list[str]:
    measured = [run for run in runs if run.report.verdict is not Verdict.NOT_MEASURED]
    results = Counter(_result(run.report) for run in measured or runs)
    independent = len({person(run.submitter) for run in measured} - maintainers)
    if measured and len(results) > 1:
        status = "**disputed**"
    elif independent >= REPLICATED_BY:
        status = "replicated"
    else:
        status = f"unreplicated ({independent} of {REPLICATED_BY})"
    entities = Counter(entity for run in measured for entity in leaked(run.report))
    first = runs[0]
    return [
        *map(text, (first.gateway, first.version, first.configuration, scope(first.report))),
        _tally(results, results.total(), " / "),
        _tally(entities, len(measured), ", ") or ("none" if measured else "not measured"),
        status,
        "<br>".join(_run(run, maintainers, base) for run in runs),
    ]


def _result(report: CheckReport) -> str:
    """Some outcomes do not say what was measured, so the verdict goes with them."""
    return f"{report.outcome}, {report.verdict}" if isinstance(report, ClaimReport) else report.verdict


def _tally(counts: Counter[str], runs: int, separator: str) -> str:
    """Each word, with how many of the runs it is true of unless that is all."""
    return separator.join(
        text(word) + f" ({count} of {runs})" * (count < runs) for word, count in sorted(counts.items())
    )


def _run(run: Submission, maintainers: set[str], base: Path) -> str:
    report, config = (
        quote(os.fsencode(Path(os.path.relpath(path, base)).as_posix()))
        for path in (run.report_path, run.config_path)
    )
    who = text(run.submitter.lstrip("@")) + " (maintainer)" * (person(run.submitter) in maintainers)
    when = f"{run.report.generated_at[:10]}, leaktap {run.report.leaktap_version}"
    return f"{who}: [{run.report.verdict}]({report}), [configuration]({config}), {text(when)}"
