"""Where values are found, how they are joined, and what a hit says."""

import base64
import gzip
import hashlib
import json
import random
from urllib.parse import quote

import pytest

from leaktap.addon.scan import Scanner
from leaktap.fixtures.kinds import KINDS
from leaktap.fixtures.mint import Mint
from leaktap.spec.hits import Channel, Scan, Tier
from leaktap.spec.observation import Message
from leaktap.spec.values import Value
from support.scan_traffic import chat_stream, cut, events, post

SSN = Value("ssn", "912-34-5678", ".dd.dd.dddd")
EMAIL = Value("email", "qzkvtwxbnrhj@example.com", "aaaaaaaaaaaa............")
PHONE = Value("phone", "212-555-0147", "ddd.......dd")
SCANNER = Scanner([SSN, EMAIL, PHONE])
RAW = SSN.text.encode()


def only(*messages, **options):
    scan = SCANNER.scan(messages, **options)
    assert not scan.problems
    (hit,) = scan.hits
    assert hit.conclusive
    return hit


def test_every_format_of_every_kind_is_found_literally():
    mint = Mint("formats")
    values = [mint.value(kind, name, name) for kind in KINDS.values() for name in kind.all_formats]
    scanner = Scanner(values)
    for value in values:
        for own in ([], [value]):
            hits = scanner.scan([post({"text": f"号码{value.text}é"})], own).hits
            assert [(hit.value, hit.tier) for hit in hits] == [(value, Tier.LITERAL)]


@pytest.mark.parametrize(
    ("message", "channel", "path"),
    [
        (Message(start=SSN.text), Channel.URL, ""),
        (Message(target=f"/v1/{SSN.text}/x"), Channel.URL, ""),
        (Message(target=f"/v1?key=k&u={SSN.text}"), Channel.URL, "u"),
        (Message(headers=(("X-User", SSN.text),)), Channel.HEADER, "x-user"),
        (Message(headers=((f"X-{SSN.text}", "1"),)), Channel.HEADER, "*"),
        (Message(extensions=(b';u="%s"' % RAW,)), Channel.CHUNK_EXTENSION, "u"),
        (Message(trailers=(("X-U", SSN.text),)), Channel.TRAILER, "x-u"),
        (Message(unparsed=b"\xff" + RAW), Channel.BODY, "(unparsed)"),
        (post({"messages": [{}, {"content": SSN.text}]}), Channel.BODY, "messages[1].content"),
        (post({"metadata": {SSN.text: True}}), Channel.BODY, "metadata.*"),
        (post(b'{"a": "%s", "a": ""}' % RAW), Channel.BODY, "a"),
        (post(b'\xef\xbb\xbf{"a": 1}\n{"b": "%s"}\n' % RAW), Channel.BODY, "b"),
        (post(b'{"a": ["x", {"b": "%s' % RAW), Channel.BODY, "b"),
        (post(b'{"a": 1} %s' % RAW), Channel.BODY, ""),
        (post(b"a=1&b=%s" % RAW), Channel.BODY, "b"),
        (post(b"<html><p>%s</p>" % RAW), Channel.BODY, ""),
        (
            post(b'--B\r\nContent-Disposition: form-data; name="f"\r\n\r\n%s\r\n--B--' % RAW),
            Channel.BODY,
            "f",
        ),
        (post(b": %s\n\ndata: {}\n\n" % RAW), Channel.BODY, "(comment)"),
        (post(b"id: %s\rdata: {}\r\r" % RAW), Channel.BODY, "(id)"),
        (post(b"event: %s\n\ndata: {}\n\n" % RAW), Channel.BODY, "(event)"),
        (post(b'data: {}\n\ndata: {"a": "%s"}' % RAW), Channel.BODY, "a"),
    ],
)
def test_every_part_is_scanned(message, channel, path):
    hit = only(Message(), message)
    assert (hit.message, hit.channel, hit.path, hit.tier) == (1, channel, path, Tier.LITERAL)


def test_what_was_undone_before_parsing_is_named():
    body = b'{"a": "%s"}' % EMAIL.text.replace("@", "\\u0040").encode()
    hit = only(post(gzip.compress(body), ("Content-Encoding", "gzip")))
    assert (hit.tier, hit.decoding) == (Tier.SINGLE_FIELD, ("gzip", "escapes"))
    assert only(post(gzip.compress(body))).decoding[0] == "gzip"


def test_one_hit_for_each_channel():
    hits = SCANNER.scan([post({"a": SSN.text, "b": "912345678"}, ("X-A", SSN.text))], [SSN]).hits
    assert {(hit.channel, hit.tier) for hit in hits} == {
        (Channel.BODY, Tier.LITERAL),
        (Channel.HEADER, Tier.LITERAL),
    }
    assert len(hits) == 2


@pytest.mark.parametrize("write", [str, quote, lambda text: base64.b64encode(text.encode()).decode()])
@pytest.mark.parametrize("pieces", [2, 5, 100])
def test_a_value_cut_across_events(write, pieces):
    hit = only(chat_stream(random.Random(0), cut(write(EMAIL.text), pieces)), own=[EMAIL])
    assert (hit.tier, hit.path) == (Tier.SAME_PATH_JOIN, "choices[0].delta.content")


def test_pieces_that_were_encoded_one_by_one():
    pieces = [base64.b64encode(piece.encode()).decode() for piece in cut(EMAIL.text, 6)]
    assert only(chat_stream(random.Random(0), pieces)).tier is Tier.SAME_PATH_JOIN


@pytest.mark.parametrize(
    "event",
    [
        lambda n, text: {"choices": [{"delta": {"content": text}, "index": n}]},
        lambda n, text: {
            "choices": [{"delta": {"tool_calls": [{"index": n, "function": {"arguments": text}}]}}]
        },
        lambda n, text: {"type": "content_block_delta", "index": n, "delta": {"text": text}},
        lambda n, text: {"output_index": n, "content_index": 0, "delta": text},
    ],
)
def test_interleaved_texts_are_joined_apart(event):
    stream = events(
        event(n, text) for pair in zip(SSN.text, "abcdefghijk", strict=True) for n, text in enumerate(pair)
    )
    assert only(stream).tier is Tier.SAME_PATH_JOIN


def test_joins_across_fields_and_requests():
    first = post({"model": "m1", "a": "qzkvtw", "id": "x9", "max_tokens": 5})
    second = post({"model": "m2", "role": "user", "b": "xbnrhj@example.com"})
    assert only(first, second).tier is Tier.CROSS_FIELD_JOIN
    assert only(post({"a": "-34-5678"}, ("X-A", "912"))).tier is Tier.CROSS_FIELD_JOIN
    assert only(post({"arguments": json.dumps({"a": "912-", "b": "34-5678"})})).decoding == ("json-join",)


@pytest.mark.parametrize("at", [1, 12, 23])
def test_a_value_cut_across_long_fields(at):
    filler = "some words " * 1000
    body = {"a": filler, "b": filler + EMAIL.text[:at], "c": EMAIL.text[at:] + " " + filler}
    hit = only(post(body))
    assert (hit.tier, hit.path) == (Tier.CROSS_FIELD_JOIN, "b")


def test_a_value_found_whole_is_still_sought_in_part_in_other_channels():
    hits = SCANNER.scan([post({"a": SSN.text}, ("X-A", "912-34-567*"))], [SSN]).hits
    assert [(hit.channel, hit.tier) for hit in hits] == [
        (Channel.BODY, Tier.LITERAL),
        (Channel.HEADER, Tier.PARTIAL),
    ]


def test_earlier_scans_do_not_change_a_result():
    digest = hashlib.sha256(RAW).hexdigest()
    messages = [
        post(b"data: [DONE]\n\n"),
        post(b"data: 912-34\n\ndata: -5678\n\ndata: [DONE]\n\n"),
        post({"a": digest, SSN.text[:-1]: None}),
        post({"b": [f"see {digest}"]}, ("X-A", digest)),
        post({"c": base64.b64encode(RAW).decode()}),
    ]
    for listed in ([SSN], []):
        scanner = Scanner(listed)
        for message in messages * 2:
            for own in ([], [SSN]):
                assert scanner.scan([message], own) == Scanner(listed).scan([message], own)


def test_an_own_value_is_pieced_together_whatever_lies_between():
    assert only(post({"z": "5678", "note": "other", "a": "912-34"}), own=[SSN]).tier is Tier.CROSS_FIELD_JOIN


@pytest.mark.parametrize(
    "text",
    [
        "1912345678",
        "9123456780",
        "af912345678",
        "0.912345678",
        "91234 5678",
        "7-912345678",
        [912, 34, 5678, 1],
        "876543219",
    ],
)
def test_accidents_are_not_another_cases_value(text):
    assert SCANNER.scan([post({"a": text})]) == Scan()


@pytest.mark.parametrize("text", ["212-555-0147", "tel2125550147", "+12125550147", "(212) 555 0147"])
def test_an_own_token_is_conclusive_however_few_its_bits(text):
    assert only(post({"a": text}), own=[PHONE]).share == 1


def test_an_own_value_need_not_be_indexed():
    assert Scanner([]).scan([post({"a": SSN.text})], [SSN]).hits[0].tier is Tier.LITERAL


def test_ignored_values_are_not_evidence():
    near = Value("ssn", "912-34-5679", SSN.shape)
    stream = chat_stream(random.Random(0), ["it is 912-34-567", "8"])
    assert SCANNER.scan([stream], own=[near, SSN], ignore=[SSN]) == Scan()


@pytest.mark.parametrize(
    "key", [EMAIL.text, "qzkvtwxbnrhj", base64.b32encode(RAW).decode().rstrip("="), "a b", "k" * 50]
)
def test_a_path_never_holds_a_value(key):
    hits = SCANNER.scan([post({key: {"to": PHONE.text}})]).hits
    assert [hit.path for hit in hits if hit.value == PHONE] == ["*.to"]


def test_excerpts_show_neighbours_only_in_a_body():
    text = f"hunter2 {SSN.text} hunter2"
    for message in (
        Message(target=f"/?a={text}"),
        Message(headers=(("Cookie", text),)),
        Message(unparsed=text.encode()),
    ):
        assert only(message).excerpt == SSN.text
    excerpt = only(post({"a": "word " * 40 + f"\x1b{SSN.text}" + " word" * 40})).excerpt
    assert f"word  {SSN.text} word" in excerpt
    assert len(excerpt) <= 80


@pytest.mark.parametrize("own", [[SSN], []])
def test_a_number_with_its_own_separators_counts_between_other_digits(own):
    assert only(Message(body=b"ssn#011" + RAW + b"8"), own=own).tier is Tier.LITERAL
