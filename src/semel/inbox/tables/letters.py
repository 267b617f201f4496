"""Dead letters: messages whose handlers failed, and that wait for a person."""

from __future__ import annotations

from semel import kernel
from semel.core import decisions
from semel.core.decisions import Signature
from semel.core.errors import NotAllowed
from semel.core.record import Record
from semel.core.rule import State
from semel.kernel import AppLedger, Session, Tx

INBOX_PREFIX = "inbox:"  # and an inbox's name make the name of the action that handles its messages

# The condition of the index, which a query must repeat to use it.
_WHERE = (
    "/*by semel_dead_letters*/"
    " WHERE state = 'failed' AND substr(action, 1, 6) = 'inbox:' AND dismissed = 0 AND app = ?"
)
WAITING = f"FROM semel_commands {_WHERE}"


def is_dead_letter(record: Record) -> bool:
    return record.state == State.FAILED and record.action.startswith(INBOX_PREFIX)


async def oldest(tx: Tx, app: str, most: int, after: int = 0) -> list[Record]:
    """Those that have not been dismissed, from past the `seq` that is given."""
    where = f"{_WHERE} AND seq > ? ORDER BY seq LIMIT ?"
    return await kernel.select_commands(tx, where, app, after, most)


async def dismiss(session: Session, engine: AppLedger, command: str, by: Signature) -> Record:
    record = await kernel.lock_for_decision(session, engine, command, by)
    if not is_dead_letter(record):
        raise NotAllowed(f"{record.action} {record.key!r} is not a dead letter")
    decisions.dismiss(record, by, session.now)
    return record
