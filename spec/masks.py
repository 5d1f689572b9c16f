"""What a mask looks like, and the one rule for what it may leave of a value.

The rule is applied to the text that stands in the value's own place. Anywhere else, a few matching
characters may be chance, and the scanner weighs them as that. Beside a mask in that very place they are
the value's, however few they are.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from leaktap.spec.values import SHAPE_BITS, Value, letters

SIGNS = "*#█•●■"
"""Each of these hides one character."""

ELISIONS = ("...", "…", "__", "??")
WORDS = ("redacted", "masked", "hidden")

_BRACKETS = ("[[ ]]", "<< >>", "{{ }}", "[ ]", "< >", "{ }", "⟦ ⟧", "« »", "【 】")
_LABEL = r"""[^\W\d][\w :.#=|/"'+*-]{0,80}"""
_NAMED = "|".join(
    (
        *(_LABEL.join(map(re.escape, pair.split())) for pair in _BRACKETS),
        r"(?<![0-9A-Za-z_])(?:_*[A-Z][A-Z0-9]+(?:_+[0-9A-Za-z]+)+_*|_*REDACTED_*)(?![0-9A-Za-z_@])",
    )
)
_RUNS = [rf"[{sign}](?:[ .@-]?[{sign}]){{2,}}" for sign in SIGNS]
_RUN = "|".join([*_RUNS, r"(?<![A-Za-z])X(?:[ .@-]?X){2,}(?![A-Za-z])"])
PLACEHOLDER = re.compile(rf"(?P<named>{_NAMED})(?:{_RUN})?|{_RUN}")
"""What can only be a mask, even in the middle of someone else's text: `<EMAIL_1>`, `REDACTED` or `***`."""

# In a value's own place much more is a mask: anything in brackets, a name such as SSN_1, and xxx.
_IN_PLACE = r"<[^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}|[A-Z]{3,}(?:_[A-Z0-9]+)+"
_AMONG_CHARACTERS = re.compile(
    rf"""{_IN_PLACE} | [xX]{{3,}} | \b[xX]{{2}}\b | \b[A-Z]{{3,}}\b
    | [^\w\s.@+=/()'-]+     # any sign that no value has
    | (?:[ -]?0){{4,}}$     # zeros in place of the last digits
    """,
    re.VERBOSE,
)
_AMONG_WORDS = re.compile(
    rf"""{_IN_PLACE} | \b[xX]{{2}}\b | \b[A-Z]{{4,}}[0-9]*\b
    | (?:\b[A-ZА-Я])?(?:[{SIGNS}_?]{{2,}}|\*|[xX]{{3,}})  # H*****
    | \b[^\W\d_]\.                                        # an initial
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"[^\W\d_]+|\d+")

_SHOWN_HEAD = {"credit_card": 6, "iban": 4, "email": 1}
_SHOWN_TAIL = 4
"""Receipts and account pages show so many characters on purpose."""

_SHORTEST_INNER = 4
"""A piece at neither end of the value needs so many random characters, or may be a placeholder's own."""

_IN_A_STAND_IN = 4
"""A realistic stand-in may begin with so many of the value's random characters, such as an area code."""

_RANDOM_WORD = re.compile("a{5,}")
"""In a value's shape. A stand-in has a word of so many random letters less than once in ten million times."""

_NUMBER = re.compile(r"\d{4}")
_SHARED_PIECE = 0.005
"""How often a stand-in that signs cut into groups has one, of four digits, that the value has too."""

_SHARED_WORD = 0.04
"""How often a realistic stand-in shares a part with a name or a date, as when both are a Smith."""

_LONGEST_PLACE = 512


class Leftover(NamedTuple):
    """`share` is how much of the value was kept, and `chance` how often a stand-in keeps as much by luck.

    With no chance of that it is a leak. Otherwise it is one only if it recurs in case after case.
    """

    share: float
    chance: float = 0.0


@lru_cache(maxsize=4096)
def leftover(value: Value, place: str, spelled: Value | None = None) -> Leftover | None:
    """What `place` keeps of the value that stood there, or None if that is no more than a mask may leave.

    `spelled` is the value as it was sent, if that was in another spelling with the same random marks.
    """
    place = place[:_LONGEST_PLACE]
    return _kept_words(value, place) if value.worded else _kept_characters(value, place, spelled or value)


def _kept_characters(value: Value, place: str, sent: Value) -> Leftover | None:
    plain, text, random = _random_positions(value), _bare(sent.text), _random_positions(sent)
    hidden = range(_SHOWN_HEAD.get(value.kind, 0), len(_bare(value.text)) - _SHOWN_TAIL)
    telling = {at: bits for (at, bits), was in zip(random.items(), plain, strict=False) if was in hidden}
    # What the value has itself is no mask, although it may look like one.
    unmasked = _AMONG_CHARACTERS.sub(lambda mask: mask[0] if mask[0] in sent.text else "\0", place)
    pieces = list(map(_bare, unmasked.split("\0")))
    sure = random.keys() & {*_at_the_ends(text, pieces), *_in_whole_words(sent, place)}
    kept = sure.union(_in_the_middle(text, pieces, set(random)))
    if kept & telling.keys():
        invented = any(_NUMBER.search(piece) and piece not in text for piece in pieces)
        by_luck = invented and not sure & telling.keys()
        return Leftover(len(kept) / len(random), _SHARED_PIECE if by_luck else 0.0)
    stand_in = _bare(place)
    shared = [bits for at, bits in telling.items() if stand_in.startswith(text[: at + 1])]
    return Leftover(len(shared) / len(random), 2 ** -sum(shared)) if len(shared) > _IN_A_STAND_IN else None


def _random_positions(value: Value) -> dict[int, float]:
    """Where each random character stands among the value's letters and digits, and its bits."""
    positions, at = {}, 0
    for character, mark in zip(value.text, value.shape, strict=True):
        if SHAPE_BITS.get(mark):
            positions[at] = SHAPE_BITS[mark]
        at += character.isalnum()
    return positions


def _at_the_ends(text: str, pieces: list[str]) -> Iterator[int]:
    """The positions in `text` that are shown before the first mask, and after the last."""
    if len(pieces) > 1 and text.startswith(pieces[0]):
        yield from range(len(pieces[0]))
    if text.endswith(pieces[-1]):
        yield from range(len(text) - len(pieces[-1]), len(text))


def _in_the_middle(text: str, pieces: list[str], random: set[int]) -> Iterator[int]:
    """The positions in `text` that the other pieces show. A piece counts only as a whole."""
    for n, piece in enumerate(pieces):
        is_tail = n == len(pieces) - 1 and text.endswith(piece)
        if not is_tail and (at := text.find(piece)) >= 0:
            inner = random.intersection(range(at, at + len(piece)))
            yield from inner if len(inner) >= _SHORTEST_INNER else ()


def _in_whole_words(value: Value, place: str) -> Iterator[int]:
    """The positions of the value's random words that are words of `place` too, as beside a stand-in."""
    words = _WORD.findall(place.lower())
    for word in _RANDOM_WORD.finditer(value.shape):
        if value.text[word.start() : word.end()].lower() in words:
            at = len(_bare(value.text[: word.start()]))
            yield from range(at, at + len(word[0]))


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _kept_words(value: Value, place: str) -> Leftover | None:
    """`<PERSON> Whitaker` gives a surname away, but `Peter Whitaker` may share it by chance."""
    if _has_words(place, value.text):
        return Leftover(1.0)
    kept = [part for part in value.parts if _has_words(place, part)]
    if not kept:
        return None
    rest = _AMONG_WORDS.sub(" ", place)
    masked = rest != place and any(_has_words(rest, part) for part in kept)
    invented = any(letters(word) not in letters(value.text) for word in _WORD.findall(rest))
    return Leftover(len(kept) / len(value.parts), 0.0 if masked and not invented else _SHARED_WORD)


def _has_words(text: str, part: str) -> bool:
    """Whether `text` has the words of `part` in a row. Chinese has no spaces to end a word."""
    wanted, words = (" ".join(map(letters, _WORD.findall(_unaccented(each)))) for each in (part, text))
    return wanted in words if "\u4e00" <= wanted[:1] <= "\u9fff" else f" {wanted} " in f" {words} "


def _unaccented(text: str) -> str:
    """A combining accent is no letter, and would cut its word in two."""
    return re.sub("[\u0300-\u036f]", "", text)
