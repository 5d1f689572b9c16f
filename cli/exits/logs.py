"""Searches what was copied from a gateway's output and files.

The start of each exit's text gets the scanner in full. All of it goes through the sieve, which is fast
enough for gigabytes, and hands the scanner only the stretches that may hold a value.
"""

import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence

from msgspec.structs import replace

from leaktap.addon.scan import Scanner
from leaktap.addon.scan.binary import compressed_streams
from leaktap.addon.scan.budget import Budget
from leaktap.addon.scan.sieve import Sieve
from leaktap.cli.exits.base import BareNumbers
from leaktap.cli.exits.files import EDGE, Fingerprint
from leaktap.cli.exits.origins import Owners
from leaktap.cli.exits.spool import BLOCK, Log, Place, Spool
from leaktap.spec.exits import UNNAMED, LogHit
from leaktap.spec.hits import Channel, Hit, Tier
from leaktap.spec.limits import MIB
from leaktap.spec.observation import Message
from leaktap.spec.text import encodable
from leaktap.spec.values import Value
from leaktap.spec.verdict import ExitName

THOROUGH_BYTES = MIB
"""How much of each exit's text gets the scanner in full. Its places share this equally."""

_LONGEST_THOROUGH_LINE = 8192
_OVERLAP = 4096
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,40}[A-Za-z]")
_ESCAPED_COLOUR = re.compile(rb"\\(?:u001[bB]|x1[bB]|033)\[[0-9;]{0,40}m")


class LogSearch:
    """`rotated` is old content, which does not count where a file begins with it."""

    def __init__(self, spool: Spool, owners: Owners, rotated: Sequence[Fingerprint] = ()) -> None:
        self._spool, self._owners, self._rotated = spool, owners, rotated
        self._scanner, self._sieve = Scanner(owners.values), Sieve(owners.values)
        self._found: dict[Place, dict[Value, LogHit]] = {}
        self._old: dict[Log | None, set[Value]] = {None: set()}
        self.responded: set[Place] = set()
        """The places that showed a value or a marker of one of this run's cases."""

    def run(self) -> list[LogHit]:
        logs = sorted(self._spool.logs, key=lambda log: log.size)
        left, budgets = Counter(log.exit for log in logs), dict.fromkeys(ExitName, THOROUGH_BYTES)
        for log in logs:
            finds = _Finds(self._scanner, self._owners, log, self._found.setdefault(log.place, {}))
            finds.old = self._values_in(log.earlier) if log.is_snapshot else set()
            finds.keep(self._hits_in(log.where) if log.size or not log.earlier else ())
            budgets[log.exit] -= self._search(log, finds, budgets[log.exit] // left[log.exit])
            left[log.exit] -= 1
            if finds.found or finds.saw_a_marker:
                self.responded.add(log.place)
        return [
            replace(sighting, where=self.shown(sighting.where))
            for found in self._found.values()
            for sighting in found.values()
        ]

    def hiding_places(self, responded: Container[Place]) -> list[str]:
        """The places that held this run's values before it began, and so may not have taken them again.

        A log of requests takes whatever comes, and so did the files that it was rotated to.
        """
        logs = [log for log in self._spool.logs if log.place in responded]
        stores = {log.place for log in logs if not log.only_grows or (log.is_snapshot and log.earlier)}
        journals = tuple(os.path.splitext(log.where)[0] for log in logs if log.place not in stores)
        return [
            log.where
            for log in self._spool.logs
            if log.earlier
            and not self._found[log.place]
            and (log.place in stores or not log.where.startswith(journals))
            # leaktap's own flow files and repro scripts hold the values too.
            and b"leaktap" not in self._spool.read(log.earlier, 0, _OVERLAP)
            and self._values_in(log.earlier)
        ]

    def _values_in(self, earlier: Log | None) -> set[Value]:
        if earlier and earlier not in self._old:
            self._search(earlier, finds := _Finds(self._scanner, self._owners, earlier, {}), 0)
            self._old[earlier] = set(finds.found)
        return self._old[earlier]

    def shown(self, where: str) -> str:
        return UNNAMED if self._hits_in(where) else encodable(where)

    def _hits_in(self, name: str) -> Sequence[Hit]:
        return self._scanner.scan([Message(unparsed=name.encode(errors="replace"))]).hits

    def _search(self, log: Log, finds: "_Finds", thorough: int) -> int:
        """Returns how many bytes got the scanner in full."""
        spent = 0
        for block in _in_lines(self._new_blocks(log)):
            finds.numbers.size += len(block)
            for text in _texts(block):
                if spent < thorough and b"\0" not in text:
                    spent += finds.scan_in_full(text, thorough - spent)
                for stretch in self._sieve.stretches(text, finds.settled):
                    finds.scan(stretch)
        finds.keep(finds.numbers.beyond_luck())
        return spent

    def _new_blocks(self, log: Log) -> Iterator[bytes]:
        first = next(self._spool.blocks(log), b"") if self._rotated and log.is_snapshot else b""
        alike = (old for old in self._rotated if first.startswith(old.head))
        skip = max((old.size for old in alike if self._tail_at(log, old.size) == old.tail), default=0)
        for block in self._spool.blocks(log):
            yield block[skip:]
            skip = max(skip - len(block), 0)

    def _tail_at(self, log: Log, size: int) -> bytes:
        tail = b""
        for block in self._spool.blocks(log):
            tail = (tail + block[:size])[-EDGE:]
            if (size := size - len(block)) <= 0:
                return tail
        return b""


class _Finds:
    """Gathers the strongest sighting of each value in one log. `old` values do not count."""

    def __init__(self, scanner: Scanner, owners: Owners, log: Log, found: dict[Value, LogHit]) -> None:
        self.found = found
        self.old: set[Value] = set()
        self.saw_a_marker = False
        self.settled: set[Value] = set()
        self._scanner, self._owners, self._log = scanner, owners, log
        self.numbers = BareNumbers[Hit]()

    def scan_in_full(self, text: bytes, most: int) -> int:
        """Lines are scanned together, for a value cut across them, and alone, for a part of one."""
        lines, size = [], 0
        for line in text.splitlines():
            if len(line) <= _LONGEST_THOROUGH_LINE and size < most:
                lines.append(line)
                size += len(line) + 1
        for line in dict.fromkeys(lines):
            if own := self._owners.at_risk_in(line):
                self.saw_a_marker = True
                self.scan(line, own)
        self.scan(b"\n".join(lines))
        return size

    def scan(self, text: bytes, own: Sequence[Value] = ()) -> None:
        scan = self._scanner.scan([Message(body=text)], own)
        self._log.problem = self._log.problem or next(iter(scan.problems), "")
        for hit in scan.hits:
            if not self.numbers.takes(hit, own, len(text), replace(hit, conclusive=True)):
                self.keep([hit], hit.value in own)

    def keep(self, hits: Iterable[Hit], in_own_case: bool = False) -> None:
        for hit in hits:
            known = self.found.get(hit.value)
            if (
                hit.value in self.old
                or not hit.conclusive
                or (known and known.hit.tier.rank <= hit.tier.rank)
            ):
                continue
            whole = hit.tier not in (Tier.HASHED, Tier.PARTIAL)
            bare = replace(hit, channel=Channel.BODY, path="", excerpt=hit.value.text if whole else "")
            log = self._log
            self.found[hit.value] = LogHit(exit=log.exit, where=log.where, hit=bare, in_own_case=in_own_case)
            if hit.tier is not Tier.PARTIAL:
                self.settled.add(hit.value)


def _in_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Blocks that end where lines do. A line too long for that is cut with an overlap."""
    held = b""
    for block in blocks:
        held += block
        if len(held) >= BLOCK:
            end = held.rfind(b"\n") + 1
            if end > BLOCK // 2 and b"\0" not in held:
                yield held[:end]
                held = held[end:]
            else:
                yield held
                held = held[-_OVERLAP:]
    yield held


def _texts(block: bytes) -> Iterator[bytes]:
    """The block without its colours and, if it is binary, each compressed stream in it."""
    yield _ESCAPED_COLOUR.sub(b"", _COLOUR.sub(b"", block))
    if b"\0" in block:
        yield b"\n".join(content for _, content in compressed_streams(block, Budget()))
