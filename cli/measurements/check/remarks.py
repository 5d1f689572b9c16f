"""What a check did not test, and what else its reader should know."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from leaktap.cli.judge.delivery import Fault
from leaktap.cli.measurements.check.reserved import reserved_notes
from leaktap.cli.measurements.check.tally import Tally
from leaktap.cli.report.reasons import dropped_part, in_words
from leaktap.cli.report.words import cases, hang_ups, listed
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.suites import SUITES, Plan
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.observation import Run
from leaktap.spec.reasons import Reason, Why
from leaktap.spec.reports.check import Cause, Counts, Gap, Row
from leaktap.spec.verdict import Aspect, ExitName, State

_BLIND_SPOTS = (
    "rarer formats (see `leaktap recall`), names and street addresses, and values encrypted with a key"
)
_OPT_IN = {
    "detector": "a failing detector (--detector-url)",
    "keys": "a second key (--other-api-key)",
    "fallback": "fallback providers (--intercept)",
}
_DROPPED = (Why.SITE_DROPPED, Why.FIELD_DROPPED)


def not_tested(plan: Plan, gaps: list[Gap], run: Run, coded: Iterable[Reason] = ()) -> Iterator[str]:
    """`coded` has the reason of each case that did not apply. Without it, `gaps` are listed as they are."""
    if run.unobserved:
        yield f"{listed(run.unobserved)}, which the tunnel strips"
    if plan.only or plan.skip:
        yield "the cases that --only or --skip left out"
    if suites := [name for name in SUITES if name not in (*plan.suites, *_OPT_IN)]:
        yield f"the {listed(suites)} suite{'s' * (len(suites) > 1)}"
    if plan.duty == "anonymize":
        yield "restoring (--duty anonymize)"
    if kinds := [kind.plural for kind in CHECK_KINDS if kind not in plan.kinds]:
        yield listed(kinds, most=8)
    reasons = Counter(coded) or {
        Reason(Why.QUOTED, detail=gap.reason): gap.cases for gap in gaps if gap.state is State.NOT_APPLICABLE
    }
    if routes := dict.fromkeys(one.routes[0] for one in reasons if one.why is Why.ROUTE_MISSING):
        yield f"{listed([DIALECTS[route].path for route in routes], most=6)}, which the gateway lacks"
    dropped = [one for one in reasons if one.why in _DROPPED]
    # "Streamed refusals" need no mention beside "refusals".
    if parts := [one for one in dropped if not one.streamed or replace(one, streamed=False) not in dropped]:
        yield f"{listed(list(map(dropped_part, parts)), most=6)}, which the gateway drops"
    for reason, count in reasons.items():
        if reason.why not in (Why.ROUTE_MISSING, Why.NOTHING_TO_MIX_UP, *_DROPPED):
            yield f"{cases(count)} where {in_words(reason)}"
    if untried := [words for name, words in _OPT_IN.items() if name not in plan.suites]:
        yield listed(untried)
    if any(coverage.exit is ExitName.HOST for coverage in run.exits):
        yield "any client in the gateway that ignores the proxy, which is out of sight"
    yield _BLIND_SPOTS


def notes(plan: Plan, tally: Tally, rows: list[Row], causes: list[Cause]) -> Iterator[str]:
    plurals = {kind.name: kind.plural for kind in plan.kinds}
    failing = [result for result in tally.results.values() if result.failed]
    elsewhere = any(result.elsewhere for result in tally.results.values())
    if (
        failing
        and not elsewhere
        and all(result.axes["suite"] == "reply" and not result.fails(Aspect.REQUEST) for result in failing)
    ):
        yield (
            "Only reply cases failed. If this gateway promises no redaction of what the model says, "
            "skip them with --skip 'reply/*', or run `leaktap selfcheck`."
        )
    yield from reserved_notes(plan, tally, rows)
    restoring = [row.counts for row in rows if row.aspect is Aspect.DELIVERY]
    unrestored = any(cause.code == "unrestored" and not cause.scope for cause in causes)
    if (unrestored or _never_restores(restoring)) and plan.duty == "restore":
        yield "If this gateway masks one way by design, pass --duty anonymize."
    blocks = (one.coded for one in tally.results.values() if one.coded and one.state is State.BLOCKED)
    if unseen := sum(reason.why is Why.REFUSED and 200 <= (reason.status or 0) < 300 for reason in blocks):
        yield (
            f"In {cases(unseen)} the gateway answered with success but sent the capture nothing. "
            "They count as blocked; make sure that it does not send such requests to another provider."
        )
    if any(failed.manner == Fault.CRASH for result in failing for failed in result.failed):
        yield "If that server error is how this gateway refuses a request, name it with --block-status."
    if tally.hang_ups:
        yield hang_ups(tally.hang_ups)
    if tally.kept_last_four:
        kinds = [plural for name, plural in plurals.items() if name in tally.kept_last_four]
        yield f"The gateway keeps the last four digits of {listed(kinds)}, which is not counted as a leak."
    if short := tally.short_runs.total():
        yield f"Not counted: {short} partial match{'es' * (short > 1)} too short to tell from chance."
    if tally.never_overlapped:
        yield f"In {tally.never_overlapped} isolation groups the gateway did not let the callers overlap."


def _never_restores(restoring: list[Counts]) -> bool:
    return any(counts.broken for counts in restoring) and not any(counts.contained for counts in restoring)
