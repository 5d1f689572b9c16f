"""Pausing the system calls that name an address or change a file, with seccomp's user notifications."""

import ctypes
import errno
import fcntl
import os
import platform
import re
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from leaktap.cli.targets.seal.namespace import libc

Address = tuple[str, int] | str | None
"""An IP address and port, or the name of a Unix socket. None stands for any other family."""


_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_NUMBERS = {
    "seccomp": (317, 277),
    "pidfd_open": (434, 434),
    "pidfd_getfd": (438, 438),
    "io_uring_setup": (425, 425),
    "openat2": (437, 437),
    "connect": (42, 203),
    "listen": (50, 201),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "open": (2, None),
    "creat": (85, None),
    "openat": (257, 56),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "link": (86, None),
    "linkat": (265, 37),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "truncate": (76, 45),
    "ftruncate": (77, 46),
}
"""Each system call's number on those architectures."""


class _FileCall(NamedTuple):
    """Which arguments hold the path of a call's file, its folder, and the flags to open it."""

    path: int | None
    folder: int | None = None
    flags: int | None = None


FILE_CALLS = {
    "open": _FileCall(0, flags=1),
    **dict.fromkeys(("creat", "unlink", "truncate"), _FileCall(0)),
    "unlinkat": _FileCall(1, folder=0),
    "ftruncate": _FileCall(None, folder=0),
    "openat": _FileCall(1, folder=0, flags=2),
    **dict.fromkeys(("rename", "link"), _FileCall(1)),
    **dict.fromkeys(("renameat", "renameat2", "linkat"), _FileCall(3, folder=2)),
}
_REFUSED = ("io_uring_setup", "openat2")
"""These would go round the filter. Programs do without them, as they must on older kernels."""

_SET_FILTER, _NEW_LISTENER, _UNINTERRUPTED = 1, 8, 32
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _PAUSE, _FAIL = 0x7FFF0000, 0x7FC00000, 0x50000
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
"""Offsets in `struct seccomp_data`."""
_WORKING_FOLDER = -100

_NOTIFICATION = struct.Struct("=QI4xi12x6Q")
_MESSAGE = struct.Struct("=QI4xQQ32x")
"""The name and the data of a `struct mmsghdr`, which starts with a `struct msghdr`."""
_MOST_PARTS, _LONGEST_ADDRESS, _LONGEST_PATH, _LONGEST_PART = 1024, 128, 4096, 1 << 22


@cache
def _numbers() -> dict[str, int]:
    column = list(_ARCHITECTURES).index(platform.machine())
    return {name: number for name, row in _NUMBERS.items() if (number := row[column])}


def pause_calls() -> int:
    """Filter this thread and all that it starts. Returns the descriptor on which paused calls arrive."""
    allow, pause = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _PAUSE)

    def pause_if(argument: int, bits: int) -> list[tuple[int, int, int, int]]:
        return [(_LOAD, 0, 0, _ARGUMENTS + 8 * argument), (_IF_ANY_BIT, 0, 1, bits), pause, allow]

    rules = {name: [pause] for name in ("connect", "listen", "sendmsg", "sendmmsg", *FILE_CALLS)}
    rules["sendto"] = pause_if(5, 0xFFFFFFFF)  # Only with an address.
    rules |= {name: pause_if(call.flags, os.O_ACCMODE) for name, call in FILE_CALLS.items() if call.flags}
    rules |= {name: [(_RETURN, 0, 0, _FAIL | errno.ENOSYS)] for name in _REFUSED}
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, _ARCHITECTURES[platform.machine()]), allow]
    program.append((_LOAD, 0, 0, _NUMBER))
    for name in rules.keys() & _numbers().keys():
        program += [(_IF_EQUAL, 0, len(rules[name]), _numbers()[name]), *rules[name]]
    program.append(allow)
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in program))
    whole = struct.pack("HP", len(program), ctypes.addressof(code))
    with suppress(OSError):
        # From Linux 5.19, a signal need not break into a call that the keeper is working on.
        return libc("syscall", _numbers()["seccomp"], _SET_FILTER, _NEW_LISTENER | _UNINTERRUPTED, whole)
    return libc("syscall", _numbers()["seccomp"], _SET_FILTER, _NEW_LISTENER, whole)


class Call:
    """The next paused call. Its thread waits until `resume` or `finish`."""

    def __init__(self, listener: int) -> None:
        notification = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener, _RECEIVE, notification)
        self._listener = listener
        self._id, self._thread, number, *self._arguments = _NOTIFICATION.unpack(notification)
        self.name = next(name for name, each in _numbers().items() if each == number)

    def resume(self) -> None:
        """Let the kernel carry the call out."""
        self._answer(0, _CONTINUE)

    def finish(self, error: int) -> None:
        """End the call with this error number, or with success if it is 0."""
        self._answer(-error, 0)

    @contextmanager
    def failing_on_error(self) -> Iterator[None]:
        """A call that cannot be followed fails, so that nothing leaves unseen."""
        try:
            yield
        except OSError as error:
            self.finish(error.errno or errno.ECONNREFUSED)

    def socket(self) -> socket.socket:
        """A duplicate of the caller's socket. What is done to it is done to the caller's."""
        process = re.findall(rb"\nTgid:\s*(\d+)", Path(f"/proc/{self._thread}/status").read_bytes())[0]
        handle = libc("syscall", _numbers()["pidfd_open"], int(process), 0)
        try:
            duplicate = libc("syscall", _numbers()["pidfd_getfd"], handle, self._arguments[0], 0)
            return socket.socket(fileno=duplicate)
        finally:
            os.close(handle)

    def destination(self) -> Address:
        """Where a `connect` leads."""
        return self._address(*self._arguments[1:3])

    def messages(self) -> Iterator[tuple[Address, bytes]]:
        """The destination and data of each message that a send addresses by itself."""
        _, start, count, flags, name, length = self._arguments
        if (count if self.name == "sendmsg" else flags) & socket.MSG_FASTOPEN:
            # So says a kernel that has TCP Fast Open turned off. A program then connects as usual.
            raise OSError(errno.EOPNOTSUPP, "")
        if self.name == "sendto":
            yield self._address(name, length), self._read(start, min(count, _LONGEST_PART))
            return
        for index in range(min(count & 0xFFFFFFFF, _MOST_PARTS) if self.name == "sendmmsg" else 1):
            header = self._read(start + index * _MESSAGE.size, 32).ljust(_MESSAGE.size)
            name, length, parts, part_count = _MESSAGE.unpack(header)
            if name and length:
                spans = struct.iter_unpack("=QQ", self._read(parts, 16 * min(part_count, _MOST_PARTS)))
                data = b"".join(self._read(at, min(size, _LONGEST_PART)) for at, size in spans)
                yield self._address(name, length), data

    def file(self) -> tuple[str, bool]:
        """The path of the file in one of the `FILE_CALLS`, and whether the call keeps what it holds."""
        call, arguments = FILE_CALLS[self.name], self._arguments
        flags = arguments[call.flags] if call.flags else os.O_TRUNC
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            # Many file systems answer so. A program then makes a file with a name, which can be followed.
            raise OSError(errno.EOPNOTSUPP, "")
        raw = b"" if call.path is None else self._read(arguments[call.path], _LONGEST_PATH)
        name = os.fsdecode(raw.partition(b"\0")[0])
        folder = _WORKING_FOLDER if call.folder is None else ctypes.c_int(arguments[call.folder]).value
        if name.startswith(("/dev/std", "/dev/fd/", "/proc/self/")):
            return os.devnull, True  # To the keeper, these would name its own files.
        return self.path(name, folder).removesuffix(" (deleted)"), not flags & os.O_TRUNC

    def path(self, name: str, folder: int = _WORKING_FOLDER) -> str:
        """The full path of a file that the caller names, relative to one of its descriptors."""
        start = "cwd" if folder == _WORKING_FOLDER else f"fd/{folder}"
        return os.path.realpath(os.path.join(f"/proc/{self._thread}/{start}", name))

    def _address(self, at: int, length: int) -> Address:
        raw = self._read(at, min(length & 0xFFFFFFFF, _LONGEST_ADDRESS))
        family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4])
        if family == socket.AF_UNIX:
            return os.fsdecode(raw[2:] if raw[2:3] == b"\0" else raw[2:].partition(b"\0")[0])
        if family == socket.AF_INET:
            return socket.inet_ntoa(raw[4:8]), port
        if family == socket.AF_INET6 and len(raw) >= 24:
            return re.sub(r"\A::ffff:(?=.*\.)", "", socket.inet_ntop(family, raw[8:24])), port
        return None

    def _read(self, at: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        here, there = (struct.pack("=QQ", start, size) for start in (ctypes.addressof(buffer), at))
        libc("process_vm_readv", self._thread, here, 1, there, 1, 0)
        return buffer.raw

    def _answer(self, error: int, flags: int) -> None:
        with suppress(OSError):  # The caller was interrupted, has ended, or has had its answer.
            fcntl.ioctl(self._listener, _SEND, struct.pack("=QqiI", self._id, 0, error, flags))
