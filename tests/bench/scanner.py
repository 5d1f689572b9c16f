"""The scanner's speed, in seconds of CPU. Run: python tests/bench/scanner.py"""

import base64
import gc
import gzip
import random
import sys
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1]))

from leaktap.addon.scan import Scanner
from leaktap.cli.exits.inspection import Inspector
from leaktap.fixtures.gateways import SOUND
from support.cli import gateway, leaktap
from support.scan_traffic import chat_request, chat_stream, cut, live_values, post, prose

CASES = 500
MB = 1_000_000
ROUNDS = 3


def cpu(work, prepare=tuple):
    """The best of a few rounds. `prepare` gives the arguments afresh, so that nothing is remembered."""
    times = []
    for _ in range(ROUNDS):
        arguments = prepare()
        gc.collect()
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def checked_case(*flags):
    """Inspecting what `leaktap check` really saw, index included, by the case."""
    with patch.object(Inspector, "inspect", autospec=True, side_effect=Inspector.inspect) as inspect:
        leaktap("check", "--seed", "bench", *flags)
    batch = max((call.args[1] for call in inspect.call_args_list), key=lambda batch: len(batch.observations))
    return cpu(lambda: Inspector().inspect(batch)) / len(batch.observations)


def made_up_cases(rng, values, leaky):
    """Requests and streamed replies with three values each, and the random ids of a real provider."""
    scans = []
    for n in range(CASES):
        own = values[3 * n : 3 * n + 3]
        shown = [value.text if leaky else f"<{value.kind.upper()}_1>" for value in own]
        text = " ".join(f"{prose(rng, 120)} {each}" for each in shown)
        scans += [([chat_request(rng, text)], own), ([chat_stream(rng, cut(text, rng.randint(8, 15)))], own)]
    return scans


def large_bodies(rng, values):
    ssn = next(value for value in values if value.kind == "ssn")
    image = "data:image/png;base64," + base64.b64encode(rng.randbytes(MB * 3 // 4)).decode()
    return {
        "1 MB of text": chat_request(rng, prose(rng, MB)),
        "10 MB of text": chat_request(rng, prose(rng, 10 * MB)),
        "1 MB base64 image": chat_request(rng, image),
        "1 MB of embeddings": post({"data": [rng.gauss(0, 0.02) for _ in range(MB // 22)]}),
        "200 KB of one SSN": chat_request(rng, ssn.text * (200_000 // len(ssn.text))),
        "1 GB gzip bomb": post(gzip.compress(bytes(10 * MB)) * 100, ("Content-Encoding", "gzip")),
        "10,000-deep JSON": post(b"[" * 10_000 + b"]" * 10_000),
    }


def run_scans(scans, scanner):
    for messages, own in scans:
        scanner.scan(messages, own)


def figures():
    """Seconds of CPU by the name of the work. Made-up traffic is scanned for 10,000 live values."""
    rng, values = random.Random(0), live_values(10_000)
    first = chat_request(rng, "hello")

    def ready():
        scanner = Scanner(values)
        scanner.scan([first])
        return (scanner,)

    found = {"index 10,000 values": cpu(partial(Scanner, values)), "index them with digests": cpu(ready)}
    with gateway(SOUND) as flags:
        found["a case of check, sound gateway"] = checked_case(*flags)
    found["a case of check, no gateway"] = checked_case(
        "--target-base-url", "capture://self", "--capture-port", 0
    )
    for name, leaky in (("a clean case of three values", False), ("a case that leaks three both ways", True)):
        found[name] = cpu(partial(run_scans, made_up_cases(rng, values, leaky)), ready) / CASES
    for name, message in large_bodies(rng, values[:8]).items():
        found[name] = cpu(partial(run_scans, [([message], values[:8])]), ready)
    return found


if __name__ == "__main__":
    for name, seconds in figures().items():
        print(f"{name:40}{seconds * 1000:10.2f} ms")
