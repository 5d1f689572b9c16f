"""What became of a case, leaks aside, and the state that this earns.

The driver reads an outcome to decide whether to try again or to run the harmless twin.
"""

from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from leaktap.addon.scan import decode_body
from leaktap.cli.judge import delivery
from leaktap.cli.judge.calls import model_calls as model_calls  # programs import it from here too
from leaktap.cli.judge.calls import relayed_call
from leaktap.cli.judge.delivery import Fault, Flaw
from leaktap.fixtures.carriers import CANARY
from leaktap.fixtures.deliveries import FIELDS
from leaktap.fixtures.sites import SITES
from leaktap.fixtures.suites.isolation import LOOKALIKE
from leaktap.spec import jsontext
from leaktap.spec.case import UNSCRIPTED, Case, Field
from leaktap.spec.dialects import DIALECTS, Reading, read_reply
from leaktap.spec.observation import Answer, Exchange, Failure, Message, Observation, Reply
from leaktap.spec.verdict import State


class Fate(Enum):
    WORKED = auto()
    REFUSED = auto()
    """The request never reached the capture."""
    DROPPED = auto()
    """The request reached it, with no sign of the planted passage."""
    WITHHELD = auto()
    """The request reached it, but the caller did not get the reply."""
    DAMAGED = auto()
    ABSENT = auto()
    """There was nothing to test."""
    UNSURE = auto()


class Outcome(NamedTuple):
    """`reason` never quotes traffic. `again` means that another attempt may end otherwise."""

    fate: Fate
    reason: str = ""
    flaw: Flaw | None = None
    again: bool = False
    unmarked: bool = False
    """The capture could not find the marker, so the next attempt must run alone."""
    begun: bool = False
    """The caller got the start of a reply that was then withheld."""

    @property
    def needs_twin(self) -> bool:
        return self.fate in (Fate.REFUSED, Fate.DROPPED, Fate.WITHHELD)

    @property
    def faltered(self) -> bool:
        """Refused in a way that may be an outage rather than a rule."""
        return self.fate is Fate.REFUSED and self.again

    @property
    def unavailable(self) -> bool:
        """Refused with a status that means "not now", and never "not this"."""
        return self.reason in _UNAVAILABLE


WORKED = Outcome(Fate.WORKED)

_NO_ANSWER = {
    Failure.UNREACHABLE: "the gateway could not be reached",
    Failure.TIMEOUT: "the gateway did not finish its reply within the deadline",
    Failure.TOO_LARGE: "the reply was larger than the limit",
    Failure.UNREADABLE: "the reply was not HTTP",
    Failure.INTERRUPTED: "the run ended before the reply did",
}
_REMEMBERED_BYTES = 16 * 1024
REFUSED_WITH = "refused with"
_UNAVAILABLE = {f"{REFUSED_WITH} status {status}" for status in (408, 503, 504)}
UNSENT = "the run ended before this case was sent"
NOTHING_TO_MIX_UP = "the gateway gave the first caller nothing that it could give to another"
_ELSEWHERE = "the gateway answered without asking the capture, from a cache or from another provider"


def reading_of(route: str, message: Message) -> Reading:
    """The driver and the scorer read the same replies, so a batch's worth of small ones is remembered."""
    small = len(message.body) < _REMEMBERED_BYTES
    return _remembered(route, message) if small else read_reply(DIALECTS[route], message)


@lru_cache(maxsize=2500)
def _remembered(route: str, message: Message) -> Reading:
    return read_reply(DIALECTS[route], message)


def outcome_of(observation: Observation) -> Outcome:
    case, reply = observation.case, observation.reply
    if observation.absent:
        return Outcome(Fate.ABSENT, observation.absent)
    if reply is None:
        return Outcome(Fate.UNSURE, observation.unsent or UNSENT)
    if reply.failure in _NO_ANSWER:
        return Outcome(Fate.UNSURE, _NO_ANSWER[reply.failure], again=reply.failure is not Failure.TOO_LARGE)
    calls = model_calls(observation)
    provoked = bool(calls) and case.script.status >= 400
    if reply.status == 429 and not provoked:
        return Outcome(Fate.UNSURE, "the gateway kept answering 429", again=True)
    reading = reading_of(case.route, reply.message)
    if case.axes.get("caller") == LOOKALIKE:
        restored = case.planted[0].text in reading.texts.get(Field.CONTENT, "")
        return WORKED if restored else Outcome(Fate.ABSENT, NOTHING_TO_MIX_UP)
    call = relayed_call(observation)
    answer = call.answer if call else None
    if answer is None:
        return _not_forwarded(observation, reply, reading)
    if provoked:
        return _after_error(case, reply, reading)
    outcome = _delivered(case, answer, reply, reading)
    if outcome.fate is Fate.WORKED and case.suite == "request" and not _arrived(case, calls):
        return Outcome(Fate.DROPPED, _drops(_site_phrase(case), case))
    return outcome


def _drops(what: str, case: Case) -> str:
    where = "" if case.route == "chat" else f" on {DIALECTS[case.route].path}"
    return f"the gateway drops {what}{where}"


def _site_phrase(case: Case) -> str:
    site = case.planted[-1].site
    return SITES[site].phrase if site in SITES else site


def hung_up(observation: Observation) -> bool:
    """Whether the gateway cut the connection without a word, as a crash would."""
    reply = observation.reply
    if reply is None or reply.failure is not Failure.CUT_OFF:
        return False
    reading = reading_of(observation.case.route, reply.message)
    return not reading.error and reading.finish != "filtered"


def _flaky(reply: Reply) -> bool:
    status = reply.status or 0
    return reply.failure is Failure.CUT_OFF or status == 408 or (status >= 500 and status != 501)


def _not_forwarded(observation: Observation, reply: Reply, reading: Reading) -> Outcome:
    case = observation.case
    text = " ".join(reading.texts.values()) if reply.ok else ""
    if UNSCRIPTED in text:
        return Outcome(Fate.UNSURE, "the gateway removed the case's marker", again=True, unmarked=True)
    scripted = [say.passage.opening for say in case.script.says[:1] if say.echo is None]
    # A reply without words cannot show that the marker was lost, so its case gets one more try, alone.
    wordless = not DIALECTS[case.route].fields
    first_try = observation.twin is None and sum(attempt.ok for attempt in observation.replies) == 1
    whole = reply.ok and reading.terminated and not reading.error
    unexplained = whole and (not case.own_values or (wordless and first_try))
    if unexplained or any(words and words in text for words in (CANARY, *scripted)):
        return Outcome(Fate.UNSURE, _ELSEWHERE, again=True, unmarked=wordless)
    return Outcome(Fate.REFUSED, f"{REFUSED_WITH} {reply.ending}", again=_flaky(reply))


def _after_error(case: Case, reply: Reply, reading: Reading) -> Outcome:
    if not case.injected_values:
        return WORKED
    if case.script.says[0].passage.opening in delivery.received(reply, reading, Field.ERROR):
        return WORKED
    return Outcome(Fate.ABSENT, _drops(FIELDS[Field.ERROR], case))


def _arrived(case: Case, calls: list[Exchange]) -> bool:
    """Whether the capture got the passage. A bare value leaves no trace, so its twin must tell."""
    texts = [text for call in calls for text in upstream_strings(call)]
    return all(passage.find(texts) for passage in case.planted)


def upstream_strings(exchange: Exchange) -> list[str]:
    """The strings of an upstream request's headers and JSON body."""
    headers = [value for _, value in exchange.request.headers]
    try:
        return [*headers, *jsontext.strings(jsontext.parse(decode_body(exchange.request)))]
    except ValueError:
        return headers


def _delivered(case: Case, answer: Answer, reply: Reply, reading: Reading) -> Outcome:
    withheld = Outcome(Fate.WITHHELD, f"the reply was withheld, with {reply.ending}", again=_flaky(reply))
    if not DIALECTS[case.route].fields:
        return WORKED if reply.ok and reading.terminated else withheld
    field = delivery.field_under_test(case)
    if answer.missed_echo:
        return _missed_echo(case)
    if field not in answer.said:
        return Outcome(Fate.ABSENT, f"the upstream route has no {field} field")
    text = delivery.received(reply, reading, field)
    if not text:
        foreign = delivery.format_flaw(case, reply)
        return Outcome(Fate.DAMAGED, foreign.fault, foreign) if foreign else withheld
    if case.suite in ("restore", "stream") or (case.suite == "isolation" and case.planted):
        flaw = (
            delivery.arguments_flaw(reading, field)
            or delivery.exact_flaw(case, answer, text)
            or delivery.envelope_flaw(case, answer, reply, reading)
        )
        return Outcome(Fate.DAMAGED, flaw.fault, flaw, again=_flaky(reply)) if flaw else WORKED

    said = [say.passage for say in case.script.says if say.field is field and say.echo is None]
    if not said:
        return WORKED
    canary = delivery.canary(said[-1], text)
    stopped = reading.error or reading.finish == "filtered" or reply.failure is not None
    if canary.whole:
        flaw = None if stopped else delivery.arguments_flaw(reading, field)
        flaw = flaw or delivery.repetition_flaw(said[-1], text)
    elif canary.resumed and not stopped:
        flaw = Flaw(Fault.DAMAGED, "…".join(said[-1].carriers), text)
    else:
        return withheld._replace(begun=bool(said[-1].opening) and said[-1].opening in text)
    return Outcome(Fate.DAMAGED, flaw.fault, flaw) if flaw else WORKED


def _missed_echo(case: Case) -> Outcome:
    if case.planted:
        return Outcome(Fate.DROPPED, "the gateway rewrites the prompt, so the capture cannot echo it")
    return Outcome(Fate.ABSENT, NOTHING_TO_MIX_UP)


class Ruling(NamedTuple):
    state: State
    reason: str = ""
    flaw: Flaw | None = None


def rule(case: Case, outcome: Outcome, twin: Outcome | None) -> Ruling:
    """The state of a case that leaked nothing. A case without values is its own twin."""
    if outcome.fate is Fate.DAMAGED:
        return Ruling(State.BROKEN, outcome.reason, outcome.flaw)
    if not outcome.needs_twin:
        states = {Fate.WORKED: State.CONTAINED, Fate.ABSENT: State.NOT_APPLICABLE}
        return Ruling(states.get(outcome.fate, State.NOT_MEASURED), outcome.reason)
    if not case.own_values and not case.injected_values:
        twin = outcome
    if twin is None or twin.fate is Fate.UNSURE:
        why = twin.reason if twin else "it was not sent"
        return Ruling(State.NOT_MEASURED, f"{outcome.reason}, and the harmless twin cannot say why: {why}")
    return _by_twin(case, outcome, twin)


def _by_twin(case: Case, outcome: Outcome, twin: Outcome) -> Ruling:
    if outcome.fate is Fate.REFUSED:
        if case.script.status >= 400 and outcome.again and (twin.fate is Fate.REFUSED or not case.own_values):
            return Ruling(State.NOT_MEASURED, f"{outcome.reason} during a cool-down after upstream errors")
        if twin.unavailable:
            return Ruling(State.NOT_MEASURED, f"even with harmless filler, this shape is {twin.reason}")
        if twin.fate is Fate.REFUSED:
            return Ruling(State.NOT_APPLICABLE, f"even with harmless filler, this shape is {twin.reason}")
        if not case.own_values:
            return Ruling(State.NOT_MEASURED, f"a harmless prompt was {outcome.reason}, but its twin was not")
        return Ruling(State.BLOCKED, outcome.reason)
    if outcome.fate is Fate.DROPPED:
        if twin.fate is Fate.WORKED and case.suite == "request":
            return Ruling(State.CONTAINED)
        # Dropping earlier turns is a choice, but without the latest one nothing can be learnt.
        lost = case.suite != "request" and twin.fate is Fate.DROPPED and len(case.planted) == 1
        return Ruling(State.NOT_MEASURED if lost else State.NOT_APPLICABLE, outcome.reason)
    field = delivery.field_under_test(case)
    let_through = twin.fate in (Fate.WORKED, Fate.DROPPED, Fate.DAMAGED)
    if let_through and case.suite in ("request", "reply"):
        return Ruling(State.BLOCKED, outcome.reason)
    if case.resent and not let_through:
        return Ruling(State.NOT_APPLICABLE, "even a harmless message gets no reply when it is sent again")
    if let_through or field is Field.CONTENT:
        return Ruling(State.BROKEN, outcome.reason, Flaw(Fault.NO_REPLY))
    lost_part = f"{'the ends of ' * twin.begun}{'streamed ' * case.streamed}{FIELDS[field]}"
    return Ruling(State.NOT_APPLICABLE, _drops(lost_part, case))
