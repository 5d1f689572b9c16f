"""The time and memory of a whole command."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple

import psutil

_BETWEEN_SAMPLES = 0.1


class Cost(NamedTuple):
    """`megabytes` is the most that it and its children held together, and `own` is without those."""

    seconds: float
    megabytes: float
    own: float
    code: int


def timed(*command, patience=1200, stdout=subprocess.DEVNULL):
    started, together, own = time.perf_counter(), 0, 0
    process = subprocess.Popen([str(word) for word in command], stdout=stdout, stderr=subprocess.DEVNULL)
    watched = psutil.Process(process.pid)
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(lambda: (process.wait(), time.perf_counter()))
        while not wait([ended], _BETWEEN_SAMPLES).done:
            with suppress(psutil.NoSuchProcess):
                held = [one.memory_info().rss for one in (watched, *watched.children())]
                together, own = max(together, sum(held)), max(own, held[0])
                if time.perf_counter() > started + patience:
                    process.kill()
    code, end = ended.result()
    return Cost(end - started, together / 1e6, own / 1e6, code)
