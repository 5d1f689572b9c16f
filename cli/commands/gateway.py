"""The commands that give other programs something to run: `gateway` and `addon-path`."""

import asyncio
import json
import shlex
import signal
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import click

from leaktap.addon import SCRIPT
from leaktap.cli.options.addresses import check_url
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.catalogue import CATALOGUE, Specimen
from leaktap.fixtures.gateways.policy import POLICIES, POLICY_HELP, REFERENCE
from leaktap.spec.capture import DEFAULT_PORT
from leaktap.spec.errors import LeaktapError, did_you_mean
from leaktap.spec.text import listed

_GATEWAYS = CATALOGUE | {
    name: Specimen(f"A policy of `leaktap split`: {does}.", REFERENCE[name], ())
    for name, does in POLICIES.items()
}
"""The reference policies come last. They have rates in `split`, and no verdict of `check`."""

_SEE_LIST = "`leaktap gateway --list` shows the names."


@click.command("gateway", epilog=f"The reference policies of `leaktap split`:\n\n{POLICY_HELP}")
@click.option("--policy", metavar="NAME", help="The gateway to serve: a specimen, or a policy of `split`.")
@click.option("--list", "listing", is_flag=True, help="List the gateways, with their faults and verdicts.")
@click.option("--json", "as_json", is_flag=True, help="The same list as JSON.")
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
def gateway(policy: str | None, port: int, upstream: str, listing: bool, as_json: bool) -> int:
    """Serve a gateway of known behaviour until Ctrl-C, or list them all.

    Each specimen differs from the sound one in one way, and has a known verdict. They pass no key on,
    and are something to measure, not to protect real traffic with.
    """
    name = (policy or "").strip().lower()
    if policy and name not in _GATEWAYS:
        fix = f"{did_you_mean(name, _GATEWAYS)} {_SEE_LIST}".strip()
        raise LeaktapError(f"There is no policy called {policy!r}.", fix)
    if listing or as_json:
        names = [name] if name else list(_GATEWAYS)
        click.echo(json.dumps([*map(_as_data, names)], indent=2) if as_json else _table(names))
    elif name:
        base_url = _base_url(upstream.strip(), port)
        with suppress(KeyboardInterrupt):
            asyncio.run(_serve(name, port, base_url))
    else:
        raise LeaktapError("No gateway was named.", f"Pass --policy NAME. {_SEE_LIST}")
    return 0


def _as_data(name: str) -> dict[str, Any]:
    keys = ("description", "verdicts", "direction", "options")
    return {"name": name} | {key: getattr(_GATEWAYS[name], key) for key in keys}


def _table(names: list[str]) -> str:
    """One line a gateway, never wrapped, so that grep finds it whole."""
    lines = [("Name", "Right verdict", "Behaviour")]
    for name in names:
        specimen = _GATEWAYS[name]
        verdict = listed(specimen.verdicts, conjunction="or") or "-"
        direction = f" ({specimen.direction})" if specimen.direction else ""
        options = f" Check it with {shlex.join(specimen.options)}." if specimen.options else ""
        lines.append((name, verdict + direction, specimen.description + options))
    first, second = (max(len(line[column]) for line in lines) for column in (0, 1))
    return "\n".join(f"{name:<{first}}  {verdict:<{second}}  {does}" for name, verdict, does in lines)


def _base_url(upstream: str, port: int) -> str:
    check_url(upstream, "--upstream")
    parts = urlsplit(upstream)
    if "?" in upstream or "#" in upstream:
        raise LeaktapError("--upstream has a query or a fragment.", "Give a base URL that ends in /v1.")
    if parts.hostname in ("127.0.0.1", "localhost") and parts.port == port:
        raise LeaktapError("--upstream is the gateway's own address.", "Choose another --port.")
    base_url = upstream.rstrip("/").removesuffix("/chat/completions")
    return base_url if parts.path.strip("/") else f"{base_url}/v1"


async def _serve(name: str, port: int, upstream: str) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with serve(_GATEWAYS[name].policy, upstream, port) as url:
        click.echo(f"Serving {name} at {url} in front of {upstream} (Ctrl-C stops it)")
        await stopped.wait()


@click.command("addon-path")
def addon_path() -> int:
    """Print the script to load into mitmdump or mitmweb.

    \b
      mitmweb -s "$(leaktap addon-path)"
      leaktap check --attach --target-base-url URL

    That mitmproxy must be the one installed with leaktap, in the same Python environment.
    """
    click.echo(SCRIPT)
    return 0
