"""No command writes over what it reads."""

from pathlib import Path

import click
import pytest

from leaktap.cli.commands.declared import Flag
from leaktap.cli.commands.main import COMMANDS, cli
from leaktap.cli.options.values import OUTPUT_FILE
from leaktap.fixtures.gateways import Policy
from support.cli import gateway, leaktap

SELF = ("--target-base-url", "capture://self", "--capture-port", "0")
SETTINGS = 'kinds = ["email"]\n'


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flag_pairs():
    """Each output of each command, with each of its other files."""
    for name in COMMANDS:
        params = cli.get_command(click.Context(cli), name).params
        files = [p for p in params if isinstance(p.type, click.Path) and p.type.file_okay]
        for output in (p for p in files if isinstance(p, Flag) and p.option.type is OUTPUT_FILE):
            for other in (p for p in files if p is not output and p.metavar != "DIR"):
                if (output.name, other.name) != ("json_out", "baseline_report"):
                    yield name, output.opts[0], other.opts[:1] if isinstance(other, click.Option) else []


def test_no_output_replaces_another_file_of_its_command():
    Path("mine").write_text(SETTINGS)
    Path("link").symlink_to("mine")
    pairs = list(flag_pairs())
    assert len(pairs) > 50
    for name, output, other in pairs:
        arguments = ["mine"] if name == "rescore" and other else []
        ran = leaktap(name, *arguments, output, "link", *other, "./mine")
        assert (ran.code, "would replace" in ran.err) == (2, True), (name, output, other, ran.err)
    assert Path("mine").read_text() == SETTINGS


@pytest.mark.parametrize("command", ["check", "recall"])
def test_the_settings_are_safe_though_no_flag_names_them(command):
    Path("leaktap.toml").write_text(SETTINGS)
    ran = leaktap(command, *SELF, "--json-out", "leaktap.toml")
    assert (ran.code, "would replace leaktap.toml" in ran.err) == (2, True)
    assert Path("leaktap.toml").read_text() == SETTINGS


@pytest.mark.parametrize("baseline", ["first/current.json", "first"])
def test_only_a_gate_that_passes_renews_its_baseline(baseline):
    few = ("--only", "request/chat/user/email", "--kinds", "email", "--settle-seconds", "0")
    again = ("--baseline-report", baseline, "--json-out", "first/current.json", "--fail-on", "new")
    with gateway(Policy()) as target:
        assert leaktap("ci", *target, *few, "--out", "first").code == 0
        assert leaktap("ci", *target, *few, *again, "--out", "a", "--target-version", "renewed").code == 0
    renewed = Path("first/current.json").read_text()
    assert '"renewed"' in renewed
    ran = leaktap("ci", *SELF, *few, *again, "--out", "b")
    assert (ran.code, "left as it was" in ran.words) == (1, True)
    assert Path("first/current.json").read_text() == renewed


def test_a_log_in_a_watched_folder_is_an_input_too():
    Path("gateway.log").write_text("started\n")
    ran = leaktap("check", *SELF, "--watch", ".", "--save-flows", "gateway.log")
    assert (ran.code, "which --watch reads" in ran.err) == (2, True)
    assert Path("gateway.log").read_text() == "started\n"


@pytest.mark.parametrize(
    "words",
    [
        ("check", "--target-python", "mine:chat"),
        ("check", "--start-command", "python mine.py --port 4000"),
        ("evaluate", "--scanner-command", "python 'mine.py'"),
    ],
)
def test_the_code_under_test_is_an_input_too(words):
    Path("mine.py").write_text("def chat(request, base_url): ...\n")
    ran = leaktap(*words, "--json-out", "mine.py")
    assert (ran.code, "would replace mine.py" in ran.err) == (2, True)


def test_a_script_of_the_users_own_is_not_taken_for_an_old_repro():
    Path("cause-1.py").write_text("# mine\n")
    ran = leaktap("check", *SELF, "--repro-dir", ".")
    assert (ran.code, "would replace cause-1.py" in ran.err) == (2, True)
