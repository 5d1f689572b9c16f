"""`split --exhaustive-splits` beside pii-leak-benchmark-v2, against one pass-through gateway.

Each is timed as a whole command, start-up included. An untimed first round caches their bytecode,
as an ordinary install would have. Run: python tests/bench/split_vs_peer.py [ROUNDS]
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.cli import EXECUTABLE
from support.split import ROWS, peer, rates, served


def timed(command, cache):
    """Wall and CPU seconds of one run, which must give the right row."""
    with TemporaryDirectory() as out:
        summary = Path(out, "summary.json")
        flags = ["--exhaustive-splits", "--seed", "a1b2c3d4e5f60001", "--out", out, "--json-out", summary]
        env = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        before, start = os.times(), time.perf_counter()
        subprocess.run([*command, *flags], stdout=subprocess.DEVNULL, env=env, timeout=600)
        wall, after = time.perf_counter() - start, os.times()
        (row,) = json.loads(summary.read_text())["rows"]
    assert (rates(row), row["cases_applicable"]) == (ROWS["passthrough"], 32), row
    return wall, after.children_user + after.children_system - before.children_user - before.children_system


def main(rounds):
    commands = {"leaktap split": [EXECUTABLE, "split"], "pii-leak-benchmark-v2": [peer()]}
    times = {name: [] for name in commands}
    with served("passthrough") as flags, TemporaryDirectory() as cache:
        for _ in range(1 + rounds):
            for name, command in commands.items():
                times[name].append(timed([*command, *flags], cache))
    walls = []
    for name, runs in times.items():
        wall, cpu = map(median, zip(*runs[1:], strict=True))
        walls.append(wall)
        print(f"{name:<24}{wall:6.2f} s wall {cpu:6.2f} s CPU")
    print(f"leaktap is {walls[1] / walls[0]:.1f} times as fast")
    print(f"Medians of {rounds}, at a load average of {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
