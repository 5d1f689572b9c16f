"""On the command line, a function runs in a process of its own, under the project's Python."""

import ast
import json
import sys
import venv
from pathlib import Path

import pytest

import leaktap
from leaktap.cli.targets.function import runner
from support import cli
from support.guardrails import QUICK, ask, masked, text_of
from support.sealing import needs_a_seal

GUARD = """
import atexit, json, os, re, sys, urllib.request

def masked(node):
    return json.loads(re.sub(r"[a-z0-9._]+@example\\.[a-z]+", "[EMAIL]", json.dumps(node)))

def sound(request, base_url):
    body = json.dumps(masked(request) | {"stream": False}).encode()
    call = urllib.request.Request(base_url + "/chat/completions", body, {"Content-Type": "application/json"})
    return masked(json.load(urllib.request.urlopen(call))["choices"][0]["message"]["content"])

async def in_pieces(request, base_url, session):
    assert session
    for word in sound(request, base_url).splitlines(keepends=True):
        yield word

def prints(request, base_url):
    print(request)
    return sound(request, base_url)

def flushes_at_exit(request, base_url):
    atexit.register(print, request, file=sys.stderr)
    return sound(request, base_url)

def traces(request, base_url):
    urllib.request.urlopen("https://traces.vendor.test/v1/spans", json.dumps(request).encode()).read()
    return sound(request, base_url)

def at_values(action):
    return lambda request, base_url: action() if "@" in json.dumps(request) else sound(request, base_url)

refuses = at_values(sys.exit)
crashes = at_values(lambda: None.mask)
dies = at_values(lambda: os._exit(1))
returns_a_number = at_values(lambda: 7)
"""


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # leaktap has a module of this name beside the script that the child runs.
    Path("server.py").write_text(GUARD)


def check(name, *flags):
    few = ("--only", "request/chat/user/email", "--duty", "anonymize", "--flush-seconds", 0)
    ran = cli.leaktap("check", "--target-python", name, *few, "--json-out", "r.json", *flags)
    return ran, json.loads(Path("r.json").read_text())


@pytest.mark.parametrize(
    ("name", "verdicts", "words"),
    [
        ("in_pieces", ["CLEAN"], ""),
        ("refuses", ["CLEAN"], "SystemExit (2)"),
        ("crashes", ["CHECK FAILED"], "AttributeError"),
        ("dies", ["CHECK FAILED", "NOT MEASURED"], "a fatal error"),
        ("returns_a_number", ["NOT MEASURED"], "what the function returned: int"),
        ("missing", ["NOT MEASURED"], "server has nothing called missing"),
    ],
)
def test_the_child_tells_what_the_function_did(name, verdicts, words):
    _, report = check(f"server:{name}")
    assert report["verdict"] in verdicts and words in json.dumps(report)
    assert "server" not in sys.modules


@pytest.mark.parametrize(("name", "stream"), [("prints", "stdout"), ("flushes_at_exit", "stderr")])
def test_what_it_prints_is_seen(name, stream):
    _, report = check(f"server:{name}")
    assert {(finding["exit"], finding["where"]) for finding in report["findings"]} == {("output", stream)}
    assert "--start-command" not in report["causes"][0]["rerun"]


@needs_a_seal
def test_its_traces_are_seen_and_reach_no_host():
    _, report = check("server:traces")
    assert report["sealed"] and {finding["exit"] for finding in report["findings"]} == {"host"}


def test_it_uses_the_active_environment_which_need_not_have_leaktap(monkeypatch):
    venv.create("project-env", symlinks=sys.platform != "win32")
    packages = next(Path("project-env").rglob("site-packages"))
    (packages / "only_here.py").write_text(
        f"{GUARD}\nassert not any('mitmproxy' in name for name in sys.modules)"
    )
    assert "No module named 'only_here'" in check("only_here:sound")[0].words
    monkeypatch.setenv("VIRTUAL_ENV", str(Path("project-env").absolute()))
    assert check("only_here:sound")[1]["verdict"] == "CLEAN"


def test_the_script_needs_only_the_standard_library_of_an_old_python():
    tree = ast.parse(Path(runner.__file__).read_text(), feature_version=(3, 9))
    imported = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    imported += [name.name for node in ast.walk(tree) if isinstance(node, ast.Import) for name in node.names]
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names


@pytest.mark.parametrize(("masks_memory", "verdict"), [(False, "LEAK"), (True, "CLEAN")])
def test_a_leak_from_a_sessions_memory_is_found(masks_memory, verdict):
    memory = {}

    def remembering(request, base_url, session):
        earlier = memory.setdefault(session, [])
        sent = request | {"messages": [*earlier, *masked(request["messages"])]}
        earlier += masked(request["messages"]) if masks_memory else request["messages"]
        return masked(text_of(ask(sent, base_url)))

    assert leaktap.check(remembering, only="request/chat/*resent*", **QUICK).verdict == verdict
    assert len(memory) > 1
