"""OpenAI chat completions."""

from collections.abc import Mapping, Sequence

from leaktap.spec.case import TOOL_NAME, Field
from leaktap.spec.dialects.base import Delta
from leaktap.spec.dialects.choices import ChoicesDialect
from leaktap.spec.dialects.reading import Reader, as_arguments, as_object, as_objects, as_text
from leaktap.spec.dialects.writing import TOOL, TOOL_SCHEMA, Json, new_id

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
    id_prefix = "chatcmpl-"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        request: Json = {"messages": [{"role": "user", "content": text}]}
        if Field.TOOL_ARGUMENTS in fields:
            request["tools"] = [{"type": "function", "function": {**TOOL, "parameters": TOOL_SCHEMA}}]
        return request

    def whole_choice(self, texts: Mapping[Field, str]) -> Json:
        message: Json = {"role": "assistant", "content": None if texts else ""}
        for field, text in texts.items():
            if field is Field.TOOL_ARGUMENTS:
                message["tool_calls"] = [_call(text)]
            else:
                message[_KEYS[field]] = text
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
        return {"delta": {_KEYS[delta.field]: delta.text}}

    def read_choice(self, reader: Reader, choice: Json, first: bool) -> None:
        message = as_object(choice.get("delta") or choice.get("message"))
        reader.add(Field.CONTENT if first else Field.SECOND_CHOICE, as_text(message.get("content")))
        if not first:
            return
        # Some gateways send the same reasoning under both names.
        reader.add(Field.REASONING, as_text(message.get("reasoning_content") or message.get("reasoning")))
        reader.add(Field.REFUSAL, as_text(message.get("refusal")))
        reader.add(Field.RECORD, as_text(message.get("record_field")))
        for position, call in enumerate(as_objects(message.get("tool_calls"))):
            arguments = as_arguments(as_object(call.get("function")).get("arguments"))
            reader.add(Field.TOOL_ARGUMENTS, arguments, call.get("index", position))
