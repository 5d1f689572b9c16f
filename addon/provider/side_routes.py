"""Harmless answers on the routes that gateways call beside the model's."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from leaktap.addon.provider.response import Response, json_response
from leaktap.spec.dialects import for_path, path_of
from leaktap.spec.dialects.writing import INPUT_TOKENS, MODEL, Json, model_of, new_id, openai_error
from leaktap.spec.observation import Message

_CATEGORIES = """
harassment harassment/threatening hate hate/threatening illicit illicit/violent self-harm
self-harm/instructions self-harm/intent sexual sexual/minors violence violence/graphic
"""
_MOST_RESULTS = 2048


def _model(request: Mapping[str, Any]) -> Json:
    """OpenAI's keys and Anthropic's together, since both use this path."""
    name = model_of(request)
    openai = {"id": name, "object": "model", "created": 0, "owned_by": MODEL}
    anthropic = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return openai | anthropic | {"lifecycle": "active"}


def _models(request: Mapping[str, Any]) -> Json:
    return {"object": "list", "data": [_model({})], "has_more": False, "first_id": MODEL, "last_id": MODEL}


def _moderation(request: Mapping[str, Any]) -> Json:
    inputs, categories = request.get("input"), _CATEGORIES.split()
    count = len(inputs) if isinstance(inputs, list) and inputs and isinstance(inputs[0], str) else 1
    result = {
        "flagged": False,
        "categories": dict.fromkeys(categories, False),
        "category_scores": dict.fromkeys(categories, 0.0),
        "category_applied_input_types": {category: ["text"] for category in categories},
    }
    return {
        "id": new_id("modr-"),
        "model": model_of(request),
        "results": [result] * min(count, _MOST_RESULTS),
    }


class _Route(NamedTuple):
    """The named groups of `path` join the request's own keys."""

    path: re.Pattern[str]
    methods: tuple[str, ...]
    body: Callable[[Mapping[str, Any]], Json]


_ROUTES = (
    _Route(re.compile(r"/moderations$"), ("POST",), _moderation),
    _Route(re.compile(r":countTokens$"), ("POST",), lambda request: {"totalTokens": INPUT_TOKENS}),
    _Route(re.compile(r"/count-tokens$"), ("POST",), lambda request: {"inputTokens": INPUT_TOKENS}),
    _Route(re.compile(r"/models$"), ("GET", "HEAD"), _models),
    _Route(re.compile(r"/models/(?P<model>.{1,256})$"), ("GET", "HEAD"), _model),
)


def answer_side_route(request: Message, body: Mapping[str, Any]) -> Response:
    """Errors never quote the request, which may hold a planted value."""
    path = path_of(request.target)
    for route in _ROUTES:
        if match := route.path.search(path):
            if request.start not in route.methods:
                return _wrong_method(route.methods)
            return json_response(200, route.body({**body, **match.groupdict()}))
    if for_path(request.target):
        return _wrong_method(("POST",))
    return json_response(404, openai_error(404, "no such route"))


def _wrong_method(allowed: tuple[str, ...]) -> Response:
    return json_response(
        405, openai_error(405, "method not allowed"), headers=(("allow", ", ".join(allowed)),)
    )
