"""Reads a folder of submitted runs, and makes the results table. `runbooks/submit.md` gives the layout.

The table has one row for each gateway, version, configuration and scope.
"""

import os
import re
import tomllib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from leaktap.cli.measurements.claim.options import UNNAMED, UNVERSIONED
from leaktap.cli.publish.gist import leaked, scope
from leaktap.cli.publish.reading import read_report
from leaktap.cli.report.markdown import table, text
from leaktap.spec.errors import LeaktapError, did_you_mean, why_failed
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.reports.claim import ClaimReport
from leaktap.spec.textfile import read_text
from leaktap.spec.verdict import Verdict

_KEYS = ("submitter", "gateway", "version", "configuration")
_LAYOUT = "A submission is a folder with report.json, submission.toml and the gateway's config.* or config/."


@dataclass(frozen=True, kw_only=True)
class Submission:
    """`configuration` is the name that those who ran the same settings give them."""

    submitter: str
    gateway: str
    version: str
    configuration: str
    report: CheckReport
    report_path: Path
    config_path: Path


def folded(name: str) -> str:
    """A name without what a reader would not notice: case, width, spacing and invisible characters."""
    visible = "".join(char for char in name if unicodedata.category(char) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", visible).casefold().split())


def version_of(name: str) -> str:
    return folded(name).removeprefix("v")


def person(handle: str) -> str:
    return folded(handle).lstrip("@ ")


def read_maintainers(folder: Path) -> set[str]:
    path = _entries(folder).get("maintainers.txt")
    text = re.sub("#.*", "", read_text(path, 1)) if path else ""
    return {person(name.strip(" \"'*-")) for name in re.split("[,;\t\n]", text)} - {""}


def read_submissions(folder: Path) -> tuple[list[Submission], dict[Path, LeaktapError]]:
    """The good submissions, and what is wrong with each of the others."""
    good: dict[object, Submission] = {}
    bad: dict[Path, LeaktapError] = {}
    for name, path in _entries(folder).items():
        try:
            if path.is_dir():
                _add(good, _read(path))
            elif name.endswith(".json"):
                raise LeaktapError("This file is in no submission's folder.", _LAYOUT)
        except LeaktapError as error:
            bad[path] = error
    return list(good.values()), bad


def _add(submissions: dict[object, Submission], new: Submission) -> None:
    """One run handed in under three names would count as replicated."""
    report = new.report
    run = (report.seed, report.generated_at, report.seconds, report.requests, repr(report.latency))
    if (first := submissions.setdefault(run, new)) is not new:
        raise LeaktapError(f"Its report is the same run as {first.report_path}.", "Submit a run of your own.")


def _entries(folder: Path) -> dict[str, Path]:
    """What is in a folder and not hidden, by its name in lower case."""
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise LeaktapError(f"Cannot list {folder}: {why_failed(error)}.", "Give a folder.") from None
    entries: dict[str, Path] = {}
    for path in paths:
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            raise LeaktapError(f"{path} is a link or a device.", "Put the file itself there.")
        if (other := entries.setdefault(path.name.casefold(), path)) != path:
            raise LeaktapError(f"{other} and {path.name} differ only in case.", "Rename or remove one.")
    return entries


def _read(folder: Path) -> Submission:
    entries = _entries(folder)
    configs = [path for name, path in entries.items() if name.partition(".")[0] == "config"]
    missing = [name for name in ("report.json", "submission.toml") if name not in entries]
    if missing or not configs:
        raise LeaktapError(f"It has no {(missing or ['configuration'])[0]}.", _LAYOUT)
    if not any(_entries(path) if path.is_dir() else path.stat().st_size for path in configs):
        raise LeaktapError(
            f"{configs[0].name} is empty.", "For a gateway on its defaults, say so in the file."
        )
    report = read_report(entries["report.json"])
    if not isinstance(report, CheckReport):
        raise LeaktapError(
            f"Its report is a {report.schema}.", "The table takes those of claim, check and ci."
        )
    return Submission(
        **_names(_metadata(entries["submission.toml"]), report),
        report=report,
        report_path=entries["report.json"],
        config_path=configs[0] if len(configs) == 1 else folder,
    )


def _metadata(path: Path) -> dict[str, str]:
    try:
        pairs = tomllib.loads(read_text(path, 1)).items()
    except (ValueError, RecursionError) as error:
        raise LeaktapError(
            f"{path.name} is not TOML: {error}.", 'Write lines such as key = "text".'
        ) from None
    metadata: dict[str, str] = {}
    for written, value in pairs:
        key = folded(written)
        if key not in _KEYS:
            fix = did_you_mean(key, _KEYS) or f"The keys are {', '.join(_KEYS)}."
            raise LeaktapError(f"{path.name} has the unknown key {written!r}.", fix)
        if key in metadata:
            raise LeaktapError(f"{path.name} gives {key} twice.", "Remove one.")
        if not isinstance(value, str):
            # As a number, version 1.10 would be 1.1.
            raise LeaktapError(f"In {path.name}, {key} is not text.", "Put it in double quotes.")
        metadata[key] = value.strip()
    return metadata


def source_files(folder: Path, submissions: Iterable[Submission]) -> list[Path]:
    """Every file that the table is made from."""
    paths = [_entries(folder).get("maintainers.txt")]
    for run in submissions:
        paths += [run.report_path, run.config_path, _entries(run.report_path.parent).get("submission.toml")]
        paths += run.config_path.rglob("*") if run.config_path.is_dir() else []
    return [path for path in paths if path]


def _names(metadata: dict[str, str], report: CheckReport) -> dict[str, str]:
    """A claim's report may name the gateway itself, and then the metadata must not say otherwise."""
    if isinstance(report, ClaimReport):
        recorded = {"gateway": report.implementation.name, "version": report.implementation.version}
        for key, value in recorded.items():
            fold = version_of if key == "version" else folded
            if value not in (UNNAMED, UNVERSIONED) and fold(metadata.setdefault(key, value)) != fold(value):
                raise LeaktapError(
                    f"Its {key} is {metadata[key]!r}, but the report's is {value!r}.", f"Leave {key} out."
                )
    for key in _KEYS:
        if not person(metadata.get(key, "")):
            raise LeaktapError(f"submission.toml gives no {key}.", f'Add the line {key} = "…".')
    return metadata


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
