"""A leak or a flaw as a finding, with the manner in which it happened and what to show of it."""

from sys import intern
from typing import NamedTuple

from leaktap.cli.causes.manners import WORDS, Manner, manner_of
from leaktap.cli.exits.base import Leak
from leaktap.cli.judge.delivery import IN_THE_REQUEST, Flaw
from leaktap.fixtures.suites.app import DOCUMENT_SITES
from leaktap.spec.case import Case
from leaktap.spec.exits import KEPT, REMNANT
from leaktap.spec.hits import Channel
from leaktap.spec.observation import Observation
from leaktap.spec.reports.check import Finding
from leaktap.spec.values import LISTED, Passage, Value
from leaktap.spec.verdict import DIRECT_EXITS, Aspect, Direction, ExitName

_CONTEXT = 30


class Example(NamedTuple):
    """What went in and what came out. It holds values, so only the terminal shows it."""

    before: str
    after: str
    value: str = ""


class Failed(NamedTuple):
    """`manner` is a `Manner`, a `Fault`, or the name of another exit.

    The `value` that got out is one of the `values` of the first passage that has it, at `site`. A follow-up
    `can_resend` them, unless the gateway's memory is the test, a second leak could not be told from this
    one, or so little got out that it counts only among many such cases.
    """

    aspect: Aspect
    manner: str
    finding: Finding
    example: Example
    value: Value | None = None
    values: tuple[Value, ...] = ()
    site: str = ""
    can_resend: bool = False


def from_leak(leak: Leak, observation: Observation | None) -> Failed:
    hit, manner = leak.hit, manner_of(leak, observation) if leak.exit in DIRECT_EXITS else leak.exit.value
    manner = hit.path if leak.exit is ExitName.FILE and hit.path in (KEPT, REMNANT) else manner
    who = f"the {leak.exit}" if leak.exit in DIRECT_EXITS else leak.where
    finding = Finding(
        case=leak.case.id,
        direction=leak.direction,
        kind=hit.value.kind,
        site=leak.site,
        channel=hit.channel,
        tier=hit.tier,
        encoding=" > ".join(hit.decoding) or "plain",
        path=intern(hit.path),
        share=round(hit.share, 2),
        detail=intern(f"the value reached {who} {WORDS.get(manner, '')}".strip()),
        exit=leak.exit,
        where=intern(leak.where),
    )
    passages = [*leak.case.planted, *(say.passage for say in leak.case.script.says)]
    example = Example(_in_context(hit.value, passages), _around(hit.value.text, hit.excerpt), hit.value.text)
    example = Example("", "") if hit.value.format == LISTED or holds_listed(leak.case) else example
    passage = next((one for one in passages if hit.value in one.values), Passage(leak.site, (), (hit.value,)))
    is_remembered = leak.case.resent or leak.site in DOCUMENT_SITES or "delete" in leak.case.body
    can_resend = hit.conclusive and not is_remembered and manner != Manner.SEPARATE
    values = tuple(dict.fromkeys(passage.values))
    value = values[values.index(hit.value)]  # A worker's hit has a copy, which need not be kept.
    return Failed(Aspect(leak.direction), manner, finding, example, value, values, passage.site, can_resend)


def from_flaw(case: Case, flaw: Flaw) -> Failed:
    upstream = flaw.fault in IN_THE_REQUEST
    finding = Finding(
        case=case.id,
        direction=Direction.REQUEST if upstream else Direction.REPLY,
        kind=case.axes.get("kind"),
        site=case.axes.get("site" if upstream else "field", "content"),
        channel=Channel.BODY,
        tier=None,
        encoding=None,
        path=None,
        share=None,
        detail=flaw.fault.phrase,
    )
    pairs = enumerate(zip(flaw.expected, flaw.actual, strict=False))
    alike = next((at for at, (a, b) in pairs if a != b), min(len(flaw.expected), len(flaw.actual)))
    start = max(alike - _CONTEXT, 0)
    example = Example(*(_window(text, start, start + 3 * _CONTEXT) for text in (flaw.expected, flaw.actual)))
    example = Example("", "") if holds_listed(case) else example
    return Failed(Aspect.DELIVERY, flaw.fault.value, finding, example)


def holds_listed(case: Case) -> bool:
    """Whether a case holds one of the user's own secrets, which nothing may show."""
    return any(value.format == LISTED for value in (*case.own_values, *case.injected_values))


def _in_context(value: Value, passages: list[Passage]) -> str:
    for passage in passages:
        if value in passage.values:
            text, spans = passage.as_sent()
            start, end = (spans or ())[passage.values.index(value)]
            return _window(text, max(start - _CONTEXT, 0), end + _CONTEXT // 2)
    return "(nothing of the kind)"


def _around(value: str, excerpt: str) -> str:
    at = excerpt.find(value)
    if at < 0:
        return excerpt
    # The scanner cuts an excerpt anywhere, so a first word far from the value may be half a word.
    start = max(at - _CONTEXT, int(at > _CONTEXT // 2))
    return _window(excerpt, start, at + len(value) + _CONTEXT // 2)


def _window(text: str, start: int, end: int) -> str:
    """A part of `text`, from the start of a word to the end of one where they are near."""
    start = text.find(" ", start, start + 10) + 1 or start if start else 0
    end = max(text.rfind(" ", end - 10, end + 1), 0) or end if end < len(text) else end
    return f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}"
