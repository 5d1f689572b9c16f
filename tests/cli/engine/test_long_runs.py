"""A run of several batches is scanned in a worker process, which must change nothing that it finds."""

import os
import signal
from functools import partial

import pytest

from leaktap.cli.engine import agenda, engine
from leaktap.cli.exits.worker import ScanWorker
from leaktap.cli.measurements.check.results import Results
from leaktap.cli.measurements.check.run import Check, run_check
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.policy import SOUND
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan


def check(policy, **choices):
    plan = Plan(
        seed="s",
        kinds=resolve(["email", "ssn"]),
        suites=("request", "isolation"),
        routes=("chat",),
        skip=("*/upstream-*", "*long*"),
        **choices,
    )
    settings = Settings(target=Target(SELF), capture_port=0, settle=0)
    return run_check(settings, plan, gateway=partial(serve, policy))


@pytest.fixture
def workers(monkeypatch):
    started = []

    def start():
        started.append(ScanWorker())
        return started[-1]

    monkeypatch.setattr(engine, "ScanWorker", start)
    return started


def test_short_batches_find_what_one_batch_finds(monkeypatch, workers):
    policy = CATALOGUE["skips-system-turns"].policy
    whole = check(policy).report
    assert whole.verdict == "LEAK"
    assert not workers
    monkeypatch.setattr(agenda, "BATCH_SIZE", 30)
    batched = check(policy).report
    assert batched.cases == whole.cases
    assert [cause.summary for cause in batched.causes] == [cause.summary for cause in whole.causes]
    assert sorted(map(repr, batched.findings)) == sorted(map(repr, whole.findings))
    (worker,) = workers
    assert worker._process.returncode is not None


def test_a_run_whose_worker_is_killed_is_not_clean(monkeypatch, workers):
    add = Check.add

    def add_then_kill(self, inspection):
        add(self, inspection)
        os.kill(workers[0]._process.pid, signal.SIGKILL)

    monkeypatch.setattr(agenda, "BATCH_SIZE", 10)
    monkeypatch.setattr(Check, "add", add_then_kill)
    report = check(SOUND).report
    assert report.verdict == "NOT MEASURED"
    assert report.reason == "The process that scans the traffic ended before the run did."


def test_only_an_iteration_that_fails_otherwise_keeps_its_traffic():
    checked = check(CATALOGUE["skips-system-turns"].policy, only=("request/chat/system",), iterations=20)
    emails = [name for name in checked.report.cases if name.startswith("request/chat/system/email/iter")]
    assert {checked.report.cases[name] for name in emails} == {"leak"}
    assert "request/chat/system/email" in checked.witnesses
    assert sum(name in checked.witnesses for name in emails) < len(emails) / 2


def test_the_slow_cases_of_later_batches_are_sent_together(monkeypatch):
    monkeypatch.setattr(agenda, "BATCH_SIZE", 3)
    batches, add = [], Check.add

    def note_and_add(self, inspection):
        batches.append(sum("paced" in seen.case.id for seen in inspection.batch.observations))
        add(self, inspection)

    monkeypatch.setattr(Check, "add", note_and_add)
    plan = Plan(seed="s", kinds=resolve("email"), only=("stream/chat/pace*",), iterations=6)
    report = run_check(Settings(target=Target(SELF), capture_port=0, settle=0), plan).report
    assert report.counts.contained == 6
    assert [count for count in batches if count] == [3, 3]


def test_compressed_repeats_give_the_same_report(monkeypatch):
    policy, choices = CATALOGUE["skips-system-turns"].policy, {"only": ("request/chat/s*",), "iterations": 8}
    monkeypatch.setattr(agenda, "BATCH_SIZE", 30)
    compressed = check(policy, **choices).report
    monkeypatch.setattr(Results, "compress_repeats", lambda self: None)
    whole = check(policy, **choices).report
    assert compressed.counts.leak > 30
    assert (compressed.cases, compressed.findings) == (whole.cases, whole.findings)
    assert compressed.causes == whole.causes


def test_later_batches_hold_few_long_cases(monkeypatch):
    monkeypatch.setattr(agenda, "BATCH_SIZE", 30)
    plan = Plan(seed="s", kinds=resolve("email"), only=("request/*/email/huge*",), iterations=34)
    first_round = next(agenda.Agenda(agenda.FollowUps(), traffic=None).rounds(plan.cases()))
    assert [len(batch) for batch in first_round.batches] == [30, 1, 1, 1, 1]
