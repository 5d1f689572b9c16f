"""The exits of a check, and the inventory of the hosts, ports, sockets, streams and files at them."""

from collections.abc import Container, Iterator

from rich.filesize import decimal

from leaktap.cli.measurements.check.sentence import tested_reply_redaction
from leaktap.cli.report.view import Row, Table, Text, badge, dim
from leaktap.spec.reports.check import CheckReport, ExitRow, OutletRow
from leaktap.spec.text import capital, counted, listed
from leaktap.spec.verdict import Aspect, ExitName

_MOST_NAMED = 5

_TESTED_BY = {ExitName.PROVIDER: Aspect.REQUEST, ExitName.CALLER: Aspect.REPLY}
_HOW_TO_WATCH = {
    ExitName.HOST: "use --start-command, or add --intercept",
    ExitName.OUTPUT: "use --start-command, or add --watch-command",
    ExitName.FILE: "use --start-command, or add --watch PATH",
}
_FOR_FUNCTIONS = {
    ExitName.HOST: "run it with --target-python",
    ExitName.OUTPUT: "run it with --target-python",
    ExitName.FILE: "run it with --target-python, or add --watch PATH",
}


def exits_table(report: CheckReport) -> Table:
    rows = [Row([row.exit.value, badge(row.state), _seen_at(row, report)]) for row in report.exits]
    return Table(["Exit", "Result", "What was seen"], rows)


def inventory(report: CheckReport, states: Container[str]) -> Table:
    rows = [
        Row([place.where, row.exit.value, badge(place.state), " ".join(_account(place))])
        for row in report.exits
        for place in row.places
        if place.state in states
    ]
    return Table(["Place", "Exit", "Result", "What went there"], rows)


def _seen_at(row: ExitRow, report: CheckReport) -> Text:
    if not row.watched:
        return dim((_HOW_TO_WATCH if "://" in report.target.url else _FOR_FUNCTIONS)[row.exit])
    leaking = listed([place.where for place in row.places if place.leaks], _MOST_NAMED)
    parts = [f"leaks in {counted(row.leaks, 'case')}{f': {leaking}' if leaking else ''}"] if row.leaks else []
    if row.state == "contained" and row.exit in _TESTED_BY:
        count = sum(one.counts.measured for one in report.rows if one.aspect is _TESTED_BY[row.exit])
        parts += [f"no value that it should not see, in {counted(count, 'case')}"] if count else []
    for state in ("unread", "trusted", "clean"):
        if names := [place.where for place in row.places if place.state == state]:
            parts.append(f"{state}: {listed(names, _MOST_NAMED)}")
    if row.exit is ExitName.CALLER and not tested_reply_redaction(report):
        parts.append("reply redaction was not tested")
    if report.sealed and row.exit in _HOW_TO_WATCH and not parts:
        parts.append("nothing went there")
    return "; ".join(parts)


def _account(place: OutletRow) -> Iterator[str]:
    figures = [
        (place.requests, counted(place.requests, "request")),
        (place.bytes, decimal(place.bytes)),
        (place.leaks, f"leaks in {counted(place.leaks, 'case')}"),
        (place.values, counted(place.values, "planted value")),
    ]
    if said := ", ".join(words for count, words in figures if count):
        yield f"{capital(said)}."
    if place.unread:
        yield f"{capital(place.unread)}."
    if place.advice:
        yield place.advice
