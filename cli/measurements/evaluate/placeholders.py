"""Recovering ranges where every replacement is plainly a placeholder, such as `<EMAIL_1>` or `***`.

The text between placeholders must stand in the sent text, in order. Where its earliest and latest
places agree, the ranges on either side are certain.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise

from leaktap.cli.measurements.evaluate.scan import Detection, Extent
from leaktap.fixtures.evaluation.identity import IDENTITIES, is_valid
from leaktap.fixtures.evaluation.labels import Labels, slug
from leaktap.spec.masks import PLACEHOLDER

_OPENING = re.compile(r"[\[<{]\w+ ")
_MOST_STEPS = 5000


def placeholders(sent: str, received: str) -> list[re.Match[str]]:
    """What looks like a placeholder in `received`, and is not the sender's own."""

    def own(token: str) -> bool:
        opening = _OPENING.match(token)
        return token in sent or bool(opening and opening[0] in sent)

    return [token for token in PLACEHOLDER.finditer(received) if not own(token[0])]


def fit(sent: str, received: str, labels: Labels) -> list[Detection] | None:
    """The ranges of `sent` whose replacement by placeholders gives `received`, if there are any."""
    tokens = placeholders(sent, received)
    if not tokens:
        return None
    edges = [0, *(at for token in tokens for at in token.span()), len(received)]
    pieces = [received[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    earliest = _earliest(sent, pieces)
    mirrored = _earliest(sent[::-1], [piece[::-1] for piece in reversed(pieces)])
    if earliest is None or mirrored is None:
        return None
    latest = [len(sent) - at - len(piece) for at, piece in zip(reversed(mirrored), pieces, strict=True)]
    certain = [n for n in range(len(pieces)) if earliest[n] == latest[n]]
    findings = []
    for first, last in pairwise(certain):
        start, end = earliest[first] + len(pieces[first]), earliest[last]
        findings += _between(sent, start, end, tokens[first:last], pieces[first + 1 : last], labels)
    return findings


def _earliest(sent: str, pieces: Sequence[str]) -> list[int] | None:
    """Where each piece starts if every placeholder takes as little as it can, which is one character."""
    if not sent.startswith(pieces[0]) or not sent.endswith(pieces[-1]):
        return None
    starts, at = [0], len(pieces[0])
    for piece in pieces[1:-1]:
        if (start := sent.find(piece, at + 1)) < 0:
            return None
        starts.append(start)
        at = start + len(piece)
    last = len(sent) - len(pieces[-1])
    return [*starts, last] if at < last else None


def _between(
    sent: str, start: int, end: int, tokens: Sequence[re.Match[str]], pieces: Sequence[str], labels: Labels
) -> list[Detection]:
    """The findings of neighbouring placeholders, which together took the place of `sent[start:end]`."""
    names = [token["named"] or "" for token in tokens]
    if not pieces:
        return [_finding(sent, start, end, names[0])]
    families = [labels.family(name) for name in names]
    for fits in (is_valid, _is_written_as):
        ways = _Splitter(sent, end, pieces, families, fits).at_most_two(start)
        if len(ways) == 1:
            return [_finding(sent, *span, name) for span, name in zip(ways[0], names, strict=True)]
        if ways:
            break
    kept_words = any(char.isalnum() for piece in pieces for char in piece)
    label = names[0] if len(set(map(slug, names))) == 1 else ""
    return [Detection(start, end, label, extent=Extent.DOUBTFUL if kept_words else Extent.REGION)]


def _finding(sent: str, start: int, end: int, name: str) -> Detection:
    if not name:
        return Detection(start, end, extent=Extent.RUN)
    # In `[[EMAIL]]` for `[a@b.c]`, the outer brackets are the sender's.
    while end - start > 2 and name[:1] + name[-1:] == sent[start] + sent[end - 1] and name[0] in "[<{":
        start, end, name = start + 1, end - 1, name[1:-1]
        name = name if PLACEHOLDER.fullmatch(name) else ""
    return Detection(start, end, name)


def _is_written_as(family: str, text: str) -> bool:
    return bool(re.fullmatch(IDENTITIES[family].written, text, re.ASCII | re.IGNORECASE))


class _Splitter:
    """Ways to share a range among neighbours so that each gets a value of the family that it names."""

    def __init__(
        self,
        sent: str,
        end: int,
        pieces: Sequence[str],
        families: Sequence[str | None],
        fits: Callable[[str, str], bool],
    ) -> None:
        self.sent, self.end, self.pieces, self.families, self.fits = sent, end, pieces, families, fits
        self.steps = 0

    def at_most_two(self, start: int) -> list[list[tuple[int, int]]]:
        if len(self.pieces) > 200:
            return []
        ways = list(islice(self._ways(0, start), 2))
        return ways if self.steps < _MOST_STEPS else []

    def _ways(self, n: int, start: int) -> Iterator[list[tuple[int, int]]]:
        if n == len(self.pieces):
            if self._takes(n, start, self.end):
                yield [(start, self.end)]
            return
        piece, at = self.pieces[n], start
        while self.steps < _MOST_STEPS and (at := self.sent.find(piece, at + 1, self.end - 1)) >= 0:
            self.steps += 1
            if self._takes(n, start, at):
                yield from ([(start, at), *rest] for rest in self._ways(n + 1, at + len(piece)))

    def _takes(self, n: int, start: int, end: int) -> bool:
        family = self.families[n] or ""
        return family not in IDENTITIES or self.fits(family, self.sent[start:end])
