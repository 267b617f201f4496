"""Declaring limits, and finding those that bind an action and its commands."""

from __future__ import annotations

from collections.abc import Iterable

from semel.core import durations, limits
from semel.core.errors import InvalidInput
from semel.core.flow import Limit


def declare_limit(name: str, rate: str | None, concurrency: int | None, per: str | None) -> Limit:
    name = limits.checked_name(name, "the limit's name")
    what = f"the limit {name!r}"
    if name.startswith("semel."):
        raise InvalidInput(f"the name {name!r} is kept for semel's own limits")
    if rate is None and concurrency is None:
        raise InvalidInput(f"{what} needs a rate, a concurrency or both")
    if concurrency is not None:
        limits.checked_count(concurrency, f"{what}: concurrency", limits.CONCURRENCY)
    return Limit(
        name,
        None if rate is None else durations.rate(rate, f"{what}: rate"),
        concurrency,
        None if per is None else limits.checked_name(per, f"{what}: per"),
    )


def checked_limits(action: str, given: Iterable[Limit] | None) -> tuple[Limit, ...]:
    found = tuple(given) if isinstance(given, Iterable) else () if given is None else (given,)
    if not all(isinstance(limit, Limit) for limit in found):
        raise InvalidInput(f"{action}: limits must list what app.limit returns, not {given!r:.80}")
    if len(found := tuple(dict.fromkeys(found))) > limits.LIMITS_OF_AN_ACTION:
        raise InvalidInput(f"{action}: limits may list up to {limits.LIMITS_OF_AN_ACTION}")
    return found
