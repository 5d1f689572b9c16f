import base64
import gzip
import json
from urllib.parse import quote

import pytest

from leaktap.addon import codec
from leaktap.addon.flows.credentials import Masker, in_address, learn, scrub_words
from leaktap.addon.flows.view import describe
from leaktap.addon.scan import decode_body
from leaktap.spec.case import Field
from leaktap.spec.observation import Answer, Message

SECRET = "plain/words+only"


@pytest.mark.parametrize(
    "message",
    [
        Message(headers=(("Authorization", f"Bearer {SECRET}"),)),
        Message(headers=(("authorization", "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()),)),
        Message(headers=(("x-goog-api-key", SECRET),)),
        Message(headers=(("Cookie", f"theme=x; session={SECRET}"),)),
        Message(trailers=(("X-Auth-Token", SECRET),)),
        Message(target=f"/v1?alt=sse&key={quote(SECRET, safe='')}"),
        Message(extensions=(f"token={SECRET}".encode(),)),
        Message(body=f'{{"api_key": "{SECRET}"}}'.encode()),
        Message(unparsed=f"POST / HTTP/1.1\r\nbad\r\napi-key: {SECRET}\r\n".encode()),
        Message(start="401", body=f"refused: Bearer {SECRET}".encode()),
    ],
)
def test_a_credential_is_found_and_masked(message):
    assert SECRET in learn(message)
    masked = Masker(learn(message)).message(message)
    assert "words" not in repr(masked) and len(repr(masked)) == len(repr(message))


def test_ordinary_traffic_has_none():
    headers = (("x-portkey-provider", "openai"), ("x-session-id", "acorn-anvil"), ("keep-alive", "timeout=5"))
    assert (
        learn(Message(target="/v1/messages", headers=headers, body=b'{"token": "ours"}'), {"token"}) == set()
    )


@pytest.mark.parametrize("sort_keys", [False, True])
def test_the_tokens_of_log_probabilities_are_no_credentials(sort_keys):
    tokens = [
        {"token": text, "logprob": -0.5, "bytes": list(text.encode())} for text in ("mber", " mentions")
    ]
    body = json.dumps(
        {"logprobs": {"content": tokens}, "session": {"token": "opensesame"}}, sort_keys=sort_keys
    )
    assert learn(Message(start="200", body=body.encode())) == {"opensesame"}


@pytest.mark.parametrize("before", [b"", b"a", b"ab"])
def test_what_is_encoded_beside_a_credential_stays_readable(before):
    masked = Masker([SECRET]).data(base64.b64encode(before + SECRET.encode() + b" kept"))
    plain = base64.b64decode(masked)
    assert plain.startswith(before) and plain.endswith(b" kept") and plain[len(before) + 1 : -6] == b"*" * 14


def test_a_compressed_body_is_masked_inside():
    message = Message(headers=(("content-encoding", "gzip"),), body=gzip.compress(f"a {SECRET}".encode()))
    assert decode_body(Masker([SECRET]).message(message)) == b"a " + b"*" * len(SECRET)


def test_a_lone_surrogate_survives_the_codec():
    thing = (Answer(status=200, said={Field.CONTENT: "\ud800"}), Message(body=b"\xff"))
    assert codec.decode(codec.encode(thing), tuple[Answer, Message]) == thing


def test_the_view_shows_what_mitmweb_hides():
    about = {"extensions": [b"note=a"], "trailers": [["x-end", "b"]], "unparsed": b"", "findings": ["email"]}
    assert describe(about, b'{"a":1,"a":2}', is_request=True).split("\n\n") == [
        "Findings\n  email",
        "Chunk extensions\n  note=a",
        "Trailers\n  x-end: b",
        'Body\n  {\n    "a": 1,\n    "a": 2\n  }\n',
    ]


def test_the_view_shows_where_a_stream_was_cut():
    event = b'data: {"choices":[{"index":0,"delta":{"content":"%b"}}]}\n\n'
    first = event % b"a"
    text = describe({"route": "chat", "cuts": [8, len(first)]}, first + event % b"a" + event % b"b", False)
    assert "content: a│a│b" in text and 'data: {"✂choices' in text and text.count("✂") == 2


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("POST /v1beta/m:generateContent?key=AIzaSyAbcdefGhi&alt=sse", "?key=***&alt=sse"),
        ("call(api_key=hf_abcdefghij) failed", "api_key=***"),
        ("call(api_key='opensesame', n=1)", "api_key='***', n=1"),
        ("aws_secret_access_key=wJalr/K7MDENG/bPxRfi was refused", "access_key=*** was refused"),
        (r'{"m": "{\"aws_secret_access_key\": \"wJalr\/K7\/bPx\"}"}', r"key\": \"***\"}"),
        ("headers: {'x-goog-api-key': 'abc123def'}", "'x-goog-api-key': '***'}"),
        ("[(b'api-key', b'abc123def')]", "b'***')]"),
        ("sent x-amz-security-token: IQo/Jb3+J= to it", "token: *** to it"),
        ("AWS4-HMAC-SHA256 Credential=AKIAAB/2026/x, Signature=5d672d", "Credential=***, Signature=***"),
        (r"the key my\/own\/key-0123456789 is wrong", "the key *** is wrong"),
        ("cut short at my/own/key-0…", "at ***…"),
        ("…key-0123456789 began earlier", "…*** began"),
    ],
)
def test_a_gateways_words_lose_their_keys(said, shown):
    assert shown in scrub_words(said, ["my/own/key-0123456789"])


def test_a_gateways_words_keep_their_evidence():
    said = "AuthenticationError: invalid token: expired for [CREDIT_CARD_NUMBER_12], DE89370400440532013000"
    assert scrub_words(said, [], planted="pay DE89370400440532013000") == said


@pytest.mark.parametrize(
    "path", ["/services/T0/B0/{}", "/bot12:{}/sendMessage", "/hooks/{}?wait=true", "/trigger?code={}"]
)
def test_a_webhooks_token_is_found_anywhere_in_its_address(path):
    found = in_address(Message(target="https://hooks.chat.test" + path.format("QwErTyUiOpAsDfGh")))
    assert "QwErTyUiOpAsDfGh" in found and not found & {"services", "hooks.chat.test"}
