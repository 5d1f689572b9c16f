"""Keeps what a gateway writes during a run, until the run is over and it can be searched.

Logs are rotated and deleted while a gateway works, so their new bytes are copied at once. They are
searched later, so that scanning never delays a paced reply. The copy is a temporary file with no name.
"""

import bz2
import gzip
import io
import lzma
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import zstandard

from leaktap.addon.scan.compression import GZIP_MAGIC, ZSTD_MAGIC
from leaktap.spec.limits import MIB
from leaktap.spec.verdict import ExitName

MAX_SPOOLED_BYTES = 16 * 1024 * MIB
"""All that is watched in one run, and also each file once it is decompressed."""

BLOCK = MIB
TOO_MUCH = f"it is larger than {MAX_SPOOLED_BYTES // MIB // 1024} GiB"

_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    GZIP_MAGIC: gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
    ZSTD_MAGIC: lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
}
_ZIP_MAGIC = b"PK\x03\x04"
_UNREAD_MAGICS = (b"\x04\x22\x4d\x18", b"\xff\x06\0\0sNaPpY", b"7z\xbc\xaf\x27\x1c", b"PAR1")
_DAMAGE = (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError, zipfile.BadZipFile, RuntimeError)


def is_compressed(head: bytes) -> bool:
    return head.startswith((*_OPENERS, _ZIP_MAGIC))


@dataclass(eq=False)
class Log:
    """The bytes that one place received, in order. `problem` says why some of them could not be read.

    Values in `earlier` stood in the place before the run, and so do not count here.
    """

    exit: ExitName
    where: str
    earlier: "Log | None" = None
    problem: str = ""
    size: int = 0
    extents: list[tuple[int, int]] = field(default_factory=list)


class Spool:
    """Any thread may use it. `logs` are the ones to search."""

    def __init__(self) -> None:
        self.logs: list[Log] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0
        self._lock = threading.Lock()

    def open(self, exit: ExitName, where: str, earlier: Log | None = None) -> Log:
        self.logs.append(log := Log(exit, where, earlier))
        return log

    def write(self, log: Log, data: bytes) -> None:
        with self._lock:
            if not data or self._file.closed:
                return
            if self._size + len(data) > MAX_SPOOLED_BYTES:
                log.problem = TOO_MUCH
                return
            try:
                self._file.seek(self._size)
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                log.problem = f"the temporary folder cannot hold a copy ({error.strerror})"
                return
            start = log.extents.pop()[0] if log.extents and log.extents[-1][1] == self._size else self._size
            self._size += len(data)
            log.extents.append((start, self._size))
            log.size += len(data)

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
        head, size = self.read(log, 0, 16), 0
        if head.startswith(_UNREAD_MAGICS):
            log.problem = "it is compressed in a format other than gzip, zstd, bzip2, xz or zip"
        try:
            for block in _decompressed(io.BufferedReader(_Reader(self, log), BLOCK), head):
                if (size := size + len(block)) > MAX_SPOOLED_BYTES:
                    log.problem = TOO_MUCH
                    return
                yield block
        except EOFError:
            pass
        except _DAMAGE:
            log.problem = "its compressed data is damaged or encrypted"

    def close(self) -> None:
        with self._lock:
            self._file.close()


def _decompressed(file: Any, head: bytes) -> Iterator[bytes]:
    if head.startswith(_ZIP_MAGIC):
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                with archive.open(member) as content:
                    yield from iter(lambda: content.read(BLOCK), b"")
        return
    opener = next((opener for magic, opener in _OPENERS.items() if head.startswith(magic)), None)
    stream = opener(file) if opener else file
    # `read` would lose the last block of a stream that has no end yet.
    yield from iter(lambda: stream.read1(BLOCK), b"")


class _Reader(io.RawIOBase):
    """A log as a file, for the decompressors."""

    def __init__(self, spool: Spool, log: Log) -> None:
        self._spool, self._log, self._at = spool, log, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max(offset + (0, self._at, self._log.size)[whence], 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._spool.read(self._log, self._at, len(buffer))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
