"""The capture's certificates: the operator's, or those of its own authority, made when first wanted."""

from functools import cached_property, lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from mitmproxy.certs import CertStore, create_ca, dummy_cert

from leaktap.spec.errors import LeaktapError
from leaktap.spec.limits import MIB

_BASENAME = "leaktap"
_KEY_BITS = 2048
_CACHED_HOSTS = 256


class Identity(NamedTuple):
    """A certificate, its key, and the certificates that vouch for it."""

    certificate: x509.Certificate
    key: Any
    chain: list[x509.Certificate]


def read_pem(path: Path) -> bytes:
    """A PEM file as ASCII, however an editor saved it."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(4 * MIB)
    except OSError as error:
        raise LeaktapError(f"Cannot read {path}: {error.strerror}.", "Check its name and mode.") from None
    return data.translate(None, b"\0\r" + bytes(range(0x80, 0x100)))


def load_identity(certificate: Path, key: Path | None = None) -> Identity:
    """Without `key`, it is looked for in the certificate's own file."""
    try:
        chain = x509.load_pem_x509_certificates(read_pem(certificate))
    except ValueError:
        raise LeaktapError(f"{certificate} holds no certificate.", "Give the full chain, as PEM.") from None
    key = key or certificate
    try:
        private = load_pem_private_key(read_pem(key), None)
    except TypeError:
        raise LeaktapError(f"The key in {key} has a passphrase.", "Remove it with `openssl pkey`.") from None
    except (ValueError, UnsupportedAlgorithm):
        raise LeaktapError(
            f"{key} holds no private key.", "Give the certificate's key too, as PEM."
        ) from None
    for leaf in chain:
        if leaf.public_key() == private.public_key():
            return Identity(leaf, private, [other for other in chain if other is not leaf])
    raise LeaktapError(
        f"The key in {key} is not that of {certificate}.", "Give a pair that belongs together."
    )


class Authority:
    """Signs a certificate for each host, or serves the operator's `identity` to every client.

    With a `confdir` it is kept there, so that a gateway can trust it across runs. Without one, its key
    is never written to disk, so it cannot be left behind.
    """

    def __init__(self, confdir: Path | None = None, identity: Identity | None = None) -> None:
        self.chain = identity.chain if identity else []
        self._identity = identity
        self._confdir = confdir.expanduser() if confdir else None
        self.issue = lru_cache(_CACHED_HOSTS)(self._issue)

    @property
    def pem(self) -> str:
        """The certificate that a gateway must trust."""
        return self._root.certificate.public_bytes(Encoding.PEM).decode()

    @property
    def ca_file(self) -> Path | None:
        """The file with that certificate, if the authority is kept."""
        return self._confdir / f"{_BASENAME}-ca-cert.pem" if self._confdir and self._root else None

    def _issue(self, host: str) -> Identity:
        if self._identity:
            return self._identity
        key = self._root.key
        certificate = dummy_cert(key, self._root.certificate, host, [_general_name(host)])
        return Identity(x509.load_pem_x509_certificate(certificate.to_pem()), key, [])

    @cached_property
    def _root(self) -> Identity:
        if not self._confdir:
            key, certificate = create_ca(_BASENAME, _BASENAME, _KEY_BITS)
            return Identity(certificate, key, [])
        try:
            self._confdir.mkdir(mode=0o700, parents=True, exist_ok=True)
            store = CertStore.from_store(self._confdir, _BASENAME, _KEY_BITS)
        except (OSError, ValueError) as error:
            raise LeaktapError(
                f"The capture's certificates cannot be kept in {self._confdir}.",
                "Name a folder that you can write to, and delete any damaged leaktap-* files in it.",
            ) from error
        certificate = x509.load_pem_x509_certificate(store.default_ca.to_pem())
        return Identity(certificate, store.default_privatekey, [])


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(name))
    except ValueError:
        return x509.DNSName(name)
