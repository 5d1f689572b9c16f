"""Where a field stands: a tree of paths for each channel, which one scan after another shares."""

from msgspec import Struct

from leaktap.spec.hits import Channel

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
