"""A schedule's fire times, as seconds since 1970. They strictly increase, whatever clocks do."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Protocol
from zoneinfo import ZoneInfo, available_timezones

from semel.core.command import moment
from semel.core.errors import InvalidInput, missing_extra
from semel.core.spelling import no_such


class Timing(Protocol):
    @property
    def cron(self) -> str: ...
    @property
    def timezone(self) -> str: ...


def fire_times(timing: Timing, after: float) -> Iterator[float]:
    for instant in _candidates(timing, after):
        # In the hour that is repeated, a wall-clock time can be later and still have passed.
        if instant > after:
            after = instant
            yield instant


def _candidates(timing: Timing, after: float) -> Iterator[float]:
    try:
        from cronsim import CronSim, CronSimError
    except ModuleNotFoundError:
        raise missing_extra("A schedule", "schedules") from None
    try:
        zone = ZoneInfo(timing.timezone)
    except (KeyError, ValueError, OSError):
        raise InvalidInput(no_such("time zone", timing.timezone, available_timezones())) from None
    try:
        times = CronSim(timing.cron, datetime.fromtimestamp(after, zone))
    except CronSimError as error:
        raise InvalidInput(f"{timing.cron!r} is not a cron expression: {error}") from None
    fields, seconds = timing.cron.split(), [0]
    if len(fields) == 6 and not any(field.startswith("*") for field in fields[1:3]):
        # cronsim fires a fixed time once across a change of clocks only if it has five fields.
        seconds = sorted(times.seconds)
        times = CronSim(" ".join(fields[1:]), datetime.fromtimestamp(after - 60, zone))
    return (local.timestamp() + second for local in times for second in seconds)


def latest(timing: Timing, first: float, now: float) -> float:
    """The last fire time up to `now`, given an earlier one. A long gap takes no longer."""
    reach = 60.0
    while True:
        found = None
        for instant in fire_times(timing, max(first, now - reach)):
            if instant > now:
                break
            found = instant
        if found is not None or now - reach <= first:
            return found or first
        reach *= 4


def spelled(instant: float) -> str:
    return moment(instant).strftime("%Y-%m-%dT%H:%M:%SZ")
