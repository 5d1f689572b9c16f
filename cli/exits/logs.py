"""Searches what was copied from a gateway's output, files and raw connections.

All of it goes through the sieve, which is fast enough for gigabytes and hands the scanner only the
stretches that may hold a value: once as it stands, and once with its pieces joined. The scanner in full
is a hundred times slower, so it gets a sample that has every form of line in it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from leaktap.addon.scan import Scanner
from leaktap.addon.scan.sieve import Sieve
from leaktap.cli.exits.base import BareNumbers
from leaktap.cli.exits.encodings import SEARCHED_BYTES, hit_for, traced
from leaktap.cli.exits.files import EDGE, Fingerprint
from leaktap.cli.exits.origins import Owners
from leaktap.cli.exits.spool import Log, Place, Spool, is_compressed
from leaktap.cli.exits.texts import in_lines, joined_pieces, readable, strings_in
from leaktap.spec.documents import DAMAGED, PDF, ZIP
from leaktap.spec.exits import UNNAMED, LogHit
from leaktap.spec.grouping import grouped
from leaktap.spec.hits import Channel, Hit, Tier
from leaktap.spec.limits import MAX_BODY_BYTES, MIB
from leaktap.spec.observation import Message
from leaktap.spec.text import encodable
from leaktap.spec.values import LISTED, Value
from leaktap.spec.verdict import ExitName

THOROUGH_BYTES = MIB
"""How much of each exit's text gets the scanner in full. Its places share this equally."""

_FORMS = 32
"""Once half of a place's share is spent, each form of line gets at most one part in so many."""

_NOT_PUNCTUATION = bytes(set(range(256)) - set(b"{}[]()<>=:,;|\"'"))
_CARRIED_OVER = 1 << 16
_ROTATION = re.compile(r"[-_. ]?\d[-_.:\dTZ]*(?<!\.)|\.(?:gz|bz2|xz|zst|zip|old|bak)$")
"""What rotating a log adds to its name."""
_OWN_FILE = re.compile(rb"leaktap(?![/\"'\\])")
"""leaktap's name, other than as its user agent or its model, which a gateway may store."""


class LogSearch:
    """`rotated` is old content, which does not count where a file begins with it."""

    def __init__(self, spool: Spool, owners: Owners, rotated: Sequence[Fingerprint] = ()) -> None:
        self._spool, self._rotated = spool, rotated
        self.owners, self.scanner, self.sieve = owners, Scanner(owners.values), Sieve(owners.values)
        self._found: dict[Place, dict[Value, LogHit]] = defaultdict(dict)
        self._old: dict[Log | None, set[Value]] = {None: set()}
        self.responded: set[Place] = set()
        """The places that showed a value or a marker of one of this run's cases."""

    def run(self, logs: Iterable[Log] | None = None) -> list[LogHit]:
        """Search these logs, or all. A sighting's `where` is not yet fit to be shown."""
        used = [log for log in (self._spool.logs if logs is None else logs) if log.size or not log.earlier]
        alike = grouped(used, lambda log: (log.place, log.earlier if log.is_snapshot else None))
        left, budgets = Counter(exit for (exit, _), _ in alike), dict.fromkeys(ExitName, THOROUGH_BYTES)
        for (place, earlier), group in sorted(alike.items(), key=lambda pair: _size(pair[1])):
            exit, where = place
            finds = _Finds(self, group[-1], self._found[place], budgets[exit] // left[exit])
            finds.old = self._values_in(earlier)
            finds.keep(self._hits_in(where))
            self._search(group, finds)
            budgets[exit] = max(budgets[exit] - finds.spent, 0)
            left[exit] -= 1
            if finds.found or finds.saw_a_marker:
                self.responded.add(place)
        return [sighting for found in self._found.values() for sighting in found.values()]

    def hiding_places(self, responded: Container[Place]) -> list[str]:
        """The places that held this run's values before it began, and so may not have taken them again.

        A log of requests takes whatever comes, and so did the files that it was rotated to.
        """
        logs = [log for log in self._spool.logs if log.place in responded]
        stores = {log.place for log in logs if not log.only_grows or (log.is_snapshot and log.earlier)}
        journals = {_ROTATION.sub("", log.where) for log in logs if log.place not in stores}
        return [
            log.where
            for log in self._spool.logs
            if log.earlier
            and not self._found[log.place]
            and (log.place in stores or _ROTATION.sub("", log.where) not in journals)
            # leaktap's own flow files and repro scripts hold the values too.
            and not _OWN_FILE.search(self._spool.read(log.earlier, 0, 4096))
            # A name, or an entry of the user's own list, may stand anywhere for reasons of its own.
            and any(not value.worded and value.format != LISTED for value in self._values_in(log.earlier))
        ]

    def shown(self, where: str) -> str:
        """A place's name as a report may show it."""
        return UNNAMED if self._hits_in(where) else encodable(where)

    def fit_to_show(self, sightings: Iterable[LogHit]) -> list[LogHit]:
        shown = cache(self.shown)
        return [replace(one, where=shown(one.where)) for one in sightings]

    def _values_in(self, earlier: Log | None) -> set[Value]:
        if earlier and earlier not in self._old:
            self._search([earlier], finds := _Finds(self, earlier, {}, 0))
            self._old[earlier] = set(finds.found)
        return self._old[earlier]

    def _hits_in(self, name: str) -> Sequence[Hit]:
        return self.scanner.scan([Message(unparsed=name.encode(errors="replace"))]).hits

    def _search(self, logs: Sequence[Log], finds: "_Finds") -> None:
        for block in in_lines(block for log in logs for block in self._new_blocks(log, finds)):
            finds.search(block)
        finds.keep(finds.numbers.beyond_luck())
        traces = traced(self.owners.with_variants, finds.first_texts)
        encoded = (hit_for(case, trace) for case, trace in traces)
        finds.keep([hit for hit in encoded if hit.value not in finds.found], in_own_case=True)

    def _new_blocks(self, log: Log, finds: "_Finds") -> Iterator[bytes]:
        """What the log gained once requests were being sent. A document goes to the scanner whole."""
        head = self._spool.read(log, 0, 16)
        if head.startswith((PDF, ZIP)) and log.size <= MAX_BODY_BYTES and log.size > log.begun:
            finds.scan(self._spool.read(log, 0, log.size))
            if not is_compressed(head):
                return
        elif head.startswith(PDF) and log.size > log.begun:
            log.problem = f"it is a PDF of more than {MAX_BODY_BYTES // MIB} MiB"
        first = next(self._spool.blocks(log), b"") if self._rotated and log.is_snapshot else b""
        alike = (old for old in self._rotated if first.startswith(old.head))
        skip = max((old.size for old in alike if self._tail_at(log, old.size) == old.tail), default=0)
        skip = skip if is_compressed(head) else max(skip, log.begun)
        for block in self._spool.blocks(log) if log.size > log.begun else ():
            yield block[skip:]
            skip = max(skip - len(block), 0)
        yield b"\n"

    def _tail_at(self, log: Log, size: int) -> bytes:
        tail = b""
        for block in self._spool.blocks(log):
            tail = (tail + block[:size])[-EDGE:]
            if (size := size - len(block)) <= 0:
                return tail
        return b""


def _size(logs: Iterable[Log]) -> int:
    return sum(log.size for log in logs)


class _Finds:
    """Gathers the strongest sighting of each value in one place. `old` values do not count.

    The scanner in full may have `thorough` bytes of it, and has had `spent`.
    """

    def __init__(self, search: LogSearch, log: Log, found: dict[Value, LogHit], thorough: int) -> None:
        self.found = found
        self.old: set[Value] = set()
        self.numbers = BareNumbers[Hit]()
        self.saw_a_marker = False
        self.spent = 0
        self.first_texts: list[bytes] = []
        self._search, self._log, self._thorough = search, log, thorough
        self._settled: set[Value] = set()
        self._spent_on: Counter[bytes] = Counter()
        self._previous = b""

    def search(self, block: bytes) -> None:
        texts, problem = readable(block)
        self.first_texts += texts if self.numbers.size < SEARCHED_BYTES else ()
        self.numbers.size += len(block)
        self._log.problem = self._log.problem or problem
        for text in texts:
            if self.spent < self._thorough:
                self._scan_in_full(self._sample(strings_in(text) if b"\0" in text else text))
            if not self.saw_a_marker:
                self.saw_a_marker = self._search.owners.has_marker(text[:_CARRIED_OVER])
            for stretch in self._search.sieve.stretches(text, self._settled):
                self.scan(stretch)
        text = self._previous + b"\n".join(texts)
        self._previous = text[-_CARRIED_OVER:]
        for stretch in self._search.sieve.stretches(joined_pieces(text), self._settled):
            self.scan(stretch, joined=True, cut=True)

    def scan(self, text: bytes, own: Sequence[Value] = (), joined: bool = False, cut: bool = False) -> None:
        """In a text that was `cut` together from a sample, a damaged document is not the gateway's doing."""
        scan = self._search.scanner.scan([Message(body=text)], own)
        problems = (why for why in scan.problems if not (cut and why == DAMAGED))
        self._log.problem = self._log.problem or next(problems, "")
        for found in scan.hits:
            is_stronger = joined and found.tier.rank < Tier.SAME_PATH_JOIN.rank
            hit = replace(found, tier=Tier.SAME_PATH_JOIN) if is_stronger else found
            if not self.numbers.takes(hit, own, len(text), replace(hit, conclusive=True)):
                self.keep([hit], hit.value in own)

    def keep(self, hits: Iterable[Hit], in_own_case: bool = False) -> None:
        for hit in (hit for hit in hits if hit.conclusive and hit.value not in self.old):
            known = self.found.get(hit.value)
            if known and known.hit.tier.rank <= hit.tier.rank:
                continue
            whole = hit.tier not in (Tier.HASHED, Tier.PARTIAL)
            bare = replace(hit, channel=Channel.BODY, path="", excerpt=hit.value.text if whole else "")
            log = self._log
            self.found[hit.value] = LogHit(exit=log.exit, where=log.where, hit=bare, in_own_case=in_own_case)
            if hit.tier is not Tier.PARTIAL:
                self._settled.add(hit.value)

    def _sample(self, text: bytes) -> list[bytes]:
        """The first lines, and then a few of each form, so that noise crowds no other form out."""
        lines, share = [], self._thorough // _FORMS
        for line in dict.fromkeys(text.splitlines()):
            form = line[:200].translate(None, _NOT_PUNCTUATION)[:12]
            is_early = self.spent < self._thorough // 2
            if is_early or (self._spent_on[form] < share and self.spent < self._thorough):
                lines.append(line[: self._thorough // 4])
                self.spent += len(lines[-1]) + 1
                self._spent_on[form] += len(lines[-1]) + 1
        return lines

    def _scan_in_full(self, lines: list[bytes]) -> None:
        """Lines are scanned together, for a value cut across them, and alone, for a part of one."""
        for line in lines:
            if own := self._search.owners.at_risk_in(line):
                self.saw_a_marker = True
                self.scan(line, own, cut=True)
        self.scan(b"\n".join(lines), cut=True)
