"""The variables that send a gateway's other traffic to the capture, and that make its clients trust it."""

import os
import re
import shlex
import shutil
import struct
from base64 import b64decode
from collections.abc import Mapping, Sequence
from hashlib import sha1
from pathlib import Path
from urllib.parse import quote, urlsplit

import certifi

from leaktap.addon.proxy.authority import read_pem
from leaktap.cli.targets.network import port_of
from leaktap.cli.targets.seal.contacts import covers_host
from leaktap.spec.capture import PROXY_USER, TOKEN_VARIABLE
from leaktap.spec.files import write_bytes

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "DENO_CERT",
)
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)
_CERTIFI = "lib/python3*/*-packages/certifi/cacert.pem"
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([^-]+)-----END")
_STORE_PASSWORD = "changeit"


def write_bundle(folder: Path, authority: str) -> Path:
    """For most clients this file replaces their roots, so it has the usual ones too, for trusted hosts."""
    named = (os.environ.get(name, "") for name in _BUNDLE_VARIABLES)
    bundle = folder.resolve() / "leaktap-bundle.pem"
    files = dict.fromkeys(Path(name).resolve() for name in (certifi.where(), *named) if os.path.isfile(name))
    write_bytes(
        bundle, b"\n".join([authority.encode(), *(read_pem(file) for file in files if file != bundle)])
    )
    return bundle


def trust_variables(bundle: Path) -> dict[str, str]:
    """Java takes a key store in place of a PEM file, so one is written beside the bundle."""
    store = bundle.with_suffix(".jks")
    write_bytes(store, _java_key_store(bundle.read_text()))
    java = f'"-Djavax.net.ssl.trustStore={store}" -Djavax.net.ssl.trustStorePassword={_STORE_PASSWORD}'
    go = "x509sslcertoverrideplatform=1"  # On macOS and Windows, Go otherwise ignores SSL_CERT_FILE.
    return {
        **dict.fromkeys(_BUNDLE_VARIABLES, str(bundle)),
        "JAVA_TOOL_OPTIONS": f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {java}".strip(),
        "GODEBUG": f"{os.environ.get('GODEBUG', '')},{go}".strip(","),
    }


def _java_key_store(pem: str) -> bytes:
    """The JKS format. cryptography writes a store that Java trusts only in versions that need Python 3.12."""

    def text(words: str) -> bytes:
        return len(words).to_bytes(2) + words.encode()

    certificates = [b64decode(found) for found in dict.fromkeys(_CERTIFICATE.findall(pem))]
    store = struct.pack("!III", 0xFEEDFEED, 2, len(certificates))
    for number, der in enumerate(certificates):
        store += b"\0\0\0\2" + text(str(number)) + bytes(8) + text("X.509") + len(der).to_bytes(4) + der
    return store + sha1(_STORE_PASSWORD.encode("utf-16-be") + b"Mighty Aphrodite" + store).digest()


def usual_bundles(command: str) -> list[str]:
    """The files in which clients that ignore those variables find their roots: the system's and certifi's."""
    programs = filter(None, map(shutil.which, ["python3", *re.split(r"[\s'\";&|]+", command)]))
    environments = {Path(".venv"), *(Path(program).parent.parent for program in programs)}
    copies = [str(file) for folder in environments for file in folder.glob(_CERTIFI)]
    return sorted({os.path.realpath(file) for file in (*_SYSTEM_BUNDLES, *copies) if os.path.isfile(file)})


def proxy_url(capture_url: str, token: str) -> str:
    login = f"{PROXY_USER}:{quote(token, safe='')}@" if token else ""
    return f"http://{login}{urlsplit(capture_url).netloc}"


def without_proxies(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.upper() not in _PROXY_VARIABLES}


def variables(capture_url: str, token: str, bundle: Path, trusted: Sequence[str]) -> dict[str, str]:
    """An inherited NO_PROXY is replaced, because every host in it would be out of sight."""
    routing = dict.fromkeys(_PROXY_VARIABLES, proxy_url(capture_url, token))
    routing["NO_PROXY"] = ",".join(trusted)
    return {
        **routing,
        **{name.lower(): value for name, value in routing.items()},
        **trust_variables(bundle),
        "NODE_USE_ENV_PROXY": "1",
    }


def as_shell(settings: Mapping[str, str], token: str) -> str:
    """Lines to paste, which name the token's variable in place of the token."""
    lines = "\n".join(f"export {name}={shlex.quote(value)}" for name, value in settings.items())
    return lines.replace(f":{quote(token, safe='')}@", f':"${TOKEN_VARIABLE}"@') if token else lines


def is_trusted(origin: str, trusted: Sequence[str]) -> bool:
    host = urlsplit(origin).hostname or ""
    return any(covers_host(entry, host, port_of(origin)) for entry in trusted)
