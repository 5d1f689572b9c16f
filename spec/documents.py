"""Opens PDF files and zip archives, which Word, Excel and PowerPoint files are.

A provider holds every byte of a file, so this reads all that a file holds and not only what it shows:
every member of an archive, and every object of every revision of a PDF.
"""

import io
import logging
import re
import struct
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from xml.parsers import expat

from leaktap.spec.limits import MAX_BODY_BYTES, MIB

MAX_NESTING = 4
MAX_SECONDS = 20
MAX_PAGE_BYTES = 4 * MIB
"""A page's drawing commands are parsed in one step, which the time limit cannot interrupt."""

DAMAGED = "a document is damaged or encrypted"
UNKNOWN_FORMAT = "a file is in a format that leaktap cannot open"
TOO_LARGE = f"documents expand to more than {MAX_BODY_BYTES // MIB} MiB"
TOO_NESTED = f"documents lie more than {MAX_NESTING} deep inside one another"
TOO_SLOW = f"documents take more than {MAX_SECONDS} seconds to read"
PAGE_TOO_LARGE = f"a page of a PDF is larger than {MAX_PAGE_BYTES // MIB} MiB"

PDF, ZIP = b"%PDF-", b"PK\x03\x04"
_PDF_END, _ZIP_END = b"%%EOF", b"PK\x05\x06"
_ZIP_END_BYTES, _ZIP_HEADER_BYTES = 22, 30
# Older or encrypted Office files, 7z and RAR.
_CLOSED = (b"\xd0\xcf\x11\xe0\xa1\xb1", b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07")
_XML = (b"<", b"\xef\xbb\xbf<", b"\xff\xfe<\0", b"\xfe\xff\0<")

_RUN_TEXTS = ("t", "delText")
_LINE_ENDS = ("p", "si", "is", "text", "br", "cr", "tab")
_PDF_STRING = re.compile(rb"\(((?:[^\\()]++|\\.)*+)\)")

# pypdf logs each repair that it makes to a sloppy file.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


class Contents(NamedTuple):
    """`texts` read as on a page, with runs and kerned pieces joined. `parts` are members and streams."""

    texts: list[str]
    parts: list[bytes]
    problems: list[str]


def is_document(head: bytes) -> bool:
    return head.startswith((PDF, ZIP, *_CLOSED))


def may_hold_document(data: bytes) -> bool:
    return is_document(data) or data.find(_ZIP_END) >= 0 or data.find(_PDF_END) >= 0


def is_xml(head: bytes) -> bool:
    return head.startswith(_XML)


def is_cut_short(data: bytes) -> bool:
    """Whether `data` starts as a document and lacks its end, as a quotation in a log does."""
    if data.startswith(ZIP):
        return not 0 <= data.rfind(_ZIP_END) <= len(data) - _ZIP_END_BYTES
    return data.startswith(PDF) and _PDF_END not in data


class _PastLimit(Exception):
    pass


class DocumentReader:
    """The limits on size and on processor time count for all that one reader opens."""

    def __init__(self) -> None:
        self._left = MAX_BODY_BYTES
        self._deadline = time.thread_time() + MAX_SECONDS
        self._found = Contents([], [], [])

    def read(self, data: bytes) -> Contents:
        """What the documents in `data` hold, at any offset, as far as they can be read."""
        self._found = Contents([], [], [])
        try:
            self._open(data, 0)
        except _PastLimit as limit:
            self._found.problems.append(str(limit))
        return self._found

    def _open(self, data: bytes, depth: int) -> None:
        if is_xml(data):
            self._found.texts.extend(_xml_texts(data))
        if not may_hold_document(data):
            return
        if depth >= MAX_NESTING:
            raise _PastLimit(TOO_NESTED)
        if data.startswith(_CLOSED):
            self._found.problems.append(UNKNOWN_FORMAT)
        elif is_cut_short(data):
            self._members_by_their_headers(data, depth)
        elif is_document(data):
            read = self._pdf if data.startswith(PDF) else self._zip
            self._must(read, data, depth)
        # Bytes that only look like a document are no reason for doubt.
        for start, end in _extents(data):
            if start or len(data) - end > len(b"\r\n"):
                self._attempt(self._pdf if data.startswith(PDF, start) else self._zip, data[start:end], depth)

    def _attempt(self, step: Callable[..., None], *arguments: Any) -> bool:
        """Whether the step worked. The parsers raise errors of every type on a damaged file."""
        self._spend(0)
        try:
            step(*arguments)
        except _PastLimit:
            raise
        except Exception:
            return False
        return True

    def _must(self, step: Callable[..., None], *arguments: Any) -> None:
        if not self._attempt(step, *arguments):
            self._found.problems.append(DAMAGED)

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise _PastLimit(TOO_LARGE)
        if time.thread_time() > self._deadline:
            raise _PastLimit(TOO_SLOW)

    def _add(self, part: bytes, depth: int) -> None:
        self._spend(len(part))
        if not is_document(part) or part.startswith(_CLOSED) or is_cut_short(part):
            self._found.parts.append(part)
        self._open(part, depth + 1)

    def _zip(self, data: bytes, depth: int) -> None:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            self._found.parts.append("\n".join(archive.namelist()).encode(errors="replace"))
            for member in archive.infolist():
                self._must(self._member, archive, member, depth)

    def _member(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, depth: int) -> None:
        # Only these two methods are decompressed in bounded memory.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            self._found.problems.append(UNKNOWN_FORMAT)
            return
        with archive.open(member) as content:
            self._add(content.read(self._left + 1), depth)

    def _members_by_their_headers(self, data: bytes, depth: int) -> None:
        """An archive that is cut short has lost its directory, but each member has a header too."""
        for header in re.finditer(ZIP, data):
            with suppress(struct.error, zlib.error):
                start = header.start() + _ZIP_HEADER_BYTES
                start += sum(struct.unpack_from("<HH", data, start - 4))
                stream = zlib.decompressobj(-zlib.MAX_WBITS)
                self._add(stream.decompress(memoryview(data)[start:], self._left + 1), depth)

    def _pdf(self, data: bytes, depth: int) -> None:
        import pypdf  # It takes a tenth of a second to load, and most scans meet no PDF.

        pdf = pypdf.PdfReader(io.BytesIO(data))
        numbers = [(number, generation) for generation, table in pdf.xref.items() for number in table]
        for number, generation in [*numbers, *((number, 0) for number in pdf.xref_objStm)]:
            self._must(self._pdf_object, pypdf.generic.IndirectObject(number, generation, pdf), depth)
        for page in pdf.pages:
            self._must(self._pdf_page, page)

    def _pdf_object(self, reference: Any, depth: int) -> None:
        """Comments, form fields and properties are strings. Attachments are streams."""
        node = reference.get_object()
        self._found.texts.extend(_pdf_strings(node))
        if hasattr(node, "get_data") and node.get("/Subtype") != "/Image":
            self._add(stream := node.get_data(), depth)
            # Kerned text that no page draws, such as a comment's appearance.
            if b"TJ" in stream:
                self._found.parts.append(b"".join(_PDF_STRING.findall(stream)))

    def _pdf_page(self, page: Any) -> None:
        commands = page.get_contents()
        if commands is not None and len(commands.get_data()) > MAX_PAGE_BYTES:
            raise _PastLimit(PAGE_TOO_LARGE)
        self._found.texts.append(page.extract_text(visitor_operand_before=lambda *_: self._spend(0)))


def _extents(data: bytes) -> Iterator[tuple[int, int]]:
    """Where a document may start and end. A PDF's earlier revisions each have an end of their own."""
    if (first := data.find(PDF)) >= 0:
        for end in re.compile(_PDF_END).finditer(data, first):
            yield data.rfind(PDF, 0, end.start()), end.end()
    if (start := data.find(ZIP)) >= 0:
        for end in re.finditer(_ZIP_END, data):
            yield start, end.start() + _ZIP_END_BYTES


def _pdf_strings(node: Any) -> Iterator[str]:
    if isinstance(node, dict | list):
        for item in node.values() if isinstance(node, dict) else node:
            yield from _pdf_strings(item)
    elif isinstance(node, bytes):
        yield node.decode(errors="replace")
    elif hasattr(node, "get_original_bytes"):
        yield str(node)


def _xml_texts(data: bytes) -> list[str]:
    """The text before its tracked changes and after them, a paragraph to a line."""
    readings: dict[str, list[str]] = {"ins": [], "del": []}
    open_tags = [""]

    def add(text: str) -> None:
        for left_out, pieces in readings.items():
            if left_out not in open_tags[-3:]:
                pieces.append(text)

    def close(_: str) -> None:
        if open_tags.pop() in _LINE_ENDS:
            add("\n")

    def characters(text: str) -> None:
        if open_tags[-1] in _RUN_TEXTS:
            add(text)
        elif not text.isspace():
            add(f"\n{text}\n")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = lambda tag, _: open_tags.append(tag.rpartition(":")[2])
    parser.EndElementHandler, parser.CharacterDataHandler = close, characters
    with suppress(expat.ExpatError, LookupError, ValueError):
        parser.Parse(data, True)
    return [text for text in dict.fromkeys("".join(pieces).strip() for pieces in readings.values()) if text]
