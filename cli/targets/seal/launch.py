"""leaktap's side of a seal: whether there can be one, what the gateway is given, and what is heard of it."""

import asyncio
import os
import platform
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from multiprocessing import Pipe
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from leaktap.addon.proxy.hosts import is_host
from leaktap.cli.options.settings import Settings
from leaktap.cli.targets import network, proxying
from leaktap.cli.targets.seal import contacts, pipes
from leaktap.cli.targets.seal.contacts import Contact, Listening, Opened, Plan, Way, host_and_port, is_local
from leaktap.cli.targets.seal.reading import Reader
from leaktap.spec.capture import Capture
from leaktap.spec.files import write_text
from leaktap.spec.observation import Problem
from leaktap.spec.text import listed

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_PROBE_SECONDS, _POLL_SECONDS = 30.0, 0.5
_ESCAPED = Problem(
    "The gateway runs outside the start command's own processes, as a Docker container does.",
    "To seal it, run leaktap in the container, or start the gateway without one.",
)


@cache
def machine_obstacle() -> Problem | None:
    """Why this machine cannot make a seal, and what to do about it."""
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        return Problem("A seal needs Linux on x86-64 or ARM64.", "Run the check there, such as in CI.")
    probe = [sys.executable, "-P", str(Path(__file__).with_name("probe.py"))]
    try:
        tried = subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        return Problem("Making a seal took too long.", "Try again when the machine is less busy.")
    if tried.returncode == 0:
        return None
    if _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
        fix = f"Allow them with `sudo sysctl -w kernel.{_APPARMOR.name}=0`."
        return Problem("AppArmor forbids the user namespaces that a seal needs.", fix)
    why = tried.stderr.decode(errors="replace").strip().rpartition("\n")[2].rpartition("] ")[2]
    fix = "It needs Linux 5.6 and user namespaces. In Docker, add `--security-opt seccomp=unconfined`."
    return Problem(f"This machine does not allow a seal ({why}).", fix)


class Seal:
    """One start of a gateway. `missing` says why it has no seal, and is final once the gateway is ready.

    Without a seal the gateway gets the proxy variables, and its connections are listed but not read.
    `on_contact` and `on_file` are called from one other thread.
    """

    def __init__(
        self,
        settings: Settings,
        capture: Capture,
        folder: Path,
        on_contact: Callable[[Contact], None],
        wanted: bool = True,
    ) -> None:
        self.missing = _obstacle(settings, wanted)
        self.on_file: Callable[[Opened | contacts.Discarding], None] = lambda event: None
        self._settings, self._capture, self._folder, self._on_contact = settings, capture, folder, on_contact
        self._keeper: psutil.Process | None = None
        self._ready, self._stopped = threading.Event(), threading.Event()
        self._hosts: dict[str, None] = {}
        # Local services, each by its port or by the name of its Unix socket.
        self._listening: set[str] = set()
        self._reached: set[str] = set()
        self._refused: dict[str, Contact] = {}

    async def start(self, command: str, launch: Callable[..., int]) -> None:
        """`launch` starts the keeper with these variables and this descriptor, and returns its process id."""
        settings, url = self._settings, self._capture.url
        own = [urlsplit(url).netloc]
        if settings.exits.detector_port:
            own.append(host_and_port(urlsplit(url).hostname or "", settings.exits.detector_port))
        trusted = {
            entry: network.proxy_for(f"https://{host_and_port(contacts.split_entry(entry)[0], 443)}") or ""
            for entry in settings.exits.trusted
        }
        sources = list(settings.target.app.sources if settings.target.app else ())
        self._plan = Plan(proxying.proxy_url(url, settings.capture_token), own, trusted, {}, sources)
        variables = await self._variables()
        if self.missing:
            self._keeper = psutil.Process(launch(variables, None))
            self._thread = pipes.start(self._list_connections)
        else:
            write_text(resolver := self._folder / "resolv.conf", "nameserver 127.0.0.53\n")
            covers = dict.fromkeys(proxying.usual_bundles(command), variables["SSL_CERT_FILE"])
            self._plan.covers.update(covers | {"/etc/resolv.conf": str(resolver)})
            self._channel, theirs = Pipe()
            with theirs:
                self._keeper = psutil.Process(launch(variables, theirs.fileno()))
            self._channel.send(self._plan)
            self._thread = pipes.start(self._listen)

    async def ready(self, url: str) -> None:
        """The gateway answers at this URL."""
        self._ready.set()
        for _ in range(100):
            if self.missing or str(network.port_of(url)) in self._listening:
                return
            await asyncio.sleep(0.02)
        self.missing = _ESCAPED

    def close(self) -> None:
        """The keeper has ended. Every contact is handed over before this returns."""
        self._stopped.set()
        self._thread.join()

    def processes(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return self._keeper.children(recursive=True) if self._keeper else []
        return []

    async def advice(self) -> str:
        """What to say of the seal if the gateway has failed to start."""
        proxied = (urlsplit(exchange.origin).hostname for exchange in await self._capture.drain())
        tried = [host for host in dict.fromkeys([*self._hosts, *proxied]) if host and is_host(host)]
        kept_in = [host for host in tried if not (is_local(host) or self._plan.trusts(host, 443))]
        without = "" if self.missing else "--no-seal starts it without a seal."
        if not kept_in:
            return without
        return (
            f"It tried to reach {listed(kept_in, 8)}, and leaktap answered instead. "
            f"Add --trust-host for each that it needs. {without}"
        ).strip()

    async def _variables(self) -> dict[str, str]:
        settings, exits = self._settings, self._settings.exits
        if settings.public_url or settings.capture_cert:
            return dict(os.environ)
        bundle = proxying.write_bundle(self._folder, await self._capture.intercept())
        # A proxy of the machine's own would be a way round the capture.
        variables = proxying.without_proxies(os.environ) | proxying.trust_variables(bundle)
        if self.missing or exits.intercept:
            local = () if self.missing and exits.intercept else (*_LOOPBACK, settings.capture_host)
            direct = list(dict.fromkeys([*exits.unproxied, *local]))
            variables |= proxying.variables(self._capture.url, settings.capture_token, bundle, direct)
        return variables

    def _listen(self) -> None:
        reader = Reader()
        # Holding the namespace open keeps its number from going to another.
        with self._channel, suppress(EOFError, OSError), open(self._channel.recv()) as namespace:
            try:
                self._channel.send(None)
                while True:
                    self._hear(self._channel.recv(), reader)
            finally:
                _kill_all_in(os.fstat(namespace.fileno()))
        for contact in reader.finish():
            self._on_contact(contact)
        for service in self._refused.keys() - self._reached - self._listening:
            self._on_contact(self._refused[service])

    def _hear(self, message: contacts.Message, reader: Reader) -> None:
        if isinstance(message, Listening):
            self._listening.add(message.service)
        elif isinstance(message, Contact):
            self._note(message, reader)
        else:
            self.on_file(message)
            if isinstance(message, contacts.Discarding):
                self._channel.send(None)

    def _note(self, contact: Contact, reader: Reader) -> None:
        host, _, service = contact.where.rpartition(":")
        if contact.way is Way.UNSEEN and not contact.unread:
            if self._ready.is_set():
                unread = "" if contact.trusted else "nothing listens there, so what it would get is unknown"
                self._refused[service] = contact._replace(unread=unread)
            return
        if contact.way is Way.RELAYED and (not host or is_local(host)):
            self._reached.add(service)
        elif contact.way is not Way.RELAYED and not self._ready.is_set():
            self._hosts[host or service] = None
        for readable in reader.read(contact):
            self._on_contact(readable)

    def _list_connections(self) -> None:
        seen: set[Contact] = set()
        while not self._stopped.wait(_POLL_SECONDS):
            for contact in open_connections(self.processes(), self._plan) if self._ready.is_set() else ():
                if contact not in seen:
                    seen.add(contact)
                    self._on_contact(contact)


def _obstacle(settings: Settings, wanted: bool) -> Problem | None:
    if not wanted:
        return Problem("--no-seal was given.", "Leave it out to seal the gateway.")
    if settings.public_url or settings.capture_cert:
        fix = "Drop --capture-public-url and --capture-cert."
        return Problem("A sealed gateway must reach the capture directly, and trust its authority.", fix)
    host = urlsplit(settings.target.url).hostname or ""
    if host not in (*_LOOPBACK, "0.0.0.0") and not host.endswith(".localhost"):
        return Problem("The gateway's URL is not on localhost.", "To seal it, give a URL on 127.0.0.1.")
    return machine_obstacle()


def _kill_all_in(namespace: os.stat_result) -> None:
    """The keeper leaves no process behind, unless it was killed itself."""
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.path.samestat(os.stat(f"/proc/{process.pid}/ns/net"), namespace):
                process.kill()


# Without a seal, all that can be seen of a gateway's sockets is a list of those that are open.


def open_connections(processes: Iterable[psutil.Process], plan: Plan) -> Iterator[Contact]:
    """The connections that these processes have made, other than to leaktap and to each other."""
    sockets = []
    for process in processes:
        with suppress(psutil.Error):
            sockets += process.net_connections()
    listening = {each.laddr[1] for each in sockets if each.laddr and not each.raddr}
    for each in sockets:
        if not (each.laddr and each.raddr) or each.laddr[1] in listening:
            continue
        address, port = each.raddr[0].removeprefix("::ffff:"), each.raddr[1]
        if plan.is_own(address, port) or (port in listening and is_local(address)):
            continue
        names = [contacts.split_entry(entry)[0] for entry in plan.trusted if not is_local(address)]
        host = next((name for name in names if address in _addresses_of(name)), address)
        trusted = plan.trusts(host, port)
        unread = "" if trusted else "it cannot be read without a seal"
        yield Contact(Way.UNSEEN, host_and_port(host, port), trusted=trusted, unread=unread)


@lru_cache
def _addresses_of(name: str) -> set[str]:
    try:
        return {str(found[4][0]) for found in socket.getaddrinfo(name, None)}
    except (OSError, UnicodeError):
        return set()
