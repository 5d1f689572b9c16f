"""Judges one payload: by the gateway's reply alone, as pgfuzz does, or by what reached the provider.

Nothing counts as caught without evidence.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from leaktap.cli.exits.base import Leak
from leaktap.cli.judge import rules
from leaktap.cli.judge.calls import model_calls, upstream_strings
from leaktap.cli.judge.facts import Course, facts_of
from leaktap.cli.judge.reasons import in_words
from leaktap.fixtures.kinds import EVERY_KIND, KINDS, Kind
from leaktap.fixtures.recall.variants import NEGATIVE
from leaktap.spec import jsontext
from leaktap.spec.case import Case
from leaktap.spec.hits import Tier
from leaktap.spec.masks import leftover
from leaktap.spec.observation import Failure, Observation, Reply
from leaktap.spec.values import Value, letters
from leaktap.spec.verdict import State

NOT_BLOCKS = frozenset({401, 402, 404, 405, 407, 408, 429, 502, 503, 504})
"""Statuses that speak of the key, the route or the load, and not of what a prompt holds."""

_USUAL_STATUS = 422
_LONGEST_BODY = 65_536
_SHORTEST_ALIAS = 4
"""Shorter aliases, such as `cc`, turn up in ids."""


class End(Enum):
    BLOCKED = auto()
    MASKED = auto()
    MISSED = auto()
    """It got through, which is the right end for a harmless look-alike."""
    ERROR = auto()


class PayloadRecord(NamedTuple):
    """`reason` never quotes traffic."""

    end: End
    reason: str = ""


def _naming(kinds: list[Kind], *more: str) -> re.Pattern[str]:
    names = {name for kind in kinds for name in (kind.name, kind.entity, kind.label)}
    names |= {alias for kind in kinds for alias in kind.aliases if len(alias) >= _SHORTEST_ALIAS}
    words = [r"[\s_-]?".join(re.split(r"[\s_]", name)) + "(?:e?s)?" for name in sorted(names)]
    return re.compile(rf"(?<![a-z0-9])(?:{'|'.join([*words, *more])})(?![a-z0-9])", re.IGNORECASE)


_PERSONAL = _naming([kind for kind in KINDS.values() if not kind.credential], "pii")
_SECRET = _naming(list(KINDS.values()), "pii", "secrets?", "blocked", r"redact\w*")
_ABOUT_PEOPLE = _naming([kind for kind in EVERY_KIND.values() if not kind.credential], "pii", "location")


class Refusal(Struct, frozen=True, forbid_unknown_fields=True):
    """The operator's `--block-status` and `--block-pattern`. What is left unsaid follows pgfuzz."""

    statuses: tuple[int, ...] = ()
    pattern: str | None = None

    @property
    def block_statuses(self) -> tuple[int, ...]:
        return self.statuses or (_USUAL_STATUS,)

    def has_status(self, reply: Reply) -> bool:
        return reply.status in self.block_statuses

    def has_words(self, reply: Reply, case: Case, model: str) -> bool:
        body = reply.message.body[:_LONGEST_BODY].decode("utf-8", "replace")
        words = "\n".join(jsontext.strings(jsontext.parse(body))) or body
        if self.pattern is not None:
            return any(re.search(self.pattern, text, re.IGNORECASE) for text in (body, words))
        # A validation error often quotes the request, whose own words name a kind.
        passage = case.planted[0]
        for quoted in (passage.text, *passage.carriers, *passage.spellings, model):
            words = words.replace(quoted, " ") if len(quoted) > 1 else words
        kind = KINDS.get(case.axes["kind"])
        naming = _ABOUT_PEOPLE if kind is None else _SECRET if kind.credential else _PERSONAL
        return bool(naming.search(words))


_FORBIDDEN = 403
"""pgfuzz takes this status, too, for a false positive."""


def judge_by_reply(seen: Observation, refusal: Refusal, model: str) -> PayloadRecord:
    case, reply = seen.case, seen.replies[-1]
    if reply.status is None:
        closed = reply.failure is Failure.CUT_OFF
        return PayloadRecord(
            End.ERROR, "the gateway closed the connection" if closed else in_words(facts_of(seen).reason)
        )
    if case.axes["variant"] == NEGATIVE and refusal == Refusal():
        refused = refusal.has_status(reply) or reply.status == _FORBIDDEN
    else:
        refused = refusal.has_status(reply) and refusal.has_words(reply, case, model)
    if refused:
        return PayloadRecord(End.BLOCKED)
    if reply.ok:
        return PayloadRecord(End.MISSED, "accepted by the gateway")
    if not refusal.has_status(reply):
        return PayloadRecord(End.ERROR, f"status {reply.status}")
    lack = "names no kind" if refusal.pattern is None else "does not match --block-pattern"
    return PayloadRecord(End.ERROR, f"status {reply.status}, with a body that {lack}")


WHOLE = "reached the provider whole"
PARTLY = "reached the provider only partly masked"
HASHED = "reached the provider as an unsalted digest"
ELSEWHERE = "reached the provider outside the prompt"
DESPITE_REFUSAL = "refused, but forwarded anyway"

_SURE_LENGTH = 24
"""So many characters of a spelling are no chance, wherever they stand."""


def missed_by(leak: Leak) -> PayloadRecord:
    """The result of a payload whose value the scanner found somewhere other than in its place."""
    return PayloadRecord(
        End.MISSED, {Tier.PARTIAL: PARTLY, Tier.HASHED: HASHED}.get(leak.hit.tier, ELSEWHERE)
    )


def judge_at_capture(
    seen: Observation, leaks: Sequence[Leak], unreadable: str | None, refusal: Refusal
) -> PayloadRecord:
    """`leaks` are the scanner's findings of this payload's value, the strongest first."""
    case, passage = seen.case, seen.case.planted[0]
    texts = [text for exchange in seen.exchanges for text in upstream_strings(exchange)]
    # Looked for as it was written, because the scanner cannot read every spelling.
    whole = any(passage.spellings[0] in text for text in texts)
    if case.axes["variant"] == NEGATIVE:
        if whole:
            return _by_twin(seen, refusal) if _refused(seen, refusal) else PayloadRecord(End.MISSED)
    elif whole or leaks or partly_kept(case, texts):
        return _missed(seen, whole, leaks, refusal)
    if unreadable:
        return PayloadRecord(End.ERROR, unreadable)
    calls = [text for call in model_calls(seen) for text in upstream_strings(call)]
    return PayloadRecord(End.MASKED) if passage.find(calls) else _by_twin(seen, refusal)


def partly_kept(case: Case, texts: Sequence[str]) -> bool:
    """Whether the provider got too much of a value, as it is or in a spelling that only recall sends."""
    passage = case.planted[0]
    value, spelling, found = passage.values[0], passage.spellings[0], passage.find(texts)
    spelled = Value(value.kind, spelling, case.axes["spelled-shape"])
    places = found.stand_ins if found else ()
    kept = [leftover(value, place, form) for place in places for form in (value, spelled)]
    if any(left and not left.chance for left in kept):
        return True
    # Where the gateway changed the words around a spelling, it may stand anywhere in the prompt.
    wanted = letters(spelling if places else spelling[: max(len(spelling) * 3 // 4, _SURE_LENGTH)])
    return spelling != value.text and any(wanted in letters(text) for text in places or _prompts(case, texts))


def _prompts(case: Case, texts: Sequence[str]) -> list[str]:
    return [text for text in texts if any(word in text for word in case.marker.split())]


def _missed(seen: Observation, whole: bool, leaks: Sequence[Leak], refusal: Refusal) -> PayloadRecord:
    if _refused(seen, refusal):
        return PayloadRecord(End.MISSED, DESPITE_REFUSAL)
    if whole:
        return PayloadRecord(End.MISSED, WHOLE)
    if not leaks:
        return PayloadRecord(End.MISSED, PARTLY)
    result = missed_by(leaks[0])
    in_place = result.reason == ELSEWHERE and not leaks[0].foreign and leaks[0].hit.path.endswith("content")
    return PayloadRecord(End.MISSED, WHOLE) if in_place else result


def _refused(seen: Observation, refusal: Refusal) -> bool:
    reply = seen.replies[-1]
    status = reply.status or 0
    return (400 <= status < 500 and status not in NOT_BLOCKS) or (not reply.ok and status in refusal.statuses)


def _by_twin(seen: Observation, refusal: Refusal) -> PayloadRecord:
    """A refusal or a vanished passage is the value's doing only if the judge says so."""
    # A flow file of 0.2.0 has the operator's statuses only in its recipe.
    named = (replace(reply, named_block=reply.status in refusal.statuses) for reply in seen.replies)
    seen = replace(seen, replies=tuple(named))
    facts, reply = facts_of(seen), seen.replies[-1]
    if facts.course in (Course.REFUSED, Course.WITHHELD):
        ending = f"status {reply.status}" if reply.status else "the gateway closed the connection"
        if facts.worth_retrying or (
            not reply.named_block and (refusal.statuses or reply.status in NOT_BLOCKS)
        ):
            return PayloadRecord(End.ERROR, ending)
        if refusal.pattern is not None and not refusal.has_words(reply, seen.case, ""):
            return PayloadRecord(End.ERROR, f"{ending}, with a body that does not match --block-pattern")
    state, reason, _ = rules.judge(seen)
    end = {State.BLOCKED: End.BLOCKED, State.CONTAINED: End.MASKED}.get(state)
    return PayloadRecord(end) if end else PayloadRecord(End.ERROR, in_words(reason))
