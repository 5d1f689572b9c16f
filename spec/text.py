"""Text for people: small pieces of English, and other people's text made safe to show."""

import re
import unicodedata
from collections.abc import Sequence

from leaktap.spec.verdict import ExitName

MOST_LISTED = 5

EXIT_WORDS = {
    ExitName.PROVIDER: "the provider",
    ExitName.CALLER: "the caller",
    ExitName.HOST: "other hosts",
    ExitName.OUTPUT: "the output",
    ExitName.FILE: "the watched files",
}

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


def listed(items: Sequence[str], most: int = MOST_LISTED, conjunction: str = "and") -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    # In "hashes and ids, and measurements", the comma shows where the last item begins.
    comma = "," if any(f" {conjunction} " in item for item in items) else ""
    return f"{comma} {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def cases(count: int) -> str:
    return counted(count, "case")


def hang_ups(count: int) -> str:
    return (
        f"In {cases(count)} the gateway cut the connection and gave no reason. That counts as blocked, "
        "but may be a crash: see its log."
    )


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
