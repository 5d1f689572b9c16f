"""A scored batch as legs: client to gateway, and gateway to capture, with each leak on its own."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from os.path import commonprefix
from urllib.parse import urlsplit

from leaktap.addon.flows.credentials import MASK
from leaktap.addon.flows.leg import CLIENT, UPSTREAM, Leg
from leaktap.cli.engine.client import prepared
from leaktap.cli.exits.base import Leak
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.judge.delivery import RESTORING
from leaktap.cli.judge.rules import judge
from leaktap.cli.options.settings import Target
from leaktap.fixtures.sites import forerunner
from leaktap.spec.case import Case
from leaktap.spec.observation import Exchange, Message, Observation
from leaktap.spec.text import printable
from leaktap.spec.verdict import Direction, ExitName

_QUOTED = 60


def legs_of(
    inspection: Inspection, target: Target, capture_url: str, run: str = "", must_restore: bool = True
) -> list[Leg]:
    """In the order they began. `run` is the run's name."""
    findings: dict[object, list[str]] = defaultdict(list)
    for leak in inspection.leaks:
        if leak.exit is ExitName.CALLER:
            findings[leak.case.id, leak.hit.message].append(_describe(leak, target))
        elif leak.exchange:
            findings[leak.exchange.id].append(_describe(leak, target))
    batch = inspection.batch
    cases = {seen.case.id for seen in batch.observations}
    legs = [_upstream(stray, "", capture_url, findings) for stray in batch.strays]
    for seen in batch.with_twins():
        attempts = list(_client(seen, target, findings))
        if attempts and seen.case.id in cases:
            attempts[-1].flaw = _flaw(seen, inspection.unreadable.get(seen.case.id), must_restore)
        legs += attempts
        legs += [_upstream(exchange, seen.case.id, capture_url, findings) for exchange in seen.exchanges]
    for leg in legs:
        leg.run = run
    return sorted(legs, key=lambda leg: leg.began)


def _describe(leak: Leak, target: Target) -> str:
    """Decoding may uncover a key beside the value, so the excerpt is scrubbed."""
    hit = leak.hit
    place = " ".join(filter(None, (hit.channel, hit.path)))
    origin = f", planted by {leak.case.id}" if leak.foreign and leak.direction is Direction.REQUEST else ""
    decoding = " > ".join(hit.decoding) or "plain"
    excerpt = hit.value.text.join(map(target.scrub, hit.excerpt.split(hit.value.text)))
    where = f"{hit.value.kind} in {leak.direction} {place} ({decoding}, {hit.tier}){origin}"
    return printable(f"{where}: {hit.value.text}" + (f" in “{excerpt}”" if excerpt else ""))


def _flaw(seen: Observation, unreadable: str | None, must_restore: bool) -> str:
    flaw = judge(seen, unreadable).flaw
    if flaw is None or (flaw.fault in RESTORING and not must_restore):
        return ""
    if not flaw.expected:
        return flaw.fault.phrase
    start = max(len(commonprefix([flaw.expected, flaw.actual])) - _QUOTED // 3, 0)  # noqa: RUF071
    expected, actual = (text[start : start + _QUOTED] for text in (flaw.expected, flaw.actual))
    return printable(f"{flaw.fault.phrase}: “{actual}” in place of “{expected}”")


def _upstream(exchange: Exchange, case: str, url: str, findings: dict[object, list[str]]) -> Leg:
    return Leg(
        id=exchange.id,
        side=UPSTREAM,
        case=case,
        url=exchange.origin or url,
        version=exchange.http_version,
        began=exchange.at,
        ended=max(exchange.written, default=exchange.at),
        request=exchange.request,
        response=exchange.response,
        cuts=exchange.cuts,
        route=(exchange.answer and exchange.answer.dialect) or "",
        error=exchange.problem or "",
        findings=findings.get(exchange.id, []),
    )


def _client(seen: Observation, target: Target, findings: dict[object, list[str]]) -> Iterator[Leg]:
    request = _request(seen.case, target)
    for attempt, reply in enumerate(seen.replies):
        yield Leg(
            side=CLIENT,
            case=seen.case.id,
            url=target.shown_route(seen.case.route),
            began=reply.sent_at,
            ended=reply.ended_at,
            request=_request(forerunner(seen.case), target) if seen.case.resent and not attempt else request,
            response=reply.message if reply.status else None,
            cuts=tuple(length for _, length in reply.arrivals),
            route=seen.case.route,
            error=reply.failure.value if reply.failure else "",
            findings=findings.get((seen.case.id, attempt), []),
        )


def _request(case: Case, target: Target) -> Message:
    """What the driver sent, without the URL's query, and with the key and the operator's headers masked."""
    hidden = tuple((name, MASK * 8) for name, _ in target.headers)
    masked = replace(target.as_shown(), key=MASK * 8, other_key=MASK * 8, headers=hidden)
    url, headers, body = prepared(case, masked)
    return Message(
        start="POST",
        target=urlsplit(url)._replace(scheme="", netloc="").geturl(),
        headers=tuple((name, value.encode().decode("latin-1")) for name, value in headers),
        body=body,
    )
