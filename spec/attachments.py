"""Text files that travel in a request as `data:` addresses, or as bare base64."""

import re
from base64 import b64decode, b64encode
from typing import NamedTuple

_ADDRESS = re.compile(r"data:((?:text/[\w.+-]+|application/json)(?:;charset=[\w-]+)?);base64,(.*)", re.DOTALL)
_BARE = re.compile(r"()([A-Za-z0-9+/]{24,}={0,2})")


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
