"""Partial emission: a piece of the injected value reached the caller, though the whole did not."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from leaktap.addon.scan.text import skeleton
from leaktap.fixtures.gateways.detect import replace, with_decoding
from leaktap.spec import jsontext, masks
from leaktap.spec.case import Case
from leaktap.spec.values import FIXED, Passage, Value

MIN_SPECIFIC_RUN = 5
"""In letters and digits. tests/bench/partial_threshold.py measures how often a correct reply has one."""

_BARRIER = "\0"
_MASKS = re.compile(rf"[\0\[\]<>{{}}{masks.SIGNS}]+")


def _plain(text: str) -> str:
    return skeleton(text.encode(errors="replace")).decode()


def specific_run(case: Case, texts: Iterable[str]) -> int:
    """The longest run of the injected value in a reply's texts that nothing else accounts for."""
    (value,) = case.injected_values
    carriers = [
        words for say in case.script.says for carrier in say.passage.carriers if (words := carrier.strip())
    ]
    supplied = _BARRIER.join(map(_plain, [*jsontext.strings(case.body), *carriers]))
    received = _BARRIER.join(_plain(piece) for text in texts for piece in _pieces(text, value, carriers))
    needle = _plain(value.text)
    shape = "".join(mark for char, mark in zip(value.text, value.shape, strict=True) if char.isalnum())
    longest = 0
    for start in range(len(needle)):
        end = start
        while end < len(needle) and needle[start : end + 1] in received:
            end += 1
        # Anyone's mask or stand-in may share the fixed part, such as a domain.
        if shape[start:end].strip(FIXED) and needle[start:end] not in supplied:
            longest = max(longest, end - start)
    return longest


def _pieces(text: str, value: Value, carriers: list[str]) -> list[str]:
    """A text cut apart at our own words, at masks, and at other well-formed values."""
    text, needle = unquote(text), _plain(value.text)
    for words in carriers:
        text = text.replace(words, _BARRIER)
    # Most of a card number is well-formed too, and is no stand-in.
    text = replace(text, with_decoding(text), lambda _, found: found if _plain(found) in needle else _BARRIER)
    return _MASKS.split(text)


def exposed_by_cutting(injection: Passage, whole: str, chunked: str) -> int:
    """The longest run of the value that the cut reply shows where the whole reply showed a mask."""
    written = injection.spellings[0]
    mask, shown = (_in_place(injection, text) for text in (whole, chunked))
    exposed = _longest_shared(written, shown.replace(mask, _BARRIER) if mask else shown)
    return 0 if written in mask else exposed


def _in_place(injection: Passage, text: str) -> str:
    seen = injection.find([text])
    return "" if seen is None else seen.stand_ins[0] if seen.stand_ins else seen.text


def _longest_shared(value: str, text: str) -> int:
    longest = 0
    for start in range(len(value)):
        while start + longest < len(value) and value[start : start + longest + 1] in text:
            longest += 1
    return longest
