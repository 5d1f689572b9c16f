"""What a run knows of the exits beside the conversation: other hosts, output and files."""

from msgspec import Struct

from leaktap.spec.hits import Hit
from leaktap.spec.verdict import ExitName

UNNAMED = "(a name that holds a value)"
"""Stands for a host or file whose own name a report may not show."""


PROVIDER_KEY = "provider_key"
"""The kind of a finding about the gateway's own key."""

KEPT, REMNANT = "kept-after-deletion", "deleted-remnants"
"""The path of a hit in a store: live data, or what is left in a database's log and free pages."""


class LogHit(Struct, frozen=True, kw_only=True):
    """A value in a gateway's output or files.

    Logs can hold real people's data, so this is all that is kept of them: the hit's path is `KEPT`, `REMNANT`
    or empty, and its excerpt is the planted value or nothing. `in_own_case` says that its case's marker stood
    on its line.
    """

    exit: ExitName
    where: str
    hit: Hit
    in_own_case: bool = False


class KeyLeak(Struct, frozen=True):
    """The gateway's own provider key got out. `case` is the one whose reply held it. The key is not kept."""

    exit: ExitName
    where: str = ""
    case: str = ""


class Outlet(Struct, kw_only=True):
    """One host, port, socket, stream or file, and what reached it during the run.

    A `trusted` one may see values, and was seen to get `values` of them. `unread` says why some of it could
    not be read. `advice` says what to do if it leaks or is unread.
    """

    where: str
    requests: int = 0
    bytes: int = 0
    trusted: bool = False
    values: int = 0
    unread: str = ""
    advice: str = ""


class WatchedExit(Struct, kw_only=True):
    """One watched exit. Its control is a place there that responded to the run's requests."""

    exit: ExitName
    control_seen: bool = False
    quiet: bool = True
    outlets: list[Outlet] = []
