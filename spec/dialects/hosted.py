"""A vendor's own API inside a cloud's: Bedrock's InvokeModel, and Vertex AI's raw predictions.

The path names the model. The capture only answers in these, and never asks.
"""

import re
from base64 import b64encode
from collections.abc import Sequence

from leaktap.spec import eventstream, jsontext
from leaktap.spec.dialects.base import Unstreamed
from leaktap.spec.dialects.bedrock import Bedrock
from leaktap.spec.dialects.messages import Messages
from leaktap.spec.dialects.writing import Request
from leaktap.spec.sse import Event

INVOKE = re.compile(r"/model/(?P<model>.{1,2048})/invoke(?P<stream>-with-response-stream)?\Z")


def _frame(event: Event, payload: str) -> bytes:
    """Each of the vendor's events travels as base64 in a `chunk` frame."""
    if event.name == eventstream.ERROR:
        return eventstream.encode(event)
    chunk = {"bytes": b64encode(payload.encode("utf-8", "backslashreplace")).decode()}
    return eventstream.encode(Event(jsontext.dump(chunk), "chunk"))


class BedrockClaude(Messages):
    """A model's id may be an opaque ARN, so only the body tells whether the model is Claude."""

    name = "bedrock-claude"
    path = "/model/MODEL/invoke"
    pattern = INVOKE
    keep_alive = b""

    def plays(self, request: Request) -> bool:
        return "anthropic_version" in request and "messages" in request

    def stream_type(self, request: Request) -> str:
        return eventstream.CONTENT_TYPE

    def encode(self, request: Request, events: Sequence[Event], newline: str = "\n") -> list[bytes]:
        return [_frame(event, event.data) for event in events]

    def failure(self, request: Request, status: int, message: str) -> Unstreamed:
        return Bedrock().failure(request, status, message)


class BedrockNova(Bedrock):
    """Amazon's own models answer as Converse does, but wrap each event's payload in the event's name."""

    name = "bedrock-nova"
    path = "/model/amazon.nova-MODEL/invoke"
    pattern = INVOKE

    def serves(self, path: str) -> bool:
        return "amazon.nova-" in path and "embed" not in path and super().serves(path)

    def plays(self, request: Request) -> bool:
        return "messages" in request

    def encode(self, request: Request, events: Sequence[Event], newline: str = "\n") -> list[bytes]:
        return [_frame(event, f'{{"{event.name}":{event.data}}}') for event in events]


class VertexClaude(Messages):
    name = "vertex-claude"
    path = "/models/MODEL:rawPredict"
    pattern = re.compile(r"/models/(?!count-tokens:)(?P<model>[^/]+):(?:raw|(?P<stream>streamRaw))Predict\Z")

    def plays(self, request: Request) -> bool:
        return "anthropic_version" in request
