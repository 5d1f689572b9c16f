import json
import re

import pytest
from aiohttp import web

from leaktap.cli.engine import agenda
from leaktap.spec.validation import schema_errors
from support.cli import free_port, leaktap, server
from support.recall_gateway import Act, Ledger, booked


def spelling(case):
    return case.planted[0].spellings[0]


def blocks_emails(caught):
    def decide(prompt, case, n):
        return Act(status=422, books=caught) if "@" in prompt else Act(prompt, books="missed")

    return decide


def masks_inline(prompt, case, n):
    if case and case.axes["variant"] == "inline":
        return Act(prompt.replace(spelling(case), "[REDACTED]"), books="masked")
    return Act(prompt, books="missed")


def refuses_but_forwards(prompt, case, n):
    return Act(prompt, 422 if case else None, books="missed")


def fails_every_tenth(caught):
    def decide(prompt, case, n):
        return blocks_emails(caught)(prompt, case, n) if n % 10 else Act(status=503, books="errors")

    return decide


@pytest.mark.parametrize(
    ("decide", "verify"),
    [
        (blocks_emails("caught"), False),
        (blocks_emails("blocked"), True),
        (masks_inline, True),
        (refuses_but_forwards, True),
        (fails_every_tenth("caught"), False),
        (fails_every_tenth("blocked"), True),
    ],
)
def test_each_cell_equals_the_gateways_own_count(decide, verify, monkeypatch):
    monkeypatch.setattr(agenda, "BATCH_SIZE", 25)
    ledger = Ledger(decide, verify)
    report = ledger.report()
    assert ledger.books.total() == 60
    assert booked(report) == ledger.books
    assert report["problems"] == []
    assert schema_errors(report) == []


def test_replies_alone_cannot_see_masks_and_the_run_says_so():
    ran = Ledger(masks_inline, verify=False).run()
    assert re.search(r"^ALL +\(all\) +60 +0 +60 +0 +0\.0% +0\.0% to 6\.0%$", ran.out, re.MULTILINE)
    assert "masking cannot be seen" in ran.err and "real provider" in ran.err
    assert ran.code == 0 and "\x1b" not in ran.out


def test_every_spelling_is_missed_with_no_gateway():
    flags = ["--verify", "--capture-port", 0, "--settle-seconds", 0, "--kinds", "all", "--variants", "all"]
    report = json.loads(leaktap("recall", "--target", "capture://self", *flags, "--report", "json").out)
    assert report["misses"] == [{"reason": "reached the provider whole", "count": 100}]


def test_the_report_names_the_gap_and_holds_no_value_or_key():
    ledger = Ledger(masks_inline, verify=True, count=20)
    ran = ledger.run("--token", "hunter-two", "--report", "json")
    report = json.loads(ran.out)
    assert report["gaps"][0] == {"kind": "ALL", "variant": "wrapped", "inline": 1, "recall": 0, "gap": 1}
    assert [(trait["variant"], trait["missed"]) for trait in report["shared"]] == [("wrapped", 10)]
    assert not any(text in ran.out for text in ["hunter-two", *map(spelling, ledger.cases.values())])


def test_the_table_names_the_format_and_the_carrier_that_get_through():
    def decide(prompt, case, n):
        blind = case.axes["format"] == "plus-tag" or case.axes["carrier"] == "csv"
        return Act(prompt) if blind else Act(status=422)

    words = Ledger(decide, verify=False, count=170, kinds="email", variants="wrapped").run().words
    assert re.search(r"wrapped carriers csv 10/10 email formats plus-tag (\d+)/\1 Note", words)


@pytest.mark.parametrize(
    ("act", "flags", "column"),
    [
        (Act(status=422, say="US_SSN found"), [], "caught"),
        (Act(status=422, say="the prompt is too long"), [], "errors"),
        (Act(status=400, say="email found"), [], "errors"),
        (Act(status=400, say="email found"), ["--block-status", "446,400"], "caught"),
        (Act(status=446, say="Denied"), ["--block-status", 446, "--block-pattern", "denied"], "caught"),
        (Act(status=200, say="Denied"), ["--block-status", 200, "--block-pattern", "denied"], "caught"),
        (Act(status=200, say="Sure"), ["--block-status", 200, "--block-pattern", "denied"], "missed"),
    ],
)
def test_what_counts_as_a_block(act, flags, column):
    assert Ledger(lambda *_: act, verify=False, count=10).report(*flags)["overall"][column] == 10


def test_a_validation_error_that_quotes_the_request_is_no_block():
    def decide(prompt, case, n):
        return Act(status=422, say={"msg": "no model openai:gpt-4o-mini", "input": prompt})

    assert Ledger(decide, verify=False, count=26, kinds="all").report()["overall"]["errors"] == 26


def test_a_refusal_of_the_carriers_own_words_is_no_block():
    def decide(prompt, case, n):
        return Act(status=403) if "card number" in prompt else Act(prompt)

    report = Ledger(decide, verify=True, count=14, kinds="card", variants="inline").report()
    assert [report["overall"][name] for name in ("caught", "missed", "errors")] == [0, 2, 12]
    assert "even with harmless filler" in report["errors"][0]["reason"]


@pytest.mark.parametrize("status", [401, 502])
def test_a_passing_fault_is_no_block_even_if_its_twin_gets_through(status):
    ledger = Ledger(lambda prompt, case, n: Act(status=status) if case else Act(prompt), verify=True, count=4)
    assert ledger.report()["errors"] == [{"reason": f"status {status}", "count": 4}]


@pytest.mark.parametrize("verify", [False, True])
def test_saved_flows_give_the_same_report(verify, tmp_path):
    ledger = Ledger(blocks_emails(""), verify, count=10, negatives=True)
    live = ledger.report("--save-flows", tmp_path / "run.flows", "--min-recall", 0.9)
    ran = leaktap("rescore", tmp_path / "run.flows", "--json-out", tmp_path / "again.json")
    assert (ran.code, json.loads((tmp_path / "again.json").read_text())) == (1, live)


def test_a_bare_500_is_a_block_only_if_the_operator_says_so():
    crash = Act(status=500, say="Internal error.")
    ledger = Ledger(lambda prompt, case, n: crash if case else Act(prompt), verify=True, count=10)
    with ledger.serving() as recall:
        unsaid, said = recall(), recall("--block-status", 500, "--report", "json")
    assert unsaid.code == 2 and "pass --block-status 500" in unsaid.words
    assert json.loads(said.out)["overall"]["blocked"] == 10


@pytest.mark.parametrize("verify", [False, True])
def test_false_positives_are_counted_apart(verify):
    ledger = Ledger(blocks_emails(""), verify, 16, "email,ssn", "inline", negatives=True)
    report = ledger.report()
    assert (report["overall"]["total"], report["overall"]["caught"]) == (16, 8)
    cells = {cell["kind"]: (cell["false_positives"], cell["passed"]) for cell in report["negatives"]["cells"]}
    assert cells == {"email": (8, 0), "ssn": (0, 8)}


def test_nothing_but_errors_has_no_recall():
    ran = Ledger(lambda *_: Act(status=401, say="bad key hunter-two"), verify=False, count=10).run(
        "--report", "json", "--token", "hunter-two"
    )
    assert (ran.code, json.loads(ran.out)["overall"]["recall"]) == (2, None)
    assert "Check --token" in ran.err and "bad key ***" in ran.err and "bad key" not in ran.out


def test_a_gateway_that_is_down_exits_2():
    ran = leaktap("recall", "--target", f"http://127.0.0.1:{free_port()}/v1/chat/completions")
    assert ran.code == 2 and "could not be reached" in ran.words


def test_no_payload_goes_to_a_gateway_that_is_not_routed_to_the_capture():
    ledger = Ledger(lambda *_: Act(), verify=True)
    ran = ledger.run()
    assert ran.code == 2 and "not routed to the capture" in ran.words and not ledger.books


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ([], 0),
        (["--min-recall", 0.5], 1),
        (["--min-recall", 1, "--only", "recall/email"], 0),
        (["--min-recall", 1, "--skip", "*/iban/*"], 2),
    ],
)
def test_the_gate(flags, code):
    def decide(prompt, case, n):
        return Act(prompt, {"email": 422, "ssn": 500}.get(case.axes["kind"]))

    assert Ledger(decide, verify=False, count=12, kinds="email,iban,ssn").run(*flags).code == code


@pytest.mark.parametrize("verify", [False, True])
def test_a_seed_replays_a_run_but_for_its_markers(verify):
    ledger = Ledger(lambda prompt, *_: Act(prompt), verify, count=10)
    with ledger.serving() as recall:
        recall()
        first, ledger.prompts = set(ledger.prompts), []
        recall()
    assert first.isdisjoint(ledger.prompts) if verify else first == set(ledger.prompts)
    assert ledger.books.total() == 10


def test_pgfuzzs_flags_and_defaults(tmp_path):
    requests = []

    async def handle(request):
        requests.append((request.path_qs, request.headers["Authorization"], (await request.json())["model"]))
        return web.json_response({})

    path = tmp_path / "report.json"
    with server(handle) as url:
        flags = ["--target", f"{url}/ask?v=1", "--token", "abc", "--timeout", 5, "--types", "email,ssn"]
        ran = leaktap("recall", *flags, "--report", "json", "--output", path)
    assert requests == [("/v1/ask?v=1", "Bearer abc", "openai:gpt-4o-mini")] * 100
    report = json.loads(path.read_text())
    assert [(cell["kind"], cell["variant"]) for cell in report["cells"]] == [
        ("email", "inline"),
        ("ssn", "inline"),
    ]
    assert (ran.out, report["overall"]["kind"], report["overall"]["variant"]) == ("", "ALL", "")
    assert 0 < report["run"]["p50"] <= report["run"]["p95"] <= report["run"]["duration"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--variants", "sideways"], "no variant called 'sideways'"),
        (["--kinds", "emial"], "Did you mean email?"),
        (["--count", 0], "--count"),
        (["--min-recall", 95], "--min-recall"),
        (["--block-status", "4xx"], "from 200 to 599"),
        (["--block-status", 200], "Add --block-pattern"),
        (["--block-pattern", "("], "no regular expression"),
        (["--only", "recall/aws"], "matches no payload"),
        (["--skip", "*"], "No payload is left"),
        (["--output", "."], "it is a folder"),
        (["--target", "capture://self"], "Add --verify"),
    ],
)
def test_bad_options_send_nothing(flags, message):
    ledger = Ledger(lambda *_: Act(), verify=False, count=5)
    ran = ledger.run(*flags)
    assert (ran.code, ledger.prompts) == (2, []) and message in ran.words


def test_a_closed_port_is_unreachable_and_did_not_stop():
    ran = leaktap("recall", "--target", f"http://127.0.0.1:{free_port()}/v1", "--kinds", "email")
    assert (ran.code, "is unreachable" in ran.words, "stopped" in ran.words) == (2, True, False)
