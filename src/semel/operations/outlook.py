"""When a worker next has something to do, for a test's clock to skip to that moment."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from semel.core.flow import Limit
from semel.core.limits import BULK_COMMANDS
from semel.runtime.definition import Definition
from semel.runtime.engine import Engine
from semel.runtime.waiting import is_answered
from semel.runtime.worker import Worker
from semel.store import claiming, due_checks, rows
from semel.store.allowance import Allowance
from semel.store.claiming import Agenda
from semel.store.queues import Queues
from semel.store.session import Session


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
        for name in agenda.begin_in | agenda.queues_in:
            work.append(await _attempt_in(session, worker, agenda, name, actions[name]))
        for name, wait in agenda.check_in.items():
            if actions[name].check:
                checks.append(
                    wait if wait > 0 else await _check_in(session, worker, name, actions[name])
                )
        return Outlook(min(work), min(checks))

    return await engine.ledger.transact(look, repeatable=True)


async def _attempt_in(
    session: Session, worker: Worker, agenda: Agenda, name: str, action: Definition
) -> float:
    """Seconds until a worker can begin one of the action's commands, or put it in its queue."""
    opens_in = agenda.queues_in.get(name, {})
    begin_in = agenda.begin_in.get(name, math.inf)
    if (first_in := min([begin_in, *opens_in.values()])) > 0:
        return first_in
    if not worker.room_for(action):
        return math.inf
    app, limits = worker.registry.name, action.limits(name)
    allowance = Allowance(session.tx, app)
    if wait := await _shared_limits_in(allowance, name, limits):
        return wait
    if begin_in <= 0:
        return 0.0
    queues, per = Queues(session.tx, app, name, session.now), [x for x in limits if x.per]
    opened = await queues.lock_open(sorted(opens_in), BULK_COMMANDS)
    await allowance.read(per, (queue.key for queue in opened))
    if any(allowance.room(per, 1, q.key) or allowance.opens_at(per, q.key) for q in opened):
        return 0.0
    later = min(await queues.next_to_open(opens_in) or math.inf, allowance.check_ends_at)
    return min(begin_in, later - session.now)


async def _check_in(session: Session, worker: Worker, name: str, action: Definition) -> float:
    app, limits = worker.registry.name, action.limits(name)
    allowance = Allowance(session.tx, app, for_checks=True)
    if (wait := await _shared_limits_in(allowance, name, limits)) or not action.per:
        return wait
    found = await due_checks.lock_due(session, app, name, due_checks.PAGE_ROWS)
    await allowance.read(limits, keys := {key for _, key in found})
    if len(found) in (0, due_checks.PAGE_ROWS) or any(allowance.room(limits, 1, k) for k in keys):
        return 0.0
    return min(allowance.opens_at(limits, k) or allowance.check_ends_at for k in keys) - session.now


async def _shared_limits_in(allowance: Allowance, name: str, limits: Sequence[Limit]) -> float:
    """Seconds until the limits that are not `per` a value let a due command or check begin."""
    if not limits or not await allowance.lock(name, limits):
        return 0.0
    waits = allowance.in_the_way(limits).values()
    return max((wait or allowance.check_ends_at - allowance.now for wait in waits), default=0.0)
