"""`leaktap accept`."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import click

from leaktap.cli.gate.narrowest import entry_text, narrowest
from leaktap.cli.options.file import MOST_MEGABYTES, parse
from leaktap.cli.options.groups import FILE_NAME
from leaktap.cli.options.writing import comment
from leaktap.cli.publish.reading import read_report
from leaktap.spec.errors import LeaktapError
from leaktap.spec.files import write_text
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.text import listed, printable
from leaktap.spec.textfile import read_text
from leaktap.spec.verdict import Aspect, State

_LONGEST_REASON = 1000


@click.command("accept")
@click.argument("report_file", metavar="REPORT", type=click.Path(readable=False, path_type=Path))
@click.option(
    "--cause",
    "numbers",
    type=click.IntRange(1),
    metavar="N",
    multiple=True,
    required=True,
    help="The cause's number in the report. Repeatable.",
)
@click.option("--reason", metavar="TEXT", required=True, help="Why the project can live with it.")
@click.option(
    "--expires", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="Its last day, such as 2030-01-31."
)
@click.option(
    "--config",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    envvar="LEAKTAP_CONFIG",
    default=FILE_NAME,
    show_default=True,
    help="The file to add to. It is made if it does not exist.",
)
def accept(
    report_file: Path, numbers: tuple[int, ...], reason: str, expires: datetime | None, config: Path
) -> int:
    """Let a known cause pass the gate, by adding the narrowest [[accept]] entry that covers it.

    REPORT is what `check --json-out` wrote, or the folder or the current.json of `ci`. The verdict stays
    as it is, and the same fault in another kind, place or destination, or at a stronger tier, still fails.
    """
    today, reason = datetime.now(UTC).date(), " ".join(reason.split())
    if not 0 < len(reason) <= _LONGEST_REASON:
        raise LeaktapError(f"--reason must have 1 to {_LONGEST_REASON} characters.", "Say why, in a line.")
    if expires and expires.date() < today:
        raise LeaktapError(f"--expires {expires.date()} is in the past.", "Give a later day.")
    report = _report(report_file, numbers)
    text = read_text(config, MOST_MEGABYTES) if os.path.lexists(config) else ""
    live = [entry for entry in parse(text, config).acceptances if not entry.expired(today)]
    findings = [*report.findings, *(report.also_broken or ())]

    blocks: list[str] = []
    said = []
    for number in dict.fromkeys(numbers):
        before = len(blocks)
        for entry in narrowest(report, number - 1, reason):
            if all(any(old.covers(one) for old in live) for one in filter(entry.covers, findings)):
                continue
            cause = report.causes[number - 1]
            about = cause.summary
            if State.LEAK not in entry.states and cause.aspect is not Aspect.DELIVERY:
                about = f"Replies are also wrong where this leaks: {about}"
            entry = replace(entry, expires=expires.date() if expires else None)
            blocks.append(f"{comment(about[0].upper() + about[1:] + '.')}\n{entry_text(entry)}\n")
            live.append(entry)
        if len(blocks) == before:
            said.append(f"Cause {number} is accepted already.")
    if blocks:
        _append(config, text, "\n".join(blocks))
        said += [f"Added to {config}:", "", *"\n".join(blocks).split("\n")]
    left = {one.cause + 1 for one in report.findings if not any(entry.covers(one) for entry in live)}
    still = listed([str(number) for number in sorted(left)], most=30)
    said.append(
        f"Not accepted: cause{'s' * (len(left) > 1)} {still}." if left else "Every cause is accepted."
    )
    if report.problems or report.counts.not_measured:
        said.append("That run was incomplete, which no acceptance excuses.")
    click.echo("\n".join(map(printable, said)))
    return 0


def _report(path: Path, numbers: tuple[int, ...]) -> CheckReport:
    report = read_report(path / "current.json" if path.is_dir() else path)
    if not isinstance(report, CheckReport):
        raise LeaktapError(f"{path} has no causes to accept.", "Give a report of check, selfcheck or ci.")
    if (count := len(report.causes)) < max(numbers):
        has = f"Its last is number {count}." if count else f"It has none: its verdict is {report.verdict}."
        raise LeaktapError(f"{path} has no cause {max(numbers)}.", has)
    return report


def _append(path: Path, text: str, entries: str) -> None:
    """The file changes only if it will still load. It keeps its comments, line ends and permissions."""
    whole = "\n\n".join(filter(None, (text.rstrip("\n"), entries)))
    try:
        parse(whole, path)
    except LeaktapError as error:
        raise LeaktapError(
            f"The entry does not fit, so nothing was changed. {error.cause}",
            error.fix or "Start each acceptance with the line [[accept]].",
        ) from None
    mode = path.stat().st_mode if path.exists() else None
    write_text(path, whole.replace("\n", "\r\n") if mode and b"\r" in path.read_bytes() else whole)
    if mode:
        path.chmod(mode)
