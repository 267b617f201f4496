"""When a worker next has something to do, for a test's clock to skip to that moment."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

from semel.runtime.definition import Definition
from semel.runtime.engine import Engine
from semel.runtime.waiting import is_answered
from semel.runtime.worker import Worker
from semel.store import claiming, rows
from semel.store.session import Session
from semel.store.throttle import Allowance


class Outlook(NamedTuple):
    """Seconds until each is next due: zero or less if it is due now, infinite if it never is."""

    work_in: float
    check_in: float

    @property
    def next_in(self) -> float:
        return min(self.work_in, self.check_in)


def is_writing(engine: Engine) -> bool:
    return engine.ledger.is_writing


async def outlook(engine: Engine, worker: Worker, awaited: Collection[str]) -> Outlook | None:
    """None if one of the awaited commands has its answer, so that its caller is about to go on."""
    actions = engine.by_stored_name

    async def look(session: Session) -> Outlook | None:
        records = await rows.by_ids(session.tx, awaited) if awaited else []
        if any(is_answered(engine, record) for record in records):
            engine.ledger.look_for_changes()
            return None
        if not worker.accepting:
            return Outlook(math.inf, math.inf)
        agenda = await claiming.agenda(session.tx, worker.registry.name, list(actions))
        work, checks = [math.inf if agenda.review_in is None else agenda.review_in], [math.inf]
        for name, wait in agenda.begin_in.items():
            work.append(wait if wait > 0 else await _room_in(session, worker, name, actions[name]))
        for name, wait in agenda.check_in.items():
            if actions[name].check:
                if wait <= 0:
                    wait = await _room_in(session, worker, name, actions[name], for_checks=True)
                checks.append(wait)
        return Outlook(min(work), min(checks))

    return await engine.ledger.transact(look, repeatable=True)


async def _room_in(
    session: Session, worker: Worker, name: str, action: Definition, *, for_checks: bool = False
) -> float:
    """Seconds until the action's limits let a due command or check begin."""
    declared = action.declared
    if not (for_checks or worker.room_for(action)):
        return math.inf
    if declared.concurrency is None and declared.rate is None:
        return 0.0
    allowance = Allowance(worker.registry.name, name, declared.concurrency, declared.rate)
    if await allowance.room(session.tx, 1, for_checks=for_checks):
        return 0.0
    return allowance.opens_in or (allowance.check_ends_at or math.inf) - session.now
