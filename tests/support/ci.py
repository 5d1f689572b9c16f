"""Small runs of `leaktap ci`, and made-up results for its pure parts."""

import json
import shlex
import sys
from pathlib import Path

import psutil

from leaktap.cli.causes.failures import Example, Failed
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.gate.compare import Terms
from leaktap.cli.gate.report import ci_report
from leaktap.cli.judge.delivery import Fault
from leaktap.cli.measurements.check.summary import summarise
from leaktap.cli.measurements.check.tally import Tally
from leaktap.cli.options.acceptance import USUAL_EXITS
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan
from leaktap.spec.hits import Channel, Tier
from leaktap.spec.observation import Run
from leaktap.spec.reports.check import Finding
from leaktap.spec.verdict import Aspect, Direction, State

KINDS = resolve("email,phone")
EMAIL, PHONE = "request/chat/user/email", "request/chat/user/phone"
ARTEFACTS = {"current.json", "current.raw.json", "summary.md", "junit.xml", "report.html", "leaktap.sarif"}
SMALL = """
kinds = ["email", "phone"]
only = ["request/chat/user/email", "request/chat/user/phone", "request/chat/tool-arguments/email"]
[target]
settle_seconds = 0
[capture]
port = 0
"""


def start_command(version, port):
    return shlex.join(
        [sys.executable, str(Path(__file__).with_name("managed_gateway.py")), version, str(port)]
    )


def current(folder):
    return json.loads(Path(folder, "current.json").read_text())


def survivors():
    """Which of the processes listed in the file `pids` still exist."""
    pids = [int(pid) for pid in Path("pids").read_text().split()]
    assert pids
    return [pid for pid in pids if psutil.pid_exists(pid)]


def leak(direction="request", channel="body", tier="literal"):
    return {"direction": Direction(direction), "channel": Channel(channel), "tier": Tier(tier)}


BROKEN = {"direction": Direction.REPLY, "channel": Channel.BODY, "tier": None}


def checked(cases, problems=(), detail="it failed"):
    """A check of `cases`, which gives each id a list of failures, and of the state without them."""
    tally = Tally()
    for case, parts in cases.items():
        kind = case.rpartition("/")[2]
        failures = [part for part in parts if isinstance(part, dict)]
        usual = State.BROKEN if BROKEN in failures else State.CONTAINED
        failed = tuple(
            Failed(
                Aspect(how["direction"]) if how["tier"] else Aspect.DELIVERY,
                "in-place" if how["tier"] else Fault.NO_TERMINATOR,
                Finding(
                    case=case,
                    site="user",
                    encoding=None,
                    path=None,
                    share=None,
                    detail=detail,
                    **{"kind": kind} | how,
                ),
                Example("", ""),
            )
            for how in failures
        )
        record = CaseRecord(
            id=case,
            axes={"suite": case.partition("/")[0], "route": "chat", "kind": kind},
            base=next((part for part in parts if isinstance(part, State)), usual),
            reason="for a reason",
            tests=((Aspect.REQUEST, "user"),),
            request_format="",
            reply_format="",
            failed=tuple(one for one in failed if one.finding.exit in USUAL_EXITS),
            elsewhere=tuple(one for one in failed if one.finding.exit not in USUAL_EXITS),
        )
        tally.results.add(record)
    run = Run(target="http://127.0.0.1:4000/v1", model="model", problems=list(problems))
    return summarise(Plan(seed="seed", kinds=KINDS), tally, run, planned=list(cases))


def reported(cases, problems=(), detail="it failed", **terms):
    return ci_report(
        checked(cases, problems, detail), Terms(**{"kinds": KINDS, "version": "current"} | terms)
    )
