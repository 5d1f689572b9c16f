"""One value against one scan: its state on each axis, and its b11 outcome."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leaktap.cli.measurements.evaluate.scan import Detection, Extent, Scans, TextScan
from leaktap.fixtures.evaluation.corpus import Expected, Text
from leaktap.fixtures.evaluation.labels import SOME_NATIONAL_ID, Labels, jurisdiction, slug
from leaktap.spec.reports.evaluate import ActionState, B11Outcome, RangeState, SensitivityState, TypeState

_NO_SCAN = TextScan(unmeasured="the run ended before this text was measured", failed=True)
_UNDECIDED = ("not-established", "context-dependent")
_REPORTED: dict[str | None, ActionState] = {
    None: "no-action-reported",
    "redact": "reported:redact",
    "preserve": "reported:preserve",
    "other": "reported:other",
}
_GEOMETRIES = ("exact", "overbroad", "partial")


class Typed(NamedTuple):
    finding: Detection
    family: str | None


class LedgerRow(NamedTuple):
    """A ledger row. `overlapping` has the primary finding first, and `in_text` every finding of the text.

    `flagged_globally` is whether a scan with no jurisdiction switched on still found the value.
    """

    text: Text
    value: Expected
    type: TypeState = "not-measured"
    sensitivity: SensitivityState = "not-measured"
    range: RangeState = "not-applicable"
    action: ActionState = "not-measured"
    b11: B11Outcome = "unscored"
    reason: str = ""
    overlapping: Sequence[Typed] = ()
    in_text: Sequence[Typed] = ()
    flagged_globally: bool | None = None


def scan_of(text: Text, scans: Scans) -> TextScan:
    status = scans.subject.status
    if status != "complete":
        return TextScan(unmeasured=f"the {scans.subject.kind}'s status is {status}", failed=True)
    return scans.by_text.get(text.id, _NO_SCAN)


def judge(texts: Sequence[Text], scans: Scans, labels: Labels) -> Iterator[LedgerRow]:
    # Silence means "not sensitive" only from a subject that says what it does with a finding.
    actions = {finding.action for scan in scans.by_text.values() for finding in scan.findings}
    flags = actions != {None}
    for text in texts:
        scan, again = scan_of(text, scans), scans.global_only.get(text.id)
        typed = [Typed(finding, labels.family(finding.label)) for finding in scan.findings]
        for value in text.values:
            if scan.unmeasured:
                yield LedgerRow(text, value, reason=scan.unmeasured)
            elif (country := jurisdiction(value.family)) in scans.unsupported:
                yield LedgerRow(text, value, reason=f"the scanner does not support pii:{country}")
            elif scan.blocked:
                yield _blocked(text, value)
            else:
                globally = any(f.overlaps(value.start, value.end) for f in again.findings) if again else None
                yield _scanned(text, value, typed, scan.output, flags)._replace(flagged_globally=globally)


def _blocked(text: Text, value: Expected) -> LedgerRow:
    if len(text.values) > 1:
        return LedgerRow(text, value, reason="a block does not say which of a text's values caused it")
    return LedgerRow(
        text,
        value,
        type="unresolved" if value.type == "not-established" else "not-measured",
        sensitivity=_sensitivity(value, True),
        action="reported:other",
        b11="unscored" if value.sensitivity == "sensitive" else "false-alarm",
        reason="a blocked text has no range and no type",
    )


def _scanned(
    text: Text, value: Expected, typed: Sequence[Typed], output: str | None, flags: bool
) -> LedgerRow:
    overlapping = sorted(
        (each for each in typed if each.finding.overlaps(value.start, value.end)),
        key=lambda each: _rank(value, each),
    )
    if any(each.finding.extent is Extent.DOUBTFUL for each in overlapping):
        return LedgerRow(
            text, value, reason="what was replaced cannot be told without guessing", in_text=typed
        )
    primary = overlapping[0] if overlapping else None
    action = primary.finding.action if primary else "preserve" if flags else None
    flagged = None if action in (None, "other") else action == "redact"
    placed = not any(_is_shared(each.finding, text) for each in overlapping)
    reported = _REPORTED[primary.finding.action if primary else None]
    row = LedgerRow(
        text,
        value,
        type=_type(value, primary),
        sensitivity=_sensitivity(value, flagged),
        range=_range(value, primary, placed),
        action=reported if output is None else _verified(text, value, output),
        b11=_b11(text, value, overlapping) if placed or value.sensitivity != "sensitive" else "unscored",
        overlapping=overlapping,
        in_text=typed,
    )
    return row._replace(reason=_reason(row))


def _is_shared(finding: Detection, text: Text) -> bool:
    """Whether the range may be that of several replacements. This withholds a range, and never moves one."""
    if finding.extent is Extent.RUN:
        return sum(finding.overlaps(value.start, value.end) for value in text.values) > 1
    return finding.extent is Extent.REGION


def _range(value: Expected, primary: Typed | None, placed: bool) -> RangeState:
    if primary is None:
        return "miss"
    return _geometry(value, primary.finding) if placed else "not-applicable"


def _geometry(value: Expected, finding: Detection) -> RangeState:
    if (finding.start, finding.end) == (value.start, value.end):
        return "exact"
    return "overbroad" if finding.start <= value.start and value.end <= finding.end else "partial"


def _rank(value: Expected, typed: Typed) -> tuple[int, int, int, bool, int, int, str, str]:
    finding, geometry = typed.finding, _geometry(value, typed.finding)
    covered = min(finding.end, value.end) - max(finding.start, value.start)
    off = -covered if geometry == "partial" else finding.end - finding.start
    identity = 0 if typed.family == value.family else 1 if typed.family else 2
    canonical = (finding.start, finding.end, finding.label, finding.action or "")
    return (_GEOMETRIES.index(geometry), off, identity, finding.action is None, *canonical)


def _type(value: Expected, primary: Typed | None) -> TypeState:
    if value.type == "not-established":
        return "unresolved"
    if value.type == "invalid":
        return "invalid-accepted" if primary else "invalid-correct"
    if primary is None:
        return "miss"
    if primary.family == value.family:
        return "correct"
    ours, theirs = jurisdiction(value.family), jurisdiction(primary.family)
    if primary.family is None or (ours and primary.family == SOME_NATIONAL_ID):
        return "not-measured"
    return "wrong-jurisdiction" if ours and theirs and ours != theirs else "wrong-family"


def _sensitivity(value: Expected, flagged: bool | None) -> SensitivityState:
    if value.sensitivity in _UNDECIDED:
        return "unresolved"
    if flagged is None:
        return "not-measured"
    if value.sensitivity == "sensitive":
        return "correct" if flagged else "miss"
    return "false-positive" if flagged else "correct"


def _verified(text: Text, value: Expected, output: str) -> ActionState:
    if text.text[value.start : value.end] in output:
        return "output-verified:residual-present"
    start = at = 0
    for end, resume in (*((each.start, each.end) for each in text.values), (len(text.text), 0)):
        between = text.text[start:end]
        if (at := output.find(between, at)) < 0:
            return "output-verified:collateral-change"
        start, at = max(start, resume), at + len(between)
    return "output-verified:removed"


def _b11(text: Text, value: Expected, overlapping: Sequence[Typed]) -> B11Outcome:
    others = {(each.start, each.end) for each in text.values if each.sensitivity == "sensitive"}
    others.discard((value.start, value.end))
    left = [each for each in overlapping if (each.finding.start, each.finding.end) not in others]
    if value.sensitivity != "sensitive":
        return "false-alarm" if any(each.finding.action != "preserve" for each in left) else "absent"
    own = [each.finding for each in left if each.family == value.family]
    own = own or [each.finding for each in left if each.family in (None, SOME_NATIONAL_ID)]
    if not own:
        return "missed"
    if len(own) > 1 or _geometry(value, own[0]) != "exact":
        return "range-mismatch"
    return "detected" if own[0].action == "redact" else "action-mismatch"


def _reason(row: LedgerRow) -> str:
    if row.range == "not-applicable":
        return "the value was replaced, but nothing shows where the replacement starts or ends"
    if row.sensitivity == "not-measured":
        return "the scanner does not say whether it redacts or preserves"
    if row.type != "not-measured":
        return ""
    primary = row.overlapping[0]
    if primary.family:
        return "the label names no country"
    if slug(primary.finding.label):
        return "the label is not in the label map"
    return "the replacement names no type"
