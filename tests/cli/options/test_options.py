"""Each declared option reaches the flag, the variable, the file, the keyword and the rerun line."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from tools import reference

import leaktap
from leaktap.checking import options_from
from leaktap.cli.commands.declared import command_with
from leaktap.cli.options.groups import CheckOptions, CiOptions
from leaktap.cli.options.option import declared
from leaktap.cli.options.outputs import digests
from leaktap.cli.options.rerun import rerun_command
from leaktap.cli.options.settings import gateway_settings
from leaktap.cli.options.values import SWITCH, Choice, File, Number

OF_CHECK = {option.name: option for option in declared(CheckOptions)}
EVERY = {option.name: option for option in declared(CiOptions)}
GATEWAY = {"target_base_url": "http://127.0.0.1:4000/v1"}

BY_METAVAR = {
    "URL": "http://127.0.0.1:9/v1",
    "COMMAND": "true",
    "HOST": "localhost",
    "NAME=VALUE": "x-team=qa",
    "NAME[=URL]": "gemini",
    "MODULE:FUNCTION": "support.guardrails:sound",
}
BY_NAME = {"kinds": "ssn", "suite": "request", "locale": "pt", "config": "other.toml"}
NEEDS = {
    "watch_output": {"start_command": "true"},
    "trust_host": {"intercept": True},
    "detector_url": {"detector_port": 5102},
    "detector_port": {"detector_url": "http://127.0.0.1:9"},
    "capture_key": {"capture_cert": "sample"},
    "capture_public_url": {"capture_token": "a-token-that-is-long-enough"},
    "target_python": {"target_base_url": None},
}


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sample").touch()
    Path("other.toml").touch()


def sample(option):
    """A value that is not the option's default."""
    item = option.type.item
    if item is SWITCH:
        return True
    if isinstance(item, Number):
        return (item.least or 0) + 7 if item.most != 1 else 1
    if isinstance(item, Choice):
        return next(name for name in item.names if name != option.default)
    return BY_NAME.get(
        option.name, "sample" if isinstance(item, File) else BY_METAVAR.get(item.metavar, "sample")
    )


def typed(options_type, *words):
    """The options that a command gets for these words."""
    return command_with(options_type)(lambda options: options).main(words, standalone_mode=False)


@pytest.mark.parametrize("name", EVERY)
def test_an_option_reads_alike_from_every_source(name, monkeypatch):
    option, value = EVERY[name], sample(EVERY[name])
    flagged = typed(CiOptions, option.flag, *([] if value is True else [str(value)]))
    expected = getattr(flagged, option.attribute)
    assert expected != option.default and option.attribute in flagged.given

    if name in OF_CHECK and option.keyword:
        assert name in leaktap.CheckOptions.__annotations__
        assert getattr(options_from({name: value}), option.attribute) == expected
    if option.variable:
        monkeypatch.setenv(option.variable, value)
        assert getattr(typed(CiOptions), option.attribute) == expected
        monkeypatch.delenv(option.variable)
    if option.key:
        table = f"[{option.section.table}]\n" if option.section.table else ""
        Path("leaktap.toml").write_text(f"{table}{option.key} = {json.dumps(value)}")
        assert getattr(typed(CiOptions), option.attribute) == expected


@pytest.mark.parametrize("name", [name for name, option in OF_CHECK.items() if option.keyword])
def test_the_rerun_line_gives_an_option_back(name, monkeypatch):
    monkeypatch.setenv("CONFORMANCE_CAPTURE_TOKEN", "a-token-that-is-long-enough")
    option = OF_CHECK[name]
    options = options_from(GATEWAY | NEEDS.get(name, {}) | {name: sample(option)})
    words = rerun_command(options, gateway_settings(options))
    assert (option.flag in words) == option.rerun
    if option.rerun:
        assert getattr(typed(CheckOptions, *words[2:]), option.attribute) == getattr(
            options, option.attribute
        )


def test_what_the_file_and_the_rerun_line_leave_out():
    secrets = {"target_api_key", "other_api_key", "capture_token"}
    assert {name for name, option in EVERY.items() if not option.key} == secrets | {
        "config",
        "web",
        "web_port",
    }
    not_repeated = {name for name, option in OF_CHECK.items() if not option.rerun}
    reports = {name for name, option in OF_CHECK.items() if option.section.heading.startswith("Reports")}
    labels = {"target_name", "target_version"}
    chosen_by_the_case = {"seed", "only", "iterations", "quick", "thorough"}
    assert not_repeated - reports == secrets | chosen_by_the_case | labels | {
        "target_header",
        "web",
        "web_port",
    }


def test_the_rerun_line_repeats_what_check_would_not_read_from_the_file():
    Path("leaktap.toml").write_text("duty = 'anonymize'\n[target]\nrate = 5\n[ci]\nstart_command = 'true'")
    options = replace(typed(CiOptions, "--duty", "restore"), **GATEWAY)
    line = " ".join(rerun_command(options, gateway_settings(options)))
    assert "--duty restore" in line and "--start-command true" in line and "--rate" not in line


def test_the_typed_keywords_are_current():
    assert reference.KEYWORDS_PATH.read_text() == reference.keywords(), "run `make generated`"


def test_the_files_that_a_start_command_names_are_hashed_but_no_password_is():
    Path("app").mkdir()
    for name, text in {"app/main.py": "api = 1", "my config.yaml": "a: 1", "pw": "hunter\n"}.items():
        Path(name).write_text(text)
    options = options_from({"start_command": "uvicorn app.main:api --config='my config.yaml' --from pw"})
    assert set(digests(options)) == {"app/main.py", "my config.yaml"}
