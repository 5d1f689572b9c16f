"""`leaktap.toml`, as the commands read it."""

import json
import shlex
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest

from leaktap.cli.options.file import kinds_named, load
from leaktap.cli.options.groups import CiOptions
from leaktap.cli.options.keys import LISTS, TABLES
from leaktap.cli.options.reading import read_options
from leaktap.fixtures.gateways import SOUND
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.kinds.custom import custom_kind
from leaktap.spec.errors import LeaktapError
from support.ci import SMALL, current
from support.cli import gateway, leaktap

RUNBOOKS = Path(__file__).parents[3] / "runbooks"
EMPLOYEE = "[[custom_kinds]]\nname = 'employee_id'\npattern = 'EMP-\\d{6}'\n"


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, name="leaktap.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def listed(*flags):
    ran = leaktap("cases", *flags)
    assert ran.code == 0, ran.err
    return [line.split()[0] for line in ran.out.splitlines()]


def check(*flags, command="check"):
    ran = leaktap(command, "--target-base-url", "capture://self", "--json-out", "out.json", *flags)
    return ran, json.loads(Path("out.json").read_text())


def test_the_file_chooses_the_cases_and_flags_win():
    write(f"kinds = ['Email']\nsuites = 'isolation'\nskip = ['*/unstreamed/*']\n{EMPLOYEE}")
    assert {tuple(case.split("/")[:3:2]) for case in listed("--thorough")} == {
        ("isolation", "email"),
        ("isolation", "employee_id"),
    }
    chosen = listed("--kinds", "Employee-ID", "--suite", "request")
    assert chosen and all(case.startswith("request/") and "/employee_id" in case for case in chosen)


def test_selfcheck_leaves_out_the_reply_suite_of_the_file():
    write(f"suites = ['request', 'reply']\n{SMALL}")
    _, report = check(command="selfcheck")
    assert report["choices"]["suites"] == ["request"] and "reply redaction was not tested" in report["reason"]


def test_flags_and_variables_win_over_the_targets_settings(monkeypatch):
    target = (
        "[target]\nmodel = 'filed'\nbase_url = 'http://127.0.0.1:1/v1'\nheaders = {A = '1', B = '2', C = '3'}"
    )
    write("seed = 7\n" + SMALL.replace("[target]", target))
    monkeypatch.setenv("CONFORMANCE_TARGET_HEADERS", "b=variable")
    _, report = check("--target-header", "c: flag")
    assert report["seed"] == "7"
    shown = {"url": "capture://self", "model": "filed", "header_names": ["A", "b", "c"], "routes": {}}
    assert {key: report["target"][key] for key in shown} == shown


def test_paths_are_relative_to_the_file():
    write("[ci]\nout = 'reports'", "gate/settings.toml")
    assert read_options(CiOptions, {"config": "gate/settings.toml"}).out == Path("gate/reports")


def test_a_custom_kind_is_found_and_its_rerun_line_works():
    write(EMPLOYEE + "[target]\nsettle_seconds = 0", "other.toml")
    with gateway(SOUND) as flags:
        ran, report = check(
            *flags, "--config", "other.toml", "--only", "request/chat/user/em*[dl]", "--suite", "request"
        )
        assert (ran.code, report["entities"]["EMPLOYEE_ID"], report["entities"]["EMAIL"]) == (
            1,
            "leak",
            "contained",
        )
        assert "EMP-" in ran.out and "EMP-" not in json.dumps(report)
        assert leaktap(*report["causes"][0]["rerun"].split()[1:]).code == 1


def test_a_rerun_line_repeats_the_flags_that_overrode_the_file():
    write(f"suites = 'stream'\nvalues = 'realistic'\n{SMALL}")
    flags = ("--suite", "request", "--kinds", "ssn", "--values", "reserved")
    _, report = check(*flags, "--only", "request/chat/user/ssn")
    assert all(" ".join(flags[at : at + 2]) in report["causes"][0]["rerun"] for at in (0, 2, 4))


def test_check_passes_accepted_leaks_and_says_so():
    write(f"{SMALL}[[accept]]\ncase = 'request/*'\nreason = 'A trial.'")
    ran, report = check()
    assert (ran.code, report["verdict"]) == (0, "LEAK")
    assert "A trial. (3 findings: case request/*)" in ran.words and "A trial." in report["notes"][-1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_the_file_reads_alike_however_it_was_saved(encoding, newline):
    text = "[Target]\nBase-URL = 'capture://self'\n"
    text += "[accept]\nkind = 'SSN'\nreason = 'Déjà vu'\nexpires = '2030-01-31'"
    Path("leaktap.toml").write_bytes(text.replace("\n", newline).encode(encoding))
    config = load(Path("leaktap.toml"))
    (accepted,) = config.acceptances
    assert config.values == {"target_base_url": "capture://self"}
    assert (accepted.scope, accepted.reason, accepted.expires) == ("kind ssn", "Déjà vu", date(2030, 1, 31))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("kind = ['email']", "no key 'kind' at the top of the file. Did you mean kinds?"),
        ("[target]\nmodle = 'a'", "no key 'modle' under [target]. Did you mean model?"),
        ("[target]\nurl = 'a'", "Did you mean base_url?"),
        ("[target]\nkinds = []", "Did you mean kinds at the top of the file?"),
        ("target-base-url = 'a'", "Did you mean base_url under [target]?"),
        ("[targte]", "Did you mean [target]?"),
        ("[[accepted]]", "Did you mean [[accept]]?"),
        ("[[accept]]\nexpiry = 2030-01-01", "Did you mean expires?"),
        ("[capture]\nzzz = 1", "The keys there are host, port,"),
        ("[target]\nmodel = 'a'\nModel = 'b'", "model is set twice"),
        ("[target]\napi_key = 'hunter'", "Use CONFORMANCE_TARGET_API_KEY"),
        ("[target.headers]\nAuthorization = 'hunter'", "looks like a credential"),
        ("[target.headers]\nx-other = 'Bearer hunter'", "looks like a credential"),
        ("[target]\nbase_url = 'http://127.0.0.1/v1?key=hunter'", "looks like a credential"),
        ("[target]\nbase_url = 'http://me:hunter@127.0.0.1/v1'", "holds a user name or password"),
        ("target = 'a'", "must be a table"),
        ("thorough = 'no'", "must be true or false"),
        ("iterations = true", "must be a whole number"),
        ("iterations = 0", "iterations at the top of the file must be a whole number from 1 to 1000"),
        ("duty = 'forget'", "must be one of restore, anonymize"),
        ("kinds = ['emial']", "Did you mean email?"),
        (f"kinds = ['employe_id']\n{EMPLOYEE}", "Did you mean employee_id?"),
        ("suites = []", "suites is empty"),
        ("duty = restore", "not valid TOML. Invalid value (at line 1"),
        ('[[custom_kinds]]\npattern = "\\d"', "in single quotes"),
        (EMPLOYEE.replace("6", "2"), "employee_id: The pattern's values are too few"),
        (EMPLOYEE + 'values = ["Falcon"]\n', "both values and a pattern"),
        (EMPLOYEE + 'checksum = "lun"\n', "no checksum called 'lun'"),
        (EMPLOYEE * 2, "That name is taken"),
        (EMPLOYEE.replace("employee_id", "emails"), "That name is taken"),
        (EMPLOYEE.replace("employee_id", "plain"), "That name is taken"),
        (EMPLOYEE.replace("employee_id", "a/b"), "letters, digits and underscores"),
        ("[[accept]]\nkind = 'email'", "number 1: It has no reason"),
        ("[[accept]]\nreason = 'All.'\nstate = 'leak'", "does not say what it accepts"),
        ("[[accept]]\nreason = 'a'\ncase = '*'\nstate = 'not measured'", "Choose from leak, broken"),
        ("[[accept]]\nreason = 'a'\ncase = '*'\nexpires = '01/02/2030'", "must be a date, such as"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * (1 << 20) + "\n", "is over 1 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_fix(text, words):
    write(text)
    ran = leaktap("cases")
    assert ran.code == 2 and "leaktap.toml" in ran.words and words in ran.words
    assert "hunter" not in ran.words


def test_a_file_that_was_asked_for_must_exist():
    assert "Cannot read gone.toml" in leaktap("cases", "--config", "gone.toml").words


def test_every_key_is_in_the_runbook():
    runbook = "".join((RUNBOOKS / name).read_text() for name in ("configuration.md", "commands.md"))
    keys = [pair for table in (TABLES | LISTS).values() for pair in table.items()]
    assert not [name for name, _ in keys if f"`{name}`" not in runbook]


def test_the_example_file_is_valid():
    config = load(RUNBOOKS / "examples/leaktap.toml")
    assert config.custom_kinds and config.acceptances


def test_a_custom_kind_replaces_an_opt_in_kind_of_its_name():
    own = custom_kind("passport", r"P\d{9}")
    kinds = kinds_named(["people,passport"], (own,))
    assert [kind for kind in kinds if kind.name == "passport"] == [own]


def test_all_kinds_are_the_custom_ones_too():
    write(EMPLOYEE)
    assert "request/chat/user/employee_id" in leaktap("cases", "--kinds", "all").out


def test_a_rerun_line_keeps_the_limits_and_is_not_skipped_by_the_file():
    write(f"skip = ['request/*']\n{SMALL}")
    _, report = check("--skip", "reply/*", "--timeout-seconds", 120, "--rate", 500)
    words = shlex.split(report["causes"][0]["rerun"])
    assert {"--timeout-seconds", "--rate"} <= set(words)
    assert leaktap(*words[1:]).code == 1


@pytest.mark.parametrize(("state", "code"), [("'leak'", 1), ("['leak', 'broken']", 0)])
def test_an_accepted_leak_does_not_excuse_its_cases_broken_reply(state, code):
    write(f"[[accept]]\nkind = 'email'\nreason = 'Known.'\nstate = {state}")
    policy = replace(CATALOGUE["drops-terminator"].policy, mask=lambda call, text: text)
    with gateway(policy) as flags:
        ran = leaktap("ci", *flags, "--only", "restore/chat/content/email", "--settle-seconds", 0)
    assert ran.code == code
    assert ("The reply is also wrong in 1 case" in ran.words) == bool(code)
    assert current("pii-check")["required_checks"]["response_fidelity"] is False


@pytest.mark.parametrize(
    ("text", "words"), [('duty =\xa0"restore"', "no-break space"), ("```toml\nquick = true\n```", "fence")]
)
def test_what_came_along_from_a_web_page_is_named(text, words, tmp_path):
    (tmp_path / "pasted.toml").write_text(text, "utf-8")
    with pytest.raises(LeaktapError, match=words):
        load(tmp_path / "pasted.toml")
