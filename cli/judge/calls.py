"""Which of a case's upstream requests asked the model, and which of those the caller's reply came from."""

import re

from leaktap.spec.dialects import DIALECTS
from leaktap.spec.observation import Exchange, Observation

_FIRST_ID = re.compile(rb'"id":("[\w-]+")')
_ID_WITHIN = 256


def model_calls(observation: Observation) -> list[Exchange]:
    """The upstream requests that asked for this case's answer, rather than for moderation, say."""
    speaks = bool(DIALECTS[observation.case.route].fields)
    return [
        exchange
        for exchange in observation.exchanges
        if exchange.answer and exchange.answer.dialect
        if bool(DIALECTS[exchange.answer.dialect].fields) == speaks
    ]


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
