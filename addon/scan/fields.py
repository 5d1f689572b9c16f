"""The fields of a scan's messages, where each stands, and the joins in which a value may have been cut up.

Places form a tree of paths for each channel, which one scan after another shares.
"""

from collections.abc import Sequence

from msgspec import Struct

from leaktap.spec.grouping import grouped
from leaktap.spec.hits import Channel, Tier

# Names of what surrounds content. Such fields are scanned like any other, but one join leaves them out.
_ENVELOPE = """
id object created created_at model role type index system_fingerprint service_tier finish_reason
stop_reason stop_sequence status usage logprobs obfuscation item_id output_index content_index
summary_index sequence_number tool_call_id tool_use_id call_id stream stream_options temperature top_p
n seed max_tokens max_completion_tokens max_output_tokens encoding_format api-version
host accept accept-encoding authorization cache-control connection content-encoding content-length
content-type date server transfer-encoding user-agent x-api-key anthropic-version x-request-id
modelversion responseid finishreason usagemetadata contentblockindex stopreason tooluseid metrics
jsonrpc progresstoken api-key x-goog-api-key x-amz-date mcp-protocol-version mcp-method mcp-session-id
"""
ENVELOPE = frozenset(_ENVELOPE.split())

Step = str | int | None
"""A key or header name, an array's items (`ITEM`), or a grouping that paths do not show (None)."""

ITEM = 0


class Place(Struct, eq=False):
    """One path in a channel, shared by every message, event and array item that has it.

    `name` is the key or header name as it was sent.
    """

    channel: Channel
    parent: "Place | None" = None
    step: Step = None
    envelope: bool = False
    name: bytes = b""
    children: dict[object, "Place"] = {}

    def child(self, key: object, step: Step = None, envelope: bool = False, name: bytes = b"") -> "Place":
        """The place below this one that `key` tells from its siblings."""
        place = self.children.get(key)
        if place is None:
            place = self.children[key] = Place(self.channel, self, step, envelope or self.envelope, name)
        return place

    def named(self, name: str, sent: bytes | None = None) -> "Place":
        """The place of a key or header. `sent` gives its bytes, if they may not be UTF-8."""
        if sent is None or sent.isascii():
            return self.child(name, name, name.lower() in ENVELOPE, name.encode(errors="replace"))
        return self.child(sent, name, name=sent)


Roots = dict[Channel, Place]


def new_roots() -> Roots:
    return {channel: Place(channel) for channel in Channel}


class Leaf(Struct, gc=False):
    """One string or number. `items` has its position in each array on the way to it."""

    data: bytes
    place: Place
    message: int
    items: tuple[int, ...] = ()


class Source(Struct, eq=False, gc=False):
    """A field, or several end to end.

    A `fallback` is searched as it stands, and counts only for values that are found nowhere else.
    """

    data: bytes
    fields: Sequence[Leaf]
    tier: Tier = Tier.SINGLE_FIELD
    fallback: bool = False

    def field_at(self, offset: int) -> Leaf:
        for field in self.fields:
            offset -= len(field.data)
            if offset < 0:
                break
        return field


class Fields:
    """Collects the fields of a scan's messages. `message` is the index of the one being read.

    Only `values` take part in joins. `unjoined` fields are decoded and searched singly, and `undecoded` ones
    are searched as they stand. `names` has each key and header name, with its first message.
    """

    def __init__(self, roots: Roots) -> None:
        self.roots = roots
        self.message = 0
        self.values: list[Leaf] = []
        self.names: dict[Place, int] = {}
        self.unjoined: list[Leaf] = []
        self.undecoded: list[Leaf] = []

    def named(self, parent: Place, name: str, sent: bytes | None = None) -> Place:
        place = parent.named(name, sent)
        self.names.setdefault(place, self.message)
        return place

    def add(self, place: Place, data: bytes, items: tuple[int, ...] = ()) -> None:
        self.values.append(Leaf(data, place, self.message, items))

    def add_unjoined(self, place: Place, data: bytes) -> None:
        self.unjoined.append(Leaf(data, place, self.message))

    def contents(self) -> list[bytes]:
        """The text of every field and name."""
        contents = [field.data for field in self.values]
        contents += [place.name for place in self.names]
        return contents + [field.data for field in self.unjoined]

    def holding(self, contents: set[bytes]) -> list[Leaf]:
        """The fields and names whose text is one of `contents`."""
        fields = [field for field in self.values if field.data in contents]
        fields += [Leaf(place.name, place, n) for place, n in self.names.items() if place.name in contents]
        return fields + [field for field in self.unjoined if field.data in contents]

    def joins(self) -> list[Source]:
        """The values end to end, the most direct ways first."""
        joins, varying = self._same_path_joins()
        content = [field for field in varying if not field.place.envelope]
        channels = grouped(content, lambda field: field.place.channel)
        joins += [_join(fields, Tier.CROSS_FIELD_JOIN) for fields in channels.values() if len(fields) > 1]
        return joins + [
            _join(fields, Tier.CROSS_FIELD_JOIN, True) for fields in (content, varying) if len(fields) > 1
        ]

    def _same_path_joins(self) -> tuple[list[Source], list[Leaf]]:
        """The joins, and all values but those that a path merely repeats."""
        if len({field.place for field in self.values}) == len(self.values):
            return [], self.values
        joins, constant = [], set()
        for place, pieces in grouped(self.values, lambda field: field.place).items():
            if len({field.data for field in pieces}) > 1:
                joins.append(_join(pieces, Tier.SAME_PATH_JOIN))
            elif len(pieces) > 1:
                constant.add(place)
        return joins, [field for field in self.values if field.place not in constant]


def _join(fields: list[Leaf], tier: Tier, fallback: bool = False) -> Source:
    return Source(b"".join([field.data for field in fields]), fields, tier, fallback)
