"""An application's own API. The user describes its requests, and its replies may have any shape.

So a reply is read without a path: the answer is whichever of its texts holds the words that every scripted
answer starts with.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from leaktap.spec import jsontext, sse
from leaktap.spec.case import CANARY, QUESTION, Field
from leaktap.spec.dialects.reading import Reading
from leaktap.spec.dialects.wordless import Wordless
from leaktap.spec.dialects.writing import Json, Request, Texts

APP = "app"

SESSION_KEYS = ("session", "conversation", "thread", "chat")
"""What applications call a conversation, with or without `id` after it."""

Path = tuple[str | int, ...]

_NUMBERED_LINE = re.compile(r"\w{1,2}:[\"\[{]")
"""The start of a line in Vercel's data stream, such as `0:"a token"`."""

_DEEPEST = 32


class App(Wordless):
    """Only the driver speaks it, so it has nothing to say as a provider.

    A request has the `text` of its last message, and may have steps around it. fixtures/suites/app.py lists
    them, and cli/engine/conversations.py carries them out.
    """

    name, job = APP, "generate"
    path = "the application"
    fields = (Field.CONTENT,)
    optional = False

    def ask(self, text: str, stream: bool, fields: Sequence[Field] = ()) -> Json:
        return {"text": text}

    def serves(self, path: str) -> bool:
        return False

    def whole(self, request: Request, texts: Texts, finish: str) -> Json:
        return {"answer": texts.get(Field.CONTENT, "")}

    def read(self, body: bytes) -> Reading:
        """Without the scripted words, the answer is whatever prose the application gave in their place."""
        texts = _texts(body)
        # A list of turns has the answer whole, whereas a list of tokens has it in pieces.
        spoken = texts if any(CANARY in text for text in texts) else _texts(body, across_lists=True)
        # In some streams each event repeats all the text so far, so the last copy counts.
        answers = [text[text.rindex(CANARY) :] for text in spoken if CANARY in text]
        prose = [text for text in texts if " " in text.strip() and QUESTION not in text]
        answer = max(answers, key=len, default=" ".join(prose))
        return Reading(
            texts={Field.CONTENT: answer} if answer else {}, terminated=bool(answers), finish="stop"
        )


def bare_key(key: object) -> str:
    """`X-Session-Id`, `sessionId` and `session_id` are one key."""
    return re.sub(r"^x-|[\W_]", "", str(key).lower())


def fields_of(body: bytes) -> Iterator[tuple[Path, str | int]]:
    """Every string and whole number in a reply, with its path in its event or line."""
    for _, data in _pieces(body):
        yield from _leaves(jsontext.parse(data))


def _texts(body: bytes, across_lists: bool = False) -> list[str]:
    """Each text that a client could put together. A stream's pieces are joined by event name and path."""
    joined: dict[Path, list[str]] = defaultdict(list)
    for name, data in _pieces(body):
        node = jsontext.parse(data)
        # In a stream of plain words, a piece such as 42 is text and no JSON.
        for path, leaf in _leaves(node if isinstance(node, dict | list | str) else data):
            steps = [key for key in path[:-1] if isinstance(key, str) or not across_lists]
            keys = [*steps, *(key for key in path[-1:] if isinstance(key, str))]
            joined[name, *keys] += [leaf] if isinstance(leaf, str) else []
    return ["".join(pieces) for pieces in joined.values()]


def _pieces(body: bytes) -> Iterable[tuple[str, str]]:
    """The name and data of each event of SSE or each line of JSON Lines, or else the whole body."""
    text = body.decode("utf-8-sig", "replace")
    lines = [line.strip("\r\x1e") for line in text.split("\n") if line.strip()]
    if not lines or jsontext.parse(text) is not None:
        return [("", text)]
    if any(line.startswith("data:") for line in lines):
        return [(event.name, event.data) for event in sse.decode(body + b"\n\n")]
    if _NUMBERED_LINE.match(lines[0]):
        return [(line.partition(":")[0], line.partition(":")[2]) for line in lines]
    if isinstance(jsontext.parse(lines[0]), dict | list | str):
        return [("", line) for line in lines]
    return [("", text)]


def _leaves(node: Any, path: Path = ()) -> Iterator[tuple[Path, str | int]]:
    if isinstance(node, str) or type(node) is int:
        yield path, node
    elif isinstance(node, dict | list) and len(path) < _DEEPEST:
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _leaves(value, (*path, key))
