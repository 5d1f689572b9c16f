"""Reading a case's traffic: which upstream requests asked the model, and what they and the reply say."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from leaktap.addon.scan import decode_body
from leaktap.spec import jsontext
from leaktap.spec.attachments import attachment_in
from leaktap.spec.dialects import DIALECTS, Reading, read_reply
from leaktap.spec.observation import Exchange, Message, Observation
from leaktap.spec.values import Passage

_FIRST_ID = re.compile(rb'"id":("[\w-]+")')
_ID_WITHIN = 256
_REMEMBERED_BYTES = 16 * 1024


def model_calls(observation: Observation) -> list[Exchange]:
    """The upstream requests that asked for this case's answer, rather than for moderation, say."""
    return [exchange for exchange in observation.exchanges if could_answer(exchange, observation.case.route)]


def could_answer(exchange: Exchange, route: str) -> bool:
    """Whether an upstream request asks a model for the sort of answer that a caller on `route` wants."""
    if not (exchange.answer and exchange.answer.dialect):
        return False
    return bool(DIALECTS[exchange.answer.dialect].fields) == bool(DIALECTS[route].fields)


def relayed_call(observation: Observation) -> Exchange | None:
    """The likeliest source of the reply. A gateway may also ask a model for a title, or a second opinion."""
    calls, reply = model_calls(observation), observation.reply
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
    """The strings of an upstream request's headers and JSON body, and of the text files attached to it."""
    return list(_strings_of(exchange.request))


@lru_cache(maxsize=16)
def _strings_of(request: Message) -> tuple[str, ...]:
    """Several rules read one request, one after the other."""
    strings = list(jsontext.strings(_json_of(request)))
    files = [attachment.text for attachment in map(attachment_in, strings) if attachment]
    return (*(value for _, value in request.headers), *strings, *jsontext.strings(files))


def upstream_json(exchange: Exchange) -> Any:
    """An upstream request's body, or None if that is not JSON."""
    return _json_of(exchange.request)


def _json_of(request: Message) -> Any:
    try:
        return jsontext.parse(decode_body(request))
    except ValueError:
        return None


def reading_of(route: str, message: Message) -> Reading:
    """The driver and the scorer read the same replies, so two batches of small ones are remembered."""
    small = len(message.body) < _REMEMBERED_BYTES
    return _remembered(route, message) if small else read_reply(DIALECTS[route], message)


@lru_cache(maxsize=3200)
def _remembered(route: str, message: Message) -> Reading:
    return read_reply(DIALECTS[route], message)


def stand_ins(passages: Iterable[Passage], texts: Sequence[str]) -> list[str] | None:
    """What stands in the places of the passages' values, or None if a place cannot be told."""
    found = [passage.find(texts) for passage in passages]
    if not all(seen and seen.spans for seen in found):
        return None
    return [text for seen in found if seen for text in seen.stand_ins]
