"""Text on its way into a report."""


def encodable(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot hold. An argument's stray bytes become such."""
    return text.encode("utf-8", "backslashreplace").decode()
