"""A whole check with people's data, a user's list, and an application's own requests."""

import json
import shlex
from dataclasses import replace

import pytest

from leaktap.fixtures.gateways import SOUND
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.catalogue.people import KNOWS_PEOPLE
from leaktap.fixtures.gateways.detect import Span
from leaktap.fixtures.gateways.request import forward
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan
from leaktap.spec.masks import leftover
from leaktap.spec.values import Value
from support.cli import gateway, leaktap
from support.own_requests import CHAT, MESSAGES, har

SELF = ("--target-base-url", "capture://self", "--capture-port", 0)
NAME = Value("person_name", "Hannah Whitaker", "Wwwwww.Wwwwwwww")
DATE = Value("birth_date", "03/12/1984", "Wwwww.....")
POINTS = Plan(seed="", kinds=resolve("person_name")).points


def names_in(start, most=None):
    """The flags for some small cases. Naming each by its id spares planning all the others."""
    slow = ("long", "huge", "buried", "hundred", "dozen")
    ids = [p.id for p in POINTS if p.id.startswith(start) and "upstream" not in p.axes]
    ids = [name for name in ids if not any(word in name for word in slow)]
    return ["--kinds", "person_name", *(word for name in ids[:most] for word in ("--only", name))]


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check(*flags):
        ran = leaktap("check", "--seed", "own", "--settle-seconds", 0, "--json-out", "report.json", *flags)
        return ran, json.loads((tmp_path / "report.json").read_text("utf-8"))

    return check


def test_a_field_of_the_applications_own_leaks_only_with_its_requests(check, tmp_path):
    received = []

    async def noting(call, body):
        received.append(json.dumps(call.body))
        return await forward(call, body)

    (tmp_path / "app.har").write_text(json.dumps(har(CHAT)))
    few = ("--kinds", "email", "--only", "request/chat/user/email")
    with gateway(
        replace(SOUND, skips=lambda call, path: path == ("ticket", "note"), forward=noting)
    ) as flags:
        assert check(*flags, *few)[1]["verdict"] == "CLEAN"
        own = ("--only", "own", "--requests", "app.har", "--save-flows", "run.flows", "--html", "page.html")
        ran, report = check(*flags, *few, *own)
        assert (ran.code, report["counts"]["leak"], report["counts"]["contained"]) == (1, 1, 14)
        assert [(f["site"], f["path"]) for f in report["findings"]] == [("$.ticket.note", "ticket.note")]
        (cause,) = report["causes"]
        assert "$.ticket.note" in cause["summary"]
        assert leaktap(*shlex.split(cause["rerun"])[1:]).code == 1
    written = [(tmp_path / name).read_text("latin-1") for name in ("report.json", "run.flows")]
    assert not [text for text in (*received, *written, ran.words) if "secret" in text.lower()]
    (tmp_path / "app.har").unlink()
    assert leaktap("rescore", "run.flows", "--json-out", "again.json").code == 1
    assert json.loads((tmp_path / "again.json").read_text())["causes"] == report["causes"]


def test_shapes_that_the_gateway_never_takes_are_not_clean(check, tmp_path):
    (tmp_path / "app.jsonl").write_text(json.dumps(MESSAGES))
    (tmp_path / "leaktap.toml").write_text('requests = "app.jsonl"\nkinds = "email"')
    with gateway(replace(SOUND, routes=SOUND.routes[:1])) as flags:
        _, report = check(*flags, "--only", "own", "--only", "request/chat/user/email")
    assert report["verdict"] == "NOT MEASURED" and "your own requests" in report["reason"]


def test_a_file_with_no_model_request_is_refused(tmp_path):
    (tmp_path / "app.har").write_text(json.dumps(har({"a": 1}, "https://app.test/login")))
    ran = leaktap("check", *SELF, "--requests", tmp_path / "app.har")
    assert ran.code == 2 and "holds no model request" in ran.words


def test_names_in_every_script_leak_from_any_place_and_the_rerun_keeps_the_locale(check):
    only = [
        word for site in ("user", "header", "tool-arguments") for word in ("--only", f"request/chat/{site}")
    ]
    _, report = check(*SELF, "--kinds", "person_name", "--locale", "ru,zh,ar,pt", *only)
    assert set(report["cases"].values()) == {"leak"}
    assert "--locale ru,zh,ar,pt" in report["causes"][0]["rerun"]


@pytest.mark.parametrize(
    ("value", "place", "sure"),
    [
        (NAME, "<PERSON> Whitaker", True),
        (NAME, "Hannah [NAME_1]", True),
        (NAME, "H. Whitaker", True),
        (NAME, "H***** Whitaker", True),
        (NAME, "Peter Whitaker", False),
        (NAME, "Dr. Peter Whitaker DDS", False),
        (NAME, "Peter Whitakerson", None),
        (NAME, "<PERSON_1>", None),
        (Value("person_name", "徐国庆", "WWw"), "徐**", True),
        (DATE, "03/12/****", True),
        (DATE, "**/**/1984", None),
    ],
)
def test_a_part_is_sure_only_beside_a_mask(value, place, sure):
    kept = leftover(value, place)
    assert (kept and not kept.chance) == sure


@pytest.mark.parametrize(("count", "verdict"), [(1, "CLEAN"), (12, "LEAK")])
def test_a_surname_that_stand_ins_share_counts_when_it_recurs(check, count, verdict):
    policy = replace(KNOWS_PEOPLE, placeholder=lambda kind, name, n: f"Quentin {name.split()[1]}")
    with gateway(policy) as flags:
        _, report = check(*flags, *names_in("request/chat/user/", count))
    assert report["verdict"] == verdict
    assert {finding["tier"] for finding in report["findings"]} <= {"partial"}


def test_a_guessing_detector_gets_one_rate_beside_the_place_that_it_never_masks(check):
    policy = replace(CATALOGUE["guesses-names"].policy, skips=lambda call, path: path[0] == "metadata")
    with gateway(policy) as flags:
        ran, report = check(*flags, *names_in("request/chat/user/", 40), "--only", "request/chat/metadata/*")
    (rate,) = report["rates"]
    missed = [finding for finding in report["findings"] if finding["site"] == "user"]
    assert (
        rate["missed"] == len(missed) > 1 and rate["lower"] < rate["missed"] / rate["tried"] < rate["upper"]
    )
    assert sorted(cause["code"] for cause in report["causes"]) == ["missed-by-model", "unscanned-settings"]
    assert "95% interval" in ran.words


def test_a_lists_entries_are_never_repeated(check, tmp_path):
    entries = ["Walrus", "Blue Heron", "猎鹰计划"]
    (tmp_path / "leaktap.toml").write_text(
        f"[[custom_kinds]]\nname = 'code_name'\nvalues = {json.dumps(entries)}"
    )
    only = ("--only", "request/chat/user/code_name", "--only", "restore/chat/content/code_name/characters")
    outputs = ("--html", "page.html", "--save-flows", "run.flows", "--verbose")
    ran, report = check(*SELF, "--kinds", "code_name", *only, *outputs)
    assert set(report["cases"].values()) == {"leak"}
    again = leaktap("rescore", "run.flows", "--verbose")
    assert again.code == 1
    said = json.dumps(report, ensure_ascii=False) + ran.words + again.words
    assert not [entry for entry in entries if entry in said + (tmp_path / "page.html").read_text("utf-8")]

    def detect(text):
        return [Span(at, at + len(e), "code") for e in entries for at in [text.find(e)] if at >= 0]

    with gateway(replace(KNOWS_PEOPLE, detect=detect)) as flags:
        assert check(*flags, "--kinds", "code_name", *only)[1]["verdict"] == "CLEAN"


@pytest.mark.parametrize(("logged", "verdict"), [("masked", "CLEAN"), ("original", "LEAK")])
def test_made_up_names_in_a_log_are_no_leak_and_real_ones_are(check, tmp_path, logged, verdict):
    (log := tmp_path / "gateway.log").touch()

    async def logging(call, body):
        with log.open("a", encoding="utf-8") as file:
            print(json.dumps(body if logged == "masked" else call.body), file=file)
        return await forward(call, body)

    # With so few names, many stand-ins are names that other cases planted.
    many = (*names_in("request/chat/", 80), "--locale", "zh")
    with gateway(replace(CATALOGUE["realistic-people"].policy, forward=logging)) as flags:
        _, report = check(*flags, *many, "--watch", log, "--flush-seconds", 0)
    assert report["verdict"] == verdict
    assert {finding["exit"] for finding in report["findings"]} <= {"file"}


@pytest.mark.parametrize("site", ["user-field", "object-key", "name", "metadata"])
def test_a_surname_beside_a_mask_leaks_from_a_bare_field(check, site):
    policy = replace(KNOWS_PEOPLE, placeholder=lambda kind, name, n: f"<PERSON_{n}> {name.split()[1]}")
    with gateway(policy) as flags:
        _, report = check(*flags, "--kinds", "person_name", "--only", f"request/chat/{site}")
    assert set(report["cases"].values()) == {"leak"}
