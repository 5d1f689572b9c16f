"""From a check's records to the causes in its report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leaktap.cli.causes.clusters import Cluster, clusters_of
from leaktap.cli.causes.codes import TYPES, UNEXPLAINED
from leaktap.cli.causes.conditions import describe_findings
from leaktap.cli.causes.destinations import destination_clusters, key_clusters
from leaktap.cli.causes.diagnosis import diagnose
from leaktap.cli.causes.experiments import Lab, planned_id
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.causes.rules import KnownCases, tests
from leaktap.cli.options.rerun import rerun_line
from leaktap.fixtures.kinds import Kind
from leaktap.fixtures.suites import Plan
from leaktap.spec import wilson
from leaktap.spec.reports.check import SEVERITIES, Cause, MissRate
from leaktap.spec.verdict import Aspect


class Explanation(NamedTuple):
    """`results` are the cases that count: the planned ones, and the follow-ups that are findings."""

    clusters: list[Cluster]
    results: list[CaseRecord]
    rates: list[MissRate]


def explain(lab: Lab) -> Explanation:
    """Every finding gets exactly one cause. The most severe come first, and the widest among equals."""
    every = list(lab.results.values())
    found: list[Cluster] = []
    rates: list[MissRate] = []
    for aspect in Aspect:
        known = KnownCases(aspect, every)
        clusters = list(clusters_of(diagnose(known, lab), known, lab))
        for kind in lab.plan.kinds if aspect is not Aspect.DELIVERY else ():
            rates += _miss_rate(aspect, kind, every, clusters) if kind.guessed else ()
        found += clusters
    found += [*destination_clusters(every, found), *key_clusters(every)]
    found.sort(key=lambda one: (SEVERITIES.index(one.severity), one.code == UNEXPLAINED, -one.failed))
    for n, cluster in enumerate(found):
        for _, failed in cluster.members:
            failed.finding.cause = n
    failing = {record.id for cluster in found for record, _ in cluster.members}
    results = [one for one in every if one.id in failing or not one.is_follow_up]
    for record in results:
        describe_findings(record)
    return Explanation(found, results, rates)


def _miss_rate(
    aspect: Aspect, kind: Kind, records: Sequence[CaseRecord], clusters: Sequence[Cluster]
) -> Iterator[MissRate]:
    """How often a detector's model misses a kind where it is asked. That is also its cause's summary."""
    cause = next((one for one in clusters if _is_about_the_model(one, kind)), None)
    missed = {record.id for record, _ in cause.members} if cause else set()
    looked_at = [
        one
        for one in records
        if one.axes.get("kind") == kind.name and not one.is_follow_up and tests(one, aspect)
        if one.id in missed or not one.fails(aspect)
    ]
    # A case with a dozen values fails more often than one value, so it counts only as a last resort.
    single = [
        one for one in looked_at if (one.reply_format if aspect is Aspect.REPLY else one.request_format)
    ]
    if counted := single if any(one.id in missed for one in single) else looked_at:
        count, tried = sum(one.id in missed for one in counted), len(counted)
        lower, upper = wilson.lower(count, tried), wilson.upper(count, tried)
        if cause:
            where = "requests" if aspect is Aspect.REQUEST else "replies"
            cause.summary = (
                f"the detector misses about {max(count / tried, 0.01):.0%} of {kind.plural} in "
                f"{where} (95% interval {lower:.0%} to {upper:.0%})"
            )
        yield MissRate(aspect=aspect, kind=kind.name, missed=count, tried=tried, lower=lower, upper=upper)


def _is_about_the_model(cluster: Cluster, kind: Kind) -> bool:
    return cluster.code == "missed-by-model" and cluster.example[1].finding.kind == kind.name


def as_cause(cluster: Cluster, plan: Plan, command: Sequence[str]) -> Cause:
    """`command` reaches the same gateway again."""
    record, example = cluster.example
    kinds = {failed.finding.kind for _, failed in (*cluster.members, *cluster.follow_ups)}
    fault = TYPES[cluster.code]
    return Cause(
        aspect=cluster.aspect,
        summary=cluster.summary,
        scope=cluster.scope,
        failed=cluster.failed,
        tried=cluster.failed + cluster.passed,
        kinds=[kind.name for kind in plan.kinds if kind.name in kinds],
        example=record.id,
        rerun=rerun_line(command, plan, planned_id(record.id), record.axes.get("kind")),
        code=cluster.code,
        severity=cluster.severity,
        cwe=f"CWE-{fault.cwe}",
        fix=fault.fix,
        confirmed=cluster.confirmed,
        places=cluster.places,
        exit=example.finding.exit,
        where=cluster.where,
        follow_ups=len({record.id for record, _ in cluster.follow_ups}),
    )
