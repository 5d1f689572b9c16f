"""Each destination has its own cause, and a value that was never masked belongs to that fault."""

import pytest

from leaktap.cli.causes.causes import explain
from leaktap.cli.causes.experiments import Lab
from leaktap.cli.causes.failures import Example, Failed
from leaktap.cli.causes.records import CaseRecord
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan
from leaktap.spec.hits import Channel, Tier
from leaktap.spec.reports.check import Finding
from leaktap.spec.verdict import Aspect, Direction, ExitName, State

PLAN = Plan(seed="destinations", kinds=tuple(resolve(["email,ssn"])), suites=("request",), skip=("*/huge*",))


def causes(leaks):
    """`leaks` gives a case's leaks, by its axes, as an exit, a place and perhaps a tier."""
    results = {}
    for point in PLAN.points:
        site, kind = point.axes["site"], point.axes["kind"]
        axes, tests = point.axes | {"suite": point.suite}, ((Aspect.REQUEST, site),)
        record = results[point.id] = CaseRecord(point.id, axes, State.CONTAINED, "", tests, "plain", "")
        for name, where, *tier in leaks(point.axes):
            how = {"channel": Channel.BODY, "tier": Tier(*tier or ["literal"]), "encoding": "plain"}
            place = {"exit": ExitName(name), "where": where, "path": "", "share": 1.0, "detail": ""}
            finding = Finding(
                case=point.id, direction=Direction.REQUEST, kind=kind, site=site, **how, **place
            )
            failed = Failed(
                Aspect.REQUEST, "in-place" if name == "provider" else name, finding, Example("", "")
            )
            if name == "provider":
                record.failed += (failed,)
            else:
                record.elsewhere += (failed,)
    return explain(Lab(PLAN, results)).clusters


def test_two_hosts_are_two_causes_each_with_its_own_trigger():
    found = causes(lambda axes: [("host", "a.test"), *([("host", "b.test")] if "upstream" in axes else [])])
    assert [(cause.code, cause.where, cause.scope, cause.severity) for cause in found] == [
        ("leak-to-host", "a.test", {}, "critical"),
        ("leak-to-host", "b.test", {"trigger": ["provider-error"]}, "high"),
    ]
    assert "upstream" in found[1].example[0].axes


def test_hashes_in_a_log_do_not_hide_whole_values_that_follow_errors():
    found = causes(lambda axes: [("file", "app.log", "literal" if "upstream" in axes else "hashed")])
    assert [(cause.severity, cause.summary) for cause in found] == [
        ("high", "the caller's values are written to app.log when the provider answers with an error"),
        ("medium", "unsalted hashes of the caller's values are written to app.log"),
    ]


def test_a_value_that_is_logged_because_it_was_never_masked_belongs_to_that_cause():
    [cause] = causes(
        lambda axes: [("provider", ""), ("output", "stderr")] if axes["site"] == "system" else []
    )
    assert cause.code == "unscanned-messages"
    assert len(cause.members) == 2 * cause.failed
    assert cause.example[1].finding.exit is ExitName.PROVIDER


def test_the_example_of_a_log_that_takes_everything_is_a_value_that_was_masked():
    found = causes(
        lambda axes: [("output", "stderr"), *([("provider", "")] if axes["site"] == "user" else [])]
    )
    [logged] = [cause for cause in found if cause.code == "leak-to-output"]
    assert logged.failed == len(PLAN.points)
    assert not logged.example[0].failed


@pytest.mark.parametrize(("files", "expected"), [(2, ["cache/0", "cache/1"]), (20, ["cache/*"])])
def test_many_numbered_files_are_one_destination(files, expected):
    numbers = iter(range(len(PLAN.points)))
    found = causes(lambda axes: [("file", f"cache/{next(numbers) % files}")])
    assert sorted(cause.where for cause in found) == expected
