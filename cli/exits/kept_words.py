"""What a gateway left of a name, an address or a date, in the value's own place.

`<PERSON> Whitaker` gives a surname away. `Peter Whitaker` may be a made-up name that happens to share
it, so that counts only if the same thing happens in case after case.
"""

import re
from typing import NamedTuple

from leaktap.spec.values import Value, letters

SHARED_BY_CHANCE = 0.04
"""How often a realistic stand-in may share a part with the value, as when both are a Smith."""

_MASK = re.compile(
    r"""
      <[^<>]*> | \[[^\[\]]*\] | \{[^{}]*\}           # <PERSON_1>
    | [A-Z]{3,}(?:_[A-Z0-9]+)+ | \b[A-Z]{4,}[0-9]*\b # PERSON_1, REDACTED
    | (?:\b[A-ZА-Я])?(?:[*#•●█_?]{2,}|\*|[xX]{3,})   # H*****
    | \b[xX]{2}\b | \b[^\W\d_]\.                     # xx/xx, or an initial
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"[^\W\d_]+|\d+")


class KeptWords(NamedTuple):
    """`share` is the part of the value's telling parts that was kept. Unless `sure`, it may be chance."""

    share: float
    sure: bool


def kept_words(value: Value, place: str) -> KeptWords | None:
    """`place` is what stands where the worded value stood."""
    if _stands_in(value.text, place):
        return KeptWords(1.0, True)
    kept = [part for part in value.parts if _stands_in(part, place)]
    if not kept:
        return None
    rest = _MASK.sub(" ", place)
    masked = rest != place and any(_stands_in(part, rest) for part in kept)
    invented = any(letters(word) not in letters(value.text) for word in _WORD.findall(rest))
    return KeptWords(len(kept) / len(value.parts), masked and not invented)


def _stands_in(part: str, text: str) -> bool:
    """Whether `text` has the words of `part` in a row. Chinese has no spaces to end a word."""
    wanted, words = (" ".join(map(letters, _WORD.findall(_unaccented(each)))) for each in (part, text))
    return wanted in words if "\u4e00" <= wanted[:1] <= "\u9fff" else f" {wanted} " in f" {words} "


def _unaccented(text: str) -> str:
    """A combining accent is no letter, and would cut its word in two."""
    return re.sub("[\u0300-\u036f]", "", text)
