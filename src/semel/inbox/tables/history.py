"""Finding a topic's earlier messages and replies: our own, and those that peers have shared."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from semel.core.record import Record
from semel.core.rule import State
from semel.core.terms import parse_terms
from semel.kernel import Batch, Tx

MOST_REPLIES = 1_000


class Shared(NamedTuple):
    """A row of `semel_peer_history`."""

    command: str
    app: str
    lane: str
    message: str  # its key, or that of the message that it answers
    is_reply: int
    at: float
    data: str


class Found(NamedTuple):
    at: float
    command: str
    message: str  # as in `Shared`


async def keep(tx: Tx, shared: Sequence[Shared]) -> None:
    columns = "command text, app text, lane text, message text, is_reply int4, at float8, data text"
    await tx.run(
        "INSERT INTO semel_peer_history SELECT * FROM batch WHERE true"
        " ON CONFLICT (command) DO UPDATE SET data = excluded.data",
        batch=Batch(columns, list({row.command: row for row in shared}.values())),
    )


async def drop(tx: Tx, commands: list[str]) -> None:
    await tx.run("DELETE FROM semel_peer_history WHERE command IN (?*)", commands)


async def shared_data(tx: Tx, commands: Sequence[str]) -> dict[str, str]:
    sql = "SELECT command, data FROM semel_peer_history WHERE command IN (?*)"
    return {row[0]: row[1] for row in await tx.rows(sql, list(commands))}


async def messages_before(tx: Tx, message: Record, most: int) -> list[Found]:
    """Oldest first."""
    own = await tx.rows(
        "SELECT created_at, id, key FROM semel_commands /*by semel_by_lane*/"
        " WHERE lane = ? AND seq < ? AND app || '' = ? AND action || '' = ?"
        " ORDER BY seq DESC LIMIT ?",
        *(message.lane, message.seq, message.app, message.action, most),
    )
    shared = await tx.rows(
        "SELECT at, command, message FROM semel_peer_history"
        " WHERE app = ? AND lane = ? AND is_reply = 0 AND command <> ? ORDER BY at DESC LIMIT ?",
        *(message.app, message.lane, message.id, most),
    )
    return _in_order([*reversed(own), *shared])[-most:]


async def replies_to(tx: Tx, message: Record, earlier: Sequence[Found]) -> list[Found]:
    """Those that succeeded, at any depth, oldest first. `message` only names the topic."""
    found = list(
        await tx.rows(
            "SELECT at, command, message FROM semel_peer_history"
            " WHERE app = ? AND lane = ? AND is_reply = 1 AND message IN (?*)"
            " ORDER BY at DESC LIMIT ?",
            *(message.app, message.lane, [each.message for each in earlier], MOST_REPLIES),
        )
    )
    level = {each.command: each.message for each in earlier}
    while level:
        children = await tx.rows(
            "SELECT created_at, id, parent, state, terms_text FROM semel_commands"
            " /*by semel_by_parent*/ WHERE parent IN (?*) ORDER BY seq DESC LIMIT ?",
            *(list(level), MOST_REPLIES),
        )
        above, level = level, {}
        for at, command, parent, state, terms in reversed(children):
            if parse_terms(terms)[0].workflow:
                level[command] = above[parent]
            elif state == State.SUCCEEDED:
                found.append((at, command, above[parent]))
    return _in_order(found)[-MOST_REPLIES:]


def _in_order(rows: Sequence[Sequence[object]]) -> list[Found]:
    """Each command once. Those accepted in one commit have one time, and keep their order."""
    found = {row[1]: Found._make(row) for row in rows}
    return sorted(found.values(), key=lambda each: each.at)
