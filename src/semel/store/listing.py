"""Listing whole commands by filters, a page at a time. `browsing` is the console's bounded kind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from semel.core.record import Record
from semel.core.rule import State
from semel.store import rows
from semel.store.conditions import BY_STATE, past_keys_beginning
from semel.store.database import Tx

_CLOCK_SLACK_SECONDS = 86_400.0  # by which a clock may have been set back


@dataclass(frozen=True)
class Search:
    """Every field that is set must match. `after` is the id of the last command already seen."""

    app: str | None = None
    action: str | None = None
    state: str | None = None
    key: str | None = None
    key_prefix: str | None = None
    parent: str | None = None
    lane: str | None = None
    actor: str | None = None
    conflict: bool = False
    after: str | None = None
    newest_first: bool = False
    limit: int = 100
    # Bounds on the time of acceptance, of which `until` is left out.
    since: float | None = None
    until: float | None = None
    subject: str | None = None
    token: str | None = None  # it has no column, so `runtime/reading.py` turns it into a key


def _narrowest_index(search: Search) -> tuple[str | None, str]:
    """The index to read by, and the condition that lets a partial one be used."""
    if search.key is not None:
        return "semel_by_key", "true"
    if search.parent is not None:
        return "semel_by_parent", "true"
    if search.conflict:
        return "semel_conflicts", "true"
    if search.state == State.RUNNING:
        return "semel_live", "live = 1"
    if search.state not in (None, State.SUCCEEDED):
        return "semel_by_state", BY_STATE
    for name in ("subject", "lane", "actor"):
        if getattr(search, name) is not None:
            return f"semel_by_{name}", "true"
    if search.key_prefix:
        return "semel_by_key", "true"
    return ("semel_by_action" if search.action is not None else None), "true"


async def find(tx: Tx, search: Search) -> list[Record]:
    index, condition = _narrowest_index(search)
    conditions = [condition, "conflict = 1"] if search.conflict else [condition]
    params: list[Any] = []
    for name in ("app", "action", "state", "key", "parent", "lane", "actor", "subject"):
        if (wanted := getattr(search, name)) is not None:
            conditions.append(f"{name} = ?")
            params.append(wanted)
    if search.key_prefix:
        conditions.append("key >= ? AND key < ?")
        params += [search.key_prefix, past_keys_beginning(search.key_prefix)]
    if search.since is not None:
        # No command has changed before it was accepted, so this index shows where to begin.
        conditions.append(
            "created_at >= ? AND seq >= (SELECT min(seq + 0) FROM semel_commands"
            " /*by semel_by_change*/ WHERE changed_at >= ?)"
        )
        params += [search.since, search.since - _CLOCK_SLACK_SECONDS]
    if search.until is not None:
        conditions.append("created_at < ?")
        params.append(search.until)
    if search.after is not None:
        side = "<" if search.newest_first else ">"
        conditions.append(f"seq {side} (SELECT seq FROM semel_commands WHERE id = ?)")
        params.append(search.after)
    order = "ORDER BY seq DESC" if search.newest_first else "ORDER BY seq"
    page = (
        f"SELECT seq FROM semel_commands {f'/*by {index}*/' if index else ''}"
        f" WHERE {' AND '.join(conditions)} {order} LIMIT ?"
    )
    found = await rows.select(tx, f"WHERE seq IN ({page}) {order}", *params, search.limit)
    return await rows.with_stories(tx, found)
