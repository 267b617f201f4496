"""Searching commands for a page that must come back at once.

No index serves every mix of filters. So a search walks the index that narrows it most, looks at a
bounded number of entries, and says where it stopped.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from semel.core import identity
from semel.core.identity import UNDO_PREFIX
from semel.core.rule import State
from semel.store.conditions import BY_STATE, LAST_SEQ, past_keys_beginning
from semel.store.database import Tx
from semel.store.extensions import EXTENSIONS

_KEY_ORDER = "key, action, app"
EVERY_DOUBT = (
    "FROM semel_commands /*by semel_by_state*/"
    f" WHERE {BY_STATE} AND state = 'in_doubt' AND app || '' = ?"
)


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
    worker: str | None = None  # that made its latest attempt
    conflict: bool = False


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
    order: str = "seq DESC"


def _walk_of(column: str, value: str) -> Walk:
    # With a plain `=`, the order would be that of `seq` alone, and PostgreSQL might walk the whole
    # table in that order, hoping that matches come early.
    indexed = BY_STATE if column == "state" else f"{column} IS NOT NULL"
    source = f"semel_commands /*by semel_by_{column}*/ WHERE {indexed} AND {column} IN (?*)"
    return Walk(source, ([value],), f"{column} DESC, seq DESC")


def _walks(filters: Filters) -> list[Walk]:
    columns = ["parent", "lane", "actor", "action"]
    columns += ["state"] if filters.state not in (State.SUCCEEDED, State.RUNNING) else []
    given = {column: getattr(filters, column) for column in columns}
    walks = [_walk_of(column, value) for column, value in given.items() if value is not None]
    conflicts = Walk("semel_commands /*by semel_conflicts*/ WHERE conflict = 1")
    return [*walks, conflicts] if filters.conflict else walks


def _the_apps_own() -> str:
    """Undos, and some doors' actions, have names of semel's although the work is the app's."""
    prefixes = [UNDO_PREFIX, *(prefix for each in EXTENSIONS for prefix in each.apps_work_prefixes)]
    others = "".join(f" OR substr(action, 1, {len(prefix)}) = '{prefix}'" for prefix in prefixes)
    return f"(substr(action, 1, 6) <> 'semel.'{others})"


def _conditions(filters: Filters) -> tuple[str, list[str]]:
    names = ("app", "action", "state", "lane", "actor", "parent", "worker")
    given = {name: value for name in names if (value := getattr(filters, name)) is not None}
    # The `|| ''` keeps PostgreSQL to the index that was chosen.
    sql = "".join(f" AND {name} || '' = ?" for name in given)
    sql += "" if filters.built_in else f" AND {_the_apps_own()}"
    sql += " AND conflict + 0 = 1" if filters.conflict else ""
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
        f" ORDER BY {walk.order} LIMIT ?",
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
    for source, params, order in _walks(filters) or [Walk("semel_commands WHERE true")]:
        sql = f"SELECT seq FROM {source} AND seq < ? ORDER BY {order} LIMIT 1 OFFSET ?"
        last = await tx.value(sql, *params, before, effort) or 0
        stretch = f"{source} AND seq < ? AND seq >= ?"
        reaches.append((last, Walk(stretch, (*params, before, last), order)))
    last, walk = min(reaches)
    return walk, last or None


async def _by_key(tx: Tx, prefix: str, after: int | None, effort: int) -> tuple[Walk, int | None]:
    seen = await tx.rows(f"SELECT {_KEY_ORDER} FROM semel_commands WHERE seq = ?", after or 0)
    start = max([(prefix, "", ""), *map(tuple, seen)])
    source = f"semel_commands /*by semel_by_key*/ WHERE ({_KEY_ORDER}) > (?, ?, ?)"
    walk = Walk(f"{source} AND key < ?", (*start, past_keys_beginning(prefix)), _KEY_ORDER)
    last = await tx.rows(
        f"SELECT seq, {_KEY_ORDER} FROM {walk.source} ORDER BY {_KEY_ORDER} LIMIT 1 OFFSET ?",
        *(*walk.params, effort),
    )
    if not last:
        return walk, None
    seq, *end = last[0]
    return Walk(f"{source} AND ({_KEY_ORDER}) <= (?, ?, ?)", (*start, *end), _KEY_ORDER), seq


async def _listed(tx: Tx, filters: Filters, where: str, value: object) -> list[Listed]:
    conditions, values = _conditions(filters)
    found = await tx.rows(
        f"SELECT {', '.join(Listed._fields)} FROM semel_commands {where}{conditions}",
        *(value, *values),
    )
    return [Listed(*row) for row in found]


async def with_id(tx: Tx, filters: Filters, command: str) -> list[Listed]:
    return await _listed(tx, filters, "/*by semel_by_id*/ WHERE id = ?", command)


async def among(tx: Tx, filters: Filters, seqs: list[int]) -> list[Listed]:
    """Those that still pass the filters, but for the key, in the order given."""
    found = await _listed(tx, filters, "WHERE seq IN (?*)", seqs) if seqs else []
    return sorted(found, key=lambda command: seqs.index(command.seq))


async def with_token(
    tx: Tx, filters: Filters, beginning: str, cursor: int | None, effort: int
) -> Found:
    """A token has no column, so the commands are hashed in turn, newest first."""
    walk, last = await _by_age(tx, filters, cursor or LAST_SEQ, effort)
    conditions, values = _conditions(filters)
    seqs = [
        seq
        for seq, action, key, newest in await tx.rows(
            f"SELECT seq, action, key, generation FROM {walk.source}{conditions}",
            *(*walk.params, *values),
        )
        for token in identity.tokens(filters.app, action, key, newest)
        if token.startswith(beginning)
    ]
    if seqs:
        return Found(await among(tx, filters, seqs), None, False)
    return Found([], last, last is not None)


async def any_key_begins(tx: Tx, prefix: str) -> bool:
    sql = "SELECT 1 FROM semel_commands /*by semel_by_key*/ WHERE key >= ? AND key < ? LIMIT 1"
    return bool(await tx.rows(sql, prefix, past_keys_beginning(prefix)))


async def without_stray_spaces(tx: Tx, filters: Filters) -> Filters:
    """Pasting brings spaces along. They count only if some command does have them."""
    trimmed: dict[str, Any] = {}
    for name in ("key", "lane", "actor"):
        if (value := getattr(filters, name)) and value != (bare := value.strip().strip("\u200b")):
            if name == "key":
                is_meant = await any_key_begins(tx, value)
            else:
                walk = _walk_of(name, value)
                is_meant = bool(await tx.rows(f"SELECT 1 FROM {walk.source} LIMIT 1", *walk.params))
            if not is_meant:
                trimmed[name] = bare or None
    return replace(filters, **trimmed)


async def running_by_worker(tx: Tx, app: str) -> dict[str, int]:
    found = await tx.rows(
        "SELECT worker, count(*) FROM semel_commands /*by semel_live*/"
        " WHERE live = 1 AND state = 'running' AND app = ? GROUP BY worker",
        app,
    )
    return {row[0]: row[1] for row in found}
