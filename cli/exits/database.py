"""Reads a watched SQLite database: its rows, and the pages where deleted rows linger.

SQLite writes beside a database even to read it, so a copy is opened instead.
"""

import errno
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from leaktap.addon.scan.binary import has_controls, is_utf8, sift
from leaktap.addon.scan.budget import Budget
from leaktap.cli.exits.spool import NO_ROOM, Log, Spool
from leaktap.spec.limits import MIB
from leaktap.spec.verdict import ExitName

SQLITE_MAGIC = b"SQLite format 3\0"
SQLITE_SCRATCH = "etilqs_"
"""SQLite sorts and vacuums in such files, which hold only what its databases do."""
MAX_DATABASE_BYTES = 2048 * MIB

_DAMAGED = "the database is damaged, or was never still long enough to be read"
_PARTS = ("", "-wal", "-journal")
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_TABLES = "select name from sqlite_master where type = 'table' and rootpage > 0"


def database_of(path: Path) -> Path | None:
    """The database whose journal, log or index this file is."""
    name, _, suffix = str(path).rpartition("-")
    if suffix in ("wal", "journal", "shm"):
        with suppress(OSError), open(name, "rb") as file:
            head = file.read(len(SQLITE_MAGIC))
            # A new database is empty until its first transaction ends.
            if head == SQLITE_MAGIC or (not head and _starts_like_a_journal(path)):
                return Path(name)
    return None


def _starts_like_a_journal(path: Path) -> bool:
    """A journal is empty at first, and has zeros in place of its signature until it is synced."""
    with path.open("rb") as file:
        return file.read(len(_JOURNAL_MAGIC)) in (b"", bytes(len(_JOURNAL_MAGIC)), _JOURNAL_MAGIC)


class NewRecords:
    """Tells which records of a listing were in no earlier one. A second copy of an old record is new."""

    def __init__(self, old: Iterable[bytes] = ()) -> None:
        self._known = Counter(map(hash, old))

    def among(self, records: Iterable[bytes]) -> Iterator[bytes]:
        listed: Counter[int] = Counter()
        for record in records:
            listed[key := hash(record)] += 1
            if listed[key] > self._known[key]:
                self._known[key] = listed[key]
                yield record


class Database:
    """One that `is_old` existed before the run, and only what it gains counts."""

    def __init__(self, path: Path, spool: Spool, is_old: bool) -> None:
        self._path, self._spool = path, spool
        self._new = NewRecords()
        self._stamps: dict[bool, object] = {}
        earlier = Log(ExitName.FILE, str(path))
        self._rows = self._pages = earlier
        if is_old:
            self.read(whole=True)
        self._rows = spool.open(ExitName.FILE, str(path))
        self._pages = spool.open(ExitName.FILE, str(path), earlier, is_snapshot=True)
        self._pages.is_pages, self._rows.problem = True, earlier.problem

    def read(self, whole: bool) -> None:
        """Copy the new rows. With `whole`, also the files as they stand."""
        try:
            parts = {suffix: part for suffix in _PARTS if (part := Path(f"{self._path}{suffix}")).exists()}
            stamp = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, parts.values())]
            if "" not in parts or stamp in (self._stamps.get(whole), self._stamps.get(True)):
                return
            if sum(size for size, _ in stamp) > MAX_DATABASE_BYTES:
                self._rows.problem = f"the database is larger than {MAX_DATABASE_BYTES // MIB // 1024} GiB"
                return
            with tempfile.TemporaryDirectory(prefix=".leaktap-") as folder:
                for suffix, part in parts.items():
                    with suppress(FileNotFoundError):
                        self._take(part, Path(folder, f"copy{suffix}"), whole)
                for row in self._new.among(_rows(Path(folder, "copy"))):
                    self._spool.write(self._rows, row)
            self._stamps[whole] = stamp
            self._rows.problem = "" if self._rows.problem == _DAMAGED else self._rows.problem
        except (OSError, sqlite3.Error) as error:
            # A copy that was taken in the middle of a write fails too, and the next reading clears this.
            is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
            self._rows.problem = NO_ROOM if is_full else _DAMAGED

    def rescue(self, part: Path) -> None:
        """A journal has the rows that were just deleted. They count, unless they are old."""
        if part == self._path:
            self.read(whole=True)
        elif not part.name.endswith("-shm"):
            self._spool.write(self._pages, part.read_bytes())

    def _take(self, part: Path, copy: Path, whole: bool) -> None:
        shutil.copyfile(part, copy)
        with copy.open("rb") as file:
            self._spool.copy(file, self._pages, 0, copy.stat().st_size if whole else 0)


def _rows(path: Path) -> Iterator[bytes]:
    with closing(sqlite3.connect(path)) as link:
        tables = [name.replace('"', '""') for (name,) in link.execute(_TABLES)]
        link.text_factory = bytes
        for table in tables:
            for row in link.execute(f'select * from "{table}"'):
                yield b" | ".join([text for cell in row for text in _texts(cell)]) + b"\n"


def _texts(cell: object, depth: int = 3) -> Iterator[bytes]:
    """A cell as text. A blob is unpacked here, where its two ends are known."""
    if isinstance(cell, bytes) and (has_controls(cell) or not is_utf8(cell)):
        for _, content in sift(cell, True, Budget()) if depth else ():
            yield from _texts(content, depth - 1)
    elif cell is not None:
        yield cell if isinstance(cell, bytes) else str(cell).encode()
