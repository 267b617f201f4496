"""Searching commands for a page that must come back at once.

No index serves every mix of filters. So a search walks the index that narrows it most, looks at a
bounded number of entries, and says where it stopped.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from semel.core.rule import State
from semel.store.conditions import BY_STATE, LAST_SEQ, past_keys_beginning
from semel.store.database import Tx

_KEY_ORDER = "key, action, app"


@dataclass(frozen=True)
class Filters:
    app: str
    key: str | None = None  # its beginning
    action: str | None = None
    state: str | None = None
    lane: str | None = None
    actor: str | None = None
    parent: str | None = None
    built_in: bool = True  # whether to list semel's own commands


class Listed(NamedTuple):
    seq: int
    id: str
    action: str
    key: str
    state: str
    conflict: int
    attempt: int
    actor: str | None
    lane: str | None
    reason: str | None
    created_at: float
    began_at: float | None
    finished_at: float | None


class Found(NamedTuple):
    commands: list[Listed]
    cursor: int | None  # where to go on from, if there may be more
    cut_short: bool  # it looked at all that it was allowed to, and the page is not full


class Walk(NamedTuple):
    """A stretch of one index."""

    source: str  # from the table's name to the end of the conditions
    params: tuple[Any, ...] = ()


def walk_of(column: str, value: str) -> Walk:
    if column != "state":
        return Walk(f"semel_commands /*by semel_by_{column}*/ WHERE {column} = ?", (value,))
    return Walk(f"semel_commands /*by semel_by_state*/ WHERE {BY_STATE} AND state = ?", (value,))


def _walks(filters: Filters) -> list[Walk]:
    columns = ["parent", "lane", "actor", "action"]
    columns += ["state"] if filters.state not in (State.SUCCEEDED, State.RUNNING) else []
    given = {column: getattr(filters, column) for column in columns}
    return [walk_of(column, value) for column, value in given.items() if value is not None]


def _conditions(filters: Filters) -> tuple[str, list[str]]:
    names = ("app", "action", "state", "lane", "actor", "parent")
    given = {name: value for name in names if (value := getattr(filters, name)) is not None}
    # The `|| ''` keeps PostgreSQL to the index that was chosen.
    sql = "".join(f" AND {name} || '' = ?" for name in given)
    sql += "" if filters.built_in else " AND substr(action, 1, 6) <> 'semel.'"
    return sql, list(given.values())


async def find(tx: Tx, filters: Filters, cursor: int | None, page: int, effort: int) -> Found:
    """Newest first; or, when a key is given, in the order of keys."""
    if filters.key:
        walk, last = await _by_key(tx, filters.key, cursor, effort)
    else:
        walk, last = await _by_age(tx, filters, cursor or LAST_SEQ, effort)
    conditions, values = _conditions(filters)
    found = await tx.rows(
        f"SELECT {', '.join(Listed._fields)} FROM {walk.source}{conditions}"
        f" ORDER BY {_KEY_ORDER if filters.key else 'seq DESC'} LIMIT ?",
        *(*walk.params, *values, page + 1),
    )
    commands = [Listed(*row) for row in found[:page]]
    if len(found) > page:
        return Found(commands, commands[-1].seq, False)
    return Found(commands, last, last is not None)


async def _by_age(tx: Tx, filters: Filters, before: int, effort: int) -> tuple[Walk, int | None]:
    """The stretch that reaches furthest back, and its last `seq` unless it reaches the end."""
    if filters.state == State.RUNNING:  # no more than the workers have slots
        source = "semel_commands /*by semel_live*/ WHERE live = 1 AND app = ? AND seq < ?"
        return Walk(source, (filters.app, before)), None
    reaches = []
    for source, params in _walks(filters) or [Walk("semel_commands WHERE true")]:
        sql = f"SELECT seq FROM {source} AND seq < ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
        last = await tx.value(sql, *params, before, effort) or 0
        reaches.append((last, Walk(f"{source} AND seq < ? AND seq >= ?", (*params, before, last))))
    last, walk = min(reaches)
    return walk, last or None


async def _by_key(tx: Tx, prefix: str, after: int | None, effort: int) -> tuple[Walk, int | None]:
    seen = await tx.rows(f"SELECT {_KEY_ORDER} FROM semel_commands WHERE seq = ?", after or 0)
    start = max([(prefix, "", ""), *map(tuple, seen)])
    source = f"semel_commands /*by semel_by_key*/ WHERE ({_KEY_ORDER}) > (?, ?, ?)"
    walk = Walk(f"{source} AND key < ?", (*start, past_keys_beginning(prefix)))
    last = await tx.rows(
        f"SELECT seq, {_KEY_ORDER} FROM {walk.source} ORDER BY {_KEY_ORDER} LIMIT 1 OFFSET ?",
        *(*walk.params, effort),
    )
    if not last:
        return walk, None
    seq, *end = last[0]
    return Walk(f"{source} AND ({_KEY_ORDER}) <= (?, ?, ?)", (*start, *end)), seq


async def with_id(tx: Tx, app: str, command: str) -> list[Listed]:
    source = "semel_commands /*by semel_by_id*/ WHERE id = ? AND app || '' = ?"
    found = await tx.rows(f"SELECT {', '.join(Listed._fields)} FROM {source}", command, app)
    return [Listed(*row) for row in found]
