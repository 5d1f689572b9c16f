"""What a repro script plays: a failing case's requests, the provider's answers, and the check to make."""

import asyncio
import json
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from leaktap.addon.provider.provider import Provider
from leaktap.addon.scan import decode_body
from leaktap.cli.causes import repro_runner as runner
from leaktap.cli.causes.conditions import is_elsewhere
from leaktap.cli.causes.failures import Failed, holds_listed
from leaktap.cli.causes.repro_checks import check_for
from leaktap.cli.causes.witnesses import Witnesses
from leaktap.cli.engine.client import prepared
from leaktap.cli.judge.calls import relayed_call
from leaktap.cli.judge.delivery import field_under_test
from leaktap.cli.options.settings import Target
from leaktap.fixtures import harmless
from leaktap.fixtures.sites import forerunner
from leaktap.spec import eventstream, jsontext
from leaktap.spec.case import Breakdown, Case, Framing
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.dialects.mcp import HANDSHAKE, Mcp
from leaktap.spec.markers import marker
from leaktap.spec.observation import Exchange, Message, Observation
from leaktap.spec.reports.common import TargetInfo
from leaktap.spec.values import Passage
from leaktap.spec.verdict import Aspect

_BASE = "http://gateway.test"
_MASK = "~" * 12
_FRAMING_HEADERS = ("content-length", "transfer-encoding", "connection", "date", "cache-control")

_BREAKDOWNS: dict[Breakdown | None, dict[str, Any]] = {
    Breakdown.HANG_UP: {"status": None},
    Breakdown.BREAK_OFF: {"cut_off": True},
}


class Scene(NamedTuple):
    """`check` is source code that calls the runner. A `blind` scene says why it cannot see the fault."""

    calls: Sequence[runner.Call] = ()
    check: str = 'lambda *_: ""'
    blind: str = ""


def scene_of(case_id: str, failed: Failed, witnesses: Witnesses, gateway: TargetInfo) -> Scene:
    if case_id not in witnesses:
        return Scene(blind="the traffic of this case was not kept. Run it alone with the report's command.")
    seen, group, requests = witnesses[case_id]
    case = seen.case
    if holds_listed(case):
        return Scene(blind="this case holds one of your own listed values, which no script may hold.")
    control = harmless.control(case.route, marker("control"), case.streamed)
    calls = [_call(control, seen, gateway, 0, recorded=False)]
    calls += [_call(forerunner(case), seen, gateway, 1, recorded=False)] if case.resent else []
    calls += [_call(one.case, one, gateway, 2 + one.case.turn) for one in group]
    upstream = [_as_text(request) for request in requests]
    got = _as_text(seen.reply.message) if seen.reply else ""
    blind = _out_of_sight(failed, case)
    if calls[-1]["answer"].get("framing") == "bedrock" and case.script.framing not in (
        Framing.PLAIN,
        Framing.CRLF,
    ):
        blind = "the script sends each of Bedrock's frames in one piece, uncompressed"
    owed = _played(case, None, masks=False)["writes"] if failed.aspect is Aspect.DELIVERY else ()
    ideal = b"".join(data for _, data in owed).decode(errors="replace")
    check = None if blind else check_for(failed, seen, group, calls, upstream, got, ideal)
    if check is not None:
        return Scene(calls, check)
    how = failed.finding.encoding if failed.finding.encoding not in (None, "plain") else failed.finding.detail
    return Scene(calls, blind=blind or f"the request was sent, but seeing this fault takes leaktap ({how})")


def _out_of_sight(failed: Failed, case: Case) -> str:
    """Where to look, for a fault that neither the client nor the provider can bring about or see."""
    value = failed.example.value or "the value in the request"
    if is_elsewhere(failed):
        where = failed.finding.where
        return f"the request was sent. Now look for {value} in {where}"
    if "detector" in case.axes:
        return f"stop the gateway's detector, run this again, and look for {value} in what the provider gets"
    if "key" in case.axes:
        return "this fault shows between callers with different keys, and the script has one"
    if case.script.framing is Framing.BROTLI and any(say.echo for say in case.script.says):
        return "the standard library cannot compress with brotli"
    return ""


def _call(
    case: Case, seen: Observation, gateway: TargetInfo, turn: int, recorded: bool = True
) -> runner.Call:
    request, upstream = prepared(case, Target(_BASE, "$KEY", gateway.model)), relayed_call(seen)
    address = Target(gateway.url, routes=tuple(gateway.routes.items())).address_of(case.route)
    # A JSON-RPC reply must repeat the id of the request that it answers.
    recorded &= case.route != Mcp.name
    echoes = [say for say in case.script.says if say.echo]
    answer = _recorded(upstream) if upstream and recorded and not echoes else _played(case, upstream)
    answer |= _BREAKDOWNS.get(case.script.breakdown, {})
    if echoes:
        answer["echo"] = [(say.echo, _pattern(say.passage)) for say in echoes]
    if echoes and answer["headers"]["content-type"] == eventstream.CONTENT_TYPE:
        plain = _played(replace(case, script=replace(case.script, framing=Framing.PLAIN)), upstream)
        frames = [(pause, frame[4:8] + frame[12:-4]) for pause, frame in plain["writes"]]
        answer |= {"framing": "bedrock", "writes": frames}
    elif echoes and case.script.framing is Framing.GZIP:
        answer |= {"framing": "gzip", "headers": answer["headers"] | {"content-encoding": "gzip"}}
    elif case.route == Mcp.name:
        answer["framing"] = "mcp"
    return {
        "turn": turn,
        **({"connection": "shared"} if case.pinned else {}),
        "marker": case.marker,
        **({"base": address} if address else {}),
        **({HANDSHAKE: True} if case.body.get(HANDSHAKE) else {}),
        "path": request.url.removeprefix(_BASE),
        "headers": {name: value for name, value in request.headers if name != "User-Agent"},
        "body": jsontext.parse(request.body) or request.body,
        **_second_step(case, gateway),
        "answer": answer,
    }


def _second_step(case: Case, gateway: TargetInfo) -> dict[str, str]:
    first_reply = Message(body=b'{"id": "RESPONSE_ID"}')
    if not (step := DIALECTS[case.route].sequel({"model": gateway.model, **case.body}, first_reply)):
        return {}
    body = {"body": step.body} if step.body else {}
    return {"then": json.dumps({"method": step.method, "path": step.path, **body})}


def _ending(target: str) -> str:
    """What marks a model request. The rest of its URL may hold a key or a value."""
    return re.split("[/:]", target.partition("?")[0])[-1]


def _recorded(exchange: Exchange) -> dict[str, Any]:
    answer: dict[str, Any] = {"path": _ending(exchange.request.target), "status": None}
    if (response := exchange.response) is None:
        return answer
    cuts = exchange.cuts or (len(response.body),)
    pauses = [0.0, *(round(after - before, 2) for before, after in pairwise(exchange.written))] + [0.0] * len(
        cuts
    )
    return answer | {
        "status": int(response.start),
        "headers": {name: value for name, value in response.headers if name.lower() not in _FRAMING_HEADERS},
        "writes": [
            (pauses[n], response.body[start:end]) for n, (start, end) in enumerate(pairwise((0, *cuts)))
        ],
    }


def _played(case: Case, upstream: Exchange | None, masks: bool = True) -> dict[str, Any]:
    """What the capture would answer, in the API that the gateway asked in, with tildes for what it echoes."""
    path, body = DIALECTS[case.route].outgoing(case.body).path or Mcp.path, dict(case.body)
    if case.route == Mcp.name:
        body = Mcp().outgoing(body).body | {"id": "$ID"}
        body["params"]["_meta"] |= {"progressToken": "$TOKEN"} if case.streamed else {}
    elif upstream and upstream.answer and upstream.answer.dialect:
        path, dialect = upstream.request.target, DIALECTS[upstream.answer.dialect]
        body = body if dialect.name == case.route else dialect.ask("", False, [field_under_test(case)])
        body["stream"] = upstream.answer.streamed
    says = [replace(say, echo=say.echo and case.marker) for say in case.script.says]
    body["heard"] = [
        _MASK.join(say.passage.carriers) if masks else say.passage.text for say in says if say.echo
    ]
    provider = Provider()
    provider.arm({case.marker: replace(case.script, says=tuple(says), hold=None)})
    request = Message(start="POST", target=path, body=json.dumps(body).encode())
    response = asyncio.run(provider.answer(request, case.marker))
    return {
        "path": _ending(path),
        "status": response.status,
        "headers": {name: value for name, value in response.headers if name not in _FRAMING_HEADERS},
        "writes": [(write.pause, write.data) for write in response.writes],
    }


def _pattern(passage: Passage) -> str:
    """Finds what stands in the place of each value, by the words next to it."""
    first, *others = (carrier.strip() for carrier in passage.carriers)
    start = f"{re.escape(passage.opening)}.*?{re.escape(first.removeprefix(passage.opening)[-12:])}"
    return r"\s*(.+?)\s*".join([start, *(re.escape(words[:20]) for words in others)]).replace("\\ ", " ")


def _as_text(message: Message) -> str:
    """A recorded message as the script would have it."""
    fields = (f"{name}: {value}" for name, value in (*message.headers, *message.trailers))
    extras = (data.decode(errors="replace") for data in (*message.extensions, message.unparsed))
    body = message.body
    if message.header("content-encoding") in ("gzip", "deflate"):
        try:
            body = decode_body(message)
        except ValueError:
            body = b""
    return "\n".join([message.target, *fields, *extras]) + "\n\n" + body.decode(errors="replace")
