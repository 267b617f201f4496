"""Pieces of SQL, and bounds, that several queries share."""

# The condition of the partial index `semel_by_state`, which a query must repeat to use it.
BY_STATE = "state <> 'succeeded' AND state <> 'running'"
# Of a command in doubt: its action is not declared with `doubt="ignore"`.
DOUBT_MATTERS = "doubt_ignored = 0"

LAST_SEQ = 2**63 - 1


def past_keys_beginning(prefix: str) -> str:
    return prefix + "\U0010ffff" * 2
