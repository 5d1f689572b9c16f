"""The server's side of TLS, without I/O.

mitmproxy's TLS layer only logs a record that it cannot decrypt. Here such bytes are kept.
"""

from contextlib import suppress
from typing import Any

from OpenSSL import SSL

from leaktap.addon.proxy.authority import Authority
from leaktap.addon.proxy.hosts import is_host
from leaktap.addon.proxy.request import Event, ReadFailure, UnparsedBytes
from leaktap.spec.errors import LeaktapError
from leaktap.spec.limits import MAX_HEAD_BYTES

HANDSHAKE = b"\x16"
"""The first byte that a TLS client sends."""

_PROTOCOLS = (b"h2", b"http/1.1", b"http/1.0")
_RECORD_TYPES = range(20, 24)
_RECORD_HEAD = 5
_READ_SIZE = 1 << 16


class Tls:
    """One connection. `names` has the server name, and any unknown protocol, that the client asked for."""

    def __init__(self, authority: Authority, address: str) -> None:
        self.names: list[tuple[str, str]] = []
        self.closed = False
        self.problem: ReadFailure | None = None
        self._authority = authority
        self._address = address
        self._buffer = bytearray()
        self._handshake: bytearray | None = bytearray()
        context = SSL.Context(SSL.TLS_SERVER_METHOD)
        for certificate in authority.chain:
            context.add_extra_chain_cert(certificate)
        context.set_tlsext_servername_callback(self._choose_certificate)
        context.set_alpn_select_callback(self._choose_protocol)
        self._ssl = SSL.Connection(context)
        self._ssl.set_accept_state()

    @property
    def unfinished(self) -> int:
        return len(self._buffer) + len(self._handshake or b"")

    @property
    def established(self) -> bool:
        return self._handshake is None

    def decrypt(self, data: bytes) -> bytes:
        """Once `problem` is set, the bytes that could not be read are to be had from `finish`."""
        self._buffer += data
        plain = bytearray()
        while self._buffer and not self.problem:
            size = _RECORD_HEAD + int.from_bytes(self._buffer[3:_RECORD_HEAD])
            if self.closed:
                self.problem = ReadFailure.TRAILING
            elif self._buffer[0] not in _RECORD_TYPES or len(self._handshake or b"") > MAX_HEAD_BYTES:
                self.problem = ReadFailure.BAD_TLS
            elif len(self._buffer) < size:
                break
            else:
                self._read_record(size, plain)
        return bytes(plain)

    def finish(self, problem: ReadFailure) -> list[Event]:
        if not self.unfinished:
            return []
        if not self.established and problem is ReadFailure.TRUNCATED:
            problem = ReadFailure.UNTRUSTED
        self.problem = self.problem or problem
        rest = bytes((self._handshake or b"") + self._buffer)
        self._buffer.clear()
        if self._handshake:
            self._handshake.clear()
        return [UnparsedBytes(rest, self.problem)]

    def encrypt(self, data: bytes) -> bytes:
        """The records that carry `data`, after whatever else is owed to the client."""
        if data:
            with suppress(SSL.Error):
                self._ssl.sendall(data)
        records = b""
        with suppress(SSL.WantReadError):
            while True:
                records += self._ssl.bio_read(_READ_SIZE)
        return records

    def shut_down(self) -> bytes:
        with suppress(SSL.Error):
            self._ssl.shutdown()
        return self.encrypt(b"")

    def _read_record(self, size: int, plain: bytearray) -> None:
        record = bytes(self._buffer[:size])
        self._ssl.bio_write(record)
        try:
            if not self.established:
                self._ssl.do_handshake()
                self._handshake = None
            while True:
                plain += self._ssl.recv(_READ_SIZE)
        except SSL.WantReadError:
            pass
        except SSL.ZeroReturnError:
            self.closed = True
        except SSL.Error:
            self.problem = self.problem or (
                ReadFailure.BAD_TLS if self.established else ReadFailure.UNTRUSTED
            )
            return
        del self._buffer[:size]
        if self._handshake is not None:
            self._handshake += record

    def _choose_certificate(self, ssl: SSL.Connection) -> None:
        name = (ssl.get_servername() or b"").decode("latin-1")
        if name and (":sni", name) not in self.names:
            self.names.append((":sni", name))
        try:
            identity = self._authority.issue(name if is_host(name) else self._address)
        except LeaktapError:
            self.problem = ReadFailure.NO_CERTIFICATE
            return
        ssl.use_certificate(identity.certificate)
        ssl.use_privatekey(identity.key)

    def _choose_protocol(self, ssl: SSL.Connection, offers: list[bytes]) -> Any:
        self.names += [(":alpn", offer.decode("latin-1")) for offer in offers if offer not in _PROTOCOLS]
        return next((offer for offer in offers if offer in _PROTOCOLS), SSL.NO_OVERLAPPING_PROTOCOLS)
