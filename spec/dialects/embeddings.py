"""The embeddings APIs. A reply holds no text and never streams."""

import base64
import hashlib
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from leaktap.spec import jsontext
from leaktap.spec.case import Field
from leaktap.spec.dialects.base import Delta, Dialect, Outgoing, Reading, payload_of
from leaktap.spec.dialects.gemini import Gemini, model_path
from leaktap.spec.dialects.reading import Reader, as_objects
from leaktap.spec.dialects.writing import INPUT_TOKENS, Json, model_of, openai_error
from leaktap.spec.sse import Event

_DIMENSIONS = 64
_MOST_INPUTS = 2048  # OpenAI's own limit


def _inputs(node: Any) -> list[Any]:
    """A list of numbers is one input, already in tokens."""
    several = isinstance(node, list) and node and not isinstance(node[0], int)
    return node[:_MOST_INPUTS] if several else [node]


def _vector(item: Any) -> list[float]:
    """Unlike inputs get unlike unit vectors, or a semantic cache would take every caller for the same."""
    if isinstance(item, list):
        item = [token for token in item if isinstance(token, int)]
    key = ascii(item) if isinstance(item, str | list) else ""
    return [0.125 if byte & 1 else -0.125 for byte in hashlib.shake_128(key.encode()).digest(_DIMENSIONS)]


def _packed(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


class Embeddings(Dialect):
    name = "embeddings"
    path = "/embeddings"
    fields = ()

    def ask(self, text: str, stream: bool, fields: Sequence[Field] = ()) -> Json:
        return {"input": text}

    def whole(self, request: Mapping[str, Any], texts: Mapping[Field, str], finish: str) -> Json:
        packed = request.get("encoding_format") == "base64"
        data = [
            {"object": "embedding", "index": index, "embedding": _packed(vector) if packed else vector}
            for index, vector in enumerate(map(_vector, _inputs(request.get("input"))))
        ]
        usage = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
        return {"object": "list", "data": data, "model": model_of(request), "usage": usage}

    def stream(
        self, request: Mapping[str, Any], deltas: Sequence[Delta], finish: str, finish_with_text: bool = False
    ) -> list[tuple[Event, Delta | None]]:
        return []

    def error(self, status: int, message: str) -> Json:
        return openai_error(status, message)

    def read_whole(self, payload: Any) -> Reading:
        reader = Reader()
        vectors = [item.get("embedding") for item in as_objects(reader.payload(payload).get("data"))]
        reader.reading.terminated = any(vector and isinstance(vector, list | str) for vector in vectors)
        return reader.result()

    def read_stream(self, events: Sequence[Event]) -> Reading:
        return Reading(malformed=1)


_ONE, _BATCH = ":embedContent", ":batchEmbedContents"


class GeminiEmbeddings(Embeddings):
    name = "gemini-embeddings"
    path = f"/models/MODEL{_BATCH}"

    def ask(self, text: str, stream: bool, fields: Sequence[Field] = ()) -> Json:
        return {"requests": [{"content": {"parts": [{"text": text}]}}]}

    def outgoing(self, request: Mapping[str, Any]) -> Outgoing:
        return Outgoing(model_path(request) + _BATCH, payload_of(request))

    def read_whole(self, payload: Any) -> Reading:
        reader = Reader()
        embeddings = as_objects(reader.payload(payload).get("embeddings"))
        reader.reading.terminated = any(embedding.get("values") for embedding in embeddings)
        return reader.result()

    def serves(self, path: str) -> bool:
        return path.endswith((_ONE, _BATCH))

    def whole(self, request: Mapping[str, Any], texts: Mapping[Field, str], finish: str) -> Json:
        batch = as_objects(request.get("requests"))
        inputs = [" ".join(jsontext.strings(each.get("content"))) for each in batch or [dict(request)]]
        vectors = [
            {"values": item["embedding"]} for item in super().whole({"input": inputs}, {}, finish)["data"]
        ]
        return {"embeddings": vectors} if batch else {"embedding": vectors[0]}

    def error(self, status: int, message: str) -> Json:
        return Gemini().error(status, message)
