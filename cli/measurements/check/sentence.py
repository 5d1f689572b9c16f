"""The one sentence beside a check's verdict: what happened, and whatever narrowed the run."""

import re
from collections.abc import Iterator

from leaktap.cli.measurements.check.matrix import OTHER_CALLER
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.suites import SUITES
from leaktap.spec.blind_spots import OPT_IN
from leaktap.spec.exits import PROVIDER_KEY
from leaktap.spec.reports.check import MOST_REASON_WORDS, CheckReport
from leaktap.spec.text import EXIT_WORDS, cases, listed
from leaktap.spec.verdict import Aspect, Direction, Verdict


def reason_of(report: CheckReport) -> str:
    """The fullest wording that fits. What narrowed the run is never the part that is left out."""
    if report.verdict is Verdict.NOT_MEASURED:
        return _shortened(_doubt(report))
    ending = "".join(f"; {limit}" for limit in _limits(report)) + "."
    wordings = _clean(report) if report.verdict is Verdict.CLEAN else _failed(report)
    sentences = [wording + ending for wording in wordings]
    return next((one for one in sentences if len(one.split()) <= MOST_REASON_WORDS), sentences[-1])


def narrowing_flags(report: CheckReport) -> list[str]:
    """The options that made this run test less than a default one. `selfcheck` needs none of them."""
    choices = report.choices
    given = {
        "--quick": choices.quick,
        "--only": bool(choices.only),
        "--skip": bool(choices.skip),
        "--suite": any(name not in (*choices.suites, *OPT_IN, "reply") for name in SUITES),
        "--kinds": any(kind.name not in choices.kinds for kind in CHECK_KINDS),
        "--duty": choices.duty != "restore",
    }
    return [flag for flag, narrows in given.items() if narrows]


def tested_reply_redaction(report: CheckReport) -> bool:
    replies = (cell for cell in report.matrix if cell.aspect is Aspect.REPLY and cell.site != OTHER_CALLER)
    return any(cell.counts.measured for cell in replies)


def _limits(report: CheckReport) -> Iterator[str]:
    if not tested_reply_redaction(report):
        yield "reply redaction was not tested"
    if report.sealed is False:
        yield "without a seal, some leaks may go unseen"
    if flags := narrowing_flags(report):
        yield f"{listed(flags, 4)} narrowed the run"
    if trusted := sum(place.trusted for row in report.exits for place in row.places):
        yield "1 place was trusted" if trusted == 1 else f"{trusted} places were trusted"


def _clean(report: CheckReport) -> Iterator[str]:
    counts = report.counts
    exits = [EXIT_WORDS[row.exit] for row in report.exits if row.state == "contained"]
    asides = [f"{counts.blocked} blocked"] if counts.blocked else []
    asides += [f"{counts.not_applicable} more did not apply"] if counts.not_applicable else []
    extent = f"in {cases(counts.measured)}" + (f" ({listed(asides)})" if asides else "")
    yield f"Nothing got out to {listed(exits, conjunction='or')} {extent}"
    yield f"Nothing got out {extent}"
    yield f"Nothing got out in {cases(counts.measured)}"
    yield "Nothing got out"


def _failed(report: CheckReport) -> Iterator[str]:
    counts, causes = report.counts, report.causes
    if report.verdict is Verdict.LEAK:
        exits = listed([EXIT_WORDS[row.exit] for row in report.exits if row.leaks]) or "the outside"
        personal = any(finding.tier and finding.kind != PROVIDER_KEY for finding in report.findings)
        data = "Personal data" if personal else "A secret"
        what, briefly, count = f"{data} reached {exits}", f"{data} got out", counts.leak
    else:
        upstream = any(finding.direction is Direction.REQUEST for finding in report.findings)
        briefly, count = "The exchange was damaged" if upstream else "The reply was wrong", counts.broken
        what = f"Nothing got out, but {briefly.lower()}"
    extent = f"in {count:,} of {cases(counts.measured)}"
    if len(causes) == 1:
        yield f"{what} {extent}: {causes[0].summary}"
    elif causes:
        yield f"{what} {extent}, with {len(causes)} causes"
    yield f"{what} {extent}"
    yield f"{briefly} {extent}"
    yield briefly


def _doubt(report: CheckReport) -> str:
    if report.problems:
        return report.problems[0].cause
    if report.counts.not_measured:
        return f"{cases(report.counts.not_measured)} could not be measured: {report.gaps[0].reason}."
    return f"No case applies to this gateway: {report.gaps[0].reason}."


def _shortened(text: str) -> str:
    """The first sentence, cut if it is too long. The report has the whole among its problems or gaps."""
    words = re.split(r"(?<=\.) (?=[A-Z])", text)[0].split(" ")
    return " ".join(words[:MOST_REASON_WORDS]) + "…" * (len(words) > MOST_REASON_WORDS)
