"""Getting a capture: one in this process, one that is running, or one inside mitmweb."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from leaktap.addon.proxy.authority import load_identity
from leaktap.addon.server import serve
from leaktap.addon.stock.protocol import key_file
from leaktap.cli.engine.attach import AttachedCapture, attach
from leaktap.cli.engine.web import attach_to_web
from leaktap.cli.options.settings import Settings
from leaktap.spec.capture import TOKEN_VARIABLE, Capture, check_token
from leaktap.spec.errors import LeaktapError

_RUNNING = "If that is leaktap's mitmweb or mitmdump, as after --web, add --attach to use it. If not:"


class Opened(NamedTuple):
    """`settings` has the capture's own token, and `ca_file` is its authority, if that is kept."""

    capture: Capture
    settings: Settings
    ca_file: Path | None


@asynccontextmanager
async def open_capture(settings: Settings) -> AsyncIterator[Opened]:
    if settings.web:
        async with attach_to_web(settings) as attached:
            yield _adopt(attached, settings)
    elif settings.attach:
        async with attach(settings.capture_port) as attached:
            yield _adopt(attached, settings)
    else:
        certificate = settings.capture_cert
        serving = serve(
            settings.capture_host,
            settings.capture_port,
            settings.capture_ca_dir,
            identity=load_identity(certificate, settings.capture_key) if certificate else None,
            token=settings.capture_token,
        )
        async with AsyncExitStack() as stack:
            try:
                local = await stack.enter_async_context(serving)
            except LeaktapError as error:
                if key_file(settings.capture_port).exists():
                    raise LeaktapError(error.cause, f"{_RUNNING} {error.fix}") from None
                raise
            yield Opened(local, settings, local.authority.ca_file)


def _adopt(capture: AttachedCapture, settings: Settings) -> Opened:
    token, ca_file = capture.welcome.token, capture.welcome.ca_file
    if settings.capture_token not in ("", token):
        raise LeaktapError(
            f"The running capture has {'another' if token else 'no'} token.",
            f"Start it again with the same {TOKEN_VARIABLE}.",
        )
    check_token(token, "localhost", bool(settings.public_url))
    return Opened(capture, replace(settings, capture_token=token), Path(ca_file) if ca_file else None)
