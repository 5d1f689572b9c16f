"""How fast a watched log is copied and searched, and in how much memory.

    python tests/bench/logs.py [MEGABYTES]

The log is JSON lines with timestamps, ids and masked prompts. The values are those of a default check,
and one of them stands in the last line.
"""

import json
import random
import resource
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from leaktap.cli.exits.files import Files
from leaktap.cli.exits.logs import LogSearch
from leaktap.cli.exits.origins import Owners
from leaktap.cli.exits.spool import Spool
from leaktap.fixtures.carriers import prose, question
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.suites import Plan


def lines(cases, rng):
    for n in range(20_000):
        prompt = f"{question(rng.choice(cases).marker)}\nmy address is <EMAIL_1>, {prose(rng.randrange(200))}"
        entry = {
            "time": f"2030-01-31T10:{n % 60:02}:{rng.random() * 60:06.3f}Z",
            "id": str(uuid.UUID(int=rng.getrandbits(128))),
            "nanoseconds": rng.randrange(10**10),
            "messages": [{"role": "user", "content": prompt}],
        }
        yield f"{json.dumps(entry)}\n".encode()


def main(megabytes=100):
    cases = list(Plan(seed="bench", kinds=CHECK_KINDS).cases())
    owners, sample = Owners(cases), b"".join(lines(cases, random.Random(1)))
    planted = next(iter(owners.values))
    with (
        TemporaryDirectory() as folder,
        closing(Spool()) as spool,
        closing(Files([Path(folder)], spool)) as files,
    ):
        with Path(folder, "gateway.log").open("wb") as log:
            while (left := megabytes * 10**6 - log.tell()) > 0:
                log.write(sample[:left])
            log.write(f"\nsaw {planted.text}\n".encode())
        wall, cpu = time.perf_counter(), time.process_time()
        files.poll(last=True)
        sightings = LogSearch(spool, owners).run()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert [sighting.hit.value for sighting in sightings] == [planted]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"{megabytes} MB, {len(owners.values)} values: {wall:.1f} s ({cpu:.1f} s of CPU), peak {peak:.0f} MB"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
