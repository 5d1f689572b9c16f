"""The files that `split` writes in `--out`, one or two for each row."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from leaktap.cli.measurements.split.profile import Scored
from leaktap.spec import files
from leaktap.spec.errors import LeaktapError

_LABEL = re.compile(r"\w[\w .+@=-]*")
_LONGEST_LABEL = 200
"""In bytes. With its suffix it must fit in a file's name."""


def _paths(out: Path, name: str) -> tuple[Path, Path]:
    return out / f"{name}.json", out / f"{name}.partial-emission.json"


def check_label(name: str) -> None:
    """A label becomes a file's name, so it must not lead out of the folder."""
    if not _LABEL.fullmatch(name) or len(name.encode()) > _LONGEST_LABEL:
        raise LeaktapError(
            f"The label {name[:60]!r} cannot be the name of a file.",
            "Give --only a short name of letters, digits, dots and dashes, such as my-gateway.",
        )


def prepare(out: Path, names: Sequence[str], others: Iterable[Path]) -> None:
    """Make the folder, and refuse now what could not be written later. `others` are also written."""
    paths = [path for name in names for path in _paths(out, name)]
    taken = {path.resolve() for path in paths}
    if clash := next((path for path in others if path.resolve() in taken), None):
        raise LeaktapError(
            f"{clash} is where a row's own report goes.", "Choose another name for one of them."
        )
    files.make_folder(out)
    for path in paths:
        files.ensure_writable(path)


def write(out: Path | None, scored: Scored) -> None:
    """Validate a row's reports, note that in the row, and write them if there is a folder."""
    row = scored.profile.row
    row.schema_valid = True  # or else nothing is written
    row.report = f"{row.policy}.json" if out else None
    for path, report in zip(_paths(out or Path(), row.policy), (scored.profile, scored.partial), strict=True):
        if report is not None:
            data = files.to_json(report)
            if out:
                files.write_bytes(path, data)
