"""Signals: storing each once, telling its workflow, and handing it to a receive.

A signal is *delivered* once its workflow has been woken for it, or is known not to exist yet. The
sender does that in its own transaction where it can. A caller's transaction may stay open too long
to hold the workflow's row, and a workflow may be accepted at the very moment that its signal is
sent. In both cases a worker delivers the signal after it has been committed.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from semel.core import parking
from semel.core.errors import InvalidInput
from semel.core.limits import SIGNALS_FOR_A_WORKFLOW
from semel.core.payload import Payload
from semel.core.record import Record
from semel.store import rows
from semel.store.database import Batch, Tx
from semel.store.session import Session

_AT_ONCE = 500
BEFORE_ALL = ("",) * 5  # where `forget_unwanted` begins
_ADDRESS = "app text, action text, key text"
_SAME_KEY = "s.key = batch.key AND s.action = batch.action AND s.app = batch.app"
_SAME_SIGNAL = f"{_SAME_KEY} AND s.name = batch.name AND s.id = batch.id"
_SIGNALS = f"{_ADDRESS}, name text, id text"
# For a worker's agenda. It takes the app.
OLDEST_UNDELIVERED = (
    "SELECT min(sent_at) FROM semel_signals /*by semel_signals_to_deliver*/"
    " WHERE app = ? AND delivered = 0"
)


def to_column(payload: Payload) -> str:
    """How signals and answers keep a value: where its secrets are, and then its text."""
    return f"{json.dumps(list(payload.secrets))}\n{payload.text}"


def from_column(column: str) -> Payload:
    secrets, _, text = column.partition("\n")
    return Payload(text, json.loads(secrets))


@dataclass(slots=True)
class Signal:
    app: str
    action: str  # the workflow's stored name
    key: str
    name: str
    id: str
    payload: Payload
    actor: str | None = None
    digests: str = ""  # by which the sender compares a repeat
    # Random, and the same each time that one call is tried. It tells a repeat from the original.
    sending: str = ""
    # Set by `send`.
    is_new: bool = False
    first_digests: str = ""
    is_too_many: bool = False

    @property
    def identity(self) -> tuple[str, str, str, str, str]:
        return self.app, self.action, self.key, self.name, self.id


async def send(session: Session, signals: Sequence[Signal], *, deliver: bool = True) -> None:
    """Store those whose ids are new, and unless `deliver` is false wake their workflows."""
    tx = session.tx
    addresses = list(dict.fromkeys(signal.identity[:3] for signal in signals))
    workflows = await _lock_workflows(session, addresses) if deliver else {}
    last = {
        tuple(row[:3]): row[3] or 0
        for row in await tx.rows(
            "SELECT app, action, key, (SELECT max(position) FROM semel_signals AS s"
            f" /*by semel_signals_in_order*/ WHERE {_SAME_KEY}) FROM batch",
            batch=Batch(_ADDRESS, addresses),
        )
    }
    values = []
    for signal in signals:
        signal.sending = signal.sending or session.host.new_id()
        signal.is_new, signal.is_too_many = True, False
        address = signal.identity[:3]
        position = last[address] = last[address] + 1
        if position <= SIGNALS_FOR_A_WORKFLOW:
            about = (session.now, signal.actor, signal.sending, int(address in workflows))
            values.append(
                (*signal.identity, position, *about, signal.digests, to_column(signal.payload))
            )
    columns = (
        f"{_SIGNALS}, position int4, sent_at float8, actor text, sending text, delivered int4,"
        " digests text, value text"
    )
    added = await tx.run(
        "INSERT INTO semel_signals SELECT * FROM batch WHERE true ON CONFLICT DO NOTHING",
        batch=Batch(columns, values),
    )
    for signal in await look_up(tx, signals) if added < len(signals) else ():
        signal.is_too_many = True
    for signal in signals if added else ():
        if signal.is_new and (workflow := workflows.get(signal.identity[:3])):
            parking.signalled(workflow, signal.name, signal.id, signal.actor, session.now)
        elif signal.is_new:
            session.made_due = True


async def look_up(tx: Tx, signals: Sequence[Signal]) -> list[Signal]:
    """Tell each that is stored whether it is the original. Returns those that are not stored."""
    found = await tx.rows(
        "SELECT s.app, s.action, s.key, s.name, s.id, sending, digests"
        f" FROM batch CROSS JOIN semel_signals AS s WHERE {_SAME_SIGNAL}",
        batch=Batch(_SIGNALS, [signal.identity for signal in signals]),
    )
    held = {tuple(row[:5]): row[5:] for row in found}
    for signal in signals:
        sending, signal.first_digests = held.get(signal.identity, (None, ""))
        signal.is_new = sending == signal.sending
    return [signal for signal in signals if signal.identity not in held]


def require_stored(signal: Signal) -> None:
    if signal.is_too_many:
        raise InvalidInput(
            f"{signal.action} {signal.key!r} has been sent {SIGNALS_FOR_A_WORKFLOW:,} signals, "
            "which is the limit for one workflow"
        )


async def _lock_workflows(
    session: Session, addresses: Sequence[rows.Identity]
) -> dict[rows.Identity, Record]:
    found = await rows.by_keys(session.tx, addresses)
    locked = await session.load(record.id for record in found.values())
    return {(record.app, record.action, record.key): record for record in locked.values()}


async def deliver_due(session: Session, app: str) -> None:
    """These are committed, so a workflow that does not exist yet will find them by itself."""
    found = await session.tx.rows(
        "SELECT app, action, key, name, id, actor"
        " FROM semel_signals /*by semel_signals_to_deliver*/ WHERE app = ? AND delivered = 0"
        " ORDER BY sent_at LIMIT ? FOR UPDATE SKIP LOCKED",
        *(app, _AT_ONCE),
    )
    if not found:
        return
    workflows = await _lock_workflows(session, [(row[0], row[1], row[2]) for row in found])
    for _, action, key, name, signal, actor in found:
        if workflow := workflows.get((app, action, key)):
            parking.signalled(workflow, name, signal, actor, session.now)
    await session.tx.run(
        f"UPDATE semel_signals AS s SET delivered = 1 FROM batch WHERE {_SAME_SIGNAL}",
        batch=Batch(_SIGNALS, [tuple(row[:5]) for row in found]),
    )


class Waiting(NamedTuple):
    """A signal that no receive has taken."""

    id: str
    position: int
    sent_at: float
    sending: str
    payload: Payload


async def next_waiting(
    tx: Tx, wanted: Sequence[tuple[Record, str, Waiting | None]]
) -> list[Waiting | None]:
    """For each workflow and name: the oldest such signal, or the one after that which is given."""
    asked = [
        (n, w.id, w.app, w.action, w.key, name, *((past.position, past.id) if past else (0, "")))
        for n, (w, name, past) in enumerate(wanted)
    ]
    # An import may bring an answer, and leave this ledger's copy of its signal as it was.
    found = await tx.rows(
        "SELECT batch.n, s.id, s.position, s.sent_at, s.sending, s.value"
        f" FROM batch CROSS JOIN semel_signals AS s WHERE {_SAME_KEY} AND s.name = batch.name"
        " AND s.id = (SELECT t.id FROM semel_signals AS t /*by semel_signals_to_receive*/"
        "  WHERE t.key = batch.key AND t.action = batch.action AND t.app = batch.app"
        "  AND t.name = batch.name AND t.value IS NOT NULL"
        "  AND (t.position, t.id) > (batch.position, batch.id)"
        "  AND (SELECT 1 FROM semel_answers AS a /*by semel_answers_by_signal*/"
        "   WHERE a.workflow = batch.workflow AND a.signal = t.sending LIMIT 1) IS NULL"
        "  ORDER BY t.position, t.id LIMIT 1)",
        batch=Batch(f"n int4, workflow text, {_ADDRESS}, name text, position int4, id text", asked),
    )
    waiting = {
        row[0]: Waiting(row[1], row[2], row[3], row[4], from_column(row[5])) for row in found
    }
    return [waiting.get(n) for n in range(len(wanted))]


async def mark_received(tx: Tx, taken: Sequence[tuple[Record, str, str]]) -> None:
    """Each is a workflow, and the name and the id of its signal."""
    await tx.run(
        f"UPDATE semel_signals AS s SET value = NULL FROM batch WHERE {_SAME_SIGNAL}",
        batch=Batch(_SIGNALS, [(w.app, w.action, w.key, name, id) for w, name, id in taken]),
    )


async def forget(tx: Tx, workflows: Sequence[Record], *, keep_ids: bool) -> None:
    """While its id is kept, a signal that is sent again does not bring its value back."""
    change = (
        "UPDATE semel_signals SET value = NULL, digests = ''"
        if keep_ids
        else "DELETE FROM semel_signals"
    )
    await tx.run(
        f"{change} WHERE (app, action, key) IN (SELECT * FROM batch)",
        batch=Batch(_ADDRESS, [(w.app, w.action, w.key) for w in workflows]),
    )


async def forget_unwanted(
    tx: Tx, sent_before: float, app: str | None, action: str | None, after: tuple[str, ...]
) -> tuple[str, ...] | None:
    """Of the next signals, delete the old ones whose workflow never came, or has been pruned.

    Returns where to go on, or None at the end.
    """
    page = await tx.rows(
        "SELECT key, action, app, name, id, sent_at < ? AND app = coalesce(?, app)"
        " AND action = coalesce(?, action) AND (SELECT 1 FROM semel_commands AS c"
        "  /*by semel_by_key*/ WHERE c.key = s.key AND c.action = s.action AND c.app = s.app"
        "  AND (c.args IS NOT NULL OR c.state = 'failed')) IS NULL"
        " FROM semel_signals AS s WHERE (key, action, app, name, id) > (?, ?, ?, ?, ?)"
        " ORDER BY key, action, app, name, id LIMIT ?",
        *(sent_before, app, action, *after, _AT_ONCE),
    )
    await tx.run(
        "DELETE FROM semel_signals WHERE (key, action, app, name, id) IN (SELECT * FROM batch)",
        batch=Batch(
            "key text, action text, app text, name text, id text",
            [tuple(row[:5]) for row in page if row[5]],
        ),
    )
    return tuple(page[-1][:5]) if len(page) == _AT_ONCE else None
