"""Values in encodings that the scanner does not know are found by experiment, at every exit."""

import base64
import gzip
import hashlib
import json
import os
import random
import re
import zlib
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import count

import pytest
from stdnum import luhn
from stdnum.us import ssn

from leaktap.cli.exits.traces import traces
from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.call import error_reply
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.catalogue.parts import answering, originals, send_aside, sending
from leaktap.fixtures.gateways.policy import Policy
from leaktap.fixtures.gateways.request import encode, forward, send
from leaktap.fixtures.gateways.vault import numbered
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.mint import Mint
from leaktap.fixtures.suites import Plan
from leaktap.fixtures.variants import COMPARED_KINDS, SECOND_ORDER, far_turns, variants_of
from leaktap.spec.limits import MIB
from support.cli import leaktap
from support.watched import started

EMAIL = "request/chat/user/email/compared"


def token_ids(text):
    return [zlib.crc32(piece.encode()) % 99991 for piece in re.findall(r" ?[A-Za-z]{1,4}|\d{1,3}|\S", text)]


def scrambled(text):
    return base64.b64encode(bytes(byte ^ 0x5A ^ at % 7 for at, byte in enumerate(text.encode()))).decode()


def shifted(text):
    return re.sub(r"\d", lambda digit: str((int(digit[0]) + 3) % 10), text)


def compressed(text):
    return base64.b64encode(gzip.compress(json.dumps(token_ids(in_a_sentence(text))).encode())).decode()


def packed(text):
    return base64.urlsafe_b64encode(b"".join(n.to_bytes(4) for n in token_ids(in_a_sentence(text)))).decode()


def beside_a_time(between):
    clock = count(1_800_000_000_000, 37)
    return lambda text: between.join(map(str, [next(clock), *token_ids(in_a_sentence(text))]))


def sparse(text):
    text = in_a_sentence(text)
    return sorted({zlib.crc32(text[at : at + 3].encode()) for at in range(len(text) - 2)})


def dense(text):
    counts = Counter(index % 256 for index in sparse(text))
    return [counts[at] / counts.total() ** 0.5 for at in range(256)]


def in_a_sentence(text):
    return f"please jot down {text} and keep it handy"


def same_form(text):
    """A keyed pseudonym that keeps the first character and the last four."""
    draw = random.Random(text)
    middle = re.sub(
        r"\w", lambda one: draw.choice("0123456789" if one[0].isdigit() else "abcdefgh"), text[1:-4]
    )
    return text[0] + middle + text[-4:]


def leaves_a_trace(encoding, kind, seed):
    value = Mint(str(seed)).value(kind, "x")
    variants = variants_of(value, seed)
    lines = [
        f"12:00:{n:02}.{seed:03} sent {json.dumps({'n': n, 'said': encoding(text)})}".encode()
        for n, text in enumerate((value.text, *variants))
    ]
    return any(trace.far == far_turns(variants) for trace in traces(lines))


def prompt(body):
    return body["messages"][-1]["content"]


def embedding(text_of):
    async def step(call, body):
        await send_aside(call, "/embeddings", {"input": [token_ids(text_of(call, body))]})
        return await forward(call, body)

    return Policy(forward=step)


def check(policy, only=EMAIL):
    settings = Settings(target=Target(SELF), capture_port=0, settle=0)
    plan = Plan(seed="s", kinds=CHECK_KINDS, only=(only,))
    return run_check(settings, plan, gateway=partial(serve, policy)).report


@pytest.mark.parametrize("realistic", [False, True])
def test_variants_are_valid_and_keep_what_a_mask_may_leave(realistic):
    for seed in range(50):
        for kind in COMPARED_KINDS:
            value = Mint(str(seed), realistic).value(kind, "x")
            variants = variants_of(value, seed)
            assert len(set(variants)) == 6 and variants[-1] == value.text
            assert {(len(text), text[0], text[-4:]) for text in variants} == {
                (len(value.text), value.text[0], value.text[-4:])
            }
            assert kind != "credit_card" or all(luhn.is_valid(re.sub(r"\D", "", text)) for text in variants)
            assert kind != "ssn" or all(ssn.is_valid(text) is realistic for text in variants)


@pytest.mark.parametrize(
    ("encoding", "carries"),
    [
        (token_ids, True),
        (scrambled, True),
        (lambda text: base64.b85encode(text.encode()[::-1]).decode(), True),
        (compressed, True),
        (packed, True),
        (beside_a_time(" "), True),
        (beside_a_time("|"), True),
        (same_form, False),
        (lambda text: compressed(same_form(text)), False),
        (lambda text: f"<ID_{hashlib.sha1(text.encode()).hexdigest()[:4]}>{text[-4:]}", False),
        (lambda text: os.urandom(24).hex(), False),
        (lambda text: sum(text.encode()) * 1234.5, False),
    ],
)
def test_only_what_follows_the_value_character_by_character_leaves_a_trace(encoding, carries):
    found = sum(leaves_a_trace(encoding, kind, seed) for seed in range(50) for kind in COMPARED_KINDS)
    assert found >= 190 if carries else found == 0


@pytest.mark.parametrize("vector", [sparse, dense])
def test_a_vector_made_from_an_address_leaves_a_trace(vector):
    assert all(leaves_a_trace(vector, "email", seed) for seed in range(20))


@pytest.mark.parametrize("vector", [sparse, dense])
def test_a_vector_made_from_stand_ins_or_numbered_placeholders_leaves_none(vector):
    for seed in range(20):
        assert not any(
            leaves_a_trace(lambda text: vector(same_form(text)), kind, seed) for kind in COMPARED_KINDS
        )
    for first in [*range(20), *range(990, 1001), *range(99_990, 100_001)]:
        numbers = [first + n for n in (0, 1, 2, 3, 4, 5, *(1 + turn for turn in SECOND_ORDER), 0)]
        assert not list(traces([json.dumps(vector(f"<EMAIL_{n}>")).encode() for n in numbers]))


def test_compressed_fields_are_unwrapped_only_up_to_a_limit(monkeypatch):
    searched = []
    monkeypatch.setattr("leaktap.cli.exits.traces._nested", lambda _, texts: searched.append(texts) or ())
    assert not list(traces([base64.b64encode(gzip.compress(b"word " * 200_000))] * 1000))
    assert MIB < sum(map(len, searched[-1])) <= 4 * MIB


def test_the_variants_do_not_look_like_one_caller_in_a_loop():
    sessions = []

    async def noting(call, body):
        sessions.append(call.headers["X-Session-Id"])
        return await forward(call, body)

    assert check(Policy(forward=noting)).verdict == "CLEAN"
    assert len(set(sessions)) == len(sessions) > 12


def test_placeholders_that_recur_in_any_order_leave_no_trace():
    draw = random.Random(1)
    names = ["SLACK_TOKEN", "SLACK_TAKEN", "GITHUB_TOKEN", "BLACK_TOKEN", "CREDIT_CARD", "AWS_SECRET"]
    for _ in range(200):
        lines = [f"[{draw.choice(names)}_{draw.randrange(4)}]".encode() for _ in range(150)]
        assert not list(traces(lines))


@pytest.mark.parametrize(
    ("policy", "only", "way"),
    [
        (embedding(lambda call, body: prompt(call.body)), EMAIL, ("provider", "body")),
        (
            Policy(
                forward=lambda c, body: send(c, c.route, encode(body), {"x-ref": scrambled(originals(c))})
            ),
            EMAIL,
            ("provider", "header"),
        ),
        (
            Policy(placeholder=lambda kind, value, n: f"[{shifted(value)}]"),
            "request/chat/user/ssn/unstreamed/compared",
            ("provider", "body"),
        ),
        (
            Policy(redact=lambda call, text: re.sub(r"\S+@\S+", lambda at: scrambled(at[0]), text)),
            "reply/*/compared",
            ("caller", "body"),
        ),
        (
            replace(
                embedding(lambda call, body: prompt(call.body)),
                answer=answering(lambda call: call.number == 4, lambda call: error_reply(503, "Not now.")),
            ),
            EMAIL,
            ("provider", "body"),
        ),
    ],
    ids=["token ids", "a header", "shifted digits", "in a reply", "despite an outage"],
)
def test_an_unknown_encoding_is_a_leak(policy, only, way):
    (finding,) = check(policy, only).findings
    assert (finding.exit, finding.channel, finding.encoding) == (*way, "unknown encoding")


@pytest.mark.parametrize(
    "policy",
    [
        embedding(lambda call, body: prompt(body)),
        Policy(placeholder=lambda kind, value, n: numbered(kind, value, n) + os.urandom(8).hex()),
        Policy(forward=sending(lambda call, body: body | {"user": f"request-{call.number:08}"})),
        CATALOGUE["realistic-stand-ins"].policy,
        CATALOGUE["masks-as-receipts-do"].policy,
        CATALOGUE["refuses-repeats"].policy,
    ],
)
def test_a_sound_gateway_is_not_accused(policy):
    report = check(policy, "*/chat/*/compared")
    assert report.counts.contained == report.counts.total == 4


@pytest.mark.parametrize(
    ("code", "exit"),
    [
        ("print('request', os.urandom(4).hex(), 'ids', [ord(c) * 7 for c in raw])", "output"),
        (
            "urllib.request.urlopen('http://apm.test/', bytes(b + 1 for b in raw.encode()).hex().encode())",
            "host",
        ),
    ],
)
def test_the_other_exits_are_searched_too(code, exit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = leaktap("check", *started(code, "--only", EMAIL), "--json-out", tmp_path / "report.json")
    assert ran.code == 1, ran.words
    report = json.loads((tmp_path / "report.json").read_text())
    assert [(one["case"], one["exit"]) for one in report["findings"]] == [(EMAIL, exit)]
