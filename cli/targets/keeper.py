"""Runs a shell command until standard input closes, then stops every process that the command started.

This is a process of its own, so that the gateway is stopped even if leaktap is killed outright.
If the command ends first, the keeper exits with its status. Given a channel to leaktap, it seals the command.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from leaktap.cli.targets.seal.router import Router

_KILL_SECONDS = 5.0
_POLL_SECONDS = 0.02
_PR_SET_CHILD_SUBREAPER = 36


def keep(command: str, grace: float, router: "Router | None") -> int:
    if sys.platform == "linux":
        # A daemon that leaves the group and loses its parent becomes our child, and so stays in sight.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    terminated: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: terminated.append(number))
    reader = threading.Thread(target=os.read, args=(0, 1), daemon=True)
    reader.start()
    start = partial(subprocess.Popen, command, shell=True, stdin=subprocess.DEVNULL, start_new_session=True)
    shell = router.launch(start) if router else start()
    try:
        # A command that succeeds may have left the gateway running in the background.
        while shell.poll() is None or (shell.returncode == 0 and _living([])):
            reader.join(5 * _POLL_SECONDS)
            if terminated or not reader.is_alive():
                return 0
        return shell.returncode if shell.returncode >= 0 else 128 - shell.returncode
    finally:
        _stop(shell.pid, grace)
        if router:
            router.drain()


def _seal(descriptor: int) -> "Router":
    # Only Linux can import these.
    from multiprocessing.connection import Connection

    from leaktap.cli.targets.seal.contacts import Discarding
    from leaktap.cli.targets.seal.router import Router

    channel, lock = Connection(descriptor), threading.Lock()

    def tell(message: object) -> None:
        with lock, suppress(OSError, EOFError):  # leaktap may have been killed.
            channel.send(message)
            if isinstance(message, Discarding):
                channel.recv()

    router = Router(channel.recv(), tell)
    channel.send(str(router.inside.proc / "ns/net"))
    channel.recv()
    return router


def _stop(group: int, grace: float) -> None:
    family = _living([])
    _signal(group, family, signal.SIGTERM)
    deadline = time.monotonic() + grace
    while (family := _living(family)) and time.monotonic() < deadline + _KILL_SECONDS:
        if time.monotonic() > deadline:
            _signal(group, family, getattr(signal, "SIGKILL", signal.SIGTERM))
        time.sleep(_POLL_SECONDS)
    if os.name == "posix":
        _signal(group, [], signal.SIGKILL)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _living(known: list[psutil.Process]) -> list[psutil.Process]:
    living = []
    for process in {*known, *psutil.Process().children(recursive=True)}:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def _signal(group: int, family: list[psutil.Process], number: int) -> None:
    """Each process gets the signal once: many servers take a second TERM as an order to abort."""
    for process in family:
        with suppress(psutil.Error, OSError):
            if os.name != "posix" or os.getpgid(process.pid) != group:
                process.send_signal(number)
    if os.name == "posix":
        with suppress(OSError):
            os.killpg(group, number)


if __name__ == "__main__":
    sealed = _seal(int(sys.argv[3])) if sys.argv[3:] else None
    sys.exit(keep(sys.argv[1], float(sys.argv[2]), sealed))
