"""A tick is a delayed command, keyed by plan and UTC instant, so a fleet fires it once."""

from __future__ import annotations

import itertools

from semel.core.durations import spoken
from semel.kernel import Attempt, Engine, Session
from semel.plans import cron
from semel.plans.extension import NOT_CANCELLABLE
from semel.plans.model import Schedule, stored_plan
from semel.plans.run import accept_without_hooks, plan_command, start_unattended
from semel.plans.tables import plans
from semel.plans.tables.plans import Published

_MOST_COUNTED = 1_000


async def arm(session: Session, plan: Published) -> None:
    """Accept the plan's next tick, unless that is there. The caller holds the plan's lock."""
    if (instant := next_fire_time(plan)) is not None:
        key = f"{plan.name}@{cron.spelled(instant)}"
        draft = plan_command(session, plan.app, key, part="tick", of=plan.name, at=instant)
        draft.not_before = instant
        draft.door = {
            NOT_CANCELLABLE: "its schedule would stop for good; hold the schedule instead"
        }
        await accept_without_hooks(session, draft)


def next_fire_time(plan: Published) -> float | None:
    schedule = stored_plan(plan.definition).schedule
    if schedule is None or plan.ticked_at is None or plan.held:
        return None
    return next(cron.fire_times(schedule, plan.ticked_at), None)


async def _lock_scheduled(session: Session, app: str | None) -> list[Published]:
    scheduled = [seen for seen in await plans.find(session.tx, app) if seen.ticked_at is not None]
    return [plan for seen in scheduled if (plan := await plans.lock(session.tx, *seen[:2]))]


async def arm_all(engine: Engine) -> None:
    """Accept each schedule's next tick as a worker starts.

    Each tick accepts the next, so one that failed would otherwise end its schedule for good.
    """

    async def job(session: Session) -> None:
        for plan in await _lock_scheduled(session, engine.registry.name):
            await _catch_up(session, plan)

    await engine.ledger.transact(job, repeatable=True)


async def tick(attempt: Attempt, name: str, instant: float) -> str:
    async def job(session: Session) -> None:
        if plan := await plans.lock(session.tx, attempt.record.app, name):
            await _catch_up(session, plan, instant)

    await attempt.ledger.transact(job, repeatable=True)
    return cron.spelled(instant)


async def _catch_up(session: Session, plan: Published, due: float = 0.0) -> None:
    """Deal with every fire time that has passed. After a change of schedule there may be none."""
    schedule, first = stored_plan(plan.definition).schedule, next_fire_time(plan)
    now = max(session.now, due)  # the clock may have been set back since the tick began
    if schedule is not None and first is not None and first <= now:
        last = cron.latest(schedule, first, now)
        runs = now - last <= schedule.grace or schedule.missed == "run_once"
        if last > first or now - last > schedule.grace:
            line = _missed(schedule, first, last, now)
            await plans.write_log(session.tx, plan.subject, session.now, [line])
        if runs:
            instant = cron.spelled(last)
            await start_unattended(session, plan, "tick", instant, f"for the tick at {instant}")
        await plans.save(session.tx, plan := plan._replace(ticked_at=last))
    await arm(session, plan)


def _missed(schedule: Schedule, first: float, last: float, now: float) -> str:
    end = last + 1 if now - last > schedule.grace else last
    passed = itertools.takewhile(
        lambda instant: instant < end, cron.fire_times(schedule, first - 1)
    )
    count = sum(1 for _ in itertools.islice(passed, _MOST_COUNTED))
    many = f"{'at least ' if count == _MOST_COUNTED else ''}{count:,} tick{'s' * (count != 1)}"
    return (
        f"Missed {many} from {cron.spelled(first)} on, by up to {spoken(now - first)}. "
        f"The policy for missed ticks is {schedule.missed}."
    )


async def set_held(session: Session, plan: Published, held: bool, line: str) -> None:
    """Fire times that pass while a schedule is held are dropped."""
    if plan.ticked_at is not None and plan.held != held:
        ticked_at = plan.ticked_at if held else max(plan.ticked_at, session.now)
        await plans.save(session.tx, plan := plan._replace(held=int(held), ticked_at=ticked_at))
        await plans.write_log(session.tx, plan.subject, session.now, [line])
        await arm(session, plan)
