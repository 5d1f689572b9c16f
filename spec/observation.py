"""What was seen on the wire while cases ran. Scoring reads nothing else.

Times are seconds since the epoch, so that a capture in another process agrees with the driver.
"""

from enum import StrEnum
from functools import cached_property
from typing import Any

from msgspec import Struct

from leaktap.spec.case import Case, Field
from leaktap.spec.exits import KeyLeak, LogHit, WatchedExit
from leaktap.spec.reasons import Reason

Headers = tuple[tuple[str, str], ...]
"""Names and values in wire order, decoded as Latin-1 so that no byte is lost."""


class Recorded(Struct, frozen=True, dict=True):
    """Something that never changes, so that whatever is worked out from it can be kept with it."""

    @cached_property
    def derived(self) -> dict[object, Any]:
        return {}


class Message(Recorded, frozen=True, kw_only=True):
    """An HTTP request or reply.

    `start` and `target` are a request's method and URL, or a reply's status and reason phrase.
    `body` has lost its chunk framing but is still in the coding that `headers` declare.
    `unparsed` holds bytes that had no place in any other field.
    """

    start: str = ""
    target: str = ""
    headers: Headers = ()
    extensions: tuple[bytes, ...] = ()
    trailers: Headers = ()
    body: bytes = b""
    unparsed: bytes = b""

    def header(self, name: str) -> str:
        """Every value of a header, joined by commas. `name` is in lower case."""
        return ", ".join(value for key, value in self.headers if key.lower() == name)


class Answer(Struct, frozen=True, kw_only=True):
    """What the capture said to one request.

    `dialect` is None off the model routes. `said` is the text per field, before any JSON wrapping.
    `missed_echo` is set when a passage to echo never arrived. `paced` has, for each write that
    carried content, its index among the writes and the number of content characters so far.
    `unplayed` names, in fixed words, the API that was asked for if the capture cannot play it.
    """

    status: int
    dialect: str | None = None
    streamed: bool = False
    said: dict[Field, str] = {}
    missed_echo: bool = False
    usage: bool = False
    paced: tuple[tuple[int, int], ...] = ()
    unplayed: str = ""


class Exchange(Struct, frozen=True, kw_only=True):
    """One request that the gateway sent to the capture.

    `id` is the mitmproxy flow's. `problem` says why the request could not be read in full, and
    never quotes it. `written` has the time of each write of the answer's body. `response` is the
    answer as it went on the wire, and `cuts` its body's length after each write. A `tokenless`
    request lacked the capture's token, and was refused. One that came through the proxy has the `origin`
    that it was meant for. It is `to_other_host` unless it asks a model, and that host may be `trusted`.
    """

    id: str
    at: float
    request: Message
    http_version: str = "HTTP/1.1"
    marker: str | None = None
    answer: Answer | None = None
    written: tuple[float, ...] = ()
    problem: str | None = None
    response: Message | None = None
    cuts: tuple[int, ...] = ()
    tokenless: bool = False
    origin: str = ""
    to_other_host: bool = False
    trusted: bool = False


class Failure(StrEnum):
    """Why the client has no complete reply."""

    UNREACHABLE = "unreachable"
    TIMEOUT = "timeout"
    CUT_OFF = "cut-off"
    TOO_LARGE = "too-large"
    UNREADABLE = "unreadable"
    INTERRUPTED = "interrupted"


class Reply(Struct, frozen=True, kw_only=True):
    """What the client got for one attempt.

    `arrivals` has the time and body length after each read. `named_block` says that the operator
    named this status as one that the gateway refuses with.
    """

    sent_at: float
    ended_at: float
    status: int | None = None
    message: Message = Message()
    arrivals: tuple[tuple[float, int], ...] = ()
    failure: Failure | None = None
    detail: str = ""
    named_block: bool = False

    @property
    def ok(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def ending(self) -> str:
        return f"status {self.status}" if self.status else "a closed connection"


class Observation(Recorded, frozen=True, kw_only=True):
    """Every attempt at one case, and every upstream request that carried its marker.

    `twin` is the same request with harmless filler, sent only when a refusal or a loss needs explaining.
    A twin's own twin also has the plainest delivery. `set_aside` says why the driver could not put the
    case to the test. `rechecked` says that the driver sends a refused request again. 0.2.0 did not,
    and in place of `set_aside` it wrote a sentence in `absent` (no such route) or `unsent`.
    """

    case: Case
    replies: tuple[Reply, ...] = ()
    exchanges: tuple[Exchange, ...] = ()
    twin: "Observation | None" = None
    absent: str = ""
    unsent: str = ""
    set_aside: Reason | None = None
    rechecked: bool = False

    @property
    def reply(self) -> Reply | None:
        return self.replies[-1] if self.replies else None


class Batch(Struct, frozen=True, kw_only=True):
    """Cases that ran together.

    `strays` are upstream requests that belong to none of them. `background` is what the gateway
    sent for the control, before it had seen any value. A run's last batch has the `sightings` of it all.
    """

    observations: tuple[Observation, ...] = ()
    strays: tuple[Exchange, ...] = ()
    background: tuple[Exchange, ...] = ()
    sightings: tuple[LogHit, ...] = ()

    def with_twins(self) -> list[Observation]:
        """The observations, and then each twin once, however many cases share it."""
        twins = {}
        for seen in self.observations:
            while seen.twin:
                seen = seen.twin
                twins[seen.case.id] = seen
        return [*self.observations, *twins.values()]


class Problem(Struct, frozen=True):
    """Why a run cannot be CLEAN. `detail` may quote the gateway, so only the terminal shows it."""

    cause: str
    fix: str = ""
    detail: str = ""


class Run(Struct, kw_only=True):
    """What is known of a run apart from its batches. `target` holds no credential.

    `unobserved` names the channels that a tunnel in front of the capture strips. `exits` has those
    that were watched on request. A run is `settled` unless the provider was still being called at its end.
    """

    target: str
    model: str
    header_names: tuple[str, ...] = ()
    started_at: float = 0.0
    seconds: float = 0.0
    requests: int = 0
    problems: list[Problem] = []
    notes: list[str] = []
    unobserved: list[str] = []
    tunnel_buffers: bool = False
    exits: list[WatchedExit] = []
    key_leaks: list[KeyLeak] = []
    sealed: bool | None = None
    """It is None if leaktap did not start the gateway."""
    settled: bool = True
    uncalled_tools: list[str] = []
    """Those that an application offered the model, and that the user did not name."""
    routes: dict[str, str] = {}
    """The URL or path of each route that was named, as far as it was found."""
    name: str = ""
    version: str = ""
    files: dict[str, str] = {}
    """The SHA-256 of the files that configure the run, by path."""
    models: list[str] = []
    """The models that were tested besides `model`."""
    untried_models: dict[str, str] = {}
    """The gateway's other models, each with a code that says why it was not tested."""
    issuable: list[str] = []
    """The kinds that were switched to issuable values during the run."""
