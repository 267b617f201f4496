"""Declaring limits, and finding those that bind an action and its commands."""

from __future__ import annotations

from collections.abc import Iterable

from semel.core import durations, limits
from semel.core.errors import InvalidInput
from semel.core.flow import Limit


class SharedLimit:
    """What `app.limit` returns, to list in `limits=`."""

    _spoken_as = "what app.limit returns"

    def __init__(self, limit: Limit) -> None:
        self.name = limit.name
        self._limit = limit

    def __repr__(self) -> str:
        return f"<Limit {self.name}>"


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


def checked_limits(action: str, given: Iterable[SharedLimit] | None) -> tuple[Limit, ...]:
    listed = tuple(given or ())
    if not all(isinstance(shared, SharedLimit) for shared in listed):
        raise InvalidInput(f"{action}: limits must list what app.limit returns, not {given!r:.80}")
    found = tuple(dict.fromkeys(shared._limit for shared in listed))  # noqa: SLF001
    if len(found) > limits.LIMITS_OF_AN_ACTION:
        raise InvalidInput(f"{action}: limits may list up to {limits.LIMITS_OF_AN_ACTION}")
    return found
