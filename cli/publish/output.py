"""Writing what is to be published."""

from collections.abc import Iterable
from pathlib import Path

import click

from leaktap.spec.errors import LeaktapError
from leaktap.spec.files import same_file, write_text
from leaktap.spec.text import printable


def emit(text: str, out: Path, sources: Iterable[Path]) -> None:
    """Write to a file, but never over one of `sources`. `-` is standard output."""
    if str(out) == "-":
        click.echo(text, nl=False)
        return
    if any(same_file(out, source) for source in sources):
        raise LeaktapError(f"--out would replace {out}, which is an input.", "Choose another path.")
    write_text(out, text)
    click.echo(printable(f"Wrote {out}"))
