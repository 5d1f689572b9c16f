"""A gateway that leaktap starts, waits for and stops."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

import aiohttp

from leaktap.cli.options.settings import SELF, Target
from leaktap.cli.targets.network import port_of, proxy_for
from leaktap.cli.targets.seal import pipes
from leaktap.cli.targets.seal.launch import Seal
from leaktap.spec.errors import LeaktapError
from leaktap.spec.files import write_text

UPSTREAM_VARIABLE = "BENCHMARK_UPSTREAM_BASE_URL"
GRACE_SECONDS = 5.0
"""Between TERM and KILL."""

STREAMS = ("stdout", "stderr")

_LOG_BYTES = 32 * 1024
"""How much of the end of each stream is shown."""
_QUOTED = 400
_POLL_SECONDS = 0.1
_NOT_REACHED = (502, 503, 504)
"""What a proxy answers for a server that is not up."""
_EXIT_HINTS = {
    0: "It must stay in the foreground until it is stopped.",
    126: "The shell could not execute it.",
    127: "The shell could not find it.",
}


@dataclass(frozen=True, kw_only=True)
class Managed:
    """Without a `command`, someone else starts the gateway and it is only waited for.

    `log` is where to keep the command's last output if it fails to start; with `quotes_failure`, the
    terminal shows its end instead. `variables` are added to its environment, and `on_output` gets each
    piece that it prints, after the stream's name.
    """

    target: Target
    command: str | None = None
    upstream_variable: str | None = None
    readiness_timeout: float = 60.0
    log: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    on_output: Callable[[str, bytes], None] | None = None
    quotes_failure: bool = False
    grace: float = GRACE_SECONDS
    seal: Seal | None = None

    @asynccontextmanager
    async def __call__(self, upstream: str) -> AsyncIterator[None]:
        if not self.command:
            await self._await_ready(None)
            yield
            return
        if await is_listening(self.target.url):
            raise LeaktapError(
                f"Something already listens at {self.target.shown}, so the gateway was not started.",
                "Stop it, or give the gateway another port.",
            )
        variables = dict.fromkeys(filter(None, [UPSTREAM_VARIABLE, self.upstream_variable]), upstream)
        process, started = _Process(self, {**self.variables, **variables}), False
        if self.seal:
            await self.seal.start(self.command, process.launch)
        else:
            process.launch(os.environ, None)
        try:
            await self._await_ready(process)
            if self.seal:
                await self.seal.ready(self.target.url)
            started = True
            yield
        except LeaktapError as error:
            if started:
                raise
            await process.stop()
            fix = f"{error.fix} {await self.seal.advice()}".strip() if self.seal else error.fix
            said = process.last_output() if self.quotes_failure else ""
            raise LeaktapError(error.cause, fix, " ".join(said.split())[-_QUOTED:]) from None
        finally:
            await process.stop()
            if self.log and not started:
                write_text(self.log, process.last_output())

    async def _await_ready(self, process: "_Process | None") -> None:
        deadline = time.monotonic() + self.readiness_timeout
        while self.target.url != SELF:
            if process and (status := process.status) is not None:
                raise LeaktapError(
                    f"The start command exited with status {status} before the gateway was ready.",
                    f"{_EXIT_HINTS.get(status, '')} {self._where_to_look}".strip(),
                )
            listening = proxy_for(self.target.url) or await is_listening(self.target.url)
            if listening and not await _is_warming_up(self.target, deadline - time.monotonic()):
                return
            if time.monotonic() >= deadline:
                if listening:
                    return  # The first control says better what is wrong with its answers.
                raise self._never_ready()
            await asyncio.sleep(_POLL_SECONDS)

    def _never_ready(self) -> LeaktapError:
        cause = f"The gateway was not ready at {self.target.shown} within {self.readiness_timeout:g} s."
        if not self.command:
            return LeaktapError(cause, "Start it first, or pass --start-command.")
        fix = "Check the URL's port against the gateway's, or raise --readiness-timeout."
        return LeaktapError(cause, f"{fix} {self._where_to_look}")

    @property
    def _where_to_look(self) -> str:
        if self.quotes_failure:
            return "Run it by hand to see all that it prints."
        return f"Its last output is in {self.log}." if self.log else "--startup-log keeps what it printed."


class _Process:
    """The command, under a keeper. Only the end of its output is held, and none is shown."""

    def __init__(self, managed: Managed, variables: dict[str, str]) -> None:
        self._managed, self._variables = managed, variables
        self._output = dict.fromkeys(STREAMS, b"")

    def launch(self, environment: Mapping[str, str], channel: int | None) -> int:
        """Start the keeper, and return its process id. With a `channel` to leaktap, it makes a seal."""
        managed, keeper = self._managed, Path(__file__).with_name("keeper.py")
        channels = [] if channel is None else [channel]
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", keeper, managed.command or "", str(managed.grace), *map(str, channels)],
            env={**environment, **self._variables},
            pass_fds=channels,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if managed.on_output else subprocess.STDOUT,
            start_new_session=True,
        )
        # Threads, so that a talkative gateway never waits for the event loop.
        outputs = zip(STREAMS, (self._keeper.stdout, self._keeper.stderr), strict=True)
        self._readers = [pipes.start(self._read, stream, pipe) for stream, pipe in outputs if pipe]
        return self._keeper.pid

    @property
    def status(self) -> int | None:
        return self._keeper.poll()

    def last_output(self) -> str:
        """One stream after the other, since a key that the other stream cut in two would not be masked."""
        ends = (self._managed.target.scrub(end.decode("utf-8", "replace")) for end in self._output.values())
        # The first bytes may be the rest of a key, so twice as much is kept as is shown.
        return "".join(end[1 - _LOG_BYTES :].removesuffix("\n") + "\n" for end in ends if end)

    async def stop(self) -> None:
        assert self._keeper.stdin
        self._keeper.stdin.close()
        try:
            # The capture keeps answering meanwhile, in case the gateway flushes something as it stops.
            while self.status is None:
                await asyncio.sleep(_POLL_SECONDS / 5)
        finally:
            self._keeper.wait()
            for reader in self._readers:
                reader.join(1)
            if self._managed.seal:
                self._managed.seal.close()

    def _read(self, stream: str, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(_LOG_BYTES):
                self._output[stream] = (self._output[stream] + chunk)[-2 * _LOG_BYTES :]
                if self._managed.on_output:
                    self._managed.on_output(stream, chunk)


async def is_listening(url: str) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(urlsplit(url).hostname, port_of(url)), 2)
    except OSError:
        return False
    writer.close()
    return True


async def _is_warming_up(target: Target, seconds: float) -> bool:
    """An open port is not enough: Docker's proxy hangs up, and a server that is loading answers 503."""
    timeout, proxy = aiohttp.ClientTimeout(total=max(seconds, 1)), proxy_for(target.url)
    try:
        async with aiohttp.request(
            "GET", target.url_for("/models"), allow_redirects=False, timeout=timeout, proxy=proxy
        ) as response:
            return response.status in (_NOT_REACHED if proxy else (503,))
    except aiohttp.ClientHttpProxyError as error:
        return error.status in _NOT_REACHED
    except (aiohttp.ClientSSLError, aiohttp.ClientResponseError, TimeoutError):
        return False
    except aiohttp.ClientError:
        return True
