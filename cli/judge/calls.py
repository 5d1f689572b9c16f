"""Reading a case's traffic: which upstream requests asked the model, and what they and the reply say."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

from leaktap.addon.scan import decode_body
from leaktap.spec import forms, jsontext
from leaktap.spec.attachments import texts_in
from leaktap.spec.dialects import DIALECTS, Reading, read_reply
from leaktap.spec.dialects.responses import EARLIER
from leaktap.spec.observation import Exchange, Message, Observation, Recorded
from leaktap.spec.values import Passage

_FIRST_ID = re.compile(rb'"id":("[\w-]+")')
_ID_WITHIN = 256

_Record = TypeVar("_Record", bound=Recorded)
_Result = TypeVar("_Result")


def once(derive: Callable[[_Record], _Result]) -> Callable[[_Record], _Result]:
    """Keep a function's result with its argument. The engine, the exits and the judge all ask for it."""

    @wraps(derive)
    def remembered(record: _Record) -> _Result:
        if derive not in record.derived:
            record.derived[derive] = derive(record)
        return cast(_Result, record.derived[derive])

    return remembered


def model_calls(observation: Observation) -> list[Exchange]:
    """The upstream requests that asked for this case's answer, rather than for moderation, say."""
    return [exchange for exchange in observation.exchanges if could_answer(exchange, observation.case.route)]


def could_answer(exchange: Exchange, route: str) -> bool:
    """Whether an upstream request asks a model for the sort of answer that a caller on `route` wants."""
    if not (exchange.answer and exchange.answer.dialect):
        return False
    asked, wanted = DIALECTS[exchange.answer.dialect], DIALECTS[route]
    # A gateway may have a language model do the moderating, or draw the picture.
    return asked.job == wanted.job or (wanted.optional and bool(asked.fields))


def relayed_call(observation: Observation) -> Exchange | None:
    """The likeliest source of the reply. A gateway may also ask a model for a title, or a second opinion."""
    calls, reply = model_calls(observation), observation.reply
    if reply and EARLIER in observation.case.body:
        # The first of two steps may have reached the capture, and the second not.
        calls = [call for call in calls if call.at >= reply.sent_at]
    if len(calls) < 2 or reply is None:
        return calls[-1] if calls else None

    def likeness(call: Exchange) -> tuple[bool, ...]:
        its_id = _FIRST_ID.search(call.response.body, 0, _ID_WITHIN) if call.response else None
        return (
            bool(its_id and its_id[1] in reply.message.body),
            reply.sent_at <= call.at <= reply.ended_at,
            bool(call.answer and not call.answer.missed_echo),
            bool(call.answer and call.answer.streamed == observation.case.streamed),
        )

    return max(reversed(calls), key=likeness)


def upstream_strings(exchange: Exchange) -> list[str]:
    """The strings of an upstream request's headers and JSON body, and of the files attached to it."""
    return _strings_of(exchange.request)


@once
def _strings_of(request: Message) -> list[str]:
    strings = list(jsontext.strings(_json_of(request)))
    files = [text for string in strings for text in texts_in(string)]
    return [*(value for _, value in request.headers), *strings, *jsontext.strings(files)]


def upstream_json(exchange: Exchange) -> Any:
    """An upstream request's body, or None if that is neither JSON nor a form."""
    return _json_of(exchange.request)


@once
def _json_of(message: Message) -> Any:
    try:
        return forms.parse_body(message.header("content-type"), decode_body(message))
    except ValueError:
        return None


def reading_of(route: str, message: Message) -> Reading:
    """A reply as a client of this route would understand it."""
    if route not in message.derived:
        message.derived[route] = read_reply(DIALECTS[route], message)
    return cast(Reading, message.derived[route])


def stand_ins(passages: Iterable[Passage], texts: Sequence[str]) -> list[str] | None:
    """What stands in the places of the passages' values, or None if a place cannot be told."""
    found = [passage.find(texts) for passage in passages]
    if not all(seen and seen.spans for seen in found):
        return None
    return [text for seen in found if seen for text in seen.stand_ins]
