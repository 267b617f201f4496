"""How caps, costs and charges are kept in a command's facts."""

from typing import Any, NotRequired, TypedDict

APP_WIDE = ""  # the scope of an app's own caps


class Cap(TypedDict):
    """A scoped cap, as in `Facts.caps`. Amounts are decimal text."""

    scope: str
    cap: str
    over: str
    declared_by: NotRequired[str]  # the workflow whose own cost it is
    prepaid: NotRequired[list[list[Any]]]  # [value, period] of each app cap that it has paid


class Cost(TypedDict):
    """What one attempt costs against one cap, as in `Facts.costs`."""

    budget: str
    scope: str
    value: str  # the digest of the argument that the budget is `per`
    amount: str
    cap: str
    over: str
    every: NotRequired[str | None]
    timezone: NotRequired[str | None]


class Charge(TypedDict):
    """As in `Facts.charges`."""

    budget: str
    scope: str
    value: str
    period: float  # when it started
    amount: str
    attempts: list[int]
    held: bool  # it is in its account's total
    standing: NotRequired[bool]  # it pays for every attempt, until the command is over
    kept: NotRequired[bool]  # it is never returned
