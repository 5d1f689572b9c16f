"""Works out which ranges of a sent text a gateway replaced, from the two texts alone.

Where every replacement is plainly a placeholder, such as `<EMAIL_1>` or `***`, the text between them must
stand in the sent text, in order. A range is certain if the earliest and latest such places agree.
With stand-ins or added text, the surviving words are matched first, and then each stretch between them.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from leaktap.cli.measurements.evaluate.scan import Detection, Extent
from leaktap.fixtures.evaluation.families import IDENTITIES, families_of, is_valid, is_written_as
from leaktap.fixtures.evaluation.labels import Labels, slug
from leaktap.spec.masks import PLACEHOLDER

MOST_ATOMS = 3000
"""Words and marks between a text's first change and its last. Matching them takes quadratic time."""

_LEAST_KEPT = 0.25
"""With fewer of its ordinary words left, a text was rewritten rather than masked."""

_ALIKE = 3
_MOST_ADDED = 4
_MOST_CUTS = 400
_ANY_PLACEHOLDER = "\0placeholder"
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"

# A value is one atom, so a stand-in that happens to share its domain or area code replaces all of it.
_ATOM = re.compile(
    rf"""(?<![0-9A-Za-z])(?a:
        https?://[!#-;=?-~]*[\w/]
      | \w[\w.+'-]{{0,63}}@+[\w-]+(?:\.+[\w-]+)*
      | [A-Z]{{2}}\d\d(?:[ -][A-Z0-9]{{4}}){{2,7}}(?:[ -][A-Z0-9]{{1,3}})?
      | \w{{1,4}}(?:::?\w{{1,4}}){{2,7}}
      | (?:\+\d{{1,3}}[ .-]?)?(?:\(\d+\)[ ]?)?\d++(?:[-./]\d++)+
      | (?:\+\d{{1,3}}[ ]?(?=\()|\+)?(?:\(\d+\)[ ]?)?\d++(?:[ ]\d++(?![-./]\d))*
    )(?![0-9A-Za-z])
    | (?:[^\W{_UNSPACED}]|[\u0300-\u036f])+
    | \S""",
    re.VERBOSE,
)
_BREAK = re.compile(r"\n\s*|(?<=[.:!?])\s+")
_WORD = re.compile(r"[^\W_]+")


class Alignment(NamedTuple):
    """`kept` counts the sent characters that no finding covers."""

    findings: list[Detection]
    kept: int


class _Atom(NamedTuple):
    """A word, a punctuation mark or a whole value: the unit in which two texts are compared."""

    start: int
    end: int
    key: str

    @property
    def wordy(self) -> bool:
        return bool(_WORD.search(self.key))


def align(sent: str, received: str, labels: Labels) -> Alignment | None:
    """None if `received` is not recognisably `sent`."""
    findings = [] if sent in received else _fit_amid_additions(sent, received, labels)
    if findings is None:
        findings = _Difference(sent, received, labels).findings()
    if findings is None:
        return None
    return Alignment(findings, len(sent) - sum(finding.end - finding.start for finding in findings))


def _fit_amid_additions(sent: str, received: str, labels: Labels) -> list[Detection] | None:
    """Fit all of `received`, or else all but some whole sentences at its ends."""
    breaks = list(_BREAK.finditer(received))
    starts = [0, *(each.end() for each in breaks[:_MOST_ADDED])]
    ends = [len(received), *(each.start() for each in breaks[-_MOST_ADDED:])]
    for start, end in _longest_first(starts, ends):
        if findings := fit(sent, received[start:end], labels):
            # A placeholder at the cut would take in any of the sender's own words that were cut off.
            outside = set(_WORD.findall(f"{received[:start]} {received[end:]}"))
            inside = (word for each in findings for word in _WORD.findall(sent[each.start : each.end]))
            return findings if outside.isdisjoint(inside) else None
    return None


def _longest_first(starts: Sequence[int], ends: Sequence[int]) -> list[tuple[int, int]]:
    cuts = [(start, end) for start in starts for end in ends if start < end]
    return sorted(cuts, key=lambda cut: cut[0] - cut[1])


def _atoms(text: str, start: int, end: int) -> list[_Atom]:
    # A change of case, spacing or Unicode form hides nothing, so it is no replacement.
    return [
        _Atom(*found.span(), unicodedata.normalize("NFKC", found[0]).casefold())
        for found in _ATOM.finditer(text, start, end)
    ]


def _shared_start(ours: Sequence[_Atom], theirs: Sequence[_Atom]) -> int:
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((n for n, (a, b) in pairs if a.key != b.key), min(len(ours), len(theirs)))


def _shared_ends(ours: Sequence[_Atom], theirs: Sequence[_Atom]) -> tuple[int, int]:
    head = _shared_start(ours, theirs)
    return head, _shared_start(ours[head:][::-1], theirs[head:][::-1])


class _Difference:
    def __init__(self, sent: str, received: str, labels: Labels) -> None:
        self.sent, self.received, self.labels = sent, received, labels
        self.ours = _atoms(sent, 0, len(sent))
        self.theirs: list[_Atom] = []
        at = 0
        for token in placeholders(sent, received):
            self.theirs += (*_atoms(received, at, token.start()), _Atom(*token.span(), _ANY_PLACEHOLDER))
            at = token.end()
        self.theirs += _atoms(received, at, len(received))
        self.rewritten = 0

    def findings(self) -> list[Detection] | None:
        anchors = self._anchors()
        if anchors is None:
            return None
        findings: list[Detection] = []
        i = j = 0
        for next_i, next_j, size in (*anchors, (len(self.ours), len(self.theirs), 0)):
            if i < next_i:
                findings += self._stretch(i, next_i, j, next_j)
            i, j = next_i + size, next_j + size
        kept = sum(atom.wordy for i, _, size in anchors for atom in self.ours[i : i + size])
        if kept < _LEAST_KEPT * (kept + self.rewritten) or not (kept or len(self.ours) == len(self.theirs)):
            return None
        return [self._unless_moved(finding) for finding in findings]

    def _anchors(self) -> list[tuple[int, int, int]] | None:
        """Runs of atoms that both texts have. Punctuation alone could match anywhere, so it is no anchor."""
        head, tail = _shared_ends(self.ours, self.theirs)
        ours, theirs = ([a.key for a in side[head : len(side) - tail]] for side in (self.ours, self.theirs))
        if max(len(ours), len(theirs)) > MOST_ATOMS:
            return None
        blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
        runs = [
            (0, 0, head),
            *((head + i, head + j, size) for i, j, size in blocks),
            (len(self.ours) - tail, len(self.theirs) - tail, tail),
        ]
        return [run for run in runs if any(atom.wordy for atom in self.ours[run[0] : run[0] + run[2]])]

    def _stretch(self, i: int, next_i: int, j: int, next_j: int) -> list[Detection]:
        """Explain how `ours[i:next_i]` became `theirs[j:next_j]`."""
        ours, theirs = self.ours[i:next_i], self.theirs[j:next_j]
        first, last = i == 0, next_i == len(self.ours)
        start, end = ours[0].start, ours[-1].end
        if any(atom.key == _ANY_PLACEHOLDER for atom in theirs):
            for low, high in _cuts(theirs, first, last):
                if found := fit(self.sent[start:end], self.received[low:high], self.labels):
                    return [replace(each, start=start + each.start, end=start + each.end) for each in found]
        head, tail = _shared_ends(ours, theirs)
        ours, theirs = ours[head : len(ours) - tail], theirs[head : len(theirs) - tail]
        return list(self._stand_ins(ours, theirs, at_edge=first or last))

    def _stand_ins(self, ours: list[_Atom], theirs: list[_Atom], at_edge: bool) -> Iterator[Detection]:
        replacement = self.received[theirs[0].start : theirs[-1].end] if theirs else ""
        words = _WORD.findall(replacement)
        if not words and at_edge and sum(atom.wordy for atom in ours) > 1:
            # The gateway may just have cut the text short.
            yield Detection(ours[0].start, ours[-1].end, extent=Extent.DOUBTFUL)
            return
        label = replacement if len(theirs) == 1 and re.fullmatch(r"[A-Za-z_-]+[_-]\d+", replacement) else ""
        kept = {atom.key for atom in theirs}
        for whole, group in groupby(ours, lambda atom: bool(families_of(self.sent[atom.start : atom.end]))):
            atoms = [atom for atom in group if atom.wordy or atom.key not in kept]
            count = sum(atom.wordy for atom in atoms)
            if whole:
                yield from (Detection(atom.start, atom.end, label) for atom in atoms)
            elif count:
                self.rewritten += count if len(ours) > 1 else 0
                start, end = atoms[0].start, atoms[-1].end
                yield Detection(start, end, label, extent=_extent(self.sent[start:end], replacement))

    def _unless_moved(self, finding: Detection) -> Detection:
        """A range that stands elsewhere in the received text, whole, may only have been moved."""
        text = self.sent[finding.start : finding.end]
        moved = not finding.label and len(text) > 3 and self.received.count(text) >= self.sent.count(text)
        return replace(finding, extent=Extent.DOUBTFUL) if moved else finding


def _extent(original: str, replacement: str) -> Extent:
    """Where both start or end alike, that part was either kept or happens to be in the stand-in too."""
    ours, theirs = original.split(), replacement.split()
    if theirs and (ours[0] == theirs[0] or ours[-1] == theirs[-1]):
        return Extent.DOUBTFUL
    alike = original[:_ALIKE] == replacement[:_ALIKE] or original[-_ALIKE:] == replacement[-_ALIKE:]
    return Extent.REGION if alike else Extent.RUN


def _cuts(theirs: Sequence[_Atom], first: bool, last: bool) -> list[tuple[int, int]]:
    """A received stretch, then ever less of it on a side where the gateway may have added text."""
    starts = [atom.start for atom in theirs][-_MOST_CUTS:] if first else [theirs[0].start]
    ends = [atom.end for atom in theirs][:_MOST_CUTS] if last else [theirs[-1].end]
    if first and last and len(theirs) ** 2 > _MOST_CUTS * 10:
        return [(theirs[0].start, theirs[-1].end)]
    return _longest_first(starts, ends)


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
    for fits in (is_valid, is_written_as):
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


@dataclass
class _Splitter:
    """Ways to share a range among neighbours so that each gets a value of the family that it names."""

    sent: str
    end: int
    pieces: Sequence[str]
    families: Sequence[str | None]
    fits: Callable[[str, str], bool]
    steps: int = 0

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
