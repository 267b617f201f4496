"""Reading a workflow's steps, waits and signals for a page, with bounded effort and no lock."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from semel.core.payload import Payload
from semel.core.record import Record
from semel.store import rows
from semel.store.database import Tx
from semel.store.signals import from_column

STEPS_SEARCHED = 2_000  # the newest of one workflow
# A longer value is left out, as if it had been pruned.
_MOST_CHARS = 4_096


class Asked(NamedTuple):
    """One call of `ctx.sleep`, `ctx.receive` or `ctx.remember`."""

    kind: str
    name: str
    answered_at: float | None
    ends_at: float | None  # of its timer, while it has no answer
    has_signal: bool = False


class Sent(NamedTuple):
    name: str
    id: str
    sent_at: float
    actor: str | None
    is_waiting: bool  # one that is neither waiting nor received has been pruned or erased
    received_at: float | None
    # Only once it is received, as it is the receiver's type that says which parts are secret.
    value: Payload | None


async def by_ids(tx: Tx, ids: Sequence[str]) -> list[Record]:
    where = "/*by semel_by_id*/ WHERE id IN (?*)"
    return await rows.select_in_brief(tx, _MOST_CHARS, where, ids) if ids else []


async def steps(tx: Tx, workflow: str, most: int) -> list[Record]:
    """Those that have gone wrong or are under way first, and then the newest."""
    found = await tx.rows(
        "SELECT id FROM (SELECT id, seq, state FROM semel_commands /*by semel_by_parent*/"
        " WHERE parent = ? ORDER BY seq DESC LIMIT ?) AS newest ORDER BY CASE"
        " WHEN state IN ('in_doubt', 'held', 'failed') THEN 0 WHEN state = 'running' THEN 1"
        " WHEN state = 'pending' THEN 2 ELSE 3 END, seq DESC LIMIT ?",
        *(workflow, STEPS_SEARCHED, most),
    )
    ids = [row[0] for row in found]
    return sorted(await by_ids(tx, ids), key=lambda step: ids.index(step.id))


async def shared_steps(tx: Tx, workflow: str, most: int) -> list[Record]:
    """Those that it asked for after another caller had accepted them."""
    sql = "SELECT command FROM semel_shared_steps WHERE workflow = ? ORDER BY command LIMIT ?"
    return await by_ids(tx, [row[0] for row in await tx.rows(sql, workflow, most)])


async def questions(tx: Tx, workflow: str, most: int) -> list[Asked]:
    """The latest that were answered, oldest first, and then those whose timers are set."""
    answered = await tx.rows(
        "SELECT question, at, signal FROM semel_answers WHERE workflow = ?"
        " ORDER BY position DESC LIMIT ?",
        *(workflow, most),
    )
    timers = await tx.rows(
        "SELECT question, ends_at FROM semel_timers WHERE workflow = ? ORDER BY ends_at LIMIT ?",
        *(workflow, most),
    )
    found = [
        *(Asked(*_named(q), at, None, signal is not None) for q, at, signal in reversed(answered)),
        *(Asked(*_named(question), None, ends_at) for question, ends_at in timers),
    ]
    # A door's workflow asks questions of its own, and shows them in its own way.
    return [asked for asked in found if asked.kind in ("sleep", "receive", "remember")]


def _named(question: str) -> tuple[str, str]:
    kind, _, rest = question.partition("/")
    return kind, rest.rpartition("/")[0]


async def signals(tx: Tx, workflow: Record, most: int) -> list[Sent]:
    """Newest first."""
    found = await tx.rows(
        "SELECT name, id, sent_at, actor, sending, value IS NOT NULL"
        " FROM semel_signals /*by semel_signals_in_order*/"
        " WHERE key = ? AND action = ? AND app = ? ORDER BY position DESC LIMIT ?",
        *(workflow.key, workflow.action, workflow.app, most),
    )
    answers = await tx.rows(
        f"SELECT signal, at, CASE WHEN length(value) <= {_MOST_CHARS} THEN value END"
        " FROM semel_answers /*by semel_answers_by_signal*/"
        " WHERE workflow = ? AND signal IS NOT NULL AND signal IN (?*)",
        *(workflow.id, [row[4] for row in found]),
    )
    received = {signal: (at, value and from_column(value)) for signal, at, value in answers}
    return [
        Sent(name, id, sent_at, actor, bool(is_waiting), *received.get(sending, (None, None)))
        for name, id, sent_at, actor, sending, is_waiting in found
    ]
