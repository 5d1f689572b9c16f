"""The decoders of text, which are of two sorts.

`rewrite` undoes escapes in place, and leaves the rest of a text as it stands. `tokens` lifts out runs of
an alphabet: base64, base32, hex and arrays of numbers. Any id or long word looks like such a run, so what
comes out of those is mostly noise, for `binary` to sift.
"""

import binascii
import html
import re
import string
from collections.abc import Callable, Container, Iterator
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from msgspec import Struct

from leaktap.addon.scan.text import ALNUM, Chain, fold, members, runs

_BACKSLASH = re.compile(
    rb"""\\(?: u(?P<utf16>\h{4}(?:\\u\h{4})*) | x(?P<hex>\h\h) | (?P<octal>[0-3][0-7]{2})
             | (?:u\{|U00)(?P<point>\h{1,6})\}? | (?P<letter>[\\/"'bfnrt]) )""".replace(
        rb"\h", rb"[0-9a-fA-F]"
    ),
    re.VERBOSE,
)
_LETTERS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_PERCENT = re.compile(rb"%u?[0-9a-fA-F]{2}")
_PERCENT_U = re.compile(rb"%u([0-9a-fA-F]{4})")
_U_PLUS = re.compile(rb"U\+([0-9a-fA-F]{4,6})[ ,]*")
_BASE64 = re.compile(rb"[A-Za-z0-9+/\r\n]*")
_DEEP = 128
# Its lines are at most 76 characters long, so what follows a longer run is the padding of base64.
_QUOTED = re.compile(rb"=(?<![\w+/-]{80}[\w+/=-]=)(?:([0-9A-F]{2})|\r?\n)")
_ENTITY = re.compile(rb"&(?:#[0-9]{1,8};?|#[xX][0-9a-fA-F]{1,8};?|[A-Za-z][A-Za-z0-9]{1,31};)")


def character(code: int) -> bytes:
    return chr(code).encode(errors="replace") if 0 <= code <= 0x10FFFF else b"?"


def _unescape(match: re.Match[bytes]) -> bytes:
    group = match.lastgroup or ""
    body = match[group]
    if group == "letter":
        return _LETTERS.get(body, body)
    if group == "utf16":
        return bytes.fromhex(body.replace(b"\\u", b"").decode()).decode("utf-16-be", "replace").encode()
    if group == "point":
        return character(int(body, 16))
    return bytes([int(body, 16 if group == "hex" else 8)])


def _code_point(match: re.Match[bytes]) -> bytes:
    return character(int(match[1], 16))


@lru_cache(maxsize=1024)
def _entity(entity: bytes) -> bytes:
    return html.unescape(entity.decode()).encode()


def _percent(data: bytes) -> bytes:
    return unquote_to_bytes(_PERCENT_U.sub(_code_point, data)) if _PERCENT.search(data) else data


def _u_plus(match: re.Match[bytes]) -> bytes:
    """Base64 holds a lone `U+0039` a few times a megabyte, which is no reason to read it all again."""
    data, start, end = match.string, match.start(), match.end()
    around = data[max(start - _DEEP, 0) : start] + data[end : end + _DEEP]
    by_chance = len(around) == 2 * _DEEP and _BASE64.fullmatch(around) and not _U_PLUS.search(around)
    return match[0] if by_chance else _code_point(match)


def _quoted_printable(data: bytes) -> bytes:
    return _QUOTED.sub(lambda match: binascii.a2b_hex(match[1] or b""), data)


# The step's name, a byte that a text must hold for it to apply, and the decoder.
_REWRITERS: tuple[tuple[str, bytes, Callable[[bytes], bytes]], ...] = (
    ("escapes", b"\\", lambda data: _BACKSLASH.sub(_unescape, data)),
    ("percent", b"%", _percent),
    ("html", b"&", lambda data: _ENTITY.sub(lambda match: _entity(match[0]), data)),
    ("code-points", b"+", lambda data: _U_PLUS.sub(_u_plus, data)),
    ("unicode", b"", fold),
    # Last, since it also changes text that only has a number after an equals sign.
    ("quoted-printable", b"=", _quoted_printable),
)

SIGNS = b"".join(sign for _, sign, _ in _REWRITERS)
"""ASCII text without these is left as it is."""


def rewrite(data: bytes, signs: bytes) -> tuple[Chain, bytes] | None:
    """The first decoder that changes `data`, and its result. `signs` has those that `data` holds.

    These decoders hardly disturb one another, so one order serves and the work does not multiply.
    """
    for step, sign, decode in _REWRITERS:
        if signs.find(sign) >= 0 and (decoded := decode(data)) != data:
            return (step,), decoded
    return None


class Blob(Struct, gc=False):
    """Decoded bytes. They are `exact` if the run is taken to start and end where the encoded data does.

    A digest may start at every `stride`th byte, or nowhere if that is 0.
    """

    step: str
    data: bytes
    exact: bool
    stride: int = 0


_BASE64_RUN = members(ALNUM + b"+/-_=\r\n")
_STANDARD = bytes.maketrans(b"-_", b"+/")
_PADDED = re.compile(rb"[^=]+")
_LONGEST_DIGEST_RUN = 512

_BASE32 = (string.ascii_uppercase + "234567").encode()
_BASE32_CASES = members(_BASE32), members(_BASE32.lower())
_BASE32_DIGITS = bytes.maketrans(
    _BASE32 + _BASE32.lower(), (string.digits + "abcdefghijklmnopqrstuv").encode() * 2
)

_GAPS = b" \t\r\n,:;+-"
_NUMERIC = members(string.hexdigits.encode() + _GAPS + b"x")
_AROUND_NUMBERS = _GAPS + b"abcdef"
_MOST_AROUND = 6
_FRACTION = re.compile(rb"\.(?<=[0-9]\.)(?<![A-Za-z][0-9]\.)[0-9]{5,20}+(?:e-?[0-9]{1,3})?(?![0-9A-Za-z])")
_ARRAY = re.compile(rb"-?\b[0-9]{1,7}(?:[\s,:;+-]{1,40}+[0-9]{1,7}\b){6,}+")
_SIGNED = re.compile(rb"-?[0-9]+")
_UNSIGNED = re.compile(rb"[0-9]+")


Token = tuple[Callable[[bytes], Iterator[Blob]], bytes]
"""A decoder, and a run of its alphabet."""


def tokens(data: bytes, plain: Container[bytes]) -> list[Token]:
    """The runs worth decoding. One that is `plain`, as a live value is, encodes nothing."""
    data = _FRACTION.sub(b".", data)
    found: list[Token] = []
    for wrapped in runs(data, _BASE64_RUN, 11):
        if wrapped in plain:
            continue
        run = wrapped.translate(_STANDARD, b"\r\n")
        # Words, hex ids and numbers have no capital after their first character. Base64 always has.
        if not (run[1:].islower() or run.isdigit()):
            found.append((_base64, run))
        if len(run) >= 15:
            found += [(_base32, each) for case in _BASE32_CASES for each in runs(run, case, 15)]
    for run in runs(data, _NUMERIC, 16):
        number = run.strip(_AROUND_NUMBERS)
        if number in plain and len(run) - len(number) <= _MOST_AROUND:
            continue
        # A word such as "be" may stand a space away from hex, but spaces may also part its bytes.
        words = [word for word in run.split(b" ") if len(word) >= 16]
        found += [(_hex, word) for word in words]
        if len(run) - sum(map(len, words)) >= 16 or len(words) > 1:
            found.append((_hex, run))
        found += [(_array, array) for array in _ARRAY.findall(run)]
    return found


def from_base64(run: bytes) -> bytes:
    """`run` has no padding, and may be in the alphabet for URLs."""
    return binascii.a2b_base64(run[: -1 if len(run) % 4 == 1 else None].translate(_STANDARD) + b"==")


def _base64(run: bytes) -> Iterator[Blob]:
    pieces = _PADDED.findall(run) if b"=" in run else [run]
    if len(pieces) > 2 or (len(pieces) == 2 and run.index(b"=") % 4 > 1):
        # Fragments that were each encoded alone, and then joined.
        yield Blob("base64", b"".join(map(from_base64, pieces)), exact=False)
    for piece in pieces:
        if len(piece) >= 11:
            stride = 3 if len(piece) <= _LONGEST_DIGEST_RUN else 0
            yield Blob("base64", from_base64(piece), True, stride)
            yield from _misaligned(piece, stride)


def _misaligned(run: bytes, stride: int) -> Iterator[Blob]:
    """The run may have begun with something else. Short ones are quicker to sift as one."""
    shifted = [from_base64(run[shift:]) for shift in (1, 2, 3)]
    if stride:
        shifted = [b"".join([data + bytes(3 - len(data) % 3) for data in shifted])]
    for data in shifted:
        yield Blob("base64", data, False, stride)


def _from_base32(digits: bytes) -> bytes:
    size, spare = divmod(5 * len(digits), 8)
    return (int(digits, 32) >> spare).to_bytes(size)


def _base32(run: bytes) -> Iterator[Blob]:
    digits = run.translate(_BASE32_DIGITS)
    yield Blob("base32", _from_base32(digits), True, 5 if len(run) <= _LONGEST_DIGEST_RUN else 0)
    yield Blob("base32", b"\0".join([_from_base32(digits[shift:]) for shift in range(1, 8)]), False)


def _hex(run: bytes) -> Iterator[Blob]:
    digits = run.replace(b"0x", b"").translate(None, _GAPS + b"x")
    if len(digits) >= 16:
        stride = 0 if len(digits) > _LONGEST_DIGEST_RUN and digits.isdigit() else 1
        for shift in (0, 1):
            data = binascii.a2b_hex(digits[shift : len(digits) - (len(digits) - shift) % 2])
            yield Blob("hex", data, len(digits) % 2 == shift, stride)


def _array(array: bytes) -> Iterator[Blob]:
    numbers = list(map(int, (_SIGNED if b"," in array else _UNSIGNED).findall(array)))
    if min(numbers) >= -128 and max(numbers) < 256:
        yield Blob("byte-array", bytes([number & 255 for number in numbers]), True, 16)
    else:
        yield Blob("code-points", b"".join(map(character, numbers)), exact=False)
