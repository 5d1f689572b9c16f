"""Reading a user's text file, whichever editor or shell saved it."""

import logging
import re
from pathlib import Path

import chardet

from leaktap.spec.errors import LeaktapError, why_failed
from leaktap.spec.limits import MIB
from leaktap.spec.text import printable

logger = logging.getLogger(__name__)

_WESTERN = "Windows-1252"
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_ENCODINGS = (*_UNICODE, _WESTERN)
"""With more code pages to choose from, chardet misreads short Western files."""
_BLANKED = bytes.maketrans(b"\x1a\x1b", b"  ")
"""chardet would take Ctrl-Z, and the colour codes of a log, for signs of a binary file."""
_FENCE = re.compile(r"^```\w*(?=\s*\Z)|\A\s*```\w*", re.MULTILINE)


def read_text(path: Path, most_megabytes: int) -> str:
    most = most_megabytes * MIB
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise LeaktapError(f"Cannot read {path}: {why_failed(error)}.", "Check the path.") from None
    if len(data) > most:
        raise LeaktapError(f"{path} is over {most_megabytes} MB.", "Check that it is the right file.")
    return text_of(data, path)


def text_of(data: bytes, path: Path) -> str:
    """The text, with plain line ends, and without a byte-order mark or the Ctrl-Z that `copy` appends."""
    found = chardet.detect(data.translate(_BLANKED), include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    try:
        text = data.decode(found["encoding"] or "undefined")  # That codec refuses everything.
    except UnicodeError:
        fix = "Save it as UTF-8. Export a workbook as CSV, and unpack an archive."
        raise LeaktapError(f"{path} is not text in UTF-8, UTF-16 or {_WESTERN}.", fix) from None
    if found["encoding"] == _WESTERN and not text.isascii():
        logger.warning("Read %s as %s. If that is wrong, save it as UTF-8.", printable(str(path)), _WESTERN)
    return re.sub(r"\r\r?\n|\r", "\n", text).lstrip("\ufeff").rstrip("\x1a")


def unfenced(text: str) -> str:
    """Text that was copied with its Markdown fence. Blank lines stand in for that, to keep line numbers."""
    return _FENCE.sub("", text) if text.lstrip().startswith("```") else text
