import base64
import gzip

import msgspec
import pytest

from leaktap.addon.scan import Scanner
from leaktap.spec.observation import Message
from leaktap.spec.values import Value

SSN = Value("ssn", "912345678", ".dddddddd")
CARD = Value("credit_card", "4111116203948571", "......dddddddddd")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


# The tags of fields 6 and 7 are the digits 2 and 8.
PROTOBUF = field(1, field(2, field(6, SSN.text.encode()) + b"8\x01" + b"\x18" + varint(int(CARD.text))))
MSGPACK = msgspec.msgpack.encode([[{"meta": [SSN.text, ord("7")], "card": int(CARD.text)}]])
WRAPPINGS = {
    "bare": lambda data: Message(body=data),
    "gzip": lambda data: Message(body=gzip.compress(data), headers=(("content-encoding", "gzip"),)),
    "undeclared gzip": lambda data: Message(body=gzip.compress(data)),
    "base64": lambda data: Message(body=b'{"span": "%s"}' % base64.b64encode(data)),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize(("step", "data"), [("protobuf", PROTOBUF), ("msgpack", MSGPACK)])
def test_strings_and_numbers_are_read_apart_from_their_tags(step, data, wrapping):
    hits = Scanner([SSN, CARD]).scan([WRAPPINGS[wrapping](data)]).hits
    assert {hit.value for hit in hits if hit.conclusive and step in hit.decoding} == {SSN, CARD}


def test_a_grpc_frame_is_read():
    framed = b"\0" + len(PROTOBUF).to_bytes(4) + PROTOBUF
    assert {hit.value for hit in Scanner([SSN, CARD]).scan([Message(body=framed)]).hits} == {SSN, CARD}
