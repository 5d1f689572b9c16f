"""Exchanges as ordinary mitmproxy flows, for other addons, mitmweb and flow files."""

import re
import time
from http.client import responses
from urllib.parse import urlsplit

from mitmproxy import connection, http

from leaktap.spec.observation import Headers, Message

METADATA = "leaktap"
"""The key in `flow.metadata` for what a flow has no field for. It holds only types that can be saved."""

_ORIGIN = re.compile(r"\Ahttps?://[^/?]*(?=/)")


def new_flow(
    client: connection.Client, server: connection.Server, message: Message, version: str, problem: str = ""
) -> http.HTTPFlow:
    now = time.time()
    flow = http.HTTPFlow(client, server, live=True)
    flow.request = http.Request(
        host=client.sockname[0],
        port=client.sockname[1],
        method=message.start.encode("latin-1"),
        scheme=b"https" if client.tls else b"http",
        authority=message.header(":authority").encode("latin-1"),
        path=b"",
        http_version=version.encode(),
        headers=http.Headers(),
        content=b"",
        trailers=None,
        timestamp_start=now,
        timestamp_end=now,
    )
    flow.metadata[METADATA] = {"problem": str(problem) or None}
    set_message(flow, message)
    return flow


def set_origin(flow: http.HTTPFlow, origin: str) -> None:
    """Show an intercepted request under the host that it was meant for."""
    if origin:
        parts, data = urlsplit(origin), flow.request.data
        data.scheme, data.host = parts.scheme.encode(), parts.hostname or ""
        data.port = parts.port or (443 if parts.scheme == "https" else 80)


def set_message(flow: http.HTTPFlow, message: Message) -> None:
    """Put in a flow the parts of a request that can hold a value or a credential."""
    data = flow.request.data
    data.path = _ORIGIN.sub("", message.target).encode("latin-1", "replace")
    data.headers, data.content = _fields(message.headers), message.body
    data.trailers = _fields(message.trailers) if message.trailers else None
    flow.metadata[METADATA] |= {
        "extensions": list(message.extensions),
        "trailers": [list(field) for field in message.trailers],
        "unparsed": message.unparsed,
    }


def message_of(flow: http.HTTPFlow) -> Message:
    """What `set_message` put there."""
    data, about = flow.request.data, flow.metadata[METADATA]
    return Message(
        target=data.path.decode("latin-1"),
        headers=tuple(
            (name.decode("latin-1"), value.decode("latin-1")) for name, value in data.headers.fields
        ),
        extensions=tuple(about["extensions"]),
        trailers=tuple(map(tuple, about["trailers"])),
        body=data.content or b"",
        unparsed=about["unparsed"],
    )


def new_response(version: str, status: int, headers: Headers) -> http.Response:
    return http.Response(
        http_version=version.encode(),
        status_code=status,
        reason=responses.get(status, "").encode(),
        headers=_fields(headers),
        content=b"",
        trailers=None,
        timestamp_start=time.time(),
        timestamp_end=None,
    )


def _fields(headers: Headers) -> http.Headers:
    return http.Headers(
        [
            (name.encode("latin-1"), value.encode("latin-1", "replace"))
            for name, value in headers
            if name[:1] != ":"
        ]
    )
