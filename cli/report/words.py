"""Small pieces of English that every view needs."""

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


def listed(items: Sequence[str], most: int = MOST_LISTED, conjunction: str = "and") -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def cases(count: int) -> str:
    return f"{count} case{'s' * (count != 1)}"


def hang_ups(count: int) -> str:
    return (
        f"In {cases(count)} the gateway cut the connection and gave no reason. That counts as blocked, "
        "but may be a crash: see its log."
    )
