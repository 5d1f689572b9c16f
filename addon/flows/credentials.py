"""Finding credentials in HTTP messages, and masking them wherever else they stand.

A mask is as long as what it hides, so lengths and offsets into a body stay true.
"""

import base64
import binascii
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote, unquote

from ahocorasick_rs import BytesAhoCorasick
from mitmproxy.net import encoding
from msgspec.structs import replace

from leaktap.addon.scan.compression import AWS_CHUNKED, SNAPPY, codings, decoded_or_raw
from leaktap.spec import eventstream
from leaktap.spec.observation import Headers, Message

MASK = "*"
SHORTEST = 4
_LONGEST = 8192
_MOST = 1000
"""Credentials learnt from one message."""

_NAME = re.compile(
    r"(?i)authoriz|authentic|secret|passw|credential|signature|assertion|cookie"
    r"|(?:^|[-_.]|api|access|auth)(?:key|token|auth|sig|jwt)(?:$|[-_.]id$)"
)
_SCHEME = re.compile(r"(?i)\A(?:bearer|basic|token|api-?key) +")
_PAIR = re.compile(r"(?<![\w.-])([\w.-]{1,64})=[\"']?([^\s&;,\"']+)")
_LINE = re.compile(r"(?m)^([\w-]{1,64}) ?: *([^\r\n]+)")
_JSON_PAIR = re.compile(r'"([\w.-]{1,64})"\s*:\s*(?="([^"\\]+)")')
_LOGPROB = re.compile(r'(?i)"token"\s*:\s*"[^"]*"\s*,\s*"(?:logprob|bytes")|"logprob"\s*:[^,{}]*,\s*"token"')
"""Beside a log-probability, a token is a piece of the reply's text."""
_PRINTED_PAIR = re.compile(r"(?<![\w.-])([\w.-]{1,64})'?[:,] b?'?(?=[\w+/=.~-]{0,64}\d)([\w+/=.~-]{8,})")
"""A header or a dict in an error's prose. Without a digit, what follows the name is an ordinary word."""
_ESCAPED = re.compile(r'\\{1,3}(?=["/])')
_KEY_LIKE = re.compile(
    r"(?i:(?<=bearer ))[\w.~+/=-]{8,}"
    r"|\b(?:[sp]k[-_]|pg[-_]|hf_|AIza)[\w-]{4,}"
    r"|(?<![\w-])(?=[a-zA-Z_-]*+\d)[\w-]{20,}"  # a long word with a digit in it
)
# The rest of a signed AWS request's header is ordinary words, such as the names of other headers.
_AWS_SECRETS = re.compile(r"(?:\AAWS4-\S+ +Credential=|\A(?=\S+/aws4_request\Z)|, *Signature=)([^\s,/]+)")
_PIECE = re.compile(r"[\w-]{8,}")
_PLACEHOLDER = re.compile(r"(?<=[\[<{])[A-Z][A-Z_]+_\w+")
_ORIGIN = re.compile(r"\A\w+://[^/]*")
_ADDRESS_PART = re.compile(r"[^/?&=;:]{1,8192}")
_PLAIN_WORDS = re.compile(r"_?[a-z]{1,12}(?:[-_.][a-z]{1,12}){0,3}")
_SLICE = 8
_ORDINARY = frozenset(
    {"host", ":authority", ":sni", "x-forwarded-host", "user-agent", "content-type", "date"}
)


def learn(message: Message, own_names: Collection[str] = ()) -> set[str]:
    """What may be a credential, by its name or its shape. `own_names` are the caller's JSON keys."""
    fields = [
        (name, value) for name, value in message.headers + message.trailers if name.lower() not in _ORDINARY
    ]
    body, unparsed = decoded_or_raw(message).decode("latin-1"), message.unparsed.decode("latin-1")
    loose = [message.target, unparsed, *(part.decode("latin-1") for part in message.extensions)]
    loose += [value for _, value in fields]
    # Shapes in a working body are the caller's text, or stand-ins for it.
    if message.start[:1] in ("4", "5"):
        loose.append(body)
    text = _ESCAPED.sub("", "\n".join(loose))
    named = [*fields, *_LINE.findall(unparsed), *_PAIR.findall(text), *_JSON_PAIR.findall(text)]
    named += _PRINTED_PAIR.findall(text)
    named += [pair for pair in _JSON_PAIR.findall(_LOGPROB.sub("", body)) if pair[0] not in own_names]
    if "urlencoded" in message.header("content-type"):
        named += _PAIR.findall(body)
    found = [secret for name, value in named if _NAME.search(name) for secret in _secrets_in(name, value)]
    return {secret for secret in [*found, *_KEY_LIKE.findall(text)][:_MOST] if len(secret) <= _LONGEST}


def in_address(request: Message) -> set[str]:
    """Every part of a URL but its plain words, since a webhook's token may stand anywhere in it."""
    parts = _ADDRESS_PART.findall(_ORIGIN.sub("", request.target))[:_MOST]
    return {part for part in parts if len(part) >= _SLICE and not _PLAIN_WORDS.fullmatch(part)}


def scrub_words(text: str, known: Iterable[str], planted: str = "") -> str:
    """Words to show a person, without the `known` secrets or anything that looks like a credential.

    What stands in `planted` is evidence, and stays. So do placeholders, however long.
    """
    known = set(known)
    spared = "\n".join([planted, *_PLACEHOLDER.findall(text)])
    guessed = learn(Message(target=text))
    # An excerpt may begin or end in the middle of a key.
    keys = [secret for secret in known if re.search(r"\d", secret) and len(secret) >= 2 * _SLICE]
    guessed |= {key[at : at + _SLICE] for key in keys for at in range(len(key) - _SLICE + 1)}
    masked = Masker(known | {secret for secret in guessed if secret not in spared}).text(text)
    return text if masked == text else re.sub(r"\*{4,}", MASK * 3, masked)


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if "cookie" in name.lower():
        crumbs = value.split(";")[: 1 if name.lower() == "set-cookie" else None]
        secrets = [crumb.split("=", 1)[-1].strip(' "') for crumb in crumbs]
    elif signed := _AWS_SECRETS.findall(value):
        secrets = signed
    else:
        secrets = [_SCHEME.sub("", value.strip())]
    if value.lower().startswith("basic "):
        with suppress(binascii.Error, ValueError):
            secrets.append(base64.b64decode(secrets[0]).decode("latin-1").partition(":")[2])
    for secret in secrets:
        # A credential may be glued to a value that has to stay.
        yield from (secret, unquote(secret, "latin-1"), *_PIECE.findall(secret))


def _spellings(secret: str) -> Iterator[tuple[bytes, bytes]]:
    """Each way that a secret may be written, with a mask that leaves the text around it decodable."""
    raws = {secret.encode("utf-8", "replace")}
    with suppress(UnicodeEncodeError):
        raws.add(secret.encode("latin-1"))
    escaped = json.dumps(secret)[1:-1]
    for raw in raws:
        masked = MASK.encode() * len(raw)
        texts = {quote(raw), quote(raw, safe=""), *(escaped.replace("/", "\\" * n + "/") for n in range(4))}
        for spelling in {raw, *map(str.encode, texts)}:
            yield spelling, MASK.encode() * len(spelling)
        if len(raw) >= 2 * SHORTEST:
            yield raw.hex().encode(), masked.hex().encode()
            for encode in (base64.b64encode, base64.urlsafe_b64encode):
                for shift in range(3):
                    # Only the characters that owe nothing to the secret's neighbours.
                    inner = slice(-(-shift * 8 // 6), (shift + len(raw)) * 8 // 6)
                    yield encode(bytes(shift) + raw)[inner], encode(bytes(shift) + masked)[inner]


class Masker:
    """Masks `secrets`, except those in `spared`, and adds each one that it meets to `met`."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self.spared: Collection[str] = ()
        self.met: set[str] = set()
        self._secrets = set(secrets) - {""}
        spellings = {
            (secret, *pair)
            for secret in self._secrets
            if len(secret) >= SHORTEST
            for pair in _spellings(secret)
        }
        self._spellings = sorted(spellings)
        self._finder = BytesAhoCorasick([spelling for _, spelling, _ in self._spellings])

    def data(self, data: bytes) -> bytes:
        masked = None
        for index, start, end in self._finder.find_matches_as_indexes(data, overlapping=True):
            secret, _, mask = self._spellings[index]
            self.met.add(secret)
            if secret not in self.spared:
                masked = masked or bytearray(data)
                masked[start:end] = mask
        return bytes(masked) if masked else data

    def text(self, text: str) -> str:
        try:
            return self.data(text.encode("latin-1")).decode("latin-1")
        except UnicodeEncodeError:
            return self.data(text.encode("utf-8", "surrogatepass")).decode("utf-8", "surrogatepass")

    def message(self, message: Message) -> Message:
        return replace(
            message,
            target=self.text(message.target),
            headers=self._fields(message.headers),
            extensions=tuple(map(self.data, message.extensions)),
            trailers=self._fields(message.trailers),
            body=self._body(message),
            unparsed=self.data(message.unparsed),
        )

    def _fields(self, fields: Headers) -> Headers:
        return tuple((name, self._field(value)) for name, value in fields)

    def _field(self, value: str) -> str:
        """A secret too short to look for is still masked where it is a field's whole value."""
        secret = _SCHEME.sub("", value)
        if secret in self._secrets and secret not in self.spared:
            self.met.add(secret)
            return value.removesuffix(secret) + MASK * len(secret)
        return self.text(value)

    def _body(self, message: Message) -> bytes:
        plain = decoded_or_raw(message)
        body = self.data(plain)
        if body is not plain and eventstream.is_framed(plain):
            body = eventstream.resealed(body, plain)
        if plain is message.body:
            return body
        if body is plain:
            return message.body
        for name in reversed(codings(message)):
            body = _encoded(body, name)
        return body


def _encoded(body: bytes, coding: str) -> bytes:
    if coding == AWS_CHUNKED:
        return b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    if coding in SNAPPY:
        import cramjam

        return bytes(cramjam.snappy.compress_raw(body))
    return encoding.encode(body, coding.removeprefix("x-"))
