"""The scanner: messages become fields, fields become texts, and texts are searched."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from leaktap.addon.scan import partials
from leaktap.addon.scan.budget import MAX_DECODED_BYTES, Budget
from leaktap.addon.scan.chance import ANCHOR, find_anchors, has_anchor, profile
from leaktap.addon.scan.describe import Describer
from leaktap.addon.scan.fields import Fields, Source, new_roots
from leaktap.addon.scan.haystack import Haystack, LayerDecoder, Match
from leaktap.addon.scan.index import Digest, Index
from leaktap.addon.scan.messages import read_message
from leaktap.addon.scan.text import Chain, Searchable
from leaktap.addon.scan.whole import find_whole, weigh_foreign
from leaktap.addon.scan.words import Sighting, is_unmistakable
from leaktap.spec.grouping import grouped
from leaktap.spec.hits import Channel, Scan, Tier
from leaktap.spec.limits import MIB
from leaktap.spec.observation import Message
from leaktap.spec.values import Value, letters

_REMEMBERED = 4 * MIB
"""Paths and decoded fields are kept from scan to scan, until this much has been read."""


class Scanner:
    """Looks for a set of live values, in requests and replies alike. For one thread at a time."""

    def __init__(self, values: Iterable[Value], *earlier: Index) -> None:
        """`earlier` holds further live values that are indexed already."""
        self._indexes = [index for index in (Index(values), *earlier) if index.longest] or [Index(())]
        self._forget()

    def scan(
        self, messages: Sequence[Message], own: Sequence[Value] = (), ignore: Sequence[Value] = ()
    ) -> Scan:
        """Scans messages that belong together.

        `own` values are the ones at risk here, and are also looked for in part. `ignore` values are
        rightly present: they are neither reported nor taken for a part of another.
        """
        budget, fields, bodies = Budget(), Fields(self._roots), []
        for fields.message, message in enumerate(messages):
            bodies.append(read_message(fields, message, budget))
        indexes, decoder = list(self._indexes), self._decoder
        if unlisted := [value for value in own if not any(value in index.values for index in indexes)]:
            indexes.append(Index(unlisted))
            decoder = LayerDecoder(indexes, self._roots)
        haystack = Haystack(fields, decoder, budget, max([index.longest for index in indexes]))
        search = Search(haystack, own, ignore)
        matches = search.run(indexes)
        hits = Describer(messages, bodies, search.tainted).strongest(matches) if matches else ()
        self._read += haystack.weight + MAX_DECODED_BYTES - budget.left
        if self._read > _REMEMBERED:
            self._forget()
        return Scan(hits, tuple(budget.problems))

    def _forget(self) -> None:
        self._roots = new_roots()
        self._decoder = LayerDecoder(self._indexes, self._roots)
        self._read = 0


# Parts of shorter values, which are numbers, would be everywhere among thousands of them.
_FOREIGN_PART_BITS = 50
_CONTEXT = 64

_T = TypeVar("_T")


class Search:
    """One scan's search of its texts: for whole values first, then digests, then parts.

    `tainted` has the text of each field that holds anything of any value.
    """

    def __init__(self, haystack: Haystack, own: Sequence[Value], ignore: Sequence[Value]) -> None:
        self.tainted: set[bytes] = set()
        self._haystack = haystack
        self._own = [value for value in own if value not in ignore]
        self._ignore = ignore
        self._ignored = [profile(value).skeleton for value in ignore]
        self._matches: list[Match] = []
        self._sources: dict[bytes, list[Source]] = {}
        self._whole: dict[Value, set[Channel]] = {}
        self._doubtful: set[Value] = set()
        self._foreign: list[tuple[partials.Fragment, int]] = []

    def run(self, indexes: Sequence[Index]) -> list[Match]:
        for index in indexes:
            if keys := index.find(self._haystack.skeleton):
                self._whole_values(index, keys)
            if found := list(index.find_words(self._haystack.texts())):
                self._words(found)
        if self._haystack.digests:
            self._digests()
        if (runs := self._own_runs()) or self._foreign:
            self._parts(runs)
        return self._matches

    def _trace(self, origins: set[bytes]) -> None:
        """Notes that these fields and joins hold something, and looks up where they stand."""
        self.tainted |= origins
        if new := origins - self._sources.keys():
            self._sources |= self._haystack.sources(new)

    def _place(self, finds: list[tuple[_T, int]]) -> Iterator[tuple[_T, Source, Searchable, int]]:
        """Each find at an offset of the haystack, in every source of the text that it lies in."""
        origins, located = self._haystack.locate([at for _, at in finds])
        self._trace(origins)
        for (what, _), (text, at) in zip(finds, located, strict=True):
            for source in self._sources[text.origin]:
                if not (source.fallback and text.chain):
                    yield what, source, text, at

    def _whole_values(self, index: Index, keys: list[tuple[tuple[Value, bytes], int]]) -> None:
        done: set[tuple[Value, Source, Searchable]] = set()
        explained = {value for value in {value for (value, _), _ in keys} if self._is_explained(value)}
        for (value, key), source, text, at in self._place(keys):
            # Sources come strongest first, so a join adds nothing to a value that was found already.
            is_weaker = source.tier is not Tier.SINGLE_FIELD and self._is_found(value, source)
            if value in explained or (value, source, text) in done or is_weaker:
                continue
            own = value in self._own
            if match := find_whole(value, source, text, (at, at + len(key)), own):
                if not own:
                    weigh_foreign(match, index, self._haystack)
                if match.conclusive and not source.fallback:
                    self._whole.setdefault(value, set()).add(source.fields[0].place.channel)
                done.add((value, source, text))
                self._matches.append(match)
            elif own:
                self._doubtful.add(value)
            elif value.bits >= _FOREIGN_PART_BITS:
                each = profile(value)
                anchor = each.skeleton.find(key)
                if anchor >= 0 and (run := partials.grow(each, anchor, source, text, at)):
                    self._foreign.append((run, len(index.values)))

    def _words(self, found: list[tuple[Searchable, Sighting]]) -> None:
        self._trace({text.origin for text, _ in found})
        for text, sighting in found:
            value, start, end, steps = sighting
            for source in () if self._is_explained(value) else self._sources[text.origin]:
                if not (source.fallback and text.chain):
                    match = Match(value=value, source=source, text=text, start=start, end=end, steps=steps)
                    match.conclusive = value in self._own or is_unmistakable(sighting)
                    self._matches.append(match)

    def _digests(self) -> None:
        self._trace({origin for origin, _ in self._haystack.digests})
        for origin, digests in self._haystack.digests:
            sources = [source for source in self._sources[origin] if not source.fallback]
            for chain, digest in digests:
                if not self._is_explained(digest.value):
                    self._matches += [_hashed(digest, source, chain) for source in sources]

    def _own_runs(self) -> list[partials.Fragment]:
        """Every run of an own value that holds an anchor, where the value was not found whole."""
        unsettled = [profile(value) for value in self._own if not (value.worded or self._is_settled(value))]
        anchors = find_anchors(self._haystack.skeleton, unsettled)
        if not anchors:
            return []
        runs, reached, seen = [], set(), set()
        for (each, anchor), source, text, at in self._place(anchors):
            if self._is_found(each.value, source):
                continue
            # A text that repeats itself need only be weighed once.
            before = text.skeleton[max(at - _CONTEXT, 0) : at]
            after = text.skeleton[at : at + ANCHOR + _CONTEXT]
            context = (each, anchor, source, text, before, after)
            if context not in seen and (run := partials.grow(each, anchor, source, text, at)):
                seen.add(context)
                if (key := (each, source, text, run.start, run.pieces)) not in reached:
                    reached.add(key)
                    runs.append(run)
        return runs

    def _parts(self, own: list[partials.Fragment]) -> None:
        # What another value accounts for, because it is here in full, is no evidence.
        present = self._ignored + [profile(value).skeleton for value in self._whole]
        foreign = [(run, n) for run, n in self._foreign if not self._is_found(run.profile.value, run.source)]
        for run, rivals in [(run, 0) for run in own] + foreign:
            others = [other for other in present if other != run.profile.skeleton]
            for reading in partials.readings(run):
                cores = [run.profile.core(piece) for piece in reading.pieces]
                explained = any(all(core in other for core in cores) for other in others)
                if not explained and (match := partials.weigh(reading, self._haystack, rivals)):
                    self._matches.append(match)
        for value, runs in grouped(own, lambda run: run.profile.value).items():
            if len(runs) > 1 and value not in self._whole and (match := partials.stitch(runs)):
                self._matches.append(match)

    def _is_settled(self, value: Value) -> bool:
        """Whether every copy of an own value was accepted, and no anchor of it stands anywhere else."""
        if value not in self._whole or value in self._doubtful:
            return False
        each = profile(value)
        return not has_anchor(self._haystack.skeleton.replace(each.skeleton, b"|"), each)

    def _is_found(self, value: Value, source: Source) -> bool:
        channels = self._whole.get(value)
        return channels is not None and (source.fallback or source.fields[0].place.channel in channels)

    def _is_explained(self, value: Value) -> bool:
        """Whether the value is ignored, or is merely a slice of one that belongs here."""
        if value.worded:
            here = self._ignore if value in self._own else (*self._ignore, *self._own)
            return any(letters(value.text) in letters(other.text) for other in here)
        needle = profile(value).skeleton
        if value in self._own:
            return needle in self._ignored
        skeletons = (*self._ignored, *(profile(own).skeleton for own in self._own))
        return any(needle in other for other in skeletons)


def _hashed(digest: Digest, source: Source, chain: Chain) -> Match:
    text = Searchable(digest.prefix.hex().encode(), source.data, (*chain, digest.algorithm))
    return Match(value=digest.value, source=source, text=text, start=0, end=len(text.data), tier=Tier.HASHED)
