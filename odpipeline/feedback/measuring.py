"""Time and peak memory of a block of work."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.02


@dataclass
class Cost:
    seconds: float = 0
    peak_memory_mb: float = 0


@contextmanager
def measured() -> Iterator[Cost]:
    """Memory is sampled, because the system's own high-water mark covers the process's whole life."""
    cost, finished, process = Cost(), threading.Event(), psutil.Process()

    def sample() -> None:
        while True:
            cost.peak_memory_mb = max(cost.peak_memory_mb, process.memory_info().rss / 2**20)
            if finished.wait(_SECONDS_BETWEEN_SAMPLES):
                return

    sampler = threading.Thread(target=sample, daemon=True)
    start = time.perf_counter()
    sampler.start()
    try:
        yield cost
    finally:
        cost.seconds = time.perf_counter() - start
        finished.set()
        sampler.join()
