"""Whether a long-lived worker's memory, open files and threads, and the WAL, stay flat."""

import asyncio
import os
import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

_MIB = 2**20
_SAMPLE_SECONDS = 0.5
PARTS = 5
# How far the last fifth of a run may stand above the second. The first is for warming up.
ALLOWED_GROWTH = {"memory, MiB": 8, "open files": 10, "threads": 10, "WAL, MiB": 17}


class Trend(NamedTuple):
    what: str
    medians: Sequence[float]  # of each fifth of the run
    peak: float

    @property
    def flat(self) -> bool:
        return self.medians[-1] - self.medians[1] <= ALLOWED_GROWTH[self.what]


def trend(what: str, samples: Sequence[float]) -> Trend:
    size = len(samples) / PARTS
    parts = [samples[round(n * size) : round((n + 1) * size)] for n in range(PARTS)]
    return Trend(what, [statistics.median(part) for part in parts], max(samples))


def sample(process: int, wal_bytes: int) -> tuple[float, ...]:
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{process}/status").read_text()))
    files = len(os.listdir(f"/proc/{process}/fd"))
    return int(status["VmRSS"]) / 1024, files, int(status["Threads"]), wal_bytes / _MIB


class Vitals:
    def __init__(self) -> None:
        self._samples: list[tuple[float, ...]] = []

    async def watch(self, process: int, wal_bytes: Callable[[], int]) -> None:
        while True:
            self._samples.append(sample(process, wal_bytes()))
            await asyncio.sleep(_SAMPLE_SECONDS)

    def trends(self) -> list[Trend]:
        if len(self._samples) < PARTS:
            return []
        return list(map(trend, ALLOWED_GROWTH, zip(*self._samples, strict=True)))
