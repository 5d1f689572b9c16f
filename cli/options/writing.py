"""Writing lines of `leaktap.toml`. A TOML library would drop the comments, which are half of the file."""

import json
import re
import textwrap
from collections.abc import Sequence
from datetime import date

from leaktap.spec.text import encodable, printable

Setting = str | bool | int | float | date | Sequence[str]

_WIDTH = 100


def setting(key: str, value: Setting) -> str:
    """`key = value`, with a long list on several lines."""
    line = f"{key} = {_value(value)}"
    if len(line) <= _WIDTH or isinstance(value, str) or not isinstance(value, Sequence):
        return line
    lines = [f"{key} = ["]
    for item in map(_value, value):
        if len(lines) == 1 or len(lines[-1]) + len(item) + 2 > _WIDTH:
            lines.append("   ")
        lines[-1] += f" {item},"
    return "\n".join([*lines, "]"])


def comment(text: str) -> str:
    """Any text as comment lines, out of which it cannot break."""
    return "\n".join(textwrap.wrap(printable(text), _WIDTH, initial_indent="# ", subsequent_indent="# "))


def switched_off(lines: str) -> str:
    """Settings that take effect once the `#` before them is removed."""
    return textwrap.indent(lines, "# ")


def bare_or_quoted(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key)


def _value(value: Setting) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str):
        # A JSON string is a TOML string, but for the one control character that JSON leaves bare.
        return json.dumps(encodable(value), ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, Sequence):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value)
