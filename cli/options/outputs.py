"""Making sure, before a run, that its reports can be written."""

from collections.abc import Mapping
from typing import Any

from leaktap.spec import files
from leaktap.spec.errors import LeaktapError
from leaktap.spec.reports.common import timestamp


def prepare(options: Mapping[str, Any]) -> None:
    """Refuse, before anything is sent, what would lose a report after the run."""
    timestamp(0)
    for flag in ("--json-out", "--html", "--save-flows", "--output"):
        path = options.get(flag.removeprefix("--").replace("-", "_"))
        if not path or (flag, str(path)) == ("--output", "-"):
            continue
        if str(path) == "-":
            raise LeaktapError(f"{flag} takes the name of a file, not -.", "Give one, or /dev/stdout.")
        files.ensure_writable(path)
