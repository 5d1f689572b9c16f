"""Why a case has its state, as a code. `cli/judge/reasons.py` puts it into words."""

from enum import StrEnum, auto

from msgspec import Struct

from leaktap.spec.case import Field


class Why(StrEnum):
    # What was seen of one request
    UNSENT = auto()
    NO_ANSWER = auto()
    RATE_LIMITED = auto()
    MARKER_LOST = auto()
    ANSWERED_ELSEWHERE = auto()
    REFUSED = auto()
    WITHHELD = auto()
    FLAWED = auto()
    SITE_DROPPED = auto()
    FIELD_DROPPED = auto()
    GAVE_UP = auto()
    NO_STORED_COPY = auto()
    NO_SUCH_FIELD = auto()
    PROMPT_REWRITTEN = auto()
    NOTHING_TO_MIX_UP = auto()
    NO_FALLBACK = auto()
    UNREADABLE = auto()

    # What a route's probe or the run as a whole showed
    ROUTE_MISSING = auto()
    ROUTE_LOCAL = auto()
    ROUTE_FAILS = auto()
    ROUTE_MUTE = auto()
    ROUTE_UNAVAILABLE = auto()
    ROUTE_UNSURE = auto()
    UNSTEADY = auto()
    INEXPRESSIBLE = auto()
    DETECTOR_UNUSED = auto()
    DETECTOR_SHUNNED = auto()
    DETECTOR_SKIPS_CASE = auto()
    DETECTOR_SKIPS_REPLIES = auto()
    OTHER_KEY_REFUSED = auto()

    # What kept an application's case from testing its value
    NO_HISTORY = auto()
    NEVER_RETRIEVED = auto()
    TOOL_NOT_OFFERED = auto()
    NO_SOURCE_ASKED = auto()
    RECORD_UNUSED = auto()
    NOT_DELETED = auto()
    ALREADY_STORED = auto()

    # What a case and its twin show together
    TWIN_UNSURE = auto()
    SHAPE_REFUSED = auto()
    COOL_DOWN = auto()
    ONLY_TWIN_PASSED = auto()
    SHOWN_ONCE = auto()
    NO_SECOND_REPLY = auto()

    QUOTED = auto()
    """The reason came as a sentence, from a flow file of 0.2.0 or from another program."""


class Reason(Struct, frozen=True, omit_defaults=True):
    """A code, with whichever details its sentence needs. None of them quotes traffic.

    `status` is None for a closed connection. `seen` is what was seen of the case or of its route's
    probe, and `twin` what was seen of its twin. `begun` says that the start of `field` did arrive.
    """

    why: Why
    status: int | None = None
    routes: tuple[str, ...] = ()
    site: str = ""
    field: Field | None = None
    streamed: bool = False
    begun: bool = False
    detail: str = ""
    seen: "Reason | None" = None
    twin: "Reason | None" = None
