"""The embeddings APIs. A reply holds no text and never streams."""

import base64
import hashlib
import re
import struct
from collections.abc import Sequence
from typing import Any

from leaktap.spec import jsontext
from leaktap.spec.case import Field
from leaktap.spec.dialects.base import Outgoing, payload_of
from leaktap.spec.dialects.gemini import Gemini, model_path
from leaktap.spec.dialects.hosted import INVOKE
from leaktap.spec.dialects.reading import Reader, as_objects
from leaktap.spec.dialects.wordless import MOST_INPUTS, Wordless
from leaktap.spec.dialects.writing import INPUT_TOKENS, Json, Request, Texts, model_of

TOPIC = "(topic)"
"""The provider adds this key to a request whose script has a topic."""

_DIMENSIONS, _MOST_DIMENSIONS = 64, 4096
_KNOWN_DIMENSIONS = {
    "text-embedding-ada-002": 1536,
    "text-embedding-3-small": 1536,
    "text-embedding-3-large": 3072,
}


def _vectors(node: Any, request: Request) -> list[list[float]]:
    """A list of numbers is one input, already in tokens."""
    several = isinstance(node, list) and node and not isinstance(node[0], int)
    return [_vector(item, request) for item in (node[:MOST_INPUTS] if several else [node])]


def _vector(item: Any, request: Request) -> list[float]:
    """Unlike inputs get unlike unit vectors, or a semantic cache would take every caller for the same.

    Inputs on one `TOPIC` all get the same vector, so that a question finds the document that it is about.
    """
    if isinstance(item, list):
        item = [token for token in item if isinstance(token, int)]
    key = request.get(TOPIC) or (ascii(item) if isinstance(item, str | list) else "")
    size = _dimensions(request)
    part = round(size**-0.5, 6)
    return [part if byte & 1 else -part for byte in hashlib.shake_128(str(key).encode()).digest(size)]


def _dimensions(request: Request) -> int:
    """A vector store may have been set up for the size that the real model gives."""
    asked = request.get("dimensions")
    if type(asked) is int and 0 < asked <= _MOST_DIMENSIONS:
        return asked
    return _KNOWN_DIMENSIONS.get(model_of(request), _DIMENSIONS)


def _packed(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


class Embeddings(Wordless):
    name = job = "embeddings"
    path = "/embeddings"
    optional = False

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        if "prompt" in request and "input" not in request:
            # Ollama's older /api/embeddings ends in this path too.
            return {"embedding": _vector(request["prompt"], request)}
        packed = request.get("encoding_format") == "base64"
        data = [
            {"object": "embedding", "index": index, "embedding": _packed(vector) if packed else vector}
            for index, vector in enumerate(_vectors(request.get("input"), request))
        ]
        counts = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
        return {"object": "list", "data": data, "model": model_of(request), "usage": counts}

    def read_body(self, reader: Reader, body: Json) -> None:
        vectors = [item.get("embedding") for item in as_objects(body.get("data"))]
        reader.reading.terminated = any(vector and isinstance(vector, list | str) for vector in vectors)


class GeminiEmbeddings(Embeddings):
    name = "gemini-embeddings"
    path = "/models/MODEL:batchEmbedContents"
    pattern = re.compile(r":(embedContent|batchEmbedContents)\Z")

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return {"requests": [{"content": {"parts": [{"text": text}]}}]}

    def outgoing(self, request: Request) -> Outgoing:
        return Outgoing(f"{model_path(request)}:batchEmbedContents", payload_of(request))

    def read_body(self, reader: Reader, body: Json) -> None:
        reader.reading.terminated = any(each.get("values") for each in as_objects(body.get("embeddings")))

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        batch = as_objects(request.get("requests"))
        inputs = [" ".join(jsontext.strings(each.get("content"))) for each in batch or [dict(request)]]
        vectors = [{"values": vector} for vector in _vectors(inputs, request)]
        return {"embeddings": vectors} if batch else {"embedding": vectors[0]}

    def error(self, status: int, message: str) -> Json:
        return Gemini().error(status, message)


class VertexEmbeddings(Wordless):
    """Vertex AI's `:predict`, which also serves models that do something else."""

    name, job = "vertex-embeddings", Embeddings.job
    path = "/models/MODEL:predict"
    pattern = re.compile(r":predict\Z")
    result_key = "predictions"

    def plays(self, request: Request) -> bool:
        return any("content" in instance for instance in as_objects(request.get("instances")))

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        statistics = {"token_count": INPUT_TOKENS, "truncated": False}
        instances = as_objects(request.get("instances"))[:MOST_INPUTS]
        vectors = [_vector(each.get("content"), request) for each in instances]
        return {"predictions": [{"embeddings": {"values": v, "statistics": statistics}} for v in vectors]}


class BedrockEmbeddings(Wordless):
    """Amazon's Titan and Cohere's models, under InvokeModel."""

    name, job = "bedrock-embeddings", Embeddings.job
    path = "/model/EMBEDDING-MODEL/invoke"
    result_key = "embedding"

    def serves(self, path: str) -> bool:
        named = INVOKE.search(path)
        return named is not None and "embed" in named["model"].lower()

    def plays(self, request: Request) -> bool:
        return "inputText" in request or "texts" in request

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        if "texts" not in request:
            vector = _vector(request.get("inputText"), request)
            return {"embedding": vector, "inputTextTokenCount": INPUT_TOKENS}
        vectors = _vectors(request["texts"], request)
        if request.get("embedding_types"):
            return {"id": "", "response_type": "embeddings_by_type", "embeddings": {"float": vectors}}
        return {"id": "", "response_type": "embeddings_floats", "embeddings": vectors}


class OllamaEmbeddings(Wordless):
    name, job = "ollama-embeddings", Embeddings.job
    path = "/api/embed"
    result_key = "embeddings"

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        vectors = _vectors(request.get("input"), request)
        return {"model": model_of(request), "embeddings": vectors, "prompt_eval_count": INPUT_TOKENS}


OTHER_EMBEDDINGS = (GeminiEmbeddings(), VertexEmbeddings(), BedrockEmbeddings(), OllamaEmbeddings())
