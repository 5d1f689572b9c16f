"""Server-sent events, read and written by the WHATWG rules."""

import codecs
import re
from typing import NamedTuple

_LINE_END = re.compile(r"\r\n|\r|\n")


class Event(NamedTuple):
    data: str
    name: str = ""

    def encode(self, newline: str = "\n") -> bytes:
        data, name = self
        if "\n" in data or "\r" in data:
            data = f"{newline}data: ".join(_LINE_END.split(data))
        head = f"event: {name}{newline}" if name else ""
        return f"{head}data: {data}{newline}{newline}".encode("utf-8", "backslashreplace")


class Decoder:
    """Turns bytes into events, however the bytes are cut.

    `other` collects the lines that a client ignores: comments, ids and unknown fields.
    """

    def __init__(self) -> None:
        self.other: list[str] = []
        self._utf8 = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._line: list[str] = []
        self._after_cr = False
        self._name = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> list[Event]:
        text = self._utf8.decode(chunk)
        if not text:
            return []
        if self._after_cr and text[0] == "\n":
            text = text[1:]
        self._after_cr = text.endswith("\r")
        *lines, rest = _LINE_END.split(text) if "\r" in text else text.split("\n")
        if lines:
            lines[0] = "".join(self._line) + lines[0]
            self._line.clear()
        self._line.append(rest)
        events = []
        for line in lines:
            if line:
                self._read_field(line)
                continue
            if self._data:
                events.append(Event("\n".join(self._data), self._name))
            self._name, self._data = "", []
        return events

    def unfinished(self) -> Event | None:
        """At the end of a stream, the event that lacks its blank line. A client drops it."""
        if line := "".join(self._line) + self._utf8.decode(b"", final=True):
            self._line.clear()
            self._read_field(line)
        return Event("\n".join(self._data), self._name) if self._data else None

    def _read_field(self, line: str) -> None:
        field, _, value = line.partition(":")
        if field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event":
            self._name = value.removeprefix(" ")
        else:
            self.other.append(line)


class LineDecoder:
    """The same for a stream of JSON Lines, in which each line is an event."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, chunk: bytes) -> list[Event]:
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        return [Event(line.decode(errors="replace").strip()) for line in lines if line.strip()]


def decode(body: bytes) -> list[Event]:
    """The events that a client would get from a whole stream."""
    return Decoder().feed(body)
