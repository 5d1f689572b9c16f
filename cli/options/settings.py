"""Whom to measure and how."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from leaktap.addon.flows.credentials import SHORTEST, learn, scrub_words
from leaktap.cli.options.exit_settings import ExitSettings
from leaktap.cli.targets.function.target import FunctionTarget
from leaktap.spec import capture
from leaktap.spec.case import Case
from leaktap.spec.dialects import DIALECTS, Dialect
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Message

SELF = "capture://self"
"""No gateway at all: the driver talks straight to the capture, which shows what a leak looks like."""

DEFAULT_KEY = "conformance-key"
DEFAULT_MODEL = "conformance-model"
DEFAULT_PORT = capture.DEFAULT_PORT
DEFAULT_WEB_PORT = 8081

SURELY_SECRET = 12
"""A shorter key, such as `test`, may also be an ordinary word of a host name or of the traffic."""

_CHAT = "/chat/completions"
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True)
class Target:
    """A gateway. With `exact`, `url` is the chat endpoint itself rather than a base URL.

    `other_key` is that of a second caller. `capture_token` is never sent, but the gateway may repeat it.
    `routes` pairs each route that was named with its URL, its path on the gateway's host, or "" if it has
    yet to be found. `greeted` has their dialects as a greeting left them.
    """

    url: str
    key: str = field(default=DEFAULT_KEY, repr=False)
    model: str = DEFAULT_MODEL
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    exact: bool = False
    other_key: str = field(default="", repr=False)
    function: FunctionTarget | None = None
    """A Python function that is the gateway. Its `url` is `SELF` until the run serves it."""
    inexpressible: Callable[[Case], str] = field(default=lambda case: "", repr=False)
    """Names what a case needs that this target cannot express, if anything."""
    capture_token: str = field(default="", repr=False, compare=False)
    routes: tuple[tuple[str, str], ...] = ()
    greeted: Mapping[str, Dialect] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.url != SELF:
            check_url(self.url, "The gateway's URL")
        if _CONTROL.search(keys := self.key + self.other_key) or not keys.isascii():
            raise LeaktapError(
                "The API key holds a line break or a character that is not ASCII.", "Paste it again."
            )
        for name, value in self.headers:
            if not _HEADER_NAME.fullmatch(name):
                raise LeaktapError(
                    "A target header has a name that HTTP does not allow.", "Write it as NAME=VALUE."
                )
            if _CONTROL.search(value):
                raise LeaktapError(f"The header {name} holds a control character.", "Keep it on one line.")

    def dialect(self, route: str) -> Dialect:
        return self.greeted.get(route) or DIALECTS[route]

    def url_for(self, path: str, route: str = "chat") -> str:
        """The URL of `path`, which may have a query, under a route's base URL."""
        base = self._base_url(route)
        if not path or (self.exact and path == _CHAT):
            return base
        parts, (path, _, query) = urlsplit(base), path.partition("?")
        # People paste an endpoint where a base URL is wanted.
        start = parts.path.rstrip("/").removesuffix(_CHAT).removesuffix(path)
        return urlunsplit(
            parts._replace(path=start + path, query="&".join(filter(None, (parts.query, query))))
        )

    def address_of(self, route: str) -> str:
        """A route's own URL or path, if any. One under another's path, as token counting is, goes with it."""
        above = [
            url for name, url in self.routes if DIALECTS[route].path.startswith(f"{DIALECTS[name].path}/")
        ]
        return dict(self.routes).get(route) or next(iter(above), "")

    def _base_url(self, route: str) -> str:
        address = self.address_of(route)
        if not address.startswith("/"):
            return address or self.url
        gateway, (path, _, query) = urlsplit(self.url), address.partition("?")
        return urlunsplit(gateway._replace(path=path, query=query or gateway.query))

    @property
    def shown(self) -> str:
        """The URL without its query, which may hold a key."""
        if self.function:
            return self.function.shown
        return self._shown(self.url)

    def shown_route(self, route: str) -> str:
        return self._shown(self._base_url(route))

    def as_shown(self) -> "Target":
        """The same, with every URL as a report may show it."""
        routes = tuple((name, self._shown(url)) for name, url in self.routes)
        return replace(self, url=self._shown(self.url), routes=routes)

    def _shown(self, url: str) -> str:
        return _masked(url.partition("?")[0].partition("#")[0], self.key)

    @property
    def secrets(self) -> set[str]:
        """All that the user gave which may be a credential."""
        urls = [self.url, *dict(self.routes).values()]
        query = [pair.partition("=")[2] for url in urls for pair in urlsplit(url).query.split("&")]
        headers = {value for _, value in self.headers} | learn(Message(headers=self.headers))
        return {self.key, self.other_key, self.capture_token, *query, *map(unquote, query), *headers}

    def scrub(self, text: str, planted: str = "") -> str:
        """A gateway's words, without our credentials or anything that looks like its own."""
        return scrub_words(text, self.secrets, planted)


def _masked(url: str, secret: str) -> str:
    """The shorter a secret, the fewer the places where a match is more than chance."""
    origin, path = re.split(r"(?<![:/])(?=/)|$", url, maxsplit=1)
    for spelling in {secret, quote(secret, safe="")} - {""}:
        path = re.sub(rf"(?<=/){re.escape(spelling)}(?=/|$)", "***", path)
        path = path.replace(spelling, "***") if len(secret) >= SHORTEST else path
        origin = origin.replace(spelling, "***") if len(secret) >= SURELY_SECRET else origin
    return origin + path


def check_url(url: str, what: str) -> None:
    """Refuse anything but a plain http(s) URL. The message never repeats it, as it may hold a key."""
    example = "Give one such as http://127.0.0.1:4000/v1."
    try:
        parts = urlsplit(url)
        if parts.port == 0:
            raise ValueError
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise LeaktapError(f"{what} has a malformed host or port.", example) from None
    if parts.scheme not in ("http", "https") or not url.lower().startswith(f"{parts.scheme}://"):
        raise LeaktapError(f"{what} must start with http:// or https://.", example)
    if not parts.hostname:
        raise LeaktapError(f"{what} names no host.", example)
    if re.search(r"[\s\x00-\x1f\x7f\ud800-\udfff]", url):
        raise LeaktapError(f"{what} holds a space or a control character.", example)
    if parts.username is not None:
        raise LeaktapError(f"{what} holds a user name or password.", "Pass credentials as a key or a header.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`timeout` is a case's whole deadline. `settle` is how long to listen for late upstream requests.

    `public_url` is the capture's base URL as the gateway knows it. `ca_file` has certificates for the
    driver to trust; `capture_ca_dir` keeps the capture's own authority. `block_statuses` are those
    that the operator says the gateway refuses with.
    """

    target: Target
    capture_host: str = capture.DEFAULT_HOST
    capture_port: int = DEFAULT_PORT
    concurrency: int = 16
    rate: float | None = None
    timeout: float = 30.0
    settle: float = 0.3
    public_url: str = ""
    capture_token: str = field(default="", repr=False)
    capture_cert: Path | None = None
    capture_key: Path | None = None
    capture_ca_dir: Path | None = None
    ca_file: Path | None = None
    attach: bool = False
    web: bool = False
    web_port: int = DEFAULT_WEB_PORT
    save_flows: Path | None = None
    stop: Future[None] | None = None
    """From a Python caller, who keeps the terminal and the signals, and cancels this to end the run."""
    exits: ExitSettings = field(default_factory=ExitSettings)
    block_statuses: tuple[int, ...] = ()
    find_routes: bool = False
    """Whether to look for the gateway's other APIs, and for its own URL for each."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "target", replace(self.target, capture_token=self.capture_token))
        if self.public_url:
            check_url(self.public_url, "The capture's public URL")
            if re.search(r"[?#]", self.public_url):
                raise LeaktapError(
                    "The capture's public URL has a query or a fragment.",
                    "Give its base URL, such as https://capture.example.com/v1.",
                )
        if self.capture_key and not self.capture_cert:
            raise LeaktapError("--capture-key needs its certificate.", "Pass --capture-cert too.")
        if self.attach and self.web:
            raise LeaktapError(
                "--web starts a capture, and --attach uses one that is running.", "Drop one of the two."
            )
        if self.attach and (self.capture_cert or self.capture_ca_dir):
            raise LeaktapError(
                "With --attach, the running capture has its own certificates.",
                "Start it with --set leaktap_cert=FILE or --set leaktap_ca_dir=DIR instead.",
            )
        # A running capture is asked for its token.
        if not self.attach:
            capture.check_token(self.capture_token, self.capture_host, bool(self.public_url))

    def without_token(self, url: str) -> str:
        """A public URL as a report may show it."""
        return _masked(url, self.capture_token)
