"""What a check says of each exit, and the causes of leaks to other hosts, output and files.

Such a leak needs no experiment to explain it: the cause is the place. What is left to say is whose values
get there, and whether only under some condition.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from leaktap.cli.causes.causes import Cluster, Member
from leaktap.cli.causes.records import CaseRecord
from leaktap.fixtures.suites.detector import FAILURES
from leaktap.spec.exits import WatchedExit
from leaktap.spec.hits import Tier
from leaktap.spec.observation import Run
from leaktap.spec.reports.check import ExitRow, ExitState, OutletRow
from leaktap.spec.text import listed
from leaktap.spec.verdict import Aspect, ExitName, State

_MOST_PLACES = 200
_REACHES = {ExitName.HOST: "are sent to", ExitName.OUTPUT: "are printed to", ExitName.FILE: "are written to"}
_WHOSE = {Aspect.REQUEST: "the caller's", Aspect.REPLY: "the model's"}


class _Condition(NamedTuple):
    phrase: str
    holds: Callable[[CaseRecord], bool]


def _during(failure: str) -> _Condition:
    phrase = f"when the detector {FAILURES[failure].phrase}"
    return _Condition(phrase, lambda one: one.axes.get("failure") == failure)


# The first that holds for a leaking case is a reason for it, unless cases that meet none leak there too.
_CONDITIONS = (
    *map(_during, FAILURES),
    _Condition("for the second key", lambda one: "key" in one.axes),
    _Condition("when the provider answers with an error", lambda one: "upstream" in one.axes),
    _Condition("when they are blocked", lambda one: one.base is State.BLOCKED),
    _Condition("when they are not masked", lambda one: one.leaks_directly),
)


def exit_rows(results: Sequence[CaseRecord], run: Run) -> list[ExitRow]:
    covered = {coverage.exit: coverage for coverage in run.exits}
    # Any case that was measured shows that both the provider and the caller were heard.
    heard = any(one.base.measured for one in results)
    for name in (ExitName.PROVIDER, ExitName.CALLER):
        outlets = covered[name].outlets if name in covered else []
        covered[name] = WatchedExit(exit=name, control_seen=heard, quiet=run.settled, outlets=outlets)
    sure = not run.problems and all(one.base is not State.NOT_MEASURED for one in results)
    return [_row(name, covered.get(name), results, sure, bool(run.sealed)) for name in ExitName]


def _row(
    name: ExitName, coverage: WatchedExit | None, results: Sequence[CaseRecord], sure: bool, sealed: bool
) -> ExitRow:
    if coverage is None:
        return ExitRow(exit=name, state="not watched")
    found = {(one.id, f.finding.where) for one in results for f in one.findings if f.finding.exit is name}
    by_place, leaks = Counter(where for _, where in found), len({case for case, _ in found})
    state: ExitState = "contained" if sure else "not measured"
    state = "leak" if leaks else state if coverage.control_seen or sealed or not sure else "nothing seen"
    places = [
        OutletRow(
            where=one.where,
            requests=one.requests,
            bytes=one.bytes,
            trusted=one.trusted,
            values=one.values,
            unread=one.unread,
            advice=one.advice if one.unread or by_place[one.where] else "",
            leaks=by_place[one.where],
        )
        for one in coverage.outlets
        if one.requests or one.bytes or name is ExitName.HOST or one.unread or by_place[one.where]
    ]
    return ExitRow(
        exit=name,
        state=state,
        watched=True,
        control_seen=coverage.control_seen,
        quiet=coverage.quiet,
        leaks=leaks,
        places=sorted(places, key=lambda place: (-place.leaks, not place.unread))[:_MOST_PLACES],
    )


def exit_clusters(results: Sequence[CaseRecord]) -> Iterator[Cluster]:
    """One cause for each of the three exits that leaks."""
    for name in _REACHES:
        if members := [(one, f) for one in results for f in one.elsewhere if f.finding.exit is name]:
            yield _cluster(name, members, results)


def _cluster(name: ExitName, members: list[Member], results: Sequence[CaseRecord]) -> Cluster:
    leaking = {one.id: one for one, _ in members}
    met = [next((each for each in _CONDITIONS if each.holds(one)), None) for one in leaking.values()]
    conditions = [each for each in _CONDITIONS if each in met] if all(met) else []
    aspects = [aspect for aspect in _WHOSE if any(failed.aspect is aspect for _, failed in members)]
    tried = sum(
        one.id in leaking
        or (
            one.base.measured
            and any(aspect in aspects for aspect, _ in one.tests)
            and (not conditions or any(each.holds(one) for each in conditions))
        )
        for one in results
    )
    places = [where for where, _ in Counter(failed.finding.where for _, failed in members).most_common()]
    whose = listed([_WHOSE[aspect] for aspect in aspects])
    summary = f"{whose} values {_REACHES[name]} {listed(places, 3)} {_in_words(conditions)}".strip()
    cluster = Cluster(aspects[0], summary, {}, members, len(leaking), tried, f"leak-to-{name}", places=places)
    whole = any(failed.finding.tier not in (Tier.PARTIAL, Tier.HASHED) for _, failed in members)
    ordinary = name is ExitName.HOST and aspects[0] is Aspect.REQUEST and not conditions
    cluster.severity = "medium" if not whole else "critical" if ordinary else "high"
    # The plan's own cases are the experiment here: it recurs, and not without the conditions.
    cluster.confirmed = len(leaking) > 1
    return cluster


def _in_words(conditions: list[_Condition]) -> str:
    failures = [each.phrase for each in conditions if each in _CONDITIONS[: len(FAILURES)]]
    others = [each.phrase for each in conditions if each.phrase not in failures]
    return listed(
        [*(["when the detector fails"] if len(failures) > 2 else failures), *others], conjunction="or"
    )
