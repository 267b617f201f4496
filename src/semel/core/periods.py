"""The calendar periods after which a budget's cap renews."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

_HOUR_SECONDS = 3_600


class Period(NamedTuple):
    start: float
    end: float


ALL_TIME = Period(0.0, 1e18)


@lru_cache(maxsize=64)  # a transaction asks about one moment for each of its commands
def period_at(moment: float, every: str | None, timezone: str | None) -> Period:
    """A day runs from one local midnight to the next, however long that is, and a week from Monday.

    The hour that is repeated when clocks go back is two periods.
    """
    if every is None:
        return ALL_TIME
    zone = ZoneInfo(timezone) if timezone else UTC
    local = datetime.fromtimestamp(moment // 1, zone)
    if every == "hour":
        start = moment // 1 - local.minute * 60 - local.second
        return Period(start, start + _HOUR_SECONDS)
    first = local.replace(hour=0, minute=0, second=0, fold=0)
    if every == "month":
        first = first.replace(day=1)
        following = (first + timedelta(days=31)).replace(day=1)
    elif every == "week":
        first -= timedelta(days=first.weekday())
        following = first + timedelta(days=7)
    else:
        following = first + timedelta(days=1)
    if following.timestamp() <= moment:  # clocks went back across midnight
        return period_at(following.timestamp(), every, timezone)
    return Period(first.timestamp(), following.timestamp())
