"""Turns a log's bytes into the texts that are searched, and tells which bytes cannot be read."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from leaktap.addon.scan.binary import compressed_streams, document_contents, has_controls, unmarked_streams
from leaktap.addon.scan.budget import Budget
from leaktap.addon.scan.compression import form_of, inflate
from leaktap.addon.scan.messages import MEDIA
from leaktap.cli.exits.spool import BLOCK, closed_format
from leaktap.spec.documents import DAMAGED, is_document

_OVERLAP = 4096
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,40}[A-Za-z]")
_ESCAPED_COLOUR = re.compile(rb"\\(?:u001[bB]|x1[bB]|033)\[[0-9;]{0,40}m")

# A string or a short last word, with the end of the name that stands before it.
_PIECE = re.compile(
    rb"""[:=] (?<=(.{5})) [ ]?+
    (?: "((?:[^"\\\n]{1,64}+|\\.){1,16}+)" | '([^'\n]{1,200}+)' | ([^\n"' ][^\n]{0,15}+)\n )""",
    re.VERBOSE | re.DOTALL,
)
_MOST_NESTED = 3

_COMPRESSED_INSIDE = re.compile(rb"\x04\x22\x4d\x18[\x40-\x7f]|\x82SNAPPY\0|\0sNaPpY")
_REDIS_BLOB = re.compile(rb"\n\$(\d{2,7})\r\n(?![ -~]{8})")
_STRING = re.compile(rb"[ -~\xc2-\xf4][\t -~\x80-\xf4]{15,}")
_LAST_WORD = bytes.maketrans(b",;|\t", b"    ")
_SHORTEST_NOISE, _SAMPLE = 1024, 1 << 16


def in_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Blocks that end where lines do. A line too long for that is cut with an overlap."""
    held = bytearray()
    for block in blocks:
        held += block
        if len(held) >= BLOCK:
            end = held.rfind(b"\n") + 1
            if end <= BLOCK // 2 or b"\0" in held:
                yield bytes(held)
                del held[:-_OVERLAP]
            else:
                yield bytes(held[:end])
                del held[:end]
    yield bytes(held)


def readable(block: bytes) -> tuple[list[bytes], str]:
    """The block without its colours, the documents and compressed streams in it, and why any is unread."""
    text = _ESCAPED_COLOUR.sub(b"", _COLOUR.sub(b"", block))
    if not has_controls(text):
        return [text], ""
    budget = Budget()
    found = [*document_contents(block, budget), *compressed_streams(block, budget)]
    for head in _REDIS_BLOB.finditer(block):
        found += unmarked_streams(block[head.end() : head.end() + int(head[1])], budget)
    inflated = b"\n".join(content for _, content in found)
    # A block's end, or the pages of a database, may cut a sound document apart.
    problem = next((problem for problem in budget.problems if problem != DAMAGED), "")
    if _COMPRESSED_INSIDE.search(block):
        problem = "it holds data that is compressed with LZ4 or Snappy"
    elif len(inflated) < len(block) // 2 and _is_noise(block[-_SAMPLE:]):
        problem = "it is encrypted, or compressed in an unknown way"
    return [text, inflated], problem


def why_unread(body: bytes) -> str:
    """What is uploaded to another host is held to the same rule as a file. The scanner judges documents."""
    if form := form_of(body):
        body = inflate(form, body).data
    if not has_controls(body) or is_document(body) or MEDIA.match(body):
        return ""
    is_opened = any(unmarked_streams(body, Budget()))
    return "" if is_opened else closed_format(body) or readable(body)[1]


def strings_in(data: bytes) -> bytes:
    """The longer stretches of text in binary data, one to a line."""
    return b"\n".join(_STRING.findall(data))


def _is_noise(data: bytes) -> bool:
    """Whether all bytes are about equally common, as they are only once data is encrypted or compressed."""
    coder = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return len(data) >= _SHORTEST_NOISE and len(coder.compress(data) + coder.flush()) > 0.98 * len(data)


def joined_pieces(text: bytes) -> bytes:
    """A line for each field, with its values from event after event, as a streamed reply is put together.

    Streams that are logged at the same time interleave, so the fields after each `id` are also joined apart.
    """
    # A piece that has no name is the last word or cell of its line.
    ends = (line[-17:].translate(_LAST_WORD).rpartition(b" ") for line in text.splitlines())
    lines = [b"".join([word.strip(b"\"'") for _, gap, word in ends if gap])]
    for _ in range(_MOST_NESTED):
        together: dict[bytes, list[bytes]] = defaultdict(list)
        apart: dict[bytes, list[bytes]] = defaultdict(list)
        stream = b""
        for name, quoted, printed, last in _PIECE.findall(text):
            if name.endswith((b'id":', b"id':", b"id=")):
                stream = quoted or printed
            else:
                together[name].append(piece := quoted or printed or last)
                apart[stream + name].append(piece)
        joined = (b"".join(pieces) for pieces in (*together.values(), *apart.values()) if len(pieces) > 1)
        lines += dict.fromkeys(joined)
        if b'\\"' not in text:
            break
        # JSON that was logged as a string has one more layer of escapes.
        text = text.replace(b'\\"', b'"').replace(b"\\\\", b"\\")
    return b"\n".join(lines)
