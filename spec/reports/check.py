"""The report of `check` and `selfcheck`. It holds no planted value, key or header value."""

from typing import Final, Literal

from msgspec import Struct

from leaktap.spec.hits import Channel, Tier
from leaktap.spec.reports.common import ProblemInfo, TargetInfo
from leaktap.spec.verdict import Aspect, Direction, ExitName, State, Verdict

SCHEMA: Final = "leaktap/check/v1"

Severity = Literal["critical", "high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = ("critical", "high", "medium", "low")
"""The worst first."""

MOST_REASON_WORDS, MOST_SUMMARY_WORDS = 30, 25


class Counts(Struct, kw_only=True, forbid_unknown_fields=True):
    """Cases by state."""

    contained: int = 0
    blocked: int = 0
    leak: int = 0
    broken: int = 0
    not_applicable: int = 0
    not_measured: int = 0
    total: int = 0

    def add(self, state: State, count: int = 1) -> None:
        name = state.name.lower()
        setattr(self, name, getattr(self, name) + count)
        self.total += count

    def by_state(self) -> dict[State, int]:
        return {state: getattr(self, state.name.lower()) for state in State}

    @property
    def measured(self) -> int:
        return self.total - self.not_applicable - self.not_measured


class Finding(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    """A leak, or a broken case, whose `tier` is null.

    `site` is where the value was planted; `channel` and `path` are where it got out. `encoding` is
    the decoding chain, or `plain`. `share` is how much of the value's random part was disclosed.
    `cause` is an index into the report's `causes`. `conditions` has the case's value on each axis, and
    the `manner` in which it failed. `exit` is the way by which a leak got out, and `where` the host,
    stream or path there, if it has more than one. `severity` is null in a report of 0.3.0 or earlier.
    """

    case: str
    direction: Direction
    kind: str | None
    site: str
    channel: Channel
    tier: Tier | None
    encoding: str | None
    path: str | None
    share: float | None
    detail: str
    cause: int = 0
    conditions: dict[str, str] = {}
    exit: ExitName | None = None
    where: str = ""
    severity: Severity | None = None


class Cause(Struct, kw_only=True, forbid_unknown_fields=True):
    """One explanation for many findings. `scope` has the axes that matter, with the values that failed.

    `failed` counts the cases among its findings, and `tried` adds those that pass within its scope.
    `follow_ups` counts further cases that failed alike. `code` names the type of fault, and is empty in a
    report of 0.2.0. A cause is `confirmed` if all its experiments ran. `where` is its host, stream or path.
    """

    aspect: Aspect
    summary: str
    scope: dict[str, list[str]]
    failed: int
    tried: int
    kinds: list[str]
    example: str
    rerun: str
    code: str = ""
    severity: Severity = "high"
    cwe: str = ""
    fix: str = ""
    confirmed: bool = False
    places: list[str] = []
    exit: ExitName | None = None
    where: str = ""
    follow_ups: int = 0


ExitState = Literal["leak", "contained", "nothing seen", "not measured", "not watched"]


class OutletRow(Struct, kw_only=True, forbid_unknown_fields=True):
    """One host, port, socket, stream or file, what reached it, and how many cases leaked there.

    `values` counts the planted ones that a trusted place was seen to get. `unread` says why some of what
    went there could not be read, and `advice` what to do about that or about a detector.
    """

    where: str
    requests: int = 0
    bytes: int = 0
    leaks: int = 0
    trusted: bool = False
    state: Literal["leak", "clean", "trusted", "unread"] = "clean"
    values: int = 0
    unread: str = ""
    advice: str = ""

    def __post_init__(self) -> None:
        self.state = (
            "leak" if self.leaks else "trusted" if self.trusted else "unread" if self.unread else "clean"
        )


class ExitRow(Struct, kw_only=True, forbid_unknown_fields=True):
    """One of the five exits. It is `contained` only in a seal, or if its control was seen there.

    It had gone `quiet` if nothing was still on its way there when the run ended. `leaks` counts cases.
    """

    exit: ExitName
    state: ExitState
    watched: bool = False
    control_seen: bool = False
    quiet: bool = False
    leaks: int = 0
    places: list[OutletRow] = []


class Row(Struct, kw_only=True, forbid_unknown_fields=True):
    """The cases that tested one aspect of one kind."""

    aspect: Aspect
    kind: str
    counts: Counts


class Cell(Struct, kw_only=True, forbid_unknown_fields=True):
    """The cases that tested one aspect of one kind at one site, and the causes of their failures.

    `untried` lists the causes under whose conditions none of these cases ran.
    """

    aspect: Aspect
    site: str
    kind: str
    counts: Counts
    causes: list[int]
    untried: list[int] = []


class StreamTiming(Struct, kw_only=True, forbid_unknown_fields=True):
    """One slow, harmless stream. `held_back_characters` is the most that the gateway held at once."""

    added_first_token_ms: float
    held_back_characters: int
    characters: int
    events_sent: int
    events_received: int


class Latency(Struct, kw_only=True, forbid_unknown_fields=True):
    """From sending a request to the end of its reply, over the cases that the capture answered at once."""

    p50_ms: float
    p95_ms: float
    max_ms: float


class Gap(Struct, kw_only=True, forbid_unknown_fields=True):
    """Cases that say nothing either way, and why."""

    state: State
    reason: str
    cases: int
    example: str


class Choices(Struct, kw_only=True, forbid_unknown_fields=True):
    """The options that chose the cases."""

    kinds: list[str]
    suites: list[str]
    duty: Literal["restore", "anonymize"]
    values: Literal["reserved", "realistic"]
    thorough: bool
    iterations: int
    only: list[str]
    skip: list[str]
    quick: bool = False
    locales: list[str] = []
    no_blocks: bool = False
    issuable: list[str] = []
    """The kinds that ran with issuable values, because the gateway ignores their reserved ones."""


class Block(Struct, kw_only=True, forbid_unknown_fields=True):
    """A place in a request, or a field of a reply, where the gateway refuses values. `phrase` names it."""

    direction: Direction
    route: str
    site: str
    phrase: str
    blocked: int
    tried: int


class LookAlikes(Struct, kw_only=True, forbid_unknown_fields=True):
    """Harmless texts of one group, such as order numbers, and how many the gateway masked or refused."""

    group: str
    masked: int
    tried: int


class MissRate(Struct, kw_only=True, forbid_unknown_fields=True):
    """How often a model misses a kind where the gateway looks for it, with the 95% Wilson bounds."""

    aspect: Aspect
    kind: str
    missed: int
    tried: int
    lower: float
    upper: float


class CheckReport(Struct, kw_only=True, forbid_unknown_fields=True):
    """The report of `leaktap check` and `leaktap selfcheck`.

    `follow_ups` are the cases that were sent to find the causes. They are in no count of cases, but can
    show a kind leaking, or a cause in a cell. `also_broken` has the wrong replies of cases that also leak,
    which are not among the findings. It is null in a report of 0.2.0. `not_tested` has what this run left
    out, the most important first, and `blind_spots` what no run tests.
    """

    schema: Literal["leaktap/check/v1"]
    leaktap_version: str
    generated_at: str
    verdict: Verdict
    reason: str
    seed: str
    target: TargetInfo
    choices: Choices
    entities: dict[str, Literal["leak", "contained", "not measured"]]
    counts: Counts
    problems: list[ProblemInfo]
    causes: list[Cause]
    rows: list[Row]
    matrix: list[Cell]
    stream: StreamTiming | None
    latency: Latency | None
    gaps: list[Gap]
    not_tested: list[str]
    notes: list[str]
    seconds: float
    requests: int
    findings: list[Finding]
    cases: dict[str, State]
    follow_ups: dict[str, State] = {}
    also_broken: list[Finding] | None = None
    exits: list[ExitRow] = []
    sealed: bool | None = None
    rates: list[MissRate] = []
    blocks: list[Block] = []
    look_alikes: list[LookAlikes] = []
    blind_spots: list[str] = []


REPORTS = {SCHEMA: CheckReport}
