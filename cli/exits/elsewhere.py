"""The `host`, `output` and `file` exits: the places beside the conversation, where no value belongs.

The model's values count here as much as the caller's. Each leak is charged to the case that planted it.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from leaktap.addon.scan import decode_body
from leaktap.addon.scan.text import skeleton
from leaktap.cli.exits.base import QUOTABLE_BITS, BareNumbers, Evidence, Leak
from leaktap.cli.exits.origins import Owners
from leaktap.cli.exits.texts import joined_pieces, why_unread
from leaktap.spec.hits import Hit, Tier
from leaktap.spec.observation import Message
from leaktap.spec.verdict import ExitName


def search_hosts(evidence: Evidence) -> Iterator[None]:
    """Search the requests that were meant for another host, and not for a model."""
    sent = [stray for stray in evidence.batch.strays if stray.to_other_host and not stray.trusted]
    owners = Owners(origin.case for origin in evidence.origins.recent.values()) if sent else Owners()
    numbers = BareNumbers[Leak]()
    bodies: dict[str, list[bytes]] = defaultdict(list)
    for exchange in sent:
        host = evidence.host_name(exchange)
        what, body = f"A request to {host}", b""
        with suppress(ValueError):
            body = decode_body(exchange.request)
        if problem := exchange.problem or why_unread(body):
            evidence.cannot_read(what, problem, host=host)
        own, size = owners.at_risk_in(body), len(body) + len(exchange.request.target)
        numbers.size += size
        bodies[host].append(body)
        for hit in evidence.scan([exchange.request], what, at_risk=own, host=host):
            sure = replace(hit, conclusive=True)
            leak = evidence.leak_at(ExitName.HOST, host, sure, hit.value in own, exchange)
            if not numbers.takes(hit, own, size, leak) and hit.conclusive:
                evidence.keep(leak)
        yield
    for leak in numbers.beyond_luck():
        evidence.keep(leak)
    for host, texts in bodies.items():
        _search_pieces(evidence, host, joined_pieces(b"\n".join(texts)))
        yield


def _search_pieces(evidence: Evidence, host: str, joined: bytes) -> None:
    """A streamed reply may be reported event by event, or quoted in a string. Few lines need the scanner."""
    known = {leak.hit.value for leak in evidence.leaks if leak.where == host}
    for line in joined.splitlines():
        letters = skeleton(line)
        if {value for index in evidence.origins.indexes for (value, _), _ in index.find(letters)} - known:
            for hit in evidence.scanner.scan([Message(unparsed=line)]).hits:
                is_sure = hit.conclusive and not hit.chance and hit.value.bits >= QUOTABLE_BITS
                if is_sure and hit.tier.rank < Tier.HASHED.rank and hit.value not in known:
                    known.add(hit.value)
                    whole = replace(hit, tier=Tier.SAME_PATH_JOIN, path="")
                    evidence.keep(evidence.leak_at(ExitName.HOST, host, whole, own=False))


def add_sightings(evidence: Evidence) -> Iterator[None]:
    """Output and files are searched once the run is over, and its last batch has only what was found."""
    for one in evidence.batch.sightings:
        if _is_planted(evidence, one.hit):
            evidence.keep(evidence.leak_at(one.exit, one.where, one.hit, one.in_own_case))
    yield


def _is_planted(evidence: Evidence, hit: Hit) -> bool:
    """Scanning the value itself recalls an archived case, and drops the gateway's own words."""
    alone = Message(unparsed=hit.value.text.encode(errors="replace"))
    return any(found.value == hit.value for found in evidence.scan([alone], "A value"))
