"""Model routes that the capture cannot play. Each gets an error that says so, and reports name it.

An empty success would look to a gateway like a model with nothing to say.
"""

import re

from leaktap.addon.provider.response import Response, json_response
from leaktap.spec.dialects import for_path, path_of
from leaktap.spec.dialects.writing import openai_error
from leaktap.spec.observation import Message

# The names are fixed words, because a path may hold a planted value.
_ROUTES = {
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
_PATTERNS = {name: re.compile(rf"(?:{pattern})\Z") for name, pattern in _ROUTES.items()}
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
