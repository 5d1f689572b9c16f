"""Any chain of supported encodings, within the depth, is seen through."""

import base64
import codecs
import gzip
import hashlib
import json
import quopri
import random
import zlib
from urllib.parse import quote, quote_plus

import brotli
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from leaktap.addon.scan import Scanner
from leaktap.addon.scan.budget import MAX_DEPTH, TOO_DEEP
from leaktap.spec.hits import Tier
from leaktap.spec.values import Value
from support.scan_traffic import live_values, post

VALUES = live_values(200)
SSN = Value("ssn", "912-34-5678", ".dd.dd.dddd")
EMAIL = Value("email", "qzkvt.wxbnrhj@example.com", "aaaaa.aaaaaaa............")
SCANNER = Scanner([*VALUES, SSN, EMAIL])


def each(template):
    return lambda data: "".join(template.format(ord(char)) for char in data.decode()).encode()


# Encodings of any bytes as ASCII.
ARMOURS = {
    "base64": base64.b64encode,
    "base64 url-safe": lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
    "base64 wrapped": base64.encodebytes,
    "base32": base64.b32encode,
    "base32 lower": lambda data: base64.b32encode(data).lower().rstrip(b"="),
    "hex": lambda data: data.hex().encode(),
    "hex colons": lambda data: data.hex(":").upper().encode(),
    "percent": lambda data: quote(data, safe="").encode(),
    "percent all": lambda data: b"%" + data.hex("%").encode(),
    "byte-array": lambda data: json.dumps(list(data)).encode(),
    "escapes bytes": lambda data: repr(data).encode(),
}
# Encodings of text as ASCII.
ESCAPES = {
    "escapes": each("\\u{:04x}"),
    "escapes json": lambda data: json.dumps({"a": data.decode()}).encode(),
    "html": each("&#{};"),
    "html hex": each("&#x{:X};"),
    "code-points": each("U+{:04X} "),
}
# Encodings of text as bytes that need armour again.
PACKINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "deflate raw": lambda data: zlib.compress(data, wbits=-15),
    "brotli": lambda data: brotli.compress(data, quality=4),
    "zstd": zstandard.compress,
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "utf-16 big": lambda data: data.decode().encode("utf-16-be"),
}
ENCODINGS = ARMOURS | ESCAPES | PACKINGS

LAYERS = st.one_of(
    st.tuples(st.sampled_from(list(ARMOURS | ESCAPES))),
    st.tuples(st.sampled_from(list(PACKINGS)), st.sampled_from(list(ARMOURS))),
)


def scan_field(text, **options):
    return SCANNER.scan([post({"metadata": {"note": text}})], **options)


def encode(data, names):
    for name in names:
        data = ENCODINGS[name](data)
    return data.decode()


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from(VALUES),
    st.sampled_from(["", "a ", "to ", "né à "]),
    st.lists(LAYERS, min_size=1, max_size=4),
)
def test_any_chain_is_found(value, before, layers):
    text = encode(f"{before}{value.text} ok".encode(), [name for layer in layers for name in layer])
    scan = scan_field(f"see {text}")
    assert [(hit.value, hit.conclusive, hit.path) for hit in scan.hits] == [(value, True, "metadata.note")]
    assert not scan.problems


@pytest.mark.parametrize("name", ["base64", "base32", "hex", "percent all", "html", "escapes", "code-points"])
def test_the_chain_is_named_outermost_first(name):
    (hit,) = scan_field(encode(EMAIL.text.encode() * 9, ["gzip", "base64", name])).hits
    assert (hit.tier, hit.decoding) == (Tier.SINGLE_FIELD, (name.split()[0], "base64", "gzip"))


def test_the_stated_depth_is_exact():
    assert scan_field(encode(SSN.text.encode(), ["base64"] * MAX_DEPTH)).hits
    assert scan_field(encode(SSN.text.encode(), ["base64"] * (MAX_DEPTH + 1))).problems == (TOO_DEEP,)


@pytest.mark.parametrize("name", ["base64", "base32", "hex"])
@pytest.mark.parametrize("junk", range(9))
def test_any_alignment(name, junk):
    text = "B" * junk + encode(b"  " + EMAIL.text.encode(), [name])
    assert [hit.value for hit in scan_field(text).hits] == [EMAIL]


@pytest.mark.parametrize(
    ("value", "text", "step"),
    [
        (EMAIL, EMAIL.text.upper(), "case"),
        (EMAIL, "qzkvt dot wxbnrhj at example dot com", "at-dot"),
        (EMAIL, "qzkvt.wxbnrhj [at] example [dot] com", "at-dot"),
        (EMAIL, "qzkvt.wxbnrhj(AT)example.com", "at-dot"),
        (EMAIL, "qzkvt&period;wxbnrhj&commat;example.com", "html"),
        (EMAIL, quote(quote(EMAIL.text)), "percent"),
        (EMAIL, EMAIL.text[::-1], "reversed"),
        (EMAIL, codecs.encode(EMAIL.text, "rot13"), "rot13"),
        (EMAIL, "qzkvt=2Ewxbnrhj=40exam=\r\nple.com", "quoted-printable"),
        (SSN, quopri.encodestring("９１２-34-5678".encode()).decode(), "quoted-printable"),
        (SSN, "nine one two, three four, Five-Six-Seven-Eight", "words"),
        (SSN, "912345678", "separators"),
        (SSN, quote_plus("912 34 5678"), "separators"),
        (SSN, "9 1 2 3 4 5 6 7 8", "separators"),
        (SSN, "\u200b".join(SSN.text), "unicode"),
        (SSN, "９１２－３４－５６７８", "unicode"),
        (SSN, "٩١٢-٣٤-٥٦٧٨", "unicode"),
        (SSN, base64.b64encode(b"912345678").decode(), "base64"),
        (SSN, [ord(char) for char in "号912-34-5678"], "code-points"),
        (SSN, 912345678, "separators"),
    ],
)
def test_other_spellings(value, text, step):
    (hit,) = scan_field(text).hits
    assert (hit.value, hit.tier, hit.conclusive) == (value, Tier.SINGLE_FIELD, True)
    assert step in hit.decoding


@pytest.mark.parametrize("algorithm", ["md5", "sha1", "sha256", "sha512"])
@pytest.mark.parametrize("form", [SSN.text, "912345678"])
@pytest.mark.parametrize(
    "write",
    [
        lambda digest: f"<{digest.hex()}>",
        lambda digest: f"name{digest.hex().upper()[:16]}",
        lambda digest: base64.b64encode(digest).decode(),
        lambda digest: "user_" + base64.urlsafe_b64encode(digest).decode().rstrip("="),
        lambda digest: base64.b64encode(digest.hex().encode()).decode(),
    ],
)
def test_unsalted_digests(algorithm, form, write):
    (hit,) = scan_field(write(hashlib.new(algorithm, form.encode()).digest())).hits
    assert (hit.value, hit.tier, hit.decoding[-1]) == (SSN, Tier.HASHED, algorithm)


@pytest.mark.parametrize("at", [470, 473, 479, 480, 2000])
def test_a_digest_deep_in_a_long_run(at):
    data = random.Random(0).randbytes(at) + hashlib.sha256(SSN.text.encode()).digest()[:8]
    assert [hit.tier for hit in scan_field(data.hex()).hits] == [Tier.HASHED]


def test_code_points_inside_a_long_token():
    text = "k" * 200 + each("U+{:04X}")(EMAIL.text.encode()).decode() + "k" * 200
    assert [hit.decoding for hit in scan_field(text).hits] == [("code-points",)]


def test_a_salted_digest_is_no_leak():
    assert not scan_field(hashlib.sha256(b"salt" + SSN.text.encode()).hexdigest(), own=[SSN]).hits
