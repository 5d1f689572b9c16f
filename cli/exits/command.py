"""Runs a `--watch-command`, such as `docker logs`, and copies what it prints that it did not print before."""

import asyncio
import io
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import IO

from leaktap.cli.exits.database import NewRecords
from leaktap.cli.exits.spool import BLOCK, Log, Spool, is_compressed, scratch_file
from leaktap.spec.errors import LeaktapError
from leaktap.spec.limits import MIB
from leaktap.spec.verdict import ExitName

MAX_PRINTED_BYTES = 1024 * MIB

_MUST_END = "It must print and exit: drop any --follow."
_POLL_SECONDS = 0.01


class WatchedCommand:
    """`name` is the command as a report may show it."""

    def __init__(self, command: str, name: str, spool: Spool, timeout: float) -> None:
        self.name = name
        self._command, self._spool, self._timeout = command, spool, timeout
        self._log: Log | None = None
        self._previous: IO[bytes] = io.BytesIO()

    async def read(self) -> LeaktapError | None:
        """Run it once, and say why if it fails. What the first run prints was there before leaktap's."""
        with ExitStack() as stack:
            output = stack.enter_context(io.BufferedReader(scratch_file()))  # type: ignore[type-var]
            status = await self._run(output)
            if self._log:
                await asyncio.to_thread(self._copy_new, output, self._log)
            if not (self._log and status):
                stack.pop_all()
                stack.callback(self._previous.close)
                self._previous = output
        if not self._log:
            earlier = self._spool.keep_earlier(
                ExitName.OUTPUT, self.name, output, output.seek(0, io.SEEK_END)
            )
            self._log = self._spool.open(ExitName.OUTPUT, self.name, earlier)
        if status in (126, 127):
            raise self._error(f"exited with status {status}", "The shell could not find or run it.")
        return self._error(f"exited with status {status}", "Run it yourself to see why.") if status else None

    def close(self) -> None:
        self._previous.close()

    def _error(self, what: str, fix: str) -> LeaktapError:
        return LeaktapError(f"The watched command `{self.name}` {what}.", fix)

    async def _run(self, output: IO[bytes]) -> int:
        deadline = time.monotonic() + self._timeout
        process = subprocess.Popen(
            self._command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            while process.poll() is None:
                if os.fstat(output.fileno()).st_size > MAX_PRINTED_BYTES:
                    raise self._error(f"printed more than {MAX_PRINTED_BYTES // MIB} MiB", _MUST_END)
                if time.monotonic() > deadline:
                    slow = f"{_MUST_END} If it is only slow, raise --timeout-seconds."
                    raise self._error(f"did not end within {self._timeout:g} s", slow)
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            if process.poll() is None:
                kill_group(process)
        if shutil.disk_usage(tempfile.gettempdir()).free < BLOCK:
            raise self._error("filled the temporary folder", "Set TMPDIR to one with more room.")
        return process.returncode

    def _copy_new(self, output: IO[bytes], log: Log) -> None:
        """A log goes on from where it was. A dump is compared by its lines, unless it is binary."""
        pieces = iter(lambda: output.read(BLOCK), b"")
        if not all(output.read(len(block)) == block for block in self._from_the_start(output, lines=False)):
            log.only_grows = False
            output.seek(0)
            head = output.read(1024)
            if is_compressed(head) or b"\0" in head:
                log = self._spool.open(ExitName.OUTPUT, self.name, log.earlier, is_snapshot=True)
                output.seek(0)
            else:
                records = NewRecords(self._from_the_start(output, lines=True))
                pieces = records.among(iter(lambda: output.readline(BLOCK), b""))
        for piece in pieces:
            self._spool.write(log, piece)

    def _from_the_start(self, output: IO[bytes], lines: bool) -> Iterator[bytes]:
        """Rewind both outputs, and give the previous one."""
        output.seek(0)
        self._previous.seek(0)
        return iter(partial(self._previous.readline if lines else self._previous.read, BLOCK), b"")


def kill_group(process: "subprocess.Popen[bytes]") -> None:
    """Kill a process that has a session of its own, together with whatever it started."""
    if os.name == "posix":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
