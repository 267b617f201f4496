"""Reading and writing whole commands and their history."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from semel.core.limits import HISTORY_LINES_READ, SET_ASIDE_SECONDS
from semel.core.record import SET_ASIDE, WRITTEN_COLUMNS, Line, Record, column_values
from semel.store.database import Batch, Tx

_WHOLE = {field.name for field in fields(Record) if field.type == "int"}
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
_IDENTITY = "app text, action text, key text"
# The `|| ''` leaves PostgreSQL no index but the key's, even in a plan made on an empty table.
_BY_KEYS = (
    "FROM batch CROSS JOIN semel_commands AS c /*by semel_by_key*/"
    " WHERE c.key = batch.key AND c.action || '' = batch.action AND c.app || '' = batch.app"
)
_SELECT_BY_KEYS = f"SELECT {COLUMNS} {_BY_KEYS}"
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


async def select_in_brief(tx: Tx, most_chars: int, rest: str, *params: Any) -> list[Record]:
    """Arguments and results that are longer than `most_chars` are left out."""
    sql = f"SELECT {_IN_BRIEF} FROM semel_commands AS c {rest}"
    return [Record(*row) for row in await tx.rows(sql, most_chars, most_chars, *params)]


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


async def children_in_brief(tx: Tx, workflow: str, most_chars: int) -> list[Record]:
    where = "/*by semel_by_parent*/ WHERE parent = ? ORDER BY seq"
    return await select_in_brief(tx, most_chars, where, workflow)


async def by_keys(tx: Tx, identities: Sequence[Identity]) -> dict[Identity, Record]:
    found = await tx.rows(_SELECT_BY_KEYS, batch=Batch(_IDENTITY, identities))
    return {(row[1], row[2], row[3]): Record(*row) for row in found}


async def taken_keys(tx: Tx, identities: Sequence[Identity]) -> set[str]:
    found = await tx.rows(f"SELECT c.key {_BY_KEYS}", batch=Batch(_IDENTITY, identities))
    return {row[0] for row in found}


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
