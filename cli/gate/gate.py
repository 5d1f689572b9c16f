"""The gate: whether a run's failures stop the build. It never changes the verdict."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from typing import Literal, NamedTuple

from leaktap.cli.gate.compare import Compared
from leaktap.cli.measurements.check.summary import Checked
from leaktap.cli.options.acceptance import Acceptance, state_of
from leaktap.spec.reports.check import SEVERITIES, Finding, Severity
from leaktap.spec.reports.ci import AcceptanceInfo, FailOn, Gate
from leaktap.spec.text import cases, listed
from leaktap.spec.verdict import State, Verdict


class WeighedFinding(NamedTuple):
    """One finding. `accepted` is the index of the acceptance that covers it.

    A `minor` one is excused only by its severity.
    """

    finding: Finding
    new: bool | None
    accepted: int | None
    fails_gate: bool
    minor: bool = False


def judge(
    checked: Checked,
    acceptances: Sequence[Acceptance],
    compared: Compared | None = None,
    fail_on: FailOn = "any",
    today: date | None = None,
    fail_severity: Severity = "low",
) -> tuple[Gate, list[WeighedFinding]]:
    # The clock, and not the report's date, which SOURCE_DATE_EPOCH can pin.
    today = today or datetime.now(UTC).date()
    findings = checked.report.findings
    live = [(n, acceptance) for n, acceptance in enumerate(acceptances) if not acceptance.expired(today)]
    gating = SEVERITIES[: SEVERITIES.index(fail_severity) + 1]
    judged = []
    for at, finding in enumerate(findings):
        new = compared.new[at] if compared and compared.new else None
        accepted = next((n for n, acceptance in live if acceptance.covers(finding)), None)
        excused = accepted is not None or (fail_on == "new" and new is False)
        severity = finding.severity or checked.report.causes[finding.cause].severity
        minor = not excused and severity not in gating
        judged.append(WeighedFinding(finding, new, accepted, not (excused or minor), minor))
    hidden = [result.hidden_flaw for result in checked.results if result.hidden_flaw]
    infos = [_info(acceptance, findings + hidden, today) for acceptance in acceptances]
    warnings = list(_warnings(checked, acceptances, infos))
    if fail_on == "new" and compared is None:
        warnings.append("No baseline was given, so --fail-on new excuses nothing.")
    flaws = [flaw for flaw in hidden if not any(acceptance.covers(flaw) for _, acceptance in live)]
    if fail_on == "new" and compared and compared.new is not None:
        newly_broken = set(compared.comparison.newly_broken)
        flaws = [flaw for flaw in flaws if flaw.case in newly_broken]
    exit_code, reason = _decide(checked, judged, compared, flaws if "low" in gating else [])
    gate = Gate(
        passed=exit_code == 0,
        exit_code=exit_code,
        reason=reason,
        fail_on=fail_on,
        fail_severity=fail_severity,
        acceptances=infos,
        warnings=warnings,
    )
    return gate, judged


def _decide(
    checked: Checked, judged: list[WeighedFinding], compared: Compared | None, flaws: list[Finding]
) -> tuple[Literal[0, 1, 2], str]:
    """The order is that of verdicts: leaks, then what was not measured, then broken replies.

    `flaws` are broken replies that are not excused, in cases whose only findings are leaks.
    """
    failing = [one for one in judged if one.fails_gate]
    no_baseline = "The baseline cannot be used" if compared and compared.new is None else ""
    why = _failing(failing, judged) + (f" {no_baseline}, so none counts as known." if no_baseline else "")
    if any(one.finding.tier for one in failing):
        return 1, why
    if doubt := _doubt(checked):
        return 2, doubt
    if failing:
        return 1, why
    if flaws:
        return 1, (
            f"The reply is also wrong in {cases(len(flaws))} whose leak is excused: {flaws[0].detail}, "
            f'as in {flaws[0].case}. Accepting that takes state = "broken".'
        )
    if compared and (rise := compared.comparison.more_look_alikes):
        return 1, (
            f"The gateway masks {rise} more look-alikes, such as order numbers, than in the baseline. "
            "If that is meant, make this run the baseline."
        )
    if no_baseline:
        return 2, f"{no_baseline}, so the comparison that was asked for could not be made."
    return 0, f"Every failure is {_excuses(judged)}." if judged else "No case fails."


def _doubt(checked: Checked) -> str:
    """Why the run is incomplete. A LEAK verdict covers that up, and so does a leak in the case itself."""
    report = checked.report
    if report.problems:
        return f"The run is incomplete. {report.problems[0].cause}"
    unmeasured = report.counts.not_measured + sum(
        result.state is State.LEAK and result.base is State.NOT_MEASURED for result in checked.results
    )
    if unmeasured:
        return f"{cases(unmeasured)} could not be measured, which no acceptance or baseline excuses."
    return report.reason if report.verdict is Verdict.NOT_MEASURED else ""


def _count(judged: Sequence[WeighedFinding]) -> int:
    return len({one.finding.case for one in judged})


def _failing(failing: list[WeighedFinding], judged: list[WeighedFinding]) -> str:
    count, new = _count(failing), _count([one for one in failing if one.new])
    text = f"{cases(count)} {'fails' if count == 1 else 'fail'}"
    if new == count:
        text = f"{cases(count)} {'has a new failure' if count == 1 else 'have new failures'}"
    elif any(one.new is not None for one in failing):
        text += f", {new or 'none'} of them in a new way"
    if others := _count(judged) - count:
        text += f"; {others} more {'is' if others == 1 else 'are'} {_excuses(judged)}"
    return f"{text}."


def _excuses(judged: list[WeighedFinding]) -> str:
    excused = [one for one in judged if not one.fails_gate]
    used = {
        "accepted": any(one.accepted is not None for one in excused),
        "known from the baseline": any(one.accepted is None and not one.minor for one in excused),
        "below --fail-severity": any(one.minor for one in excused),
    }
    return listed([words for words, is_used in used.items() if is_used], conjunction="or")


def _info(acceptance: Acceptance, findings: list[Finding], today: date) -> AcceptanceInfo:
    count = sum(map(acceptance.covers, findings))
    return AcceptanceInfo(
        scope=acceptance.scope,
        reason=acceptance.reason,
        expires=acceptance.expires.isoformat() if acceptance.expires else None,
        status="expired" if acceptance.expired(today) else "active" if count else "unused",
        findings=count,
    )


def _warnings(
    checked: Checked, acceptances: Sequence[Acceptance], infos: list[AcceptanceInfo]
) -> Iterator[str]:
    report = checked.report
    for acceptance, info in zip(acceptances, infos, strict=True):
        name = f"The acceptance of {info.scope}"
        if info.status == "expired":
            fix = "Fix the fault or renew it." if info.findings else "Remove it."
            yield f"{name} expired on {info.expires}. {fix}"
        elif info.status == "unused":
            if near := next(filter(acceptance.selects, report.findings), None):
                state = state_of(near)
                yield f'{name} is unused: it matches only {state} cases, which need state = "{state}".'
            elif not report.problems and not report.choices.only:
                yield f"{name} is unused. Remove it if the fault is fixed."
