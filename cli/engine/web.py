"""`--web`: a mitmweb that serves all of a command's runs, and stays up once the report is printed."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from leaktap.addon import SCRIPT
from leaktap.addon.stock.protocol import key_file
from leaktap.cli.engine.attach import AttachedCapture, attach
from leaktap.cli.options.settings import Settings
from leaktap.cli.targets.network import free_port
from leaktap.spec.capture import TOKEN_VARIABLE
from leaktap.spec.errors import LeaktapError

_START_SECONDS = 60
_STOP_SECONDS = 10
_STARTED: ContextVar[list["_Mitmweb"]] = ContextVar("started")


@contextmanager
def keeping_mitmweb() -> Iterator[None]:
    """The runs inside share the mitmweb that the first starts. At the end it waits for Ctrl-C."""
    token = _STARTED.set([])
    try:
        yield
    finally:
        for web in _STARTED.get():
            web.close()
        _STARTED.reset(token)


@asynccontextmanager
async def attach_to_web(settings: Settings) -> AsyncIterator[AttachedCapture]:
    if not (started := _STARTED.get()):
        started.append(_Mitmweb(settings))
    web = started[0]
    await web.ready()
    async with attach(web.port) as capture:
        web.url = capture.welcome.web_url
        try:
            yield capture
        except asyncio.CancelledError:
            web.url = ""
            raise


class _Mitmweb:
    """It stays up if it has a `url`: not after a failed start, or an interrupted run."""

    def __init__(self, settings: Settings) -> None:
        self.port = settings.capture_port or free_port()
        self.url = ""
        self._stale_keys = self._keys()
        self._folder = tempfile.TemporaryDirectory(prefix="leaktap-web-")
        self._log = Path(self._folder.name, "log")
        options = {
            # A folder of its own keeps the user's mitmproxy settings and certificates out of the run.
            "confdir": self._folder.name,
            "listen_host": settings.capture_host,
            "listen_port": self.port,
            "web_port": settings.web_port or free_port(),
            "web_open_browser": str(sys.stdout.isatty()).lower(),
            "termlog_verbosity": "error",
            "leaktap_cert": settings.capture_cert,
            "leaktap_key": settings.capture_key,
            "leaktap_ca_dir": settings.capture_ca_dir,
        }
        sets = [f"--set={name}={value}" for name, value in options.items() if value is not None]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "leaktap.addon.stock.mitmweb", "-s", str(SCRIPT), *sets],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=os.environ | {TOKEN_VARIABLE: settings.capture_token},
                start_new_session=True,
            )

    async def ready(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                while self._process.poll() is None:
                    if self._keys() not in (b"", self._stale_keys):
                        return
                    await asyncio.sleep(0.05)
        raise LeaktapError(*self._failure())

    def close(self) -> None:
        try:
            if self.url and self._process.poll() is None and not sys.exception():
                self._stay()
        finally:
            try:
                self._process.communicate(timeout=_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
            self._folder.cleanup()

    def _stay(self) -> None:
        """Ctrl-C and SIGTERM end the wait, and leave the verdict's exit code as it is."""
        previous = {n: signal.signal(n, signal.default_int_handler) for n in (signal.SIGINT, signal.SIGTERM)}
        with suppress(KeyboardInterrupt):
            sys.stdout.flush()
            print(f"\nThe flows are at {self.url}", file=sys.stderr)
            print(f"To rerun a case meanwhile, add --attach --capture-port {self.port}.", file=sys.stderr)
            print("Search for ~marked to see what failed. Press Ctrl-C to close mitmweb.", file=sys.stderr)
            if "token=" not in self.url:
                print("This mitmweb has no login: anyone on this machine can read it.", file=sys.stderr)
            self._process.wait()
        for number, handler in previous.items():
            signal.signal(number, handler)

    def _keys(self) -> bytes:
        with suppress(OSError):
            return key_file(self.port).read_bytes()
        return b""

    def _failure(self) -> tuple[str, str]:
        log = self._log.read_text(errors="replace")
        if "Web server failed to listen" in log:
            return "mitmweb cannot listen on the port for its page.", "Choose another with --web-port."
        if "failed to listen" in log:
            return f"The capture cannot listen on port {self.port}.", "Choose another with --capture-port."
        said = log.partition("leaktap: ")[2].partition("\n")[0]
        return "mitmweb did not start.", said or f"Run `mitmweb -s {SCRIPT}` to see why."
