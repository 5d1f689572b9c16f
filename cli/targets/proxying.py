"""The variables that send a gateway's other traffic to the capture, for Python, Node and Go."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote, urlsplit

import certifi

from leaktap.addon.proxy.authority import read_pem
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
)


def write_bundle(folder: Path, authority: str) -> Path:
    """For most clients this file replaces their roots, so it has the usual ones too, for trusted hosts."""
    named = (os.environ.get(name, "") for name in _BUNDLE_VARIABLES)
    bundle = folder.resolve() / "leaktap-bundle.pem"
    files = dict.fromkeys(Path(name).resolve() for name in (certifi.where(), *named) if os.path.isfile(name))
    write_bytes(
        bundle, b"\n".join([authority.encode(), *(read_pem(file) for file in files if file != bundle)])
    )
    return bundle


def variables(capture_url: str, token: str, bundle: Path, trusted: Sequence[str]) -> dict[str, str]:
    """An inherited NO_PROXY is replaced, because every host in it would be out of sight."""
    login = f"{PROXY_USER}:{quote(token, safe='')}@" if token else ""
    routing = dict.fromkeys(_PROXY_VARIABLES, f"http://{login}{urlsplit(capture_url).netloc}")
    routing["NO_PROXY"] = ",".join(trusted)
    return {
        **routing,
        **{name.lower(): value for name, value in routing.items()},
        **dict.fromkeys(_BUNDLE_VARIABLES, str(bundle)),
        "NODE_USE_ENV_PROXY": "1",
    }


def as_shell(settings: Mapping[str, str], token: str) -> str:
    """Lines to paste, which name the token's variable in place of the token."""
    lines = "\n".join(f"export {name}={shlex.quote(value)}" for name, value in settings.items())
    return lines.replace(f":{quote(token, safe='')}@", f':"${TOKEN_VARIABLE}"@') if token else lines


def is_trusted(origin: str, trusted: Sequence[str]) -> bool:
    """As in NO_PROXY, a name also stands for the hosts below it."""
    parts = urlsplit(origin)
    host = parts.hostname or ""
    return any(name in (host, parts.netloc) or host.endswith(f".{name}") for name in trusted)
