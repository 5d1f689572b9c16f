"""The routes that count a request's tokens. The prompt goes to the provider, and only a number comes back."""

from collections.abc import Mapping, Sequence
from typing import Any

from leaktap.spec.case import Field
from leaktap.spec.dialects.base import Reading
from leaktap.spec.dialects.embeddings import Embeddings
from leaktap.spec.dialects.messages import Messages
from leaktap.spec.dialects.reading import Reader
from leaktap.spec.dialects.writing import INPUT_TOKENS, Json


class InputTokens(Embeddings):
    """OpenAI's. Like embeddings, it takes an `input` and answers without words."""

    name = "input-tokens"
    path = "/responses/input_tokens"
    optional = True

    def whole(self, request: Mapping[str, Any], texts: Mapping[Field, str], finish: str) -> Json:
        return {"object": "response.input_tokens", "input_tokens": INPUT_TOKENS}

    def read_whole(self, payload: Any) -> Reading:
        reader = Reader()
        reader.reading.terminated = isinstance(reader.payload(payload).get("input_tokens"), int)
        return reader.result()


class CountTokens(InputTokens):
    """Anthropic's."""

    name = "count-tokens"
    path = "/messages/count_tokens"
    vendor = Messages.vendor

    def ask(self, text: str, stream: bool, fields: Sequence[Field] = ()) -> Json:
        return {"messages": [{"role": "user", "content": text}]}

    def auth_headers(self, key: str) -> dict[str, str]:
        return Messages().auth_headers(key)

    def whole(self, request: Mapping[str, Any], texts: Mapping[Field, str], finish: str) -> Json:
        return {"input_tokens": INPUT_TOKENS}

    def error(self, status: int, message: str) -> Json:
        return Messages().error(status, message)
