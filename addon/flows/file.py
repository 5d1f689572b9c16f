"""The flow file: ordinary flows to look at, and among them the records that `rescore` reads.

Records are read without mitmproxy's flow model, so a file outlives that model's versions.
"""

import gzip
import hashlib
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from mitmproxy.io import tnetstring
from msgspec import Struct

from leaktap.addon import codec
from leaktap.addon.flows.leg import Leg, to_flow
from leaktap.addon.proxy.flows import METADATA
from leaktap.addon.scan.compression import inflate
from leaktap.spec import VERSION
from leaktap.spec.errors import LeaktapError, why_failed
from leaktap.spec.limits import MAX_HELD_BYTES
from leaktap.spec.observation import Batch, Message, Run

FORMAT = 1

_LARGEST_RECORD = 4 * MAX_HELD_BYTES
_RECORD_HEADERS = (("content-type", "application/json"), ("content-encoding", "gzip"))
_SAVE_AGAIN = "Save the run again with --save-flows, and copy the file whole."

T = TypeVar("T")


class Ending(Struct, kw_only=True):
    """The last record. `command` scores the run again, given its `recipe`."""

    command: str
    recipe: Any
    run: Run
    leaktap_version: str = VERSION


class Writer:
    """Writes beside `path`, for its owner's eyes only, and puts the file in place at `finish`."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_file():
            raise LeaktapError(f"Cannot save flows to {path}.", "Give the name of an ordinary file.")
        self._path = path
        self._digest = hashlib.sha256()
        with self._writing():
            descriptor, self._draft = tempfile.mkstemp(".tmp", ".leaktap-", path.resolve().parent)
            self._file = os.fdopen(descriptor, "wb")
        self._record("start", {})

    def add(self, batch: Batch) -> None:
        self._record("batch", batch)

    def add_legs(self, legs: Iterable[Leg]) -> None:
        with self._writing():
            for leg in legs:
                tnetstring.dump(to_flow(leg).get_state(), self._file)

    def finish(self, ending: Ending) -> None:
        self._record("end", ending)
        with self._writing():
            self._file.close()
            os.replace(self._draft, self._path.resolve())

    def discard(self) -> None:
        """Remove the draft, if there still is one."""
        with suppress(OSError):
            self._file.close()
        Path(self._draft).unlink(missing_ok=True)

    def _record(self, part: str, content: Any) -> None:
        body, now = gzip.compress(codec.encode(content), 3), time.time()
        self._digest.update(body)
        request = Message(start="PUT", target=f"/{part}", headers=_RECORD_HEADERS, body=body)
        side = "a record for `leaktap rescore`"
        flow = to_flow(Leg(side=side, url="http://leaktap.invalid", began=now, ended=now, request=request))
        flow.metadata[METADATA] = {"format": FORMAT, "record": part, "sha256": self._digest.hexdigest()}
        with self._writing():
            tnetstring.dump(flow.get_state(), self._file)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"Cannot write {self._path}: {why_failed(error)}."
            raise LeaktapError(cause, "Choose another path.") from None


class Saved:
    """A flow file that has been checked from end to end."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._batches: list[int] = []
        with self._reading("is cut short or damaged") as file:
            self.ending = self._survey(file)

    def batches(self) -> Iterator[Batch]:
        with self._reading("changed while it was read") as file:
            for offset in self._batches:
                file.seek(offset)
                yield self._decode(_next_flow(file)[1], Batch)

    def _survey(self, file: BinaryIO) -> Ending:
        """Each record has the digest of all the records so far, so none can be lost, changed or moved."""
        try:
            mark, body = _next_flow(file)
        except _Unreadable:
            mark, body = {}, b""
        if mark.get("record") != "start":
            raise LeaktapError(
                f"{self._path} is not a flow file that leaktap saved.",
                "Make one with --save-flows. A file from mitmdump -w lacks the cases.",
            )
        if mark.get("format") != FORMAT:
            raise LeaktapError(f"{self._path} was saved by a newer leaktap.", "Upgrade leaktap.")
        digest = hashlib.sha256(body)
        while mark.get("record") != "end":
            offset = file.tell()
            mark, body = _next_flow(file)
            if "record" in mark:
                digest.update(body)
                if mark.get("sha256") != digest.hexdigest():
                    raise _Unreadable
                self._batches += [offset] if mark["record"] != "end" else []
        if file.read(1):
            raise self._error("goes on after the end of its run")
        return self._decode(body, Ending)

    def _decode(self, body: bytes, kind: type[T]) -> T:
        try:
            return codec.decode(inflate("gzip", body, _LARGEST_RECORD).data, kind)
        except ValueError:
            raise self._error("has a record that cannot be read") from None

    @contextmanager
    def _reading(self, damage: str) -> Iterator[BinaryIO]:
        """`damage` says what it means if a flow cannot be read."""
        if not self._path.is_file():
            raise LeaktapError(f"{self._path} is not a file.", "Name one that --save-flows wrote.")
        try:
            with self._path.open("rb") as file:
                yield file
        except _Unreadable:
            raise self._error(damage) from None
        except OSError as error:
            raise LeaktapError(f"Cannot read {self._path}: {error.strerror}.") from None

    def _error(self, what: str) -> LeaktapError:
        return LeaktapError(f"{self._path} {what}, so there is no verdict.", _SAVE_AGAIN)


class _Unreadable(Exception):
    pass


def _next_flow(file: BinaryIO) -> tuple[dict[str, Any], bytes]:
    """A flow's leaktap metadata, and its request's body."""
    start = file.tell()
    try:
        if int(file.read(13).partition(b":")[0]) > os.fstat(file.fileno()).st_size:
            raise _Unreadable
        file.seek(start)
        state: Any = tnetstring.load(file)
        mark = dict(state["metadata"].get(METADATA, {}))
        return mark, b"" + state["request"]["content"] if "record" in mark else b""
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise _Unreadable from None
