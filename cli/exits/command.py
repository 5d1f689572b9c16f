"""Runs a `--watch-command`, such as `docker logs`, and copies what it prints that it did not print before."""

import io
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import IO

from leaktap.cli.exits.database import NewRecords
from leaktap.cli.exits.spool import BLOCK, Spool, is_compressed
from leaktap.spec.errors import LeaktapError
from leaktap.spec.verdict import ExitName

_PLAIN_WORD = re.compile(r"[\w./-]{1,40}")
_NAMED_WORDS = 3


class WatchedCommand:
    """`name` is the command's first plain words. The rest may hold a password."""

    def __init__(self, command: str, spool: Spool, timeout: float) -> None:
        words = [word for word in command.split() if "=" not in word][:_NAMED_WORDS]
        plain = takewhile(lambda word: _PLAIN_WORD.fullmatch(word) and word[0] != "-", words)
        self.name = " ".join(plain) or "the command"
        self._command, self._spool, self._timeout = command, spool, timeout
        self._log = spool.open(ExitName.OUTPUT, self.name)
        self._previous: IO[bytes] = io.BytesIO()

    def read(self, keep: bool = True) -> LeaktapError | None:
        """Run it once, and say why if it fails. Without `keep`, its lines are only noted as old."""
        output: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            status = self._run(output)
            if keep:
                self._copy_new(output)
            if not (keep and status):
                self._previous, output = output, self._previous
        finally:
            output.close()
        cause = f"The watched command `{self.name}` exited with status {status}."
        if status in (126, 127):
            raise LeaktapError(cause, "The shell could not find or run it.")
        return LeaktapError(cause, "Run it yourself to see why.") if status else None

    def close(self) -> None:
        self._previous.close()

    def _run(self, output: IO[bytes]) -> int:
        process = subprocess.Popen(
            self._command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            return process.wait(self._timeout)
        except subprocess.TimeoutExpired:
            _kill(process)
            raise LeaktapError(
                f"The watched command `{self.name}` did not end within {self._timeout:g} s.",
                "It must print and exit: drop any --follow. If it is only slow, raise --timeout-seconds.",
            ) from None

    def _copy_new(self, output: IO[bytes]) -> None:
        """A log goes on from where it was. A dump is compared by its lines, unless it is binary."""
        log, pieces = self._log, iter(lambda: output.read(BLOCK), b"")
        if not all(output.read(len(block)) == block for block in self._from_the_start(output, lines=False)):
            output.seek(0)
            head = output.read(1024)
            if is_compressed(head) or b"\0" in head:
                log = self._spool.open(ExitName.OUTPUT, self.name)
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


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if os.name == "posix":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
