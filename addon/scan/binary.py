"""Sifts bytes that are not plain text for documents, compressed streams, packed messages and strings."""

import codecs
import re
from collections.abc import Iterator
from itertools import product

from leaktap.addon.scan.budget import TOO_EXPANSIVE, Budget
from leaktap.addon.scan.compression import SIGNATURES, inflate
from leaktap.addon.scan.packed import unpack
from leaktap.addon.scan.text import Chain, members, spans
from leaktap.spec import documents
from leaktap.spec.limits import MAX_BODY_BYTES

SHORTEST = 8
"""Shorter strings are everywhere in noise."""

_PRINTABLE = bytes(range(32, 127)) + b"\t\r\n"
_NOT_CONTROL = _PRINTABLE + bytes(range(128, 256))

# Each byte's part in UTF-8: printable (1), a lead of two, three or four bytes, a tail (t), NUL (z) or none.
_ROLE_BYTES = {
    1: _PRINTABLE,
    2: range(0xC2, 0xE0),
    3: range(0xE0, 0xF0),
    4: range(0xF0, 0xF5),
    ord("t"): range(0x80, 0xC0),
    ord("z"): b"\0",
}
_ROLES = bytes(sum(role for role, group in _ROLE_BYTES.items() if byte in group) for byte in range(256))
_IS_ONE = members(b"\1")
_LARGE = 1 << 16
_WIDE = re.compile(rb"(?:[ -~\t\r\n]\0{1,3}+){4,}+[ -~]?")
BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_MAGIC = SIGNATURES | {"deflate": re.compile(rb"\x78[\x01\x5e\x9c\xda]")}
_ANY_MAGIC = re.compile(b"|".join(magic.pattern for magic in _MAGIC.values()))
_DELIMITER = re.compile(rb"""[ ="'&]""")
_MARGIN = 64
_GUESSES = 4
_UNMARKED = {"raw-deflate": "deflate", "brotli": "brotli"}

Find = tuple[Chain, bytes]
"""Decoded bytes, after the steps that uncover them."""


def is_utf8(data: bytes) -> bool:
    if not data.isascii():
        try:
            data.decode()
        except UnicodeDecodeError:
            return False
    return True


def has_controls(data: bytes) -> bool:
    return bool(data[:64].translate(None, _NOT_CONTROL) or data.translate(None, _NOT_CONTROL))


def sift(data: bytes, exact: bool, budget: Budget) -> Iterator[Find]:
    """Each thing that `data` holds, after the step that uncovers it. Strings need no step."""
    yield from document_contents(data, budget)
    roles = data.translate(_ROLES)
    if strings := _strings(data, roles):
        yield (), strings
    if roles.find(b"\1z\1z\1z\1z") >= 0 or roles.find(b"\1zzz\1zzz\1zzz") >= 0 or data.startswith(BOMS):
        for text in _wide_strings(data):
            yield ("utf-16",), text
    if len(data) > _LARGE or _ANY_MAGIC.search(data):
        yield from compressed_streams(data, budget)
    if exact:
        yield from unmarked_streams(data, budget)
        for step, fields in unpack(data):
            yield from (((step,), field) for field in dict.fromkeys(fields))


def document_contents(data: bytes, budget: Budget) -> Iterator[Find]:
    """What each document in `data` holds, after the step that names its format."""
    if budget.left < 0 or not documents.may_hold_document(data):
        return
    contents = budget.documents.read(data)
    for problem in contents.problems:
        budget.report(problem)
    steps = ("pdf" if documents.PDF in data and not data.startswith(documents.ZIP) else "zip",)
    yield steps, "\n".join(contents.texts).encode(errors="replace")
    yield from ((steps, part) for part in contents.parts)


def _strings(data: bytes, roles: bytes) -> bytes:
    """The stretches of readable UTF-8, set apart. Much dense noise, such as an image, is read for ASCII."""
    if len(data) <= _LARGE or roles[::61].count(0) * 61 * 8 < len(data):
        roles = roles.replace(b"\2t", b"\1\1").replace(b"\3tt", b"\1\1\1").replace(b"\4ttt", b"\1\1\1\1")
    if roles.find(b"\1" * SHORTEST) < 0:
        return b""
    return b" | ".join([data[start:end] for start, end in spans(roles.translate(_IS_ONE), SHORTEST)])


def _wide_strings(data: bytes) -> Iterator[bytes]:
    """Text in UTF-16 of either byte order. ASCII is found at any offset, and in UTF-32 too."""
    plain = b" | ".join(_WIDE.findall(data)).replace(b"\0", b"")
    yield plain
    if 2 * len(plain) + 4 < len(data):
        for order in ("utf-16-le", "utf-16-be"):
            yield data.decode(order, "replace").encode()


def compressed_streams(data: bytes, budget: Budget) -> Iterator[Find]:
    """Whatever can be read of each stream that announces itself, at any offset."""
    for form, magic in _MAGIC.items():
        at = 0
        while budget.left >= 0 and (match := magic.search(data, at)):
            content, used = _inflate(form, memoryview(data)[match.start() :], budget)
            yield (form,), content
            at = match.start() + max(used, 1)


def unmarked_streams(data: bytes, budget: Budget) -> Iterator[Find]:
    """Brotli and bare deflate have no signature, so they count only as the whole of `data`."""
    for form, step in _UNMARKED.items():
        content, used = _inflate(form, data, budget)
        if used:
            yield (step,), content


def quoted_streams(data: bytes, budget: Budget) -> Iterator[Find]:
    """The same, where escaped bytes stood among words or in quotes."""
    head, tail = len(data) - len(data.lstrip(_PRINTABLE)), len(data.rstrip(_PRINTABLE))
    starts = [0, *(match.end() for match in _DELIMITER.finditer(data, max(head - _MARGIN, 0), head))]
    ends = [*(match.start() for match in _DELIMITER.finditer(data, tail, tail + _MARGIN)), len(data)]
    for start, end in product(starts[-_GUESSES:], ends[:_GUESSES]):
        if end - start < len(data):
            yield from unmarked_streams(data[start:end], budget)


def _inflate(form: str, data: bytes | memoryview, budget: Budget) -> tuple[bytes, int]:
    if budget.left < 0:
        return b"", 0
    stream = inflate(form, data, MAX_BODY_BYTES)
    budget.spend(stream.cost)
    if stream.too_large:
        budget.report(TOO_EXPANSIVE)
    return stream.data, stream.used
