"""The lines that open a check's report: one for each exit."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.filesize import decimal
from rich.text import Text

from leaktap.cli.report.console import labelled
from leaktap.spec.reports.check import ExitRow, OutletRow
from leaktap.spec.reports.common import TargetInfo
from leaktap.spec.text import cases, listed, printable
from leaktap.spec.verdict import ExitName

_STYLES = {"leak": "bold red", "contained": "green", "not watched": "dim"}
_FLAGS = {
    ExitName.HOST: "--intercept",
    ExitName.OUTPUT: "--watch-output or --watch-command",
    ExitName.FILE: "--watch PATH",
}
_FOR_FUNCTIONS = {ExitName.HOST: "not possible for a function", ExitName.OUTPUT: "add --watch-command"}
_MOST_HOSTS, _MOST_FILES = 12, 4


def exit_lines(rows: Sequence[ExitRow], target: TargetInfo) -> RenderableType:
    return labelled(*((row.exit.value, _line(row, target)) for row in rows), indent=1, style="bold")


def _line(row: ExitRow, target: TargetInfo) -> Text:
    state = "LEAK" if row.leaks else row.state
    return Text.assemble(
        (f"{state:<14}", _STYLES.get(row.state, "yellow")), (printable(exit_detail(row, target)), "dim")
    )


def exit_detail(row: ExitRow, target: TargetInfo | None = None) -> str:
    """What reached an exit, or how to watch it."""
    if not row.watched:
        advice = f"add {_FLAGS[row.exit]}"
        return _FOR_FUNCTIONS.get(row.exit, advice) if target and "://" not in target.url else advice
    most = _MOST_FILES if row.exit is ExitName.FILE else _MOST_HOSTS
    places = listed([_outlet(place) for place in row.places], most)
    return ": ".join(filter(None, (f"in {cases(row.leaks)}" * bool(row.leaks), places)))


def _outlet(place: OutletRow) -> str:
    amount = (
        f"{place.requests} request{'s' * (place.requests > 1)}" if place.requests else decimal(place.bytes)
    )
    remark = ", trusted" if place.trusted else f", leaks in {place.leaks}" if place.leaks else ""
    return f"{place.where} ({amount}{remark})"
