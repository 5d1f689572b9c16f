"""What the seal adds to the time in which a default check is sending.

    PYTHONPATH=tests python -m bench.seal [RUNS]

The bundled sound gateway is checked with a seal and without one, by turns. A run's sending time is all the
time in which a request was in flight, which is read from its saved flows.
"""

import shlex
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from leaktap.addon.flows.file import Saved
from support.cli import EXECUTABLE, free_port


def sending_seconds(*flags):
    port, capture = free_port(), free_port()
    start = [EXECUTABLE, "gateway", "--policy", "sound", "--port", str(port)]
    start += ["--upstream", f"http://127.0.0.1:{capture}/v1"]
    command = [EXECUTABLE, "check", "--start-command", shlex.join(start), "--capture-port", str(capture)]
    command += ["--target-base-url", f"http://127.0.0.1:{port}/v1", "--seed", "bench", "--flush-seconds", "0"]
    with TemporaryDirectory() as folder:
        subprocess.run(
            [*command, "--save-flows", "run.flows", *flags], cwd=folder, check=True, stdout=subprocess.DEVNULL
        )
        batches = list(Saved(Path(folder, "run.flows")).batches())
    replies = [reply for batch in batches for seen in batch.with_twins() for reply in seen.replies]
    total = until = 0.0
    for began, ended in sorted((reply.sent_at, reply.ended_at) for reply in replies):
        total += max(ended - max(began, until), 0)
        until = max(until, ended)
    return total


if __name__ == "__main__":
    runs = [
        (sending_seconds(), sending_seconds("--no-seal"))
        for _ in range(int(sys.argv[1]) if sys.argv[1:] else 5)
    ]
    sealed, unsealed = (median(column) for column in zip(*runs, strict=True))
    print(
        f"Sending a default check: {unsealed:.2f} s, and {sealed:.2f} s sealed ({sealed / unsealed - 1:+.0%})"
    )
