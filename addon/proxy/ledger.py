"""The requests that wait to be drained, within a bound on memory."""

from collections.abc import Callable
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from leaktap.addon.provider import Response
from leaktap.addon.proxy.request import ReadFailure
from leaktap.spec.limits import MAX_HELD_BYTES
from leaktap.spec.observation import Exchange, Message

MAX_EXCHANGES = 250_000
_FIELD_COST = 128
"""About what Python spends on a header or chunk extension, however short."""


class OpenExchange(Struct, kw_only=True):
    """An exchange that is still going on. `more` has unparsed bytes that came after the request."""

    id: str
    at: float
    request: Message
    version: str
    problem: ReadFailure | None
    marker: str | None = None
    tokenless: bool = False
    origin: str = ""
    to_other_host: bool = False
    response: Response | None = None
    written: list[float] = []
    more: bytearray = bytearray()
    open: bool = True
    awaits_answer: bool = False

    def close(self) -> Exchange:
        self.open = False
        request, response = self.request, self.response
        writes = [write.data for write in response.writes[: len(self.written)]] if response else []
        return Exchange(
            id=self.id,
            at=self.at,
            request=replace(request, unparsed=request.unparsed + self.more) if self.more else request,
            http_version=self.version,
            marker=self.marker,
            answer=response.answer if response else None,
            written=tuple(self.written),
            problem=self.problem.value if self.problem else None,
            response=Message(start=str(response.status), headers=response.headers, body=b"".join(writes))
            if response
            else None,
            cuts=tuple(accumulate(map(len, writes))),
            tokenless=self.tokenless,
            origin=self.origin,
            to_other_host=self.to_other_host,
        )


class Ledger:
    def __init__(self) -> None:
        self._arriving: dict[Callable[[], None], int] = {}
        self._all_arriving = 0
        self._entries: list[OpenExchange] = []
        self._held = 0
        self._overflowed = False

    def note_arriving(self, size: int, give_up: Callable[[], None]) -> None:
        """A connection holds `size` bytes of half-received requests, until its `give_up` is called."""
        self._all_arriving += size - self._arriving.pop(give_up, 0)
        if size:
            self._arriving[give_up] = size

    def make_room(self) -> None:
        """The connection that holds most gives way, so that a stranger's upload costs the gateway nothing."""
        if self._all_arriving > MAX_HELD_BYTES:
            max(self._arriving, key=self._arriving.__getitem__)()

    def add(self, entry: OpenExchange) -> None:
        """Keep an entry. The first that does not fit leaves a problem in place of all that do not."""
        if len(self._entries) < MAX_EXCHANGES and self._reserve(_size(entry.request)):
            self._entries.append(entry)
        elif not self._overflowed:
            entry.request = replace(entry.request, body=b"", extensions=(), unparsed=b"")
            self._overflow(entry)
            self._entries.append(entry)
        else:
            entry.open = False

    def extend(self, entry: OpenExchange, data: bytes) -> None:
        """Add unparsed bytes to an entry that is still `open`."""
        if self._reserve(len(data)):
            entry.more += data
        else:
            self._overflow(entry)

    def drain(self, final: bool = True) -> list[Exchange]:
        """Unless `final`, a case's request stays until its answer is chosen, which tells what it asked."""
        ready = [entry for entry in self._entries if final or not entry.awaits_answer]
        self._entries = [] if final else [entry for entry in self._entries if entry.awaits_answer]
        self._held, self._overflowed = sum(_size(entry.request) for entry in self._entries), False
        return [entry.close() for entry in ready]

    def _reserve(self, size: int) -> bool:
        fits = self._held + size <= MAX_HELD_BYTES
        self._held += size if fits else 0
        return fits

    def _overflow(self, entry: OpenExchange) -> None:
        if not self._overflowed:
            entry.problem, self._overflowed = ReadFailure.OVERFLOW, True


def _size(message: Message) -> int:
    fields = sum(len(name) + len(value) + _FIELD_COST for name, value in message.headers + message.trailers)
    extensions = sum(len(extension) + _FIELD_COST for extension in message.extensions)
    return (
        len(message.start + message.target) + fields + extensions + len(message.body) + len(message.unparsed)
    )
