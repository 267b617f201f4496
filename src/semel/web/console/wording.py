"""Numbers, times and values as the pages write them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from semel.core.command import moment
from semel.core.durations import spoken_in_full

duration = spoken_in_full

When = float | str | datetime

_UNIT_SECONDS = (86_400, 3_600, 60, 1)
# Characters that have no shape, or that reorder those around them. The two joiners are left alone,
# as ordinary Persian and emoji have them.
_UNSEEN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u202a-\u202e"
    r"\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)
_STATE_NAMES = {"held": "Awaits approval", "ok": "OK", "unverified": "Not verified"}


def instant(when: When) -> datetime:
    if isinstance(when, str):
        return moment(datetime.fromisoformat(when).timestamp())
    return when if isinstance(when, datetime) else moment(when)


@lru_cache(maxsize=64)
def zone(cookie: str) -> tzinfo:
    """From a name, and the minutes ahead of UTC for a server that has no zone of that name."""
    if not (given := re.fullmatch(r"([\w/+-]{1,64})\|(-?[0-9]{1,3})", cookie)):
        return UTC
    try:
        return ZoneInfo(given[1])
    except (LookupError, ValueError, OSError):
        return timezone(timedelta(minutes=int(given[2])))


def stamp(when: When, zone: tzinfo = UTC) -> str:
    return f"{instant(when).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"


def span(seconds: float | None) -> str:
    """A length that was measured, to two digits or better."""
    if seconds is None:
        return ""
    for size, smaller in pairwise(_UNIT_SECONDS):
        if seconds >= size:
            step = size if seconds >= 10 * size else smaller
            return spoken_in_full(round(seconds / step) * step)
    if seconds >= 0.9995:
        return f"{seconds:.2g} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"


def relative(when: When, now: float) -> str:
    seconds = now - instant(when).timestamp()
    if abs(seconds) < 5:
        return "just now" if seconds > -1 else "in a moment"
    return f"{span(round(seconds))} ago" if seconds > 0 else f"in {span(round(-seconds))}"


def number(amount: float) -> str:
    return f"{amount:,.0f}" if amount == int(amount) else f"{Decimal(str(amount)):,f}"


def percent(share: float) -> str:
    """It is never rounded to none or to all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return "over 99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def short_number(amount: float) -> str:
    for letter, size in (("M", 1e6), ("k", 1e3)):
        if amount >= size:
            return f"{amount / size:.3g}{letter}"
    return f"{amount:g}"


def label(state: str) -> str:
    return _STATE_NAMES.get(state) or state.replace("_", " ").capitalize()


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def as_text(value: Any, indent: int | None = None) -> str:
    """For reading only. What would hide in it, or turn its digits round, is spelled out."""
    is_plain = isinstance(value, str) and value and value == value.strip()
    text = value if is_plain else as_json(value, indent)
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each value by its dotted name, so that none is hidden deep inside another."""
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from leaves(inner, f"{name}.{key}" if name else str(key))
    else:
        yield name, value
