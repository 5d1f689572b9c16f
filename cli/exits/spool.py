"""Keeps what a gateway writes during a run, until the run is over and it can be searched.

Logs are rotated and deleted while a gateway works, so their new bytes are copied at once. They are
searched later, so that scanning never delays a paced reply. The copy is a temporary file with no name.
"""

import tempfile
import threading
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from leaktap.addon.scan.compression import DAMAGE, form_of, read_stream
from leaktap.spec.documents import ZIP
from leaktap.spec.errors import LeaktapError
from leaktap.spec.limits import MIB
from leaktap.spec.verdict import ExitName

MAX_SPOOLED_BYTES = 16 * 1024 * MIB
"""All that is watched in one run, and also each file once it is decompressed."""

MAX_EARLIER_BYTES = 128 * MIB
"""What the watched places held before the run is kept up to this much, and one place may take half."""

BLOCK = MIB
NO_ROOM = "the temporary folder has no room for a copy"
TOO_MUCH = f"it is larger than {MAX_SPOOLED_BYTES // MIB // 1024} GiB"

_UNREADABLE = {
    b"PGDMP": "it is in pg_dump's custom format",
    b"REDIS0": "it is a Redis dump, whose strings are compressed",
    b"PAR1": "it is a Parquet file",
    b"Obj\x01": "it is an Avro file",
    b"7z\xbc\xaf\x27\x1c": "it is compressed with 7-Zip",
    b"\x04\x22\x4d\x18": "it is compressed with LZ4",
    b"SSH-2.0-": "it is encrypted",
}
_DAMAGE = (*DAMAGE, zipfile.BadZipFile, LeaktapError, EOFError, RuntimeError)


Place = tuple[ExitName, str]


def scratch_file() -> IO[bytes]:
    """A file with no name. It has no buffer, so a full disk fails one write and nothing after it."""
    try:
        return tempfile.TemporaryFile(buffering=0)
    except OSError:
        fix = "Set TMPDIR to one with room."
        raise LeaktapError("The temporary folder is full or missing.", fix) from None


def is_compressed(head: bytes) -> bool:
    return head.startswith(ZIP) or bool(form_of(head))


def closed_format(head: bytes) -> str:
    """Why data that begins so cannot be read, if it is in a format that leaktap does not open."""
    return next((why for magic, why in _UNREADABLE.items() if head.startswith(magic)), "")


@dataclass(eq=False)
class Log:
    """The bytes that one place received, in order. `problem` says why some of them could not be read.

    `earlier` is what the place held before the run. A log that `is_snapshot` is a copy of the whole place,
    so the values in `earlier` do not count in it. Any other log holds only what was newly written.
    The first `begun` bytes came before the run's first request. A database has a log of its rows, and one
    that `is_pages`.
    """

    exit: ExitName
    where: str
    earlier: "Log | None" = None
    is_snapshot: bool = False
    only_grows: bool = True
    problem: str = ""
    is_pages: bool = False
    begun: int = 0
    size: int = 0
    extents: list[tuple[int, int]] = field(default_factory=list)

    @property
    def place(self) -> Place:
        return self.exit, self.where


class Spool:
    """Any thread may use it. `logs` are the ones to search."""

    def __init__(self) -> None:
        self.logs: list[Log] = []
        self._file = scratch_file()
        self._earlier_left = MAX_EARLIER_BYTES
        self._size = 0
        self._lock = threading.Lock()

    def open(self, exit: ExitName, where: str, earlier: Log | None = None, is_snapshot: bool = False) -> Log:
        self.logs.append(log := Log(exit, where, earlier, is_snapshot))
        return log

    def keep_earlier(self, exit: ExitName, where: str, file: IO[bytes], size: int) -> Log | None:
        """Copy what a place holds before the run, if there is room for that."""
        if not 0 < size <= self._earlier_left // 2:
            return None
        self._earlier_left -= size
        self.copy(file, log := Log(exit, where), 0, size)
        return log

    def copy(self, file: IO[bytes], log: Log, start: int, end: int) -> None:
        file.seek(start)
        for at in range(start, end, BLOCK):
            self.write(log, file.read(min(BLOCK, end - at)))

    def write(self, log: Log, data: bytes) -> None:
        with self._lock:
            if not data or self._file.closed:
                return
            if self._size + len(data) > MAX_SPOOLED_BYTES:
                log.problem = TOO_MUCH
                return
            try:
                self._file.seek(self._size)
                written = self._file.write(data)
            except OSError:
                written = 0
            log.problem = NO_ROOM if written < len(data) else log.problem
            start = log.extents.pop()[0] if log.extents and log.extents[-1][1] == self._size else self._size
            self._size += written
            log.extents.append((start, self._size))
            log.size += written

    def read(self, log: Log, start: int, size: int) -> bytes:
        pieces = []
        with self._lock:
            for first, last in log.extents:
                if start < last - first and size > 0:
                    self._file.seek(first + start)
                    pieces.append(self._file.read(min(size, last - first - start)))
                    size -= len(pieces[-1])
                start = max(start - (last - first), 0)
        return b"".join(pieces)

    def blocks(self, log: Log) -> Iterator[bytes]:
        """What the log says, decompressed. A stream that is still being written is read as far as it goes."""
        head, size, block = self.read(log, 0, 16), 0, bytearray()
        log.problem = closed_format(head) or log.problem
        try:
            for piece in self._decompressed(log):
                if (size := size + len(piece)) > MAX_SPOOLED_BYTES:
                    log.problem = TOO_MUCH
                    break
                block += piece
                if len(block) >= BLOCK:
                    yield bytes(block)
                    block.clear()
        except _DAMAGE:
            log.problem = "its compressed data is damaged or encrypted"
        yield bytes(block)

    def _decompressed(self, log: Log) -> Iterator[bytes]:
        if self.read(log, 0, len(ZIP)) == ZIP:
            with scratch_file() as file:
                file.writelines(self._from(log, 0, BLOCK))
                with zipfile.ZipFile(file) as archive:
                    for member in archive.infolist():
                        with archive.open(member) as content:
                            yield from iter(lambda: content.read(BLOCK), b"")
            return
        at = 0
        while form := form_of(self.read(log, at, 16)):
            start, at = at, log.size
            for piece in read_stream(form, self._from(log, start, BLOCK // 16)):
                if isinstance(piece, int):
                    at = start + piece
                else:
                    yield piece
        # A line break or a length may stand between streams. The search then finds them at any offset.
        yield from self._from(log, at, BLOCK)

    def _from(self, log: Log, start: int, step: int) -> Iterator[bytes]:
        return (self.read(log, at, step) for at in range(start, log.size, step))

    def close(self) -> None:
        with self._lock:
            self._file.close()
