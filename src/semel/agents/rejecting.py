"""Rejections that a framework tells the model of without calling the tool."""

from __future__ import annotations

from collections.abc import Callable

from semel.agents.extension import OF_ONE, PREFIX
from semel.core import decisions
from semel.core.decisions import Signature
from semel.core.record import Record
from semel.core.rule import WAITING, Stop
from semel.kernel import AppLedger, Session, select_commands

# Of a waiting command, the id of the call that was rejected, if one was.
Rejected = Callable[[Record], str | None]


def asked_about(record: Record) -> list[str]:
    """The ids of the calls for which the framework asked a person."""
    return list(record.facts.door.get("asked", ()))


async def cancel(
    app: AppLedger, conversation: str, tool: str, rejected: Rejected, by: Signature
) -> None:
    where = f"{OF_ONE} AND action = ? AND state IN ('held', 'pending')"
    waiting = await app.ledger.read(
        lambda tx: select_commands(tx, where, conversation, app.registry.name, PREFIX + tool),
        quick=True,
    )

    async def call_off(session: Session) -> None:
        for record in (await session.load(ids)).values():
            if record.state in WAITING and (call := rejected(record)):
                # The model gets no receipt, so the call's id in the history stands for one.
                record.facts.door["rejected"] = call
                decisions.call_off(record, Stop.CANCELLED, by, session.now)

    if ids := [record.id for record in waiting if rejected(record)]:
        await app.ledger.transact(call_off, repeatable=True)
