"""Text on its way into a report."""

import unicodedata


def encodable(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot hold. An argument's stray bytes become such."""
    return text.encode("utf-8", "backslashreplace").decode()


def printable(text: str) -> str:
    """Spell out control and invisible characters, so that no text can steer the terminal."""
    return "".join(
        char.encode("unicode_escape").decode()
        if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        else char
        for char in text
    )
