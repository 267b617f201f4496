"""What a cell may mean as a date, under each order of day, month and year."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from datetime import date, datetime, time

ORDERS = ("dmy", "mdy", "ymd")
_ENGLISH = "january february march april may june july august september october november december"
ENGLISH_MONTHS = {
    spelling: number
    for number, name in enumerate(_ENGLISH.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_LONGEST = 100
_TIME = re.compile(
    r"[ T,]+([0-9]{1,2}):([0-9]{2})(:[0-9]{2}(?:[.,][0-9]+)?)? ?([AaPp])?(?(4)\.?[Mm]\.?)"
    r" ?(Z|UTC|[-+][0-9]{2}(?::?[0-9]{2})?)?$"
)
_WEEKDAY = re.compile(r"^(?:[^\W\d]+\.?,|(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*) ")
_PART = re.compile(r"([0-9]+)(?:st|nd|rd|th|er)?|([^\W\d]+)")
_SEPARATORS = re.compile(r"[-/., ]+(?:(?:de|of) )?")
_COMPACT = re.compile(r"((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})")
_COMPACT_NAMED = re.compile(r"([0-9]{1,2})([^\W\d]+)([0-9]+)")


def readings(text: str, months: Mapping[str, int]) -> dict[str, date]:
    """A `datetime` where it has a time of day."""
    if len(text) > _LONGEST:
        return {}
    text = " ".join(text.split())
    clock = _TIME.search(text)
    days = _days(_WEEKDAY.sub("", text[: clock.start()] if clock else text), months)
    if clock is None:
        return days
    try:
        return {order: datetime.combine(day, _time(clock)) for order, day in days.items()}
    except ValueError:
        return {}


def _time(clock: re.Match[str]) -> time:
    hour, minute, rest, half, zone = clock.groups("")
    hours = int(hour)
    if half:
        if not 1 <= hours <= 12:
            raise ValueError
        hours = hours % 12 + 12 * (half in "Pp")
    return time.fromisoformat(f"{hours:02}:{minute}{rest}{zone.replace('UTC', 'Z')}")


def _days(text: str, months: Mapping[str, int]) -> dict[str, date]:
    compact = _COMPACT.fullmatch(text) or _COMPACT_NAMED.fullmatch(text)
    words = compact.groups() if compact else _SEPARATORS.split(text.rstrip("."))
    parts = [part for word in words if (part := _PART.fullmatch(word))]
    if not len(parts) == len(words) == 3:
        return {}
    named = [place for place, part in enumerate(parts) if part[2]]
    digits = [part[1] or str(months.get(part[2].casefold(), 0)) for part in parts]
    # A month's name or a leading year leaves one order, whatever the rest of the column does.
    if len(digits[0]) == 4 and named in ([], [1]):
        return _under_all(_day("ymd", digits))
    if named in ([0], [1]):
        return _under_all(_day("dmy" if named == [1] else "mdy", digits))
    return {order: day for order in ORDERS if not named and (day := _day(order, digits))}


def _under_all(day: date | None) -> dict[str, date]:
    return dict.fromkeys(ORDERS, day) if day else {}


def _day(order: str, digits: list[str]) -> date | None:
    year, month, day = (digits[order.index(letter)] for letter in "ymd")
    if len(year) in (2, 4) and len(month) <= 2 and len(day) <= 2:
        century = 0 if len(year) == 4 else 2000 if int(year) < 50 else 1900
        with contextlib.suppress(ValueError):
            return date(century + int(year), int(month), int(day))
    return None
