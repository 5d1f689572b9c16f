"""`leaktap validate`."""

from pathlib import Path

import click

from leaktap.cli.publish.reading import InvalidReportError, read_report
from leaktap.spec.errors import LeaktapError
from leaktap.spec.text import printable

_MOST_SHOWN = 20


@click.command("validate")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path)
)
def command(files: tuple[Path, ...]) -> int:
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
