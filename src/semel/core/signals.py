"""Evidence about an attempt: what handlers raise, and what checks and people say.

The signals that workflows receive are another thing; see `store/signals.py`.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from semel.core.durations import Duration, seconds


class Retry(Exception):
    """This attempt did nothing; try later. With `after`, no attempt is spent."""

    # Here and below: a subclass's own `__init__` may not call ours.
    reason = ""
    after: float | None = None

    def __init__(self, reason: str = "", after: Duration | None = None) -> None:
        super().__init__(reason)
        self.reason = str(reason)
        if isinstance(after, timedelta):
            after = after.total_seconds()
        if isinstance(after, int | float):
            after = max(after, 0)  # the moment that the target named may have passed
        self.after = None if after is None else seconds(after, "after")


class Refused(Exception):
    """This attempt did nothing, and another would fare no better."""

    reason = ""
    code: str | None = None

    def __init__(self, reason: str = "", code: str | int | None = None) -> None:
        super().__init__(reason)
        self.reason = str(reason)
        self.code = None if code is None else str(code)


class Unknown(Exception):
    """This attempt may have acted, and must not be repeated even if the action is idempotent."""

    reason = ""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = str(reason)


class Unsettled(Exception):
    """This attempt may have acted, whatever `retry_on` says. An idempotent action is repeated."""

    reason = ""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = str(reason)


class UnsettledForNow(Unsettled):
    """As `Unsettled`, and the target has asked to be left alone for `after` seconds."""

    def __init__(self, reason: str, after: float) -> None:
        super().__init__(reason)
        self.after = after


class ResultLost(Exception):
    """This attempt acted, but has no result to give."""


@dataclass(frozen=True)
class Happened:
    """The effect happened, with this result."""

    result: Any = None


@dataclass(frozen=True)
class DidNotHappen:
    """No attempt in doubt had any effect."""


Verdict = Happened | DidNotHappen
