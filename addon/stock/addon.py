"""The capture as a stock addon: its options, its defaults, and its control channel."""

import asyncio
import logging
import os
from pathlib import Path
from typing import Any

from mitmproxy import exceptions, http
from mitmproxy.addonmanager import Loader
from mitmproxy.connection import Client

from leaktap.addon.capture import CaptureAddon
from leaktap.addon.flows.leg import Leg
from leaktap.addon.proxy.authority import Authority, load_identity
from leaktap.addon.proxy.internals import abandon_wildcard_bind, listen_as_configured, planned_hosts
from leaktap.addon.server import allow_many_connections, local_url
from leaktap.addon.stock import display
from leaktap.addon.stock.control import Control
from leaktap.addon.stock.protocol import Welcome
from leaktap.spec.capture import DEFAULT_HOST, DEFAULT_PORT, TOKEN_VARIABLE, check_token, is_loopback
from leaktap.spec.errors import LeaktapError

logger = logging.getLogger(__name__)

_OPTIONS = {
    "leaktap_token": f"What the gateway must send as its provider key. {TOKEN_VARIABLE} wins over it.",
    "leaktap_cert": "The capture's TLS certificate chain, as a PEM file.",
    "leaktap_key": "The certificate's key, if it is in a file of its own.",
    "leaktap_ca_dir": "A folder that keeps the capture's own certificate authority, for a gateway to trust.",
}
_WEB_COLUMNS = ["icon", "path", "status", "comment"]


class StockCapture(CaptureAddon):
    def __init__(self) -> None:
        super().__init__()
        self._control = Control(self, self._welcome, self._show)
        self._url = self._ca_file = ""
        self._loaded = self._started = self._moved = False

    def load(self, loader: Loader) -> None:
        super().load(loader)
        for name, text in _OPTIONS.items():
            loader.add_option(name, str, "", text)
        options: Any = self._master.options
        abandon_wildcard_bind(self._master)
        self._moved = not options.listen_host or options.listen_port is None
        options.listen_host = options.listen_host or DEFAULT_HOST
        if options.listen_port is None:
            options.listen_port = DEFAULT_PORT
        # The token decides who is let in, and strangers' requests are still to be scanned.
        options.block_global = False
        if "web_columns" in options and not options.has_changed("web_columns"):
            options.web_columns = _WEB_COLUMNS
        display.add_content_view()
        allow_many_connections()

    def configure(self, updated: set[str]) -> None:
        # mitmproxy calls this while it applies `--set`, and again with every option once that is done.
        self._loaded |= updated >= {"mode", *_OPTIONS}
        if not self._loaded or not updated & {"mode", "listen_host", *_OPTIONS}:
            return
        try:
            self._apply(self._master.options)
        except LeaktapError as error:
            if self._started:
                raise exceptions.OptionsError(str(error)) from None  # type: ignore[no-untyped-call]
            # An error logged at start-up ends mitmproxy before it listens, and without a traceback.
            logger.error(f"leaktap: {error}")

    def _apply(self, options: Any) -> None:
        token = os.environ.get(TOKEN_VARIABLE, "").strip() or options.leaktap_token.strip()
        for host in planned_hosts(options):
            check_token(token, host)
        certificate, key, folder = (
            Path(name) if name else None
            for name in (options.leaktap_cert, options.leaktap_key, options.leaktap_ca_dir)
        )
        if key and not certificate:
            raise LeaktapError("leaktap_key needs its certificate.", "Set leaktap_cert too.")
        authority = Authority(folder, load_identity(certificate, key) if certificate else None)
        self._ca_file = str(authority.ca_file.resolve()) if authority.ca_file else ""
        self.authority, self.tokens.token = authority, token

    def running(self) -> asyncio.Task[None]:
        """mitmproxy awaits the task at start-up, and would refuse a coroutine from a script added later."""
        self._started = True
        if "web_port" in self._master.options and "web_password" not in self._master.options:
            logger.warning("leaktap: this mitmweb has no login, and no leaktap view. mitmproxy 12 has both.")
        self._opening = asyncio.create_task(self._open())
        return self._opening

    async def _open(self) -> None:
        if not (address := await listen_as_configured(self._master, self._moved)):
            return
        self._url, port = local_url(*address), address[1]
        try:
            await self._control.open(port)
        except LeaktapError as error:
            logger.error(f"leaktap: {error}")
        else:
            logger.info(f"leaktap: ready at {self._url}. Drive it with --attach --capture-port {port}.")

    def client_connected(self, client: Client) -> None:
        if not self.tokens.token and not is_loopback(client.sockname[0]):
            client.error = "Beyond loopback, the leaktap capture needs a token."
        super().client_connected(client)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if flow.live and not flow.is_replay:
            display.mask_credentials(flow, self.tokens.token)

    def done(self) -> None:
        super().done()
        self._control.close()
        # If the script is unloaded, what is left on this port is an open proxy.
        self._master.shutdown()

    def _welcome(self) -> Welcome:
        options = self._master.options
        plain = f"http://{options.web_host}:{options.web_port}/" if "web_port" in options else ""
        return Welcome(
            url=self._url,
            token=self.tokens.token,
            ca_file=self._ca_file,
            shows_flows=self._view() is not None,
            web_url=getattr(self._master, "web_url", plain),
        )

    async def _show(self, legs: list[Leg]) -> None:
        display.show(self._view(), legs)

    def _view(self) -> Any:
        return self._master.addons.get("view")
