"""Azure OpenAI: chat completions, with the model in the path and a content filter's word first."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from leaktap.spec.case import Field
from leaktap.spec.dialects.base import Outgoing
from leaktap.spec.dialects.chat import Chat
from leaktap.spec.dialects.writing import Json, model_of
from leaktap.spec.jsontext import dump
from leaktap.spec.sse import Event

_PATH = re.compile(r"/deployments/([^/]+)/chat/completions\Z")
_VERSION = "2024-10-21"

_HARMS = ("hate", "self_harm", "sexual", "violence")
_SAFE = {harm: {"filtered": False, "severity": "safe"} for harm in _HARMS}
_FILTERED = {"prompt_filter_results": [{"prompt_index": 0, "content_filter_results": _SAFE}]}
_OPENING = Event(dump({"id": "", "object": "", "created": 0, "model": "", "choices": [], **_FILTERED}))
"""The chunk that trips a gateway which reads `choices[0]` of every event."""


class Azure(Chat):
    name = "azure"
    path = "/openai/deployments/MODEL/chat/completions"

    def outgoing(self, request: Mapping[str, Any]) -> Outgoing:
        path = self.path.replace("MODEL", quote(model_of(request), safe=""))
        return Outgoing(f"{path}?api-version={_VERSION}", dict(request))

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"api-key": key}

    def serves(self, path: str) -> bool:
        return bool(_PATH.search(path))

    def incoming(self, path: str, query: str, body: Json) -> Json:
        return {"model": _PATH.findall(path)[0]} | body

    def whole(self, request: Mapping[str, Any], texts: Mapping[Field, str], finish: str) -> Json:
        return super().whole(request, texts, finish) | _FILTERED

    def encode(self, request: Mapping[str, Any], events: Sequence[Event], newline: str = "\n") -> list[bytes]:
        first, *rest = super().encode(request, events, newline)
        return [_OPENING.encode(newline) + first, *rest]
