"""Whether a mask left too much of a value.

Knowing where the value stood lets a shorter part count than the scanner could be sure of.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from leaktap.cli.exits.kept_words import kept_words
from leaktap.fixtures.kinds.card import CREDIT_CARD, ISSUER_DIGITS
from leaktap.fixtures.recall.spellings import FIXED_DIGIT, with_digits_marked
from leaktap.spec.case import Case
from leaktap.spec.values import FIXED

_LAST = 4
_BESIDE_A_MASK = 2
"""A mask may leave a value's last four characters, a card's issuer, and this many more."""
_IN_A_STAND_IN = 4
"""A realistic stand-in may share this many random characters with the value, as an area code can."""
_INVENTED_DIGITS = 4
"""With this many digits of its own, a replacement is a stand-in and not a numbered placeholder."""
_SHORTEST_INNER = 6
"""A shorter run may match a placeholder's number by chance, unless it starts or ends both texts."""

_LONGEST_TEXT = 20_000
_BLANKED = re.compile("0{4,}|9{4,}")
"""Digits that are a mask, and no stand-in."""
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


def partly_kept(case: Case, texts: Sequence[str]) -> bool:
    """Whether too much of the case's value stands in the strings that reached the provider."""
    passage = case.planted[0]
    value, spelling = passage.values[0], passage.spellings[0]
    found = passage.find(texts)
    # Where the gateway changed the words around the value, it may stand anywhere in the prompt.
    near = (found.stand_ins or [found.text]) if found else [text for text in texts if _marked(case, text)]
    if spelling != value.text and any(_squeezed(spelling) in _squeezed(text) for text in near):
        return True
    if value.worded:
        return any((kept := kept_words(value, text[:_LONGEST_TEXT])) and kept.sure for text in near)
    # A gateway may undo a spelling before it masks.
    forms = {value.text: with_digits_marked(value).shape, spelling: case.axes["spelled-shape"]}
    issuer = ISSUER_DIGITS if value.kind == CREDIT_CARD.name else 0
    return any(
        _too_much(written, shape, issuer, text[:_LONGEST_TEXT])
        for written, shape in forms.items()
        for text in near
    )


def _marked(case: Case, text: str) -> bool:
    return any(word in text for word in case.marker.split())


def _squeezed(text: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", text).casefold()


def _too_much(written: str, shape: str, issuer: int, text: str) -> bool:
    text = _BLANKED.sub(lambda run: run[0] if run[0] in written else "*" * len(run[0]), text)
    runs = list(_shared_runs(written, text))
    telling = [at for at, mark in enumerate(shape) if mark != FIXED][issuer:-_LAST]
    kept = [at for at in telling if any(at in run for run in runs)]
    invented = sum(map(str.isdigit, text)) - sum(written[at].isdigit() for run in runs for at in run)
    if invented < _INVENTED_DIGITS:
        return len(kept) > _BESIDE_A_MASK
    return sum(shape[at] != FIXED_DIGIT for at in kept) > _IN_A_STAND_IN


def _shared_runs(written: str, text: str) -> Iterator[range]:
    """The stretches of `written` that stand in `text`.

    A mask ends a run, whereas a stand-in goes on with other characters of the same sort. Such a run
    counts only as far as its nearest separator.
    """
    for start, there, size in SequenceMatcher(None, written, text, autojunk=False).get_matching_blocks()[:-1]:
        end = start + size
        at_an_end = start == there == 0 or (end, there + size) == (len(written), len(text))
        if _alike(written[max(start - 1, 0)], text[there - 1 : there]):
            while start < end and written[start].isalnum():
                start += 1
        if start < end and _alike(written[min(end, len(written) - 1)], text[there + size :][:1]):
            while start < end and written[end - 1].isalnum():
                end -= 1
        if at_an_end or end - start >= _SHORTEST_INNER:
            yield range(start, end)


def _alike(original: str, replacement: str) -> bool:
    """Whether a stand-in might have this character for that one. An `x` is taken for a mask."""
    sorts = (str.isdigit, str.islower, str.isupper)
    return replacement not in "xX" and any(sort(original) and sort(replacement) for sort in sorts)
