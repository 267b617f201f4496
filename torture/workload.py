"""What each number asks for. It decides everything about a call, so a repeat is the same call."""

import re

_MIX = (
    *("plain", "checked", "idempotent", "threaded", "prepared", "ordered", "spent", "wired") * 3,
    *("checked", "plain", "hooked", "limited", "approved", "cancellable"),
    *("pair", "order", "order", "tally", "wired"),
)
# Four lanes at a time, each in use for a while, so that many of its calls do not overlap.
_LANES, _NUMBERS_A_LANE = 4, 400
# An account is asked for about twice its cap.
ACCOUNT_CAP, _NUMBERS_AN_ACCOUNT = 3_000, 140
_STATEMENT_EVERY = 3  # rounds of the mix

CHILDREN = ("first", "second")
WORKFLOWS = ("pair", "order", "tally")
COINS, LAST_COIN = ("gold", "silver"), "no more"
UNDO_PREFIX, UNDOING = "semel.undo:", "semel.undo"
TURNED_DOWN = "turned_down"
STATEMENT_ACTOR = "statement"

# Mistakes that a user could make, to show that the verdict can fail.
FLAWS = {
    "idempotent": "an action is declared idempotent, and its target does not deduplicate",
    "blind-check": "a check never finds the effect",
    "mute-check": "a check can never tell",
    "refusal": "a lost reply is taken for a refusal",
    "cheap-cost": "a cost is declared in euros, and its budget in cents",
    "idempotent-undo": "an undo is declared idempotent, and its target does not deduplicate",
    "ignored-refusal": "a step ignores that the target declined, and returns",
    "no-undo": "a workflow is declared without undo=True",
    "signal-without-id": "a signal is sent again without an id",
    "short-statement": "a statement lacks some of the lines of the time that it claims to cover",
}


def action_of(number: int) -> str:
    return _MIX[number % len(_MIX)]


def key_of(number: int) -> str:
    return f"job-{number}"


def number_in(key: str) -> int:
    """Of a call's own key, or of one that is made from it."""
    return int(re.findall(r"job-(\d+)", key)[0])


def lane_of(number: int) -> str | None:
    lane = f"lane-{number // _NUMBERS_A_LANE}-{number % _LANES}"
    return lane if action_of(number) == "ordered" else None


def account_of(number: int) -> str:
    return f"account-{number // _NUMBERS_AN_ACCOUNT}"


def cents_of(number: int) -> int:
    return 100 * (1 + number % 9)


def fate_of(order: int) -> str:
    return (TURNED_DOWN, "cancelled", "shipped")[order % 3]


def brings_a_statement(number: int) -> bool:
    return (number + 1) % (_STATEMENT_EVERY * len(_MIX)) == 0


def hook_key(key: str) -> str:
    return f"{key} announced"


def undo_key(key: str) -> str:
    return f"{key} undone"
