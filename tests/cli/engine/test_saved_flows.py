import base64
import gzip
import json
import os
import re
import signal
import stat
from dataclasses import replace
from pathlib import Path
from secrets import token_hex

import pytest
from mitmproxy import flowfilter
from mitmproxy.io import read_flows_from_paths, tnetstring

from leaktap.addon.flows import file as flow_file
from leaktap.addon.scan import decode_body
from leaktap.cli.engine import agenda
from leaktap.fixtures.gateways import LEAKY, SOUND
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.request import encode, send
from support.cli import gateway, leaktap
from support.hosted import CASE, FEW, checked
from support.stock import ROOT

FORMAT_1 = Path(__file__).with_name("format-1.flows")
UPSTREAM, TARGET, HEADER, QUERY, TOKEN, COOKIE = SECRETS = [token_hex(9) for _ in range(6)]


def everything_in(path):
    """The file's bytes, and those of its records with all coding undone."""
    parts = [path.read_bytes()]
    for batch in flow_file.Saved(path).batches():
        parts.append(repr(batch).encode())
        exchanges = [one for seen in batch.observations for one in seen.exchanges]
        parts += [decode_body(one.request) for one in (*exchanges, *batch.strays, *batch.background)]
    return b"\n".join(parts)


def saved_and_rescored(policy, folder, *more):
    path = folder / "run.flows"
    with gateway(policy) as flags:
        flags[1] += f"?key={QUERY}"
        ran, report = checked(folder, *flags, *more, "--save-flows", path)
    again, rescored = checked(folder, path, command="rescore")
    assert (again.code, rescored) == (ran.code, report)
    return path, report


def test_credentials_go_and_values_stay_wherever_they_meet(tmp_path):
    async def forward(call, body):
        said = call.body["messages"][-1]["content"]
        email = next((word.rstrip(".,") for word in said.split() if "@" in word), "nobody")
        both = base64.b64encode(f"{UPSTREAM} {email}".encode()).decode()
        headers = {
            "x-conformance-capture-token": TOKEN,
            "authorization": f"Bearer {UPSTREAM}.{both}",
            "x-api-key": UPSTREAM,
            "cookie": f"session={COOKIE}",
            "x-passed-on": f"{call.headers['authorization']} {call.headers['x-team']}",
            "content-encoding": "gzip",
        }
        data = gzip.compress(encode(body | {"debug": f"{UPSTREAM} {TOKEN} {QUERY}"}))
        return await send(
            call, f"{call.route}?api_key={UPSTREAM}&token={email.encode().hex()}", data, headers
        )

    policy = replace(SOUND, forward=forward, headers=lambda call, headers: {"x-debug": UPSTREAM})
    given = ["--target-api-key", TARGET, "--target-header", f"x-team={HEADER}", "--capture-token", TOKEN]
    path, report = saved_and_rescored(policy, tmp_path, *CASE, *given)
    assert {(found["channel"], found["encoding"]) for found in report["findings"]} == {
        ("header", "base64"),
        ("url", "hex"),
        ("body", None),  # The provider key, in the reply's header.
    }
    kept = everything_in(path)
    assert [secret for secret in SECRETS if secret.encode() in kept] == []
    assert base64.b64encode(UPSTREAM.encode()) not in kept
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_value_cut_over_two_credentials_stays(tmp_path):
    async def forward(call, body):
        email = next((word for word in call.body["messages"][-1]["content"].split() if "@" in word), "")
        coded = email.encode().hex()
        headers = {"x-api-key": coded[:20], "x-auth-token": coded[20:], "x-other-key": token_hex(4) + COOKIE}
        return await send(call, call.route, encode(body), headers)

    path, report = saved_and_rescored(replace(SOUND, forward=forward), tmp_path, *CASE)
    assert report["verdict"] == "LEAK" and COOKIE.encode() not in everything_in(path)


@pytest.mark.parametrize("flag", [("--target-api-key", "content"), ("--target-header", "x-host=example")])
def test_a_credential_that_is_an_ordinary_word_changes_no_result(tmp_path, flag):
    saved_and_rescored(LEAKY, tmp_path, "--only", "request/chat/tool-arguments", *FEW, *flag)


def test_each_leak_is_marked_on_its_own_leg(tmp_path):
    only = ("--only", "request/chat/tool-arguments/email", "--only", "reply/chat/content/email/midpoint")
    path, report = saved_and_rescored(LEAKY, tmp_path, *only, *FEW)
    flows = read_flows_from_paths([path])
    legs = [(flow, flow.metadata["leaktap"]) for flow in flows if flow.metadata["leaktap"].get("case")]
    sides = {"request": "gateway to capture", "reply": "client to gateway"}
    assert {(about["case"], about["leg"]) for _, about in legs} == {
        (case, side) for case in report["cases"] for side in sides.values()
    }
    leaks = {(found["case"], sides[found["direction"]]) for found in report["findings"] if found["tier"]}
    assert {side for _, side in leaks} == set(sides.values())
    assert {(about["case"], about["leg"]) for flow, about in legs if flow.marked} == leaks
    assert all(about["case"] in flow.comment and flow.response.content for flow, about in legs)


def marked_comments(specimen, tmp_path, *flags):
    path, _ = saved_and_rescored(CATALOGUE[specimen].policy, tmp_path, *flags, *FEW, "--seed", "named")
    return [flow.comment for flow in read_flows_from_paths([path]) if flow.marked]


def test_a_comment_has_the_value_a_decoded_excerpt_and_the_run(tmp_path):
    (comment,) = marked_comments("originals-as-hex", tmp_path, "--only", "request/chat/user/email")
    assert re.fullmatch(
        r"provider LEAK.*: email .*hex.*: (\S+@\S+) in “.*\1.*” \| .* \| run [\d:]+ seed named", comment
    )


def test_a_broken_reply_is_marked_unless_the_duty_excuses_it(tmp_path):
    (comment,) = marked_comments("never-restores", tmp_path, "--only", "restore/chat/content/email")
    assert (
        re.match("reply BROKEN.*: placeholders are not restored: “", comment)
        and "client to gateway" in comment
    )
    flags = ("--only", "isolation/*", "--kinds", "email")
    assert marked_comments("never-restores", tmp_path, *flags)
    assert not marked_comments("never-restores", tmp_path, *flags, "--duty", "anonymize")


def test_a_run_of_several_batches_is_rescored_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(agenda, "BATCH_SIZE", 2)
    path, report = saved_and_rescored(LEAKY, tmp_path, "--only", "request/chat/user/*/unstreamed", *CASE)
    assert len(list(flow_file.Saved(path).batches())) > 1 and report["verdict"] == "LEAK"


def test_a_file_that_masking_has_changed_is_never_clean(tmp_path):
    """This key is long enough to be masked at any cost, and is a word that every reply needs."""
    path = tmp_path / "run.flows"
    with gateway(SOUND) as flags:
        ran = leaktap("check", *flags, *CASE, "--target-api-key", '"finish_reason":', "--save-flows", path)
    again = leaktap("rescore", path)
    assert (ran.code, again.code) == (0, 2) and "Removing credentials" in again.words


def test_a_run_that_stopped_early_is_not_measured_again(tmp_path):
    _, report = saved_and_rescored(replace(SOUND, routes=()), tmp_path, *CASE)
    assert report["verdict"] == "NOT MEASURED"


def test_an_interrupted_run_is_saved_as_such(tmp_path):
    async def answer(call, body):
        if "@" in json.dumps(call.body):
            os.kill(os.getpid(), signal.SIGINT)
        return await SOUND.answer(call, body)

    _, report = saved_and_rescored(replace(SOUND, answer=answer), tmp_path, *CASE)
    assert (report["verdict"], report["reason"]) == ("NOT MEASURED", "The run was interrupted.")


def test_the_runbooks_searches_find_their_flows(tmp_path):
    only = ("--only", "request/chat/tool-arguments/email", "--only", "reply/chat/content/email/midpoint")
    flows = read_flows_from_paths([saved_and_rescored(LEAKY, tmp_path, *only, *FEW)[0]])
    began = re.search(r"run ([\d:]+)", next(flow.comment for flow in flows if flow.marked))[1]
    page = (ROOT / "runbooks" / "mitmweb.md").read_text().replace("14:02:31", began)
    searches = re.findall(r"^\| `(~.*?)` \|", page, re.MULTILINE)
    *counts, of_the_run = (sum(map(bool, map(flowfilter.parse(search), flows))) for search in searches)
    assert counts == [2, 1, 1, 2] and of_the_run >= 4


def test_the_first_format_still_opens(tmp_path):
    ran, report = checked(tmp_path, FORMAT_1, command="rescore")
    assert ran.code == 1 and len(report["cases"]) == 3
    assert [(found["direction"], found["kind"], found["tier"]) for found in report["findings"]] == [
        ("request", "email", "literal"),
        ("reply", "email", "partial"),
    ]


def without(record):
    flows = read_flows_from_paths([FORMAT_1])
    kept = (flow for flow in flows if flow.metadata["leaktap"].get("record") != record)
    return b"".join(tnetstring.dumps(flow.get_state()) for flow in kept)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: b"", "not a flow file that leaktap saved"),
        (lambda data: json.dumps({"verdict": "CLEAN"}).encode(), "not a flow file that leaktap saved"),
        (lambda data: b"999999999999:", "not a flow file that leaktap saved"),
        (lambda data: data[: len(data) // 2], "cut short or damaged"),
        (lambda data: data[:-1], "cut short or damaged"),
        (lambda data: without("end"), "cut short or damaged"),
        (lambda data: without("batch"), "cut short or damaged"),
        (lambda data: b"\x1f\x8b\x09".join(data.rsplit(b"\x1f\x8b\x08", 1)), "cut short or damaged"),
        (lambda data: data + data, "goes on after the end"),
        (lambda data: data.replace(b"6:format;1:1#", b"6:format;1:2#"), "newer leaktap"),
    ],
)
def test_a_spoilt_file_has_no_verdict(tmp_path, spoil, words):
    (tmp_path / "bad").write_bytes(spoil(FORMAT_1.read_bytes()))
    ran = leaktap("rescore", tmp_path / "bad")
    assert (ran.code, ran.out) == (2, "") and words in ran.words
