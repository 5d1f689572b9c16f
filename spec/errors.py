"""The one exception that leaktap shows to a user, and the phrases that many of its messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class LeaktapError(Exception):
    """Something the user can put right. It is printed without a traceback, and the exit code is 2."""

    def __init__(self, cause: str, fix: str = "", detail: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause
        self.fix = fix
        self.detail = detail


@contextmanager
def within(where: str) -> Iterator[None]:
    """Puts the place before the cause of any error."""
    try:
        yield
    except LeaktapError as error:
        raise LeaktapError(f"{where}: {error.cause}", error.fix) from None


def why_failed(error: OSError) -> str:
    """The system's reason, in lower case and without the path, to go inside a sentence."""
    return (error.strerror or str(error)).lower()


def did_you_mean(typed: str, names: Iterable[str]) -> str:
    """A question that offers the closest of `names`, or nothing if none is close."""
    return "".join(f"Did you mean {close}?" for close in get_close_matches(typed, list(names), 1))
