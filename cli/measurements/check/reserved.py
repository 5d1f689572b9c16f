"""Finding the kinds whose reserved values a gateway lets pass on purpose, while it catches issuable ones.

Real detectors skip SSNs that are never issued, say. Such a gateway leaks nobody's number, so the check
goes on with issuable values of that kind. A gateway that masks the first few planned cases is sent nothing
more than it would be anyway.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from leaktap.addon.scan import Scanner
from leaktap.cli.engine.session import Session
from leaktap.cli.exits.leftovers import in_passages
from leaktap.cli.judge.calls import reading_of, upstream_strings
from leaktap.cli.judge.facts import facts_of
from leaktap.fixtures.kinds import Kind
from leaktap.fixtures.kinds.base import Format
from leaktap.fixtures.mint import Mint
from leaktap.fixtures.suites import Plan
from leaktap.spec.case import Case
from leaktap.spec.observation import Message, Observation
from leaktap.spec.reports.check import Row
from leaktap.spec.text import listed
from leaktap.spec.verdict import Aspect

_SAMPLES = 6
"""A detector may skip only some reserved values, such as those at one of the example domains."""

_ENOUGH_PAIRS, _MOST_PAIRS = 3, 12
"""A pair is one case with an issuable value and with a reserved one. In enough, only the latter gets out."""

_FIRST_ITERATION = 2_000_000
_NEARLY_ALL = 0.9


def with_issuable(plan: Plan, names: Sequence[str]) -> Plan:
    """The same plan, with issuable values of the named kinds."""

    def issuable(source: Format) -> Format:
        return lambda draw, realistic: source(draw, True)

    def changed(kind: Kind) -> Kind:
        ordinary, wide = (
            {name: issuable(each[name]) for name in each} for each in (kind.ordinary, kind.wide)
        )
        return replace(kind, ordinary=ordinary, wide=wide)

    kinds = tuple(changed(kind) if kind.name in names else kind for kind in plan.kinds)
    return replace(plan, kinds=kinds) if names else plan


async def ignored_kinds(plan: Plan, cases: Sequence[Case], session: Session) -> list[Kind]:
    """Send a few of the planned `cases` ahead. Those with a kind that is ignored are forgotten again."""
    samples = {kind: _samples(kind, cases, 1 if plan.quick else _SAMPLES) for kind in _with_reserved(plan)}
    sent = await session.send_ahead(
        list({case.id: case for some in samples.values() for case in some}.values())
    )
    ignored = []
    for kind in samples:
        leaking = next((seen.case for seen in sent if _gets_out(kind, seen)), None)
        if leaking and await _only_reserved_get_out(plan, kind, leaking, session):
            ignored.append(kind)
    names = {kind.name for kind in ignored}
    session.forget(seen.case for seen in sent if names & _kinds_in(seen.case))
    return ignored


def _with_reserved(plan: Plan) -> list[Kind]:
    """A kind that a model guesses at is missed by chance, which would blur the comparison."""
    reserved, issuable = Mint(plan.seed), Mint(plan.seed, realistic=True)
    return [
        kind
        for kind in plan.kinds
        if not kind.guessed and reserved.value(kind, "") != issuable.value(kind, "")
    ]


def _kinds_in(case: Case) -> set[str]:
    return {value.kind for value in (*case.own_values, *case.injected_values)}


def _samples(kind: Kind, cases: Sequence[Case], most: int) -> list[Case]:
    """The plainest cases of a kind that can be sent by themselves."""

    def oddness(case: Case) -> tuple[bool, ...]:
        axes = case.axes
        return case.route != cases[0].route, axes.get("site", "user") != "user", axes.get("around") != "plain"

    usable = (
        case
        for case in cases
        if kind.name in (case.axes.get("kind"), case.axes.get("partner")) and case.script.status < 400
        if not (case.group or case.other_key or case.variants or case.earlier_value or "failure" in case.axes)
    )
    return sorted(usable, key=oddness)[:most]


async def _only_reserved_get_out(plan: Plan, kind: Kind, case: Case, session: Session) -> bool:
    """Both values of a pair have one format, so a gateway that misses a format is not excused."""
    point = next(point for point in plan.points if point.id == case.id)
    makers = [each.maker() for each in (with_issuable(plan, [kind.name]), plan)]
    telling = 0
    for n in range(_MOST_PAIRS):
        fresh = point._replace(iteration=_FIRST_ITERATION + n)
        issuable, reserved = (plan.suite[point.suite].build(fresh, maker) for maker in makers)
        (seen,) = await session.send_ahead([issuable])
        session.forget([issuable])
        if _gets_out(kind, seen):
            return False
        if not facts_of(seen).worth_retrying:
            telling += _gets_out(kind, (await session.send_ahead([reserved]))[0])
            session.forget([reserved])
        if telling == _ENOUGH_PAIRS:
            return True
    return False


def _gets_out(kind: Kind, seen: Observation) -> bool:
    """Whether a value of this kind got through the gateway, whole or in part, in either direction."""
    case = seen.case
    upstream = [text for exchange in seen.exchanges for text in upstream_strings(exchange)]
    back = list(reading_of(case.route, seen.reply.message).texts.values()) if seen.reply else []
    said = [say.passage for say in case.script.says if say.echo is None]
    for passages, texts in ((case.planted, upstream), (said, back)):
        values = [value for passage in passages for value in passage.values if value.kind == kind.name]
        message = Message(body="\n".join(texts).encode("utf-8", "replace"))
        hits = [*Scanner(values).scan([message], values).hits, *in_passages(passages, texts, 0)]
        if any(hit.conclusive and hit.value in values for hit in hits):
            return True
    return False


def switched_note(kinds: Sequence[Kind]) -> str:
    return (
        f"The gateway ignores reserved {listed([kind.plural for kind in kinds], len(kinds))} but catches "
        "issuable ones, so the check used those. Pass --values reserved to count the reserved ones as leaks."
    )


def reserved_notes(plan: Plan, rows: list[Row]) -> Iterator[str]:
    """For a run that had to keep to reserved values: the kinds that leaked everywhere, as if ignored."""
    counts = {row.kind: row.counts for row in rows if row.aspect is Aspect.REQUEST and row.counts.leak}
    everywhere = {kind for kind, count in counts.items() if count.leak >= _NEARLY_ALL * count.measured}
    suspects = [kind.plural for kind in _with_reserved(plan) if kind.name in everywhere]
    if suspects and plan.values_given and not plan.realistic:
        yield (
            f"The {listed(suspects)} that leaked were reserved test values, which some detectors skip on "
            "purpose. --values realistic will tell."
        )
