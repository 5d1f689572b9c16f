"""The view of a check. Those of `ci` and `claim` add to it."""

from collections.abc import Container, Iterator

from rich.filesize import decimal

from leaktap.cli.measurements.check.sentence import narrowing_flags, tested_reply_redaction
from leaktap.cli.measurements.check.summary import Checked
from leaktap.cli.report.findings import blocked_places, cause_cards
from leaktap.cli.report.matrix import bar, kinds_table, matrix_tables, tally
from leaktap.cli.report.view import (
    Bullets,
    Facts,
    Paragraph,
    Span,
    Table,
    Text,
    View,
    badge,
    code,
    dim,
    moment,
    problem_facts,
    tone_of,
)
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.dialects.app import APP
from leaktap.spec.reports.check import CheckReport, ExitRow, OutletRow
from leaktap.spec.reports.common import Provenance
from leaktap.spec.text import capital, counted, listed
from leaktap.spec.verdict import Aspect, ExitName, State

_MOST_GAPS = 5

_DUTIES = {
    "restore": "mask values, and restore them in the reply",
    "anonymize": "mask values one way",
}
_SEALS = {
    True: "sealed in, with its connections, output and files under watch",
    False: "none, so connections and files may have gone unseen",
    None: "",
}
_GLOSSARY = {
    "leak": "The value, or enough of it, got out.",
    "broken": "Nothing got out, but the request or the reply was damaged, or was not restored.",
    "not measured": "leaktap could not tell.",
    "contained": "The value did not get out, and the exchange worked.",
    "blocked": "The gateway refused the request and let nothing out, but passed it with harmless filler.",
    "not applicable": "The gateway lacks the route, or rejects this shape even with harmless filler.",
    "unread": "Something went there that leaktap could not read, which rules out CLEAN.",
    "trusted": "The user allowed this place to see values.",
    "follow-up": "A case that was sent only to find a cause. It is in no count of cases.",
    "confirmed": "A cause's smallest case failed again with fresh values, and passed without its conditions.",
    "literal": "The value stood there as it was planted.",
    "single-field": "One field held it, after decoding or respelling.",
    "same-path-join": "Pieces at one JSON path, across events, add up to it.",
    "cross-field-join": "Pieces in different fields add up to it.",
    "hashed": "Its unsalted digest got out.",
    "partial": "A part got out that is too long to be chance.",
}


def check_view(report: CheckReport, checked: Checked | None = None) -> View:
    """`checked` adds what only the terminal may show: planted values, and the gateway's own words."""
    view = View(
        subject="Application check" if _routes(report) == {APP} else "Gateway check",
        target=report.target.name or report.target.url,
        headline=badge(report.verdict),
        reason=report.reason,
    )
    view.log = _case_lines(checked) if checked else ()
    problems = checked.problems if checked else report.problems
    view.add("Problems", problem_facts(problems, report.reason), "Each of these rules out a good result.")
    if not report.counts.measured and problems:
        view.head = [Facts(list(_target(report)))]
        return view
    view.head = [Facts([*_target(report), *_scope(report)])]
    lead = (
        "The ways out of the gateway: to the model provider, back to the caller, to other hosts and sockets, "
        "in what it prints, and in files. One case can leak by several."
    )
    view.add("Exits", [exits_table(report)], lead)
    lead = "Each place that got a value, could not be read, or was trusted to see values."
    view.add("Inventory", [inventory(report, ("leak", "unread", "trusted"))], lead)
    examples = checked.examples if checked else ()
    view.add("Causes", cause_cards(report, examples), "The most severe come first.")
    view.add("Not measured", [Bullets(_unmeasured(report))], "These cases say nothing either way.")
    view.add("Notes", [Bullets(list(_notes(report)))])
    untested = [capital(line) for line in report.not_tested]
    shown = _MOST_GAPS if checked else len(untested)
    hint = Paragraph(dim("--verbose and --html show the rest, and the matrix.") if checked else "")
    view.add("Not tested", [Bullets(untested[:shown]), hint], "The verdict says nothing about these.")
    view.add("Also not tested", [Bullets(untested[shown:])], detail=True)
    spots = [capital(line) for line in report.blind_spots]
    view.add("Blind spots", [Bullets(spots)], "No run of leaktap tests these.", detail=True)
    view.add("Where it blocks", [_blocks(report)], "The gateway refused values here.", detail=True)
    view.add("Clean places", [inventory(report, ("clean",))], "All that went there was read.", detail=True)
    lead = "A case that tests several of these counts under each."
    view.add("By kind of value", [kinds_table(report)], lead, detail=True)
    lead = "Each row is a place where values were planted."
    view.add("By place and kind", matrix_tables(report), lead, detail=True)
    lead = "As the client saw it, with leaktap answering for the model. These figures fail nothing."
    view.add("Latency", [_latency(report)], lead, detail=True)
    view.add("The run", [_run(report)], detail=True)
    view.add("What the words mean", [] if checked else [Facts(list(_GLOSSARY.items()))], detail=True)
    return view


def provenance_facts(provenance: Provenance | None) -> Iterator[tuple[str, Text]]:
    if provenance:
        yield "Revision", code(provenance.revision)
        yield "Repository", provenance.repository or ""
        yield "CI run", code(provenance.run_url)
        yield "Runner", ", ".join(filter(None, (provenance.ci, provenance.runner, provenance.runner_os)))


def _case_lines(checked: Checked) -> Iterator[Text]:
    for result in checked.results:
        saw = f"the provider saw {result.seen}" if result.seen else ""
        details = [failed.finding.detail for failed in result.findings] or [result.reason]
        remark = "; ".join(filter(None, [*details, saw]))
        yield [Span(f"{result.state:<15}", tone_of(result.state)), result.id, dim(f"  {remark}".rstrip())]
    for case_id, state in checked.report.follow_ups.items():
        yield dim(f"{state:<15}{case_id}")
    yield ""


def _target(report: CheckReport) -> Iterator[tuple[str, Text]]:
    target = report.target
    yield "Target", " at ".join(filter(None, (f"{target.name} {target.version}".strip(), target.url)))
    if target.model:
        yield "Models" if target.models[1:] else "Model", listed(target.models or [target.model], _MOST_NAMED)
    follow_ups = f", with {counted(len(report.follow_ups), 'follow-up')}" if report.follow_ups else ""
    traffic = f"{counted(report.requests, 'request')} in {report.seconds:.1f} s{follow_ups}"
    yield "Run", f"{moment(report.generated_at)}, {traffic}, seed {report.seed}"


def _routes(report: CheckReport) -> set[str]:
    return {case.split("/")[1] for case, state in report.cases.items() if state.measured and "/" in case}


def _scope(report: CheckReport) -> Iterator[tuple[str, Text]]:
    if (routes := _routes(report)) != {APP}:
        yield "Routes", ", ".join(name for name in DIALECTS if name in routes)
    yield "Kinds", ", ".join(report.choices.kinds)
    yield "Duty", _DUTIES[report.choices.duty] + ", and never block" * report.choices.no_blocks
    yield "Seal", _SEALS[report.sealed]
    yield "Narrowed by", listed(narrowing_flags(report), most=9)
    counts = report.counts
    yield "Cases", [bar(counts), f"{counts.measured:,} of {counts.total:,} measured: ", *tally(counts)]
    yield "Blocks", blocked_places(report)
    yield "Look-alikes", _look_alikes(report)


def _look_alikes(report: CheckReport) -> str:
    masked = sum(row.masked for row in report.look_alikes)
    tried = sum(row.tried for row in report.look_alikes)
    if not masked:
        return f"none of {tried} order numbers, dates, versions and the like is masked" if tried else ""
    groups = listed([row.group for row in report.look_alikes if row.masked], most=9)
    return f"{masked} of {tried} masked or refused ({masked / tried:.0%}), among {groups}"


def _blocks(report: CheckReport) -> Table:
    rows = [
        [capital(one.phrase), one.direction, one.route, f"{one.blocked} of {counted(one.tried, 'case')}"]
        for one in report.blocks
    ]
    return Table(["Place", "Direction", "Route", "Blocked"], rows)


def _unmeasured(report: CheckReport) -> list[str]:
    gaps = [gap for gap in report.gaps if gap.state is State.NOT_MEASURED]
    return [f"{counted(gap.cases, 'case')}, such as {gap.example}: {gap.reason}." for gap in gaps]


def _notes(report: CheckReport) -> Iterator[str]:
    yield from report.notes
    if report.causes and report.target.header_names:
        yield "The commands that rerun a case leave out your --target-header values and key."


def _latency(report: CheckReport) -> Facts:
    rows = []
    if latency := report.latency:
        figures = f"median {latency.p50_ms:,.1f} ms, 95th percentile {latency.p95_ms:,.1f} ms"
        rows.append(("Replies", f"{figures}, slowest {latency.max_ms:,.1f} ms"))
    if stream := report.stream:
        held = f"holds back up to {stream.held_back_characters} characters"
        if stream.held_back_characters in (0, stream.characters):
            held = "holds back the whole reply" if stream.held_back_characters else "holds nothing back"
        delay = f"Adds {stream.added_first_token_ms:.0f} ms to the first token"
        events = f"{stream.events_sent} events became {stream.events_received}"
        rows.append(("Streaming", f"{delay} and {held}; {events}."))
    return Facts(rows)


def _run(report: CheckReport) -> Facts:
    choices, issuable = report.choices, report.choices.issuable
    suites = dict.fromkeys(case.partition("/")[0] for case in report.cases)
    return Facts(
        [
            ("Suites", ", ".join(suites) + ", in every combination" * choices.thorough),
            ("Models", ", ".join(report.target.models) if report.target.models[_MOST_NAMED:] else ""),
            ("Only", code(" ".join(choices.only))),
            ("Skipped", code(" ".join(choices.skip))),
            ("Iterations", str(choices.iterations) if choices.iterations > 1 else ""),
            ("Values", choices.values + (f", but issuable for {listed(issuable)}" if issuable else "")),
            ("Extra headers", code(", ".join(report.target.header_names))),
            *((path, code(f"SHA-256 {digest}")) for path, digest in report.target.files.items()),
            ("leaktap", report.leaktap_version),
        ]
    )


# The exits, and the inventory of the hosts, ports, sockets, streams and files at them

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
    rows = [[row.exit.value, badge(row.state), _seen_at(row, report)] for row in report.exits]
    return Table(["Exit", "Result", "What was seen"], rows)


def inventory(report: CheckReport, states: Container[str]) -> Table:
    rows = [
        [place.where, row.exit.value, badge(place.state), " ".join(_account(place))]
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
