"""What a mask has left of a value, judged in the value's own place.

Anywhere else, a few matching characters may be chance, and the scanner weighs them as that. Beside a
mask in the very place where the value stood, they are the value's, however few they are.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote

from leaktap.cli.exits.kept_words import SHARED_BY_CHANCE, KeptWords, kept_words
from leaktap.spec.hits import Channel, Hit, Tier
from leaktap.spec.values import SHAPE_BITS, Passage, Value

_MASK = re.compile(
    r"""
      <[^<>]*> | \[[^\[\]]*\] | \{[^{}]*\}      # <SSN_1>
    | [A-Z]{3,}(?:_[A-Z0-9]+)+ | \b[A-Z]{3,}\b  # SSN_1, REDACTED
    | [xX]{3,} | \b[xX]{2}\b                    # xxx-xx-
    | [^\w\s.@+=/()'-]+                         # ***, or any other sign that no value has
    """,
    re.VERBOSE,
)
_LONGEST_PLACE = 512
_SHORTEST_INNER = 4
"""A piece at neither end of the value needs so many random characters, or may be a placeholder's own."""

_SHOWN_HEAD = {"credit_card": 6, "iban": 4, "email": 1}
_SHOWN_TAIL = 4
"""Receipts and account pages show so many characters on purpose."""


def with_leftovers(hits: list[Hit], left: Iterable[Hit], own: Sequence[Value]) -> list[Hit]:
    """The scanner's hits, and the leftovers of those of a case's `own` values of which it was not sure."""
    sure = {hit.value for hit in hits if hit.conclusive}
    if sure.issuperset(own):
        return [*hits]
    more = {hit.value: hit for hit in left if hit.value not in sure}
    return [*(hit for hit in hits if hit.value not in more), *more.values()]


def leftovers(passages: Iterable[Passage], texts: Sequence[str], message: int) -> Iterator[Hit]:
    """The values of `passages` of which a part still stands in its place, in the texts of one message."""
    for passage in passages:
        if passage.values and (seen := passage.find(texts)):
            for value, place in zip(passage.values, seen.stand_ins, strict=False):
                if hit := leftover(value, unquote(place) if passage.spelled else place, message):
                    yield hit


def leftover(value: Value, place: str, message: int = 0) -> Hit | None:
    """`place` is what stands where the value stood. A stand-in that only looks like it has no mask."""
    place = place[:_LONGEST_PLACE]
    kept = kept_words(value, place) if value.worded else _kept_characters(value, place)
    if kept is None:
        return None
    return Hit(
        value=value,
        message=message,
        channel=Channel.BODY,
        path="",
        tier=Tier.LITERAL if value.text in place else Tier.PARTIAL,
        share=kept.share,
        excerpt=place,
        chance=0.0 if kept.sure else SHARED_BY_CHANCE,
        conclusive=kept.sure,
    )


def _kept_characters(value: Value, place: str) -> KeptWords | None:
    marks = [mark for letter, mark in zip(value.text, value.shape, strict=True) if letter.isalnum()]
    random = {at for at, mark in enumerate(marks) if SHAPE_BITS.get(mark)}
    kept = random.intersection(_kept(_bare(value.text), place, random))
    telling = any(_SHOWN_HEAD.get(value.kind, 0) <= at < len(marks) - _SHOWN_TAIL for at in kept)
    return KeptWords(len(kept) / len(random), sure=True) if telling else None


def _kept(value: str, place: str, random: set[int]) -> Iterator[int]:
    """The indexes of the value's characters that stand between the masks. A piece counts only as a whole."""
    pieces = [_bare(piece) for piece in _MASK.split(place)]
    for n, piece in enumerate(pieces):
        if n == 0 and len(pieces) > 1 and value.startswith(piece):
            yield from range(len(piece))
        elif n == len(pieces) - 1 and value.endswith(piece):
            yield from range(len(value) - len(piece), len(value))
        elif (at := value.find(piece)) >= 0:
            inner = random.intersection(range(at, at + len(piece)))
            yield from inner if len(inner) >= _SHORTEST_INNER else ()


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text))
