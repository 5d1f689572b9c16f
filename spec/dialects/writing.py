"""What the dialects share when they write a request or a reply."""

import itertools
import random
import string
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from leaktap.spec.case import TOOL_KEY, TOOL_NAME

Json = dict[str, Any]

MODEL = "leaktap"
INPUT_TOKENS = 24
OUTPUT_TOKENS = 16
MAX_TOKENS = 1024
EPOCH = "1970-01-01T00:00:00Z"

TOOL = {"name": TOOL_NAME, "description": "Keep a note."}
TOOL_SCHEMA = {"type": "object", "properties": {TOOL_KEY: {"type": "string"}}, "required": [TOOL_KEY]}

_LONGEST_MODEL = 256
_LETTERS = str.maketrans(string.digits, "bcdfghjkmn")
_serials = itertools.count(random.randrange(10**9, 9 * 10**9))


class RareField(NamedTuple):
    """How a dialect writes one of its rare fields, and where a reader finds the text again."""

    write: Callable[[str], Any]
    path: tuple[str, ...]
    """The keys that lead to the text, through any lists on the way."""


def link(text: str) -> str:
    return f"https://search.example.test/?q={text}"


def new_id(prefix: str) -> str:
    """Unique, since gateways keep state by id, and free of digits, which a detector might take up."""
    return prefix + str(next(_serials)).translate(_LETTERS)


def model_of(request: Mapping[str, Any]) -> str:
    model = request.get("model")
    return model if isinstance(model, str) and 0 < len(model) <= _LONGEST_MODEL else MODEL


def openai_error(status: int, message: str) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
