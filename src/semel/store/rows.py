"""Reading and writing whole commands and their history."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from semel.core.limits import HISTORY_LINES_READ, SET_ASIDE_SECONDS
from semel.core.record import SET_ASIDE, WRITTEN_COLUMNS, Line, Record, column_values
from semel.core.rule import State
from semel.store.conditions import BY_STATE, past_keys_beginning
from semel.store.database import Batch, Tx

_WHOLE = {field.name for field in fields(Record) if field.type == "int"}
_CLOCK_SLACK_SECONDS = 86_400.0  # by which a clock may have been set back
_FIXED = 8  # the leading columns, from `id` to `parent`, never change


def _typed(names: Iterable[str]) -> str:
    def kind(name: str) -> str:
        if name.endswith(("_at", "deadline")):
            return "float8"
        return "int4" if name in _WHOLE else "text"

    return ", ".join(f"{name} {kind(name)}" for name in names)


COLUMNS = ", ".join(f"c.{name}" for name in (*WRITTEN_COLUMNS, "seq"))
SELECT = f"SELECT {COLUMNS} FROM semel_commands AS c"
_IN_BRIEF = ", ".join(
    f"CASE WHEN length({name}) <= ? THEN {name} END" if name in ("args", "result") else name
    for name in (*WRITTEN_COLUMNS, "seq")
)
_ALL_TYPED = _typed(WRITTEN_COLUMNS)
_INSERT = (
    f"INSERT INTO semel_commands ({', '.join(WRITTEN_COLUMNS)}) SELECT * FROM batch WHERE true"
    " ON CONFLICT DO NOTHING"
)
_CHANGING_TYPED = _typed(("id", *WRITTEN_COLUMNS[_FIXED:]))
_UPDATE = (
    f"UPDATE semel_commands SET {', '.join(f'{n} = batch.{n}' for n in WRITTEN_COLUMNS[_FIXED:])}"
    " FROM batch WHERE semel_commands.id = batch.id"
)

Identity = tuple[str, str, str]  # app, stored action name, key


async def select(tx: Tx, rest: str, *params: Any) -> list[Record]:
    return [Record(*row) for row in await tx.rows(f"{SELECT} {rest}", *params)]


async def by_ids(tx: Tx, ids: Iterable[str], *, lock: bool = False) -> list[Record]:
    # Locking in one order keeps writers from deadlocking.
    ending = " ORDER BY id FOR UPDATE" if lock else ""
    return await select(tx, f"/*by semel_by_id*/ WHERE id IN (?*){ending}", list(ids))


async def lock_unless_held(tx: Tx, ids: Iterable[str]) -> list[Record]:
    where = "/*by semel_by_id*/ WHERE id IN (?*) ORDER BY id FOR UPDATE SKIP LOCKED"
    return await select(tx, where, list(ids))


async def lock_children(tx: Tx, workflow: str) -> list[Record]:
    where = "/*by semel_by_parent*/ WHERE parent = ? ORDER BY seq FOR UPDATE"
    return await select(tx, where, workflow)


async def by_keys(tx: Tx, identities: Sequence[Identity]) -> dict[Identity, Record]:
    # The `|| ''` leaves PostgreSQL no index but the key's, even in a plan made on an empty table.
    found = await tx.rows(
        f"SELECT {COLUMNS} FROM batch CROSS JOIN semel_commands AS c /*by semel_by_key*/"
        " WHERE c.key = batch.key AND c.action || '' = batch.action AND c.app || '' = batch.app",
        batch=Batch("app text, action text, key text", identities),
    )
    return {(row[1], row[2], row[3]): Record(*row) for row in found}


async def taken_keys(tx: Tx, identities: Sequence[Identity]) -> set[str]:
    found = await tx.rows(
        "SELECT c.key FROM batch CROSS JOIN semel_commands AS c /*by semel_by_key*/"
        " WHERE c.key = batch.key AND c.action || '' = batch.action AND c.app || '' = batch.app",
        batch=Batch("app text, action text, key text", identities),
    )
    return {row[0] for row in found}


async def children_in_brief(tx: Tx, workflow: str, most_chars: int) -> list[Record]:
    """Arguments and results that are longer than this are left out."""
    found = await tx.rows(
        f"SELECT {_IN_BRIEF} FROM semel_commands AS c /*by semel_by_parent*/"
        " WHERE parent = ? ORDER BY seq",
        *(most_chars, most_chars, workflow),
    )
    return [Record(*row) for row in found]


async def past_versions(tx: Tx, seen: Mapping[str, int]) -> dict[str, Record | None]:
    """The commands that are past these versions, and None for any that is gone."""
    found = await tx.rows(
        f"SELECT {COLUMNS}, batch.id FROM batch LEFT JOIN semel_commands AS c /*by semel_by_id*/"
        " ON c.id = batch.id WHERE c.id IS NULL OR c.version > batch.version",
        batch=Batch("id text, version int4", list(seen.items())),
    )
    return {row[-1]: Record(*row[:-1]) if row[0] else None for row in found}


async def insert_if_key_is_free(tx: Tx, values: Sequence[tuple[Any, ...]]) -> int:
    return await tx.run(_INSERT, batch=Batch(_ALL_TYPED, values))


async def update_locked(tx: Tx, values: Sequence[tuple[Any, ...]]) -> None:
    changing = [(row[0], *row[_FIXED:]) for row in values]
    await tx.run(_UPDATE, batch=Batch(_CHANGING_TYPED, changing))


async def set_aside(tx: Tx, record: Record, now: float) -> None:
    """Keep workers off a row that they cannot read. It is looked at again, in case it is mended."""
    again_at = now + SET_ASIDE_SECONDS
    await tx.run(
        "UPDATE semel_commands /*by semel_by_id*/ SET set_aside = 1, reason = ?, due_at = NULL,"
        " review_at = ?, check_at = ? WHERE id = ? AND finished_at IS NULL",
        *(f"{SET_ASIDE} its row: {record.unreadable}.", again_at, record.check_at and again_at),
        record.id,
    )


async def derive_columns(tx: Tx) -> None:
    """For a migration: fill in the columns that `Record.row` derives."""
    where = "WHERE seq > ? AND (facts_text IS NOT NULL OR lines > 0) ORDER BY seq LIMIT 200"
    after = 0
    while page := await select(tx, where, after):
        pairs = [(column_values(record), record.row()) for record in page]
        await update_locked(tx, [new for old, new in pairs if new != old])
        after = page[-1].seq


async def append_history(tx: Tx, lines: Sequence[tuple[Any, ...]]) -> None:
    """Each is a command's id, the line's number from 1, and the fields of a `Line`."""
    columns = "command text, line int4, at float8, event text, attempt int4, actor text, words text"
    await tx.run(
        "INSERT INTO semel_history SELECT * FROM batch WHERE true ON CONFLICT DO NOTHING",
        batch=Batch(columns, lines),
    )


async def with_stories(tx: Tx, records: list[Record]) -> list[Record]:
    told = {record.id: record for record in records if record.lines}
    stories: dict[str, list[Line]] = {command: [] for command in told}
    for command, *line in await tx.rows(
        "SELECT h.command, h.at, h.event, h.attempt, h.actor, h.words"
        " FROM batch CROSS JOIN semel_history AS h WHERE h.command = batch.id"
        " AND h.line > batch.newest - ? AND h.line <= batch.newest ORDER BY h.command, h.line",
        HISTORY_LINES_READ,
        batch=Batch("id text, newest int4", [(r.id, r.lines) for r in told.values()]),
    ):
        stories[command].append(Line(*line))
    for command, story in stories.items():
        told[command].story = story
    return records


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
    found = await select(tx, f"WHERE seq IN ({page}) {order}", *params, search.limit)
    return await with_stories(tx, found)
