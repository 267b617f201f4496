"""What ran, how long it took, and what is waiting."""

from __future__ import annotations

import asyncio
import contextlib
from collections import Counter, defaultdict
from datetime import UTC, tzinfo
from typing import Any, NamedTuple

from semel.core.command import moment
from semel.core.errors import Error, NotFound
from semel.operations import activity
from semel.operations.activity import Timings
from semel.operations.counts import Cell, Counts
from semel.web.console import charts
from semel.web.console.rendering import Page, Visit

_BUILT_IN = "semel."
_RUNS_APP_CODE = ("semel.tool:", "semel.undo:")  # built in, but their effects are the app's
PATIENCE_SECONDS = 2.0  # for the first count of a window, after which the page says that it counts
_RARE_COMMANDS = 200  # up to so many, the latencies of an action are all read
_MOST_RARE_ACTIONS = 50
_USUAL_WINDOW = "24h"


class Window(NamedTuple):
    name: str
    periods: int
    period_seconds: int
    tick_seconds: int
    tick_format: str
    sample_rows: int = activity.SAMPLE_ROWS

    def starts(self, now: float) -> list[float]:
        step = self.period_seconds
        return [(now // step - back) * step for back in reversed(range(self.periods))]


WINDOWS = {
    # Half the points need half the rows, which keeps a busy hour nearly as quick as a quiet one.
    "1h": Window("hour", 30, 120, 600, "%H:%M", 1_000),
    "24h": Window("24 hours", 48, 1_800, 21_600, "%H:%M"),
    "7d": Window("7 days", 56, 10_800, 86_400, "%a"),
    "30d": Window("30 days", 60, 43_200, 604_800, "%d %b"),
}


class Overview:
    def __init__(self) -> None:
        self._counts = {name: Counts(window.period_seconds) for name, window in WINDOWS.items()}
        self._ahead: asyncio.Task[None] | None = None

    def count_ahead(self, visit: Visit) -> None:
        """Once, when somebody first opens any page. A console that nobody opens costs nothing."""
        self._ahead = self._ahead or asyncio.create_task(self._count_every_window(visit))

    async def _count_every_window(self, visit: Visit) -> None:
        with contextlib.suppress(Error):  # the page then counts for itself
            await activity.backlog(visit.engine, visit.counters)
            for name in (_USUAL_WINDOW, *WINDOWS):
                await self._counts[name].prepare(visit.engine, WINDOWS[name].starts(visit.now)[0])

    async def page(self, visit: Visit) -> Page:
        chosen, only = visit.asked("window") or _USUAL_WINDOW, visit.asked("action")
        if (window := WINDOWS.get(chosen)) is None:
            raise NotFound(f"there is no window {chosen!r:.80}; there is: {', '.join(WINDOWS)}")
        engine, starts = visit.engine, window.starts(visit.now)
        declared = [name for name in engine.by_stored_name if _is_the_apps(name)]
        stored = only and engine.stored_name(only)
        counted = await self._counts[chosen].since(engine, starts[0], PATIENCE_SECONDS)
        cells = {cell: n for cell, n in (counted or {}).items() if _is_shown(cell[1], stored)}
        rare, rows = _rare(cells, stored), window.sample_rows
        found = await activity.recent(engine, starts, rare=rare, only=stored, sample_rows=rows)
        backlog = await activity.backlog(engine, visit.counters)
        timings = [each for each in found.timings if _is_shown(each.action, stored)]
        facts = {
            **_drawn(cells, timings, starts, window, [stored] if stored else declared),
            "running": found.running,
            "backlog": [row for row in backlog.value if stored in (None, row.action)],
            "backlog_at": backlog.counted_at,
            "ticks": _ticks(starts, window, visit.zone),
            "is_counting": counted is None,
            "names": sorted({*map(visit.shown_name, declared), *filter(None, [only])}),
        }
        choices = {"windows": WINDOWS, "chosen": chosen, "only": only}
        return Page("overview.html", "Overview", facts | choices)


def _is_shown(action: str, only: str | None) -> bool:
    return action == only if only else _is_the_apps(action)


def _is_the_apps(action: str) -> bool:
    return action.startswith(_RUNS_APP_CODE) or not action.startswith(_BUILT_IN)


def _rare(cells: dict[Cell, int], only: str | None) -> list[str]:
    totals: Counter[str] = Counter()
    for (_, action, _), count in cells.items():
        totals[action] += count
    most = activity.SAMPLE_ROWS if only else _RARE_COMMANDS
    return [name for name, n in reversed(totals.most_common()) if n <= most][:_MOST_RARE_ACTIONS]


def _ticks(starts: list[float], window: Window, zone: tzinfo) -> list[tuple[float, str]]:
    """Each at a round time of the reader's, with its place in percent."""
    length, every = len(starts) * window.period_seconds, window.tick_seconds
    first = moment(starts[0]).astimezone(zone).replace(tzinfo=UTC).timestamp() // every * every
    found = []
    for number in range(length // every + 2):
        local = moment(first + number * every).replace(tzinfo=zone)
        if 3 < (place := (local.timestamp() - starts[0]) / length * 100) < 97:
            found.append((place, local.strftime(window.tick_format)))
    return found


def _drawn(
    cells: dict[Cell, int],
    timings: list[Timings],
    starts: list[float],
    window: Window,
    listed: list[str],
) -> dict[str, Any]:
    whole, *periods = (charts.Tally() for _ in range(len(starts) + 1))
    names = sorted({*listed, *(cell[1] for cell in cells), *(each.action for each in timings)})
    by_action = {name: charts.Tally() for name in names}
    by_period: dict[str, Counter[int]] = defaultdict(Counter)
    for (number, action, state), count in cells.items():
        # One may have been accepted since the page was begun.
        period = min(number - int(starts[0] // window.period_seconds), len(starts) - 1)
        for tally in (whole, periods[period], by_action[action]):
            tally.add(state, count)
        by_period[action][period] += count
    for each in timings:
        for tally in (whole, periods[each.period], by_action[each.action]):
            tally.add_timings(each)
    top = charts.ceiling(max(4, *(tally.total for tally in periods)))
    medians, tails = ([tally.latency(share) for tally in periods] for share in (0.5, 0.95))
    slowest = charts.ceiling(max([0.002, *filter(None, tails)]))
    busiest_first = sorted(by_action.items(), key=lambda item: -item[1].total)
    return {
        "whole": whole,
        "outcomes": charts.OUTCOMES,
        "top": top,
        "slowest": slowest,
        "periods": [
            (start, tally, charts.stack(tally, top), median)
            for start, tally, median in zip(starts, periods, medians, strict=True)
        ],
        "lines": {"tail": charts.line(tails, slowest), "median": charts.line(medians, slowest)},
        "by_action": {
            name: (tally, charts.spark(by_period[name], len(starts)))
            for name, tally in busiest_first
        },
    }
