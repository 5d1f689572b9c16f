"""The commands that read reports: `validate`, `results`, `badge` and `cite`."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import click

from leaktap.cli.commands.declared import PATH, command_with
from leaktap.cli.measurements.claim.options import DEFAULT_REPORT
from leaktap.cli.options.option import Options, Section, changed
from leaktap.cli.options.outputs import STANDARD_OUTPUT, refuse_overwriting
from leaktap.cli.options.values import OUTPUT_FILE, Choice, Text
from leaktap.cli.publish.gist import gist
from leaktap.cli.publish.reading import InvalidReportError, read_report
from leaktap.cli.publish.results import read_maintainers, read_submissions, results_page, source_files
from leaktap.cli.report.markdown import table, text
from leaktap.spec.errors import LeaktapError
from leaktap.spec.files import write_text
from leaktap.spec.text import printable

_OUTPUT = Section("Output")
_REPORT = click.Argument(["report"], default=DEFAULT_REPORT, required=False, type=PATH)
_MOST_SHOWN = 20
_CAVEAT = "Self-reported by whoever made the run. It says how to repeat the run, and attests nothing."


@command_with(Options, click.Argument(["files"], metavar="FILE...", nargs=-1, required=True, type=PATH))
def validate(_options: Options, files: Iterable[Path]) -> int:
    """Check reports against their schemas, and their conclusions against their own evidence.

    This finds a report that contradicts itself. It cannot tell that a run took place.

    \b
    Exit codes: 0 all valid; 1 one is invalid; 2 one cannot be read.
    """
    return max([_validate(path) for path in files])


def _validate(path: Path) -> int:
    try:
        code, lines = 0, [f"{path}: valid {read_report(path).schema}"]
    except InvalidReportError as invalid:
        code, lines = 1, [f"{path}: INVALID", *(f"  {error}" for error in invalid.errors[:_MOST_SHOWN])]
        lines += ["  and more"] if len(invalid.errors) > _MOST_SHOWN else []
    except LeaktapError as error:
        code, lines = 2, [f"Error: {error.cause}", error.fix]
    click.echo("\n".join(map(printable, lines)), err=code == 2)
    return code


@dataclass(frozen=True, kw_only=True)
class ResultsOptions(Options):
    out: Path = _OUTPUT.option(STANDARD_OUTPUT, OUTPUT_FILE, "Where to write it; - is standard output.")


_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@command_with(ResultsOptions, click.Argument(["folder"], metavar="DIR", type=_FOLDER))
def results(options: ResultsOptions, folder: Path) -> int:
    """Build the Markdown table of results from the submissions in DIR.

    \b
    DIR/maintainers.txt       one handle a line; their runs replicate nothing
    DIR/NAME/report.json      from claim, check or ci
    DIR/NAME/config.*         the gateway's configuration, or a folder config/
    DIR/NAME/submission.toml  submitter, gateway, version and configuration

    Any bad submission is named, and then there is no table: exit code 2.
    """
    submissions, bad = read_submissions(folder)
    for path, error in bad.items():
        click.echo(printable(f"{path}: {error}"), err=True)
    if bad:
        raise LeaktapError(
            f"{len(bad)} of {len(bad) + len(submissions)} submissions cannot be used.",
            "Correct or remove them. A table that left them out might hide a dispute.",
        )
    if not submissions:
        raise LeaktapError(f"{folder} holds no submission.", "`leaktap results --help` gives the layout.")
    refuse_overwriting(options, list(source_files(folder, submissions)))
    return _write(results_page(submissions, read_maintainers(folder), base=options.out.parent), options.out)


@dataclass(frozen=True, kw_only=True)
class BadgeOptions(Options):
    out: Path = changed(ResultsOptions, "out", default=Path("pii-leak-badge.json"))
    style: str = _OUTPUT.option(
        "result", Choice("result", "neutral"), "neutral says only that a run was made."
    )
    label: str = _OUTPUT.option("PII leak check", Text(), "The left half.")


@command_with(BadgeOptions, _REPORT)
def badge(options: BadgeOptions, report: Path) -> int:
    """Write Shields endpoint JSON for a valid REPORT, by default that of `claim`.

    The badge is green only for a pass or a CLEAN verdict.
    """
    message, colour, _ = gist(read_report(report))
    if options.style == "neutral":
        message, colour = "benchmarked", "blue"
    # Shields refuses an endpoint that has any key of ours.
    endpoint = {"schemaVersion": 1, "label": options.label, "message": message, "color": colour}
    return _write(json.dumps(endpoint, indent=2) + "\n", options.out)


def _write(content: str, out: Path) -> int:
    if out == STANDARD_OUTPUT:
        click.echo(content, nl=False)
    else:
        write_text(out, content)
        click.echo(printable(f"Wrote {out}"))
    return 0


@dataclass(frozen=True, kw_only=True)
class CiteOptions(Options):
    style: str = _OUTPUT.option("markdown", Choice("markdown", "text"), "How to lay it out.")


@command_with(CiteOptions, _REPORT)
def cite(options: CiteOptions, report: Path) -> int:
    """Print a citation block for a valid REPORT, by default that of `claim`."""
    facts = {name: value for name, value in gist(read_report(report)).facts.items() if value}
    if options.style == "markdown":
        rows = [(text(name), text(value)) for name, value in facts.items()]
        lines = ["<!-- leaktap citation -->", "", *table(("Field", "Value"), rows), "", f"_{_CAVEAT}_"]
    else:
        width = max(map(len, facts)) + 2
        lines = [*(printable(f"{name + ':':<{width}}{value}") for name, value in facts.items()), "", _CAVEAT]
    click.echo("\n".join(lines))
    return 0
