"""Causes and their findings, in the words that every format shares."""

from collections import Counter
from collections.abc import Iterator, Sequence

from leaktap.cli.causes.failures import Failed
from leaktap.cli.report.view import (
    Block,
    Bullets,
    Card,
    Command,
    Facts,
    Inline,
    Span,
    Table,
    Text,
    badge,
    code,
    dim,
    filled,
    more,
    tone_of,
)
from leaktap.spec.grouping import grouped
from leaktap.spec.hits import UNKNOWN_ENCODING, Tier
from leaktap.spec.reports.check import Cause, CheckReport, Finding
from leaktap.spec.reports.ci import GatedFinding
from leaktap.spec.text import EXIT_WORDS, capital, counted, listed
from leaktap.spec.verdict import DIRECT_EXITS, Aspect, Direction, ExitName

MOST_CAUSES = 40
_MOST_EXAMPLES = 2
_MOST_FIXES = 8
_MOST_FINDINGS = 6
_MOST_PLACES = 2

_SIDES = {
    Aspect.REQUEST: ("you sent", "the provider saw"),
    Aspect.REPLY: ("the model said", "the client saw"),
    Aspect.DELIVERY: ("expected", "the client saw"),
}


def extent(cause: Cause) -> str:
    return f"{cause.failed:,} of {counted(cause.tried, 'case')}"


def blocked_places(report: CheckReport) -> str:
    places = dict.fromkeys(one.phrase for one in sorted(report.blocks, key=lambda one: -one.blocked))
    return f"values in {listed(list(places), 6)}" if places else ""


def notes_of(report: CheckReport) -> list[str]:
    """For a format that has no place of its own for where a gateway blocks."""
    return [*report.notes, *([f"The gateway blocks {blocked_places(report)}."] if report.blocks else [])]


def describe(finding: Finding) -> str:
    """Where a value got out and in what form, or what is wrong with a reply."""
    if not finding.tier:
        return finding.detail
    parts = [finding.where or EXIT_WORDS.get(finding.exit, "") if finding.exit else ""]
    if finding.exit not in (ExitName.OUTPUT, ExitName.FILE):
        parts.append(f"{finding.channel} {(finding.path or '')[:200]}".strip())
    parts.append(finding.tier)
    if finding.tier is Tier.PARTIAL and finding.share is not None:
        parts.append(f"{'all' if finding.share >= 1 else f'{finding.share:.0%}'} of its random part")
    if finding.encoding == UNKNOWN_ENCODING:
        parts.append("shown by sending the request again with other values")
    elif finding.encoding not in (None, "plain"):
        parts.append(f"decoded by {finding.encoding}")
    return ", ".join(filter(None, parts))


def standing(finding: GatedFinding) -> str:
    """What the gate made of a finding."""
    if finding.accepted is not None:
        return "accepted"
    if not finding.fails_gate and finding.new is not False:
        return "below --fail-severity"
    return {True: "new", False: "known", None: "failing"}[finding.new]


def cause_cards(report: CheckReport, examples: Sequence[Failed] = ()) -> Iterator[Block]:
    """`examples` hold planted values, so only the terminal passes them."""
    findings = grouped(report.findings, lambda finding: finding.cause)
    in_full = _worth_an_example(report.causes) if examples else []
    for n, cause in enumerate(report.causes[:MOST_CAUSES]):
        evidence = list(_evidence(examples[n])) if examples else []
        confirmed = "confirmed" if cause.confirmed else "not confirmed"
        tags = ", ".join(filter(None, (cause.code, cause.cwe, confirmed)))
        where = [("where", _places(cause.places))]
        fix: list[tuple[str, Text]] = [("fix", [cause.fix or "none is known", dim(f" [{tags}]")])]
        sample = _varied(findings[n])
        details: list[Block] = [
            Facts([("kinds", ", ".join(cause.kinds))]),
            Bullets([*map(capital, cause.places)] if len(cause.places) > _MOST_PLACES else []),
            Table(["Case", "What happened"], [[code(one.case), describe(one)] for one in sample]),
            more(len(findings[n]), len(sample), "finding"),
        ]
        # The terminal has room for a few examples and fixes. The rest wait for --verbose.
        facts, rerun = [*evidence, *where, *fix], Command(cause.rerun)
        shown: list[Block]
        if n in in_full:
            shown = [Facts(facts), rerun]
        elif not examples:
            shown, details = [Facts(facts)], [*details, rerun]
        elif n < _MOST_FIXES:
            shown, details = [Facts(fix)], [Facts([*evidence, *where]), *details, rerun]
        else:
            shown, details = [], [Facts(facts), *details, rerun]
        title = _title(cause, findings[n])
        yield Card(title, filled(shown), filled(details), tone_of(cause.severity), n + 1)
    yield more(len(report.causes), MOST_CAUSES, "cause")


def _places(places: list[str]) -> str:
    rest = [f"and {len(places) - _MOST_PLACES} more"] if len(places) > _MOST_PLACES else []
    return "; ".join([*places[:_MOST_PLACES], *rest]) if len(places) > 1 else ""


def _title(cause: Cause, findings: list[Finding]) -> list[Inline]:
    title: list[Inline] = [badge(cause.severity.upper()), " "]
    title += [Span(capital(cause.summary), style="strong"), dim(f" ({extent(cause)})")]
    gated = dict.fromkeys((one.case, standing(one)) for one in findings if isinstance(one, GatedFinding))
    for word, count in Counter(word for _, word in gated).items():
        title += [" ", Span(f"{count:,} {word}", tone_of(word), "badge")]
    return title


def _worth_an_example(causes: list[Cause]) -> list[int]:
    """As many causes as fit a screen, starting with the worst at each exit."""
    repeats = [any(cause.exit is other.exit for other in causes[:n]) for n, cause in enumerate(causes)]
    return sorted(range(len(causes)), key=repeats.__getitem__)[:_MOST_EXAMPLES]


def _evidence(failed: Failed) -> Iterator[tuple[str, Text]]:
    finding, example = failed.finding, failed.example
    sent, seen = _SIDES[Aspect.REQUEST if finding.direction is Direction.REQUEST else failed.aspect]
    if example.before or example.after:
        yield sent, _highlighted(example.before, example.value)
        direct = finding.exit in (None, *DIRECT_EXITS)
        yield seen if direct else "what got out", _highlighted(example.after, example.value)
    if finding.tier:
        yield "found at", describe(finding)


def _highlighted(words: str, value: str) -> Text:
    if not value:
        return words or "(nothing)"
    before, found, after = words.partition(value)
    return [before, Span(found, "bad"), after] if words else "(nothing)"


def _varied(findings: list[Finding]) -> list[Finding]:
    """A few findings, taking one of each place and tier before any repeats."""
    distinct: dict[str, Finding] = {}
    for finding in findings:
        distinct.setdefault(describe(finding), finding)
    chosen = {id(one): one for one in (*distinct.values(), *findings[:_MOST_FINDINGS])}
    return list(chosen.values())[:_MOST_FINDINGS]
