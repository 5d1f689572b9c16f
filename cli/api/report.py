"""The report that `leaktap.check` returns."""

from collections.abc import Iterator
from typing import Any

import msgspec

from leaktap.cli.gate.gated import Gated
from leaktap.cli.report.findings import extent
from leaktap.cli.report.terminal import as_text
from leaktap.spec.reports.check import Cause, CheckReport
from leaktap.spec.text import capital, printable


class Report(CheckReport, kw_only=True):
    """A check's result. It has the keys of the JSON report as attributes, such as `verdict` and `causes`."""

    exit_code: int
    """That of the command: 0 if everything was measured, and every failure is excused."""
    _printed: str
    _complaint: str

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    def assert_clean(self) -> None:
        """Raise AssertionError, with the causes and their fixes, unless the check `passed`."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(self._complaint)

    def to_dict(self) -> dict[str, Any]:
        """What `--json-out` writes, as plain data."""
        data = msgspec.json.decode(msgspec.json.encode(self))
        return {key: data[key] for key in CheckReport.__struct_fields__ if key in data}

    def __bool__(self) -> bool:
        """`assert report` must not pass on a leak."""
        return self.passed

    def __str__(self) -> str:
        """What the command prints."""
        return self._printed

    def __repr__(self) -> str:
        return f"<Report {self.verdict}: {self.reason}>"


def report_of(gated: Gated) -> Report:
    return Report(
        **msgspec.structs.asdict(gated.report),
        exit_code=gated.gate.exit_code,
        _printed=as_text(gated.view, gated.verbose),
        _complaint="\n".join(map(printable, _complaints(gated))),
    )


def _complaints(gated: Gated) -> Iterator[str]:
    """Why the check does not pass. Causes that are wholly excused are left out."""
    report = gated.report
    yield f"{report.verdict}: {report.reason}"
    for problem in gated.checked.problems:
        rows = {"Problem": problem.cause, "It said": problem.detail, "Fix": problem.fix}
        yield from (f"{label}: {text}" for label, text in rows.items() if text not in ("", report.reason))
    for number in sorted({one.finding.cause for one in gated.findings if one.fails_gate}):
        yield ""
        yield from _explain(number + 1, report.causes[number], report.seed)
    yield ""
    yield from (f"Note: {note}" for note in report.notes)
    if gated.gate.acceptances or not all(one.fails_gate for one in gated.findings):
        yield f"Gate: {gated.gate.reason}"


def _explain(number: int, cause: Cause, seed: str) -> Iterator[str]:
    facts = filter(None, (cause.severity, cause.code, extent(cause)))
    yield f"{number}. {capital(cause.summary)} ({', '.join(facts)})"
    if cause.fix:
        yield f"   Fix: {cause.fix}"
    yield f"   One case shows it: only={cause.example!r}, seed={seed!r}"
