"""The capture as the gateway's HTTP proxy: which host a request is meant for, and what that host says.

Nothing is ever forwarded. A model request to any host is the provider's to answer. Any other gets the
answer that its sender takes for success, because a sender that fails backs off and may show no more.
"""

import base64
import hmac
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from leaktap.addon.provider import Response, Write
from leaktap.addon.provider.response import json_response
from leaktap.addon.scan.compression import decode_body
from leaktap.spec.capture import PROXY_USER, is_loopback
from leaktap.spec.dialects import for_path
from leaktap.spec.observation import Answer, Message

TUNNEL_OPEN = b"HTTP/1.1 200 Connection established\r\n\r\n"

_USUAL_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[-.:\w]{1,253}", re.ASCII)
_UNNAMED = "http://unnamed.invalid"
_ASKS_A_MODEL = re.compile(
    rb'"(?:model|messages|contents|prompt|input|inputText|instances|texts|requests|jsonrpc)"\s*:|name="purpose"'
)
"""Chat services have a `/messages` too, and storage services a `/files`."""
_STORED_RESPONSE = re.compile(r"/responses/resp_[a-z]+(?:\?|$)")


class Interception:
    """Whether the capture acts as a proxy, and the text with which each source host answers."""

    def __init__(self) -> None:
        self.on = False
        self.sources: Mapping[str, str] = {}

    def source_reply(self, origin: str) -> Response | None:
        parts = urlsplit(origin)
        body = self.sources.get(parts.netloc, self.sources.get(parts.hostname or ""))
        if body is None:
            return None
        kind = "application/json" if body.startswith(("{", "[")) else "text/plain; charset=utf-8"
        return Response(
            headers=(("content-type", kind),), writes=(Write(body.encode()),), answer=Answer(status=200)
        )


def origin_of(url: str, own_address: tuple[str, int]) -> str:
    """A URL's scheme, host and any unusual port. Empty for a bare path, and for the capture itself."""
    if url.startswith(("/", "*")) or not url:
        return ""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or _USUAL_PORTS[parts.scheme]
    except (ValueError, KeyError):
        return _UNNAMED
    if port == own_address[1] and (host == own_address[0] or is_loopback(host)):
        return ""
    if not is_host(host) or parts.scheme not in _USUAL_PORTS:
        return _UNNAMED
    name = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{name}" + (f":{port}" if port != _USUAL_PORTS[parts.scheme] else "")


def is_host(name: str) -> bool:
    return bool(_HOST.fullmatch(name))


def asks_a_model(request: Message) -> bool:
    if request.start != "POST" or for_path(request.target) is None:
        return request.start == "GET" and bool(_STORED_RESPONSE.search(request.target))
    if request.header("anthropic-version"):
        return True
    try:
        return bool(_ASKS_A_MODEL.search(decode_body(request)))
    except ValueError:
        return False


def has_login(request: Message, token: str) -> bool:
    """Other hosts get their own keys, so here the capture's token travels as the proxy's password."""
    wanted = base64.b64encode(f"{PROXY_USER}:{token}".encode())
    offered = request.header("proxy-authorization").partition(" ")[2].strip().encode("latin-1")
    return not token or hmac.compare_digest(offered, wanted)


def login_required() -> Response:
    error = {"error": {"message": "this proxy needs the capture's token as its password"}}
    return json_response(407, error, headers=(("proxy-authenticate", "Basic"),))
