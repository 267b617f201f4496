"""The one rule: a command's state is a function of the evidence about its attempts.

Every attempt is *happened*, *nothing* or *unknown*, and it is unknown from the moment it begins.
Handlers, checks and people only ever add evidence; none of them sets a state. That is why the
promises hold whatever the order of events:

- `pending` is the only state from which an effect starts, and an unknown attempt rules it out
  unless the target deduplicates, the action is declared to resend, or a person forces one more try.
- `failed` and `cancelled` are the last rows, reached only when no attempt happened and none is
  unknown. So a refusal, a cancel or the last retry never clears an earlier doubt.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    PENDING = "pending"
    HELD = "held"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    IN_DOUBT = "in_doubt"


class Stop(StrEnum):
    """Who said that there must be no further attempt. A retry lifts all but `CANCELLED`."""

    REFUSED = "refused"
    UNKNOWN = "unknown"
    RESOLVED = "resolved"
    EXPIRED = "expired"
    STOPPED = "stopped"
    CANCELLED = "cancelled"


FINISHED = frozenset({State.SUCCEEDED, State.FAILED, State.CANCELLED})
SETTLED = FINISHED | {State.IN_DOUBT}  # a caller need wait no longer
DID_NOT_HAPPEN = frozenset({State.FAILED, State.CANCELLED})
WAITING = frozenset({State.PENDING, State.HELD})
CALLED_OFF = frozenset({Stop.EXPIRED, Stop.STOPPED, Stop.CANCELLED})


class Evidence(NamedTuple):
    happened: bool = False
    under_way: bool = False
    unknown: bool = False
    stop: Stop | None = None
    attempts_remain: bool = True
    inside_window: bool = False
    forced: bool = False
    awaits_approval: bool = False
    resends: bool = False


def another_attempt_allowed(evidence: Evidence) -> bool:
    safe = not evidence.unknown or evidence.inside_window or evidence.forced or evidence.resends
    return safe and evidence.attempts_remain and evidence.stop is None


ROWS: tuple[tuple[State, str, Callable[[Evidence], bool]], ...] = (
    (State.SUCCEEDED, "some attempt happened", lambda e: e.happened),
    (State.RUNNING, "an attempt is under way", lambda e: e.under_way),
    (
        State.HELD,
        "another attempt is allowed, once approved",
        lambda e: another_attempt_allowed(e) and e.awaits_approval,
    ),
    (State.PENDING, "another attempt is allowed", another_attempt_allowed),
    (State.IN_DOUBT, "some attempt is unknown", lambda e: e.unknown),
    (State.CANCELLED, "cancelled, or not started in time", lambda e: e.stop in CALLED_OFF),
    (State.FAILED, "otherwise", lambda e: True),
)


def state_of(evidence: Evidence) -> State:
    return next(state for state, _, fits in ROWS if fits(evidence))
