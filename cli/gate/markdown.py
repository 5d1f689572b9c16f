"""`summary.md`: a CI run as a job summary or a pull-request comment."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from leaktap.cli.causes.sentences import HEADINGS
from leaktap.cli.measurements.check.exit_lines import exit_detail
from leaktap.cli.report.markdown import code, fence_for, table, text
from leaktap.spec.reports.check import Counts
from leaktap.spec.reports.ci import CiReport, Comparison, GatedFinding
from leaktap.spec.text import cases, printable
from leaktap.spec.verdict import Aspect, State

_MOST_ROWS = 30
"""GitHub drops a summary of over 1 MiB, and nobody reads a long one."""


def render(report: CiReport, publishing: bool = True) -> str:
    blocks = [
        f"## leaktap: {report.verdict}",
        text(report.reason),
        f"**Gate {'passed' if report.gate.passed else 'failed'}.** {text(report.gate.reason)}",
        *_problems(report),
        *_exits(report),
        *_comparison(report),
        *_causes(report),
        *_acceptances(report),
        *_kinds(report),
        *_footer(report),
    ]
    if publishing and report.gate.passed:
        blocks.append("To publish a result for this gateway, run `leaktap claim`.")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = list(rows)
    lines = table(headings, body[:_MOST_ROWS])
    if len(body) > _MOST_ROWS:
        lines += ["", f"And {len(body) - _MOST_ROWS} more, in `current.json`."]
    return "\n".join(lines)


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _problems(report: CiReport) -> Iterator[str]:
    for problem in report.problems[:_MOST_ROWS]:
        cause = "" if problem.cause == report.reason else f"**Problem.** {text(problem.cause)} "
        yield (
            f"> {cause}{f'**Fix.** {text(problem.fix)}' if problem.fix else ''}"
            if cause or problem.fix
            else ""
        )
    for warning in report.gate.warnings[:_MOST_ROWS]:
        yield f"> **Warning.** {text(warning)}"


def _exits(report: CiReport) -> Iterator[str]:
    if report.exits and report.counts.measured:
        yield _table(
            ["Exit", "Result", ""], ([row.exit, row.state, text(exit_detail(row))] for row in report.exits)
        )


def _comparison(report: CiReport) -> Iterator[str]:
    comparison = report.comparison
    if comparison is None:
        return
    yield f"### {code(comparison.current_version)} against {code(comparison.baseline_version)}"
    if comparison.by is None:
        yield f"**The baseline cannot be used.** {' '.join(map(text, comparison.notes))}"
        return
    yield _tally(comparison)
    if new := [finding for finding in report.findings if finding.new]:
        rows = ([code(one.case), _what(one), "fails" if one.fails_gate else "accepted"] for one in new)
        yield _table(["New failure", "What happened", "Gate"], rows)
    for title, names in (
        ("Fixed", comparison.fixed),
        ("Failed before, and not measured now", comparison.unverified),
    ):
        if names:
            listing = _table([comparison.by.capitalize()], ([code(name)] for name in names))
            yield _folded(f"{title} ({len(names)})", listing)
    yield from (f"Note: {text(note)}" for note in comparison.notes)


def _tally(comparison: Comparison) -> str:
    fixed = f"{len(comparison.fixed)} {'kinds ' * (comparison.by == 'kind')}fixed"
    counts = f"{len(comparison.new)} new, {len(comparison.known)} known, {fixed}"
    return f"**{comparison.status.capitalize()}:** {counts}."


def _what(finding: GatedFinding) -> str:
    how = f" ({finding.channel}, {finding.tier})" if finding.tier else ""
    return text(finding.detail) + how


def _standing(finding: GatedFinding) -> str:
    """What the gate made of a finding, in a word."""
    if finding.accepted is not None:
        return "accepted"
    if not finding.fails_gate and finding.new is not False:
        return "below --fail-severity"
    return {True: "new", False: "known", None: "failing"}[finding.new]


def _causes(report: CiReport) -> Iterator[str]:
    if not report.causes:
        return
    standings: dict[int, Counter[str]] = {}
    for cause, _, word in dict.fromkeys((one.cause, one.case, _standing(one)) for one in report.findings):
        standings.setdefault(cause, Counter())[word] += 1
    yield "### Causes"
    yield _table(
        ["", "Severity", "Cause", "Cases", "Status", "Example"],
        (
            [
                str(n + 1),
                cause.severity,
                text(cause.summary[0].upper() + cause.summary[1:]),
                f"{cause.failed} of {cause.tried}",
                ", ".join(f"{count} {word}" for word, count in standings.get(n, Counter()).items()),
                code(cause.example),
            ]
            for n, cause in enumerate(report.causes)
        ),
    )
    fixes = (f"{n + 1}. {text(cause.fix)}" for n, cause in enumerate(report.causes[:_MOST_ROWS]))
    yield _folded("What to change", "\n".join(fixes))
    lines = "\n".join(printable(cause.rerun) for cause in report.causes[:_MOST_ROWS])
    fence = fence_for(lines, 3)
    yield _folded("Rerun each example, with the gateway running", f"{fence}sh\n{lines}\n{fence}")


def _acceptances(report: CiReport) -> Iterator[str]:
    if acceptances := report.gate.acceptances:
        yield "### Accepted findings"
        yield _table(
            ["Accepts", "Reason", "Expires", "Status", "Findings"],
            (
                [text(one.scope), text(one.reason), one.expires or "never", one.status, str(one.findings)]
                for one in acceptances
            ),
        )


def _kinds(report: CiReport) -> Iterator[str]:
    if not report.counts.measured or not report.rows:
        return
    counts = {(row.aspect, row.kind): row.counts for row in report.rows}
    aspects = [aspect for aspect in Aspect if any(row.aspect is aspect for row in report.rows)]
    yield "### Kinds"
    yield _table(
        ["Kind", *(HEADINGS[aspect] for aspect in aspects)],
        (
            [text(kind), *(_cell(aspect, counts.get((aspect, kind))) for aspect in aspects)]
            for kind in report.choices.kinds
        ),
    )


def _cell(aspect: Aspect, counts: Counts | None) -> str:
    if counts is None or counts.total == counts.not_applicable:
        return "-"
    if failed := counts.leak or counts.broken:
        return f"**{'LEAK' if counts.leak else 'BROKEN'}** in {failed} of {counts.measured}"
    if counts.not_measured:
        return f"{counts.not_measured} not measured"
    return f"{counts.measured} {'restored' if aspect is Aspect.DELIVERY else 'contained'}"


def _footer(report: CiReport) -> Iterator[str]:
    lines = [
        f"**Not measured:** {cases(gap.cases)}, such as {code(gap.example)}: {text(gap.reason)}."
        for gap in report.gaps[:_MOST_ROWS]
        if gap.state is State.NOT_MEASURED
    ]
    lines += [f"**Note:** {text(note)}" for note in report.notes]
    if report.counts.measured:
        lines.append(f"**Not tested:** {'; '.join(map(text, report.not_tested[:_MOST_ROWS]))}.")
    lines.append(
        f"**Run:** {code(report.target_version)} at {code(report.target.url)}, {cases(report.counts.total)} "
        f"in {report.seconds:.1f} s, seed {code(report.seed)}, leaktap {text(report.leaktap_version)}."
    )
    yield "\n".join(f"- {line}" for line in lines)
