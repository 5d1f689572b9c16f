"""What must hold for any bytes, parser by parser, and a few inputs to start from. None opens a socket."""

import asyncio
import base64
import gzip
import hashlib
import json
import random
import socket
import struct
import zlib
from contextlib import closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import quote

import brotli
import msgspec
import zstandard
from mitmproxy.io import tnetstring

from leaktap.addon.provider import Provider
from leaktap.addon.provider.examples import arguments_for
from leaktap.addon.provider.receipts import receipt
from leaktap.addon.provider.structured import form_asked
from leaktap.addon.proxy.http2 import PREFACE
from leaktap.addon.proxy.request import ReadFailure, Request
from leaktap.addon.proxy.tls import HANDSHAKE
from leaktap.addon.proxy.wire import Wire
from leaktap.addon.scan import Scanner, decode_body
from leaktap.addon.scan.packed import unpack
from leaktap.cli.exits.logs import LogSearch
from leaktap.cli.exits.origins import Owners
from leaktap.cli.exits.spool import Spool, is_compressed
from leaktap.cli.exits.traces import traces
from leaktap.cli.options.app import read_application
from leaktap.cli.options.app_starter import app_starter
from leaktap.cli.options.shell import shown_command
from leaktap.cli.options.traffic import read_shapes
from leaktap.cli.targets.app import Visit
from leaktap.cli.targets.seal.contacts import Contact, Way
from leaktap.cli.targets.seal.names import Names
from leaktap.cli.targets.seal.reading import Reader
from leaktap.fixtures.documents import BODY, FORMATS, WORD
from leaktap.fixtures.evaluation.files import read_corpus
from leaktap.fixtures.evaluation.labels import Labels
from leaktap.fixtures.records import record_like
from leaktap.fixtures.variants import SECOND_ORDER
from leaktap.spec import eventstream, forms, jsontext, sse
from leaktap.spec.attachments import attachment_in
from leaktap.spec.case import Say, Script
from leaktap.spec.dialects import DIALECTS, Delta, read_reply
from leaktap.spec.documents import DocumentReader
from leaktap.spec.errors import LeaktapError
from leaktap.spec.masks import leftover
from leaktap.spec.observation import Message
from leaktap.spec.values import Value
from leaktap.spec.verdict import ExitName
from support.own_requests import CHAT, MESSAGES, har
from support.scan_traffic import chat_stream, cut, post
from support.scripts import MARKER, PASSAGE, answer, body_of, request
from support.wire import frame
from support.wire_samples import HTTP1, HTTP2, read

SSN = Value("ssn", "912-34-5678", ".dd.dd.dddd")
EMAIL = Value("email", "qzkvt.wxbnrhj@example.com", "aaaaa.aaaaaaa............")
VALUES = (SSN, EMAIL)
SCANNER = Scanner(VALUES)
CODINGS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstandard.compress}
ARMOURS = (base64.b64encode, base64.b32encode, base64.b16encode, lambda data: quote(data).encode())
SIDE_ROUTES = ("/v1/models", "/v1/moderations", "/v1/messages/count_tokens")
LOOP = asyncio.new_event_loop()


def pieces(data):
    """`data` cut in a way that depends on nothing else, so that a find can be replayed."""
    rng = random.Random(data)
    cuts = sorted(rng.randrange(len(data) + 1) for _ in range(rng.choice((1, 4, 40))))
    return [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]


def has_whole(scan, value):
    return any(hit.value == value and hit.conclusive and hit.share == 1 for hit in scan.hits)


def scanner(data):
    """A literal value is found whatever surrounds it, and earlier scans do not change the result."""
    head, *rest = pieces(data)
    text = head.decode("latin-1")
    messages = [
        Message(target=text, headers=((text, text),), extensions=(head,), unparsed=head),
        Message(body=b"%s %s %s" % (head, EMAIL.text.encode(), b"".join(rest))),
        Message(body=data),
    ]
    scan = SCANNER.scan(messages[1:2], [SSN])
    assert has_whole(scan, EMAIL)
    scan = SCANNER.scan(messages[::2], VALUES)
    assert scan == Scanner(VALUES).scan(messages[::2], VALUES)
    assert not any(value.text in hit.path for hit in scan.hits for value in VALUES)


def scanner_seeds():
    yield chat_stream(random.Random(0), cut(f"{SSN.text} or qzkvt***@example.com", 3)).body
    yield json.dumps({"a": ["912-34", {"index": 0, "b": '{"c": "-5678"}'}], "n": [1, 2.5]}).encode()
    yield b'--B\r\nContent-Disposition: form-data; name="f"\r\n\r\n{"a": "912-34-567*"}\r\n--B--'
    yield b"a=912%2D34&b=5678"
    yield b': c\nid: 1\nevent: e\ndata: {"a": "x"}\n\ndata: {"a": "y"}\n\n'


def decoders(data):
    """An encoded value is found whatever was encoded with it, and a bad coding is only a `ValueError`."""
    head, *rest = pieces(data)
    armour = ARMOURS[len(data) % len(ARMOURS)]
    scan = SCANNER.scan(
        [post({"a": armour(b"%s %s %s" % (head, EMAIL.text.encode(), b"".join(rest))).decode()})]
    )
    assert has_whole(scan, EMAIL)
    SCANNER.scan([Message(unparsed=data)], VALUES)
    for coding in CODINGS:
        with suppress(ValueError):
            decode_body(post(data, ("Content-Encoding", coding)))


def decoder_seeds():
    plain = SSN.text.encode()
    packed = [pack(plain) for pack in CODINGS.values()]
    yield from packed
    for data in (*packed, SSN.text.encode("utf-16"), hashlib.sha1(plain).digest()):
        yield from (armour(data) for armour in ARMOURS)
    yield str(list(plain)).encode()
    yield r"\u0039 \x31 \062 \u{33} \U00000034 %u0035 &#54; &#x37; &commat; U+0038 =39 ９é".encode()


def events(data):
    """The events do not depend on how the bytes are cut, and survive being written again."""

    def decode(chunks):
        decoder = sse.Decoder()
        return (
            [event for chunk in chunks for event in decoder.feed(chunk)],
            decoder.unfinished(),
            decoder.other,
        )

    whole = decode([data])
    assert decode(pieces(data)) == whole
    assert sse.decode(b"".join(event.encode() for event in whole[0])) == whole[0]


def event_seeds():
    yield "\ufeffevent: a\r\ndata: é\r\ndata\r\n\r\n: c\rid: 1\rdata:😀\r\rdata: x".encode()


def frames(data):
    """The events do not depend on how the bytes are cut, whatever a frame with good checksums holds."""
    split = data[0] if data else 0
    framed = struct.pack(">II", len(data) + 16, min(split, len(data)))
    framed += zlib.crc32(framed).to_bytes(4) + data
    stream = framed + zlib.crc32(framed).to_bytes(4) + data
    decoder, whole = eventstream.FrameDecoder(), eventstream.FrameDecoder().feed(stream)
    assert whole
    assert [event for chunk in pieces(stream) for event in decoder.feed(chunk)] == whole


def frame_seeds():
    yield eventstream.encode(sse.Event('{"text":"é"}', "contentBlockDelta"))
    yield b"\x0b:event-type\x07\x00\x01x\x01a\x00{}"


def greeting(data):
    """Whatever a gateway answers, an MCP greeting ends in a session or in a clear error."""
    steps, reply = DIALECTS["mcp"].greet(), None
    try:
        while True:
            steps.send(reply)
            reply = Message(start="200", body=data)
    except StopIteration as done:
        assert done.value.outgoing(done.value.ask("hi", True)).body["method"] == "tools/call"
    except LeaktapError as error:
        assert error.cause


def greeting_seeds():
    tool = {"name": "leaktap_look_up", "inputSchema": {"properties": {"query": {"x-mcp-header": "Query"}}}}
    result = {"supportedVersions": ["2026-07-28"], "protocolVersion": "2025-06-18", "tools": [tool]}
    yield json.dumps({"result": result | {"nextCursor": "a"}}).encode()


def dialects(data):
    """Any reply can be read, and what is read has the declared types."""
    for dialect in DIALECTS.values():
        reading = read_reply(dialect, Message(body=data))
        assert all(isinstance(text, str) for text in (*reading.texts.values(), *reading.summary.values()))
        assert isinstance(reading.finish, str | None)


def reply_seeds():
    for dialect in DIALECTS.values():
        yield json.dumps(dialect.error(500, "no")).encode()
        for field in dialect.fields + dialect.rare_fields or [None]:
            asked, texts = dialect.ask("hi", True), {field: '{"a": "b"}'} if field else {}
            yield json.dumps(dialect.whole(asked, texts, "stop")).encode()
            if field:
                stream = dialect.stream(asked, [Delta(field, texts[field])], "stop")
                yield b"".join(dialect.encode(asked, [event for event, _ in stream]))


def provider(data):
    """Any request on any route gets an answer that its dialect can read."""
    for dialect, target in [
        *((d, f"/v1{d.path}") for d in DIALECTS.values()),
        *((None, r) for r in SIDE_ROUTES),
    ]:
        fields = dialect.fields if dialect else ()
        each = Provider()
        each.arm({MARKER: Script(says=tuple(Say(PASSAGE, field, echo=MARKER) for field in fields))}, MARKER)
        response = LOOP.run_until_complete(answer(each, post(data, target=target)))
        assert all(write.data for write in response.writes)
        assert not (
            dialect and response.writes and read_reply(dialect, Message(body=body_of(response))).malformed
        )


def request_seeds():
    extra = {"model": "m", "n": 2, "stream_options": {"include_usage": True}, "encoding_format": "base64"}
    for route, dialect in DIALECTS.items():
        for stream in (True, False):
            yield request(f"{MARKER} {PASSAGE.text}", route, stream, dimensions=4, **extra).body
            yield json.dumps(dialect.ask(PASSAGE.text, stream, dialect.fields)).encode()


def http1(data):
    """The requests do not depend on how the bytes are cut, and each can be answered."""
    if data.startswith(HANDSHAKE):
        return
    assert read(pieces(data)) == read([data])
    wire = Wire(None)
    for piece in [*pieces(data), None]:
        for event in wire.finish(ReadFailure.TRUNCATED) if piece is None else wire.feed(piece):
            if isinstance(event, Request) and wire.http.wanted(event):
                wire.http.start_reply(event, 200, (("a", "b"),), streamed=True)
                wire.http.write(event, b"reply", streamed=True, end=True)
    wire.farewell()


def http2(data):
    """The same, after the preface."""
    http1(PREFACE + frame(4, b"") + data)


@contextmanager
def saved(data):
    """`data` as a file, which its reader may refuse."""
    with NamedTemporaryFile() as file, suppress(LeaktapError):
        file.write(data)
        file.flush()
        yield Path(file.name)


def traffic(data):
    """A file of requests gives shapes that can be sent, or a clear error."""
    with saved(data) as path:
        for shape in read_shapes(path):
            assert MARKER in json.dumps(shape.body({shape.question: MARKER}))


def traffic_seeds():
    yield from (json.dumps(node).encode() for node in (har(CHAT), CHAT, {"params": MESSAGES}))
    yield tnetstring.dumps(
        {"request": {"path": b"/v1/responses", "headers": [], "content": b'{"input": "a"}'}}
    )


def command(data):
    """Whatever a command holds before it, a quoted password is not repeated."""
    before = data.decode("utf-8", "replace").replace("\0", "")
    assert "Hunter2" not in shown_command(f"{before.replace('Hunter2', '')} -a 'x=Hunter2'")


def corpus(data):
    """A corpus gives spans that lie in their texts, or a clear error."""
    with saved(data) as path:
        for text in read_corpus(path, "own", Labels()):
            assert all(0 <= value.start < value.end <= len(text.text) for value in text.values)


def corpus_seeds():
    yield b"id word tag\n1 Ask O\n2 Ann B-Full Name\n1 Lee PER\n"
    yield b'[["Ask Ann", {"entities": [[4, 7, "PER"]]}], {"tokens": ["Ann"], "tags": ["B-PER"]}]'
    yield b"text,spans\nAsk Ann,\"[{'start': 4, 'end': 7, 'value': 'Ann', 'label': 'PER'}]\"\n"
    yield b"-DOCSTART- O\n\nAsk\tO\nAnn\tB-PER\nLee\tI-PER\n"
    result = [{"value": {"start": 4, "end": 7, "text": "Ann", "labels": ["PER"]}}]
    yield json.dumps([{"data": {"text": "Ask Ann"}, "annotations": [{"result": result}]}]).encode()


def packed(data):
    """Anything can be tried, and a string is read back beside any blob."""
    list(unpack(data))
    text, blob = SSN.text.encode(), data[:100]
    assert text in dict(unpack(msgspec.msgpack.encode([data, SSN.text])))["msgpack"]
    assert text in dict(unpack(b"\x0a%c%b\x12%c%b" % (len(blob), blob, len(text), text)))["protobuf"]


def senders(data):
    """Any request to another host gets a receipt, and any body survives AWS's framing."""
    for coding in ("aws-chunked", "snappy"):
        with suppress(ValueError):
            decode_body(post(data, ("Content-Encoding", coding)))
    framed = b"1\r\na\r\n" + b"%x;a=b\r\n%b\r\n" % (len(data), data) + b"0\r\n\r\n"
    assert decode_body(post(framed, ("Content-Encoding", "aws-chunked"))) == b"a" + data
    text = data.decode("latin-1")
    for target in (text, f"/{text}/discovery/instance?{text}"):
        request = Message(start="POST", target=target, headers=(("authorization", text),), body=data)
        assert receipt(request, "https://host.test").status < 500


def logs(data):
    """A value after any text is found. Only what begins like an archive may hide it."""
    owners = Owners()
    owners.values = dict.fromkeys(VALUES)
    with closing(Spool()) as spool:
        log = spool.open(ExitName.FILE, "log")
        spool.write(log, b"%b\n %b\n" % (data, EMAIL.text.encode()))
        found = {sighting.hit.value for sighting in LogSearch(spool, owners).run()}
    assert EMAIL in found or log.problem or is_compressed(data)


def masks(data):
    """Whatever stands in a value's place can be judged, and any attachment can be read or is none."""
    text = data.decode(errors="replace")
    for value in VALUES:
        hit = leftover(value, text)
        assert hit is None or 0 < hit.share <= 1
    if attachment := attachment_in(f"data:text/plain;base64,{text}"):
        assert attachment_in(attachment.address) == attachment


def names(data):
    """A reply repeats its query's id, and gives an address that leads back to the name."""
    server = Names()
    name, reply = server.answer(data)
    assert not reply or reply[:2] == data[:2]
    if reply[6:8] == b"\0\1" and reply[-4] != 127:
        assert server.host_at(socket.inet_ntoa(reply[-4:])) == name.lower()


def relayed(data):
    """Whatever goes to a local service can be read to its end."""
    reader, contact = Reader(), Contact(Way.RELAYED, "127.0.0.1:1", connection=1)
    for piece in (b"", data[:40], data[40:]):
        assert all(each.where == contact.where for each in reader.read(contact._replace(data=piece)))
    list(reader.finish())


def documents(data):
    """Any bytes can be tried, and a document is read whatever stands before it."""
    DocumentReader().read(data)
    contents = DocumentReader().read(b" " + data + WORD.write(SSN.text, "runs"))
    assert contents.problems or any(SSN.text in text for text in contents.texts)


def traced(data):
    """A trace begins in one of the texts, and has two far values among its five."""
    for trace in traces(texts := data.split(b"\0")):
        assert trace.text < len(texts) and len(trace.far) == 2 and max(trace.far) < 5


def trace_seeds():
    middles = (b"bcdefg", b"xcdefg", b"hijklm", b"bcdxfg", b"nopqrs", b"bcdefx")
    middles += (*(middles[1 + turn] for turn in SECOND_ORDER), middles[0])
    forms = (
        lambda middle: b'"a%b@host"' % middle,
        lambda middle: base64.b64encode(gzip.compress(b"write to a%b@host" % middle, mtime=0)),
        lambda middle: repr([(byte - 110) / 1e6 for byte in middle * 3]).encode(),
    )
    return [b"\0".join(map(form, middles)) for form in forms]


UPGRADE = b"GET /v1/realtime HTTP/1.1\r\nUpgrade: websocket\r\nSec-WebSocket-Key: a2V5\r\n\r\n"


def websocket(data):
    """A message before any other bytes is reported whole."""
    wire = Wire(None)
    said = b"\x81" + bytes([0x80 + len(SSN.text)]) + bytes(4) + SSN.text.encode()
    events = [event for piece in (UPGRADE, *pieces(said + data)) for event in wire.feed(piece)]
    wire.finish(ReadFailure.TRUNCATED)
    assert events[1].body == SSN.text.encode()


def uploads(data):
    """Any bytes can be read as a form, and come back whole as a form's file."""
    forms.parse_body(f"{forms.MULTIPART}; boundary=b", data)
    form = {"filename": "a", "file": f"data:application/pdf;base64,{base64.b64encode(data).decode()}"}
    assert forms.parse_body(*forms.encode(form)) in (form, None)


def curl(data):
    """A pasted command is refused with a message, or gives a table whose request can be filled in."""
    with suppress(LeaktapError):
        chat = app_starter("curl " + data.decode(errors="replace")).chat
        Visit(read_application({"chat": chat}, Path("/nonexistent"))).new_conversation().request("chat", "a")


def schemas(data):
    """Whatever an application calls a schema or a sample, arguments and a record can be made from it."""
    node = jsontext.parse(data)
    assert isinstance(arguments_for(node if isinstance(node, dict) else {}, "key"), dict)
    for asked in (
        node if isinstance(node, dict) else {},
        {"format": node, "prompt": f"Reply in JSON: {node}"},
    ):
        form = form_asked(asked, "key")
        assert form is None or form.json
    record_like(node if isinstance(node, dict | list) else None, "email", "value", "passage")


CURL_SEEDS = [
    rb"""'https://a.test/chats/1a?key=k' -H 'a: b' -b c=d --data-raw $'{"text":"it\'s"}' --compressed""",
    b"a.test -XPUT -u a:$B -F 'q={{text}};type=text/xml' -F f=@a.txt",
]
SCHEMA_SEED = {"properties": {"a": {"anyOf": [{"$ref": "#"}]}, "b": {"type": "integer", "minimum": 1}}}

TARGETS = {
    "curl": (curl, lambda: CURL_SEEDS),
    "schemas": (schemas, lambda: [json.dumps(SCHEMA_SEED).encode(), b'[{"mail": null, "pattern": "a+"}]']),
    "websocket": (websocket, lambda: [b"\x02\x81\0\0\0\0a\x89\x80\0\0\0\0\x88\x80\0\0\0\0", b"\xff\xff"]),
    "uploads": (
        uploads,
        lambda: [b'--b\r\nContent-Disposition: form-data; name="a"; filename="b"\r\n\r\n\r'],
    ),
    "traces": (traced, trace_seeds),
    "names": (names, lambda: [b"id\1\0\0\1" + bytes(6) + b"\4host\4test\0\0\1\0\1"]),
    "relayed": (relayed, lambda: [*HTTP1, PREFACE + b"".join(HTTP2), b"*1\r\n$4\r\nPING\r\n"]),
    "documents": (documents, lambda: [format.write(EMAIL.text, BODY) for format in FORMATS]),
    "masks": (masks, lambda: [f"{SSN.text[:7]}<SSN_1>".encode(), b"xxx-xx-REDACTED", b"bm90ZXM="]),
    "packed": (packed, lambda: [b"\x0a\x05\x0a\x03abc\x18\xff\xff\xff\x7f", b"\x92\xa1a\x81\x01\xc4\x01b"]),
    "senders": (senders, lambda: [b"Action=AssumeRole", b"/s3/aws4_request?uploads", b"\3\x08abc", b"//[a"]),
    "logs": (logs, lambda: [b"\x1b[31mred\n", gzip.compress(b"line"), b"PK\x03\x04", b"H4sIAAAA\0"]),
    "command": (command, lambda: [b"A=1 serve --port 4000 2>&1 && curl -u 'a:b' \"http://c:d@e.test/f\""]),
    "traffic": (traffic, traffic_seeds),
    "corpus": (corpus, corpus_seeds),
    "scanner": (scanner, scanner_seeds),
    "decoders": (decoders, decoder_seeds),
    "sse": (events, event_seeds),
    "frames": (frames, frame_seeds),
    "greeting": (greeting, greeting_seeds),
    "dialects": (dialects, reply_seeds),
    "provider": (provider, request_seeds),
    "http1": (http1, lambda: [*HTTP1, b"".join(HTTP1)]),
    "http2": (http2, lambda: [*HTTP2, b"".join(HTTP2)]),
}
