"""How the driver reaches a remote server: whom it trusts, and through which proxy."""

import asyncio
import re
import socket
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from leaktap.addon.proxy.authority import read_pem
from leaktap.cli.options.addresses import check_url
from leaktap.cli.targets.seal.pipes import tunnel_request
from leaktap.spec.capture import DEFAULT_HOST, is_loopback
from leaktap.spec.errors import LeaktapError


class Prepared(NamedTuple):
    """A request as it goes on the wire."""

    url: str
    headers: list[tuple[str, str]]
    body: bytes
    method: str = "POST"


def trusting(files: Iterable[Path | None]) -> ssl.SSLContext:
    """A context that trusts the system's authorities, and those in `files`."""
    context = ssl.create_default_context()
    for file in filter(None, files):
        try:
            context.load_verify_locations(cadata=read_pem(file).decode())
        except (ssl.SSLError, ValueError):
            raise LeaktapError(f"{file} holds no certificate.", "Give --ca-file a PEM file.") from None
    return context


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for a URL. Loopback never goes through one."""
    parts = urlsplit(url)
    if is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc):
        return None
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy:
        check_url(re.sub(r"(?<=://).*@", "", proxy), "The proxy in the environment")
    return proxy


async def connect(url: str, tls: ssl.SSLContext | None) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """A raw connection to a URL's server, by CONNECT if there is a proxy. Raises `OSError`."""
    parts, proxy = urlsplit(url), proxy_for(url)
    if not proxy:
        return await asyncio.open_connection(parts.hostname, port_of(url), ssl=tls)
    via = urlsplit(proxy)
    reader, writer = await asyncio.open_connection(via.hostname, port_of(proxy), ssl=via.scheme == "https")
    server = parts.netloc if parts.port else f"{parts.netloc}:{port_of(url)}"
    try:
        writer.write(tunnel_request(proxy, server))
        if not re.match(rb"HTTP/\S+ 2", await reader.readuntil(b"\r\n\r\n")):
            raise ConnectionRefusedError
        if tls:
            await writer.start_tls(tls, server_hostname=parts.hostname)
    except (OSError, EOFError, asyncio.LimitOverrunError) as error:
        writer.transport.abort()
        raise ConnectionError from error
    return reader, writer


def port_of(url: str) -> int:
    parts = urlsplit(url)
    return parts.port or (443 if parts.scheme == "https" else 80)


def free_port() -> int:
    """A port on loopback that nothing listens on now."""
    with socket.create_server((DEFAULT_HOST, 0)) as server:
        return int(server.getsockname()[1])
