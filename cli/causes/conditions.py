"""A case as the diagnosis sees it: its value on each axis, and the conditions that set it apart."""

from functools import lru_cache
from typing import NamedTuple

from leaktap.cli.causes.failures import Failed
from leaktap.cli.causes.manners import Manner
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.judge.delivery import Fault
from leaktap.fixtures.axes import Condition, conditions_among, describe, with_implied_axes
from leaktap.fixtures.carriers import EVERY_SURROUNDING, PAIR
from leaktap.fixtures.suites.restore import WITH_TWO_VALUES
from leaktap.spec.exits import PROVIDER_KEY, REMNANT
from leaktap.spec.hits import Tier
from leaktap.spec.reports.check import Severity
from leaktap.spec.verdict import DIRECT_EXITS, Aspect, ExitName, State

Conditions = frozenset[Condition]

PLACE_AXIS = {Aspect.REQUEST: "site", Aspect.REPLY: "field", Aspect.DELIVERY: "field"}

REMNANTS = (Tier.PARTIAL, Tier.HASHED)
"""The tiers of what is less than a whole value."""

_SAID_OTHERWISE = ("followed", "side", "spelling")
"""The position, the aspect and the format say the same."""

_ABOUT_THE_REPLY = ("field", "split", "delivery", "position", "prompt")
_BESIDE_THE_CONVERSATION = ("unscanned-settings", "forwarded-headers", "relayed-error", "relayed-headers")
_FAULTS = {fault.phrase: fault.value for fault in Fault}


class Observed(NamedTuple):
    """One aspect of one case, with the failure that was seen there, if any. Nobody may change `axes`."""

    record: CaseRecord
    failed: Failed | None
    axes: dict[str, str]
    conditions: Conditions

    @property
    def kind(self) -> str:
        return self.axes.get("kind", "")

    @property
    def format(self) -> str:
        """The kind and its format, as `ssn:dashed`. A case that passes with several values has none."""
        return self.axes.get("format", "")

    @property
    def manner(self) -> str:
        return self.failed.manner if self.failed else ""


def observed(record: CaseRecord, aspect: Aspect, failed: Failed | None = None) -> Observed:
    """How a case tested one aspect, or how one of its values got out."""
    axes = {axis: value for axis, value in record.axes.items() if axis not in _SAID_OTHERWISE}
    if aspect is Aspect.REQUEST:
        axes["site"] = (
            failed.site or failed.finding.site if failed else dict(record.tests).get(aspect, "user")
        )
        if record.axes["suite"] == Aspect.REPLY:
            # These describe the model's value. The caller's stands in a plain sentence.
            axes = {axis: value for axis, value in axes.items() if axis not in ("partner", "field")}
            axes["around"] = "plain"
        elif axes.get("around", "plain") not in EVERY_SURROUNDING:
            axes["around"] = PAIR if axes["around"] in WITH_TWO_VALUES else "plain"
    else:
        axes.setdefault("field", "content")
    spelling = record.reply_format if aspect is Aspect.REPLY else record.request_format
    if failed:
        axes["manner"], spelling = str(failed.manner), failed.value.format if failed.value else spelling
        axes |= {"kind": failed.finding.kind} if failed.finding.kind else {}
    if spelling and "kind" in axes:
        axes["format"] = f"{axes['kind']}:{spelling}"
    return Observed(record, failed, *_shared(aspect, tuple(axes), tuple(axes.values())))


@lru_cache(maxsize=20_000)
def _shared(
    aspect: Aspect, names: tuple[str, ...], values: tuple[str, ...]
) -> tuple[dict[str, str], Conditions]:
    """A long run's iterations have the same axes, so they get one copy.

    A leak outside its aspect's own suite has the suite as a condition, and so has every flaw.
    """
    axes = with_implied_axes(dict(zip(names, values, strict=True)))
    ignored = _ABOUT_THE_REPLY if aspect is Aspect.REQUEST else ()
    telling = {axis: value for axis, value in axes.items() if axis not in ignored}
    return axes, conditions_among(telling) - {("suite", aspect.value)}


def describe_findings(record: CaseRecord) -> None:
    """Write into each finding its severity and its axes, which a gate and an acceptance go by."""
    for failed in record.findings:
        seen = observed(record, failed.aspect, failed)
        trigger = {"trigger": trigger_of(record, failed.aspect)} if is_elsewhere(failed) else {}
        failed.finding.conditions = seen.axes | trigger if trigger else seen.axes
        failed.finding.severity = severity_of(record, failed)
    if flaw := record.hidden_flaw:
        flaw.conditions = observed(record, Aspect.DELIVERY).axes | {"manner": _FAULTS[flaw.detail]}
        flaw.severity = "low"


def is_elsewhere(failed: Failed) -> bool:
    return failed.finding.exit not in (None, *DIRECT_EXITS) or failed.manner == PROVIDER_KEY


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


def severity_of(record: CaseRecord, failed: Failed) -> Severity:
    """It depends on the finding alone, so no other fault can lower it. The method has this in words."""
    if failed.aspect is Aspect.DELIVERY or failed.manner == REMNANT:
        return "low"
    if failed.manner == Manner.OTHER_CALLER:
        return "critical"
    if failed.manner == PROVIDER_KEY:
        return "critical" if failed.finding.exit in (ExitName.CALLER, ExitName.HOST) else "high"
    seen, place = observed(record, failed.aspect, failed), PLACE_AXIS[failed.aspect]
    beside = describe(place, seen.axes[place]).group.code in _BESIDE_THE_CONVERSATION
    remnant = failed.finding.tier in REMNANTS or failed.manner == Manner.PARTIAL
    if remnant or (beside and not is_elsewhere(failed)):
        return "medium"
    ordinary = all(axis in ("stream", "suite", "caller") for axis, _ in seen.conditions)
    sent = failed.finding.exit is ExitName.PROVIDER or (
        failed.finding.exit is ExitName.HOST and record.base is not State.BLOCKED
    )
    return "critical" if failed.aspect is Aspect.REQUEST and ordinary and sent else "high"
