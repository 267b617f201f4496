"""Numbers, times and values as the pages write them. All times are UTC."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any

from semel.core.command import moment

When = float | str | datetime

_STATE_NAMES = {"held": "Awaits approval", "ok": "OK", "unverified": "Not verified"}


def instant(when: When) -> datetime:
    if isinstance(when, str):
        return moment(datetime.fromisoformat(when).timestamp())
    return when if isinstance(when, datetime) else moment(when)


def stamp(when: When) -> str:
    return f"{instant(when):%Y-%m-%d %H:%M:%S}"


def span(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:,.0f} {unit}"
    if seconds >= 0.9995:
        return f"{seconds:.2g} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"


def relative(when: When, now: float) -> str:
    seconds = now - instant(when).timestamp()
    if abs(seconds) < 5:
        return "just now" if seconds > -1 else "in a moment"
    return f"{span(round(seconds))} ago" if seconds > 0 else f"in {span(round(-seconds))}"


def number(amount: float, most: int | None = None) -> str:
    """`most` is where the counting stopped."""
    if most is not None and amount > most:
        return f"{most:,}+"
    return f"{amount:,.0f}" if amount == int(amount) else f"{amount:,.6g}"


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


def as_text(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else as_json(value)
