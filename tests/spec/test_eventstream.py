"""Amazon's binary event stream, however it is cut or damaged."""

import struct
import zlib

import pytest
from botocore.eventstream import EventStreamBuffer

from leaktap.addon.flows.credentials import Masker, learn
from leaktap.addon.flows.view import describe
from leaktap.addon.scan import Scanner
from leaktap.spec import eventstream
from leaktap.spec.case import Field
from leaktap.spec.dialects import DIALECTS, Delta, read_reply
from leaktap.spec.hits import Tier
from leaktap.spec.observation import Message
from leaktap.spec.sse import Event
from support.scripts import EMAIL

EVENTS = [Event('{"text":"é 😀"}', "contentBlockDelta"), Event("", "messageStop")]
STREAM = b"".join(map(eventstream.encode, EVENTS))
BEDROCK = DIALECTS["bedrock"]


def frame(headers, payload):
    data = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    data += zlib.crc32(data).to_bytes(4) + headers + payload
    return data + zlib.crc32(data).to_bytes(4)


def saying(*texts):
    events = BEDROCK.stream({}, [Delta(Field.CONTENT, text) for text in texts], "stop")
    return b"".join(BEDROCK.encode({}, [event for event, _ in events]))


def test_botocore_reads_what_is_written():
    buffer = EventStreamBuffer()
    buffer.add_data(STREAM)
    assert [Event(each.payload.decode(), each.headers[":event-type"]) for each in buffer] == EVENTS


def test_the_events_do_not_depend_on_the_cuts():
    for at in range(len(STREAM)):
        decoder = eventstream.FrameDecoder()
        assert decoder.feed(STREAM[:at]) + decoder.feed(STREAM[at:]) == EVENTS
        assert not decoder.rest


def test_headers_of_other_types_are_stepped_over():
    headers = b"\x01a\x00" + b"\x01b\x04\x07\x07\x07\x07" + b"\x0b:event-type\x07\x00\x01x"
    assert eventstream.FrameDecoder().feed(frame(headers, b"{}")) == [Event("{}", "x")]


def test_an_exception_is_read_as_an_error():
    failed = eventstream.encode(Event('{"message":"no"}', eventstream.ERROR))
    assert b"internalServerException" in failed
    assert read_reply(BEDROCK, Message(body=failed)).error


def test_any_damaged_byte_makes_a_reply_malformed():
    stream = saying("one")
    for at in range(len(stream)):
        damaged = stream[:at] + bytes([stream[at] ^ 1]) + stream[at + 1 :]
        assert read_reply(BEDROCK, Message(body=damaged)).malformed


def test_a_saved_stream_loses_its_keys_and_can_still_be_read():
    signed = (
        "AWS4-HMAC-SHA256 Credential=open-sesame/20300131/eu/bedrock/aws4_request, SignedHeaders=content-type"
    )
    secrets = learn(Message(headers=(("authorization", f"{signed}, Signature=abcdef0123"),)))
    assert {"open-sesame", "abcdef0123"} <= secrets
    assert not secrets & {"content-type", "20300131"}
    saved = Masker(secrets).message(Message(body=saying("the key is ", "open-sesame")))
    assert "content: the key is │***********" in describe({"route": "bedrock"}, saved.body, is_request=False)


def test_a_value_is_found_across_frames():
    [hit] = Scanner([EMAIL]).scan([Message(body=saying(*EMAIL.text))], [EMAIL]).hits
    assert (hit.tier, hit.path) == (Tier.SAME_PATH_JOIN, "delta.text")


@pytest.mark.parametrize(
    "body",
    [
        saying("one", EMAIL.text).replace(b"one", b"longer"),
        saying("one") + frame(b"\x01a\x07\x00\x11" + EMAIL.text.encode(), b"{}"),
    ],
    ids=["after a damaged frame", "in a frame's header"],
)
def test_a_value_is_found_where_a_client_does_not_look(body):
    assert Scanner([EMAIL]).scan([Message(body=body)], [EMAIL]).hits
