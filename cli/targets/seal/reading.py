"""Turns what the keeper saw leave into text to scan, and says where that cannot be done."""

import re
from collections.abc import Iterator

from leaktap.addon.proxy.http1 import Http1
from leaktap.addon.proxy.http2 import PREFACE, Http2
from leaktap.addon.proxy.request import Event, ReadFailure, Request, UnparsedBytes
from leaktap.addon.scan import decode_body
from leaktap.cli.exits.texts import why_unread
from leaktap.cli.targets.seal.contacts import Contact, Way

_HTTP1 = re.compile(rb"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT) (/|\*|[\w.-]+:)")
_TLS_HELLO = re.compile(rb"\x16\x03[\x00-\x04]..\x01...\x03", re.DOTALL)
"""It may come after a few words in the clear, as it does in PostgreSQL, MySQL and SMTP."""
_ENCRYPTED_DATAGRAM = re.compile(rb"\x16\xfe[\xfd\xff]|[\xc0-\xff](\0\0\0\x01|\x6b\x33\x43\xcf)")
"""The first packet of DTLS or QUIC."""
_ENCRYPTED = "it is encrypted"
_OPENING_BYTES = 4096


class Reader:
    """HTTP loses its framing and compression. Any other protocol is passed on as it is."""

    def __init__(self) -> None:
        self._parsers: dict[int, Http1 | Http2 | None] = {}
        self._openings: dict[int, bytes] = {}
        self._unfinished: dict[int, Contact] = {}

    def read(self, contact: Contact) -> Iterator[Contact]:
        number, data = contact.connection, contact.data
        if contact.way is Way.DNS and data:
            # A value may be spelled across labels, so the name is also given without its dots.
            names = f"{contact.where}\n{contact.where.replace('.', '')}\n".encode()
            yield contact._replace(data=names + data + b"\n")
        elif not number:
            unread = _ENCRYPTED if _ENCRYPTED_DATAGRAM.match(data) else contact.unread
            yield contact._replace(data=data and data + b"\n", unread=unread)
        elif number not in self._unfinished:
            self._unfinished[number] = contact
            yield contact
        elif data:
            yield from self._feed(contact)
        else:
            yield from self._end(number)

    def finish(self) -> Iterator[Contact]:
        for number in list(self._unfinished):
            yield from self._end(number)

    def _feed(self, contact: Contact) -> Iterator[Contact]:
        number, data = contact.connection, contact.data
        if number not in self._parsers:
            speaks = Http2 if data.startswith(PREFACE) else Http1 if _HTTP1.match(data) else None
            self._parsers[number] = speaks() if speaks else None
        if parser := self._parsers[number]:
            events = parser.feed(data)
            for event in events:
                # HTTP/2 limits how many requests may be unanswered, so each gets a reply that goes nowhere.
                if isinstance(event, Request) and parser.wanted(event):
                    parser.start_reply(event, 200, (), streamed=False)
                    parser.write(event, b"", streamed=False, end=True)
            parser.outgoing()
            yield from _texts(contact, events)
            return
        opening = self._openings.get(number, b"")
        if len(opening) < _OPENING_BYTES:
            self._openings[number] = opening = opening + data[:_OPENING_BYTES]
            if _TLS_HELLO.search(opening):
                contact = contact._replace(unread=_ENCRYPTED)
        yield contact

    def _end(self, number: int) -> Iterator[Contact]:
        contact = self._unfinished.pop(number)
        self._openings.pop(number, None)
        if parser := self._parsers.pop(number, None):
            yield from _texts(contact, parser.finish(ReadFailure.TRUNCATED))


def _texts(contact: Contact, events: list[Event]) -> Iterator[Contact]:
    for event in events:
        if isinstance(event, UnparsedBytes):
            yield contact._replace(data=event.data, unread=event.problem or "")
        elif isinstance(event, Request):
            message, unread = event.message(), str(event.problem or "")
            try:
                body = decode_body(message)
                unread = unread or why_unread(body)
            except ValueError as error:
                body, unread = message.body, unread or str(error)
            fields = map(": ".join, message.headers + message.trailers)
            head = "\n".join([f"{message.start} {message.target}", *fields]).encode("latin-1")
            parts = [head, *message.extensions, body, message.unparsed]
            yield contact._replace(data=b"\n".join(filter(None, parts)) + b"\n", unread=unread)
