"""Limits through a deploy."""

import json
from collections.abc import Collection, Mapping

from semel.core.flow import Limit
from semel.store.allowance import declared_values
from semel.store.database import Tx


async def declare(
    tx: Tx, app: str, ours: Mapping[Limit, set[str]], served: Collection[str]
) -> None:
    """Record the limits of the actions that this worker serves, each with those that name it.

    Other workers may serve other actions of the app, which go on sharing the limit.
    """
    sql = "SELECT name, actions, starts, seconds, concurrency, per FROM semel_limits WHERE app = ?"
    held = {row[0]: (set(json.loads(row[1])), tuple(row[2:])) for row in await tx.rows(sql, app)}
    by_name, affected = {limit.name: limit for limit in ours}, set()
    for name in sorted({*held, *by_name}):
        actions, values = held.get(name, (set(), ()))
        limit = by_name.get(name)
        sharing = actions.difference(served) | (ours[limit] if limit else set())
        wanted = declared_values(limit) if limit else values
        if (sharing, wanted) == (actions, values):
            continue
        affected |= actions
        if sharing:
            await tx.run(
                "INSERT INTO semel_limits VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (app, name)"
                " DO UPDATE SET actions = excluded.actions, starts = excluded.starts,"
                " seconds = excluded.seconds, concurrency = excluded.concurrency,"
                " per = excluded.per",
                *(app, name, json.dumps(sorted(sharing)), *wanted),
            )
        else:
            await tx.run("DELETE FROM semel_limits WHERE app = ? AND name = ?", app, name)
    if affected:  # their queues were closed for as long as the former numbers said
        now = await tx.now()
        await tx.run(
            "UPDATE semel_queues SET opens_at = ? WHERE app = ? AND action IN (?*)"
            " AND opens_at > ?",
            *(now, app, sorted(affected), now),
        )
