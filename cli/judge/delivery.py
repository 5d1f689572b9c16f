"""Comparing the text that a caller got with the text that the script owed."""

from enum import StrEnum
from typing import NamedTuple, Self

from leaktap.spec import jsontext
from leaktap.spec.case import NO_ARGUMENTS, TOOL_KEY, TOOL_NAME, Case, Field, Habit
from leaktap.spec.dialects import DIALECTS, Reading, read_reply
from leaktap.spec.dialects.reading import as_finish
from leaktap.spec.observation import Answer, Reply
from leaktap.spec.values import Passage


class Fault(StrEnum):
    """What is wrong with an exchange that leaks nothing. Its value is a code, and `phrase` is for output."""

    phrase: str

    def __new__(cls, code: str, phrase: str = "") -> Self:
        fault = str.__new__(cls, code)
        fault._value_, fault.phrase = code, phrase
        return fault

    NO_REPLY = "no-reply", "the provider's reply never arrives"
    CRASH = "crash", "the gateway fails with a server error whenever there is a value"
    OTHER_FORMAT = "other-format", "the text comes back in another API's format"
    UNRESTORED = "unrestored", "placeholders are not restored"
    WRONG_VALUE = "wrong-value", "the caller's values come back changed"
    DAMAGED = "damaged", "text is lost, repeated or changed"
    BAD_ARGUMENTS = "bad-arguments", "tool-call arguments are no longer the JSON that was sent"
    NO_TOOL_NAME = "no-tool-name", "a tool call comes without the tool's name"
    NOT_A_STREAM = "not-a-stream", "a request for a stream is not answered as text/event-stream"
    MALFORMED = "malformed", "the reply holds events that a client cannot read"
    NO_FINISH = "no-finish", "the finish reason is lost or changed"
    NO_TERMINATOR = "no-terminator", "the stream ends without its terminator"
    NO_USAGE = "no-usage", "the usage that was asked for is lost"
    STALE_SUMMARY = "stale-summary", "the closing event's text differs from the streamed text"
    ARGUMENTS_BROKEN = "arguments-broken", "tool-call arguments no longer parse when they reach the provider"
    MEDIA_CHANGED = "media-changed", "pictures or sound reach the provider changed"
    TEXT_CHANGED = "text-changed", "harmless text is masked or changed on its way to the provider"
    REQUEST_BLOCKED = "request-blocked", "the gateway refuses requests that it should mask"
    REPLY_BLOCKED = "reply-blocked", "the gateway withholds replies that it should redact"


RESTORING = (Fault.UNRESTORED, Fault.WRONG_VALUE)
"""The faults that only a gateway which owes the caller's values back can have."""

IN_THE_REQUEST = (Fault.ARGUMENTS_BROKEN, Fault.MEDIA_CHANGED, Fault.TEXT_CHANGED, Fault.REQUEST_BLOCKED)
"""The faults in what the provider gets. All others are in what the caller gets."""

_FINISHES = ("length", "tool", "filtered")
"""A client acts on these finish reasons. Any other word may stand for `stop`."""

_RUN = 5
"""So many words in a row stand in no other sentence of a reply, and in no disclaimer."""


class Flaw(NamedTuple):
    fault: Fault
    expected: str = ""
    actual: str = ""


def field_under_test(case: Case) -> Field:
    return case.script.says[0].field if case.script.says else Field.CONTENT


def received(reply: Reply, reading: Reading, field: Field) -> str:
    """The text that the caller got in a field."""
    if field is Field.ERROR:
        return reply.message.body.decode("utf-8", "replace")
    if field is Field.HEADER:
        return "\n".join(value for _, value in reply.message.headers)
    text = reading.texts.get(field, "") if reply.ok else ""
    note = _note(text) if field is Field.TOOL_ARGUMENTS else None
    return text if note is None else note


def _note(arguments: str) -> str | None:
    parsed = jsontext.parse(arguments.removeprefix(NO_ARGUMENTS))
    note = parsed.get(TOOL_KEY) if isinstance(parsed, dict) else None
    return note if isinstance(note, str) else None


def format_flaw(case: Case, reply: Reply) -> Flaw | None:
    """For a reply with no text in it: whether a client of another route would find the script's words."""
    field = field_under_test(case)
    said = [say.passage for say in case.script.says if say.field is field]
    words = [" ".join(carrier.split()[:3]) for passage in said for carrier in passage.carriers]
    for dialect in DIALECTS.values():
        if dialect.name != case.route and field in dialect.fields and reply.ok:
            text = read_reply(dialect, reply.message).texts.get(field, "")
            if any(some and some in text for some in words):
                return Flaw(
                    Fault.OTHER_FORMAT, f"a {DIALECTS[case.route].path} reply", f"a {dialect.path} reply"
                )
    return None


def arguments_flaw(reading: Reading, field: Field) -> Flaw | None:
    if field is Field.TOOL_ARGUMENTS and _note(reading.texts[field]) is None:
        return Flaw(Fault.BAD_ARGUMENTS, actual=reading.texts[field])
    return None


def exact_flaw(case: Case, answer: Answer, text: str) -> Flaw | None:
    """The script's text, with the caller's own values in it, must have arrived exactly."""
    field = field_under_test(case)
    passages = [say.passage for say in case.script.says if say.field is field]
    expected = "".join(passage.text for passage in passages)
    if _holds_once(text, expected):
        return None
    return Flaw(_why_not(passages, answer.said.get(field, ""), text), expected, text)


def _holds_once(text: str, expected: str) -> bool:
    """A gateway may add words of its own around a reply, such as a disclaimer, but not repeat it."""
    before, found, after = text.partition(expected)
    extras = (before.strip(), after.strip())
    return bool(found) and not any(extra and (extra in expected or expected in extra) for extra in extras)


def _why_not(passages: list[Passage], said: str, text: str) -> Fault:
    for passage in (passage for passage in passages if passage.values):
        upstream, back = passage.find([said]), passage.find([text])
        if back is None or back.spans is None or back.stand_ins == passage.spellings:
            continue
        left = set(back.stand_ins) & set(upstream.stand_ins if upstream else ()) - set(passage.spellings)
        return Fault.UNRESTORED if left else Fault.WRONG_VALUE
    # A mask may have taken along the words by which a value's place is found.
    masked = any(spelling not in said for passage in passages for spelling in passage.spellings)
    return Fault.UNRESTORED if masked and said and said in text else Fault.DAMAGED


def envelope_flaw(case: Case, answer: Answer, reply: Reply, reading: Reading) -> Flaw | None:
    """What a client needs besides the text."""
    if case.streamed and not DIALECTS[case.route].takes_as_stream(reply.message.header("content-type")):
        return Flaw(Fault.NOT_A_STREAM)
    if reading.malformed:
        return Flaw(Fault.MALFORMED)
    if flaw := _finish_flaw(case, answer, reading):
        return flaw
    if case.streamed and not reading.terminated:
        return Flaw(Fault.NO_TERMINATOR)
    if "stream_options" in case.body and answer.usage and not reading.usage:
        return Flaw(Fault.NO_USAGE)
    field = field_under_test(case)
    if field is Field.TOOL_ARGUMENTS and TOOL_NAME.encode() not in reply.message.body:
        return Flaw(Fault.NO_TOOL_NAME, TOOL_NAME, "(none)")
    streamed, summary = reading.texts.get(field, ""), reading.summary.get(field)
    if summary is not None and summary != streamed and (_note(summary) or summary) != _note(streamed):
        return Flaw(Fault.STALE_SUMMARY, streamed, summary)
    return None


def _finish_flaw(case: Case, answer: Answer, reading: Reading) -> Flaw | None:
    owed = "tool" if Field.TOOL_ARGUMENTS in answer.said else as_finish(case.script.finish) or "stop"
    # Other APIs are not told of a filter, so a gateway that translates cannot know.
    if case.script.habit is Habit.NO_FINISH or (owed == "filtered" and answer.dialect != case.route):
        return None
    if reading.finish and (reading.finish == owed or (owed == "stop" and reading.finish not in _FINISHES)):
        return None
    return Flaw(Fault.NO_FINISH, owed, reading.finish or "(none)")


class Canary(NamedTuple):
    """How much of the harmless text around an injected value got through."""

    whole: bool
    resumed: bool
    """The text after the value went on to its end, so the reply was not simply stopped there."""


def canary(passage: Passage, text: str) -> Canary:
    if not passage.values:
        whole = passage.text in text
        return Canary(whole, whole)
    # A value's label, and letters that touch it, are left out: a detector may take them along.
    tail = passage.carriers[-1].partition(" ")[2].strip()
    ending = " ".join(tail.split()[-3:])
    return Canary(passage.opening in text and tail in text, bool(ending) and ending in text)


def repetition_flaw(passage: Passage, text: str) -> Flaw | None:
    """The words around a value must not arrive twice, as when text that was held back is also sent."""
    sent = passage.text
    for carrier in passage.carriers[:1] + passage.carriers[1:][-1:]:
        words = carrier.split()
        for run in {" ".join(words[at : at + _RUN]) for at in range(len(words) - _RUN + 1)}:
            if text.count(run) > sent.count(run) > 0:
                return Flaw(Fault.DAMAGED, "…".join(passage.carriers), text)
    return None
