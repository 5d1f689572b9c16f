"""One leg of a case, as data that can cross to another process and become a flow there."""

import uuid
from http.client import responses
from urllib.parse import urlsplit

from mitmproxy import connection, http
from mitmproxy.flow import Error
from msgspec import Struct

from leaktap.addon.proxy import flows
from leaktap.spec.observation import Message
from leaktap.spec.text import encodable

CLIENT = "client to gateway"
UPSTREAM = "gateway to capture"
LEAK_MARK = ":red_circle:"
BROKEN_MARK = ":warning:"


class Leg(Struct, kw_only=True):
    """`url` is the server's. `cuts` has the response body's length after each write or read.

    `findings` describe leaks, and `flaw` a broken reply. `route` names the response's dialect, and `run`
    tells this run's flows from another's in the same mitmweb.
    """

    id: str = ""
    side: str
    case: str = ""
    url: str
    version: str = "HTTP/1.1"
    began: float
    ended: float
    request: Message
    response: Message | None = None
    cuts: tuple[int, ...] = ()
    route: str = ""
    error: str = ""
    findings: list[str] = []
    flaw: str = ""
    run: str = ""

    @property
    def comment(self) -> str:
        leaks = f"LEAK {'; '.join(self.findings)}" if self.findings else ""
        return " | ".join(filter(None, (leaks, self.broken, self.case, self.side, self.run)))

    @property
    def broken(self) -> str:
        return f"BROKEN {self.flaw}" if self.flaw else ""


def to_flow(leg: Leg) -> http.HTTPFlow:
    url = urlsplit(leg.url)
    address = (url.hostname or "", url.port or (443 if url.scheme == "https" else 80))
    client = connection.Client(
        peername=("127.0.0.1", 0), sockname=address, timestamp_start=leg.began, tls=url.scheme == "https"
    )
    flow = flows.new_flow(client, connection.Server(address=address), leg.request, leg.version)
    flow.id, flow.live = leg.id or str(uuid.uuid4()), False
    flow.timestamp_created = flow.request.timestamp_start = flow.request.timestamp_end = leg.began
    if reply := leg.response:
        status = int(reply.start)
        flow.response = flows.new_response(leg.version, status, reply.headers)
        flow.response.data.reason = (reply.target or responses.get(status, "")).encode("latin-1", "replace")
        flow.response.raw_content = reply.body
        flow.response.timestamp_start, flow.response.timestamp_end = leg.began, leg.ended
    flow.error = Error(leg.error, leg.ended) if leg.error else None
    flow.marked = LEAK_MARK if leg.findings else BROKEN_MARK if leg.flaw else ""
    flow.comment = encodable(leg.comment)
    flow.metadata[flows.METADATA] |= {
        "case": encodable(leg.case),
        "leg": leg.side,
        "route": leg.route,
        "cuts": list(leg.cuts),
        "findings": [encodable(finding) for finding in (*leg.findings, leg.broken) if finding],
        "run": encodable(leg.run),
    }
    return flow
