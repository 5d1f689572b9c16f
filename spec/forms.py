"""File uploads, which travel as `multipart/form-data`.

Inside leaktap an upload is a JSON object like any other request. It has the form's text fields, the
file's name under `filename`, and the file itself as a `data:` address under `file`.
"""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Mapping
from email.parser import BytesParser
from email.policy import HTTP
from typing import Any

from leaktap.spec import jsontext

MULTIPART = "multipart/form-data"

_MOST_PARTS = 100
_PLAIN_TYPES = ("application/octet-stream", "application/jsonl", "application/x-ndjson")
"""What clients call a text file whose ending they do not know."""
_ESCAPES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})


def encode(form: Mapping[str, Any]) -> tuple[str, bytes]:
    """The content type and the body of an upload. The same form always gives the same bytes."""
    media_type, _, data = form["file"].removeprefix("data:").partition(";base64,")
    name = str(form.get("filename", "")).translate(_ESCAPES)
    parts = [
        (f'name="{key.translate(_ESCAPES)}"', str(value).encode(errors="replace"))
        for key, value in form.items()
        if key not in ("file", "filename")
    ]
    parts.append((f'name="file"; filename="{name}"\r\nContent-Type: {media_type}', b64decode(data)))
    # The boundary has no digits, which a detector might take for a value.
    boundary = "".join(chr(ord("a") + byte % 26) for byte in hashlib.sha256(data.encode()).digest())
    body = b"".join(
        f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode(errors="replace")
        + content
        + b"\r\n"
        for head, content in parts
    )
    return f"{MULTIPART}; boundary={boundary}", body + f"--{boundary}--\r\n".encode()


def parse_body(content_type: str, data: bytes) -> Any:
    """A request's JSON value or its form. None if it is neither, or has over 100 parts."""
    if not content_type.lower().startswith(MULTIPART):
        return jsontext.parse(data)
    if data.lower().count(b"content-disposition") > _MOST_PARTS:
        return None
    form = {}
    try:
        head = f"Content-Type: {content_type}\r\n\r\n".encode("latin-1", "replace")
        for part in BytesParser(policy=HTTP).parsebytes(head + data).iter_parts():
            content = part.get_payload(decode=True)
            if not isinstance(content, bytes):
                continue
            if (filename := part.get_filename()) is None:
                name = part.get_param("name", "", "content-disposition")
                form[str(name)] = content.decode(errors="replace")
            else:
                kind = "text/plain" if part.get_content_type() in _PLAIN_TYPES else part.get_content_type()
                form |= {"filename": filename, "file": f"data:{kind};base64,{b64encode(content).decode()}"}
    except (ValueError, LookupError, RecursionError):
        return None
    return form or None
