"""A scored batch as legs: client to gateway, and gateway to capture, with each leak on its own."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from os.path import commonprefix
from urllib.parse import urlsplit

from leaktap.addon.flows.credentials import MASK, Masker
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
from leaktap.spec.verdict import ExitName

_QUOTED = 60


CauseNames = Mapping[tuple[str, str, str], str]
"""The cause of each finding, by its case, exit and place there. For a broken reply those two are empty."""

_Leaks = dict[object, list[Leak]]


def legs_of(
    inspection: Inspection, target: Target, capture_url: str, run: str = "", must_restore: bool = True
) -> list[Leg]:
    """In the order they began. `run` is the run's name."""
    leaks: _Leaks = defaultdict(list)
    for leak in inspection.leaks:
        if leak.exit is ExitName.CALLER:
            leaks[leak.case.id, leak.hit.message].append(leak)
        elif leak.exchange:
            leaks[leak.exchange.id].append(leak)
    batch = inspection.batch
    cases = {seen.case.id for seen in batch.observations}
    legs = [_upstream(stray, capture_url) for stray in batch.strays]
    for seen in batch.with_twins():
        attempts = list(_client(seen, target))
        for attempt, leg in enumerate(attempts):
            leaks[leg.id] = leaks[seen.case.id, attempt]
        if attempts and seen.case.id in cases:
            attempts[-1].flaw = _flaw(seen, inspection.unreadable.get(seen.case.id), must_restore)
        for leg in (*attempts, *(_upstream(exchange, capture_url) for exchange in seen.exchanges)):
            leg.case, leg.members = seen.case.id, [member.id for member in seen.case.members]
            legs.append(leg)
    for leg in legs:
        leg.run = run
        leg.findings = [_describe(leak, target) for leak in leaks[leg.id]]
        leg.destinations = [(leak.exit.value, leak.where) for leak in leaks[leg.id]]
    return sorted(legs, key=lambda leg: leg.began)


class LateMarks:
    """What is known only when a run ends: the causes, and leaks to logs and files, which have no flow."""

    def __init__(self) -> None:
        self.causes: CauseNames = {}
        self._leaks: dict[str, list[tuple[str, tuple[str, str]]]] = defaultdict(list)

    def add(self, inspection: Inspection, target: Target) -> None:
        for leak in inspection.leaks:
            if leak.exit is not ExitName.CALLER and not leak.exchange:
                self._leaks[leak.case.id].append((_describe(leak, target), (leak.exit.value, leak.where)))

    def put_on(self, leg: Leg) -> Leg:
        """Such a leak is marked on the client's flow of the case that planted the value."""
        cases = [leg.case, *leg.members]
        for case in cases if leg.side == CLIENT else ():
            for finding, destination in self._leaks.get(case, ()):
                leg.findings.append(finding)
                leg.destinations.append(destination)
        places = leg.destinations or ([("", "")] if leg.flaw else [])
        names = (self.causes.get((case, *place)) for place in dict.fromkeys(places) for case in cases)
        leg.causes = list(dict.fromkeys(filter(None, names)))
        return leg


def _describe(leak: Leak, target: Target) -> str:
    """Decoding may uncover a key beside the value, so the excerpt is scrubbed."""
    hit = leak.hit
    place = " ".join(filter(None, (leak.direction, hit.channel, hit.path)))
    if leak.where:
        place = f"{place} to {leak.where}" if leak.exchange else leak.where
    origin = f", planted by {leak.case.id}" if leak.foreign and leak.exchange else ""
    decoding = " > ".join(hit.decoding) or "plain"
    excerpt = hit.value.text.join(map(target.scrub, hit.excerpt.split(hit.value.text)))
    where = f"{hit.value.kind} in {place} ({decoding}, {hit.tier}){origin}"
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


def _upstream(exchange: Exchange, url: str) -> Leg:
    return Leg(
        id=exchange.id,
        side=UPSTREAM,
        url=exchange.origin or url,
        version=exchange.http_version,
        began=exchange.at,
        ended=max(exchange.written, default=exchange.at),
        request=exchange.request,
        response=exchange.response,
        cuts=exchange.cuts,
        route=(exchange.answer and exchange.answer.dialect) or "",
        error=exchange.problem or "",
    )


def _client(seen: Observation, target: Target) -> Iterator[Leg]:
    request = _request(seen.case, target)
    for attempt, reply in enumerate(seen.replies):
        yield Leg(
            id=str(uuid.uuid4()),
            side=CLIENT,
            url=target.shown_route(seen.case.route),
            began=reply.sent_at,
            ended=reply.ended_at,
            request=_request(forerunner(seen.case), target) if seen.case.resent and not attempt else request,
            response=reply.message if reply.status else None,
            cuts=tuple(length for _, length in reply.arrivals),
            route=seen.case.route,
            error=reply.failure.value if reply.failure else "",
        )


def _request(case: Case, target: Target) -> Message:
    """What the driver sent, without the URL's query, and with its keys and the operator's headers masked."""
    hidden = tuple((name, MASK * 8) for name, _ in target.headers)
    masked = replace(target.as_shown(), key=MASK * 8, other_key=MASK * 8, headers=hidden)
    url, headers, body, method = prepared(case, masked)
    request = Message(
        start=method,
        target=urlsplit(url)._replace(scheme="", netloc="").geturl(),
        headers=tuple((name, value.encode().decode("latin-1")) for name, value in headers),
        body=body,
    )
    return Masker(target.app.secrets).message(request) if target.app else request
