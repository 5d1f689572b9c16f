"""`leaktap.check`: its keywords, its report, and its manners inside another program."""

import asyncio
import contextvars
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import leaktap
from leaktap.checking import options_from
from leaktap.fixtures.gateways import LEAKY
from support import cli
from support.guardrails import ONE_CASE, QUICK, ask, last_turn_only, sound, sound_async

TWO_CASES = {**QUICK, "only": ["request/chat/user/email", "request/chat/system/email"]}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))


def configure(text):
    Path("leaktap.toml").write_text(text)


def test_every_offered_name_exists_and_is_documented():
    page = (Path(__file__).parents[3] / "runbooks" / "python.md").read_text()
    assert all(getattr(leaktap, name) for name in leaktap.__all__)
    assert not [name for name in leaktap.__all__ if f"`{name}" not in page and f"leaktap.{name}" not in page]
    assert not hasattr(leaktap, "chekc")


def test_importing_the_package_and_the_plugin_loads_nothing_else():
    code = "import sys, pytest; old = {*sys.modules}; import leaktap.pytest_plugin"
    code += "; print(*{*sys.modules} - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names} == {
        *("leaktap", "leaktap.pytest_plugin")
    }


def test_it_gives_what_the_command_gives(capfd):
    case = "request/chat/tool-description/email"
    with cli.gateway(LEAKY) as flags:
        ran = cli.leaktap("check", *flags, "--only", case, "--seed", 7, "--json-out", "command.json")
        _, url, _, port = flags
        report = leaktap.check(
            target_base_url=url, capture_port=int(port), only=case, seed=7, json_out="api.json"
        )
    assert capfd.readouterr() == ("", "")
    written, commanded = (json.loads(Path(name).read_text()) for name in ("api.json", "command.json"))
    assert report.to_dict() == written
    for key in ("verdict", "causes", "findings", "cases", "choices", "target"):
        assert written[key] == commanded[key]
    assert report.exit_code == ran.code
    printed = [re.sub(r"(?m)^Run .*", "", text) for text in (str(report), ran.out)]
    assert printed[0].split() == printed[1].split()


def test_keywords_win_over_the_file_and_none_leaves_it_alone():
    configure('thorough = true\nskip = ["reply"]\nseed = "filed"\n[target]\nheaders = {a = "1", b = "2"}\n')
    options = options_from({"thorough": False, "skip": [], "seed": None, "target_header": {"b": "3"}})
    assert (options.thorough, options.skip, options.seed) == (False, (), "filed")
    assert dict(options.target_header) == {"a": "1", "b": "3"}


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"kind": "email"}, TypeError, "Did you mean 'kinds'"),
        ({"thorough": "no"}, TypeError, "true or false"),
        ({"seed": ["a"]}, TypeError, "seed must be some text"),
        ({"concurrency": 0}, leaktap.LeaktapError, "concurrency must be a whole number from 1"),
        ({"duty": "forget"}, leaktap.LeaktapError, "duty must be one of"),
        ({"kinds": ["emial"]}, leaktap.LeaktapError, "Did you mean email"),
        ({"only": "nothing"}, leaktap.LeaktapError, "matches no case"),
        ({"json_out": "no/such.json"}, leaktap.LeaktapError, "its folder does not exist"),
        ({"json_out": "r", "html": "r"}, leaktap.LeaktapError, "also writes"),
        ({"start_command": "true"}, leaktap.LeaktapError, "for a gateway that is a server"),
        ({"web": True}, leaktap.LeaktapError, "only for the command"),
        ({"target_base_url": "http://127.0.0.1:1/v1"}, leaktap.LeaktapError, "two targets"),
        ({"function": None}, leaktap.LeaktapError, "No gateway was named"),
        ({"function": "guard:chat"}, leaktap.LeaktapError, "not a function"),
        ({"function": lambda request: ""}, leaktap.LeaktapError, "does not take two arguments"),
    ],
)
def test_a_bad_keyword_raises(keywords, error, words):
    with pytest.raises(error, match=words):
        leaktap.check(**{"function": sound} | keywords)


def test_a_failure_names_its_causes_and_how_to_rerun_them():
    report = leaktap.check(last_turn_only, seed="s", only="request/chat/system", **QUICK)
    assert not report
    with pytest.raises(AssertionError) as failure:
        report.assert_clean()
    message = str(failure.value)
    assert message.startswith("LEAK: ")
    assert f"Fix: {report.causes[0].fix}" in message
    assert f"only='{report.causes[0].example}', seed='s'" in message
    assert report.causes[0].rerun.startswith(
        "leaktap check --target-python support.guardrails:last_turn_only"
    )
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_acceptances_pass_a_leak_but_not_its_verdict():
    configure('[target]\nbase_url = "http://127.0.0.1:1/v1"\n[[accept]]\nsite = "system"\nreason = "ours"\n')
    report = leaktap.check(last_turn_only, **TWO_CASES)
    report.assert_clean()
    assert (report.verdict, report.passed) == (leaktap.Verdict.LEAK, True)
    with pytest.raises(AssertionError, match="1 more is accepted"):
        leaktap.check(ask, **TWO_CASES).assert_clean()


def test_not_measured_never_passes():
    configure('[[accept]]\ncase = "*"\nreason = "anything"\n')
    report = leaktap.check(
        target_base_url=f"http://127.0.0.1:{cli.free_port()}/v1", capture_port=0, **ONE_CASE
    )
    with pytest.raises(AssertionError, match=r"NOT MEASURED.*unreachable(?s:.*)Fix: Start it"):
        report.assert_clean()


def test_it_leaves_signals_and_a_terminal_alone(monkeypatch, capfd):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True, raising=False)
    handlers = set()

    def watching(request, base_url):
        handlers.add((signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)))
        return sound(request, base_url)

    assert leaktap.check(watching, **ONE_CASE)
    assert handlers == {(signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM))}
    assert capfd.readouterr() == ("", "")


def test_ctrl_c_stops_the_check_and_then_reaches_the_caller():
    once, released = threading.Lock(), threading.Event()

    def interrupting(request, base_url):
        if once.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        released.wait()

    port, before = cli.free_port(), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            leaktap.check(interrupting, capture_port=port, timeout_seconds=1000)
    finally:
        released.set()
        signal.signal(signal.SIGINT, before)
    assert leaktap.check(sound, capture_port=port, **ONE_CASE)


async def test_cancelling_stops_a_check_that_runs_and_one_that_waits():
    called = asyncio.Event()

    async def stuck(request, base_url):
        called.set()
        await asyncio.Future()

    tasks = [asyncio.create_task(leaktap.check_async(stuck, timeout_seconds=1000)) for _ in range(2)]
    await called.wait()
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert all(task.cancelled() for task in tasks)
    assert await leaktap.check_async(sound, **ONE_CASE)


async def test_checks_may_overlap_from_tasks_and_threads():
    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(leaktap.check, function, **ONE_CASE) for function in (sound_async, ask)]
        tasks = [leaktap.check_async(function, **ONE_CASE) for function in (sound_async, ask)]
        reports = await asyncio.gather(*tasks, *map(asyncio.wrap_future, threads))
    assert [report.verdict for report in reports] == ["CLEAN", "LEAK"] * 2


async def test_an_async_function_runs_where_its_objects_expect():
    tenant, places = contextvars.ContextVar("tenant"), []
    tenant.set("ours")

    async def noting(request, base_url):
        places.append((asyncio.get_running_loop(), tenant.get()))
        return await sound_async(request, base_url)

    assert await leaktap.check_async(noting, **ONE_CASE)
    assert set(places) == {(asyncio.get_running_loop(), "ours")}
    places.clear()
    # The blocking form works inside a running loop too, and keeps to one loop of its own.
    assert leaktap.check(noting, **ONE_CASE)
    assert leaktap.check(noting, **ONE_CASE)
    [(loop, value)] = set(places)
    assert (loop is asyncio.get_running_loop(), value) == (False, "ours")


GUARD = "from support.guardrails import last_turn_only as chat\n"
FLAGS = ("--only", "request/chat/system/email", "--settle-seconds", 0)


def test_the_commands_take_a_function_by_module_file_or_key():
    Path("app").mkdir()
    Path("app/by_module.py").write_text(GUARD)
    Path("app/by_file.py").write_text(GUARD)
    ran = cli.leaktap("check", "--target-python", "app.by_module:chat", *FLAGS)
    assert ran.code == 1
    assert "$ leaktap check --target-python app.by_module:chat --" in ran.out
    assert cli.leaktap("selfcheck", "--target-python", "app/by_file.py:chat", *FLAGS).code == 1
    configure('[target]\npython = "app.by_module:chat"\n')
    assert cli.leaktap("ci", "--kinds", "email", *FLAGS).code == 1
    assert json.loads(Path("pii-check/current.raw.json").read_text())["target"]["url"] == "app.by_module:chat"


def test_init_writes_the_function_into_the_file():
    assert cli.leaktap("init", "--target-python", "support.guardrails:sound", *FLAGS[2:]).code == 0
    written = tomllib.loads(Path("leaktap.toml").read_text())
    assert written["target"] == {"python": "support.guardrails:sound", "settle_seconds": 0}
    assert "ssn" in written["kinds"] and written["duty"] == "anonymize"


def test_a_function_ignores_what_the_file_says_of_a_server_and_may_have_its_log_watched():
    configure('[target]\nstart_command = "false"\n[exits]\nintercept = true\n')

    def logging(request, base_url):
        with open("guard.log", "a") as log:
            print(request, file=log)
        return sound(request, base_url)

    report = leaktap.check(logging, watch="guard.log", **ONE_CASE)
    assert {finding.exit for finding in report.findings} == {"file"}


def test_a_cause_below_the_failing_severity_passes():
    report = leaktap.check(last_turn_only, fail_severity="critical", **TWO_CASES)
    assert (report.verdict, report.passed) == ("LEAK", True)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("guard", "is not MODULE:FUNCTION"),
        ("no_such_module:chat", "No module named 'no_such_module'"),
        ("missing.py:chat", "There is no file missing.py"),
        ("exiting:chat", "Importing exiting failed: SystemExit"),
        ("json:chat", "json has nothing called chat"),
        ("json:__name__", "is a str, not a function"),
        ("json.py:chat", "Another module is already called json"),
    ],
)
def test_a_function_that_cannot_be_loaded_is_explained(path, words):
    Path("exiting.py").write_text("raise SystemExit(1)")
    Path("json.py").write_text(GUARD)
    with pytest.raises(leaktap.LeaktapError, match=words):
        leaktap.check(target_python=path)
