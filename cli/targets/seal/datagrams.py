"""UDP and Unix datagrams. Each destination gets a socket in the seal when it is first named."""

import select
import socket
import struct
import threading
from contextlib import suppress
from ipaddress import ip_address

from leaktap.cli.targets.seal import pipes
from leaktap.cli.targets.seal.contacts import Contact, Plan, Tell, Way, host_and_port, is_local, unix_name
from leaktap.cli.targets.seal.names import Names
from leaktap.cli.targets.seal.namespace import Namespace

_DNS_PORT = 53
_IP_FREEBIND, _SO_MEMINFO = 15, 55
_QUEUE_BYTES = 1 << 24
_DROPS = struct.Struct("=32xI")


class Datagrams:
    def __init__(self, inside: Namespace, names: Names, plan: Plan, tell: Tell) -> None:
        self._inside, self._names, self._plan, self._tell = inside, names, plan, tell
        self._sockets: dict[object, socket.socket] = {}
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._ended, self._end = socket.socketpair()

    def expect(self, address: str, port: int) -> None:
        """Be ready for UDP to this address. It goes on only to loopback and to a trusted host."""
        with self._lock:
            if not port or (address, port) in self._sockets:
                return
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            inner = self._inside.socket(family, socket.SOCK_DGRAM)
            inner.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
            host = self._names.host_at(address)
            contact = Contact(Way.UDP, host_and_port(host, port), trusted=self._plan.trusts(host, port))
            try:
                inner.bind((address, port))
            except OSError:
                # A sealed process has this port. On loopback that is its own affair.
                if not is_local(host):
                    self._tell(contact._replace(unread="the gateway listens on the same UDP port itself"))
                inner.close()
                return
            if ip_address(address).is_multicast:
                _join_group(inner, address)
            outer = None
            if port == _DNS_PORT:
                contact = contact._replace(way=Way.DNS)
            elif contact.trusted or is_local(host):
                outer = socket.socket(family, socket.SOCK_DGRAM)
                outer.connect((host, port))
            self._open((address, port), inner, outer, contact)

    def stand_in(self, name: str) -> bytes:
        """The name of a socket in the seal that passes datagrams on to this Unix socket outside."""
        with self._lock:
            if name not in self._sockets:
                outer = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
                outer.connect(name)
                inner = self._inside.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
                inner.bind("")
                self._open(name, inner, outer, Contact(Way.RELAYED, unix_name(name)))
            return bytes(self._sockets[name].getsockname())

    def drain(self) -> None:
        self._end.close()
        for thread in self._threads:
            thread.join()

    def _open(self, key: object, inner: socket.socket, outer: socket.socket | None, contact: Contact) -> None:
        inner.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _QUEUE_BYTES)
        self._sockets[key] = inner
        self._threads.append(pipes.start(self._serve, inner, outer, contact))

    def _serve(self, inner: socket.socket, outer: socket.socket | None, contact: Contact) -> None:
        """A reply from outside goes to whoever sent last."""
        waiting, sender = select.poll(), None
        for each in filter(None, (inner, outer, self._ended)):
            waiting.register(each, select.POLLIN)
        while (ready := dict(waiting.poll())).keys() != {self._ended.fileno()}:
            with suppress(OSError):
                if inner.fileno() in ready:
                    data, sender = inner.recvfrom(pipes.READ_BYTES)
                    name, answer = self._names.answer(data) if contact.way is Way.DNS else ("", b"")
                    self._tell(contact._replace(where=name or contact.where, data=data))
                    if answer:
                        inner.sendto(answer, sender)
                    elif outer:
                        outer.send(data, socket.MSG_DONTWAIT)
                elif outer and (reply := outer.recv(pipes.READ_BYTES)) and sender:
                    inner.sendto(reply, sender)
        if _DROPS.unpack(inner.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _DROPS.size))[0]:
            self._tell(contact._replace(unread="datagrams came faster than they could be read"))


def _join_group(inner: socket.socket, address: str) -> None:
    """Multicast reaches only the members of its group. The seal's one interface is loopback."""
    group = ip_address(address).packed
    if inner.family == socket.AF_INET:
        inner.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group + socket.inet_aton("127.0.0.1"))
    else:
        inner.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, group + struct.pack("=I", 1))
