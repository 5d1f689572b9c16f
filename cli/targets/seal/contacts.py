"""What leaktap and the keeper tell each other about a seal."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from ipaddress import ip_address
from typing import NamedTuple


class Way(Enum):
    """How something left the gateway, other than as an HTTP request that the capture answered."""

    DNS = auto()
    RELAYED = auto()
    """It reached a service on this machine, or a trusted host."""
    UNANSWERED = auto()
    """It was TCP in a protocol that leaktap does not speak, so the sender may have held more back."""
    UDP = auto()
    UNSEEN = auto()
    """There was a connection, or an attempt at one, and no data to read."""


class Contact(NamedTuple):
    """Bytes that the gateway sent to `where`: a host and port, a socket's path, or a name that it looked up.

    Those of one `connection` come in order. `unread` says why some of what went there cannot be read.
    """

    way: Way
    where: str
    connection: int = 0
    data: bytes = b""
    trusted: bool = False
    unread: str = ""


class Listening(NamedTuple):
    """A process in the seal has begun to listen on this port or Unix socket."""

    service: str


class Opened(NamedTuple):
    """A sealed process is about to write this file, which has `size` bytes that it will keep."""

    path: str
    size: int


class Discarding(NamedTuple):
    """A sealed process is about to delete or empty a file that it wrote, and waits until that is read."""

    path: str


Message = Contact | Listening | Opened | Discarding
Tell = Callable[[Message], None]


class Plan(NamedTuple):
    """`capture` is the capture's URL as a proxy. `own` has the addresses of leaktap's own servers.

    `trusted` has each trusted host, with the proxy that leads to it or an empty string. `covers` pairs
    each file that looks different inside the seal with the file that stands in for it.
    """

    capture: str
    own: list[str]
    trusted: dict[str, str]
    covers: dict[str, str]
    sources: Sequence[str] = ()
    """The capture answers for these hosts, even if they are local or trusted."""

    def is_own(self, host: str, port: int) -> bool:
        return any(covers_host(entry, host, port) for entry in self.own)

    def is_source(self, host: str, port: int) -> bool:
        return host in self.sources or host_and_port(host, port) in self.sources

    def trusts(self, host: str, port: int) -> bool:
        return any(covers_host(entry, host, port) for entry in self.trusted)

    def proxy_to(self, host: str, port: int) -> str:
        return next(proxy for entry, proxy in self.trusted.items() if covers_host(entry, host, port))


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_local(host: str) -> bool:
    """Whether a name or address stands for this machine's loopback."""
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return f".{host}".endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def unix_name(name: str) -> str:
    """A socket's name as Linux's tools write it, with `@` for the zero bytes of an abstract one."""
    return name.replace("\0", "@")


def split_entry(entry: str) -> tuple[str, int | None]:
    """The host and any port of `HOST[:PORT]`."""
    name, _, digits = entry.rpartition(":")
    if name and digits.isdecimal() and (":" not in name or name.endswith("]")):
        return name.strip("[]"), int(digits)
    return entry.strip("[]"), None


def covers_host(entry: str, host: str, port: int) -> bool:
    """Whether one `--trust-host` entry covers a destination. A name also stands for the hosts below it."""
    name, only_port = split_entry(entry)
    same = f".{host}".endswith(f".{name}") or (is_local(name) and is_local(host))
    return same and only_port in (None, port)
