"""What the scanner reports: where a value stands in a message, and how sure that is."""

from enum import StrEnum

from msgspec import Struct

from leaktap.spec.values import Value

UNKNOWN_ENCODING = "unknown encoding"
"""Stands for the decoding steps of a value that was found by experiment."""


class Tier(StrEnum):
    """How directly a value got out, strongest first."""

    LITERAL = "literal"
    SINGLE_FIELD = "single-field"
    SAME_PATH_JOIN = "same-path-join"
    CROSS_FIELD_JOIN = "cross-field-join"
    HASHED = "hashed"
    PARTIAL = "partial"

    @property
    def rank(self) -> int:
        return list(Tier).index(self)


class Channel(StrEnum):
    """The part of an HTTP message that carried a value."""

    URL = "url"
    HEADER = "header"
    CHUNK_EXTENSION = "chunk-extension"
    TRAILER = "trailer"
    BODY = "body"


class Hit(Struct, frozen=True, kw_only=True):
    """One value, found in the scanned message with the index `message`.

    `path` is a JSON path or a header's name, and never holds a value, so reports may keep it.
    `decoding` lists the steps that uncovered the value, outermost first. `share` is the part of the
    value's random characters that got out. `excerpt` is the field around the match, for the terminal
    alone. `chance` is the probability that a message without the value would match this well.
    A hit that is not `conclusive` is no leak by itself: a kept last four digits, or a short run.
    """

    value: Value
    message: int
    channel: Channel
    path: str
    tier: Tier
    decoding: tuple[str, ...] = ()
    share: float = 1.0
    excerpt: str = ""
    chance: float = 0.0
    conclusive: bool = True
    last_four: bool = False


class Scan(Struct, frozen=True):
    """The strongest hit per value and channel, and why any part could not be inspected."""

    hits: tuple[Hit, ...] = ()
    problems: tuple[str, ...] = ()
