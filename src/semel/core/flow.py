"""Limits on how fast, and how many at once, commands start; and the order in which they do."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from semel.core.durations import Rate
from semel.core.errors import InvalidInput
from semel.core.limits import PRIORITY

OWN_LIMIT = "semel.action:"  # and a stored name: the limit of an action's own rate and concurrency
QUEUES = "semel.queues:"  # and a stored name: all that an action's `per` limits hold back

# So that a low priority makes progress: after this many starts have gone ahead of a command that
# has waited this long, the one that has waited longest gets a start.
STARTS_AHEAD = 9
LONG_WAIT_SECONDS = 5.0
_DIGEST_CHARS = 20


@dataclass(frozen=True)
class Limit:
    """With `per`, its numbers hold for each value of that argument."""

    name: str
    rate: Rate | None = None
    concurrency: int | None = None
    per: str | None = None


def checked_priority(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or abs(value) > PRIORITY:
        raise InvalidInput(
            f"priority must be a whole number from {-PRIORITY:,} to {PRIORITY:,}, not {value!r:.80}"
        )
    return int(value)


def spelled(value: object) -> str:
    """A JSON value as text, so that 7 and "7" are one seller."""
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def digest_of(text: str) -> str:
    """What is stored of the value that a limit or a budget is `per`: arguments are private."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_CHARS]


def limit_key(values: Mapping[str, str]) -> str:
    """For the column: the digests of the arguments that an action's limits are `per`."""
    return json.dumps(values, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def value_in(key: str | None, limit: Limit) -> str:
    """Empty for a limit that all commands share, and for a command that has no such value yet."""
    return _values(key).get(limit.per, "") if key and limit.per else ""


@lru_cache(maxsize=4096)
def _values(key: str) -> dict[str, str]:
    try:
        return {name: str(value) for name, value in json.loads(key).items()}
    except (ValueError, AttributeError):  # a worker writes it anew before the command starts
        return {}
