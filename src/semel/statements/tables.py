"""The statements that have been applied, and their findings."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from semel.kernel import Batch, Tx

OPEN = "FROM semel_findings /*by semel_open_findings*/ WHERE dismissed_at IS NULL AND app = ?"
# Marks an id that is a hash of a command's arguments. They could be guessed from it, so erasing the
# command replaces the id.
OF_VALUES = "v"


class FindingRow(NamedTuple):
    id: str
    app: str
    action: str  # as stored
    kind: str
    command: str | None
    statement: str
    digest: str
    words: str
    found_at: float
    dismissed_at: float | None = None
    dismissed_by: str | None = None
    note: str | None = None


class StatementRow(NamedTuple):
    app: str
    action: str
    digest: str
    name: str
    lines: int
    covers_until: float | None
    applied_at: float
    actor: str | None


_FINDING_TYPES = ", ".join(
    f"{name} {'float8' if name.endswith('_at') else 'text'}" for name in FindingRow._fields
)
_SELECT = f"SELECT {', '.join(FindingRow._fields)}"


async def first_application(tx: Tx, app: str, action: str, digest: str) -> StatementRow | None:
    sql = "SELECT * FROM semel_statements WHERE app = ? AND action = ? AND digest = ?"
    return next((StatementRow(*row) for row in await tx.rows(sql, app, action, digest)), None)


async def latest_applications(tx: Tx, app: str, most: int) -> list[StatementRow]:
    sql = "SELECT * FROM semel_statements WHERE app = ? ORDER BY applied_at DESC LIMIT ?"
    return [StatementRow(*row) for row in await tx.rows(sql, app, most)]


async def note_application(tx: Tx, row: StatementRow) -> bool:
    """Whether it is the first."""
    sql = "INSERT INTO semel_statements VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    return bool(await tx.run(sql, *row))


async def add_findings(tx: Tx, rows: Sequence[FindingRow]) -> int:
    """Returns how many were new."""
    sql = "INSERT INTO semel_findings SELECT * FROM batch WHERE true ON CONFLICT DO NOTHING"
    return await tx.run(sql, batch=Batch(_FINDING_TYPES, rows))


async def finding(tx: Tx, id: str) -> FindingRow | None:
    sql = f"{_SELECT} FROM semel_findings WHERE id = ?"
    return next((FindingRow(*row) for row in await tx.rows(sql, id)), None)


class Filters(NamedTuple):
    app: str
    action: str | None = None
    kind: str | None = None
    digest: str | None = None


async def open_findings(
    tx: Tx, filters: Filters, after: FindingRow | None, most: int
) -> list[FindingRow]:
    """Oldest first."""
    given = {name: value for name, value in filters._asdict().items() if value is not None}
    del given["app"]
    where = "".join(f" AND {name} = ?" for name in given)
    params: list[Any] = [filters.app, *given.values()]
    if after is not None:
        where += " AND (found_at, id) > (?, ?)"
        params += [after.found_at, after.id]
    found = await tx.rows(f"{_SELECT} {OPEN}{where} ORDER BY found_at, id LIMIT ?", *params, most)
    return [FindingRow(*row) for row in found]


async def tallies(tx: Tx, app: str | None) -> list[tuple[str, str, str, int]]:
    """Open findings by app, action and kind."""
    found = await tx.rows(
        "SELECT app, action, kind, count(*) FROM semel_findings /*by semel_open_findings*/"
        " WHERE dismissed_at IS NULL AND app = coalesce(?, app) GROUP BY 1, 2, 3 ORDER BY 1, 2, 3",
        app,
    )
    return [(row[0], row[1], row[2], row[3]) for row in found]


async def open_by_statement(tx: Tx, app: str) -> list[tuple[str, str, float, int]]:
    """The action and the digest, when the latest was found, and how many there are."""
    sql = f"SELECT action, digest, max(found_at), count(*) {OPEN} GROUP BY action, digest"
    return [(row[0], row[1], row[2], row[3]) for row in await tx.rows(sql, app)]


async def dismiss(tx: Tx, ids: list[str], now: float, actor: str | None, note: str | None) -> int:
    return await tx.run(
        "UPDATE semel_findings SET dismissed_at = ?, dismissed_by = ?, note = ?"
        " WHERE id IN (?*) AND dismissed_at IS NULL",
        *(now, actor, *tx.protected("semel_findings", ["note"], (note,)), ids),
    )


async def drop_words(tx: Tx, commands: list[str]) -> None:
    """They may quote arguments, which pruning takes from the command."""
    await tx.run(
        "UPDATE semel_findings /*by semel_findings_by_command*/ SET words = ''"
        " WHERE command IS NOT NULL AND command IN (?*) AND dismissed_at IS NOT NULL",
        commands,
    )


async def erase(tx: Tx, commands: list[str]) -> None:
    found = await tx.rows(
        "SELECT id FROM semel_findings /*by semel_findings_by_command*/"
        " WHERE command IS NOT NULL AND command IN (?*)",
        commands,
    )
    ids = [(id, secrets.token_hex(16) if id.startswith(OF_VALUES) else id) for (id,) in found]
    await tx.run(
        "UPDATE semel_findings AS f SET id = batch.fresh, words = '', note = NULL"
        " FROM batch WHERE f.id = batch.id",
        batch=Batch("id text, fresh text", ids),
    )
