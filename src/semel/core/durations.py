"""Durations and rates as people write them."""

import re
from datetime import timedelta
from typing import NamedTuple

from semel.core.errors import InvalidInput
from semel.core.limits import DURATION_SECONDS, RATE_COUNT

Duration = float | timedelta | str

_UNITS = {
    name: size
    for size, names in {
        0.001: "ms millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "m min mins minute minutes",
        3_600.0: "h hr hrs hour hours",
        86_400.0: "d day days",
        604_800.0: "w week weeks",
    }.items()
    for name in names.split()
}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+"
_PART = re.compile(rf"({_NUMBER}) *([a-z]+) *")
_LONGEST_TEXT = 100


class Rate(NamedTuple):
    starts: int
    per_seconds: float


def seconds(value: object, what: str, *, positive: bool = False) -> float:
    """Read seconds, a timedelta, or text such as "10m" or "1h30m"."""
    amount: float | None = None
    if isinstance(value, timedelta):
        amount = value.total_seconds()
    elif isinstance(value, str):
        amount = _parse(value)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        amount = value
    if amount is None:
        raise InvalidInput(
            f'{what} must be seconds, a timedelta or text such as "10m", not {value!r:.80}'
        )
    if not 0 <= amount <= DURATION_SECONDS or (positive and amount == 0):
        least = "above zero" if positive else "zero or more"
        raise InvalidInput(f"{what} must be {least} and at most 100 years, not {value!r:.80}")
    return float(amount)


def _parse(text: str) -> float | None:
    text = text.strip().lower()
    if len(text) > _LONGEST_TEXT:
        return None
    if re.fullmatch(_NUMBER, text):
        return float(text)
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _UNITS for _, unit in parts):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in parts)


def rate(value: object, what: str) -> Rate:
    """Read "30/s", "100/min" or "5/10m"."""
    match = re.fullmatch(r" *([0-9]{1,9}) */(.+)", value) if isinstance(value, str) else None
    period = match and (_UNITS.get(match[2].strip().lower()) or _parse(match[2]))
    if not match or not period or period > DURATION_SECONDS:
        raise InvalidInput(f'{what} must look like "30/s" or "5/10m", not {value!r:.80}')
    if not 1 <= int(match[1]) <= RATE_COUNT:
        raise InvalidInput(f"{what} must allow 1 to {RATE_COUNT:,} starts a period, not {match[1]}")
    return Rate(int(match[1]), period)


def spoken(amount_seconds: float) -> str:
    for unit in ("d", "h", "min"):
        if amount_seconds >= 2 * _UNITS[unit]:
            return f"{amount_seconds / _UNITS[unit]:.0f} {unit}"
    return f"{amount_seconds:.3g} s"


def spoken_in_full(amount_seconds: float) -> str:
    """For a length that somebody has chosen, of which nothing may be rounded away."""
    rest, parts = round(amount_seconds * 1000), []
    for unit in ("d", "h", "min"):
        amount, rest = divmod(rest, int(_UNITS[unit]) * 1000)
        parts += [f"{amount:,} {unit}"] if amount else []
    return " ".join([*parts, f"{rest / 1000:g} s"] if rest or not parts else parts)


def backoff_seconds(spent: int, base: float = 1.0) -> float:
    """The wait after `spent` attempts: it doubles, up to an hour or the base itself."""
    return min(base * 2.0 ** min(max(spent, 1) - 1, 40), max(base, 3_600.0))
