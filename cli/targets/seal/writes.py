"""Reports the files that sealed processes write, and has each one read before its content is lost."""

import os
import re
from contextlib import suppress

from leaktap.cli.targets.seal.calls import Call
from leaktap.cli.targets.seal.contacts import Discarding, Opened, Tell
from leaktap.cli.targets.seal.namespace import Namespace

_NO_FILE = re.compile(r"/(proc|sys|dev(?!/(shm/|pts/\d|console|kmsg)))/")
_DESCRIPTOR = re.compile(r"/proc/(\d+)/fd/")
_LARGEST_VERSION = 1 << 16
"""A larger file that is written afresh is a store, and is not read in each of its versions."""


class Writes:
    def __init__(self, inside: Namespace, tell: Tell) -> None:
        self._inside, self._tell = inside, tell
        self._written: set[str] = set()

    def follow(self, call: Call) -> None:
        (path, keeps), size = call.file(), 0
        with suppress(OSError):
            size = os.path.getsize(path)
        deletes = call.name.startswith("unlink")
        if path in self._written and (deletes or (not keeps and size <= _LARGEST_VERSION)):
            self._tell(Discarding(path))
        if not deletes and call.name != "ftruncate" and self._leads_out(path):
            self._written.add(path)
            self._tell(Opened(path, size if keeps else 0))

    def _leads_out(self, path: str) -> bool:
        if owner := _DESCRIPTOR.match(path):
            # The keeper's own streams are the gateway's output.
            return int(owner[1]) != os.getpid() and not self._inside.holds(int(owner[1]))
        return not _NO_FILE.match(path)
