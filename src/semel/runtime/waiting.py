"""Waiting for a command's answer, or for all due work to be done."""

from __future__ import annotations

import asyncio
import logging

from semel.core import errors
from semel.core.record import Record
from semel.core.rule import FINISHED, State
from semel.loops import running_loop
from semel.runtime import reading
from semel.runtime.engine import Engine
from semel.runtime.workflow import Pass
from semel.store import claiming, workers
from semel.store.database import Tx
from semel.store.watching import FIRST_POLL_SECONDS, SLOWEST_POLL_SECONDS

log = logging.getLogger("semel")

_LOOK_FOR_WORKERS_SECONDS = 2.0


def loop_for_waiting(engine: Engine, method: str) -> asyncio.AbstractEventLoop:
    worker = engine.worker
    if worker is None or not worker.accepting:
        return engine.ledger.loop
    if worker.loop is running_loop():
        raise errors.InvalidInput(
            f"{method} would block the event loop that runs the commands; await the async form"
        )
    return worker.loop


def is_answered(engine: Engine, record: Record) -> bool:
    """Finished, or in doubt and not settled by its check's first answer."""
    if record.state != State.IN_DOUBT:
        return record.state in FINISHED
    action = engine.action_of(record)
    return action is None or action.check is None or record.facts.asked > 0


async def until_answered(
    engine: Engine, record: Record, wait: float | None, parent: Pass | None = None
) -> Record:
    """The command once it is answered, or as it stands when `wait` is over."""
    latest, limit = [record], None
    if parent is not None and wait is not None:
        _, wait = limit = parent.limit_of(record, wait)
    try:
        with engine.host.waiting_for(record.id, wait):
            async with asyncio.timeout(wait):
                if parent is not None:
                    latest[0] = await parent.wait_for(record, limit)
                await _follow(engine, latest)
    except TimeoutError:
        fresh = await reading.record_by_id(engine, record.id) or latest[0]
        # An answer that we only read may not have reached the standby yet.
        if not (engine.ledger.database.has_standby and is_answered(engine, fresh)):
            return fresh
    return latest[0]


async def _follow(engine: Engine, latest: list[Record]) -> None:
    while not is_answered(engine, record := latest[0]):
        try:
            async with asyncio.timeout(
                None if engine.serves(record) else _LOOK_FOR_WORKERS_SECONDS
            ):
                latest[0] = await engine.ledger.changed(record.id, record.version)
        except TimeoutError:
            if not await _is_served(engine, record) and record.state == State.IN_DOUBT:
                return  # nobody is there to ask the check


async def _is_served(engine: Engine, record: Record) -> bool:
    """Asked once in a while for all who wait, and logged once for each absence."""
    now = engine.host.monotonic()
    looked_at, served = engine.served_elsewhere.get(record.action, (None, True))
    if looked_at is None or now - looked_at >= _LOOK_FOR_WORKERS_SECONDS:
        engine.served_elsewhere[record.action] = (now, was_served := served)
        found = await engine.ledger.read(lambda tx: workers.read_all(tx, record.app))
        served = any(worker.serves(record.action) for worker in found)
        engine.served_elsewhere[record.action] = (now, served)
        if was_served and not served:
            log.warning(
                "waiting for %s %r, but no live worker serves that action; "
                "start one with `semel worker APP`, or open the app in this process",
                *(record.action, record.key),
                extra={"action": record.action, "key": record.key},
            )
    return served


async def drain(engine: Engine) -> None:
    """Wait until nothing that this app declares is due, running, or about to be checked."""
    app, actions = engine.registry.name, engine.by_stored_name
    checked = [name for name, action in actions.items() if action.check is not None]

    async def is_busy(tx: Tx) -> bool:
        agenda = await claiming.agenda(tx, app, list(actions))
        waits = [*agenda.begin_in.values(), agenda.review_in]
        waits += [agenda.check_in.get(name) for name in checked]
        return (
            any(wait is not None and wait <= 0 for wait in waits)
            or bool(agenda.queues_in)
            or await claiming.anything_running(tx, app)
            or await claiming.any_first_asking(tx, app, checked)
        )

    pause = FIRST_POLL_SECONDS
    while await engine.ledger.read(is_busy, quick=True) or engine.is_checking:
        await asyncio.sleep(pause)
        pause = min(pause * 1.2, SLOWEST_POLL_SECONDS / 2)
