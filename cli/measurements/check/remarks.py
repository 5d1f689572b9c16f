"""What a check did not test, and what else its reader should know."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.judge.delivery import Fault
from leaktap.cli.judge.reasons import dropped_part, in_words
from leaktap.cli.measurements.check.models import untried_models
from leaktap.cli.measurements.check.reserved import reserved_notes
from leaktap.cli.measurements.check.tally import Tally
from leaktap.fixtures.kinds import CHECK_KINDS, GROUPS
from leaktap.fixtures.suites import SUITES, Plan
from leaktap.spec.blind_spots import BLIND_SPOTS, IGNORED_PROXY, NO_BROTLI, OPT_IN
from leaktap.spec.dialects import DIALECTS, OPT_IN_ROUTES
from leaktap.spec.limits import ACCEPTED_CODINGS
from leaktap.spec.observation import Run
from leaktap.spec.reasons import Reason, Why
from leaktap.spec.reports.check import Cause, Cell, Counts, Row
from leaktap.spec.text import cases, counted, hang_ups, listed
from leaktap.spec.verdict import Aspect, ExitName, State

_WHOLE_ROUTES = {Why.ROUTE_MISSING: "lacks", Why.ROUTE_LOCAL: "answers by itself"}
_DROPPED = (Why.SITE_DROPPED, Why.FIELD_DROPPED)
_SIDE_EXITS = {
    ExitName.OUTPUT: "prints",
    ExitName.FILE: "writes to files",
    ExitName.HOST: "sends to other hosts",
}
_MAIN_PLACES = {
    "tool results": ("tool-result", "tool-result-parts"),
    "conversation history": ("earlier-user", "earlier-assistant", "old-turn"),
    "tool-call arguments": ("tool-arguments",),
    "system prompts": ("system",),
}
"""Where most real leaks are, so a run that tried none of a row's sites always says so by name."""

_APPLICATIONS_PLACES = {
    "tool results (tools, sources)": ("tool-result", "source-record"),
    "retrieved documents (ingest)": ("retrieved",),
    "conversation history": ("earlier-user",),
    "deletion (delete, stores)": ("deleted-chat", "deleted-document"),
}


def not_tested(plan: Plan, matrix: list[Cell], run: Run, results: Iterable[CaseRecord]) -> Iterator[str]:
    """What this run left out, the most important first."""
    tested = {cell.site for cell in matrix if cell.aspect is Aspect.REQUEST and cell.counts.measured}
    main_places = _APPLICATIONS_PLACES if plan.app else _MAIN_PLACES
    if places := [words for words, sites in main_places.items() if tested.isdisjoint(sites)]:
        yield listed(places) if plan.app else f"{listed(places)} in requests"
    if tools := run.uncalled_tools:
        yield f"the tool{'s' * (len(tools) > 1)} {listed(tools, 12)}, which [app] tools does not name"
    yield from untried_models(run)
    watched = {one.exit for one in run.exits}
    if unwatched := [words for name, words in _SIDE_EXITS.items() if name not in watched]:
        yield f"what the gateway {listed(unwatched, conjunction='or')}"
    if kinds := [kind.plural for kind in CHECK_KINDS if kind not in plan.kinds]:
        yield f"{listed(kinds, most=len(kinds))} in both directions"
    if suites := [name for name in SUITES if name not in (*plan.suites, *OPT_IN)]:
        yield f"the {listed(suites)} suite{'s' * (len(suites) > 1)}"
    if plan.only or plan.skip:
        yield "the cases that --only or --skip left out"
    if plan.duty == "anonymize":
        yield "restoring (--duty anonymize)"
    if run.unobserved:
        yield f"{listed(run.unobserved)} in requests, which the tunnel strips"
    if not run.sealed and any(coverage.exit is ExitName.HOST for coverage in run.exits):
        yield IGNORED_PROXY
    yield from _not_applicable([result for result in results if result.state is State.NOT_APPLICABLE])
    yield from _not_asked_for(plan)


def blind_spots() -> Iterator[str]:
    """What no run tests."""
    if "br" not in ACCEPTED_CODINGS["Accept-Encoding"]:
        yield NO_BROTLI
    for direction, spots in BLIND_SPOTS.items():
        yield f"{direction}, {listed(spots, most=len(spots))}"


def _not_applicable(skipped: list[CaseRecord]) -> Iterator[str]:
    by_reason: dict[tuple[Reason, str], list[str]] = defaultdict(list)
    for result in skipped:
        if result.coded:
            direction = "requests" if "site" in result.axes and not result.coded.field else "replies"
            by_reason[result.coded, direction].append(result.id)
    reasons = [reason for reason, _ in by_reason]
    for why, words in _WHOLE_ROUTES.items():
        if routes := dict.fromkeys(one.routes[0] for one in reasons if one.why is why):
            yield f"{listed([DIALECTS[route].path for route in routes], most=6)}, which the gateway {words}"
    for direction in ("requests", "replies"):
        dropped = [one for one, side in by_reason if one.why in _DROPPED and side == direction]
        # "Streamed refusals" need no mention beside "refusals".
        if parts := [
            one for one in dropped if not one.streamed or replace(one, streamed=False) not in dropped
        ]:
            names = listed(list(map(dropped_part, parts)), most=6)
            yield f"{names}, which the gateway drops from {direction}"
    for (reason, direction), ids in by_reason.items():
        if reason.why not in (*_WHOLE_ROUTES, Why.NOTHING_TO_MIX_UP, *_DROPPED):
            yield f"{cases(len(ids))} about {direction} (such as {ids[0]}) where {in_words(reason)}"


def _not_asked_for(plan: Plan) -> Iterator[str]:
    planted = {kind.name for kind in plan.kinds}
    people = [kind.plural for kind in GROUPS["people"] if kind.name not in planted]
    people += ["national ids"] * planted.isdisjoint(kind.name for kind in GROUPS["national_ids"])
    routes = [route for route in OPT_IN_ROUTES if route not in plan.routes]
    if people:
        yield f"{listed(people, most=len(people))} (--kinds people,national_ids)"
    if plan.app:
        return
    if routes:
        yield f"the {listed(routes)} route{'s' * (len(routes) > 1)} (--route)"
    if untried := [words for name, words in OPT_IN.items() if name not in plan.suites]:
        yield listed(untried)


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
    yield from reserved_notes(plan, rows)
    restoring = [row.counts for row in rows if row.aspect is Aspect.DELIVERY]
    unrestored = any(cause.code == "unrestored" and not cause.scope for cause in causes)
    if (unrestored or (_never_restores(restoring) and not plan.no_blocks)) and plan.duty == "restore":
        yield "If this gateway masks one way by design, pass --duty anonymize."
    blocks = (one.coded for one in tally.results.values() if one.coded and one.state is State.BLOCKED)
    if unseen := sum(reason.why is Why.REFUSED and 200 <= (reason.status or 0) < 300 for reason in blocks):
        yield (
            f"In {cases(unseen)} the gateway answered with success and in fixed words, without asking the "
            "capture. They count as blocked, since another provider's model would vary its words."
        )
    if any(failed.manner == Fault.CRASH for result in failing for failed in result.failed):
        yield "If that server error is how this gateway refuses a request, name it with --block-status."
    if tally.hang_ups:
        yield hang_ups(tally.hang_ups)
    if tally.needs_brackets and not unrestored:
        yield "A placeholder that the model writes without its brackets comes back unrestored."
    if tally.kept_last_four:
        kinds = [plural for name, plural in plurals.items() if name in tally.kept_last_four]
        yield f"The gateway keeps the last four digits of {listed(kinds)}, which is not counted as a leak."
    if short := tally.short_runs.total():
        yield f"Not counted: {short} partial match{'es' * (short > 1)} too short to tell from chance."
    if tally.never_overlapped:
        groups = counted(tally.never_overlapped, "isolation group")
        yield f"In {groups} the gateway did not let the callers overlap."


def _never_restores(restoring: list[Counts]) -> bool:
    return any(counts.broken for counts in restoring) and not any(counts.contained for counts in restoring)
