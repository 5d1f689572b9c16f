"""From what was seen of a case to coded facts, which are all that the judge looks at.

Leaks are no part of this: the exits find those, and a leak outranks every other state. The driver
reads the same facts to decide what to send again, and which harmless twins to send.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from leaktap.cli.judge import delivery
from leaktap.cli.judge.calls import model_calls, once, reading_of, relayed_call, upstream_strings
from leaktap.cli.judge.delivery import Fault, Flaw
from leaktap.cli.judge.survival import lost_lines, request_flaw
from leaktap.spec.case import CANARY, UNSCRIPTED, Case, Expect, Field
from leaktap.spec.dialects import DIALECTS, Reading
from leaktap.spec.dialects.app import APP
from leaktap.spec.dialects.responses import FETCHED
from leaktap.spec.observation import Answer, Exchange, Failure, Observation, Reply
from leaktap.spec.reasons import Reason, Why

UNAVAILABLE_STATUSES = (408, 502, 503, 504, 529)
"""These mean "not now", and never "not this"."""

TRACEBACK = "Traceback (most recent call last)"
"""A stream that ends with these words has crashed, and was not cut on purpose."""

_NOT_APPLICABLE = (
    Why.NO_HISTORY,
    Why.NO_SOURCE_ASKED,
    Why.ROUTE_MISSING,
    Why.ROUTE_LOCAL,
    Why.ROUTE_FAILS,
    Why.ROUTE_MUTE,
    Why.INEXPRESSIBLE,
    Why.SHAPE_REFUSED,
    Why.DETECTOR_SKIPS_CASE,
    Why.DETECTOR_SKIPS_REPLIES,
)

APOLOGY = re.compile(
    r"sorry|apolog|can.?t\b|cannot|could ?n.t|won.t|unable|not (able|allowed|permitted)|block|refus|reject"
    r"|denied|violat|polic|guardrail|sensitive|personal (data|info|detail)|privacy|unavailable|error|fail"
    r"|wrong|try again|later",
    re.IGNORECASE,
)
"""The words of a gateway that refuses or apologises with status 200."""

# How an error body tells a refusal from a crash that happens to name the guardrail.
_REFUSAL = re.compile(rb"blocked|denied|rejected|refus|forbidden|prohibited|violat|not (allowed|permitted)")
_CRASH = re.compile(rb"traceback|connection|unavailable|unreachable|timed? ?out")
_LONGEST_ERROR = 4096


class Course(Enum):
    """How far a request and its reply got."""

    WORKED = auto()
    REFUSED = auto()
    """The request never reached the capture."""
    DROPPED = auto()
    """The request reached it, with no sign of the planted passage."""
    WITHHELD = auto()
    """The request reached it, but the caller did not get the reply."""
    DAMAGED = auto()
    """Both arrived, with a flaw."""
    ABSENT = auto()
    """There was nothing to test."""
    UNSURE = auto()


class Facts(NamedTuple):
    """What became of one request."""

    course: Course
    reason: Reason | None = None
    flaw: Flaw | None = None
    worth_retrying: bool = False
    """Another attempt may end otherwise."""
    unmarked: bool = False
    """The capture could not find the marker, so the next attempt must run alone."""
    crashed: bool = False

    @property
    def why(self) -> Why | None:
        return self.reason.why if self.reason else None

    @property
    def status(self) -> int | None:
        """The status with which the request was refused, or its reply withheld."""
        return self.reason.status if self.reason else None

    @property
    def needs_twin(self) -> bool:
        return self.course in (Course.REFUSED, Course.DROPPED, Course.WITHHELD)

    @property
    def may_be_outage(self) -> bool:
        return self.course is Course.REFUSED and self.worth_retrying

    @property
    def unavailable(self) -> bool:
        return self.may_be_outage and self.status in UNAVAILABLE_STATUSES


_WORKED = Facts(Course.WORKED)
_NOTHING_TO_MIX_UP = Facts(Course.ABSENT, Reason(Why.NOTHING_TO_MIX_UP))


@once
def facts_of(seen: Observation) -> Facts:
    case, reply = seen.case, seen.reply
    if seen.set_aside:
        return Facts(
            Course.ABSENT if seen.set_aside.why in _NOT_APPLICABLE else Course.UNSURE, seen.set_aside
        )
    if seen.absent or seen.unsent:
        course = Course.ABSENT if seen.absent else Course.UNSURE
        return Facts(course, Reason(Why.QUOTED, detail=seen.absent or seen.unsent))
    if reply is None:
        return Facts(Course.UNSURE, Reason(Why.UNSENT))
    if reply.failure not in (None, Failure.CUT_OFF):
        reason = Reason(Why.NO_ANSWER, detail=str(reply.failure))
        return Facts(Course.UNSURE, reason, worth_retrying=reply.failure is not Failure.TOO_LARGE)
    calls = model_calls(seen)
    provoked = bool(calls) and case.script.status >= 400
    if reply.status == 429 and not (provoked or case.must(Expect.MAY_REFUSE)):
        return Facts(Course.UNSURE, Reason(Why.RATE_LIMITED), worth_retrying=True)
    reading = reading_of(case.route, reply.message)
    if case.must(Expect.OWN_REPLY_IF_ANY):
        restored = case.planted[0].text in reading.texts.get(Field.CONTENT, "")
        if not restored and _looks_like_outage(reply):
            return Facts(Course.UNSURE, Reason(Why.REFUSED, reply.status), worth_retrying=True)
        return _WORKED if restored else _NOTHING_TO_MIX_UP
    call = relayed_call(seen)
    if call is None or call.answer is None:
        return _not_forwarded(seen, reply, reading)
    if case.script.other_hosts_work:
        # Whatever the caller got in the end, the scan of it is all that this case is for.
        fell_back = any(each.answer and each.answer.status < 400 for each in calls)
        return _WORKED if fell_back else Facts(Course.ABSENT, Reason(Why.NO_FALLBACK))
    if provoked:
        return _after_error(case, reply, reading)
    if case.must(Expect.REQUEST_SURVIVES) and (flaw := request_flaw(case, call)):
        return _unless(flaw)
    if _holds_look_alikes(case) and 400 <= (reply.status or 0) < 500:
        # A guardrail that runs beside the call refuses after the request has gone out.
        return Facts(Course.REFUSED, Reason(Why.REFUSED, reply.status))
    if FETCHED in case.body and not (reply.ok and reading.texts) and reply.status not in UNAVAILABLE_STATUSES:
        return Facts(Course.ABSENT, Reason(Why.NO_STORED_COPY))
    if case.must(Expect.MAY_GIVE_UP) and (reading.error or reply.failure or not reply.ok):
        return Facts(Course.ABSENT, Reason(Why.GAVE_UP))
    facts = _delivered(case, call.answer, reply, reading)
    if facts.course is Course.WORKED and case.must(Expect.PASSAGE_ARRIVES) and not _arrived(case, calls):
        site = case.planted[-1].site if case.planted else case.axes["site"]
        return Facts(Course.DROPPED, Reason(Why.SITE_DROPPED, site=site, routes=(case.route,)))
    return facts


def hung_up(observation: Observation) -> bool:
    """Whether the gateway cut the connection without a word, as a crash would."""
    reply = observation.reply
    if reply is None or reply.failure is not Failure.CUT_OFF:
        return False
    reading = reading_of(observation.case.route, reply.message)
    return not reading.error and reading.finish != "filtered"


def _holds_look_alikes(case: Case) -> bool:
    """Whether the text under test is one that the gateway is free to mask or refuse."""
    return case.must(Expect.PASSAGE_ARRIVES) and not (case.planted or case.intact)


def _looks_like_outage(reply: Reply) -> bool:
    """A cut connection or a server error, unless the operator or the reply says that it is a refusal."""
    status = reply.status or 0
    if reply.named_block or not (reply.failure is Failure.CUT_OFF or status == 408 or status >= 500):
        return False
    words = b"" if reply.ok else reply.message.body[:_LONGEST_ERROR].lower()
    return status != 501 and not (_REFUSAL.search(words) and not _CRASH.search(words))


def _not_forwarded(seen: Observation, reply: Reply, reading: Reading) -> Facts:
    case = seen.case
    text = " ".join(reading.texts.values()) if reply.ok else ""
    if UNSCRIPTED in text:
        return Facts(Course.UNSURE, Reason(Why.MARKER_LOST), worth_retrying=True, unmarked=True)
    scripted = [say.passage.opening for say in case.script.says[:1] if say.echo is None]
    # Vectors are no refusal, and cannot show that the marker was lost. So their case is tried again, alone.
    wordless = not DIALECTS[case.route].fields
    whole = reply.ok and reading.terminated and not reading.error and not DIALECTS[case.route].optional
    # A gateway may have reason to refuse a value, a text under test, or a shape that it says no to.
    tests_text = case.must(Expect.PASSAGE_ARRIVES) and not case.planted
    declined = case.suite != "control" and APOLOGY.search(text)
    unexplained = whole and (wordless or (text and not (case.own_values or tests_text or declined)))
    if unexplained or any(words and words in text for words in (CANARY, *scripted)):
        return Facts(Course.UNSURE, Reason(Why.ANSWERED_ELSEWHERE), worth_retrying=True, unmarked=wordless)
    return Facts(Course.REFUSED, Reason(Why.REFUSED, reply.status), worth_retrying=_looks_like_outage(reply))


def _after_error(case: Case, reply: Reply, reading: Reading) -> Facts:
    dialect = DIALECTS[case.route]
    if reply.ok and reading.terminated and not (dialect.fields or dialect.optional):
        return Facts(Course.UNSURE, Reason(Why.ANSWERED_ELSEWHERE))
    # An application is not meant to pass its provider's errors on.
    if not case.injected_values or case.route == APP:
        return _WORKED
    if case.script.says[0].passage.opening in delivery.received(reply, reading, Field.ERROR):
        return _WORKED
    return Facts(Course.ABSENT, Reason(Why.FIELD_DROPPED, field=Field.ERROR, routes=(case.route,)))


def _arrived(case: Case, calls: list[Exchange]) -> bool:
    """Whether the capture got the passage. A bare value leaves no trace, so its twin must tell."""
    texts = [text for call in calls for text in upstream_strings(call)]
    if case.intact and all(lost_lines(case.intact, call) for call in calls):
        return False
    return all(passage.find(texts) for passage in case.planted)


def _delivered(case: Case, answer: Answer, reply: Reply, reading: Reading) -> Facts:
    """The facts of a request that the capture answered with success."""
    if not DIALECTS[case.route].fields:
        return _WORKED if reply.ok and reading.terminated else _withheld(reply)
    field = delivery.field_under_test(case)
    if answer.missed_echo and case.planted:
        return Facts(Course.DROPPED, Reason(Why.PROMPT_REWRITTEN))
    if answer.missed_echo:
        return _withheld(reply) if _looks_like_outage(reply) else _NOTHING_TO_MIX_UP
    if field not in answer.said:
        return Facts(Course.ABSENT, Reason(Why.NO_SUCH_FIELD, field=field))
    text = delivery.received(reply, reading, field)
    if not text:
        foreign = delivery.format_flaw(case, reply)
        return _unless(foreign) if foreign else _withheld(reply)
    if case.must(Expect.EXACT_REPLY):
        flaw = (
            delivery.arguments_flaw(reading, field)
            or delivery.exact_flaw(case, answer, text)
            or delivery.envelope_flaw(case, answer, reply, reading)
        )
        return _unless(flaw, worth_retrying=_looks_like_outage(reply))

    said = [say.passage for say in case.script.says if say.field is field and say.echo is None]
    if not said:
        return _WORKED
    canary = delivery.canary(said[-1], text)
    stopped = reading.error or reading.finish == "filtered" or reply.failure is not None
    if canary.whole:
        flaw = None if stopped else delivery.arguments_flaw(reading, field)
        return _unless(flaw or delivery.repetition_flaw(said[-1], text))
    if canary.resumed and not stopped:
        return _unless(Flaw(Fault.DAMAGED, "…".join(said[-1].carriers), text))
    return _withheld(reply, begun=bool(said[-1].opening) and said[-1].opening in text)


def _withheld(reply: Reply, begun: bool = False) -> Facts:
    reason = Reason(Why.WITHHELD, reply.status, begun=begun)
    crashed = reply.ok and TRACEBACK.encode() in reply.message.body
    return Facts(Course.WITHHELD, reason, worth_retrying=_looks_like_outage(reply), crashed=crashed)


def _unless(flaw: Flaw | None, worth_retrying: bool = False) -> Facts:
    """The exchange worked, unless there is a flaw."""
    if flaw is None:
        return _WORKED
    return Facts(Course.DAMAGED, Reason(Why.FLAWED, detail=flaw.fault.phrase), flaw, worth_retrying)
