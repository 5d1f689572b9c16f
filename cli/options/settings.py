"""Whom to measure and how: what the engine makes of a command's options."""

import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, fields, replace
from typing import Any
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from leaktap.addon.flows.credentials import SHORTEST, learn, scrub_words
from leaktap.cli.options.addresses import check_url, route_url, routes_named
from leaktap.cli.options.app import Application
from leaktap.cli.options.function import FunctionTarget
from leaktap.cli.options.groups import (
    DEFAULT_MODEL,
    CaseOptions,
    ExitSettings,
    GatewayOptions,
    RunOptions,
    TrafficOptions,
)
from leaktap.cli.options.shell import LEFT_OUT
from leaktap.spec import capture
from leaktap.spec.case import Case
from leaktap.spec.dialects import DIALECTS, Dialect
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Message, Run

SELF = "capture://self"
"""No gateway at all: the driver talks straight to the capture, which shows what a leak looks like."""

DEFAULT_KEY = "conformance-key"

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
    app: Application | None = None
    """An application with an API of its own. Its `url` has no path."""
    inexpressible: Callable[[Case], str] = field(default=lambda case: "", repr=False)
    """Names what a case needs that this target cannot express, if anything."""
    capture_token: str = field(default="", repr=False, compare=False)
    routes: tuple[tuple[str, str], ...] = ()
    greeted: Mapping[str, Dialect] = field(default_factory=dict, repr=False, compare=False)
    name: str = ""
    version: str = ""
    files: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The SHA-256 of the files that configure it and its check, by path."""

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
        keys = {self.key, self.other_key, self.capture_token, *(self.app.secrets if self.app else ())}
        return {*keys, *query, *map(unquote, query), *headers}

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


@dataclass(frozen=True, kw_only=True)
class Settings(TrafficOptions):
    target: Target
    stop: Future[None] | None = None
    """From a Python caller, who keeps the terminal and the signals, and cancels this to end the run."""
    exits: ExitSettings = field(default_factory=ExitSettings)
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

    def new_run(self) -> Run:
        """The record of a run that starts now."""
        target = self.target
        return Run(
            target=target.shown,
            model="" if target.app else target.model,
            header_names=tuple(name for name, _ in target.headers),
            name=target.name,
            version=target.version,
            files=dict(target.files),
            started_at=time.time(),
        )

    def without_token(self, url: str) -> str:
        """A public URL as a report may show it."""
        return _masked(url, self.capture_token)


def settings_from(options: RunOptions, exact: bool = False) -> Settings:
    """With `exact`, the URL is the chat endpoint itself."""
    routes = options.route if isinstance(options, CaseOptions) else ()
    function = options.function if isinstance(options, GatewayOptions) else None
    app = options.file.app and options.file.app.with_variables()
    url = SELF if function else app.url if app else options.target_base_url or route_url(routes)
    if not url:
        raise LeaktapError(
            "No gateway was named.",
            "Pass --target-base-url, such as http://127.0.0.1:4000/v1. `leaktap demo` needs no gateway.",
        )
    for path in filter(None, (options.ca_file, options.capture_cert, options.capture_key)):
        if not path.is_file():
            raise LeaktapError(f"There is no file {path}.", "Check the path.")
    if options.target_model[1:] and not isinstance(options, GatewayOptions):
        raise LeaktapError("This command measures one model.", "Give --target-model once.")
    last_of_each_name = {name.lower(): (name, value) for name, value in options.target_header}
    target = Target(
        url=url,
        key=options.target_api_key or DEFAULT_KEY,
        model=next(iter(options.target_model), DEFAULT_MODEL),
        headers=tuple(last_of_each_name.values()),
        exact=exact,
        function=function,
        app=app,
        other_key=options.other_api_key if isinstance(options, GatewayOptions) else "",
        routes=tuple(routes_named(routes, url).items()),
    )
    return Settings(target=target, **_fields_of(TrafficOptions, options))


def gateway_settings(options: GatewayOptions, stop: Future[None] | None = None) -> Settings:
    """The settings of a run that may start its target and watch its exits. A Python caller gives `stop`."""
    exits = ExitSettings(**_fields_of(ExitSettings, options))
    if not stop:
        exits = replace(exits, tell=lambda text: print(text, file=sys.stderr, flush=True))
    settings = replace(settings_from(options), exits=exits, stop=stop)
    if exits.detector_url:
        check_url(exits.detector_url, "The detector's URL")
    if mistake := next(_mistakes(settings), None):
        raise LeaktapError(*mistake)
    return settings


def _fields_of(group: type, options: RunOptions) -> dict[str, Any]:
    return {each.name: getattr(options, each.name) for each in fields(group)}


def _mistakes(settings: Settings) -> Iterator[tuple[str, str]]:
    exits, target = settings.exits, settings.target
    if any(LEFT_OUT in command for command in (exits.start_command, *exits.commands)):
        yield (
            f"A command still has {LEFT_OUT} in the place of a word that leaktap did not repeat.",
            "Put the word back. If it is a secret, write $NAME and set that variable.",
        )
    if exits.start_command and target.url == SELF:
        yield f"{SELF} has no gateway to start.", "Give the gateway's URL, or no start command."
    if exits.output and not (exits.start_command or target.function):
        yield "--watch-output needs --start-command.", "For a gateway that is running, use --watch-command."
    if exits.trusted and not (exits.intercept or exits.start_command):
        yield "--trust-host needs --start-command or --intercept.", "Without one, no other host is watched."
    if target.app and target.app.sources and not (exits.intercept or exits.start_command):
        yield (
            "[app] sources needs --start-command or --intercept.",
            "Only then can leaktap answer for a host.",
        )
    if bool(exits.detector_url) != bool(exits.detector_port):
        yield "--detector-url and --detector-port go together.", "Give the real detector, and a free port."
    if re.match(rf"(?i)https?://(?:127\.0\.0\.1|localhost):{exits.detector_port}(?:/|$)", exits.detector_url):
        yield "--detector-port is the detector's own port.", "Give a free one, and point the gateway at it."
    if exits.intercept and (settings.public_url or settings.capture_cert):
        yield (
            "--intercept needs the gateway to reach the capture directly, and to trust its own authority.",
            "Drop --capture-public-url and --capture-cert.",
        )
    if target.other_key == target.key:
        yield "--other-api-key is the same as the first key.", "Give the key of another caller."
