"""Text files that travel in a request as `data:` addresses."""

import re
from base64 import b64decode, b64encode
from typing import NamedTuple

_ADDRESS = re.compile(r"data:((?:text/[\w.+-]+|application/json)(?:;charset=[\w-]+)?);base64,(.*)", re.DOTALL)


class Attachment(NamedTuple):
    media_type: str
    text: str

    @property
    def address(self) -> str:
        return f"data:{self.media_type};base64,{b64encode(self.text.encode()).decode()}"


def attachment_in(string: str) -> Attachment | None:
    """The text file that a string is the address of, if it is one."""
    if not (match := _ADDRESS.fullmatch(string)):
        return None
    try:
        return Attachment(match[1], b64decode(match[2]).decode())
    except ValueError:
        return None
