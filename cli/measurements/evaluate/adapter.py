"""One adapter process, from `init` to `shutdown`. Any failure ends it, and never reads as a clean scan."""

import hashlib
import json
import os
import queue
import shlex
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from msgspec import UNSET

from leaktap.cli.measurements.evaluate import protocol
from leaktap.cli.measurements.evaluate.protocol import (
    MAX_LINE_BYTES,
    PROTOCOL,
    Error,
    Ready,
    ScanAnswer,
    ScannerError,
)
from leaktap.cli.measurements.evaluate.scan import TextScan
from leaktap.fixtures.evaluation.files import MAX_TEXT_BYTES
from leaktap.spec.errors import LeaktapError
from leaktap.spec.limits import MIB
from leaktap.spec.reports.evaluate import SubjectStatus

M = TypeVar("M", Ready, ScanAnswer)

# Without these, `#!/usr/bin/env node` and Windows would not start at all.
_KEPT_VARIABLES = ("PATH", "SYSTEMROOT")
_GRACE_SECONDS = 2


class Program:
    """An adapter's command line, and the digest of the program and script that it names."""

    def __init__(self, command: str, flag: str) -> None:
        try:
            words = shlex.split(command, posix=os.name != "nt")
        except ValueError as error:
            raise LeaktapError(f"{flag} cannot be read: {str(error).lower()}.") from None
        words = [os.path.expanduser(word) for word in words]
        found = shutil.which(words[0]) if words else None
        if found is None:
            raise LeaktapError(
                f"{flag} names no program that can be run.",
                "Give a program and its arguments, such as 'python adapter.py'. No shell reads them.",
            )
        self.words = [found, *words[1:]]
        self._files = [Path(word) for word in self.words[:2] if os.path.isfile(word)]
        self.name = self._files[-1].name
        self.sha256 = self._digest()

    def _digest(self) -> str:
        digest = hashlib.sha256()
        for path in self._files:
            with suppress(OSError), path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def verify(self) -> None:
        if self._digest() != self.sha256:
            raise ScannerError("changed on disk during the run")


class AdapterSession:
    """A thread does the writing and reading, so that one deadline covers a child that does neither."""

    def __init__(self, child: "subprocess.Popen[bytes]", timeout: float) -> None:
        self._child, self._timeout = child, timeout
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._seq = 0
        threading.Thread(target=self._converse, args=(child.stdin, child.stdout), daemon=True).start()

    def start(self, activation: Sequence[str], output: bool) -> None:
        self._output = output
        limits = {"maxInputBytes": MAX_TEXT_BYTES, "maxFindings": protocol.MAX_FINDINGS}
        self.ready = self._ask(
            Ready,
            type="init",
            protocol=PROTOCOL,
            activation=activation,
            parameters={},
            returnOutput=output,
            limits=limits,
        )
        if self.ready.protocol != PROTOCOL:
            raise ScannerError(f"speaks another protocol than {PROTOCOL}")

    def scan(self, text: str) -> TextScan:
        self._seq += 1
        result = self._ask(ScanAnswer, type="scan", seq=self._seq, text=text)
        if result.seq != self._seq:
            raise ScannerError(f"answered scan {self._seq} with the result of scan {result.seq}")
        if (result.output is not UNSET) != self._output:
            raise ScannerError("gave no output, though asked" if self._output else "gave output unasked")
        return protocol.to_scan(result, text, self.ready.offset_unit)

    def close(self) -> None:
        self._requests.put(b"")

    def _ask(self, wanted: type[M], **request: Any) -> M:
        self._requests.put(json.dumps(request).encode() + b"\n")
        try:
            line = self._replies.get(timeout=min(self._timeout, threading.TIMEOUT_MAX))
        except queue.Empty:
            raise ScannerError(f"did not answer `{request['type']}` within {self._timeout:g} s") from None
        if not line:
            raise ScannerError(f"ended without answering `{request['type']}`", _failure(wanted))
        if len(line) > MAX_LINE_BYTES:
            raise ScannerError(f"wrote a line longer than {MAX_LINE_BYTES // MIB} MiB")
        reply = protocol.parse(line)
        if isinstance(reply, Error):
            status = "unsupported" if reply.code == "unsupported-selector" else _failure(wanted)
            raise ScannerError(f"answered `{request['type']}` with the error {reply.code}", status)
        if not isinstance(reply, wanted):
            raise ScannerError(f"answered `{request['type']}` with the wrong type of message")
        return reply

    def _converse(self, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        with suppress(OSError), stdout, stdin:
            while request := self._requests.get():
                stdin.write(request)
                stdin.flush()
                self._replies.put(stdout.readline(MAX_LINE_BYTES + 1))
            stdin.write(b'{"type": "shutdown"}\n')
        self._replies.put(b"")


def _failure(wanted: type) -> SubjectStatus:
    return "unavailable" if wanted is Ready else "error"


@contextmanager
def opened(
    program: Program, activation: Sequence[str], output: bool, timeout: float
) -> Iterator[AdapterSession]:
    program.verify()
    try:
        child = subprocess.Popen(
            program.words,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ},
            start_new_session=True,
        )
    except OSError as error:
        raise ScannerError(f"could not be started: {(error.strerror or '').lower()}", "unavailable") from None
    session, grace = AdapterSession(child, timeout), 0
    try:
        session.start(activation, output)
        program.verify()
        yield session
        program.verify()
        grace = _GRACE_SECONDS
    finally:
        session.close()
        _end(child, grace)


def _end(child: "subprocess.Popen[bytes]", grace: float) -> None:
    try:
        child.wait(grace)
    except subprocess.TimeoutExpired:
        if hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.wait()
