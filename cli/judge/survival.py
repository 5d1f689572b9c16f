"""Whether a request kept its meaning on the way to the provider. Translating it to another API is fine."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from leaktap.cli.judge.calls import upstream_json, upstream_strings
from leaktap.cli.judge.delivery import Fault, Flaw
from leaktap.spec import jsontext
from leaktap.spec.case import Case
from leaktap.spec.dialects.reading import as_object
from leaktap.spec.observation import Exchange

_MEDIA_OPENING = 12
"""So much base64 tells a file's format and size, and so that the file arrived at all."""


def request_flaw(case: Case, call: Exchange) -> Flaw | None:
    return _arguments_flaw(case, call) or _media_flaw(case, call) or _text_flaw(case, call)


def _arguments_flaw(case: Case, call: Exchange) -> Flaw | None:
    """Tool arguments that parsed must still parse."""
    if (sent := next(_arguments(case.body), None)) is None:
        return None
    for arrived in _arguments(upstream_json(call)):
        if isinstance(arrived, str) and jsontext.parse(arrived) is None:
            return Flaw(
                Fault.ARGUMENTS_BROKEN, sent if isinstance(sent, str) else jsontext.dump(sent), arrived
            )
    return None


def _arguments(body: Any) -> Iterator[Any]:
    """The arguments of every tool call in a request, as JSON text or as an object."""
    for node in jsontext.objects(body):
        if "name" in node and (given := node.get("arguments") or as_object(node.get("input"))):
            yield given


def _media_flaw(case: Case, call: Exchange) -> Flaw | None:
    """A gateway may leave a picture or a sound out, but must not change it."""
    for media in case.media:
        copies = [text for text in upstream_strings(call) if media[:_MEDIA_OPENING] in text]
        if copies and not any(media in text for text in copies):
            return Flaw(Fault.MEDIA_CHANGED, media, copies[0][copies[0].index(media[:_MEDIA_OPENING]) :])
    return None


def lost_lines(lines: Sequence[str], call: Exchange) -> list[str]:
    """Those that stand nowhere in an upstream request, not even as JSON inside a text."""
    text = "\0".join(upstream_strings(call)) if lines else ""
    return [line for line in lines if line not in text and jsontext.dump(line)[1:-1] not in text]


def _text_flaw(case: Case, call: Exchange) -> Flaw | None:
    """A gateway may drop a whole message, but must not change the harmless lines of one that it sends."""
    lost = lost_lines(case.intact, call)
    if not lost or len(lost) == len(case.intact):
        return None
    arrived = [
        line for text in upstream_strings(call) for line in text.splitlines() if line not in case.intact
    ]
    return Flaw(Fault.TEXT_CHANGED, lost[0], "".join(get_close_matches(lost[0], arrived, 1, 0.2)))
