"""Follows the files under `--watch` and those that a started gateway writes, and copies what is new.

It only ever reads them. A rerun with the same seed plants the same values, so what a file held before the
run is kept apart.
"""

import errno
import glob
import math
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO, NamedTuple

from leaktap.cli.exits.database import SQLITE_MAGIC, SQLITE_SCRATCH, Database, database_of
from leaktap.cli.exits.spool import BLOCK, Log, Spool, is_compressed
from leaktap.spec.errors import LeaktapError
from leaktap.spec.grouping import grouped
from leaktap.spec.verdict import ExitName

MAX_FILES = 100_000
OWN_PREFIX = ".leaktap-"
"""leaktap's drafts and copies, which may lie in a watched folder."""

EDGE = 256
_STREAM = re.compile(r"/proc/\d+/fd/|/dev/(?!shm/)")
_MOST_OPEN = 128
_WRITE_SECONDS, _CREATION_SECONDS = 0.02, 5.0
_REREAD_BYTES_A_SECOND = 2_000_000


class Fingerprint(NamedTuple):
    """Tells whether some bytes begin with what a file once held."""

    size: int = 0
    head: bytes = b""
    tail: bytes = b""


@dataclass
class _File:
    """`read` is what has been dealt with, and `old` what stood there before the run."""

    path: Path
    stamp: tuple[int, int] = (0, 0)
    read: Fingerprint = Fingerprint()
    old: Fingerprint = Fingerprint()
    log: Log | None = None
    handle: BinaryIO | None = None
    not_before: float = 0.0


class Files:
    """`rotated` has the old content of files that are gone or emptied, which may turn up under a new name."""

    def __init__(self, roots: Sequence[Path], spool: Spool, all_is_new: bool = False) -> None:
        self.rotated: list[Fingerprint] = []
        self._roots = roots
        self._spool = spool
        self._files: dict[tuple[int, int], _File] = {}
        self._open: list[_File] = []
        self._databases: dict[Path, Database] = {}
        self._unreadable: dict[Path, Log] = {}
        self._earlier: dict[Path, Log | None] = {}
        self._started = all_is_new
        self._announced: SimpleQueue[tuple[Path, int]] = SimpleQueue()
        self._written: dict[Path, float] = {}
        self._old_sizes: dict[Path, int] = {}
        for root in roots:
            if root.exists() and not (root.is_file() or root.is_dir()):
                raise LeaktapError(
                    f"--watch {root} is neither a file nor a folder.", "Read a pipe with --watch-command."
                )
        self.poll()
        self._started = True

    def add(self, path: Path, old_size: int) -> None:
        """The gateway is about to write to a file that has so many bytes. Any thread may call this."""
        is_bytecode = path.parent.name == "__pycache__" and ".pyc" in path.name
        if not (is_bytecode or path.name.startswith(SQLITE_SCRATCH)):
            self._announced.put((path, old_size))

    def remember(self, path: Path) -> None:
        """Keep what a file holds before the run, in case the gateway writes it afresh or only reads it."""
        if (path := shortened(path)) not in self._earlier and path not in self._databases:
            with suppress(OSError), path.open("rb") as file:
                if earlier := self._keep_earlier(path, file, os.fstat(file.fileno()).st_size):
                    self._spool.open(ExitName.FILE, str(path), earlier)

    def begin(self) -> None:
        """Values that the gateway has written before its first request are an earlier run's."""
        for file in self._files.values():
            if file.log and file.log.size and not self._earlier.get(file.path):
                self._earlier[file.path] = replace(file.log, extents=list(file.log.extents), earlier=None)

    def poll(self, last: bool = False) -> None:
        """Copy what has been written since the last call."""
        self._take_announcements()
        found = list(islice(self._walk(), MAX_FILES + 1))
        if len(found) > MAX_FILES:
            raise LeaktapError(
                f"More than {MAX_FILES:,} files are watched.", "Name a smaller folder, or run fewer cases."
            )
        present = {(status.st_dev, status.st_ino): (path, status) for path, status in found}
        for key in self._files.keys() - present.keys():
            file = self._files[key]
            self.rotated += [file.old] if file.old.size and file.old not in self.rotated else []
            # The gateway may still write to a file that it has deleted.
            if file.handle:
                self._follow(file.path, os.fstat(file.handle.fileno()), last)
            else:
                del self._files[key]
        for path, status in present.values():
            self._follow(path, status, last)

    def rescue(self, path: Path) -> None:
        """Copy what is new in a file that the gateway is about to delete or empty."""
        self._take_announcements()
        if (path := shortened(path)) not in self._written:
            return
        with suppress(OSError):
            if stat.S_ISREG((status := (main := database_of(path) or path).stat()).st_mode):
                self._follow(main, status, last=True)
            if main in self._databases:
                self._databases[main].rescue(path)

    def read_databases(self, whole: bool) -> None:
        for database in self._databases.values():
            database.read(whole)

    def merge_deleted(self) -> None:
        """Temporary files have new names in every run, so the deleted files of one folder are one place."""
        files = (log for log in self._spool.logs if log.exit is ExitName.FILE)
        gone = [log for log in files if not os.path.exists(log.where)]
        for pattern, logs in grouped(gone, lambda log: _starred(Path(log.where))).items():
            if len(names := {log.where for log in logs}) > 1:
                # A name may hold a value too.
                self._spool.write(self._spool.open(ExitName.FILE, pattern), os.fsencode("\n".join(names)))
                for log in logs:
                    log.where = pattern

    def close(self) -> None:
        while self._open:
            self._release(self._open[0])

    def _take_announcements(self) -> None:
        while not self._announced.empty():
            path, size = self._announced.get()
            if (path := shortened(path)) not in self._written or path in self._old_sizes:
                self._old_sizes[path] = min(size, self._old_sizes.get(path, size))
            self._written[path] = time.monotonic()

    def _follow(self, path: Path, status: os.stat_result, last: bool) -> None:
        file = self._files.setdefault(key := (status.st_dev, status.st_ino), _File(path))
        if file.path != path and not (file.handle or file.read.size):
            # The number of a deleted file soon goes to another.
            file = self._files[key] = _File(path)
        if file.path != path and file.log and file.log.is_snapshot and self._earlier.get(path):
            # A draft has taken the place of the file that it was written for.
            file.log.where, file.log.earlier = str(path), self._earlier[path]
        file.path = path
        try:
            has_changed = file.stamp != (status.st_size, status.st_mtime_ns)
            if path not in self._databases and (has_changed or (last and self._changed_silently(file))):
                self._update(file, last)
        except OSError as error:
            self._failed(path, error)
        self._old_sizes.pop(path, None)

    def _walk(self) -> Iterator[tuple[Path, os.stat_result]]:
        waiting, entered = [path for root in self._roots for path in matches(root)], set()
        # A file that is also under a root comes last, and so keeps the name that the user gave it.
        waiting += list(self._written)
        while waiting:
            path = waiting.pop()
            try:
                if path in self._written and _STREAM.match(str(path)):
                    raise OSError(errno.EPIPE, "it is a terminal, or a stream of another process")
                status = path.stat()
                if stat.S_ISREG(status.st_mode) and not database_of(path):
                    yield path, status
                elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in entered:
                    entered.add((status.st_dev, status.st_ino))
                    waiting += [child for child in path.iterdir() if not child.name.startswith(OWN_PREFIX)]
                elif stat.S_ISFIFO(status.st_mode) and path in self._written:
                    raise OSError(errno.EPIPE, "it is a pipe to another process")
            except OSError as error:
                self._failed(path, error)

    def _failed(self, path: Path, error: OSError) -> None:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            if time.monotonic() - self._written.get(path, math.inf) > _CREATION_SECONDS:
                del self._written[path]
        elif path not in self._unreadable:
            self._unreadable[path] = self._spool.open(ExitName.FILE, str(path))
            self._unreadable[path].problem = (error.strerror or "it cannot be opened").lower()

    def _update(self, file: _File, last: bool) -> None:
        if not file.handle:
            # It stays open, so that its last lines can still be read once it is deleted.
            file.handle = file.path.open("rb", buffering=0)
            self._open.append(file)
            if len(self._open) > _MOST_OPEN:
                self._release(self._open[0])
        if not last and time.monotonic() < file.not_before:
            return
        handle, status = file.handle, os.fstat(file.handle.fileno())
        if status.st_size == file.read.size > 0 and (file.old.size or not last):
            # An append changes a file's time a moment before its size, and is not a rewrite.
            time.sleep(_WRITE_SECONDS)
            status = os.fstat(handle.fileno())
        old_size = 0 if file.stamp[1] else min(self._old_sizes.get(file.path, 0), status.st_size)
        old_size = old_size if self._started else status.st_size
        if _read(handle, 0, len(SQLITE_MAGIC)) == SQLITE_MAGIC:
            self._databases[file.path] = Database(file.path, self._spool, is_old=bool(old_size))
            return
        if old_size and not self._differs(handle, self._earlier.get(file.path)):
            file.read = file.old = _fingerprint(handle, old_size)
            earlier = self._earlier.get(file.path) or self._keep_earlier(file.path, handle, old_size)
            # An empty log stands for old content that is too large to keep.
            file.log = self._spool.open(ExitName.FILE, str(file.path), earlier or Log(ExitName.FILE, ""))
        elif not file.stamp[1]:
            file.log = self._snapshot(file.path)
        elif not self._has_grown(file, handle, status.st_size):
            # A file that is written afresh again and again is not copied whole at every poll.
            file.not_before = time.monotonic() + status.st_size / _REREAD_BYTES_A_SECOND
            self.rotated += [file.old] if status.st_size < file.old.size else []
            file.read, file.old, file.log = Fingerprint(), Fingerprint(), self._snapshot(file.path)
        self._copy(file, handle, status.st_size)
        file.stamp = (status.st_size, status.st_mtime_ns)

    def _has_grown(self, file: _File, handle: BinaryIO, size: int) -> bool:
        """Whether the file still begins with what was read, and the rest can be read without that."""
        known = file.read
        if size <= known.size or _fingerprint(handle, known.size) != known:
            return not known.size
        if is_compressed(known.head):
            return not file.old.size or is_compressed(_read(handle, known.size, 16))
        # A binary store may change in the middle as it grows, but an old one must not count whole.
        return b"\0" not in known.head or bool(file.old.size)

    def _changed_silently(self, file: _File) -> bool:
        """A write to a binary file that is mapped into memory may leave its size and time as they were."""
        if not (file.log and file.log.is_snapshot and b"\0" in file.read.head + file.read.tail):
            return False
        with file.path.open("rb") as handle:
            return self._differs(handle, file.log)

    def _differs(self, handle: BinaryIO, copy: Log | None) -> bool:
        """Whether a file no longer begins with the copy that was made of it."""
        return copy is not None and any(
            self._spool.read(copy, at, BLOCK) != _read(handle, at, min(BLOCK, copy.size - at))
            for at in range(0, copy.size, BLOCK)
        )

    def _keep_earlier(self, path: Path, handle: BinaryIO, size: int) -> Log | None:
        self._earlier[path] = self._spool.keep_earlier(ExitName.FILE, str(path), handle, size)
        return self._earlier[path]

    def _snapshot(self, path: Path) -> Log:
        return self._spool.open(ExitName.FILE, str(path), self._earlier.get(path), is_snapshot=True)

    def _copy(self, file: _File, handle: BinaryIO, size: int) -> None:
        if file.log:
            self._spool.copy(handle, file.log, file.read.size, size)
        file.read = _fingerprint(handle, size)

    def _release(self, file: _File) -> None:
        if file.handle:
            with suppress(OSError), file.handle:
                if not (status := os.fstat(file.handle.fileno())).st_nlink:
                    self._copy(file, file.handle, status.st_size)
            file.handle = None
            self._open.remove(file)


def shortened(path: Path) -> Path:
    """A file in the working folder goes by its name from there, so that reports compare across machines."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _starred(path: Path) -> str:
    is_there = os.path.exists(path) or path == path.parent
    return str(path) if is_there else os.path.join(_starred(path.parent), "*")


def matches(root: Path) -> list[Path]:
    """The paths that a `--watch` names, which may be a glob."""
    return [root] if os.path.exists(root) else [Path(name) for name in glob.glob(str(root), recursive=True)]


def _read(handle: BinaryIO, start: int, size: int) -> bytes:
    handle.seek(start)
    return handle.read(size)


def _fingerprint(handle: BinaryIO, size: int) -> Fingerprint:
    edge = min(size, EDGE)
    return Fingerprint(size, _read(handle, 0, edge), _read(handle, size - edge, edge))
