"""Calling a command off, cutting off its handler if that is wanted, and seeing what came of it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from semel.core import interrupting
from semel.core.command import Command
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput, NotFound
from semel.core.record import Record
from semel.core.rule import SETTLED
from semel.runtime import deciding, reading
from semel.runtime.engine import Engine
from semel.store import relatives, rows
from semel.store.session import Session

# A worker elsewhere reads the order within a second, and its handler then has to unwind.
PATIENCE_SECONDS = 3.0


class Stopping(NamedTuple):
    stopped: bool  # whether anything that was waiting or under way no longer is
    running: Sequence[str]  # the commands whose handlers may still be at their effects


async def call_off(
    session: Session, engine: Engine, command: str, by: Signature, *, final: bool, interrupt: bool
) -> tuple[Record, Stopping]:
    record = await deciding.lock_for_decision(session, engine, command, by)
    family, unvisited = [], [record]
    while unvisited:
        family.append(unvisited.pop())
        unvisited += await relatives.children(session, family[-1])
    going_on = [each for each in family if each.state not in SETTLED and not each.facts.stop]
    await deciding.cancel(session, engine, command, by, final=final)
    acting = [each for each in family if each.facts.stop and interrupting.may_be_acting(each)]
    for each in acting if interrupt else ():
        interrupting.order(each, by, session.now)
    stopped = any(not interrupting.may_be_acting(each) for each in going_on)
    return record, Stopping(stopped, [each.id for each in acting])


async def see_through(engine: Engine, ordered: Stopping) -> Stopping:
    """Wait a little for the interrupted handlers to end. Only their workers can end them."""

    async def read() -> list[Record]:
        return await engine.ledger.read(lambda tx: rows.by_ids(tx, list(ordered.running)))

    with contextlib.suppress(TimeoutError, NotFound):
        async with asyncio.timeout(PATIENCE_SECONDS):
            for record in await read():
                while interrupting.runs_on(record):
                    record = await engine.ledger.changed(record.id, record.version)
    found = await read()
    return Stopping(
        ordered.stopped or any(map(interrupting.was_stopped, found)),
        [record.id for record in found if interrupting.runs_on(record)],
    )


async def cancel(
    engine: Engine, command: str, by: Signature, *, interrupt: bool, attempt: int | None
) -> tuple[Command, Stopping]:
    async def step(session: Session) -> tuple[Record, Stopping]:
        await require_attempt(session, engine, command, by, attempt)
        return await call_off(session, engine, command, by, final=True, interrupt=interrupt)

    record, stopping = await engine.ledger.transact(step)
    if interrupt and stopping.running:
        stopping = await see_through(engine, stopping)
        record = await reading.record_by_id(engine, command) or record
    return await reading.full_view(engine, record), stopping


async def require_attempt(
    session: Session, engine: Engine, command: str, by: Signature, attempt: int | None
) -> None:
    if attempt is not None:
        if attempt < 1:
            raise InvalidInput(f"attempts are numbered from 1, so there is no attempt {attempt}")
        record = await deciding.lock_for_decision(session, engine, command, by)
        interrupting.require_attempt(record, attempt)


def warning(stopping: Stopping, *, interrupt: bool) -> str | None:
    if not (count := len(stopping.running)):
        return None
    what = "An effect" if count == 1 else f"{count:,} effects"
    if not interrupt:
        return f"{what} may be under way, which only a cancel with interrupt can stop."
    return (
        f"{what} may still be under way: neither a thread nor a handler that ignores cancellation "
        "can be cut off, and a worker may not have heard yet."
    )
