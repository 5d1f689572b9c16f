"""OpenAI chat completions."""

from collections.abc import Mapping, Sequence
from copy import deepcopy

from leaktap.spec.case import TOOL_KEY, TOOL_NAME, Field
from leaktap.spec.dialects.base import Delta
from leaktap.spec.dialects.choices import ChoicesDialect
from leaktap.spec.dialects.reading import Reader, as_arguments, as_object, as_objects, as_text, text_at
from leaktap.spec.dialects.writing import TOOL, TOOL_SCHEMA, Json, RareField, link, new_id
from leaktap.spec.jsontext import dump

_KEYS = {
    Field.CONTENT: "content",
    Field.REASONING: "reasoning_content",
    Field.REFUSAL: "refusal",
    Field.SECOND_CHOICE: "content",
    Field.RECORD: "record_field",
}


def _call(arguments: str) -> Json:
    function = {"name": TOOL_NAME, "arguments": arguments}
    return {"id": new_id("call_"), "type": "function", "function": function}


def _citation(text: str) -> Json:
    cited = {"title": text, "url": link(text), "start_index": 0, "end_index": 3}
    return {"annotations": [{"type": "url_citation", "url_citation": cited}]}


def _custom_call(text: str) -> Json:
    call = {"index": 0, "id": new_id("call_"), "type": "custom", "custom": {"name": TOOL_NAME, "input": text}}
    return {"tool_calls": [call]}


_RARE = {
    Field.REASONING_KEY: RareField(lambda text: {"reasoning": text}, ("reasoning",)),
    Field.REASONING_DETAILS: RareField(
        lambda text: {"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text}]},
        ("reasoning_details", "text"),
    ),
    Field.CITATION: RareField(_citation, ("annotations", "url_citation", "title")),
    Field.TRANSCRIPT: RareField(
        lambda text: {"audio": {"id": "audio_a", "data": "", "expires_at": 0, "transcript": text}},
        ("audio", "transcript"),
    ),
    Field.FUNCTION_CALL: RareField(
        lambda text: {"function_call": {"name": TOOL_NAME, "arguments": dump({TOOL_KEY: text})}},
        ("function_call", "arguments"),
    ),
    Field.CUSTOM_TOOL: RareField(_custom_call, ("tool_calls", "custom", "input")),
}

_ASKED_FOR_BY: dict[Field, Json] = {
    Field.TOOL_ARGUMENTS: {"tools": [{"type": "function", "function": {**TOOL, "parameters": TOOL_SCHEMA}}]},
    Field.TRANSCRIPT: {"modalities": ["text", "audio"], "audio": {"voice": "alloy", "format": "pcm16"}},
    Field.FUNCTION_CALL: {"functions": [{**TOOL, "parameters": TOOL_SCHEMA}]},
    Field.CUSTOM_TOOL: {"tools": [{"type": "custom", "custom": TOOL}]},
}


def _said(field: Field, text: str) -> Json:
    """The keys of a message or a delta that hold a field other than tool arguments."""
    return _RARE[field].write(text) if field in _RARE else {_KEYS[field]: text}


class Chat(ChoicesDialect):
    name = "chat"
    path = "/chat/completions"
    fields = (
        Field.CONTENT,
        Field.TOOL_ARGUMENTS,
        Field.REASONING,
        Field.REFUSAL,
        Field.SECOND_CHOICE,
        Field.RECORD,
    )
    rare_fields = tuple(_RARE)
    uncut = (Field.CITATION, Field.FUNCTION_CALL, Field.CUSTOM_TOOL)
    id_prefix = "chatcmpl-"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        request: Json = {"messages": [{"role": "user", "content": text}]}
        for field in fields:
            request |= deepcopy(_ASKED_FOR_BY.get(field, {}))
        return request

    def whole_choice(self, texts: Mapping[Field, str]) -> Json:
        message: Json = {"role": "assistant", "content": None if texts else "", "refusal": None}
        for field, text in texts.items():
            if field is Field.TOOL_ARGUMENTS:
                message["tool_calls"] = [_call(text)]
            else:
                message |= _said(field, text)
        return {"message": message}

    def opening_choice(self, field: Field | None) -> Json | None:
        if field is None:
            return {"delta": {"role": "assistant", "content": ""}}
        if field is Field.TOOL_ARGUMENTS:
            return {"delta": {"tool_calls": [{"index": 0, **_call("")}]}}
        return None

    def chunk_choice(self, delta: Delta | None) -> Json:
        if delta is None:
            return {"delta": {}}
        if delta.field is Field.TOOL_ARGUMENTS:
            return {"delta": {"tool_calls": [{"index": 0, "function": {"arguments": delta.text}}]}}
        return {"delta": _said(*delta)}

    def read_choice(self, reader: Reader, choice: Json, first: bool) -> None:
        message = as_object(choice.get("delta") or choice.get("message"))
        reader.add(Field.CONTENT if first else Field.SECOND_CHOICE, as_text(message.get("content")))
        if not first:
            return
        # Some gateways send the same reasoning under both names.
        reader.add(Field.REASONING, as_text(message.get("reasoning_content") or message.get("reasoning")))
        reader.add(Field.REFUSAL, as_text(message.get("refusal")))
        reader.add(Field.RECORD, as_text(message.get("record_field")))
        for field, rare in _RARE.items():
            if rare.path[0] in message:
                reader.add(field, text_at(message, rare.path))
        for position, call in enumerate(as_objects(message.get("tool_calls"))):
            arguments = as_arguments(as_object(call.get("function")).get("arguments"))
            reader.add(Field.TOOL_ARGUMENTS, arguments, call.get("index", position))
