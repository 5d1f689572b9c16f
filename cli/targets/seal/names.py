"""The seal's DNS server, without I/O. Each name gets an address of its own, which then tells the name."""

import socket
import struct
import threading
from contextlib import suppress
from ipaddress import IPv4Address
from pathlib import Path

from leaktap.cli.targets.seal.contacts import is_local

_FIRST_ADDRESS = IPv4Address("11.0.0.1")
"""The addresses look public, because a gateway may refuse to send anything to a private one."""
_HEADER_BYTES, _LONGEST_LABEL = 12, 63
_ASKS_FOR_IPV4 = b"\0\1\0\1"
_ANSWER_FLAGS, _POINTER_TO_NAME, _LIFETIME = 0x8580, 0xC00C, 3600


class Names:
    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._lock = threading.Lock()
        with suppress(OSError):
            for line in Path("/etc/hosts").read_text(errors="replace").splitlines():
                if len(words := line.partition("#")[0].lower().split()) > 1 and not is_local(words[0]):
                    self._names.setdefault(words[0], words[1])

    def host_at(self, address: str) -> str:
        return self._names.get(address, address)

    def answer(self, query: bytes) -> tuple[str, bytes]:
        """The name that a query asks for, and the reply. Both are empty if it is no query."""
        labels, at = [], _HEADER_BYTES
        while at < len(query) and 0 < query[at] <= _LONGEST_LABEL:
            labels.append(query[at + 1 : at + 1 + query[at]])
            at += 1 + query[at]
        if len(query) < at + 5 or query[at]:
            return "", b""
        name, question = b".".join(labels).decode("latin-1"), query[_HEADER_BYTES : at + 5]
        record = b""
        if question.endswith(_ASKS_FOR_IPV4):
            record = struct.pack("!H4sIH", _POINTER_TO_NAME, _ASKS_FOR_IPV4, _LIFETIME, 4)
            record += socket.inet_aton(self._address_of(name.lower()))
        return name, query[:2] + struct.pack("!HHH4x", _ANSWER_FLAGS, 1, bool(record)) + question + record

    def _address_of(self, name: str) -> str:
        if is_local(name) or name == socket.gethostname().lower():
            return "127.0.0.1"
        with self._lock:
            address = self._addresses.setdefault(name, str(_FIRST_ADDRESS + len(self._addresses)))
            self._names[address] = name
        return address
