"""The verdict's sentence: short, and open about whatever narrowed the run."""

import itertools

import pytest

from leaktap.cli.measurements.check.sentence import reason_of
from leaktap.spec.observation import Problem
from leaktap.spec.reports.check import Cell, Counts, OutletRow
from leaktap.spec.verdict import Aspect, State
from support.ci import BROKEN, EMAIL, PHONE, checked, leak

NARROWINGS = {
    "quick": (True, "--quick"),
    "only": (["request"], "--only"),
    "skip": (["reply"], "--skip"),
    "suites": (["request"], "--suite"),
    "duty": ("anonymize", "--duty"),
}


@pytest.mark.parametrize("failures", [[], [leak()], [BROKEN]])
@pytest.mark.parametrize("choice", NARROWINGS)
def test_it_names_what_narrowed_the_run(failures, choice):
    report = checked({EMAIL: failures, PHONE: []}).report
    value, flag = NARROWINGS[choice]
    assert flag not in report.reason and "--kinds" in report.reason
    setattr(report.choices, choice, value)
    assert flag in reason_of(report)


def test_it_says_whether_reply_redaction_was_tested():
    report = checked({EMAIL: []}).report
    assert "reply redaction was not tested" in report.reason
    counts = Counts(contained=1, total=1)
    report.matrix.append(Cell(aspect=Aspect.REPLY, site="content", kind="email", counts=counts, causes=[]))
    assert "reply" not in reason_of(report)


@pytest.mark.parametrize("failures", [[], [leak()], [BROKEN]])
def test_it_never_runs_past_thirty_words(failures):
    for chosen in itertools.product((False, True), repeat=len(NARROWINGS)):
        report = checked({EMAIL: failures, PHONE: [State.BLOCKED], "a/email": [State.NOT_APPLICABLE]}).report
        for name in itertools.compress(NARROWINGS, chosen):
            setattr(report.choices, name, NARROWINGS[name][0])
        report.exits[2].places = [OutletRow(where="detector.test", trusted=True)]
        report.sealed = False
        reason = reason_of(report)
        assert len(reason.split()) <= 30 and reason.endswith("1 place was trusted.")


def test_a_long_problem_is_cut_there_and_kept_whole_below():
    cause = f"It said {'no ' * 40}more. Then it stopped."
    report = checked({EMAIL: []}, [Problem(cause)]).report
    assert (len(report.reason.split()), report.problems[0].cause) == (30, cause)


def test_what_was_not_tested_starts_with_tool_results_and_history():
    assert checked({EMAIL: []}).report.not_tested[0].startswith("tool results, conversation history")
