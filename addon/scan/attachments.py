"""Names each attached file that cannot be read."""

import binascii
import codecs
import re
from collections.abc import Iterable
from contextlib import suppress

from leaktap.addon.scan.binary import has_controls
from leaktap.addon.scan.budget import Budget
from leaktap.addon.scan.compression import GZIP_MAGIC, ZSTD_MAGIC
from leaktap.addon.scan.fields import Leaf
from leaktap.addon.scan.packed import unpack
from leaktap.spec import documents

_INLINE_FILE = re.compile(rb"(?:data:([^,]{1,200});base64,)?([\w+/\r\n-]{24,}+)={0,2}\s*")
_MEDIA_TYPES = (b"image/", b"audio/", b"video/")
_FILE_KEYS = ("file_data", "data", "bytes")
_FILE_OWNERS = ("source", "inlineData", "inline_data")
_STANDARD = bytes.maketrans(b"-_", b"+/")
_READABLE = (GZIP_MAGIC, ZSTD_MAGIC, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# How pictures, sound and video begin. What they show is a stated blind spot.
_MEDIA = re.compile(
    rb"\x89PNG|\xff[\xd8\xe0-\xff]|GIF8|BM|II\*\0|MM\0\*|RIFF|OggS|fLaC|ID3|....ftyp|\x1aE\xdf\xa3", re.DOTALL
)


def check_file(data: bytes, budget: Budget) -> None:
    """Reports a file that no decoder reads. Elsewhere such bytes are noise, as a key or a signature is."""
    if documents.is_cut_short(data):
        budget.report(documents.DAMAGED)
    elif has_controls(data) and not _has_known_format(data):
        budget.report(documents.UNKNOWN_FORMAT)


def _has_known_format(data: bytes) -> bool:
    return bool(
        documents.is_document(data) or data.startswith(_READABLE) or _MEDIA.match(data) or any(unpack(data))
    )


def check_inline_files(fields: Iterable[Leaf], budget: Budget) -> None:
    """Checks the base64 of each `data:` address, and of each field in which a model API carries a file."""
    for field in fields:
        if field.place.step in _FILE_KEYS or field.data.startswith(b"data:"):
            owner = field.place.parent and field.place.parent.step
            in_file_field = field.place.step == "file_data" or owner in _FILE_OWNERS
            inline = _INLINE_FILE.fullmatch(field.data)
            if inline and (not inline[1].startswith(_MEDIA_TYPES) if inline[1] else in_file_field):
                with suppress(binascii.Error):
                    data = binascii.a2b_base64(inline[2].translate(_STANDARD) + b"==")
                    # Telemetry quotes the start of a request's file, and that much has been read.
                    if in_file_field or not documents.is_cut_short(data):
                        check_file(data, budget)
