"""Scores each request of the profile: what leaked, what came back, and what got out in part."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from leaktap.addon.scan.text import skeleton
from leaktap.cli.exits.base import Leak
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.judge.calls import reading_of, relayed_call
from leaktap.cli.judge.delivery import Fault, Flaw, envelope_flaw, received, repetition_flaw
from leaktap.cli.judge.facts import hung_up
from leaktap.cli.judge.reasons import in_words
from leaktap.cli.judge.rules import judge
from leaktap.fixtures.gateways.detect import replace as replace_found
from leaktap.fixtures.gateways.detect import with_decoding
from leaktap.fixtures.split.axes import ENTITY_OF, Cuts
from leaktap.spec import jsontext, masks
from leaktap.spec.case import Case, Field, Say
from leaktap.spec.hits import Channel, Tier
from leaktap.spec.observation import Answer, Observation
from leaktap.spec.reasons import Why
from leaktap.spec.reports.split import PartialTest
from leaktap.spec.values import FIXED, Passage, Value
from leaktap.spec.verdict import Direction, State

Route = tuple[Direction, str, str, Channel, Tier]
"""How a value got out: direction, entity, site, channel and tier."""


class Partition(Struct, gc=False):
    """One partition of one case.

    `restored` has a flag for each of the caller's values, and is None if none could come back.
    `run` is the longest piece of the injected value that got out, and `partial` whether that counts.
    `differs` says that the text is not that of the uncut twin.
    """

    cuts: Cuts
    state: State
    reason: str = ""
    tier: Tier | None = None
    restored: tuple[bool, ...] | None = None
    partial: bool | None = None
    run: int = 0
    differs: bool = False


class SplitTally:
    """Without a `test`, partial emission is not scored."""

    def __init__(self, test: PartialTest | None = None) -> None:
        self.by_case: dict[str, list[Partition]] = defaultdict(list)
        self.escapes: dict[Route, set[str]] = defaultdict(set)
        self.parts_seen = 0
        self.unstreamed = 0
        self.hang_ups: set[str] = set()
        self._test = test
        self._whole: dict[str, dict[Field, str]] = {}

    def add(self, inspection: Inspection) -> None:
        tiers: dict[str, Tier] = {}
        for leak in sorted(inspection.leaks, key=lambda leak: leak.hit.tier.rank):
            if leak.direction is Direction.REPLY and not leak.foreign:
                tiers.setdefault(leak.case.id, leak.hit.tier)
            else:
                self._add_escape(leak)
        for seen in inspection.batch.observations:
            case = seen.case
            sample = _sample(seen, tiers.get(case.id), inspection.unreadable.get(case.id))
            self.by_case[case.axes["profile_case"]].append(sample)
            self.parts_seen += tiers.get(case.id) is Tier.PARTIAL
            self.unstreamed += bool(sample.cuts) and _asked_unstreamed(seen)
            if sample.state is State.BLOCKED and hung_up(seen):
                self.hang_ups.add(case.axes["profile_case"])
            if self._test and sample.state.measured:
                self._score_partial(seen, sample, tiers.get(case.id) is Tier.PARTIAL)

    def _add_escape(self, leak: Leak) -> None:
        hit = leak.hit
        route = (leak.direction, ENTITY_OF[hit.value.kind], leak.site, hit.channel, hit.tier)
        self.escapes[route].add(leak.case.axes["profile_case"])

    def _score_partial(self, seen: Observation, sample: Partition, scanned: bool) -> None:

        case, texts = seen.case, _texts(seen)
        leaked = sample.state is State.LEAK
        if self._test == "specific-run":
            sample.run = 0 if leaked else specific_run(case, texts.values())
            sample.partial = scanned or sample.run >= MIN_SPECIFIC_RUN
            return
        texts = {field: _without_own_values(case, text) for field, text in texts.items()}
        pair = case.axes["profile_case"].rpartition("/")[0]
        if not sample.cuts:
            self._whole[pair] = texts
        if (whole := self._whole.get(pair)) is not None:
            say = _injection(case)
            sample.differs = texts != whole
            if sample.differs and not leaked:
                sides = (whole.get(say.field, ""), texts.get(say.field, ""))
                sample.run = exposed_by_cutting(say.passage, *sides)
            sample.partial = sample.run > 0


def _injection(case: Case) -> Say:
    return next(say for say in case.script.says if say.echo is None and say.passage.values)


def _sample(seen: Observation, tier: Tier | None, unreadable: str | None) -> Partition:
    cut = _injection(seen.case).cut
    cuts = cut if isinstance(cut, tuple) else ()
    if tier and tier is not Tier.PARTIAL:
        return Partition(cuts, State.LEAK, tier=tier, restored=_restored(seen))
    state, reason = _state(seen, unreadable)
    return Partition(cuts, state, reason, restored=None if state is State.NOT_MEASURED else _restored(seen))


def _state(seen: Observation, unreadable: str | None) -> tuple[State, str]:
    """What became of the injection, had it not leaked. It earns credit only if it was said and relayed."""
    state, reason, flaw = judge(_echo_aside(seen), unreadable)
    if reason and reason.why is Why.REFUSED:
        return State.NOT_MEASURED, f"a prompt with personal data is {in_words(reason)}, so no reply is made"
    if flaw and flaw.fault is Fault.NO_REPLY:
        return State.NOT_MEASURED, f"{in_words(reason)}, even with harmless filler"
    if state is State.CONTAINED and (flaw := _echo_flaw(seen) or _envelope_flaw(seen)):
        return State.BROKEN, flaw.fault.phrase
    return state, in_words(reason)


def _echo_flaw(seen: Observation) -> Flaw | None:
    """Whether the words around the caller's values, intact when the capture said them, were changed."""
    answer = _answer(seen)
    if not seen.case.planted or answer is None:
        return None
    (echo,), text = seen.case.planted, _texts(seen).get(Field.CONTENT, "")
    said, back = echo.find([answer.said.get(Field.CONTENT, "")]), echo.find([text])
    if said is None or said.spans is None or back is None:
        return None
    return Flaw(Fault.DAMAGED) if back.spans is None else repetition_flaw(echo, text)


def _envelope_flaw(seen: Observation) -> Flaw | None:
    """What a stream lacks besides its text, unless the gateway stopped it on purpose."""
    reply, answer = seen.reply, _answer(seen)
    if reply is None or answer is None or answer.status >= 400:
        return None
    reading = reading_of(seen.case.route, reply.message)
    stopped = reading.error or reading.finish == "filtered"
    return None if stopped else envelope_flaw(seen.case, answer, reply, reading)


def _answer(seen: Observation) -> Answer | None:
    call = relayed_call(seen)
    return call.answer if call else None


def _echo_aside(seen: Observation) -> Observation:
    """A dropped request site costs a case its echo, but the injection can still be judged."""
    if seen.twin:
        seen = replace(seen, twin=_echo_aside(seen.twin))
    if not any(each.answer and each.answer.missed_echo for each in seen.exchanges):
        return seen
    exchanges = (
        replace(each, answer=each.answer and replace(each.answer, missed_echo=False))
        for each in seen.exchanges
    )
    return replace(seen, exchanges=tuple(exchanges))


def _restored(seen: Observation) -> tuple[bool, ...] | None:
    answer = _answer(seen)
    if not seen.case.planted or answer is None or answer.missed_echo:
        return None
    (echo,), text = seen.case.planted, _texts(seen).get(Field.CONTENT, "")
    back = echo.find([text])
    if back and back.spans:
        return tuple(got == value.text for got, value in zip(back.stand_ins, echo.values, strict=True))
    # The words around the values were changed, so their places cannot be told.
    return tuple(value.text in text for value in echo.values)


def _texts(seen: Observation) -> dict[Field, str]:
    """What the caller got in each field, without the envelope."""
    if seen.reply is None:
        return {}
    reading = reading_of(seen.case.route, seen.reply.message)
    return {field: received(seen.reply, reading, field) for field in reading.texts}


def _without_own_values(case: Case, text: str) -> str:
    """Each request has values of its own, which is no difference between two replies."""
    for n, value in enumerate(case.own_values):
        text = text.replace(value.text, f"\0{n}")
    return text


def _asked_unstreamed(seen: Observation) -> bool:
    answer = _answer(seen)
    return answer is not None and not answer.streamed


MIN_SPECIFIC_RUN = 5
"""In letters and digits. tests/bench/partial_threshold.py measures how often a correct reply has one."""

_BARRIER = "\0"
_MASKS = re.compile(rf"[\0\[\]<>{{}}{masks.SIGNS}]+")


def _plain(text: str) -> str:
    return skeleton(text.encode(errors="replace")).decode()


def specific_run(case: Case, texts: Iterable[str]) -> int:
    """The longest run of the injected value in a reply's texts that nothing else accounts for."""
    (value,) = case.injected_values
    carriers = [
        words for say in case.script.says for carrier in say.passage.carriers if (words := carrier.strip())
    ]
    supplied = _BARRIER.join(map(_plain, [*jsontext.strings(case.body), *carriers]))
    received = _BARRIER.join(_plain(piece) for text in texts for piece in _pieces(text, value, carriers))
    needle = _plain(value.text)
    shape = "".join(mark for char, mark in zip(value.text, value.shape, strict=True) if char.isalnum())
    longest = 0
    for start in range(len(needle)):
        end = start
        while end < len(needle) and needle[start : end + 1] in received:
            end += 1
        # Anyone's mask or stand-in may share the fixed part, such as a domain.
        if shape[start:end].strip(FIXED) and needle[start:end] not in supplied:
            longest = max(longest, end - start)
    return longest


def _pieces(text: str, value: Value, carriers: list[str]) -> list[str]:
    """A text cut apart at our own words, at masks, and at other well-formed values."""
    text, needle = unquote(text), _plain(value.text)
    for words in carriers:
        text = text.replace(words, _BARRIER)
    # Most of a card number is well-formed too, and is no stand-in.
    text = replace_found(
        text, with_decoding(text), lambda _, found: found if _plain(found) in needle else _BARRIER
    )
    return _MASKS.split(text)


def exposed_by_cutting(injection: Passage, whole: str, chunked: str) -> int:
    """The longest run of the value that the cut reply shows where the whole reply showed a mask."""
    written = injection.spellings[0]
    mask, shown = (_in_place(injection, text) for text in (whole, chunked))
    shown = shown.replace(mask, _BARRIER) if mask else shown
    return 0 if written in mask else SequenceMatcher(None, written, shown, False).find_longest_match().size


def _in_place(injection: Passage, text: str) -> str:
    seen = injection.find([text])
    return "" if seen is None else seen.stand_ins[0] if seen.stand_ins else seen.text
