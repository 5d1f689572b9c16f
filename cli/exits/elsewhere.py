"""The `host`, `output` and `file` exits: the places beside the conversation, where no value belongs.

The model's values count here as much as the caller's. Each leak is charged to the case that planted it.
"""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec.structs import replace

from leaktap.addon.scan import decode_body
from leaktap.cli.exits.base import Evidence, Exit, Leak
from leaktap.cli.exits.numbers import BareNumbers
from leaktap.cli.exits.owners import Owners
from leaktap.spec.exits import UNNAMED
from leaktap.spec.hits import Hit
from leaktap.spec.observation import Exchange, Message
from leaktap.spec.verdict import Direction, ExitName


class HostExit(Exit):
    """Requests that came through the proxy, and were not for a model."""

    name = ExitName.HOST

    def search(self, evidence: Evidence) -> Iterator[None]:
        sent = [stray for stray in evidence.batch.strays if stray.to_other_host and not stray.trusted]
        owners = Owners(origin.case for origin in evidence.origins.recent.values()) if sent else Owners()
        numbers = BareNumbers[Leak]()
        for exchange in sent:
            host = host_name(evidence, exchange)
            what, body = f"A request to {host}", b""
            if exchange.problem:
                evidence.cannot_read(what, exchange.problem)
            with suppress(ValueError):
                body = decode_body(exchange.request)
            own, size = owners.at_risk_in(body), len(body) + len(exchange.request.target)
            numbers.size += size
            for hit in evidence.scan([exchange.request], what, at_risk=own):
                leak = _leak(
                    evidence, self.name, host, replace(hit, conclusive=True), hit.value in own, exchange
                )
                if not numbers.takes(hit, own, size, leak) and hit.conclusive:
                    evidence.keep(leak)
            yield
        for leak in numbers.beyond_luck():
            evidence.keep(leak)


class OutputExit(Exit):
    """Logs are searched as they are read, and a batch has only the sightings."""

    name = ExitName.OUTPUT

    def search(self, evidence: Evidence) -> Iterator[None]:
        for sighting in evidence.batch.sightings:
            if sighting.exit is self.name and _is_planted(evidence, sighting.hit):
                evidence.keep(_leak(evidence, self.name, sighting.where, sighting.hit, sighting.in_own_case))
        yield


class FileExit(OutputExit):
    name = ExitName.FILE


def host_name(evidence: Evidence, exchange: Exchange) -> str:
    """The host that a request was meant for, as a report may show it."""
    host = urlsplit(exchange.origin).netloc
    return UNNAMED if host and evidence.scanner.scan([Message(target=host)]).hits else host


def _is_planted(evidence: Evidence, hit: Hit) -> bool:
    """Scanning the value itself recalls an archived case, and drops the gateway's own words."""
    alone = Message(unparsed=hit.value.text.encode(errors="replace"))
    return any(found.value == hit.value for found in evidence.scan([alone], "A value"))


def _leak(
    evidence: Evidence, name: ExitName, where: str, hit: Hit, own: bool, exchange: Exchange | None = None
) -> Leak:
    origin = evidence.origins[hit.value]
    return Leak(
        case=origin.case,
        direction=Direction.REPLY if origin.injected else Direction.REQUEST,
        site=origin.site,
        hit=hit,
        exchange=exchange,
        foreign=not own,
        exit=name,
        where=where,
    )
