"""Answers on the routes that no dialect serves: those beside the model's, and those of unknown model APIs."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from leaktap.addon.provider.response import Response, json_response
from leaktap.spec.dialects import for_path, path_of
from leaktap.spec.dialects.writing import EPOCH, INPUT_TOKENS, MODEL, Json, model_of, new_id, openai_error
from leaktap.spec.observation import Message


def _model(request: Mapping[str, Any]) -> Json:
    """OpenAI's keys and Anthropic's together, since both use this path."""
    name = model_of(request)
    openai = {"id": name, "object": "model", "created": 0, "owned_by": MODEL}
    anthropic = {"type": "model", "display_name": name, "created_at": EPOCH}
    return openai | anthropic | {"lifecycle": "active"}


def _models(request: Mapping[str, Any]) -> Json:
    return {"object": "list", "data": [_model({})], "has_more": False, "first_id": MODEL, "last_id": MODEL}


def _batch(request: Mapping[str, Any]) -> Json:
    """Its requests came in an uploaded file, and are never run."""
    job = {"endpoint": "/v1/chat/completions", "input_file_id": "file", "completion_window": "24h"}
    return {"id": new_id("batch_"), "object": "batch", "status": "validating", "created_at": 0, **job}


_OLLAMA_MODELS = {"models": [{"name": MODEL, "model": MODEL, "modified_at": EPOCH, "details": {}}]}
_OLLAMA_MODEL = {"template": "", "details": {}, "model_info": {}, "capabilities": ["completion", "tools"]}
_READING, _POSTING = ("GET", "HEAD"), ("POST",)

# Each path, with its methods and its answer. The path's named groups join the request's own keys.
_ROUTES: tuple[tuple[str, tuple[str, ...], Callable[[Mapping[str, Any]], Json]], ...] = (
    (r"/v1/batches$", _POSTING, _batch),
    (r"/api/tags$", _READING, lambda request: _OLLAMA_MODELS),
    (r"/api/show$", _POSTING, lambda request: _OLLAMA_MODEL),
    (r"/api/version$", _READING, lambda request: {"version": "0.12.0"}),
    (r":countTokens$", _POSTING, lambda request: {"totalTokens": INPUT_TOKENS}),
    (r"/count-tokens$", _POSTING, lambda request: {"inputTokens": INPUT_TOKENS}),
    (r"/models$", _READING, _models),
    (r"/models/(?P<model>.{1,256})$", _READING, _model),
)


def answer_side_route(request: Message, body: Mapping[str, Any]) -> Response:
    """Errors never quote the request, which may hold a planted value."""
    path = path_of(request.target)
    for pattern, methods, answer in _ROUTES:
        if match := re.search(pattern, path):
            if request.start not in methods:
                return _wrong_method(methods)
            return json_response(200, answer({**body, **match.groupdict()}))
    if for_path(request.target):
        return _wrong_method(_POSTING)
    return json_response(404, openai_error(404, "no such route"))


def _wrong_method(allowed: tuple[str, ...]) -> Response:
    allow = ("allow", ", ".join(allowed))
    return json_response(405, openai_error(405, "method not allowed"), headers=(allow,))


# A model route that the capture cannot play gets an error that says so, and reports name it.
# An empty success would look to a gateway like a model with nothing to say.

# The names are fixed words, because a path may hold a planted value.
_UNPLAYED = {
    "transcription": r"/audio/(transcriptions|translations)",
    "image editing": r"/images/(edits|variations)",
    "video generation": r"/videos|:predictLongRunning",
    "reranking": r"/rerank",
    "OpenAI's Assistants or Conversations API": r"/(threads|conversations)(/[^/]+/(runs|items)|/runs)?",
    "OpenAI's compaction": r"/responses/compact",
    "Anthropic's text completions": r"/v1/complete",
    "Gemini's Interactions API": r"/interactions",
    "Cohere's own API": r"/v[12]/(chat|embed|generate)",
    "Text Generation Inference's own API": r"/generate_stream|/generate",
    "Replicate's predictions": r"/predictions",
    "a SageMaker endpoint": r"/endpoints/[^/]+/invocations(-response-stream)?",
    "a Bedrock agent": r"/agents/.+/text|/retrieveAndGenerate(Stream)?",
}
_PATTERNS = {name: re.compile(rf"(?:{pattern})\Z") for name, pattern in _UNPLAYED.items()}
_FOR_A_MODEL = re.compile(rb'"(model|input|inputs|inputText|instances|prompt|assistant_id|items)"')
"""Other services have some of these paths too."""
_LONGEST_PATH = 4096


def unplayed_route(request: Message) -> Response | None:
    """The answer to a request for a known model route that has no dialect."""
    if request.start != "POST" or for_path(request.target) or not _FOR_A_MODEL.search(request.body):
        return None
    path = path_of(request.target)[-_LONGEST_PATH:]
    return next((cannot_play(name) for name, pattern in _PATTERNS.items() if pattern.search(path)), None)


def cannot_play(name: str) -> Response:
    message = f"leaktap's capture cannot play {name}"
    # Amazon's clients read the message at the top level.
    return json_response(501, openai_error(501, message) | {"message": message}, unplayed=name)
