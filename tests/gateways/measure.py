"""The runs behind the results table. Each leaves its report and its output in a folder."""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from gateways.applications import APPLICATIONS
from gateways.install import SHIELD
from gateways.known import KNOWN
from gateways.launch import prepared, running
from gateways.libraries import LIBRARIES
from gateways.process import HOST, START_SECONDS, free_port

SEED = "gateways"
RUN_SECONDS = 1200

_STOP_SECONDS = 30
_CHECK = (sys.executable, "-m", "leaktap.cli", "check", "--seed", SEED)


def check(name: str, out: Path) -> None:
    """The default check. leaktap starts the target, in a seal."""
    report, log = out / f"{name}.json", out / f"{name}.txt"
    report.unlink(missing_ok=True)
    if target := (LIBRARIES | APPLICATIONS).get(name):
        ran = target.check("--seed", SEED, "--json-out", report)
        log.write_text(ran.stdout + ran.stderr)
        return
    port = free_port()
    with prepared(name, f"http://{HOST}:{port}/v1") as (gateway, (*detectors, server)):
        # A folder of its own, apart from its settings and its detector's log.
        home = gateway.folder / "home"
        home.mkdir()
        flags = [*gateway.flags, "--capture-port", port, "--duty", KNOWN[name].duty, "--json-out", report]
        flags += ["--start-command", shlex.join(map(str, server.command))]
        flags += ["--readiness-timeout", START_SECONDS]
        for detector in detectors:
            flags += ["--trust-host", f"{HOST}:{detector.port}"]
        _run(log, *_CHECK, *flags, cwd=home, env=server.variables(home))


def peer(name: str, out: Path) -> None:
    """pii-leak-benchmark's selfcheck. Shield depends on it, so Shield's environment has the command."""
    program, port = SHIELD.install().with_name("pii-leak-benchmark"), free_port()
    with running(name, f"http://{HOST}:{port}/v1") as gateway:
        flags = [*gateway.flags, "--capture-port", port, "--duty", KNOWN[name].duty]
        _run(out / f"{name}.peer.txt", program, "selfcheck", *flags, cwd=gateway.folder)


def _run(log: Path, *command: object, **how: Any) -> None:
    """A run that is overdue is asked to stop, so that it stops its gateway and writes its report."""
    with (
        log.open("wb") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **how) as process,
    ):
        try:
            process.wait(RUN_SECONDS)
        except subprocess.TimeoutExpired:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            finally:
                process.kill()
