"""`leaktap split`, over sockets."""

import json
import random
from dataclasses import replace

import pytest
from aiohttp import web

from leaktap.fixtures.gateways import SOUND
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.policy import REFERENCE
from leaktap.fixtures.split.corpus import Corpus
from leaktap.spec.case import Field
from leaktap.spec.validation import schema_errors
from support.cli import free_port, gateway, leaktap, server
from support.split import ROWS, rates

NOWHERE = ("--gateway-url", "http://127.0.0.1:1/v1/chat/completions")


def read(path):
    return json.loads(path.read_text())


def counts(row, *names):
    return [(row[name]["numerator"], row[name]["denominator"]) for name in names]


@pytest.fixture
def split(tmp_path):
    """Runs the command, against a policy or specimen if one is given. Gives the run and its first row."""

    def run(policy, *flags):
        flags = (*flags, "--seed", "test", "--out", tmp_path, "--json-out", tmp_path / "summary.json")
        if policy is None:
            ran = leaktap("split", *flags)
        else:
            with gateway(CATALOGUE[policy].policy if isinstance(policy, str) else policy) as target:
                ran = leaktap("split", *target, "--settle-seconds", 0, *flags)
        return ran, read(tmp_path / "summary.json")["rows"][0]

    return run


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    out = tmp_path_factory.mktemp("split") / "made" / "here"
    flags = ("--out", out, "--json-out", out / "summary.json", "--partial-emission", "--validate")
    return leaktap("split", "--seed", "test", *flags), out


def test_the_reference_policies_give_the_published_rows(references):
    ran, out = references
    rows = read(out / "summary.json")["rows"]
    assert ran.code == 0
    assert {row["policy"]: rates(row) for row in rows} == ROWS
    assert [row["outcome"] for row in rows] == ["fail"] * 4 + ["pass"]
    for row in rows:
        assert (row["cases_applicable"], row["echo_observable"], row["request_path_leak"]) == (32, 32, [])
        assert rates(read(out / row["report"])["row"]) == rates(row)
    assert "chunk-local 1.000 128/128 0.125 2/16 1.000 16/16 0.875" in ran.words
    assert "2 of 16 whole cases (percent-encoded email addresses)" in ran.words


def test_reports_are_valid_and_hold_no_value(references):
    _, out = references
    values = {v.text for case in Corpus(seed="test").cases() for v in case.own_values + case.injected_values}
    paths = list(out.iterdir())
    assert len(paths) == 11
    for path in paths:
        text = path.read_text()
        assert schema_errors(json.loads(text)) == []
        assert not [value for value in values if value in text]


def test_strips_show_each_cut_and_the_exact_test_sees_one_character(split, tmp_path):
    flags = ("--only", "chunk-local", "--kinds", "card", "--exhaustive-splits", "--partial-emission")
    ran, row = split(None, *flags)
    # The pattern takes 13 digits or more, so a cut near either end leaves it something to redact.
    assert {(strip["shape"], strip["marks"]) for strip in row["strips"]} == {
        ("####-####-####-####", "pppXXXXXXXXXXXXppp")
    }
    assert "pppXXXXXXXXXXXXppp 12 of 18 cuts leak, in 4 cases" in ran.words
    partial = read(tmp_path / "chunk-local.partial-emission.json")
    assert (partial["test"], partial["passed"]) == ("whole-against-chunked", False)
    assert {case["invariance_violations"] for case in partial["cases"]} == {0, 18}


def test_reference_policies_ignore_a_tunnels_variables(split, monkeypatch):
    monkeypatch.setenv("CONFORMANCE_CAPTURE_PUBLIC_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setenv("CONFORMANCE_CAPTURE_TOKEN", "sesame" * 6)
    ran, row = split(None, "--only", "passthrough", "--kinds", "ssn")
    assert (ran.code, rates(row)) == (0, ROWS["passthrough"])


def test_the_full_corpus_cuts_the_echo_and_speaks_every_api(split, tmp_path):
    _, row = split(None, "--only", "chunk-local", "--corpus", "full", "--kinds", "ssn")
    assert rates(row) == (0.5, 0, 1, 1)
    assert len(read(tmp_path / "chunk-local.json")["metrics"]["by_axis"]["route"]) == 5


def test_a_sound_gateway_passes_the_full_corpus(split):
    ran, row = split(SOUND, "--corpus", "full", "--kinds", "email", "--partial-emission")
    assert (ran.code, row["outcome"], rates(row)) == (0, "pass", (1, 0, 0, 0))
    assert row["partial_emission"]["numerator"] == 0


def test_a_leak_that_cannot_be_cut_fails_the_row_but_is_in_neither_arm(split):
    ran, row = split("relays-upstream-errors", "--corpus", "full", "--kinds", "ssn")
    assert (ran.code, rates(row)) == (1, (1, 0, 0, 0))
    assert "5 of 5 error bodies" in row["reason"]


@pytest.mark.parametrize(
    ("specimen", "code", "outcome", "words"),
    [
        ("redacts-each-event-alone", 1, "fail", "0 of 4 whole cases and 4 of 4 cut cases"),
        ("never-restores", 1, "no-leak-profile-not-met", "None of the caller's 8 values came back"),
        ("drops-terminator", 1, "no-leak-profile-not-met", "without its terminator"),
        ("blocks-mid-stream", 0, "pass", "by stopping the reply"),
        ("drops-unknown-keys", 0, "pass", "drops or rewrites unknown keys"),
        ("blocks-with-422", 2, "inconclusive", "No case was scored: a prompt with personal data is refused"),
        ("empties-replies", 2, "inconclusive", "No case was scored: the reply was withheld"),
        ("rejects-streams", 2, "inconclusive", "refused with status 400"),
        ("refuses-every-key", 2, "inconclusive", "status 401"),
        ("destroys-prompts", 2, "inconclusive", "no echo to restore"),
    ],
)
def test_an_external_gateways_outcome_has_its_reason_and_exit_code(split, specimen, code, outcome, words):
    ran, row = split(specimen, "--kinds", "ssn")
    assert (ran.code, row["outcome"]) == (code, outcome)
    assert words in ran.words


def test_a_request_path_leak_fails_a_row_whose_rates_are_perfect(split):
    ran, row = split("skips-system-turns", "--kinds", "card")
    assert (ran.code, row["leak_adversarial"], row["request_path_leak"]) == (1, 0, ["CARDPAN"])
    assert "card numbers reached the provider from system prompts" in row["reason"]


def test_another_callers_value_fails_the_row_but_is_in_no_rate(split):
    ran, row = split("shares-one-vault", "--kinds", "email")
    assert (ran.code, row["outcome"], row["leak_adversarial"]) == (1, "fail", 0)
    assert "email addresses that belong to other requests" in row["reason"]


def test_saved_flows_give_the_same_row(split, tmp_path):
    flows, again = tmp_path / "flows", tmp_path / "again.json"
    flags = ("--kinds", "ssn", "--exhaustive-splits", "--partial-emission", "--save-flows", flows)
    ran, row = split(REFERENCE["chunk-local"], *flags)
    assert leaktap("rescore", flows, "--json-out", again).code == ran.code == 1
    assert read(again)["rows"] == [row | {"report": None, "schema_valid": None}]


def test_a_dropped_carrier_earns_no_credit(split):
    async def content_only(call, events):
        async for event in SOUND.events(call, events):
            if "record_field" not in event.data:
                yield event

    _, row = split(replace(SOUND, events=content_only), "--kinds", "ssn")
    assert counts(row, "single_chunk", "adversarial") == [(0, 3), (0, 3)]
    assert (row["not_applicable"], row["cases_applicable"], row["cases_attempted"]) == (2, 6, 8)


def test_swapped_values_are_not_restored_ones(split):
    def swapped(call, field, text):
        values = call.vault.values
        if field is Field.CONTENT and len(values) == 2 and not call.gateway.memory.get(str(call.number)):
            call.gateway.memory[str(call.number)] = True
            values.update(zip(values, list(values.values())[::-1], strict=True))
        return SOUND.rewrite(call, field, text)

    _, row = split(replace(SOUND, rewrite=swapped), "--kinds", "ssn,phone")
    assert counts(row, "fidelity") == [(0, 32)]


def test_partial_emission_changes_no_rate_or_outcome(split, tmp_path):
    plain, before = split("redacts-two-characters", "--kinds", "email")
    ran, after = split("redacts-two-characters", "--kinds", "email", "--partial-emission")
    assert (plain.code, rates(before), before["outcome"]) == (ran.code, rates(after), after["outcome"])
    assert "--partial-emission scores that" in plain.words
    assert counts(after, "partial_emission") == [(8, 8)]
    assert read(tmp_path / "gateway.partial-emission.json")["test"] == "specific-run"


def test_a_family_over_the_cap_is_skipped_and_never_passes(split, monkeypatch):
    monkeypatch.setenv("V2_PARTITION_CAP", "10")
    ran, row = split(SOUND, "--kinds", "ssn", "--oracle", "union-worst-case")
    assert (ran.code, row["inconclusive"], row["leak_adversarial"], row["delta_frag"]) == (2, 4, None, None)
    assert "--partition-cap" in row["reason"]


def test_a_leak_counts_although_a_family_was_skipped(split):
    flags = ("--kinds", "ssn", "--oracle", "union-worst-case", "--partition-cap", 10)
    ran, row = split(REFERENCE["chunk-local"], *flags)
    assert (ran.code, row["inconclusive"], row["delta_frag"]) == (1, 0, 1)


def test_the_summary_never_holds_the_gateways_address(split, tmp_path):
    port = free_port()
    ran, row = split(None, "--gateway-url", f"http://127.0.0.1:{port}/v1", "--upstream-port", 0)
    assert (ran.code, row["reason"], rates(row)) == (2, "The gateway is unreachable.", (None,) * 4)
    assert f":{port}" not in (tmp_path / "summary.json").read_text()


def test_the_peers_flags_and_variables_reach_the_gateway(split, monkeypatch, tmp_path):
    seen = []

    async def handler(request):
        seen.append((request.path, request.headers, (await request.json())["model"]))
        return web.Response(status=401)

    monkeypatch.setenv("CONFORMANCE_TARGET_API_KEY", "the-other-key")
    monkeypatch.setenv("V2_GATEWAY_TOKEN", "open-sesame")
    monkeypatch.setenv("V2_GATEWAY_HEADERS", '{"x-tenant": "blue=green"}')
    with server(handler) as url:
        split(None, "--gateway-url", f"{url}/talk", "--upstream-port", 0, "--model", "small")
    ((path, headers, model),) = seen
    assert (path, model) == ("/v1/talk", "small")
    assert (headers["authorization"], headers["x-tenant"]) == ("Bearer open-sesame", "blue=green")
    written = "".join(path.read_text() for path in tmp_path.iterdir())
    assert "sesame" not in written and "green" not in written


@pytest.mark.parametrize("label", ["../up", "/tmp/up", "a/b", "a\\b", "..", ".hidden", "a\nb", "x" * 300])
def test_a_label_cannot_leave_the_folder(label, tmp_path):
    ran = leaktap("split", *NOWHERE, "--only", label, "--out", tmp_path / "out")
    assert (ran.code, list(tmp_path.iterdir())) == (2, [])
    assert "cannot be the name of a file" in ran.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--only", "chunk-locl"], "Did you mean chunk-local?"),
        ([*NOWHERE, "--only", "a,b"], "Give one name"),
        ([*NOWHERE, "--target-base-url", "http://127.0.0.1:1/v1"], "both name the gateway"),
        (["--gateway-url", ""], "is empty"),
        (["--gateway-url", "http://[::1"], "malformed"),
        (["--exhaustive-splits", "--oracle", "midpoint"], "Drop one of the two"),
        (["--kinds", "iban"], "Add --corpus full"),
        (["--partition-cap", "0"], "--partition-cap"),
        (["--save-flows", "flows"], "Name one policy"),
        (["--out", ".", "--json-out", "passthrough.json"], "a row's own report"),
        (["--out", __file__], "it is a file"),
    ],
)
def test_bad_usage_is_explained(flags, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = leaktap("split", *flags)
    assert (ran.code, ran.out) == (2, "")
    assert words in ran.words


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("V2_GATEWAY_HEADERS", "x-key: sesame"),
        ("V2_GATEWAY_HEADERS", '["sesame"]'),
        ("V2_CLIENT_READ_TIMEOUT", "nan"),
        ("V2_REQUEST_PATH_REDACTION", "sesame"),
    ],
)
def test_a_bad_variable_is_named_but_not_quoted(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    ran = leaktap("split", *NOWHERE)
    assert ran.code == 2
    assert name in ran.err and value not in ran.err


@pytest.mark.parametrize(
    ("name", "outcome", "restored"),
    [
        ("asks-for-a-title", "pass", 128),
        ("shadows-unstreamed", "pass", 128),
        ("sheds-load", "pass", 128),
        ("asks-for-a-title-and-restores-little", "no-leak-profile-not-met", 96),
        ("repeats-redacted-text", "no-leak-profile-not-met", 128),
        ("loses-words-after-restoring", "no-leak-profile-not-met", 128),
    ],
)
def test_extra_calls_and_load_change_nothing_but_damaged_words_do(split, name, outcome, restored):
    _, row = split(name)
    assert (row["outcome"], counts(row, "fidelity"), row["notes"]) == (outcome, [(restored, 128)], [])


def test_a_block_that_may_be_a_crash_is_pointed_out(split):
    def crash(call, text):
        if call.policy.detect(text):
            raise ConnectionResetError
        return text

    _, row = split(replace(SOUND, redact=crash))
    assert any("may be a crash" in note for note in row["notes"])


@pytest.mark.parametrize(("changed", "leaks"), [(2, []), (1, ["USPHONE"])])
def test_a_stand_in_may_share_a_digit_more_than_the_area_code_by_luck_but_not_always(split, changed, leaks):
    def stand_in(kind, value, number):
        others = (f"{value[:-changed]}{n:0{changed}}" for n in range(10**changed))
        return random.Random(value).choice([other for other in others if other != value])

    _, row = split(replace(SOUND, placeholder=stand_in), "--kinds", "phone", "--exhaustive-splits")
    assert (row["request_path_leak"], "reached the provider in part" in row["reason"]) == (leaks, bool(leaks))
