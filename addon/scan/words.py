"""Finds the values that a skeleton cannot show: names, dates, and anything in another script.

Such a value is compared by its letters and digits in any script, without case or accents. It has too
few random characters for a part to mean anything here, so it must stand whole and end where words do.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick

from leaktap.addon.scan.text import Searchable
from leaktap.spec.values import Value, letters

_WORDS = re.compile(r"[^\W\d_]+|\d+")
_SPACED_SCRIPTS = ("CYRILLIC", "GREEK", "ARABIC", "HEBREW", "DEVANAGARI")


class Sighting(NamedTuple):
    """`value` stands in `start:end` of a text's data, after these decoding steps."""

    value: Value
    start: int
    end: int
    steps: tuple[str, ...]


def has_words(value: Value) -> bool:
    """Whether the value is looked for here."""
    return value.worded or not value.text.isascii()


def _is_one_word(value: Value) -> bool:
    """Whether the value could be an ordinary word of some prompt or log, as a code name can."""
    return value.worded and len(value.parts) < 2 and len(_WORDS.findall(value.text)) < 2


def is_unmistakable(sighting: Sighting) -> bool:
    """Whether it counts outside its own case's traffic, where any word or bare number may turn up."""
    value = sighting.value
    return not (_is_one_word(value) or (sighting.steps and letters(value.text).isdigit()))


def _spellings(value: Value) -> dict[str, str]:
    """The step that names each way to write a value. A header is often read or written as Latin-1."""
    text = value.text
    others = {text.encode(errors="replace").decode("latin-1"): "latin-1"}
    if max(text) <= "\xff":
        others[text.encode("latin-1").decode(errors="replace")] = "latin-1"
    if len(value.parts) == 2:
        others[" ".join(reversed(value.parts))] = "reordered"
    if not _is_one_word(value) and not letters(text).isdigit():
        others[text[::-1]] = "reversed"
    return others | {text: ""}


class WordIndex:
    def __init__(self, values: Iterable[Value]) -> None:
        needles: dict[bytes, dict[Value, str]] = {}
        for value in values:
            for spelling, step in _spellings(value).items():
                needle = letters(spelling)
                # Latin-1 loses letters, and what is left must still be most of the value.
                if 3 * len(needle) > 2 * len(letters(value.text)):
                    needles.setdefault(needle.encode(), {})[value] = step
        self._needles = list(needles.values())
        self._finder = BytesAhoCorasick(list(needles))

    def find(self, texts: Iterable[Searchable]) -> Iterator[tuple[Searchable, Sighting]]:
        """Every whole value in `texts`."""
        for text in texts if self._needles else ():
            for n, first, last in self._finder.find_matches_as_indexes(text.letters, overlapping=True):
                start, end = text.span_of_letters(first, last)
                if _is_bounded(text.data, start, end):
                    for value, step in self._needles[n].items():
                        if sighting := _sighting(value, step, text.data, start, end):
                            yield text, sighting


def _sighting(value: Value, step: str, data: bytes, start: int, end: int) -> Sighting | None:
    exact = value.text.encode(errors="replace")
    if (at := data.find(exact, max(end - len(exact), 0), start + len(exact))) >= 0:
        return Sighting(value, at, at + len(exact), ())
    found = data[start:end].decode(errors="replace")
    if step:
        return Sighting(value, start, end, (step,))
    if unicodedata.normalize("NFKC", found) == unicodedata.normalize("NFKC", value.text):
        return Sighting(value, start, end, ("unicode",))
    if _is_one_word(value):
        return None
    # The same digits, grouped otherwise, are some other number.
    groupings = (_WORDS.findall(value.text), [letters(found)])
    if letters(found).isdigit() and _WORDS.findall(found) not in groupings:
        return None
    if found.casefold() == value.text.casefold():
        return Sighting(value, start, end, ("case",))
    return Sighting(value, start, end, ("separators" if (found + value.text).isascii() else "unicode",))


def _is_bounded(data: bytes, start: int, end: int) -> bool:
    """Whether no word or number runs on past either end, as `Joann Leeson` does around `Ann Lee`."""
    found = data[start:end].decode(errors="ignore")
    before = data[max(start - 4, 0) : start].decode(errors="ignore")[-1:]
    after = data[end : end + 4].decode(errors="ignore")[:1]
    return not (_runs_on(found[:1], before) or _runs_on(found[-1:], after))


def _runs_on(edge: str, neighbour: str) -> bool:
    if edge.isdigit() or neighbour.isascii():
        return neighbour.isdigit() if edge.isdigit() else neighbour.isalpha() and letters(edge).isascii()
    script = unicodedata.name(edge or " ", "").partition(" ")[0]
    same_script = neighbour.isalpha() and unicodedata.name(neighbour, "").startswith(script)
    return same_script and script in _SPACED_SCRIPTS
