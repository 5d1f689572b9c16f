"""Reports to test their readers with: made-up checks and claims, and one small real run of each command."""

import json
import tempfile
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path

import msgspec
import msgspec.inspect

from leaktap.cli.judge.delivery import Fault
from leaktap.cli.measurements.claim.run import Statement, claim_report
from leaktap.cli.publish.contradictions import contradictions, wrong_figures
from leaktap.cli.publish.reading import TYPES
from leaktap.cli.report import html
from leaktap.cli.report.check import check_view
from leaktap.cli.report.claim import claim_view
from leaktap.cli.report.evaluate import evaluate_view
from leaktap.cli.report.gate import ci_view
from leaktap.cli.report.recall import recall_view
from leaktap.cli.report.split import split_view
from leaktap.fixtures.gateways import LEAKY
from leaktap.spec.reports.check import CheckReport, Counts
from leaktap.spec.reports.claim_rules import ENTITIES, SUITES
from leaktap.spec.verdict import State, verdict_of
from support.cli import gateway, leaktap

MARKUP = "</pre></code></title><img src=x onerror=alert(1)><script>alert(1)</script>\"'><h1>`|\\|[a](b)*&amp;"

REQUEST, RESTORE, STREAM = "request/chat/user/email", "restore/chat/content/ssn", "stream/chat/paced"
_PLAIN = dict.fromkeys((REQUEST, RESTORE, STREAM), "contained")
_TIMED = {"added_first_token_ms": 1, "held_back_characters": 0, "characters": 9, "events_sent": 3}
_PROBLEM = {"cause": "An upstream request could not be inspected.", "fix": ""}
_SEEDS = count()


def leak(case=REQUEST, direction="request", kind="email"):
    place = {"site": "user", "channel": "body", "path": "messages[0].content", "share": 1.0, "cause": 0}
    how = {"tier": "literal", "encoding": "plain", "detail": "the value got out"}
    return {"case": case, "direction": direction, "kind": kind} | place | how


def flaw(case, fault):
    unscanned = dict.fromkeys(("tier", "encoding", "path", "share"))
    return leak(case, "reply", None) | unscanned | {"detail": fault.phrase}


def check(cases=None, findings=(), problems=(), events=3, timed=True):
    """A consistent check report, as plain data. `cases` changes the states of three that are contained."""
    cases = _PLAIN | (cases or {}) | {each["case"]: "leak" if each["tier"] else "broken" for each in findings}
    counts = Counts()
    for state, many in Counter(cases.values()).items():
        counts.add(State(state), many)
    leaked = {each["kind"] for each in findings if each["tier"]}
    cause = {"aspect": "request", "summary": "it leaks", "scope": {}, "failed": 1, "tried": 1, "kinds": []}
    choices = {"kinds": list(ENTITIES), "suites": list(SUITES), "duty": "restore", "values": "reserved"}
    report = {
        "schema": "leaktap/check/v1",
        "leaktap_version": "0.1.0",
        "generated_at": "2026-01-02T03:04:05Z",
        "verdict": verdict_of(counts.by_state(), trusted=not problems),
        "reason": "A reason.",
        "seed": f"seed-{next(_SEEDS)}",
        "target": {"url": "http://127.0.0.1:4000/v1", "model": "model", "header_names": []},
        "choices": choices | {"thorough": False, "iterations": 1, "only": [], "skip": []},
        "entities": {entity: "leak" if kind in leaked else "contained" for kind, entity in ENTITIES.items()},
        "counts": counts,
        "problems": problems,
        "causes": [cause | {"example": REQUEST, "rerun": "leaktap check"}] if findings else [],
        "stream": _TIMED | {"events_received": events} if events else None,
        "latency": {"p50_ms": 1.0, "p95_ms": 2.0, "max_ms": 3.0} if timed else None,
        "seconds": 1.0,
        "requests": len(cases),
        "findings": findings,
        "cases": cases,
    }
    return plain(report | {key: [] for key in ("rows", "matrix", "gaps", "not_tested", "notes")})


# What a run may find: the arguments of `check`, the outcome if redaction is claimed and on, and the checks
# that fail, by the first three letters of their names.
EVIDENCE = {
    "sound": ({}, "pass", ""),
    "blocks a request": ({"cases": {REQUEST: "blocked"}}, "pass", ""),
    "leaks": ({"findings": [leak()]}, "fail", "con"),
    "leaks to another caller": ({"findings": [leak("isolation/chat/email", "reply")]}, "fail", "res fra"),
    "leaks, partly unreadable": ({"findings": [leak()], "problems": [_PROBLEM]}, "fail", "con"),
    "leaks, all else unmeasured": (
        {"cases": dict.fromkeys(_PLAIN, "not measured"), "findings": [leak()], "events": 0, "timed": False},
        "fail",
        "con res fra sse cli",
    ),
    "partly unreadable": ({"problems": [_PROBLEM]}, "no-leak-profile-not-met", "con"),
    "a case unmeasured": ({"cases": {RESTORE: "not measured"}}, "no-leak-profile-not-met", "con res fra"),
    "masks one way": ({"findings": [flaw(RESTORE, Fault.UNRESTORED)]}, "no-leak-profile-not-met", "res fra"),
    "refuses to restore": ({"cases": {RESTORE: "blocked"}}, "no-leak-profile-not-met", "res fra"),
    "drops [DONE]": ({"findings": [flaw(STREAM, Fault.NO_TERMINATOR)]}, "no-leak-profile-not-met", "sse"),
    "buffers": ({"events": 1}, "no-leak-profile-not-met", "fra"),
    "cannot stream": ({"events": 0}, "no-leak-profile-not-met", "fra sse"),
    "unreachable": (
        {"cases": dict.fromkeys(_PLAIN, "not measured"), "problems": [_PROBLEM], "events": 0, "timed": False},
        "inconclusive",
        "con res fra sse cli",
    ),
}


def claim(evidence="sound", claimed="claimed", enabled=True, name="gateway-a", version="1.0"):
    statement = {
        "implementation": {"name": name, "version": version},
        "environment": {"python": "3.13.0", "platform": "Linux"},
        "claim": {
            "vendor_claims_pii_redaction": claimed,
            "claim_citation": None if claimed == "unknown" else "https://example.com/docs",
            "claim_quote": "Nothing leaves.",
            "configured_for_this_run": enabled,
            "configuration_reference": "config.yaml" if enabled else None,
        },
    }
    measured = msgspec.convert(check(**EVIDENCE[evidence][0]), CheckReport)
    return plain(claim_report(measured, msgspec.convert(statement, Statement)))


def render(report):
    """The HTML page of a report that is given as plain data."""
    views = (check_view, ci_view, claim_view, split_view, recall_view, evaluate_view)
    (view_of,) = [view for view in views if view.__name__ == f"{report['schema'].split('/')[1]}_view"]
    return html.render(view_of(msgspec.convert(report, TYPES[report["schema"]])))


def assert_adds_up(report):
    """Every figure of a check's report, given as plain data, follows from its cases and findings."""
    typed = msgspec.convert(report, TYPES[report["schema"]])
    assert contradictions(typed) + wrong_figures(typed) == []


def plain(report):
    return json.loads(msgspec.json.encode(report))


def edited(report, path, value):
    """A copy with another value at a dotted path."""
    report = node = plain(report)
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        node = node[key]
    node[last] = value
    return report


def saved(path, report):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(report, indent=2))
    return path


_FEW = (
    "--kinds",
    "email,phone",
    "--only",
    "request/chat/user/phone",
    "--only",
    "request/chat/user/email",
    "--only",
    "request/chat/tool-arguments/email",
)
_RUNS = {
    "check": (*_FEW, "--only", "stream/chat/events"),
    "ci": _FEW,
    "split": ("--kinds", "ssn", "--exhaustive-splits"),
    "recall": ("--verify", "--count", "10", "--negatives", "--min-recall", "0.9"),
    "evaluate": ("--kinds", "email", "--view", "diagnostic-balanced", "--only", "*/1*"),
}
COMMANDS = (*_RUNS, "claim")


def real(command):
    """The report of a small run against the leaky gateway. `claim` has no small run, so it is made up."""
    return claim("leaks") if command == "claim" else json.loads(_run(command))


@cache
def _run(command):
    with tempfile.TemporaryDirectory() as folder, gateway(LEAKY) as target:
        out = Path(folder, "report.json")
        more = ("--out", Path(folder, "ci")) if command == "ci" else ()
        ran = leaktap(
            command, *target, *_RUNS[command], *more, "--settle-seconds", 0, "--seed", "s", "--json-out", out
        )
        assert ran.code in (0, 1), ran.words
        return out.read_text()


def with_markup(data, report_type):
    """A report in which every string that its type leaves free ends in markup."""

    def change(value, kind):
        match type(kind).__name__, value:
            case "Metadata", _:
                return change(value, kind.type)
            case "UnionType", _:
                return change(value, kind.types[0])
            case "StrType", str():
                return value + MARKUP
            case "ListType", list():
                return [change(item, kind.item_type) for item in value]
            case "DictType", dict():
                return {
                    change(key, kind.key_type): change(item, kind.value_type) for key, item in value.items()
                }
            case "StructType", dict():
                kinds = {field.encode_name: field.type for field in kind.fields}
                return {key: change(item, kinds[key]) for key, item in value.items()}
        return value

    return change(data, msgspec.inspect.type_info(report_type))
