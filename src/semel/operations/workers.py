"""The workers that a ledger knows of, and asking one to leave."""

from __future__ import annotations

import asyncio
from typing import Any

from semel.core.command import moment
from semel.core.errors import Error, InvalidInput, NotAllowed, NotFound
from semel.operations.findings import some_of
from semel.runtime.engine import Engine
from semel.store import workers
from semel.store.session import Session
from semel.store.workers import WorkerInfo as WorkerInfo

_LOOK_SECONDS = 0.1


def state_of(worker: WorkerInfo) -> str:
    """The state that it last reported, or "lapsed" or "dead" if its heartbeats stopped."""
    if worker.alive or worker.state == "left":
        return worker.state
    return "lapsed" if worker.dead_at is None else "dead"


def version_of(worker: WorkerInfo) -> int:
    """Its `stateVersion`. A worker passes through its states in this order only."""
    return ("active", "leaving", "left").index(worker.state) + 1


def as_json(engine: Engine, worker: WorkerInfo) -> dict[str, Any]:
    shown = engine.ledger.policy.shown_name
    return {
        "id": worker.id,
        "app": worker.app,
        "state": state_of(worker),
        "version": worker.version,
        "actions": sorted(shown(worker.app, action) for action in worker.actions),
        "running": worker.running,
        "capacity": worker.capacity,
        "startedAt": moment(worker.started_at).isoformat(),
        "seenAt": moment(worker.seen_at).isoformat(),
    }


async def recorded(engine: Engine) -> list[WorkerInfo]:
    """The workers as the ledger has them, in which each is alive until its lease runs out."""
    return await engine.ledger.read(lambda tx: workers.read_all(tx, engine.scope))


async def roster(engine: Engine) -> list[WorkerInfo]:
    """As `recorded`, but a worker that has died on this machine is shown as dead at once."""
    return [as_proven(engine, worker) for worker in await recorded(engine)]


def as_proven(engine: Engine, worker: WorkerInfo) -> WorkerInfo:
    if worker.state != "left" and engine.ledger.is_proven_dead(worker.id):
        return worker._replace(alive=False, dead_at=worker.seen_at)
    return worker


async def find(engine: Engine, name: str) -> WorkerInfo:
    """By its id, or by the beginning of the id of just one live worker."""
    known = await roster(engine)
    live = [worker for worker in known if worker.alive]
    found = [worker for worker in known if worker.id == name] or [
        worker for worker in live if name and worker.id.startswith(name)
    ]
    if len(found) > 1:
        raise InvalidInput(f"{name!r} fits several workers: {some_of(w.id for w in found)}")
    if not found:
        others = some_of(worker.id for worker in live) or "none"
        raise NotFound(f"there is no worker {name!r:.80}; live workers: {others}")
    return found[0]


async def ask_to_leave(engine: Engine, name: str) -> WorkerInfo:
    worker = await find(engine, name)
    if state_of(worker) == "dead":
        raise NotAllowed(f"{worker.id} is dead, so it has nothing to finish")
    await engine.ledger.transact(
        lambda session: workers.ask_to_leave_if_active(session.tx, worker.id), repeatable=True
    )
    return await find(engine, worker.id)


async def drain(engine: Engine, id: str) -> WorkerInfo:
    """Ask the worker with exactly this id to leave, whether or not it is still alive."""

    async def step(session: Session) -> WorkerInfo:
        return await drain_in(session, await require_in(session, engine, id))

    return await engine.ledger.transact(step, repeatable=True)


async def require_in(session: Session, engine: Engine, id: str) -> WorkerInfo:
    for worker in await workers.read_all(session.tx, engine.scope):
        if worker.id == id:
            return worker
    raise NotFound(f"there is no worker with the id {id!r:.80}")


async def drain_in(session: Session, worker: WorkerInfo) -> WorkerInfo:
    asked = await workers.ask_to_leave_if_active(session.tx, worker.id)
    return worker._replace(state="leaving") if asked else worker


async def until_left(engine: Engine, worker: WorkerInfo, most_seconds: float) -> WorkerInfo:
    give_up_at = engine.host.monotonic() + most_seconds
    while worker.state != "left":
        if not worker.alive:
            raise Error(
                f"{worker.id} is {state_of(worker)}, and has not left; "
                "other workers will recover what it was running"
            )
        if engine.host.monotonic() >= give_up_at:
            raise Error(f"{worker.id} is still leaving, with {worker.running} running")
        await asyncio.sleep(_LOOK_SECONDS)
        worker = await find(engine, worker.id)
    return worker
