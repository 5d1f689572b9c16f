"""Files that travel in a request as `data:` addresses, or as bare base64."""

import re
from base64 import b64decode, b64encode
from typing import NamedTuple

from leaktap.spec.documents import DocumentReader

_ADDRESS = re.compile(r"data:((?:text/[\w.+-]+|application/json)(?:;charset=[\w-]+)?);base64,(.*)", re.DOTALL)
_BARE = re.compile(r"()([A-Za-z0-9+/]{24,}={0,2})")
_DOCUMENT = re.compile(r"(data:[^,]*;base64,)?((?:JVBERi|UEsDB)[\w+/-]*+)={0,2}", re.ASCII)
"""The base64 of a PDF or of a zip archive."""


class Attachment(NamedTuple):
    """Gemini and Bedrock state a file's type beside it. Such a file has no `media_type` here."""

    media_type: str
    text: str

    @property
    def address(self) -> str:
        data = b64encode(self.text.encode()).decode()
        return f"data:{self.media_type};base64,{data}" if self.media_type else data


def attachment_in(string: str) -> Attachment | None:
    """The text file that a string is the address of, if it is one."""
    if not (match := _ADDRESS.fullmatch(string) or _BARE.fullmatch(string)):
        return None
    try:
        attachment = Attachment(match[1], b64decode(match[2]).decode())
    except ValueError:
        return None
    # Only its lines tell a bare file from a token.
    return attachment if attachment.media_type or "\n" in attachment.text else None


def document_in(string: str) -> tuple[str, bytes] | None:
    """What stands before a document's base64, and the document, if the string is one."""
    match = _DOCUMENT.fullmatch(string)
    if not match or len(match[2]) % 4 == 1:
        return None
    return match[1] or "", b64decode(f"{match[2]}==", b"-_")


def texts_in(string: str) -> list[str]:
    """The texts of the file that a string is, be it plain text or a document."""
    if document := document_in(string):
        return DocumentReader().read(document[1]).texts
    attachment = attachment_in(string)
    return [attachment.text] if attachment else []
