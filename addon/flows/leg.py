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

    `findings` describe leaks, whose `destinations` are each an exit and a place there, and `flaw` a broken
    reply. `members` are the cases in a pack. `route` names the response's dialect, and `run` tells this
    run's flows from another's in the same mitmweb.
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
    destinations: list[tuple[str, str]] = []
    causes: list[str] = []
    members: list[str] = []
    flaw: str = ""
    run: str = ""

    @property
    def comment(self) -> str:
        """What matters most comes first, since mitmweb's column is narrow."""
        causes = f", {', '.join(self.causes)}" if self.causes else ""
        failures = []
        if self.findings:
            exits = " and ".join(dict.fromkeys(name for name, _ in self.destinations))
            failures.append(f"{exits} LEAK{causes}: {'; '.join(self.findings)}")
        if self.flaw:
            failures.append(f"reply BROKEN{'' if self.findings else causes}: {self.flaw}")
        members = f"holds {' '.join(self.members)}" if self.members else ""
        return " | ".join(filter(None, (*failures, self.case, self.side, self.run, members)))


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
    broken = f"BROKEN {leg.flaw}" if leg.flaw else ""
    flow.metadata[flows.METADATA] |= {
        "case": encodable(leg.case),
        "leg": leg.side,
        "route": leg.route,
        "cuts": list(leg.cuts),
        "findings": [encodable(finding) for finding in (*leg.findings, broken) if finding],
        "run": encodable(leg.run),
    }
    return flow
