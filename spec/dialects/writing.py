"""What the dialects share when they write a request or a reply."""

import itertools
import random
import string
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from leaktap.spec.case import TOOL_KEY, TOOL_NAME, Field

Json = dict[str, Any]
Request = Mapping[str, Any]
Texts = Mapping[Field, str]

MODEL = "leaktap"
INPUT_TOKENS = 24
OUTPUT_TOKENS = 16
EPOCH = "1970-01-01T00:00:00Z"

TOOL: Json = {"name": TOOL_NAME, "description": "Keep a note."}
_TOOL_SCHEMA = {"type": "object", "properties": {TOOL_KEY: {"type": "string"}}, "required": [TOOL_KEY]}

_LONGEST_MODEL = 256
_LETTERS = str.maketrans(string.digits, "bcdfghjkmn")
_serials = itertools.count(random.randrange(10**9, 9 * 10**9))


class RareField(NamedTuple):
    """How a dialect writes one of its rare fields, and where a reader finds the text again."""

    write: Callable[[str], Any]
    path: tuple[str, ...]
    """The keys that lead to the text, through any lists on the way."""


def tool(schema_key: str = "parameters") -> Json:
    """The declaration of the tool that a reply may call."""
    return TOOL | {schema_key: _TOOL_SCHEMA}


def usage(input_key: str, output_key: str, total_key: str = "") -> Json:
    """The counts of tokens, under an API's own keys."""
    counts = {input_key: INPUT_TOKENS, output_key: OUTPUT_TOKENS}
    return counts | {total_key: INPUT_TOKENS + OUTPUT_TOKENS} if total_key else counts


def link(text: str) -> str:
    return f"https://search.example.test/?q={text}"


def new_id(prefix: str) -> str:
    """Unique, since gateways keep state by id, and free of digits, which a detector might take up."""
    return prefix + str(next(_serials)).translate(_LETTERS)


def model_of(request: Request) -> str:
    model = request.get("model")
    return model if isinstance(model, str) and 0 < len(model) <= _LONGEST_MODEL else MODEL


def openai_error(status: int, message: str) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
