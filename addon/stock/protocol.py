"""The control channel: where a driver finds it, and what the two ends say.

It is a loopback socket of its own. Each end proves that it can read the key file, which only the
user can. Then each call is one JSON message with its length before it, and so is each result.
"""

import asyncio
import os
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, TypeVar

from msgspec import Struct

from leaktap.addon import codec
from leaktap.spec.errors import LeaktapError

HOST = "127.0.0.1"
_LENGTH_BYTES = 8

T = TypeVar("T")


class Keys(Struct, kw_only=True):
    """The key file. Each end sends its own key first."""

    version: str
    port: int
    driver_key: str
    capture_key: str


class Welcome(Struct, kw_only=True):
    """What a capture says of itself. With `shows_flows` it has a user interface."""

    busy: bool = False
    url: str
    token: str
    ca_file: str
    shows_flows: bool
    web_url: str


class ControlCall(Struct):
    """`arguments` is JSON of the type that the method takes."""

    method: str
    arguments: Any = None


def key_file(capture_port: int) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state) / "leaktap" / f"capture-{capture_port}.json"


def write_keys(path: Path, keys: Keys) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Only its owner can read a temporary file.
        with NamedTemporaryFile(dir=path.parent, suffix=".tmp", delete=False) as draft:
            draft.write(codec.encode(keys))
        os.replace(draft.name, path)
    except OSError as error:
        raise LeaktapError(
            f"Cannot write {path}: {error.strerror}.", "Set XDG_STATE_HOME to a folder that you can write to."
        ) from None


def read_keys(path: Path) -> Keys:
    """Raises `OSError` or `ValueError` if there is no key file to read."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & 0o077):
            raise LeaktapError(f"{path} is open to other users.", "Start the capture again, as yourself.")
        return codec.decode(file.read(), Keys)


async def send(writer: asyncio.StreamWriter, thing: Any) -> None:
    data = codec.encode(thing)
    writer.write(len(data).to_bytes(_LENGTH_BYTES) + data)
    await writer.drain()


async def receive(reader: asyncio.StreamReader, kind: type[T]) -> T:
    size = int.from_bytes(await reader.readexactly(_LENGTH_BYTES))
    return codec.decode(await reader.readexactly(size), kind)
