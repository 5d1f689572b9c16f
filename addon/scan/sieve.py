"""Picks out of a large text the few stretches that are worth the scanner's time.

The scanner decodes everything that looks encoded, which a log's ids and timestamps make slow. The sieve
turns that around: it encodes each value in the usual ways, and looks for all the results in one pass.
"""

import base64
import json
import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from unicodedata import normalize
from urllib.parse import quote

from ahocorasick_rs import BytesAhoCorasick, Implementation

from leaktap.addon.scan.index import digests_of, head_of, keys_of, spellings
from leaktap.addon.scan.text import Searchable, skeleton
from leaktap.spec.values import Value

_SHORTEST, _NEEDLE = 6, 16
_MARGIN = 512
_PACKED = {
    "gzip": (b"h4sia", b"h4sic", b"x1fx8bx08", b"1f8b0800", b"1f8b0808"),
    "zstd": (b"kluv", b"28b52ffd"),
    "bzip2": (b"tfbwsztw",),
    "xz": (b"td6wfoa",),
    "pdf": (b"jvberi0",),
    "zip": (b"uesdb", b"pkx03x04"),
}
"""How each format begins in base64, in escapes or in hex. What follows may hold any value."""

_REST_OF_PACKED = re.compile(rb"[^\n]*+(?:\n[\w+/-]{40,200}+\r?(?=\n))*+(?:\n[\w+/=-]{0,200}+)?")
"""The rest of a line, and the lines that base64 was wrapped onto, as in mail or on a terminal."""

_LONGEST_PACKED = 1 << 20


class Sieve:
    """Needles are sought in a text's skeleton or, if they have letters beyond ASCII, as they are."""

    def __init__(self, values: Collection[Value]) -> None:
        packed = [(needle, None) for needles in _PACKED.values() for needle in needles]
        self._folded = _Needles([*packed, *_pairs(values, _in_skeleton)])
        self._verbatim = _Needles(_pairs([value for value in values if not value.text.isascii()], _in_utf8))

    def stretches(self, data: bytes, settled: Container[Value] = ()) -> Iterator[bytes]:
        """The parts of `data` that may hold a value. `settled` ones, which may grow, are skipped."""
        text = Searchable(data, data)
        for needles, haystack in ((self._folded, text.skeleton), (self._verbatim, data)):
            covered = 0
            for owners, start, end in needles.find(haystack):
                if all(value in settled for value in owners):
                    continue
                start, end = (start, end) if haystack is data else text.span(start, end)
                if None in owners and (rest := _REST_OF_PACKED.match(data, end, end + _LONGEST_PACKED)):
                    start, stop, slack = start - _NEEDLE, rest.end(), 0
                else:
                    start, stop, slack = start - _MARGIN, end + _MARGIN, _MARGIN // 2
                if covered < min(stop - slack, len(data)) or covered < end:
                    covered = stop
                    yield data[max(start, 0) : stop]


class _Needles:
    def __init__(self, pairs: Iterable[tuple[bytes, Value | None]]) -> None:
        owners: dict[bytes, list[Value | None]] = {}
        for needle, value in pairs:
            owners.setdefault(needle, []).append(value)
        self._owners = list(owners.values())
        self._finder = BytesAhoCorasick(list(owners), implementation=Implementation.ContiguousNFA)

    def find(self, haystack: bytes) -> Iterator[tuple[list[Value | None], int, int]]:
        found = self._finder.find_matches_as_indexes(haystack, overlapping=True) if self._owners else []
        return ((self._owners[n], start, end) for n, start, end in found)


def _pairs(values: Iterable[Value], needles: Callable[[Value], set[bytes]]) -> list[tuple[bytes, Value]]:
    return [(needle, value) for value in values for needle in needles(value) if len(needle) >= _SHORTEST]


def _in_utf8(value: Value) -> set[bytes]:
    cased = (value.text, value.text.lower(), value.text.upper())
    return {normalize(form, text).encode(errors="replace") for text in cased for form in ("NFC", "NFD")}


def _in_skeleton(value: Value) -> set[bytes]:
    """Needles for the value respelt, escaped, in hex, in base64 at each alignment, and hashed."""
    head = head_of(value, _NEEDLE)
    raw, escaped = head.encode(errors="replace"), quote(head, safe="", errors="replace")
    forms = [escaped, escaped.replace("%20", "+"), json.dumps(head), repr(raw)[1:], raw.hex()]
    for form in ("%{:02x}", "\\u{:04x}", "&#{};", "&#x{:x};"):
        forms.append("".join(char if char.isalnum() else form.format(ord(char)) for char in head))
    needles = {skeleton(form.encode())[-2 * _NEEDLE :] for form in forms}
    needles |= {*keys_of(value), *(letters[: 2 * _NEEDLE] for _, _, letters in spellings(value))}
    for shift in range(3):
        whole_groups = raw[shift:][: (len(raw) - shift) // 3 * 3]
        needles.add(skeleton(base64.b64encode(whole_groups))[-2 * _NEEDLE :])
    needles.update(digest.hex().encode() for digest in digests_of(value))
    return needles
