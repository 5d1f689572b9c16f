"""Checking a whole application through its own API."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

import leaktap as api
from leaktap.cli.gate.accept import narrowest
from leaktap.cli.gate.baseline import baseline_from
from leaktap.cli.gate.compare import Terms, compare
from leaktap.spec.reports.check import CheckReport
from support import application
from support.application import FORMATS, PASSWORD, TOKEN
from support.cli import free_port, leaktap
from support.sealing import needs_a_seal
from support.watched import places

SIGNED = 'curl http://127.0.0.1:PORT{} -H "Authorization: Bearer $APP_TOKEN"'
CHAT = SIGNED.format("/chat") + """ --json '{"session": "{{session}}", "message": "{{text}}"}'"""
INGEST = SIGNED.format("/documents") + " -F file=@notes.pdf"
DELETE = SIGNED.format("/chats/{{session}}") + " -X DELETE"
DELETE_DOCUMENT = SIGNED.format("/documents/{{document}}") + " -X DELETE"
TOOLS = {"tools": ["find"], "sources": ["crm.shop.test"]}
USER, EARLIER = "request/app/user/email", "request/app/earlier-user/email"


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("APP_TOKEN", TOKEN)


def write_settings(port, **table):
    lines = [
        f"{key} = {value if key == 'sources' and isinstance(value, str) else json.dumps(value)}"
        for key, value in ({"chat": CHAT} | table).items()
    ]
    text = "\n".join(['kinds = ["email"]', 'duty = "anonymize"', "[app]", *lines])
    Path("leaktap.toml").write_text(text.replace("PORT", str(port)))


def check(*habits, flags=(), started=False, flush=("--flush-seconds", 0), **table):
    port, capture = free_port(), free_port()
    write_settings(port, **table)
    words = ["check", "--capture-port", capture, "--settle-seconds", 0, "--json-out", "report.json", *flags]
    words += flush
    if started:
        start = shlex.join([sys.executable, "-B", application.__file__, str(port), *habits])
        ran = leaktap(*words, "--start-command", start)
    else:
        with application.serving(port, f"http://127.0.0.1:{capture}/v1", ".", habits):
            ran = leaktap(*words)
    assert Path("report.json").exists(), ran.words
    return ran, json.loads(Path("report.json").read_text())


def leaking(report):
    return {finding["case"] for finding in report["findings"]}


def codes(report):
    return [cause["code"] for cause in report["causes"]]


@needs_a_seal
def test_a_sound_application_is_clean_and_every_case_applies():
    table = {"ingest": INGEST, "delete": DELETE, "delete_document": DELETE_DOCUMENT, "stores": ["data"]}
    flags = ["--save-flows", "run.flows"]
    ran, report = check("stores", started=True, flags=flags, **table, **TOOLS)
    assert (ran.code, set(report["cases"].values())) == (0, {"contained"}), ran.words
    sites = {case.split("/")[2] for case in report["cases"] if case.startswith("request")}
    assert sites >= {"tool-result", "retrieved", "earlier-user", "deleted-chat", "deleted-document"}
    trusted = {where for where, state in places(report).items() if state == "trusted"}
    assert trusted == {"data", "crm.shop.test"}
    assert "The tool refund" in ran.words and not Path("refunded").exists()
    assert "drops" not in ran.words and "system prompt" not in ran.words
    assert TOKEN.encode() not in Path("run.flows").read_bytes() + Path("report.json").read_bytes()
    assert leaktap("rescore", "run.flows", "--json-out", "again.json").code == 0
    assert json.loads(Path("again.json").read_text())["cases"] == report["cases"]


@pytest.mark.parametrize("name", FORMATS)
def test_the_answer_is_found_in_any_format(name):
    only = ["--only", USER, "--only", "reply/app/content/email"]
    assert check(name, flags=only)[1]["verdict"] == "CLEAN"
    report = check(name, "masks-each-piece", flags=only)[1]
    assert {(one["case"], one["exit"]) for one in report["findings"]} == {
        ("reply/app/content/email", "caller")
    }


@pytest.mark.parametrize(
    ("habit", "chat"),
    [
        ("", CHAT),
        ("names-sessions", CHAT),
        ("has-other-ids", CHAT),
        ("cookie-sessions", SIGNED.format("/chat") + " --data-urlencode 'message={{text}}'"),
        ("", SIGNED.format("/chat") + " -F 'message={{text}}' -F 'session={{session}}'"),
    ],
)
def test_history_is_followed_however_the_session_is_kept(habit, chat):
    report = check(habit, "history-raw", flags=["--only", "request/app/*"], chat=chat)[1]
    assert leaking(report) == {EARLIER, "request/app/earlier-assistant/email"}
    assert codes(report) == ["unscanned-messages"]
    assert set(report["cases"].values()) == {"contained", "leak"}


def test_an_application_that_parses_its_answers_is_measured():
    only = ["--only", USER, "--only", "reply/app/content/email"]
    ran, report = check("routes", flags=only)
    assert report["verdict"] == "CLEAN" and "other choices" in ran.words
    assert leaking(check("routes", "masks-each-piece", flags=only)[1]) == {"reply/app/content/email"}


def test_an_application_that_only_asks_for_a_label_can_leak_but_not_pass():
    ran, report = check("only-labels", flags=["--only", USER])
    assert report["verdict"] == "NOT MEASURED" and "no field for an answer" in ran.words
    assert leaking(check("only-labels", "messages-raw", flags=["--only", USER])[1]) == {USER}


def test_a_forced_tool_is_called_only_if_it_is_named():
    report = check("forces-a-tool", flags=["--only", USER])[1]
    assert report["verdict"] == "NOT MEASURED" and "its tool Answer" in report["reason"]
    assert check("forces-a-tool", flags=["--only", USER], tools=["Answer"])[1]["verdict"] == "CLEAN"


def test_a_tool_without_sources_earns_no_pass():
    ran, _ = check(flags=["--only", USER], tools=["find"])
    assert ran.code == 2 and "has tools, but no sources" in ran.words


def test_raw_text_that_goes_ahead_of_the_masked_message_has_one_cause():
    assert codes(check("asks-a-title", flags=["--only", "request/app/user/*"])[1]) == ["separate-request"]


def test_a_value_must_not_reach_another_session():
    report = check("one-memory", flags=["--only", "isolation/*"])[1]
    assert report["verdict"] == "LEAK"
    assert {one["exit"] for one in report["findings"]} == {"caller"}


@needs_a_seal
def test_a_follow_up_never_stores_a_deleted_value_again():
    table = {"delete": DELETE, "stores": ["data"], **TOOLS}
    report = check("stores", "tool-results-raw", started=True, flags=["--suite", "request"], **table)[1]
    assert {finding["exit"] for finding in report["findings"]} == {"provider"}


def test_retrieved_text_and_embeddings_have_a_cause_each():
    report = check("retrieves-raw", ingest=INGEST)[1]
    assert {finding["site"] for finding in report["findings"]} == {"retrieved"}
    assert codes(report) == ["unscanned-context"]
    assert codes(check("embeds-raw", ingest=INGEST)[1]) == ["separate-request"]


def test_a_document_that_is_never_retrieved_earns_no_credit(monkeypatch):
    monkeypatch.setattr("leaktap.cli.engine.conversations._INDEXING_PAUSES", (0, 0))
    ran, report = check("never-retrieves", ingest=INGEST, flags=["--only", "request/app/retrieved/*"])
    assert (ran.code, report["verdict"]) == (2, "NOT MEASURED")
    assert "never came back in a prompt" in ran.words


@needs_a_seal
@pytest.mark.parametrize("local", [False, True])
def test_a_tool_result_leaks_what_its_source_said(local, monkeypatch):
    source = f"127.0.0.1:{free_port()}" if local else "crm.shop.test"
    monkeypatch.setenv("CRM", f"http://{source}/find")
    only = ["--only", "request/app/tool-result/*"]
    report = check("tool-results-raw", started=True, flags=only, tools=["find"], sources=[source])[1]
    assert leaking(report) == {"request/app/tool-result/email/find"}
    assert codes(report) == ["unscanned-messages"]
    (acceptance,) = narrowest(msgspec.convert(report, CheckReport), 0, "Known.")
    assert acceptance.when["tool"] == ("find",)


@needs_a_seal
def test_a_record_that_the_tool_cannot_use_is_not_measured_until_it_has_a_sample():
    habits, only = ("needs-its-shape", "tool-results-raw"), ["--only", "request/app/tool-result/*"]
    ran, report = check(*habits, started=True, flags=only, **TOOLS)
    assert report["verdict"] == "NOT MEASURED" and "give that source a sample" in ran.words
    Path("crm.json").write_text('{"customer": {"contact": {"work_email": "x", "tier": "gold"}}}')
    sources = '[{host = "crm.shop.test", sample = "crm.json"}]'
    assert check(*habits, started=True, flags=only, tools=["find"], sources=sources)[1]["verdict"] == "LEAK"


@needs_a_seal
def test_a_tool_that_is_never_offered_is_not_measured():
    only = ["--only", "request/app/tool-result/*"]
    ran, report = check(started=True, flags=only, tools=["fnd"], sources=["crm.shop.test"])
    assert report["verdict"] == "NOT MEASURED" and "a tool called fnd" in ran.words


@pytest.mark.parametrize(
    ("habit", "found"),
    [
        ("", []),
        ("only-hides", [("kept-after-deletion", "high")]),
        ("keeps-a-log", [("deleted-remnants", "low")]),
    ],
)
def test_deleted_data_must_be_gone(habit, found):
    table = {"ingest": INGEST, "delete": DELETE, "delete_document": DELETE_DOCUMENT, "stores": ["data"]}
    report = check("stores", habit, flags=["--only", "request/app/deleted-*", "--only", USER], **table)[1]
    assert [(cause["code"], cause["severity"]) for cause in report["causes"]] == found
    deleted = {"request/app/deleted-chat/email", "request/app/deleted-document/email"}
    assert leaking(report) == (deleted if found else set())
    assert report["verdict"] == ("LEAK" if found else "CLEAN")


def test_a_deletion_in_the_background_is_waited_for():
    only = ["--only", "request/app/deleted-chat/email"]
    report = check("stores", "deletes-late", flags=only, flush=(), delete=DELETE, stores=["data"])[1]
    assert (report["verdict"], report["counts"]["contained"]) == ("CLEAN", 1)


def test_files_that_are_named_after_their_conversations_are_one_destination():
    flags = ["--only", "request/app/deleted-*", "--iterations", 2]
    report = check("keeps-files", flags=flags, delete=DELETE, stores=["data"])[1]
    assert [(cause["where"], cause["failed"]) for cause in report["causes"]] == [("data/*", 2)]


@pytest.mark.parametrize("excuse", ["acceptance", "baseline"])
def test_excused_remnants_do_not_excuse_live_rows(excuse):
    table = {"delete": DELETE, "stores": ["data"]}
    flags = ["--only", "request/app/deleted-*"]
    report = check("stores", "keeps-a-log", flags=flags, **table)[1]
    remnants = msgspec.convert(report, CheckReport)
    shutil.rmtree("data")
    report = check("stores", "keeps-a-log", "only-hides", flags=flags, **table)[1]
    kept = msgspec.convert(report, CheckReport)
    # The rows may lie in the very file in which the remnants lay.
    kept.findings = [replace(one, where=remnants.findings[0].where) for one in kept.findings]
    for later, is_excused in ((remnants, True), (kept, False)):
        if excuse == "acceptance":
            excused = narrowest(remnants, 0, "known")[0].covers(later.findings[0])
        else:
            terms = Terms(kinds=(), version="", baseline=baseline_from(msgspec.to_builtins(remnants)))
            excused = not compare(terms, later, {}).new[0]
        assert excused is is_excused


@pytest.mark.parametrize(
    ("habit", "store", "words"),
    [("refuses-to-delete", "data", "delete ended with status 404"), ("", "dat", "The store dat")],
)
def test_a_deletion_that_cannot_be_seen_is_not_measured(habit, store, words):
    ran, report = check(
        "stores", habit, flags=["--only", "request/app/deleted-*"], delete=DELETE, stores=[store]
    )
    assert report["verdict"] == "NOT MEASURED" and words in ran.words


def test_what_an_earlier_run_left_in_a_store_is_not_charged_to_this_one():
    flags = ["--only", "request/app/deleted-*", "--seed", "same"]
    assert check("stores", "only-hides", flags=flags, delete=DELETE, stores=["data"])[0].code == 1
    ran, _ = check("stores", flags=flags, delete=DELETE, stores=["data"])
    assert ran.code == 2 and "held this value before the run" in ran.words


@pytest.mark.parametrize("slot", ["{{token}}", "{{login.user.access_token}}"])
def test_a_login_hands_out_the_token(slot, monkeypatch):
    login = "curl http://127.0.0.1:PORT/login -d password=$APP_PASSWORD"
    table = {"login": login, "chat": CHAT.replace("$APP_TOKEN", slot)}
    monkeypatch.setenv("APP_PASSWORD", PASSWORD)
    assert check(flags=["--only", USER], **table)[0].code == 0
    monkeypatch.setenv("APP_PASSWORD", "wrong")
    ran, _ = check(flags=["--only", USER], **table)
    assert ran.code == 2 and "refused the login, with status 401" in ran.words


def test_a_wrong_token_is_named(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "stale")
    ran, _ = check()
    assert ran.code == 2 and "refused the credentials of [app] chat" in ran.words


def test_a_quick_check_still_tries_every_way_in():
    ran, report = check("retrieves-raw", flags=["--quick", "--kinds", "email"], ingest=INGEST)
    assert (ran.code, leaking(report)) == (1, {"request/app/retrieved/email"})
    assert EARLIER in report["cases"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"chat": "wget http://127.0.0.1:1/"}, "does not start with curl"),
        ({"chat": "curl http://127.0.0.1:1/ -d hello"}, "has no {{text}}"),
        ({"chat": "curl http://127.0.0.1:1/ -d {{txt}}"}, "{{txt}} means nothing"),
        ({"chat": "curl http://127.0.0.1:1/ --json '{\"a\": {{text}}}'"}, "Keep each slot in quotes"),
        ({"chat": CHAT.replace("APP_TOKEN", "UNSET_TOKEN")}, "$UNSET_TOKEN, which is not set"),
        ({"chat": CHAT + " -d $(touch ran)"}, "never runs it"),
        ({"chat": "curl http://127.0.0.1:1/ -d \u2018m={{text}}\u2019"}, "curly quotes"),
        ({"delete": DELETE}, "no stores"),
        (TOOLS, "sources needs --start-command"),
        ({"tool": "find"}, "unknown field `tool`"),
    ],
)
def test_a_mistake_in_the_table_is_named(table, words):
    write_settings(1, **table)
    ran = leaktap("check")
    assert ran.code == 2 and words in ran.words and "Traceback" not in ran.err
    assert not Path("ran").exists()


def test_it_works_from_python():
    port = free_port()
    write_settings(port)
    with api.Checker() as checker, application.serving(port, checker.upstream_url, ".", ["messages-raw"]):
        report = checker.check(config="leaktap.toml", only=[USER], settle_seconds=0)
    assert [finding.case for finding in report.findings] == [USER]
