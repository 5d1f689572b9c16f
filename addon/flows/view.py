"""The text of the `leaktap` content view."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from leaktap.spec import eventstream, sse
from leaktap.spec.dialects import DIALECTS, decoder_for

EVENT_CUT = "│"
WRITE_CUT = "✂"
_WIDTH = 76


def describe(about: Mapping[str, Any], body: bytes, is_request: bool, compressed: bool = False) -> str:
    """`about` is a flow's leaktap metadata, and `body` has lost its content coding."""
    findings = about.get("findings") or ["none" if "findings" in about else "not scored yet"]
    sections: dict[str, list[str]] = {
        "Case": [f"{about['case']} ({about['leg']})"] if about.get("case") else [],
        "Findings": [line for finding in findings for line in _wrapped(finding)],
    }
    events = [] if is_request else decoder_for(body).feed(body)
    if is_request:
        sections["Chunk extensions"] = [_text(extension) for extension in about["extensions"]]
        sections["Trailers"] = [f"{name}: {value}" for name, value in about["trailers"]]
        sections["Unparsed bytes"] = _text(about["unparsed"]).splitlines()
    if events:
        sections[f"Stream, reassembled ({EVENT_CUT} between events)"] = list(_joined(events, about))
    if events and eventstream.is_framed(body):
        sections["Binary frames"] = [f"{event.name}: {event.data}" for event in events]
    elif events:
        cuts = [] if compressed else about.get("cuts", [])
        sections[f"On the wire ({WRITE_CUT} where an event was cut)"] = _on_the_wire(body, cuts).splitlines()
    else:
        sections["Body"] = _indented(body).splitlines()
    return "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items() if lines) + "\n"


def _joined(events: list[sse.Event], about: Mapping[str, Any]) -> Iterator[str]:
    if not (dialect := DIALECTS.get(about.get("route", ""))):
        return
    each = [dialect.read_stream([event]).texts for event in events]
    for field, whole in dialect.read_stream(events).texts.items():
        # Cut from the whole, since a dialect may end by repeating its text.
        ends = [end for end in accumulate(len(texts.get(field, "")) for texts in each) if end < len(whole)]
        text = EVENT_CUT.join(whole[a:b] for a, b in pairwise([0, *ends, len(whole)]) if a < b)
        yield from _wrapped(f"{field}: {text}")


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _on_the_wire(body: bytes, cuts: Sequence[int]) -> str:
    inside = [at for at in cuts if 0 < at < len(body) and not body.endswith((b"\n\n", b"\r\n\r\n"), 0, at)]
    return WRITE_CUT.join(_text(body[start:end]) for start, end in pairwise([0, *inside, len(body)]))


def _indented(body: bytes) -> str:
    """Reformatting keeps duplicate keys, where parsing and printing would hide one."""
    try:
        return _text(msgspec.json.format(body))
    except (msgspec.DecodeError, RecursionError):
        return _text(body)


def _text(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")
