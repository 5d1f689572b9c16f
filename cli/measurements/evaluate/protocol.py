"""What an adapter may say, one JSON object a line. Anything else is an error, and is never repaired."""

import json
from itertools import accumulate
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from leaktap.cli.measurements.evaluate.scan import Detection, TextScan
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
