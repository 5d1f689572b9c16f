"""The routes that take text and answer without any: token counts, moderation, images, speech and uploads."""

import re
import time
from base64 import b64decode
from collections.abc import Sequence
from typing import Any, ClassVar

from leaktap.spec import forms
from leaktap.spec.attachments import Attachment
from leaktap.spec.case import Field
from leaktap.spec.dialects.base import Deltas, Dialect, Outgoing, Stream, Unstreamed
from leaktap.spec.dialects.chat import Chat
from leaktap.spec.dialects.messages import Messages
from leaktap.spec.dialects.reading import Payloads, Reader, Reading, as_objects, as_word
from leaktap.spec.dialects.writing import EPOCH, INPUT_TOKENS, MODEL, Json, Request, Texts, model_of, new_id
from leaktap.spec.jsontext import dump

MOST_INPUTS = 2048
"""OpenAI's own limit on a list of inputs."""

_CATEGORIES = """
harassment harassment/threatening hate hate/threatening illicit illicit/violent self-harm
self-harm/instructions self-harm/intent sexual sexual/minors violence violence/graphic
"""
_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
_SILENCE = b64decode("UklGRigAAABXQVZFZm10IBAAAAABAAEAwF0AAIC7AAACABAAZGF0YQQAAAAAAAAA")
_LONGEST_NAME = 200


class Wordless(Dialect):
    """An API whose reply holds no text of the model's, and never streams."""

    fields: ClassVar[tuple[Field, ...]] = ()
    optional = True
    result_key: ClassVar[str]
    """The key that a successful reply has."""

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return {"input": text}

    def read_body(self, reader: Reader, body: Json) -> None:
        reader.reading.terminated = body.get(self.result_key) not in (None, "", [])

    def read_events(self, reader: Reader, payloads: Payloads) -> None:
        reader.reading.malformed = 1

    def stream(self, request: Request, deltas: Deltas, finish: str, finish_with_text: bool = False) -> Stream:
        return []


class _Anthropic(Wordless):
    vendor = Messages.vendor

    def auth_headers(self, key: str) -> dict[str, str]:
        return Messages().auth_headers(key)

    def error(self, status: int, message: str) -> Json:
        return Messages().error(status, message)


class InputTokens(Wordless):
    name = "input-tokens"
    path = "/responses/input_tokens"
    job = "count"
    result_key = "input_tokens"

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        return {"object": "response.input_tokens", "input_tokens": INPUT_TOKENS}


class CountTokens(_Anthropic):
    name = "count-tokens"
    path = "/messages/count_tokens"
    pattern = re.compile(r"(/messages/count_tokens|/count-tokens:rawPredict)\Z")  # The second is Vertex AI's.
    job = "count"
    result_key = "input_tokens"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return {"messages": [{"role": "user", "content": text}]}

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        return {"input_tokens": INPUT_TOKENS}


class Moderations(Wordless):
    name = job = "moderations"
    path = "/moderations"
    result_key = "results"

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        inputs, categories = request.get("input"), _CATEGORIES.split()
        count = len(inputs) if isinstance(inputs, list) and inputs and isinstance(inputs[0], str) else 1
        result = {
            "flagged": False,
            "categories": dict.fromkeys(categories, False),
            "category_scores": dict.fromkeys(categories, 0.0),
            "category_applied_input_types": {category: ["text"] for category in categories},
        }
        results = [result] * min(count, MOST_INPUTS)
        return {"id": new_id("modr-"), "model": model_of(request), "results": results}


class Images(Wordless):
    name = job = "images"
    path = "/images/generations"
    result_key = "data"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return {"prompt": text}

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        return {"created": int(time.time()), "data": [{"b64_json": _PIXEL}]}


class Speech(Wordless):
    """A successful reply is sound, so it is the one that is not JSON."""

    name = job = "speech"
    path = "/audio/speech"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return {"input": text, "voice": "alloy", "response_format": "wav"}

    def read_whole(self, payload: Any) -> Reading:
        return Reading(terminated=True) if payload is None else super().read_whole(payload or {})

    def read_body(self, reader: Reader, body: Json) -> None:
        """JSON is no sound."""

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        return {}

    def unstreamed(self, body: Json) -> Unstreamed:
        return Unstreamed(200, _SILENCE, (("content-type", "audio/wav"),))


def file_name(question: str, ending: str) -> str:
    """A name that keeps the question's words, so that its marker is found whatever the file holds."""
    return re.sub(r"[^\w ]", "", question)[:_LONGEST_NAME].strip() + ending


class Files(Wordless):
    """A request is a form, as `spec/forms.py` describes it."""

    name = job = "files"
    path = "/files"
    result_key = "id"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        file = Attachment("text/plain", f"{text}\n").address
        return {"purpose": "user_data", "filename": file_name(text, ".txt"), "file": file}

    def outgoing(self, request: Request) -> Outgoing:
        content_type, data = forms.encode(request)
        return Outgoing(Files.path, dict(request), (("Content-Type", content_type),), data)

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        """OpenAI's keys and Anthropic's together, since both use this path. The name is not repeated."""
        purpose = "batch" if request.get("purpose") == "batch" else "user_data"
        openai = {"object": "file", "bytes": 1, "created_at": int(time.time()), "purpose": purpose}
        anthropic = {"type": "file", "size_bytes": 1, "mime_type": "text/plain"}
        return {"id": new_id("file-"), "filename": "upload", "status": "processed", **openai, **anthropic}


class BatchFiles(Files):
    """A route of its own, because a gateway may take batch files and no other upload, or the reverse."""

    name = "batch-files"
    path = "/files?purpose=batch"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return self.holding(text)

    def holding(self, question: str, *more: str) -> Json:
        """A file with one chat request for each text."""
        request = {"method": "POST", "url": "/v1/chat/completions"}
        bodies = [{"model": MODEL, **Chat().ask(text, False)} for text in (question, *more)]
        lines = [dump({"custom_id": "a" * n, **request, "body": body}) for n, body in enumerate(bodies, 1)]
        file = Attachment("text/plain", "\n".join(lines) + "\n").address
        return {"purpose": "batch", "filename": file_name(question, ".jsonl"), "file": file}


class MessageBatches(_Anthropic):
    """Anthropic takes a batch's requests inline. OpenAI takes them as a file."""

    name = job = "message-batches"
    path = "/messages/batches"
    result_key = "id"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return {"requests": [{"custom_id": "first", "params": Messages().ask(text, False)}]}

    def outgoing(self, request: Request) -> Outgoing:
        model = {"model": as_word(request.get("model"))}
        batch = [each | {"params": model | each["params"]} for each in request["requests"]]
        return Outgoing(self.path, {"requests": batch})

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        counts = dict.fromkeys(("succeeded", "errored", "canceled", "expired"), 0)
        return {
            "id": new_id("msgbatch_"),
            "type": "message_batch",
            "processing_status": "in_progress",
            "request_counts": counts | {"processing": len(as_objects(request.get("requests")))},
            "created_at": EPOCH,
            "expires_at": EPOCH,
        }


SIDE_ROUTES = (
    CountTokens(),
    InputTokens(),
    Moderations(),
    Images(),
    Speech(),
    Files(),
    BatchFiles(),
    MessageBatches(),
)
