"""Measures real gateways with leaktap and with pii-leak-benchmark, and prints the table of results.md.

PYTHONPATH=tests python -m gateways.table [NAME ...]
"""

import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click
from gateways import measure
from gateways.applications import APPLICATIONS
from gateways.known import KNOWN, disagreements
from gateways.launch import versions
from gateways.libraries import LIBRARIES
from gateways.products import CONFIGURATIONS

from leaktap.spec.errors import LeaktapError

_EXITS = {"provider": "Provider", "caller": "Caller", "host": "Hosts", "output": "Output", "file": "Files"}
_HEADINGS = ("Configuration", "Versions", "Duty", "pii-leak-benchmark", "leaktap", "Cases")
_VERDICT = re.compile(r"\b(?:CLEAN|LEAK|CHECK FAILED|NOT MEASURED)\b")
_WORDS = {"contained": "0", "nothing seen": "silent", "not watched": "–", "not measured": "?"}

Report = dict[str, Any]


def result_row(name: str, report: Report, out: Path) -> Sequence[object]:
    counts, exits = report["counts"], {row["exit"]: row for row in report["exits"]}
    alone = (LIBRARIES | APPLICATIONS).get(name)
    environments = [alone.environment] if alone else CONFIGURATIONS[name].environments
    peer = out / f"{name}.peer.txt"
    theirs = _VERDICT.search(peer.read_text(errors="replace")) if peer.exists() else None
    return (
        *(f"`{name}`", versions(environments), report["choices"]["duty"]),
        *(theirs[0] if theirs else "–", report["verdict"]),
        counts["total"] - counts["not_applicable"] - counts["not_measured"],
        *(exits[way]["leaks"] or _WORDS[exits[way]["state"]] for way in _EXITS),
        counts["broken"],
    )


def markdown(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (headings, ("---",) * len(headings), *rows)
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def _saved(out: Path, names: Iterable[str]) -> dict[str, Report]:
    paths = {name: out / f"{name}.json" for name in names}
    return {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}


def _attempt(what: str, step: Callable[..., None], *arguments: object) -> None:
    click.echo(f"Measuring {what}", err=True)
    try:
        step(*arguments)
    except (LeaktapError, subprocess.TimeoutExpired) as error:
        click.echo(f"{what}: {error}", err=True)


def _measure(names: Sequence[str], out: Path, jobs: int) -> None:
    rows = list(names)
    with ThreadPoolExecutor(jobs) as pool:
        # The slowest start first, so that no core waits for them at the end.
        rows.sort(key=lambda name: ("presidio" not in name, "litellm" not in name))
        runs = [pool.submit(_attempt, name, measure.check, name, out) for name in rows]
        for name in rows:
            if name in CONFIGURATIONS and not (out / f"{name}.peer.txt").exists():
                runs.append(pool.submit(_attempt, f"{name} with pii-leak-benchmark", measure.peer, name, out))
    for run in runs:
        run.result()


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(KNOWN)), metavar="[NAME]...")
@click.option(
    "--out",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=".cache/gateways",
    show_default=True,
    help="Where the reports are kept. pii-leak-benchmark's output, once there, is used again.",
)
@click.option("--jobs", type=click.IntRange(1), default=2, show_default=True, help="Rows at a time.")
@click.option("--saved", is_flag=True, help="Measure nothing, and print the reports that are kept.")
def main(names: tuple[str, ...], out: Path, jobs: int, saved: bool) -> None:
    """Measure the named rows, or all, and print every report that is kept.

    Exits 1 if leaktap disagrees with what is known of a named row, and 2 if one has no report.
    """
    out.mkdir(parents=True, exist_ok=True)
    names = names or tuple(KNOWN)
    if not saved:
        _measure(names, out, jobs)
    reports = _saved(out, KNOWN)
    rows = (result_row(name, report, out) for name, report in reports.items())
    click.echo(markdown((*_HEADINGS, *_EXITS.values(), "Broken"), rows))

    wrong = [f"{n}: {why}" for n in names if n in reports for why in disagreements(KNOWN[n], reports[n])]
    missing = [f"{name}: no report; its output is in {out}" for name in names if name not in reports]
    for line in (*wrong, *missing):
        click.echo(line, err=True)
    sys.exit(2 if missing else 1 if wrong else 0)


if __name__ == "__main__":
    main()
