"""Peak memory and time of `leaktap recall`, which should not grow with `--count`.

python tests/bench/recall_memory.py [COUNT]
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryFile

sys.path.insert(0, str(Path(__file__).parents[1]))

from aiohttp import web
from bench.cost import timed

from leaktap.fixtures.gateways import SOUND
from support.cli import EXECUTABLE, gateway, server

LIMIT_MB = 300


async def blocks_emails(request):
    if b"@" in await request.read():
        return web.json_response({"error": "E-Mail detected in input."}, status=422)
    return web.json_response({"choices": []})


def measure(name, count, *flags):
    command = [EXECUTABLE, "recall", "--count", str(count), "--variants", "all", "--report", "json", *flags]
    with TemporaryFile() as printed:
        cost = timed(*command, stdout=printed)
        printed.seek(0)
        overall = json.load(printed)["overall"]
    print(
        f"{name:16}{overall['total']:8} payloads {overall['errors']:4} errors "
        f"{cost.megabytes:5.0f} MB {cost.seconds:6.1f} s",
        flush=True,
    )
    return overall["total"] == count and cost.megabytes < LIMIT_MB


def main(count):
    with server(blocks_emails) as url:
        by_replies = measure("by the replies", count, "--target", url)
    with gateway(SOUND) as flags:
        at_capture = measure("--verify", count, "--verify", *flags)
    return 0 if by_replies and at_capture else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100_000))
