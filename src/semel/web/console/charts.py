"""The geometry of the charts, in percent, so that they stretch with the page."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from semel.operations.activity import Timings
from semel.web.console.wording import span

# From the bottom of a bar to its top.
OUTCOMES = ("succeeded", "failed", "in_doubt", "cancelled", "unfinished")
_LEAST_HEIGHT = 1.5  # so that one doubt among thousands can be seen


@dataclass
class Tally:
    """Counts and latencies of some commands: those of a period, of an action, or all."""

    counts: Counter[str] = field(default_factory=Counter)  # by outcome
    is_sampled: bool = False  # of the latencies; the counts are always exact
    _seconds: list[float] = field(default_factory=list)
    _stands_for: list[float] = field(default_factory=list)  # the weight of each of those

    def add(self, state: str, count: int) -> None:
        self.counts[state if state in OUTCOMES else "unfinished"] += count

    def add_timings(self, timings: Timings) -> None:
        self._seconds += timings.seconds
        self._stands_for += [timings.weight] * len(timings.seconds)
        self.is_sampled |= timings.weight != 1

    def count(self, outcome: str) -> int:
        return self.counts[outcome]

    @property
    def total(self) -> int:
        return self.counts.total()

    def count_text(self, outcome: str | None = None) -> str:
        return f"{self.total if outcome is None else self.count(outcome):,}"

    @cached_property
    def _ranked(self) -> tuple[list[int], list[float]]:
        """The places of the latencies, quickest first, and the weight up to each."""
        order = sorted(range(len(self._seconds)), key=self._seconds.__getitem__)
        return order, list(accumulate(map(self._stands_for.__getitem__, order)))

    def latency(self, share: float) -> float | None:
        order, reached = self._ranked
        if not order:
            return None
        return max(self._seconds[order[bisect_left(reached, share * reached[-1])]], 0.0)

    def latency_text(self, share: float) -> str:
        if (seconds := self.latency(share)) is None:
            return "\N{EN DASH}"
        return f"≈{span(seconds)}" if self.is_sampled else span(seconds)


class Piece(NamedTuple):
    outcome: str
    y: float
    height: float


def ceiling(most: float) -> float:
    """A round number for the top of an axis, whose half is round too."""
    power = 10.0 ** math.floor(math.log10(most))
    return next(power * step for step in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10) if power * step >= most)


def stack(tally: Tally, top: float) -> list[Piece]:
    pieces, y = [], 100.0
    for outcome in (outcome for outcome in OUTCOMES if tally.count(outcome)):
        height = max(tally.count(outcome) / top * 100, _LEAST_HEIGHT)
        y -= height
        pieces.append(Piece(outcome, round(y, 2), round(height, 2)))
    return pieces


def line(values: Sequence[float | None], top: float) -> str:
    """An SVG path in a box of 100 by 100. It breaks where there is no value."""
    steps = []
    for index, value in enumerate(values):
        if value is not None:
            point = f"{(index + 0.5) / len(values) * 100:.2f} {100 - value / top * 100:.2f}"
            joins = index > 0 and values[index - 1] is not None
            steps.append(f"L{point}" if joins else f"M{point}h0")
    return "".join(steps)


def spark(counts: Counter[int], periods: int) -> str:
    """An SVG path of thin bars, in a box that is one unit wide for each period and 100 high."""
    top = max(counts.values(), default=1)
    return "".join(
        f"M{index} 100h.7v-{max(counts[index] / top * 100, 8):.0f}h-.7z"
        for index in range(periods)
        if counts[index]
    )
