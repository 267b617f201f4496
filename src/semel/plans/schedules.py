"""A plan as the target of a schedule. The kernel does the timing."""

from __future__ import annotations

from semel.core.intake import Draft
from semel.core.record import Record
from semel.kernel import Attempt, Session, cron, schedules, ticks
from semel.plans import run
from semel.plans.tables import plans
from semel.plans.tables.plans import SCHEDULE_PREFIX, Published


class _Runs:
    """Its caller holds the plan's lock."""

    def __init__(self, plan: Published) -> None:
        self.plan = plan

    def draft(self, session: Session, schedule: schedules.Schedule, instant: float) -> Draft:
        return run.draft(session, self.plan, "tick", cron.spelled(instant))

    async def under_way(self, session: Session, schedule: schedules.Schedule) -> str | None:
        return await run.under_way(session.tx, self.plan)

    async def start(self, session: Session, draft: Draft, instant: float) -> Record:
        why = f"for the tick at {cron.spelled(instant)}"
        return await run.start_unattended(session, self.plan, draft, why)


async def locked(session: Session, plan: Published) -> schedules.Schedule | None:
    """The plan's schedule, if it has one. The caller holds the plan's lock."""
    found = await schedules.get(session.tx, plan.app, plan.schedule_name, lock=True)
    return found if found and found.state != schedules.REMOVED else None


async def follow(session: Session, plan: Published, former: Published | None) -> None:
    """Make the schedule what the plan, which has just changed, says that it is."""
    present = await locked(session, former) if former else None
    if present and present.name != plan.schedule_name:
        await schedules.rename(session.tx, present, plan.schedule_name)
    if wanted := plan.schedule():
        await ticks.put(session, wanted, present, _Runs(plan))
    elif present:
        await ticks.set_state(session, present, schedules.REMOVED, "Its schedule has ended.")


async def tick(attempt: Attempt, name: str, instant: float) -> str:
    async def job(session: Session) -> None:
        plan = await plans.lock(session.tx, attempt.record.app, name.removeprefix(SCHEDULE_PREFIX))
        if plan and (schedule := await locked(session, plan)):
            await ticks.fire(session, schedule, _Runs(plan), instant)

    await attempt.ledger.transact(job, repeatable=True)
    return cron.spelled(instant)
