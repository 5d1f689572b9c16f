"""The namespaces of a seal. Only one thread of the keeper enters them, so the others still reach out."""

import ctypes
import os
import re
import socket
import struct
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_NEW_MOUNTS, _NEW_USER, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_MOUNT_BIND, _MOUNT_RECURSIVE, _MOUNT_SLAVE = 0x1000, 0x4000, 0x80000
_NEEDED_CAPABILITIES = 1 << 10 | 1 << 12 | 1 << 19 | 1 << 21
"""NET_BIND_SERVICE, NET_ADMIN, SYS_PTRACE and SYS_ADMIN."""

_NEW_LINK, _NEW_ADDRESS, _NEW_ROUTE = 16, 20, 24
_REQUEST_WITH_ANSWER, _CREATE = 0x5, 0x400
_LOOPBACK, _UP = 1, 1
_LOCAL_TABLE, _HOST_SCOPE, _LOCAL_ROUTE, _STATIC = 255, 254, 2, 4
_LOCAL_ADDRESS, _OUTPUT_DEVICE, _SOURCE_ADDRESS = 2, 4, 7
_SECOND_ADDRESS = socket.inet_aton("127.0.0.2")
"""glibc finds no IPv4 host for a machine whose only address is 127.0.0.1."""


def libc(function: str, *arguments: Any) -> int:
    """Call the C library, and raise `OSError` if that fails."""
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_LIBC, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


_LIBC = ctypes.CDLL(None, use_errno=True)


class Namespace:
    """A network with nothing but loopback, on which every address is local.

    It must be made while the process has only one thread.
    """

    def __init__(self, covers: Mapping[str, str]) -> None:
        _gain_capabilities()
        self._thread = ThreadPoolExecutor(1)
        self.run(lambda: _enter(covers))
        self.proc = Path("/proc", self.run(lambda: os.readlink("/proc/thread-self")))

    def run(self, work: Callable[[], T]) -> T:
        """Do something inside. A socket that is made there stays there, whichever thread then uses it."""
        return self._thread.submit(work).result()

    def socket(self, family: int, kind: int) -> socket.socket:
        return self.run(lambda: socket.socket(family, kind))

    def holds(self, process: int) -> bool:
        with suppress(OSError):
            return (self.proc / "ns/net").samefile(f"/proc/{process}/ns/net")
        return False

    def unix_names(self) -> set[str]:
        """The names of the Unix sockets that are bound inside. An abstract one starts with `@`."""
        rows = os.fsdecode((self.proc / "net/unix").read_bytes()).splitlines()[1:]
        return {"".join(row.split(None, 7)[7:]) for row in rows}


def _gain_capabilities() -> None:
    """Root needs no user namespace, and in one it could not switch users. Anyone else keeps their own ids."""
    held = re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0]
    if int(held, 16) & _NEEDED_CAPABILITIES == _NEEDED_CAPABILITIES:
        return
    user, group = os.geteuid(), os.getegid()
    libc("unshare", _NEW_USER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _enter(covers: Mapping[str, str]) -> None:
    libc("unshare", _NEW_NETWORK | _NEW_MOUNTS)
    # From here on, no mount reaches the rest of the machine.
    libc("mount", None, b"/", None, _MOUNT_RECURSIVE | _MOUNT_SLAVE, None)
    for path, cover in covers.items():
        with suppress(FileNotFoundError):
            libc("mount", os.fsencode(cover), os.fsencode(path), None, _MOUNT_BIND, None)
    _configure(_NEW_LINK, struct.pack("=4xiII", _LOOPBACK, _UP, _UP))
    address = struct.pack("=BBxBi", socket.AF_INET, 8, _HOST_SCOPE, _LOOPBACK)
    _configure(_NEW_ADDRESS, address + _attribute(_LOCAL_ADDRESS, _SECOND_ADDRESS))
    _configure(_NEW_ROUTE, _default_route(socket.AF_INET) + _attribute(_SOURCE_ADDRESS, _SECOND_ADDRESS))
    with suppress(OSError):  # The kernel may have no IPv6.
        _configure(_NEW_ROUTE, _default_route(socket.AF_INET6))


def _default_route(family: int) -> bytes:
    route = struct.pack("=B3xBBBB4x", family, _LOCAL_TABLE, _STATIC, _HOST_SCOPE, _LOCAL_ROUTE)
    return route + _attribute(_OUTPUT_DEVICE, struct.pack("=i", _LOOPBACK))


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(value), kind) + value


def _configure(kind: int, body: bytes) -> None:
    """Send one rtnetlink request, as `ip` would. That program is often not installed."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        kernel.send(struct.pack("=IHH8x", 16 + len(body), kind, _REQUEST_WITH_ANSWER | _CREATE) + body)
        (error,) = struct.unpack_from("=i", kernel.recv(4096), 16)
    if error:
        raise OSError(-error, f"netlink: {os.strerror(-error)}")
