"""Reports the files that sealed processes write, and has each one read before its content is lost."""

import os
import re
from collections import Counter
from contextlib import suppress

from leaktap.cli.targets.seal.calls import Call
from leaktap.cli.targets.seal.contacts import Discarding, Opened, Tell
from leaktap.cli.targets.seal.namespace import Namespace

_NO_FILE = re.compile(r"/(proc|sys|dev(?!/(shm/|pts/\d|console|kmsg)))/")
_DESCRIPTOR = re.compile(r"/proc/(\d+)/fd/")
_SMALL_BYTES, _MOST_LARGE_BYTES = 1 << 16, 1 << 25
"""Every small version of a file is read. The larger ones have a limit in all, since a store has thousands."""


class Writes:
    def __init__(self, inside: Namespace, tell: Tell) -> None:
        self._inside, self._tell = inside, tell
        self._written: set[str] = set()
        self._large_bytes: Counter[str] = Counter()

    def follow(self, call: Call) -> None:
        (path, keeps), size = call.file(), 0
        with suppress(OSError):
            size = os.path.getsize(path)
        deletes = call.name.startswith("unlink")
        if path in self._written and (deletes or (not keeps and self._reads_version(path, size))):
            self._tell(Discarding(path))
        if not deletes and not call.name.endswith("truncate") and self._leads_out(path):
            self._written.add(path)
            self._tell(Opened(path, size if keeps else 0))

    def _reads_version(self, path: str, size: int) -> bool:
        if size <= _SMALL_BYTES:
            return True
        self._large_bytes[path] += size
        return self._large_bytes[path] <= _MOST_LARGE_BYTES

    def _leads_out(self, path: str) -> bool:
        if owner := _DESCRIPTOR.match(path):
            # The keeper's own streams are the gateway's output.
            return int(owner[1]) != os.getpid() and not self._inside.holds(int(owner[1]))
        return not _NO_FILE.match(path)
