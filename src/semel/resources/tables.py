"""The resources that commands have created at their targets, and what became of each."""

from __future__ import annotations

from typing import NamedTuple

from semel.kernel import Tx

IN_FORCE, REVERTED, ORPHANED = STATES = ("in_force", "reverted", "orphaned")


class ResourceRow(NamedTuple):
    id: str
    app: str
    action: str
    ref: str
    stamp: str | None
    payload: str
    secrets: str
    run: str | None
    command: str
    created_at: float
    ordinal: int  # its place among its run's resources
    state: str = IN_FORCE
    version: int = 1
    revert_command: str | None = None


_SELECT = f"SELECT {', '.join(ResourceRow._fields)} FROM semel_resources"
# A resource whose command did not happen does not exist. Teardown deletes such rows of a run. One
# outside a run is only hidden, because its command may yet be retried or turn out to have happened.
_NEVER_CREATED = (
    "run IS NULL AND state = 'in_force' AND EXISTS (SELECT 1 FROM semel_commands AS c"
    " WHERE c.id = semel_resources.command AND c.no_effect = 1)"
)
WITH_FAILED_REVERT = (
    "FROM semel_resources /*by semel_resources_reverting*/"
    " WHERE state = 'in_force' AND revert_command IS NOT NULL AND app = ?"
    " AND (SELECT c.state FROM semel_commands AS c /*by semel_by_id*/"
    "  WHERE c.id = revert_command) IN ('failed', 'cancelled', 'in_doubt')"
)


async def track(tx: Tx, resource: ResourceRow) -> None:
    """A later attempt may put it up afresh, so tracking again puts it back in force."""
    await tx.run(
        f"INSERT INTO semel_resources VALUES ({', '.join('?' * len(resource))})"
        " ON CONFLICT (id) DO UPDATE SET stamp = excluded.stamp, payload = excluded.payload,"
        " secrets = excluded.secrets, state = 'in_force', revert_command = NULL,"
        " version = semel_resources.version + 1",
        *tx.protected("semel_resources", resource._fields, resource),
    )


async def last_ordinal(tx: Tx, run: str) -> int:
    return await tx.value("SELECT max(ordinal) FROM semel_resources WHERE run = ?", run) or 0


async def get(tx: Tx, resource: str, *, lock: bool = False) -> ResourceRow | None:
    found = await tx.rows(f"{_SELECT} WHERE id = ?{' FOR UPDATE' if lock else ''}", resource)
    return ResourceRow(*found[0]) if found else None


async def find(tx: Tx, limit: int, after: str | None, **equal: str | None) -> list[ResourceRow]:
    """In order of id. `equal` names columns, and those given as None are not looked at."""
    given = {column: value for column, value in equal.items() if value is not None}
    where = "".join(f" AND {column} = ?" for column in given)
    sql = f"{_SELECT} WHERE id > ?{where} AND NOT ({_NEVER_CREATED}) ORDER BY id LIMIT ?"
    return [ResourceRow(*row) for row in await tx.rows(sql, after or "", *given.values(), limit)]


async def with_failed_revert(tx: Tx, app: str, most: int) -> list[ResourceRow]:
    sql = f"SELECT {', '.join(ResourceRow._fields)} {WITH_FAILED_REVERT} ORDER BY id LIMIT ?"
    return [ResourceRow(*row) for row in await tx.rows(sql, app, most)]


async def of_run(tx: Tx, run: str) -> list[ResourceRow]:
    """Newest first."""
    found = await tx.rows(f"{_SELECT} WHERE run = ? ORDER BY ordinal DESC", run)
    return [ResourceRow(*row) for row in found]


async def change_if_in_force(tx: Tx, seen: ResourceRow, state: str) -> bool:
    """Set its state, unless the row has changed since it was read. Returns whether it was set."""
    sql = (
        "UPDATE semel_resources SET state = ?, version = version + 1"
        " WHERE id = ? AND version = ? AND state = 'in_force'"
    )
    return bool(await tx.run(sql, state, seen.id, seen.version))


async def set_revert_command(tx: Tx, resource: str, command: str) -> None:
    sql = "UPDATE semel_resources SET revert_command = ?, version = version + 1 WHERE id = ?"
    await tx.run(sql, command, resource)


async def delete(tx: Tx, resource: str) -> None:
    await tx.run("DELETE FROM semel_resources WHERE id = ?", resource)


async def delete_of_command(tx: Tx, command: str) -> None:
    """Delete those in force. Each id begins with the command's, so the primary key finds them."""
    sql = "DELETE FROM semel_resources WHERE id > ? AND id < ? AND command = ? AND state = ?"
    await tx.run(sql, command, command + "g", command, IN_FORCE)


async def delete_never_created(tx: Tx, commands: list[str]) -> None:
    """Call it before these commands are deleted, while their rows say they did not happen."""
    await tx.run(
        f"DELETE FROM semel_resources WHERE command IN (?*) AND {_NEVER_CREATED}", commands
    )


async def drop_payloads_of_gone(tx: Tx, commands: list[str]) -> None:
    """One that is in force cannot be taken down without its payload."""
    await tx.run(
        "UPDATE semel_resources SET payload = '{}', secrets = '[]'"
        " WHERE command IN (?*) AND state <> ?",
        *(commands, IN_FORCE),
    )


async def prune_of_runs(tx: Tx, runs: list[str], *, forget: bool) -> None:
    verb = "DELETE FROM semel_resources"
    if not forget:
        verb = "UPDATE semel_resources SET payload = '{}', secrets = '[]'"
    await tx.run(f"{verb} WHERE run IN (?*)", runs)
