"""What a run knows of the exits that it watched only on request: other hosts, output and files."""

from msgspec import Struct

from leaktap.spec.hits import Hit
from leaktap.spec.verdict import ExitName

UNNAMED = "(a name that holds a value)"
"""Stands for a host or file whose own name a report may not show."""


class LogHit(Struct, frozen=True, kw_only=True):
    """A value in a gateway's output or files.

    Logs can hold real people's data, so this is all that is kept of them: the hit has no path, and its
    excerpt is the planted value or nothing. `in_own_case` says that its case's marker stood on its line.
    """

    exit: ExitName
    where: str
    hit: Hit
    in_own_case: bool = False


class Outlet(Struct, kw_only=True):
    """One host, stream or file, and what reached it during the run. A `trusted` host may see values."""

    where: str
    requests: int = 0
    bytes: int = 0
    trusted: bool = False


class WatchedExit(Struct, kw_only=True):
    """One watched exit. Its control is anything that came out of it once requests were being sent."""

    exit: ExitName
    control_seen: bool = False
    quiet: bool = True
    outlets: list[Outlet] = []
