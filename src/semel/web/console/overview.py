"""What ran, how long it took, and what is waiting."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from semel.core.command import moment
from semel.core.errors import NotFound
from semel.operations import activity
from semel.operations.activity import Sample
from semel.web.console import charts
from semel.web.console.rendering import Page, Visit

_OURS = "semel."


class Window(NamedTuple):
    name: str
    periods: int
    period_seconds: int
    tick_seconds: int
    tick_format: str
    sample_rows: int = activity.SAMPLE_ROWS


WINDOWS = {
    # Half the points need half the rows, which keeps a busy hour nearly as quick as a quiet one.
    "1h": Window("hour", 30, 120, 600, "%H:%M", 1_000),
    "24h": Window("24 hours", 48, 1_800, 21_600, "%H:%M"),
    "7d": Window("7 days", 56, 10_800, 86_400, "%a"),
    "30d": Window("30 days", 60, 43_200, 604_800, "%d %b"),
}


async def page(visit: Visit) -> Page:
    chosen, only = visit.asked("window") or "24h", visit.asked("action")
    if (window := WINDOWS.get(chosen)) is None:
        raise NotFound(f"there is no window {chosen!r:.80}; there is: {', '.join(WINDOWS)}")
    engine, step = visit.engine, window.period_seconds
    starts = [(visit.now // step - back) * step for back in reversed(range(window.periods))]
    declared = [name for name in engine.by_stored_name if not name.startswith(_OURS)]
    stored = only and engine.stored_name(only)
    found = await activity.recent(
        engine, starts, visit.now, actions=declared, only=stored, sample_rows=window.sample_rows
    )
    facts = _drawn(found.sample, starts, window, stored, [stored] if stored else declared)
    facts |= {"backlog": found.backlog, "queued": found.queued, "running": found.running}
    names = sorted({*map(visit.shown_name, declared), *filter(None, [only])})
    choices = {"windows": WINDOWS, "chosen": chosen, "only": only, "names": names}
    limits = {"most_waiting": activity.MOST_COUNTED, "rare": activity.RARE_ROWS}
    return Page("overview.html", "Overview", {**facts, **choices, **limits})


def _drawn(
    sample: Sample, starts: list[float], window: Window, only: str | None, listed: list[str]
) -> dict[str, Any]:
    found = [cell for cell in sample.cells if only or not cell.action.startswith(_OURS)]
    whole, *periods = (charts.empty_tally(sample, only) for _ in range(len(starts) + 1))
    names = sorted({*listed, *(cell.action for cell in found)})
    by_action = {name: charts.empty_tally(sample, name) for name in names}
    rhythm: dict[str, Counter[int]] = defaultdict(Counter)
    for cell in found:
        timed = [seconds for seconds in cell.seconds if seconds is not None]
        for tally in (whole, periods[cell.period], by_action[cell.action]):
            tally.add(cell, timed)
        rhythm[cell.action][cell.period] += round(cell.weight * len(cell.seconds))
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
            (f"{moment(start):%a %d %b %H:%M}", tally, charts.stack(tally, top), median)
            for start, tally, median in zip(starts, periods, medians, strict=True)
        ],
        "lines": {"tail": charts.line(tails, slowest), "median": charts.line(medians, slowest)},
        "ticks": [
            (index / len(starts) * 100, moment(start).strftime(window.tick_format))
            for index, start in enumerate(starts)
            if start % window.tick_seconds == 0 and 1 < index < len(starts) - 1
        ],
        "by_action": {
            name: (tally, charts.spark(rhythm[name], len(starts))) for name, tally in busiest_first
        },
    }
