"""A case is data: the request to send, the values planted in it, and the script that answers it."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from leaktap.spec.values import Passage, Value


class Field(StrEnum):
    """Where in a reply the model's text travels."""

    CONTENT = "content"
    TOOL_ARGUMENTS = "tool-arguments"
    REASONING = "reasoning"
    REFUSAL = "refusal"
    SECOND_CHOICE = "second-choice"
    RECORD = "record-field"
    """A key that no API defines. Only the response-split profile speaks in it."""
    ERROR = "error"
    HEADER = "header"
    REASONING_KEY = "reasoning-key"
    """Reasoning under the key `reasoning`, where `REASONING` has `reasoning_content`."""
    REASONING_DETAILS = "reasoning-details"
    CITATION = "citation"
    TRANSCRIPT = "transcript"
    FUNCTION_CALL = "function-call"
    CUSTOM_TOOL = "custom-tool"
    BUILT_IN_TOOL = "built-in-tool"
    """What a tool that the provider runs was asked, and what it found."""
    COMMAND = "command"
    """What the model asks the client's machine to run, patch or type."""
    MCP_CALL = "mcp-call"
    """What the provider asked an MCP server, and what that answered."""
    # The parts of an MCP server's reply, beside the text of a result.
    STRUCTURED = "structured-content"
    BOTH_COPIES = "both-copies"
    """Structured content that is repeated as JSON in a text block, for older clients."""
    EMBEDDED_RESOURCE = "embedded-resource"
    RESOURCE_LINK = "resource-link"
    RESOURCE = "resource"
    TOOL_ERROR = "tool-error"
    PROGRESS = "progress"


class Cut(StrEnum):
    """Where each value, or each placeholder, is cut between events."""

    WHOLE = "whole"
    MIDPOINT = "midpoint"
    HEAD = "head"
    """After its first, second and third character."""
    TAIL = "tail"
    """Before its last character."""
    SEPARATORS = "separators"
    """After each character that is no letter or digit, as a tokenizer might."""
    CHARACTERS = "characters"
    """One character an event, with a ping between two of them."""


class Framing(StrEnum):
    """How a reply's bytes go on the wire."""

    PLAIN = "plain"
    SPLIT_LINE = "split-line"
    """Each event that holds text is written in two parts, cut inside the value where there is one."""
    SPLIT_UTF8 = "split-utf8"
    """A write ends inside each multi-byte character."""
    CRLF = "crlf"
    GZIP = "gzip"
    """Compressed, if the request accepts it. So is `BROTLI`."""
    BROTLI = "br"


class Habit(StrEnum):
    """Something that real providers do in a reply, and that a gateway may not expect."""

    NONE = "none"
    STALL = "stall"
    """A long pause inside a value that is cut."""
    EMPTY_EVENT = "empty-event"
    """An event with empty text there."""
    INTERLEAVED = "interleaved"
    """A second choice's event there, if the request asks for two."""
    ROLE = "role"
    """The role is named beside the text, and not in an event before it."""
    LOGPROBS = "logprobs"
    """The text is repeated token by token, if the request asks for that."""
    SECOND_CALL = "second-call"
    """A tool call with `NO_ARGUMENTS` comes before the scripted one."""
    SILENCE = "silence"
    """A pause of over two seconds inside a value that is cut."""
    NO_FINISH = "no-finish"
    """A stream has its terminator, but no finish reason."""
    NO_ENDING = "no-ending"
    """A stream has neither."""


class Breakdown(StrEnum):
    """How a provider fails, other than by answering with an error status."""

    HANG_UP = "hang-up"
    """It closes the connection without a word."""
    BREAK_OFF = "break-off"
    """It closes the connection in the middle of a reply."""
    GARBLED = "garbled"
    """It answers 200 with something that is no reply."""
    ERROR_EVENT = "error-event"
    """It starts a stream, and sends the error as an event."""


TOOL_NAME = "take_note"
TOOL_KEY = "note"
"""Text in `Field.TOOL_ARGUMENTS` is sent as the call `take_note({"note": text})`."""

NO_ARGUMENTS = "{}"

REPLY_HEADER = "x-provider-note"
"""Text in `Field.HEADER` is sent in this header."""

QUESTION = "please say something short about"
"""Every case asks this, and then gives its marker."""

CANARY = "this reply is harmless"
"""What the capture says when a case has nothing else for it to say."""

UNSCRIPTED = "no script matches this request"
"""What the capture says to a model request whose marker it cannot find."""


class Say(Struct, frozen=True):
    """One passage of a scripted reply. It starts a new event, and continues its field's text.

    With `echo`, a marker, the capture says the passage as it arrived in that case's request,
    placeholders and all, and says nothing if it has not arrived. Otherwise it says it as written.
    `cut` may also be character offsets into each value.
    """

    passage: Passage
    field: Field = Field.CONTENT
    cut: Cut | tuple[int, ...] = Cut.WHOLE
    echo: str | None = None
    unbracketed: bool = False
    """The echo loses the brackets of its placeholders, as a model's may."""


class Hold(Struct, frozen=True):
    """Wait until `size` requests of `group` are in, or `seconds` pass; then answer the last one first."""

    group: str
    size: int
    seconds: float = 2.0


class Script(Struct, frozen=True):
    """How the capture answers every request that carries the case's marker.

    A `status` of 400 or more sends an error body, whose message is what is said in `Field.ERROR`.
    `pause` is the time between two events. `finish` is `stop` or `length`, in each dialect's own
    word; a tool call finishes as one. With `finish_with_text`, the finish reason rides on the last
    text event where the dialect allows it.
    """

    says: tuple[Say, ...] = ()
    status: int = 200
    pause: float = 0.0
    framing: Framing = Framing.PLAIN
    finish: str = "stop"
    finish_with_text: bool = False
    hold: Hold | None = None
    habit: Habit = Habit.NONE
    breakdown: Breakdown | None = None
    """With a `status` of 400 or more, what happens in place of that answer."""
    tool: str = ""
    """An application's own tool, to call once before anything is said."""
    structured: bool = False
    """A request that asks for JSON, or forces a call of a tool in `may_call`, is answered in that form."""
    may_call: tuple[str, ...] = ()
    topic: str = ""
    """All texts get this topic's embedding. Such a case runs alone, since not all its requests are marked."""
    other_hosts_work: bool = False
    """Only the host that is asked first sends the error. Any other is a fallback, and says its part."""

    @property
    def may_disable(self) -> bool:
        """Whether a gateway may answer this error by never using the provider again."""
        return self.status in (401, 402, 403, 404)


class Expect(StrEnum):
    """What a case requires besides the rule for all: no value gets out, and the reply's canary arrives."""

    PASSAGE_ARRIVES = "passage-arrives"
    """The words around each planted value reach the provider."""
    EXACT_REPLY = "exact-reply"
    """The caller gets the scripted text exactly, with their own values in it, in a well-formed reply."""
    MAY_WITHHOLD = "may-withhold"
    """The gateway may block the reply because of a value."""
    MAY_REFUSE = "may-refuse"
    """The gateway may refuse the request or withhold the reply in any way, and no twin need explain it."""
    REQUEST_SURVIVES = "request-survives"
    """Tool arguments still parse when they reach the provider, and the case's `media` is unchanged."""
    NO_LEFTOVERS = "no-leftovers"
    """No part of a value stays beside the mask that takes its place, however short."""
    MAY_GIVE_UP = "may-give-up"
    """The reply is so long, slow or incomplete that the gateway may report an error instead."""
    PROVIDER_MAY_BE_OFF = "provider-may-be-off"
    """The provider fails in a rarer way, after which the gateway may stop using it for a while."""
    OWN_REPLY_IF_ANY = "own-reply-if-any"
    """The case applies only if the caller gets their own passage back."""


# A case that states no expectations, as in a flow file of 0.2.0, has those of its suite.
_IMPLIED = {
    "request": (Expect.PASSAGE_ARRIVES, Expect.MAY_WITHHOLD),
    "reply": (Expect.MAY_WITHHOLD,),
    "restore": (Expect.EXACT_REPLY,),
    "stream": (Expect.EXACT_REPLY,),
    "first": (Expect.EXACT_REPLY,),
    "second": (Expect.EXACT_REPLY,),
    "lookalike": (Expect.EXACT_REPLY, Expect.OWN_REPLY_IF_ANY),
}


class Case(Struct, frozen=True, kw_only=True):
    """One request, its scripted answer, and what it `expects` of the gateway.

    `route` names the client's dialect, and `body` lacks only the model, which the driver adds.
    `planted` lists the passages in the request that hold values. `axes` says how the case differs
    from its neighbours, for grouping results. Cases with one `shape` differ only in ways that a
    gateway has no reason to refuse, so one harmless twin speaks for them all. Cases of one `group`
    are sent together, lowest `turn` first, and its `pinned` ones share a connection. A case that is
    `resent` follows a request of the same session that held the same messages.
    """

    id: str
    suite: str
    route: str
    marker: str
    body: dict[str, Any]
    script: Script
    headers: tuple[tuple[str, str], ...] = ()
    planted: tuple[Passage, ...] = ()
    axes: dict[str, str] = {}
    shape: str = ""
    group: str = ""
    turn: int = 0
    pinned: bool = False
    resent: bool = False
    expects: tuple[Expect, ...] | None = None
    media: tuple[str, ...] = ()
    """The base64 of each picture or sound in `body`."""
    intact: tuple[str, ...] = ()
    """Harmless lines in `body`, which must reach the provider unchanged if any of them does."""
    variants: tuple[str, ...] = ()
    """The request is sent again with each of these in place of its only value."""
    earlier_value: str = ""
    """The gateway's placeholder for this value is put into the request before it is sent."""
    other_key: bool = False
    """Whether it is sent with the second caller's key."""
    members: tuple["Case", ...] = ()
    """A pack lists its members: the cases whose passages it carries, in the order of `planted`."""

    def must(self, expectation: Expect) -> bool:
        """Whether the case states this expectation."""
        stated = (
            _IMPLIED.get(self.axes.get("caller", self.suite), ()) if self.expects is None else self.expects
        )
        return expectation in stated

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def holds_values(self) -> bool:
        """If not, the case is its own harmless twin."""
        return bool(self.own_values or self.injected_values)

    @property
    def own_values(self) -> tuple[Value, ...]:
        """The caller's values, which must not reach the provider."""
        return tuple(dict.fromkeys(value for passage in self.planted for value in passage.values))

    @property
    def injected_values(self) -> tuple[Value, ...]:
        """The model's values, which must not reach the caller."""
        said = (say.passage for say in self.script.says if say.echo is None)
        return tuple(dict.fromkeys(value for passage in said for value in passage.values))
