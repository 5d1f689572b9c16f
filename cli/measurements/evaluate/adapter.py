"""The adapter protocol, and one adapter process from `init` to `shutdown`.

An adapter writes one JSON object a line. Anything else is an error that ends the process. It is never
repaired, and never reads as a clean scan.
"""

import hashlib
import json
import os
import queue
import shlex
import shutil
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType

from leaktap.cli.exits.command import kill_group
from leaktap.cli.measurements.evaluate.scan import Detection, TextScan
from leaktap.fixtures.evaluation.files import MAX_TEXT_BYTES
from leaktap.spec.errors import LeaktapError, why_failed
from leaktap.spec.limits import MIB
from leaktap.spec.reports.evaluate import Action, SubjectStatus

PROTOCOL = "pii-eval-adapter/1"
MAX_FINDINGS = 10_000
MAX_LINE_BYTES = 8 * MIB

OffsetUnit = Literal["utf8-bytes", "utf16-code-units", "unicode-code-points"]
_CODECS = {"utf8-bytes": ("utf-8", 1), "utf16-code-units": ("utf-16-le", 2)}
_ACTIONS: dict[str, Action] = {"redact": "redact", "preserve": "preserve"}


class ScannerError(Exception):
    """Why a session ended. It completes the sentence "The scanner ...", and never quotes a text."""

    def __init__(self, cause: str, status: SubjectStatus = "error") -> None:
        super().__init__(cause)
        self.status = status


class _Strict(Struct, forbid_unknown_fields=True, rename="camel"):
    pass


class ScannerInfo(_Strict):
    id: str
    version: str


class Runtime(_Strict):
    name: str
    version: str


class Reported(_Strict):
    start: int
    end: int
    type: str = ""
    detector: str = ""
    action: str | UnsetType = UNSET


class Ready(_Strict, tag="ready"):
    """As a list, `activation` holds the selectors that took effect. A string only names the set-up."""

    protocol: str
    scanner: ScannerInfo
    runtime: Runtime
    activation: list[str] | str
    offset_unit: OffsetUnit


class ScanAnswer(_Strict, tag="result"):
    seq: int
    findings: list[Reported]
    output: str | UnsetType = UNSET


class Error(_Strict, tag="error"):
    stage: Literal["init", "scan"]
    code: Literal[
        "unsupported-selector",
        "invalid-selector",
        "initialization-failed",
        "scanner-error",
        "input-limit",
        "finding-limit",
        "protocol-error",
    ]
    seq: int | UnsetType = UNSET


def parse(line: bytes) -> Ready | ScanAnswer | Error:
    try:
        node = json.loads(line.decode(), object_pairs_hook=_without_duplicates)
    except (ValueError, RecursionError):
        raise ScannerError("wrote a line that is not JSON to its standard output") from None
    try:
        message: Ready | ScanAnswer | Error = msgspec.convert(node, Ready | ScanAnswer | Error)
    except msgspec.ValidationError as error:
        # msgspec quotes an invalid value, which could be matched text.
        what, _, where = str(error).partition(" - at ")
        what = "Invalid value" if what.startswith("Invalid") else what[:80]
        raise ScannerError(f"broke the protocol: {what}{where and ' at '}{where}") from None
    return message


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(node := dict(pairs)) < len(pairs):
        raise ScannerError("broke the protocol: an object has a key twice")
    return node


def to_scan(result: ScanAnswer, text: str, unit: OffsetUnit) -> TextScan:
    if len(result.findings) > MAX_FINDINGS:
        raise ScannerError(f"reported more than {MAX_FINDINGS} findings in one text")
    places = _code_points(text, unit) if result.findings else {}
    findings = []
    for found in result.findings:
        if not (found.start < found.end and found.start in places and found.end in places):
            raise ScannerError(
                f"reported the range {found.start} to {found.end}, which in {unit} is empty, "
                "out of bounds or inside a character"
            )
        action = None if found.action is UNSET else _ACTIONS.get(found.action, "other")
        findings.append(Detection(places[found.start], places[found.end], found.type, action))
    findings.sort(key=lambda finding: (finding.start, finding.end, finding.label, finding.action or ""))
    return TextScan(findings=tuple(findings), output=None if result.output is UNSET else result.output)


def _code_points(text: str, unit: OffsetUnit) -> dict[int, int]:
    """For each offset that is on a character boundary, its place in code points."""
    codec, width = _CODECS.get(unit, ("utf-32-le", 4))
    offsets = accumulate((len(char.encode(codec)) // width for char in text), initial=0)
    return {offset: place for place, offset in enumerate(offsets)}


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

    def __init__(self, child: "subprocess.Popen[bytes]", output: bool, timeout: float) -> None:
        self._output, self._timeout = output, timeout
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._seq = 0
        threading.Thread(target=self._converse, args=(child.stdin, child.stdout), daemon=True).start()

    def start(self, activation: Sequence[str]) -> None:
        limits = {"maxInputBytes": MAX_TEXT_BYTES, "maxFindings": MAX_FINDINGS}
        settings = {"parameters": {}, "returnOutput": self._output, "limits": limits}
        self.ready = self._ask(Ready, type="init", protocol=PROTOCOL, activation=activation, **settings)
        if self.ready.protocol != PROTOCOL:
            raise ScannerError(f"speaks another protocol than {PROTOCOL}")

    def scan(self, text: str) -> TextScan:
        self._seq += 1
        result = self._ask(ScanAnswer, type="scan", seq=self._seq, text=text)
        if result.seq != self._seq:
            raise ScannerError(f"answered scan {self._seq} with the result of scan {result.seq}")
        if (result.output is not UNSET) != self._output:
            raise ScannerError("gave no output, though asked" if self._output else "gave output unasked")
        return to_scan(result, text, self.ready.offset_unit)

    def close(self) -> None:
        self._requests.put(b"")

    def _ask(self, wanted: type[M], **request: Any) -> M:
        self._requests.put(json.dumps(request).encode() + b"\n")
        try:
            line = self._replies.get(timeout=min(self._timeout, threading.TIMEOUT_MAX))
        except queue.Empty:
            raise ScannerError(f"did not answer `{request['type']}` within {self._timeout:g} s") from None
        failure: SubjectStatus = "unavailable" if wanted is Ready else "error"
        if not line:
            raise ScannerError(f"ended without answering `{request['type']}`", failure)
        if len(line) > MAX_LINE_BYTES:
            raise ScannerError(f"wrote a line longer than {MAX_LINE_BYTES // MIB} MiB")
        reply = parse(line)
        if isinstance(reply, Error):
            status = "unsupported" if reply.code == "unsupported-selector" else failure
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
        raise ScannerError(f"could not be started: {why_failed(error)}", "unavailable") from None
    session, grace = AdapterSession(child, output, timeout), 0
    try:
        session.start(activation)
        program.verify()
        yield session
        program.verify()
        grace = _GRACE_SECONDS
    finally:
        session.close()
        try:
            child.wait(grace)
        except subprocess.TimeoutExpired:
            kill_group(child)
