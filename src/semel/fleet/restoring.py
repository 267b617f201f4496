"""What must follow a restore from backup, or the promotion of a replica."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from semel.runtime.engine import Engine
from semel.store import restoring, workers
from semel.store.session import Session

# A door's own part, given the actor. It may return a sentence that says what it did.
Step = Callable[[Session, str], Awaitable[str | None]]


class Restored(NamedTuple):
    commands: int
    workflows: int
    live_workers: list[str]
    notes: list[str]


async def mark_restored(engine: Engine, actor: str, steps: Sequence[Step] = ()) -> Restored:
    """One transaction, because a half-marked ledger would look safe to start workers on.

    Live workers are reported, not waited for: each moment's delay lets them repeat more.
    """

    async def job(session: Session) -> Restored:
        unfinished = await restoring.lock_unfinished(session.tx)
        count = await restoring.doubt(session, unfinished, actor)
        notes = [note for step in steps if (note := await step(session, actor))]
        live = [worker.id for worker in await workers.read_all(session.tx) if worker.alive]
        return Restored(count["commands"], count["workflows"], live, notes)

    return await engine.ledger.transact(job)
