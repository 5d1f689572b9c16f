"""`leaktap gateway`."""

import asyncio
import signal
from contextlib import suppress
from urllib.parse import urlsplit

import click

from leaktap.cli.driver.settings import DEFAULT_PORT, check_url
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.reference import REFERENCE
from leaktap.spec.errors import LeaktapError

POLICIES = {
    "passthrough": "relays the reply untouched",
    "redact-all": "redacts each event alone, and restores nothing",
    "chunk-local": "redacts and restores each event alone",
    "bounded-retention": "holds back what may be the start of a value",
    "retention-plus-decoding": "does the same, and decodes percent escapes",
}
"""The keys of `leaktap.fixtures.gateways.reference.REFERENCE`, which is slow to import."""

POLICY_HELP = "\b\n" + "\n".join(f"{name:<25}{does}" for name, does in POLICIES.items())


@click.command("gateway", epilog=POLICY_HELP)
@click.option(
    "--policy",
    type=click.Choice(list(POLICIES), case_sensitive=False),
    metavar="NAME",
    required=True,
    help="How it treats a reply: one of the five below.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    default=4000,
    show_default=True,
    help="Where it listens on 127.0.0.1; 0 picks a free port.",
)
@click.option(
    "--upstream",
    metavar="URL",
    default=f"http://127.0.0.1:{DEFAULT_PORT}/v1",
    show_default=True,
    help="The provider's base URL.",
)
def command(policy: str, port: int, upstream: str) -> int:
    """Serve a reference gateway until Ctrl-C.

    It masks requests by pattern and passes no key on. It is something to measure, not to protect
    real traffic with.
    """

    base_url = _base_url(upstream.strip(), port)
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(policy, port, base_url))
    return 0


def _base_url(upstream: str, port: int) -> str:
    check_url(upstream, "--upstream")
    parts = urlsplit(upstream)
    if "?" in upstream or "#" in upstream:
        raise LeaktapError("--upstream has a query or a fragment.", "Give a base URL that ends in /v1.")
    if parts.hostname in ("127.0.0.1", "localhost") and parts.port == port:
        raise LeaktapError("--upstream is the gateway's own address.", "Choose another --port.")
    base_url = upstream.rstrip("/").removesuffix("/chat/completions")
    return base_url if parts.path.strip("/") else f"{base_url}/v1"


async def _serve(policy: str, port: int, upstream: str) -> None:

    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with serve(REFERENCE[policy], upstream, port) as url:
        click.echo(f"Serving {policy} at {url} in front of {upstream} (Ctrl-C stops it)")
        await stopped.wait()
