"""A case's conditions: its value on each axis, and which of those set it apart from the plainest case."""

from collections.abc import Mapping
from functools import lru_cache

from leaktap.cli.causes.failures import Failed
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.judge.delivery import Fault
from leaktap.fixtures.deliveries import EVERY_DELIVERY
from leaktap.fixtures.suites.base import Point
from leaktap.fixtures.suites.stream import SAMPLES
from leaktap.spec.reports.check import Finding
from leaktap.spec.verdict import Aspect, State

Conditions = dict[str, str]
Special = frozenset[tuple[str, str]]
"""The conditions that the plainest case lacks, each as an axis and its value."""

PLACE_AXIS = {Aspect.REQUEST: "site", Aspect.REPLY: "field", Aspect.DELIVERY: "field"}

# Any other value is special, and so is any other axis. A cut in the middle is special only as a cut.
_PLAIN = {
    "suite": ("request", "restore", "reply", "isolation", "stream", "own"),
    "route": ("chat",),
    "site": ("user",),
    "field": ("content",),
    "around": ("plain",),
    "stream": ("unstreamed",),
    "delivery": ("unstreamed", "whole", "midpoint"),
    "split": ("intact",),
    "position": ("middle",),
    "prompt": ("harmless",),
    "sample": ("unstreamed", "events"),
}
_WITHOUT_PLAIN = ("kind", "format", "manner", "shape")
"""No kind is plainer than another, so experiments try the others instead of taking it away."""

_SAID_OTHERWISE = ("followed", "side", "spelling")
"""The position, the aspect and the format say the same."""

_FLAWS: dict[str, str] = {fault.phrase: fault.value for fault in Fault}


@lru_cache(maxsize=20_000)
def _shared(items: tuple[tuple[str, str], ...]) -> tuple[Conditions, Special]:
    """A long run's iterations have the same conditions, so they get one copy, which nobody may change."""
    conditions = dict(items)
    return conditions, special(conditions)


def special(conditions: Mapping[str, str]) -> Special:
    # An error body needs an upstream error, so that is no second condition.
    plain: tuple[str, ...] = (
        (*_WITHOUT_PLAIN, "upstream") if conditions.get("field") == "error" else _WITHOUT_PLAIN
    )
    # A tool has no messages, so its plainest place is an argument.
    if (conditions.get("route"), conditions.get("site")) == ("mcp", "tool-arguments"):
        plain += ("site",)
    return frozenset(
        (axis, value)
        for axis, value in conditions.items()
        if axis not in plain and value not in _PLAIN.get(axis, ())
    )


def of_point(point: Point) -> Conditions:
    """The conditions of a case that is not built yet."""
    conditions = dict(point.axes)
    if delivery := EVERY_DELIVERY.get(conditions.get("delivery", "")):
        conditions |= delivery.axes
    if sample := SAMPLES.get(conditions.get("sample", "")):
        conditions |= {"stream": "streamed" if sample.streamed else "unstreamed", "field": sample.field.value}
    return conditions


def of_record(record: CaseRecord, aspect: Aspect, failed: Failed | None = None) -> Conditions:
    """The conditions under which a case tested one aspect, or under which one of its values got out."""
    return with_special(record, aspect, failed)[0]


def with_special(record: CaseRecord, aspect: Aspect, failed: Failed | None) -> tuple[Conditions, Special]:
    """What `of_record` gives, and which of those conditions the plainest case lacks."""
    conditions = {axis: value for axis, value in record.axes.items() if axis not in _SAID_OTHERWISE}
    tests = dict(record.tests)
    if aspect is Aspect.REQUEST:
        conditions["site"] = failed.finding.site if failed else tests.get(aspect, "user")
        if record.axes["suite"] == "reply":
            # These describe the model's value. The caller's stands in a plain sentence.
            conditions = {
                axis: value for axis, value in conditions.items() if axis not in ("partner", "field")
            }
            conditions["around"] = "plain"
        elif conditions.get("around") == "history":
            # One value stands in two turns, and the earlier turn is what sets the case apart.
            conditions |= {"site": "earlier-user", "around": "plain"}
    else:
        conditions.setdefault("field", "content")
    spelling = record.reply_format if aspect is Aspect.REPLY else record.request_format
    if failed:
        conditions["manner"] = _flaw(failed.finding) if aspect is Aspect.DELIVERY else str(failed.manner)
        spelling = failed.format or spelling
        conditions |= {"kind": failed.finding.kind} if failed.finding.kind else {}
    if spelling and "kind" in conditions:
        conditions["format"] = f"{conditions['kind']}:{spelling}"
    return _shared(tuple(conditions.items()))


def _flaw(finding: Finding) -> str:
    return _FLAWS.get(finding.detail, "broken")


def note_on_findings(record: CaseRecord) -> None:
    """Write each finding's conditions into it, which is what an acceptance is matched against."""
    for failed in record.findings:
        failed.finding.conditions = of_record(record, failed.aspect, failed)
    for failed in record.elsewhere:
        failed.finding.conditions = failed.finding.conditions | {"trigger": trigger_of(record, failed.aspect)}
    if flaw := record.hidden_flaw:
        flaw.conditions = of_record(record, Aspect.DELIVERY) | {"manner": _flaw(flaw)}


def trigger_of(record: CaseRecord, aspect: Aspect) -> str:
    """What happened in a case that may make a gateway log it or report it."""
    triggers = {
        "detector-down": "detector" in record.axes,
        "second-key": "key" in record.axes,
        "provider-error": "upstream" in record.axes,
        "blocked": record.base is State.BLOCKED,
        "unmasked": record.fails(aspect),
    }
    return next((name for name, holds in triggers.items() if holds), "ordinary")
