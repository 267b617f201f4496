"""Emitting events. Each is stored as a finished command, so its key makes it count only once.

The transaction that stores an event also starts the plans that it triggers, and sends it as a
signal to each run that listens for it.
"""

from __future__ import annotations

import json
from typing import Any

from semel import kernel
from semel.core.command import Command
from semel.core.errors import InvalidInput, KeyConflict, NotFound
from semel.core.intake import Draft, finished_record
from semel.core.limits import NOTES_BYTES, checked_name
from semel.core.payload import Payload, checked_text, digests, joined, kept_digests, plain, split
from semel.core.record import Record
from semel.core.spelling import no_such
from semel.core.terms import Terms
from semel.core.values.repeats import Compared, exceptions
from semel.kernel import Engine, Registry, Session, signals, wake
from semel.loops import on_loop
from semel.plans.declarations import EVENT_PREFIX, declarations_of
from semel.plans.model import stored_plan
from semel.plans.run import draft, locked, start_unattended, under_way
from semel.plans.substitution import matches
from semel.plans.tables import plans, runs

# Each run that it starts or advances keeps a copy.
EVENT_BYTES = 4 * NOTES_BYTES
_TERMS = Terms(max_attempts=1)


def encoded(registry: Registry, name: str, value: Any) -> Payload:
    declared = declarations_of(registry)
    if name not in declared.events:
        raise NotFound(no_such("event type", name, declared.events))
    shape = declared.event_shape(name)
    payload, value = shape.accept({} if value is None else value, forgiving=True)
    text, rest = split(payload.text)
    if not text.startswith("{"):
        raise InvalidInput(f"the payload of {name} must have named fields")
    checked_text(text.encode(), shape.what, EVENT_BYTES)
    if text == payload.text:
        return payload
    chosen = Compared(value, list(exceptions(value, None))).digests()[0]
    return payload._replace(text=joined(text, rest | {"digests": {"set": chosen}}, shape.what))


def require_same(first: dict[str, str], second: dict[str, str], already: str) -> None:
    """Compare the fields that both events have, so a field added to the type is no conflict."""
    (first, chosen), (second, chosen_again) = kept_digests(first), kept_digests(second)
    if chosen and chosen == chosen_again:  # they differ at most in what neither caller set
        return
    if differing := sorted(n for n in first.keys() & second.keys() if first[n] != second[n]):
        cause = f"{already} with a different {', '.join(differing)}"
        raise KeyConflict(f"{cause}; nothing was changed", differing)


async def emit(engine: Engine, name: str, value: Any, key: str, backfill: bool) -> Command:
    app, payload = engine.registry.name, encoded(engine.registry, name, value)
    key, own_id = checked_name(key, "the key"), engine.host.new_id()

    async def job(session: Session) -> Record:
        # After a commit whose answer was lost, our own id is there and has acted already.
        if earlier := await session.load([own_id]):
            return earlier[own_id]
        engine.ledger.refuse_work_without_keys()
        event = Draft(own_id, app, EVENT_PREFIX + name, key, payload, _TERMS)
        result = json.dumps({"backfill": bool(backfill)})
        (holder,) = await session.insert([finished_record(event, "emit", result, session.now)])
        if holder.id == own_id and not backfill:
            await _start_runs(session, app, name, key, payload)
            await _advance_runs(session, app, name, key, payload)
        return holder

    if calling := kernel.pass_in(engine.ledger):
        await on_loop(calling.loop, calling.move_past_failures())
    record = await engine.ledger.transact(job, repeatable=True)
    first = record.facts.digests or digests(record.args or "{}")
    require_same(first, digests(payload.text), f"{name} {key!r} was already recorded")
    return await kernel.full_view(engine, record, replayed=record.id != own_id)


async def _start_runs(session: Session, app: str, name: str, key: str, payload: Payload) -> None:
    fields = plain(payload.text)
    for candidate in await plans.started_by(session.tx, app, name):
        plan = await plans.lock(session.tx, app, candidate)
        if plan is None or plan.retired:
            continue
        shape, why = stored_plan(plan.definition), f"by {name} {key!r}"
        if shape.trigger and shape.trigger.event == name and matches(fields, shape.trigger.where):
            if shape.overlap == "skip" and (other := await under_way(session.tx, plan)):
                line = f"Not started {why}: {other} is still under way, and overlap is skip."
                await plans.write_log(session.tx, plan.subject, session.now, [line])
            else:
                await start_unattended(session, plan, draft(session, plan, name, key), why, payload)


async def _advance_runs(session: Session, app: str, name: str, key: str, payload: Payload) -> None:
    fields = plain(payload.text)
    for run_id, where in await runs.listening_for(session.tx, app, name):
        if not matches(fields, json.loads(where)):
            continue
        async with locked(session, app, run_id) as run:
            row = run.row
            if (row.awaits, row.awaits_where) == (name, where):
                row.awaits = row.awaits_where = None
                run.log(f"Heard {name} {key!r}.")
                workflow = await session.get(run_id)
                signal = signals.Signal(app, workflow.action, workflow.key, run.until, key, payload)
                await signals.send(session, [signal])
                await wake(session, run_id)  # one that format 4 parked has not asked for the signal
