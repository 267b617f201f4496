"""Prints the machine, figures and targets, as Markdown that can be pasted into the docs."""

import os
import platform
import re
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

Cell = str | float | None


def machine() -> None:
    print(f"{_processor()}, {os.cpu_count()} cores, {platform.system()} {platform.release()}")
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}")
    print(f"A 4 KiB write and fsync takes {_fsync_ms():.2f} ms; load is {os.getloadavg()[0]:.1f}")


def versions(*packages: str) -> None:
    print(", ".join(f"{package} {version(package)}" for package in packages), flush=True)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.machine()


def _fsync_ms() -> float:
    times = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(50):
            began = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def figure(value: Cell) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    lines = [list(header), *([figure(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print()
    for line in lines:
        print(f"| {' | '.join(map(str.ljust, line, widths))} |", flush=True)


def figures(columns: Mapping[str, str], results: Mapping[str, Mapping[str, float]]) -> None:
    """A row for each contender. `columns` gives the heading of each figure that is shown."""
    rows = [[name, *map(found.get, columns)] for name, found in results.items()]
    table(["", *columns.values()], rows)


class Target(NamedTuple):
    """A ratio of two figures from the same run, and its bound."""

    what: str
    ratio: float
    at_least: float | None = None
    at_most: float | None = None

    def row(self) -> list[Cell]:
        if self.at_least is not None:
            bound, met = f"at least {self.at_least:g}", self.ratio >= self.at_least
        elif self.at_most is not None:
            bound, met = f"at most {self.at_most:g}", self.ratio <= self.at_most
        else:
            return [self.what, self.ratio, None, None]
        return [self.what, self.ratio, bound, "met" if met else "MISSED"]


def targets(*wanted: Target) -> None:
    table(["ratio", "measured", "target", ""], [target.row() for target in wanted])


class Comparison(NamedTuple):
    """Each contender's figures, and the heading of each figure."""

    columns: Mapping[str, str]
    results: Mapping[str, Mapping[str, float]]

    def show(self) -> None:
        figures(self.columns, self.results)

    def of(self, what: str, ours: str, theirs: str, **bound: float) -> Target:
        ratio = self.results[ours][what] / self.results[theirs][what]
        return Target(f"{self.columns[what]}: {ours} / {theirs}", ratio, **bound)
