"""Who asked for what, and who decided what.

Most of it is read from commands and their history, so that it costs a command nothing. The table
`semel_audit` has the rest, and takes a command's entries when the command itself is deleted.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from semel.core import identity
from semel.core.decisions import Signature
from semel.core.record import Record
from semel.store import rows
from semel.store.database import Batch, Tx

_DECISIONS = (
    *("approved", "corrected", "retried", "resolved", "cancelled", "stopped", "dismissed"),
    *("undoing", "signalled", "restored", "erased", "interrupting"),
)
_REPORT = "Reported as happened"  # begins the line of a statement or a backend that settled a doubt
_SCANNED_ROWS = 2_000
_ROWS_IN_MEMORY = 100


class Entry(NamedTuple):
    id: str
    at: float
    app: str
    event: str
    actor: str | None
    action: str | None  # as stored
    key: str | None = None
    command: str | None = None
    parent: str | None = None
    words: str | None = None


_TYPED = ", ".join(f"{name} {'float8' if name == 'at' else 'text'}" for name in Entry._fields)


async def add(
    tx: Tx,
    now: float,
    app: str,
    event: str,
    by: Signature,
    action: str | None,
    what: str = "",
    *,
    command: str | None = None,
) -> None:
    """For what is in no command's history. Its text is erased with `command`."""
    words = ": ".join(filter(None, (what, by.note))) or None
    id = identity.text_digest(json.dumps([now, app, event, action, what]))
    await _insert(tx, [Entry(id, now, app, event, by.actor, action, command=command, words=words)])


async def drop_words(tx: Tx, commands: list[str]) -> None:
    await tx.run(
        "UPDATE semel_audit /*by semel_audit_by_command*/ SET words = NULL"
        " WHERE command IS NOT NULL AND command IN (?*)",
        commands,
    )


async def _insert(tx: Tx, entries: Sequence[Entry]) -> None:
    sql = "INSERT INTO semel_audit SELECT * FROM batch WHERE true ON CONFLICT DO NOTHING"
    await tx.run(sql, batch=Batch(_TYPED, entries))


async def keep_for(tx: Tx, records: Sequence[Record]) -> None:
    """These commands are about to be deleted. The values in a correction go with them."""
    entries = await of_commands(tx, records)
    await _insert(tx, [e._replace(words=None) if e.event == "corrected" else e for e in entries])


async def of_commands(tx: Tx, records: Sequence[Record]) -> list[Entry]:
    told = {record.id: record for record in records if record.lines}
    lines = await tx.rows(
        "SELECT command, line, at, event, actor, words FROM semel_history"
        " WHERE command IN (?*) AND (event IN (?*) OR event = 'happened')",
        *(list(told), list(_DECISIONS)),
    )
    entries = list(_asked(records))
    resolved = {(row[0], row[2]) for row in lines if row[3] == "resolved"}
    for command, line, at, event, actor, words in lines:
        # Its text may have been erased, or be encrypted, so the actor tells too.
        by_a_person = actor not in (None, "check", told[command].worker)
        is_a_report = (words or "").startswith(_REPORT) or (
            by_a_person and (command, at) not in resolved
        )
        if event != "happened" or is_a_report:
            event = "resolved" if event == "happened" else event
            entries.append(_about(told[command], line, at, event, actor, words))
    return entries


def _asked(records: Sequence[Record]) -> Iterator[Entry]:
    """A command that names nobody, or only keeps semel's own books, is no one's request."""
    for record in records:
        if record.actor is not None and not record.facts.silent:
            yield _about(record, 0, record.created_at, "asked", record.actor, None)


def _about(
    record: Record, line: int, at: float, event: str, actor: str | None, words: str | None
) -> Entry:
    named = record.action, record.key, record.id, record.parent
    return Entry(f"{record.id}/{line:06}", at, record.app, event, actor, *named, words)


async def from_commands(tx: Tx, after: int, until: float) -> tuple[list[Entry], int | None]:
    """The entries of the next stretch of commands, and where to go on, if anywhere."""
    window = await tx.rows(
        "SELECT seq, (actor IS NOT NULL OR lines > 0) AND created_at < ? FROM semel_commands"
        " WHERE seq > ? ORDER BY seq LIMIT ?",
        *(until, after, _SCANNED_ROWS),
    )
    wanted, entries = [seq for seq, is_wanted in window if is_wanted], []
    for start in range(0, len(wanted), _ROWS_IN_MEMORY):
        page = await rows.select(tx, "WHERE seq IN (?*)", wanted[start : start + _ROWS_IN_MEMORY])
        entries += await of_commands(tx, page)
    return entries, window[-1][0] if window else None


async def from_table(tx: Tx, after: tuple[float, str], until: float) -> list[Entry]:
    found = await tx.rows(
        "SELECT * FROM semel_audit /*by semel_audit_by_time*/"
        " WHERE (at, id) > (?, ?) AND at < ? ORDER BY at, id LIMIT ?",
        *(*after, until, _SCANNED_ROWS),
    )
    return [Entry(*row) for row in found]


async def forget(tx: Tx, app: str | None, before: float) -> int:
    """Delete a batch of the table's old entries. Returns how many."""
    return await tx.run(
        "DELETE FROM semel_audit WHERE id IN (SELECT id FROM semel_audit /*by semel_audit_by_time*/"
        " WHERE at < ? AND app = coalesce(?, app) LIMIT ?)",
        *(before, app, _SCANNED_ROWS),
    )
