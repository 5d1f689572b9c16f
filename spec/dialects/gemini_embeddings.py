"""Gemini's embeddings, which a gateway asks for when it translates OpenAI's."""

from collections.abc import Mapping, Sequence
from typing import Any

from leaktap.spec import jsontext
from leaktap.spec.case import Field
from leaktap.spec.dialects.base import Outgoing, Reading, payload_of
from leaktap.spec.dialects.embeddings import Embeddings
from leaktap.spec.dialects.gemini import Gemini, model_path
from leaktap.spec.dialects.reading import Reader, as_objects
from leaktap.spec.dialects.writing import Json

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
