"""Runs, as the owners of the resources that their steps track."""

from __future__ import annotations

from semel.core import parking
from semel.kernel import Session, Tx
from semel.plans.tables import plans, runs
from semel.plans.tables.runs import ACTOR_PREFIX, RunRow
from semel.resources.model import Owner


def as_owner(run: RunRow) -> Owner:
    return Owner(run.id, ACTOR_PREFIX + run.id, run.teardown == "done")


async def wake(session: Session, command: str) -> None:
    """Make a parked or sleeping workflow due. One that is running will see the change anyway."""
    for workflow in (await session.load([command])).values():
        parking.wake_early(workflow, session.now)


class _Runs:
    async def lock(self, tx: Tx, run: str | None) -> Owner | None:
        found = await runs.get(tx, run, lock=True) if run else None
        return as_owner(found) if found else None

    async def lock_for_command(self, tx: Tx, command: str) -> Owner | None:
        found = await runs.of_command(tx, command, lock=True)
        return as_owner(found) if found else None

    async def tell(self, session: Session, owner: Owner, line: str, *, news: bool = False) -> None:
        await plans.write_log(session.tx, owner.id, session.now, [line])
        if news and (run := await runs.get(session.tx, owner.id)):
            await wake(session, run.teardown_command)


RUNS = _Runs()
