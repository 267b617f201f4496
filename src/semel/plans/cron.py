"""A schedule's fire times, as seconds since 1970. They strictly increase, whatever clocks do."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from semel.core.command import moment
from semel.core.errors import InvalidInput, missing_extra
from semel.core.spelling import no_such
from semel.plans.model import Schedule


def fire_times(schedule: Schedule, after: float) -> Iterator[float]:
    try:
        from cronsim import CronSim, CronSimError
    except ModuleNotFoundError:
        raise missing_extra("A schedule", "plans") from None
    try:
        zone = ZoneInfo(schedule.timezone)
    except (KeyError, ValueError, OSError):
        raise InvalidInput(no_such("time zone", schedule.timezone, available_timezones())) from None
    try:
        times = CronSim(schedule.cron, datetime.fromtimestamp(after, zone))
    except CronSimError as error:
        raise InvalidInput(f"{schedule.cron!r} is not a cron expression: {error}") from None
    for local in times:
        # In the hour that is repeated, a wall-clock time can be later and still have passed.
        if (instant := local.timestamp()) > after:
            after = instant
            yield instant


def latest(schedule: Schedule, first: float, now: float) -> float:
    """The last fire time up to `now`, given an earlier one. A long gap takes no longer."""
    reach = 60.0
    while True:
        found = None
        for instant in fire_times(schedule, max(first, now - reach)):
            if instant > now:
                break
            found = instant
        if found is not None or now - reach <= first:
            return found or first
        reach *= 4


def spelled(instant: float) -> str:
    return moment(instant).strftime("%Y-%m-%dT%H:%M:%SZ")
