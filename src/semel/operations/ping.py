"""The round trip: a command goes through the ledger to a worker, and its result comes back."""

from __future__ import annotations

from semel.core.identity import PING_ACTION
from semel.core.intake import Draft, silent_record
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import State
from semel.core.terms import FOR_EVER_SECONDS, Terms
from semel.operations import workers
from semel.operations.findings import Finding
from semel.runtime import waiting
from semel.runtime.engine import Engine
from semel.store import pruning
from semel.store.session import Session

_TERMS = Terms(window=FOR_EVER_SECONDS)


async def round_trips(engine: Engine, app: str | None, most_seconds: float) -> list[Finding]:
    """Ping this app, or else each app that has a live worker."""
    serving = {worker.app for worker in await workers.roster(engine) if worker.serves(PING_ACTION)}
    if apps := sorted(name for name in serving if app in (None, name)):
        return [await _round_trip(engine, name, most_seconds) for name in apps]
    text = f"No worker{f' of {app}' if app else ''} is active, so the round trip is unproven."
    return [Finding("ping", "unverified", text, "Start one with `semel worker APP`.")]


async def _round_trip(engine: Engine, app: str, most_seconds: float) -> Finding:
    ledger, command = engine.ledger, engine.host.new_id()
    # Should this process be killed before it tidies up, the ping expires by itself.
    draft = Draft(
        command, app, PING_ACTION, command, Payload("{}"), _TERMS, start_within=most_seconds
    )

    async def send(session: Session) -> Record:
        return (await session.insert([silent_record(draft, session.now)]))[0]

    began = engine.host.monotonic()
    try:
        sent = await ledger.transact(send, repeatable=True)
        record = await waiting.until_answered(engine, sent, most_seconds)
        took_ms = (engine.host.monotonic() - began) * 1000
    finally:
        await ledger.transact(lambda s: pruning.delete_locked(s.tx, [command]), repeatable=True)
    if record.state == State.SUCCEEDED:
        return Finding("ping", "ok", f"{record.worker} of {app} answered in {took_ms:.0f} ms.")
    text = f"No worker of {app} answered {PING_ACTION} within {most_seconds:g} s."
    remedy = "Look for workers that are frozen, or have every slot taken, in `semel workers`."
    return Finding("ping", "failed", text, remedy)
