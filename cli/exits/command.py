"""Runs a `--watch-command`, such as `docker logs`, and copies what it prints that it did not print before."""

import os
import re
import signal
import subprocess
import tempfile
from contextlib import suppress
from itertools import takewhile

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
        self._new = NewRecords()
        self._log = spool.open(ExitName.OUTPUT, self.name)

    def read(self, keep: bool = True) -> LeaktapError | None:
        """Run it once, and say why if it fails. Without `keep`, its lines are only noted as old."""
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                self._command,
                shell=True,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                status = process.wait(self._timeout)
            except subprocess.TimeoutExpired:
                _kill(process)
                raise LeaktapError(
                    f"The watched command `{self.name}` did not end within {self._timeout:g} s.",
                    "It must print and exit: drop any --follow. If it is only slow, raise --timeout-seconds.",
                ) from None
            output.seek(0)
            head = output.read(1024)
            output.seek(0)
            if is_compressed(head) or b"\0" in head:
                # Binary output has no lines to compare, so all of it counts.
                log = self._spool.open(ExitName.OUTPUT, self.name)
                pieces = iter(lambda: output.read(BLOCK), b"")
            else:
                log, pieces = self._log, self._new.among(iter(lambda: output.readline(BLOCK), b""))
            for piece in pieces:
                self._spool.write(log, piece if keep else b"")
        cause = f"The watched command `{self.name}` exited with status {status}."
        if status in (126, 127):
            raise LeaktapError(cause, "The shell could not find or run it.")
        return LeaktapError(cause, "Run it yourself to see why.") if status else None


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if os.name == "posix":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
