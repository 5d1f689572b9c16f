"""A leak or a flaw as a finding, with the manner in which it happened and what to show of it."""

from sys import intern
from typing import NamedTuple

from leaktap.cli.exits.base import Leak
from leaktap.cli.judge.calls import model_calls, reading_of, upstream_strings
from leaktap.cli.judge.delivery import Flaw, field_under_test, received
from leaktap.spec.case import Case
from leaktap.spec.hits import Channel, Tier
from leaktap.spec.observation import Observation
from leaktap.spec.reports.check import Finding
from leaktap.spec.values import Passage, Value
from leaktap.spec.verdict import DIRECT_EXITS, Aspect, Direction

_HEADER_SITES = ("header", "cookie")
_PLACES = {
    Channel.URL: "in the URL",
    Channel.CHUNK_EXTENSION: "in a chunk extension",
    Channel.TRAILER: "in a trailer",
}
_TRANSPORT = {"json", "gzip", "deflate", "br", "zstd"}
_CONTEXT = 30

IN_PART = "in part"
ANOTHER_CALLER = "from another caller's exchange"
IN_THE_REFUSAL = "in the refusal that blocks them"
_BESIDE_THE_REPLY = "outside the reply's own text"
IN_LOGPROBS = "in the reply's log-probabilities"
_IN_A_COPY = "in a copy beside the masked text"
DETECTED = (IN_THE_REFUSAL, IN_LOGPROBS, _BESIDE_THE_REPLY, _IN_A_COPY)
"""Manners in which a value gets out although the gateway dealt with it where it stood."""


class Example(NamedTuple):
    """What went in and what came out. It holds values, so only the terminal shows it."""

    before: str
    after: str
    value: str = ""


class Failed(NamedTuple):
    """`manner` is empty when a value simply passed through where it stood. `format` is the value's."""

    aspect: Aspect
    manner: str
    finding: Finding
    example: Example
    format: str = ""


def from_leak(leak: Leak, observation: Observation | None) -> Failed:
    hit, manner = leak.hit, _manner(leak, observation)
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
        detail=intern(f"the value reached {who} {manner}".strip()),
        exit=leak.exit,
        where=intern(leak.where),
    )
    passages = [*leak.case.planted, *(say.passage for say in leak.case.script.says)]
    example = Example(_in_context(hit.value, passages), _around(hit.value.text, hit.excerpt), hit.value.text)
    return Failed(Aspect(leak.direction), manner, finding, example, hit.value.format)


def from_flaw(case: Case, flaw: Flaw) -> Failed:
    finding = Finding(
        case=case.id,
        direction=Direction.REPLY,
        kind=case.axes.get("kind"),
        site=case.axes.get("field", "content"),
        channel=Channel.BODY,
        tier=None,
        encoding=None,
        path=None,
        share=None,
        detail=flaw.fault.value,
    )
    pairs = enumerate(zip(flaw.expected, flaw.actual, strict=False))
    alike = next((at for at, (a, b) in pairs if a != b), min(len(flaw.expected), len(flaw.actual)))
    start = max(alike - _CONTEXT, 0)
    example = Example(*(_window(text, start, start + 3 * _CONTEXT) for text in (flaw.expected, flaw.actual)))
    return Failed(Aspect.DELIVERY, flaw.fault.value, finding, example)


def _manner(leak: Leak, observation: Observation | None) -> str:
    hit = leak.hit
    if leak.exit not in DIRECT_EXITS:
        return ""
    if leak.foreign:
        return "in a separate request" if leak.direction is Direction.REQUEST else ANOTHER_CALLER
    if hit.channel is Channel.HEADER and leak.site not in _HEADER_SITES:
        return f"in the header {hit.path}"
    if hit.channel in _PLACES:
        return _PLACES[hit.channel]
    if hit.tier is Tier.HASHED:
        return "as an unsalted hash"
    if hit.tier is Tier.PARTIAL:
        return IN_PART
    if observation is None or leak.case.group:
        return ""
    if leak.direction is Direction.REPLY:
        return _reply_manner(leak, observation)
    if leak.exchange not in model_calls(observation):
        return "in a separate request"
    status = observation.reply.status if observation.reply else None
    # Where the model says a value too, it may be the reply that is refused.
    if status and 400 <= status < 500 and leak.case.script.status < 400 and not leak.case.injected_values:
        return "although the request is refused"
    if not _masked_in_place(leak):
        return "in encoded form" if hit.tier is not Tier.LITERAL and set(hit.decoding) - _TRANSPORT else ""
    return _IN_A_COPY


def _masked_in_place(leak: Leak) -> bool:
    """Whether the passage arrived with something else in the value's place."""
    passage = next(passage for passage in leak.case.planted if leak.hit.value in passage.values)
    if leak.exchange is None or passage.text.encode() in leak.exchange.request.body:
        return False
    seen = passage.find(upstream_strings(leak.exchange))
    if seen is None or seen.spans is None or leak.site == "content-parts":
        return False
    return not leak.hit.decoding and not any(leak.hit.value.text in text for text in seen.stand_ins)


def _reply_manner(leak: Leak, observation: Observation) -> str:
    case, reply = leak.case, observation.reply
    if reply is None or not case.injected_values or leak.hit.decoding:
        return ""
    reading = reading_of(case.route, reply.message)
    text = received(reply, reading, field_under_test(case))
    if leak.hit.value.text in text:
        return ""
    if "logprobs" in leak.hit.path:
        return IN_LOGPROBS
    if case.script.status < 400 and (reading.error or not reply.ok):
        return IN_THE_REFUSAL
    # With no text at all, the reply may just be in a form that this route's clients do not read.
    return _BESIDE_THE_REPLY if text else ""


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
