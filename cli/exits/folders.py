"""Looks for the files that a started gateway may write to, in folders of any size.

In a seal every file that it opens to write is announced. Without one, they are told by what it holds open
and by what changes in its working, home and temporary folders.
"""

import os
import stat
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from leaktap.cli.exits.files import OWN_PREFIX

MAX_ENTRIES = 20_000
"""So many files of each folder are looked at, the shallowest first."""

_CODE = frozenset({".git", ".venv", "node_modules", "site-packages", "__pycache__"})
_RECENT_FILES, _RECENT_BYTES = 500, 16 << 20


class Folders:
    """Remembers the size and time of each file, from before the gateway starts."""

    def __init__(self, everywhere: bool) -> None:
        self.everywhere = everywhere
        others = [Path.home(), Path(tempfile.gettempdir())] if everywhere else []
        self._roots = list(dict.fromkeys(folder.resolve() for folder in (Path.cwd(), *others)))
        self._before = self._stamps()

    def recent(self) -> Iterator[Path]:
        """The newest files in the working folder, where an earlier run may have left its values."""
        mine = [path for path in self._before if path.is_relative_to(self._roots[0])]
        room = _RECENT_BYTES
        for path in sorted(mine, key=lambda path: self._before[path][1], reverse=True)[:_RECENT_FILES]:
            if (size := self._before[path][0]) <= room:
                room -= size
                yield path

    def size_before(self, path: Path) -> int:
        return self._before.get(path, (0, 0))[0]

    def changed(self) -> list[Path]:
        return [path for path, stamp in self._stamps().items() if stamp != self._before.get(path)]

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        found = (pair for root in self._roots for pair in islice(_walk(root), MAX_ENTRIES))
        return {Path(name): (status.st_size, status.st_mtime_ns) for name, status in found if status}


def _walk(root: Path) -> Iterator[tuple[str, os.stat_result | None]]:
    """Every entry, with its status if it is a file. Links are not followed."""
    waiting = deque([str(root)])
    while waiting:
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                if entry.name in _CODE or entry.name.startswith(OWN_PREFIX):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                with suppress(OSError):
                    yield entry.path, entry.stat() if entry.is_file(follow_symlinks=False) else None


def nameless_files(processes: Iterable[psutil.Process]) -> Iterator[tuple[Path, Path]]:
    """On Linux, a path to each deleted or temporary file that these processes hold, and its former name."""
    for process in processes:
        with suppress(OSError):
            for link in Path(f"/proc/{process.pid}/fd").iterdir():
                with suppress(OSError):
                    name, is_written = os.readlink(link), link.lstat().st_mode & stat.S_IWUSR
                    if is_written and link.is_file() and not link.stat().st_nlink and "/memfd:" not in name:
                        yield link, Path(name.removesuffix(" (deleted)"))


def held_open(processes: Iterable[psutil.Process]) -> set[Path]:
    """The files that these processes have open to write. Only Linux tells that from reading."""
    paths: set[Path] = set()
    for process in processes:
        with suppress(psutil.Error, OSError):
            paths |= {Path(file.path) for file in process.open_files() if getattr(file, "mode", "") != "r"}
    return paths
