"""Starts a real gateway on loopback, installing it first if need be.

In a test:  with running("shield", "http://127.0.0.1:8765/v1") as gateway: ...
By hand:    PYTHONPATH=tests python -m gateways.launch shield --upstream http://127.0.0.1:8765/v1
"""

import re
import shlex
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from gateways.install import Environment
from gateways.process import HOST, Server, free_port, serving
from gateways.products import CLIENT_KEY, CONFIGURATIONS, Configuration, Site

from leaktap.spec.errors import LeaktapError

MODEL = "gpt-4o-mini"

# The URL is pasted into YAML, JSON and nginx's syntax, so it may hold nothing that needs quoting.
_UPSTREAM = re.compile(r"https?://[\w.:\[\]-]+(/[\w.-]+)*/v1", re.ASCII)


@dataclass(frozen=True)
class Gateway:
    """A running gateway, and what a client needs to use it. Its logs are in `folder`."""

    name: str
    version: str
    base_url: str
    headers: Mapping[str, str]
    folder: Path
    key: str = CLIENT_KEY
    model: str = MODEL

    @property
    def flags(self) -> list[str]:
        """The arguments that point leaktap at it."""
        flags = ["--target-base-url", self.base_url, "--target-api-key", self.key]
        flags += ["--target-model", self.model]
        for name, value in self.headers.items():
            flags += ["--target-header", f"{name}={value}"]
        return flags


def install(name: str) -> None:
    for environment in _configuration(name).environments:
        environment.install()


@contextmanager
def running(name: str, upstream: str, port: int = 0, **env: str) -> Iterator[Gateway]:
    """The named configuration, forwarding to `upstream`, which need not be listening yet.

    `env` has further variables for the gateway.
    """
    with prepared(name, upstream, port) as (gateway, servers):
        server = replace(servers[-1], env={**servers[-1].env, **env})
        with serving(server, gateway.folder):
            yield gateway


@contextmanager
def prepared(name: str, upstream: str, port: int = 0) -> Iterator[tuple[Gateway, Sequence[Server]]]:
    """As `running`, but the last server, which is the gateway itself, is left for the caller to start."""
    configuration = _configuration(name)
    upstream = upstream.rstrip("/")
    if not _UPSTREAM.fullmatch(upstream):
        raise LeaktapError(f"{upstream!r} is not an upstream URL.", "Give one like http://127.0.0.1:8765/v1.")
    # Before a port is chosen: it might not stay free for the minutes that this can take.
    install(name)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix=f"leaktap-{name}-")))
        site = Site(upstream, free_port(port), folder)
        plan = configuration.start(site, *configuration.files)
        for server in plan.servers[:-1]:
            stack.enter_context(serving(server, folder))
        version = versions(configuration.environments)
        yield Gateway(name, version, f"http://{HOST}:{site.port}/v1", plan.headers, folder), plan.servers


def versions(environments: Sequence[Environment]) -> str:
    return ", ".join(f"{each.name} {each.version}" for each in environments)


def _configuration(name: str) -> Configuration:
    if name not in CONFIGURATIONS:
        raise LeaktapError(
            f"There is no gateway called {name!r}.", f"Choose from {', '.join(CONFIGURATIONS)}."
        )
    return CONFIGURATIONS[name]


@click.command()
@click.argument("name", type=click.Choice(list(CONFIGURATIONS)))
@click.option("--upstream", default="http://127.0.0.1:8765/v1", show_default=True, help="The capture's URL.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Where to listen.  [default: any]")
@click.option("--install-only", is_flag=True, help="Install the gateway and stop.")
def main(name: str, upstream: str, port: int, install_only: bool) -> None:
    """Run a real gateway until Ctrl-C, and print the flags that point leaktap at it."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if install_only:
            return install(name)
        with suppress(KeyboardInterrupt), running(name, upstream, port) as gateway:
            click.echo(f"{name} ({gateway.version}) is up, with logs in {gateway.folder}. Use:", err=True)
            click.echo(shlex.join(gateway.flags))
            signal.pause()
    except LeaktapError as error:
        click.echo(error, err=True)
        sys.exit(2)


if __name__ == "__main__":
    main()
