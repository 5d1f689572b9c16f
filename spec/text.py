"""Text on its way into a report."""

import re
import unicodedata

_CI_COMMAND = re.compile(r"\A\s*:(?=:)|#(?=#(?:vso)?\[)")
"""The start of what a CI runner obeys in a log: `::` at the start of a line, or `##[` anywhere."""


def encodable(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot hold. An argument's stray bytes become such."""
    return text.encode("utf-8", "backslashreplace").decode()


def printable(text: str) -> str:
    """Spell out control and invisible characters, so that no text can steer a terminal or a CI log."""
    spelled = "".join(
        char.encode("unicode_escape").decode()
        if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        else char
        for char in text
    )
    return _CI_COMMAND.sub(lambda start: start[0] + "\\", spelled)
