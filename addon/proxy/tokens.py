"""Tells the gateway's requests from strangers', by the capture's token."""

import hmac
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote_to_bytes

from leaktap.addon.provider.response import Response, json_response
from leaktap.addon.scan import Scanner
from leaktap.spec.capture import TOKEN_HEADER
from leaktap.spec.dialects.writing import openai_error
from leaktap.spec.observation import Message
from leaktap.spec.values import Value

_CARRIERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", TOKEN_HEADER)
"""The headers in which providers take a key."""
_CARRIER_LINE = re.compile(rf"(?im)^({'|'.join(_CARRIERS)}):([^\r\n]*)".encode())
_BEARER = re.compile(r"(?i)\Abearer +")
_AWS_KEY_ID = re.compile(r"\AAWS4-\S+ +Credential=([^\s,]+?)/\d{8}/")
_QUERY_KEY = re.compile(r"[?&]key=([^&#]*)")


class TokenFilter:
    """Accepts requests that carry the capture's token, or all requests if none is set.

    `dropped` counts the strangers' requests that were not kept.
    """

    def __init__(self) -> None:
        self.token = ""
        self.dropped = 0
        self._scanner: Scanner | None = None

    def admits(self, request: Message) -> bool:
        token = self.token.encode()
        return not token or any(hmac.compare_digest(offer, token) for offer in _offers(request))

    def watch(self, values: Iterable[Value]) -> None:
        watched = list(values)
        self._scanner = Scanner(watched) if watched else None

    def suspects(self, request: Message) -> bool:
        """Strangers are scanned on arrival, so that no amount of junk can crowd out a leak."""
        return bool(self._scanner and self._scanner.scan([request]).hits)


def unauthorised() -> Response:
    error = openai_error(401, "this request lacks the capture's token")
    return json_response(401, error, headers=(("www-authenticate", "Bearer"),))


def _offers(request: Message) -> Iterator[bytes]:
    """Whatever stands where some API puts its key. A signed AWS request shows only its key's id."""
    yield from map(unquote_to_bytes, _QUERY_KEY.findall(request.target))
    # The lines after a malformed one are unparsed, but the request is still the gateway's.
    lines = (match.groups() for match in _CARRIER_LINE.finditer(request.unparsed))
    unparsed = [(name.decode(), value.decode("latin-1").strip()) for name, value in lines]
    for name, value in (*request.headers, *unparsed):
        if name.lower() in _CARRIERS:
            signed = _AWS_KEY_ID.match(value)
            yield (signed[1] if signed else _BEARER.sub("", value)).encode("latin-1")
